"""Which version of a file a step sees, what a change outdates, and what is left to promote.

A file's name is relative and has forward slashes; "" is the folder itself.
"""

from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from nbflow.core import events as ev

FILES = "@files"  # stands for the promotion in `redo` and `keep`; no step can have this name
LABEL = "the file "  # begins a file's label in a fingerprint
OUTSIDE = ""  # the writer, if it was flow code or a plain cell


class FileClash(Exception):
    """While an attempt was changing a file, another step changed it too."""


def lineage(name: str) -> Iterator[str]:
    """The name, and each folder that holds it."""
    while name:
        yield name
        name = name.rpartition("/")[0]
    yield ""


def blobs_of(*versions: ev.Versions) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in versions:
        for name, key in each.items():
            if key:
                found.setdefault(LABEL + name, []).append(key)
    return found


class Book(Struct):
    """What the journal says of a run's files."""

    steps: dict[str, ev.Files] = {}  # by effect, as they last completed
    users: dict[str, set[str]] = {}  # by name: the effects that have used it
    outdated: set[str] = set()
    origin: ev.Versions = {}  # of each written file, before the run wrote it
    expected: ev.Versions = {}  # in the real folder, unless someone else has been there
    promoted: ev.Versions = {}
    promotions: list[ev.Promoting] = []
    pending: ev.Promoting | None = None

    def note(self, found: ev.Versions, origin: ev.Versions) -> None:
        for name, key in found.items():
            self.expected.setdefault(name, key)
        for name, key in origin.items():
            self.origin.setdefault(name, key)

    def settle(self, effect: str, files: ev.Files) -> None:
        self.steps[effect] = files
        self.outdated.discard(effect)
        self.outdated.update(files.outdates)
        self.note(files.found, files.origin)
        for name in files.saw:
            self.users.setdefault(name, set()).add(effect)

    def changes(self, written: ev.Versions, found: ev.Versions) -> ev.Versions:
        """What to promote. A promoted file that no step writes any more goes back to its origin."""
        wanted = {n: key for n, key in self.origin.items() if n in self.promoted} | written
        had = found | self.expected | self.promoted
        return {name: key for name, key in wanted.items() if key != had.get(name)}

    def answer(self, found: Mapping[str, str], *, overwrite: bool) -> None:
        """A person's word on files that someone else changed. It covers only what was shown."""
        pending = self.pending.files if self.pending else {}
        for name in found.keys() & pending.keys():
            if overwrite:
                self.expected[name] = found[name] or None
            else:
                self.promoted[name] = pending[name]

    def due(self) -> ev.Versions:
        files = self.pending.files if self.pending else {}
        return {name: key for name, key in files.items() if self.promoted.get(name, "") != key}


class Stack:
    """The writes that one pass has met. As with variables, a step sees those before it."""

    def __init__(self) -> None:
        self.order: dict[str, int] = {}
        self.sees: dict[str, Callable[[str], bool]] = {}  # by approval: whether a step comes first
        self._wrote: dict[str, ev.Versions] = {}
        self._depths: dict[str, Mapping[str, int]] = {}
        self._layers: dict[str, ev.Versions] = {}  # by name, then by writer; the last is on top
        self._within: dict[str, set[str]] = {}

    def know(self, name: str) -> None:
        for folder in lineage(name):
            self._within.setdefault(folder, set()).add(name)

    def under(self, prefix: str) -> set[str]:
        return set(self._within.get(prefix, ()))

    def before(self, first: str, second: str | None) -> bool:
        """Without a second step, or with one that is new to the pass, all that were met."""
        if second in self.sees:
            return first == OUTSIDE or (first != second and self.sees[second](first))
        end = len(self.order)
        return first == OUTSIDE or self.order.get(first, end) < self.order.get(second or "", end)

    def meet(self, effect: str, wrote: ev.Versions, depth: Mapping[str, int] | None = None) -> None:
        again = effect in self.order
        place = self.order.setdefault(effect, len(self.order))
        if self._wrote.get(effect) == wrote and not any(OUTSIDE in self._layers[n] for n in wrote):
            return
        self._depths[effect] = depth or {}
        for name in self._wrote.get(effect, ()):
            del self._layers[name][effect]
        self._wrote[effect] = wrote
        for name, key in wrote.items():
            self.lay(name, key, effect)
            layers = self._layers[name]
            for later in [e for e in layers if self.order.get(e, -1) > place] if again else ():
                layers[later] = layers.pop(later)
            if depth and name in depth:
                self._sort(name)

    def _sort(self, name: str) -> None:
        """Parallel steps are replayed in the order of their calls, not that of their writes."""
        layers, top = self._layers[name], []
        for writer in reversed(layers):
            if name not in self._depths.get(writer, ()):
                break
            top.append(writer)
        top.reverse()  # so that equals keep their order
        for writer in sorted(top, key=lambda each: self._depths[each][name]):
            layers[writer] = layers.pop(writer)

    def depth(self, name: str, reader: str) -> int:
        below = (each for each in self._layers.get(name, ()) if self.before(each, reader))
        return 1 + max((self._depths.get(each, {}).get(name, 0) for each in below), default=0)

    def lay(self, name: str, key: str | None, writer: str = OUTSIDE) -> None:
        self.know(name)
        layers = self._layers.setdefault(name, {})
        layers.pop(writer, None)
        layers[writer] = key

    def writer(self, name: str, reader: str | None) -> str | None:
        layers = reversed(self._layers.get(name, {}))
        return next((each for each in layers if self.before(each, reader)), None)

    def version(self, name: str, writer: str) -> str | None:
        return self._layers[name][writer]

    def written(self) -> ev.Versions:
        return {n: next(reversed(each.values())) for n, each in self._layers.items() if each}


def outdates(
    book: Book, stack: Stack, effect: str, saw: ev.Versions, wrote: ev.Versions
) -> dict[str, list[str]]:
    """The later steps that used another version than this step now leaves, with those files."""
    last = book.steps[effect].wrote if effect in book.steps else {}
    found: dict[str, list[str]] = {}
    for name in wrote | last:
        if last.get(name, "") == wrote.get(name, "") and effect not in book.outdated:
            continue
        left = wrote[name] if name in wrote else saw.get(name, "")
        # Steps that each write into one folder do not depend on each other for that.
        scopes = [each for each in lineage(name) if each == name or each not in saw]
        for user in set[str]().union(*(book.users.get(scope, ()) for scope in scopes)):
            seen = book.steps[user].saw
            later = user != effect and not stack.before(user, effect)
            if later and seen.get(name) != left and any(scope in seen for scope in scopes):
                found.setdefault(user, []).append(name)
    return found
