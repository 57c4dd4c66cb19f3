"""A map's progress bar, which appears only if the map takes a while and someone is watching."""

import sys
import time
from typing import TYPE_CHECKING, Any

from nbflow.engine.flow import Flow

if TYPE_CHECKING:
    from nbflow.effects.gather import Gathered

_DELAY = 0.3


class Bar:
    def __init__(self, flow: Flow, name: str, total: int, gathered: "Gathered") -> None:
        self._flow, self._name, self._total, self._gathered = flow, name, total, gathered
        self._due = time.monotonic() + _DELAY
        self._bar: Any = None
        if flow.options.progress and ("ipykernel" in sys.modules or sys.stderr.isatty()):
            flow.tickers.append(self._tick)

    def _tick(self) -> None:
        done, busy = self._total - self._gathered.left, self._flow.busy
        if self._bar is None and busy and done < self._total and time.monotonic() > self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=self._name, total=self._total, initial=done)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        if done == self._total or not busy:
            self._flow.tickers = [tick for tick in self._flow.tickers if tick != self._tick]
            if self._bar is not None:
                self._bar.close()
