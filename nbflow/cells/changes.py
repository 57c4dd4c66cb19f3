"""What a step did to the namespace: compare it before and after, and store the difference."""

import inspect
import io
import itertools
import operator
import types
from typing import Any

from nbflow.cells import aliases, bindings, imports
from nbflow.cells.held import Held
from nbflow.cells.nested import secrets_in
from nbflow.cells.parts import is_object_array, parts, shape
from nbflow.cells.reads import Reads
from nbflow.cells.record import Changes, Input, former, variable
from nbflow.cells.restoring import original, restore
from nbflow.cells.saving import save_group, token
from nbflow.cells.source import Source
from nbflow.values import kinds
from nbflow.values.blobs import Blobs
from nbflow.values.classes import members
from nbflow.values.contents import CODE
from nbflow.values.digest import digest
from nbflow.values.figures import figure_of
from nbflow.values.plain import IMMUTABLE
from nbflow.values.scope import Scope
from nbflow.values.syntax import text_digest

__all__ = ["Changes", "Snapshot", "restore"]

PRIVATE = "its name starts with _"
CLOSED = "a closed file"
IGNORED = "it is an ignored variable"
_FEW = 100


class Snapshot:
    """The namespace right before a step's body. Only what the cell reads is looked into."""

    def __init__(self, namespace: dict[str, Any], source: Source, reads: Reads) -> None:
        self.namespace, self.source, self.reads = namespace, source, reads
        self.before = bindings.variables(namespace)
        read = {name: self.before[name] for name in reads.digests if name in self.before}
        self.inputs = {name: parts(value) for name, value in read.items()}
        self.shapes = {name: shape(found) for name, found in self.inputs.items()}
        self.progress = {
            name: _progress(value)
            for name, value in read.items()
            if kinds.live(value) in (kinds.GENERATOR, kinds.ITERATOR)
        }
        Held(namespace)  # Lets go of what plain cells have rebound.

    def changes(self, blobs: Blobs) -> Changes:
        """Store what the body did, whether or not it finished."""
        return _Recorder(self).record(blobs)


class _Recorder:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.before = snapshot, snapshot.before
        self.after = bindings.variables(snapshot.namespace)
        self.kept = {n: v for n, v in self.after.items() if self.before.get(n, self) is v}
        self.changes = Changes(deleted=[name for name in self.before if name not in self.after])
        self.entries: dict[str, Any] = {}
        self.changed_inputs: set[str] = set()

    def record(self, blobs: Blobs) -> Changes:
        self._find_mutations()
        self._find_figures()
        self._find_other_names()
        self._find_bindings()
        self._find_advanced_iterators()
        self._store(blobs)
        return self.changes

    def _find_mutations(self) -> None:
        for name, found in self.snapshot.inputs.items():
            value = self.before[name]
            if not found and not isinstance(value, type):
                continue
            now = digest(value)
            # A figure's digest leaves out its styling, so whoever reads one may have changed it.
            if now != self.snapshot.reads.digests[name] or _figures(found):
                self._mutated(name, value, now)

    def _mutated(self, name: str, value: object, now: str) -> None:
        self.changed_inputs.add(name)
        if name in self.kept:
            self.changes.digests[name] = now
            self.changes.mutated.append(name)
        if isinstance(value, type):
            if name in self.kept:
                self.changes.classes.append(name)
                self.entries[name] = members(value, self.snapshot.namespace)
        elif _may_store(name, value):
            self.entries[name if name in self.kept else former(name)] = value

    def _find_figures(self) -> None:
        """A figure is restored as a new one, so every name for a part of it has to go along."""
        figures = {f for name in self.changed_inputs for f in _figures(self.snapshot.inputs[name])}
        for name, value in self.kept.items() if figures else ():
            skipped = name in self.changes.digests or name in self.snapshot.reads.ignored
            if not skipped and figures & _figures(_few_items(value)):
                self._mutated(name, value, digest(value))

    def _find_other_names(self) -> None:
        """Names that the cell did not use, for objects that it changed."""
        changed = {id(self.kept[name]): name for name in self.changes.mutated}
        for name, value in self.kept.items():
            if id(value) in changed and name not in self.changes.digests:
                self.changes.same[name] = changed[id(value)]
                self.changes.digests[name] = self.changes.digests[changed[id(value)]]
                self.changes.mutated.append(name)

    def _find_bindings(self) -> None:
        source, changes = self.snapshot.source, self.changes
        kept = {name: value for name, value in self.kept.items() if name not in changes.digests}
        sure, changes.unsure = bindings.rebound_to_same(source, kept, self.snapshot.inputs)
        again = {*sure, *changes.unsure}
        bound = {n: v for n, v in self.after.items() if n not in self.kept or n in again}
        changes.imports = imports.imported(source.tree, bound)
        changes.modules = imports.submodules(source.tree)
        for name, value in bound.items():
            changes.digests[name] = _digest_as_read(value)
            if name not in changes.imports:
                self._bound(name, value)

    def _bound(self, name: str, value: object) -> None:
        ignored = [n for n in self.snapshot.reads.ignored if _is_same(self.before.get(n), value)]
        if not _may_store(name, value):
            self._unstored(name, PRIVATE)
        elif ignored and name not in ignored:
            self.changes.same[name], self.changes.missing[name] = ignored[0], IGNORED
        else:
            self.entries[name] = value

    def _find_advanced_iterators(self) -> None:
        for name, then in self.snapshot.progress.items():
            if name in self.kept and _progress(self.kept[name]) != then and name[0] != "_":
                self.changes.unstored[name] = f"{kinds.live(self.kept[name])} that it advanced"

    def _store(self, blobs: Blobs) -> None:
        snapshot, changes = self.snapshot, self.changes
        found = {entry: parts(value) for entry, value in self.entries.items()}
        links = aliases.find_links(found, snapshot.inputs)
        for name in sorted(set().union(*map(aliases.inputs_of, links.values()))):
            mutated = name in self.changed_inputs
            changes.inputs[name] = Input(
                snapshot.reads.digests[name], snapshot.shapes[name], mutated
            )
        scope = self._scope()
        for entries in aliases.sharing(found):
            groups, reasons = save_group({e: self.entries[e] for e in entries}, links, blobs, scope)
            changes.groups += groups
            for entry, reason in reasons.items():
                self._unstored(entry, reason)
        self._note_held(found)

    def _scope(self) -> Scope:
        changes, snapshot = self.changes, self.snapshot
        own = {*changes.digests, *changes.deleted} - {*changes.classes, *changes.same}
        secrets = [*snapshot.reads.secrets, *secrets_in(self.after[n] for n in changes.digests)]
        return Scope(snapshot.namespace, snapshot.source.filename, own, secrets)

    def _unstored(self, entry: str, reason: str) -> None:
        name, changes = variable(entry), self.changes
        if entry != name:
            return
        value = self.after[name]
        if reason == kinds.FILE and _is_closed(value):
            reason = CLOSED
        if name not in changes.mutated:
            changes.missing[name] = reason
            twins = [n for n in self.snapshot.inputs if _is_same(self.before[n], value)]
            changes.same.update(dict.fromkeys([name], twins[0]) if twins and name[0] != "_" else {})
        if reason != CLOSED and name[0] != "_" and name not in changes.same:
            changes.unstored[name] = reason

    def _note_held(self, found: dict[str, list[Any]]) -> None:
        held, changes = Held(self.snapshot.namespace), self.changes
        for group in changes.groups:
            for entry in filter(self.after.__contains__, group.entries):
                bound = entry not in changes.mutated
                held.note(entry, token(group, entry), found[entry], bound=bound)
        for name in changes.missing:
            held.note(name, original(changes, name, self.snapshot.source), [], bound=True)


def _may_store(name: str, value: object) -> bool:
    """Under a name that starts with an underscore, only code is stored."""
    is_code = issubclass(type(value), CODE) or "__wrapped__" in kinds.attributes(value)
    return is_code or not name.startswith("_")


def _digest_as_read(value: Any) -> str:
    """The digest that `reads` gives a variable, so that the two can be compared."""
    is_module = issubclass(type(value), types.ModuleType)
    return text_digest("module", value.__name__) if is_module else digest(value)


def _is_same(one: Any, other: object) -> bool:
    """Whether two names hold one object, and not just because Python shares small constants."""
    shared = type(one) in IMMUTABLE and not (isinstance(one, str | bytes) and len(one) >= 8)
    return one is other and not shared


def _is_closed(value: object) -> bool:
    try:
        return bool(value.closed) if isinstance(value, io.IOBase) else False
    except ValueError:  # A wrapper that was detached from its file.
        return True


def _progress(iterator: Any) -> object:
    """Equal before and after only if the iterator surely has not moved."""
    if inspect.isgenerator(iterator):
        state = inspect.getgeneratorstate(iterator)
        return object() if state == inspect.GEN_SUSPENDED else state
    left = operator.length_hint(iterator, -1)
    return object() if left < 0 else left


def _figures(values: Any) -> set[object]:
    found = (figure_of(value) for value in values if type(value) not in (dict, list))
    return {figure for figure in found if figure is not None}


def _few_items(value: Any) -> list[object]:
    if is_object_array(value):
        return list(value.flat)
    if issubclass(type(value), list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return list(itertools.islice(items, _FEW))
    return [value, *kinds.attributes(value).values()]
