"""Where a test reaches into a pass. Outside tests there is no probe."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from nbflow.engine.flow import Flow


class Probe(Protocol):
    def function(
        self, name: str, real: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> Callable[..., Any]:
        """What to call for each attempt at a function step."""

    def cell(
        self, name: str, namespace: dict[str, Any], reads: Collection[str], names: Collection[str]
    ) -> bool:
        """A cell is about to run. Says whether the probe has done its work instead."""

    def between(self, flow: "Flow") -> None:
        """Between effects, where raising ends the pass."""

    def looking(self, flow: "Flow") -> None:
        """The flow has caught up with the journal, and may rest next."""


current: Probe | None = None
steps: set[str] = set()  # the names of this process's function steps, to check mocks against
