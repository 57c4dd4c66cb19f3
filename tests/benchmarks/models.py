"""What nbflow adds to a model call, and how fast recorded calls replay."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import table

import nbflow
from nbflow import ai

CALLS, RECORDED = 300, 5000


@nbflow.workflow
def classify(count: int) -> int:
    return len(ai.generate.map("m", [f"Classify row {row}." for row in range(count)]))


def timed(work, *args):
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def one_call(url):
    """Median seconds with pydantic-ai alone and through nbflow, taking turns."""
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    model = OpenAIChatModel("tiny", provider=OpenAICompatibleProvider("bare", base_url=url))
    loop, pairs = asyncio.new_event_loop(), []

    def bare(prompt):
        loop.run_until_complete(model_request(model, [ModelRequest.user_text_prompt(prompt)]))

    @nbflow.workflow
    def compare() -> None:
        for prompt in map(str, range(CALLS)):
            pairs.append((timed(bare, prompt), timed(ai.generate, "m", prompt)))

    assert compare.start().status == "completed"
    return map(statistics.median, zip(*pairs, strict=True))


def replay():
    """In a new process, with nothing configured."""
    began = time.perf_counter()
    assert classify.start(RECORDED).result == RECORDED
    assert "pydantic_ai" not in sys.modules
    print(time.perf_counter() - began)


def main():
    sys.path.append(str(Path(__file__).parent.parent))
    from model_server import Server

    with tempfile.TemporaryDirectory() as folder, Server() as server:
        os.environ["NBFLOW_JOURNAL"] = folder
        model = {"model": "tiny", "base_url": server.url}
        os.environ["NBFLOW_AI"] = json.dumps({"models": {"m": model}})
        bare, durable = one_call(server.url)
        assert classify.start(RECORDED).result == RECORDED
        nbflow.Journal().sql("SELECT 1")  # so that the replays read from the database
        del os.environ["NBFLOW_AI"]
        command = [sys.executable, __file__, "replay"]
        replayed = statistics.median(float(subprocess.check_output(command)) for _ in range(3))
    rows = [
        ["a call on loopback, pydantic-ai alone", f"{bare * 1000:.2f} ms", ""],
        ["added by nbflow", f"{(durable - bare) * 1000:.2f} ms", "under 2 ms"],
        [f"replay of {RECORDED:,} calls in a new process", f"{replayed:.2f} s", "under 1 s"],
    ]
    table(["Model calls", "Median", "Target"], rows)


if __name__ == "__main__":
    replay() if sys.argv[1:] == ["replay"] else main()
