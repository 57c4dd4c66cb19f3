"""Prints a reply as it arrives."""

import sys
import threading

from nbflow.core.words import printable, redacted


def watched() -> bool:
    """Whether this is a notebook's own thread. Replies from several would interleave."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return bool(shell) and threading.current_thread() is threading.main_thread()


class Echo:
    def __init__(self, secrets: set[str]) -> None:
        self._secrets, self._held, self._began = secrets, "", False

    def write(self, text: str) -> None:
        """Holds back what may be the start of a key, since a step's output is journaled."""
        text = redacted(self._held + text, self._secrets)
        starts = (n for s in self._secrets for n in range(1, len(s)) if text.endswith(s[:n]))
        cut = len(text) - max(starts, default=0)
        self._held, self._began = text[cut:], True
        print(printable(text[:cut]), end="", flush=True)

    def end(self, *, whole: bool) -> None:
        if self._began:
            print(printable(self._held) if whole else " [broken off]", flush=True)
