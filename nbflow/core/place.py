"""What a pass knows about the order of a notebook's cells."""

from msgspec import Struct

Outline = list[tuple[str, str]]  # steps and approvals from top to bottom, as (magic, name)


class Place(Struct):
    outline: Outline = []  # this workflow's cells in the notebook's source, if that is known
    met: list[str] = []  # the cells that this pass has got past, or waited at, in order
    tried: set[str] = set()  # the steps that this pass has reached, finished or not
    flows: set[str] = set()  # the flow cells among them; "" is the workflow cell
    blocked: set[str] = set()  # those that it did not get past, the last time

    def names(self, magic: str) -> list[str]:
        return [name for kind, name in self.outline if kind == magic]

    def knows(self, name: str) -> bool:
        return any(name == known for _, known in self.outline)

    def above(self, first: str, second: str) -> bool | None:
        """Whether the source puts one cell above another; None if it lacks either."""
        names = [name for _, name in self.outline]
        if first in names and second in names:
            return names.index(first) < names.index(second)
        return None

    def met_before(self, name: str) -> list[str]:
        return self.met[: self.met.index(name)] if name in self.met else self.met

    def meet(self, name: str) -> None:
        self.blocked.discard(name)
        if name not in self.met:
            self.met.append(name)
