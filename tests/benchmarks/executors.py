"""What a trivial step costs on each executor: `python -P tests/benchmarks/executors.py`."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import nbflow

CALLS = 300


@nbflow.step
def same(n: int) -> int:
    return n


def measure(name, executor):
    @nbflow.workflow(name=name)
    def flow():
        same.map(range(-8, 0), executor=executor)  # starts the workers
        began = time.perf_counter()
        same.map(range(CALLS), executor=executor)
        print(f"{name:8} {(time.perf_counter() - began) / CALLS * 1000:.2f} ms a call")

    with tempfile.TemporaryDirectory() as folder:
        run = flow.options(journal=folder).start()
        assert run.status == "completed", run.error


if __name__ == "__main__":
    from distributed import Client, LocalCluster

    measure("none", None)
    with ThreadPoolExecutor(2) as threads:
        measure("threads", threads)
    for method in ("fork", "spawn"):
        with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context(method)) as pool:
            measure(method, pool)
    local = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=local
    )
    with cluster, Client(cluster) as client:
        measure("dask", client.get_executor())
