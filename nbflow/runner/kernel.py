"""A kernel for one pass over a notebook."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager

from nbflow.core.errors import UsageError
from nbflow.core.words import quoted
from nbflow.journal import urls
from nbflow.runner import signals


@asynccontextmanager
async def started(name: str, folder: Path) -> AsyncIterator[AsyncKernelManager]:
    with tempfile.TemporaryDirectory(prefix="nbflow") as private:
        manager = AsyncKernelManager(kernel_name=name, connection_file=f"{private}/kernel.json")
        if os.name == "posix":  # no ports to race for, and none for other users to read
            manager.transport, manager.ip = "ipc", f"{private}/k"
        # Time to flush the user's files and the journal, which the default would cut short.
        manager.shutdown_wait_time = 60
        await _start(manager, name, folder)
        try:
            yield manager
        finally:
            await manager.request_shutdown()
            await manager.finish_shutdown(pollinterval=0.005)
            await manager.cleanup_resources()


async def _start(manager: AsyncKernelManager, name: str, folder: Path) -> None:
    kernels = manager.kernel_spec_manager
    try:
        kernels.get_kernel_spec(name)
        await manager.start_kernel(
            cwd=str(folder),
            env=urls.environment(),
            extra_arguments=["--HistoryManager.hist_file=:memory:"],
            stdout=subprocess.DEVNULL,  # the kernel echoes there what it also sends as output
            stderr=subprocess.DEVNULL,
        )
    except (NoSuchKernel, OSError):
        raise UsageError(
            f'The notebook\'s kernel "{name}" is not installed, or cannot start. '
            f"Name another with --kernel; this machine has {quoted(kernels.find_kernel_specs())}."
        ) from None


@contextmanager
def interruptible(manager: AsyncKernelManager) -> Iterator[Callable[[], bool]]:
    """Passes Ctrl-C and SIGTERM on as an interrupt, and a second one as a kill."""
    loop = asyncio.get_running_loop()

    async def stop(hard: bool) -> None:
        await (manager.shutdown_kernel(now=True) if hard else manager.interrupt_kernel())

    with signals.caught(lambda n: asyncio.run_coroutine_threadsafe(stop(n > 1), loop)) as received:
        yield lambda: bool(received)
