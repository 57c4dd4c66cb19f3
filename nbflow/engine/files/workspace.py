"""The private copy of a run's files in one pass.

The journal and the blobs hold the truth. A file is put into the working folder when code first
uses its path, and an attempt *claims* the names that it uses, so a change has one owner. Where two
live attempts claim the same name or folder, the second works in a folder of its own.
"""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nbflow.core import events as ev
from nbflow.core import files
from nbflow.core.errors import Failed, UsageError, ValueUnavailable
from nbflow.core.files import FileClash, Stack, lineage
from nbflow.core.names import is_call
from nbflow.core.words import quoted
from nbflow.engine.files import folders
from nbflow.engine.files.desk import Desk, Stamp, stamp
from nbflow.engine.ledger import Ledger
from nbflow.values.blobs import file_key


@dataclass(eq=False)
class Use:
    """What one attempt does with the files."""

    effect: str
    claims: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # it may write these without asking
    apart: set[str] = field(default_factory=set)  # its claims in `desk`
    desk: Desk | None = None
    saw: ev.Versions = field(default_factory=dict)
    left: ev.Versions = field(default_factory=dict)
    raced: set[str] = field(default_factory=set)  # what other steps have written meanwhile
    named: set[str] = field(default_factory=set)  # paths among an approval's values


def _covers(prefixes: set[str], name: str) -> bool:
    return not prefixes.isdisjoint(lineage(name))


class Workspace:
    def __init__(self, ledger: Ledger, stack: Stack) -> None:
        self._ledger, self._stack, self._book = ledger, stack, ledger.run.files
        self._real = folders.real(ledger)
        self._home = folders.private(ledger.journal, ledger.run.id)
        self.root = self._home / "work"
        self.spelled: set[str] = set()  # names that code outside a step holds as text
        self.found: ev.Versions = {}  # the real folder's files, as this pass first saw them
        self._copies: dict[str, tuple[Stamp, str]] = {}
        self._keys: dict[str, tuple[Stamp, str]] = {}
        self._live: set[Use] = set()
        self._mutex = threading.RLock()
        self._token = self._home / os.urandom(8).hex()
        self._desk: Desk

    def owned(self) -> bool:
        return self._token.exists()

    def own(self) -> None:
        """Starts afresh after any other pass, which rolls back an attempt that was killed."""
        with self._mutex:
            if self.owned():
                return
            # The other pass may be this one's successor, still at work in the folder.
            self._ledger.journal.require_hold(self._ledger.run.id)
            if self._home.exists():
                shutil.rmtree(self._home)
            self._home.mkdir(mode=0o700, parents=True)
            self._desk = Desk(self.root, self._ledger.blobs)
            self._token.touch()
            for name in list(self._book.origin):
                self._stack.know(name)

    def reach(self, name: str, use: Use | None, *, here: bool = False) -> Path:
        """Where to find a name now. With `here` the caller already holds its usual place."""
        with self._mutex:
            self.own()
            if use and use.desk and _covers(use.apart, name):
                desk = use.desk
            elif use and _covers(use.claims, name):
                desk = self._desk
            else:
                folders.refuse_links(self._real, name)
                desk = self._open(name, use, here)
            folders.refuse_links(desk.root, name)
            with suppress(FileExistsError, NotADirectoryError):  # the caller's own call will say
                (desk.root / name).parent.mkdir(parents=True, exist_ok=True)
            return desk.root / name

    def is_folder(self, name: str) -> bool:
        folders.refuse_links(self._real, name)
        return not name or (self._real / name).is_dir() or bool(self._stack.under(name) - {name})

    def _open(self, name: str, use: Use | None, here: bool) -> Desk:
        if use is None:
            self._refresh(name, None)
            return self._desk
        self._require_as_shown(name, use.effect)
        self._live.add(use)
        others = {claim for other in self._live - {use} for claim in other.claims}
        if here or not (_covers(others, name) or any(name in lineage(each) for each in others)):
            seen = self._refresh(name, use.effect)
            use.claims.add(name)
            desk = self._desk
        else:
            desk = use.desk = use.desk or Desk(self._home / os.urandom(8).hex(), self._ledger.blobs)
            self._adopt(name)
            names = (each for each in self._names(name) if not _covers(use.apart, each))
            seen = self._lay(desk, names, use.effect)
            self._take(use, self._desk, use.claims)
            for each, key in use.left.items():
                if name in lineage(each) and not _covers(use.apart, each):
                    desk.lay(each, key)
            use.apart.add(name)
        if (self._real / name).is_dir():
            (desk.root / name).mkdir(parents=True, exist_ok=True)
        for each, key in ({name: None} | seen).items():
            use.saw.setdefault(each, key)
        return desk

    def changed(self, approval: str, saw: ev.Versions, prefix: str = "") -> list[str]:
        """The files that are not as an approval showed them, leaving out the steps behind it."""
        with self._mutex:
            scopes = {each for each in saw if prefix in lineage(each)}
            names: set[str] = set()
            for scope in scopes | ({prefix} if _covers(set(saw), prefix) else set()):
                if self.owned():
                    self._adopt(folders.checked(scope))
                names |= self._names(folders.checked(scope))
            return sorted(name for name in names if self._key(name, approval) != saw.get(name))

    def _key(self, name: str, reader: str) -> str | None:
        if (writer := self._stack.writer(name, reader)) is not None:
            return self._stack.version(name, writer)
        if name in self._book.origin:
            return self._book.origin[name]
        if not (source := self._real / name).is_file() or folders.link_in(self._real, name):
            return None
        now = stamp(source)
        if name not in self._keys or self._keys[name][0] != now:
            self._keys[name] = now, file_key(source)
        return self._keys[name][1]

    def _require_as_shown(self, prefix: str, step: str) -> None:
        """The real folder may change at any time, also after the step was let through."""
        run = self._ledger.run
        for approval, first in list(self._stack.sees.items()) if step in run.tasks else ():
            wait = run.waits.get(approval)
            if not (wait and wait.passed and wait.requested.files) or first(step):
                continue
            changed = self.changed(approval, wait.requested.files.saw, prefix)
            if real := [name for name in changed if self._stack.writer(name, step) is None]:
                raise Failed(
                    f'The file {quoted(real)} changed after approval "{approval}" covered it. '
                    "Undo the change, or run the approval again."
                )

    def _refresh(self, prefix: str, reader: str | None) -> ev.Versions:
        self._adopt(prefix)
        return self._lay(self._desk, filter(self._free, self._names(prefix)), reader)

    def _free(self, name: str) -> bool:
        return not any(_covers(use.claims, name) for use in self._live)

    def _names(self, prefix: str) -> set[str]:
        there = folders.walk(self._real, prefix, skip=self._ledger.journal.folder)
        names = {name for name in there if not (self._real / name).is_symlink()}
        return names | self._stack.under(prefix) | ({prefix} - {""})

    def _lay(self, desk: Desk, names: Iterable[str], reader: str | None) -> ev.Versions:
        # Sorted, so that a file is gone before a folder of its name is filled.
        return {name: self._lay_one(desk, name, reader) for name in sorted(names)}

    def _lay_one(self, desk: Desk, name: str, reader: str | None) -> str | None:
        self._stack.know(name)
        writer, source = self._stack.writer(name, reader), self._real / name
        if writer is not None:
            key = self._stack.version(name, writer)
        elif name in self._book.origin:  # the real one may be this run's own, promoted
            key = self._book.origin[name]
        elif source.is_file() and not folders.link_in(self._real, name):
            now = stamp(source)
            if self._copies.get(name) != (now, desk.laid.get(name)) or desk.touched(name):
                self._copies[name] = (now, desk.copy(name, source))
            self.found.setdefault(name, desk.laid[name])
            return desk.laid[name]
        else:
            key = None
            self.found.setdefault(name, None)
        try:
            desk.lay(name, key)
        except ValueUnavailable as error:
            way = f'Redo step "{writer}"' if writer else "Start a new run"
            raise ValueUnavailable(f'The run\'s file "{name}" is gone: {error}. {way}.') from None
        return key

    def _touched(self, desk: Desk, prefixes: Iterable[str]) -> list[str]:
        names: set[str] = set()
        for prefix in prefixes:
            names.update(self._stack.under(prefix), folders.walk(desk.root, prefix))
        return sorted(filter(desk.touched, names))

    def _adopt(self, prefix: str) -> None:
        """Notes what code outside a step has written, so that a rollback returns to it."""
        for name in self._touched(self._desk, [prefix]):
            if self._free(name) and self._desk.laid.get(name) != (key := self._desk.take(name)):
                self._stack.lay(name, key)

    def _take(self, use: Use, desk: Desk, prefixes: set[str]) -> None:
        for name in self._own_changes(use, desk, prefixes):
            self._stack.know(name)
            use.saw.setdefault(name, desk.laid.get(name))
            use.left[name] = desk.take(name)

    def _own_changes(self, use: Use, desk: Desk, prefixes: set[str]) -> Iterator[str]:
        for name in self._touched(desk, prefixes):
            if desk is use.desk or _covers(use.claims, name) or self._free(name):
                yield name

    def _reach_of(self, use: Use) -> set[str]:
        """Its claims, and what a library may have put beside them, as a.dbf beside a.shp."""
        found = use.claims | use.watched
        for claim in use.claims - {""}:
            folder, slash, name = claim.rpartition("/")
            stems = (name.rpartition(".")[0] or name) + ".", name + "-"
            with suppress(FileNotFoundError, NotADirectoryError):
                entries = os.listdir(self.root / folder)
                found.update(folder + slash + e for e in entries if e.startswith(stems))
        return found

    def watch(self, use: Use, prefixes: set[str]) -> None:
        with self._mutex:
            self.own()
            for prefix in () if self._live else prefixes:
                self._adopt(prefix)
                self._lay(
                    self._desk, self._stack.under(prefix) & self._desk.laid.keys(), use.effect
                )
            use.watched = set(prefixes)
            self._live.add(use)

    def record(self, use: Use) -> ev.Files | None:
        """Stores what a completed attempt wrote."""
        with self._mutex:
            self._take(use, self._desk, self._reach_of(use))
            if use.desk:
                self._take(use, use.desk, {""})
            if not (use.saw or use.effect in self._book.steps):
                return None
            wrote = {name: key for name, key in use.left.items() if key != use.saw[name]}
            self._refuse_clash(use, wrote)
            origin = self.origin(wrote)
            known = self._book.expected
            found = {n: self.found[n] for n in use.saw if n in self.found and n not in known}
            outdates = files.outdates(self._book, self._stack, use.effect, use.saw, wrote)
            calls = wrote if is_call(use.effect) else ()  # cells never run side by side
            depth = {name: self._stack.depth(name, use.effect) for name in calls}
            self._meet(use.effect, wrote, depth)
            return ev.Files(use.saw, wrote, found, origin, outdates, depth)

    def _refuse_clash(self, use: Use, wrote: ev.Versions) -> None:
        for name in sorted(use.raced & wrote.keys()):
            rival = self._stack.writer(name, None)
            if rival and rival != use.effect and self._stack.version(name, rival) != use.saw[name]:
                raise FileClash(
                    f'ran, but step "{rival}" changed the file "{name}" at the same time, so its '
                    "own files were rolled back. Give each step a file of its own, or run them "
                    "one at a time."
                )

    def _meet(self, effect: str, wrote: ev.Versions, depth: Mapping[str, int] | None) -> None:
        self._stack.meet(effect, wrote, depth)
        for use in self._live:
            use.raced.update(wrote)

    def origin(self, written: Iterable[str]) -> ev.Versions:
        """Keeps the real files that the run replaces, which a redo must start from again."""
        kept: ev.Versions = {}
        for name in written:
            if name not in self._book.origin:
                folders.refuse_links(self._real, name)
                source = self._real / name
                kept[name] = self._ledger.blobs.put_file(source) if source.is_file() else None
                self.found.setdefault(name, kept[name])
        return kept

    def release(self, use: Use) -> None:
        """Takes back whatever of the attempt was not recorded."""
        with self._mutex:
            if not self.owned():  # what is there now is another pass's
                self._live.discard(use)
                return
            changed = list(self._own_changes(use, self._desk, self._reach_of(use)))
            self._live.discard(use)
            for name in changed:
                self._desk.remove(name)
            with suppress(OSError, UsageError, ValueUnavailable):  # the next to use it is told
                self._lay(self._desk, filter(self._free, {*changed, *use.left}), None)
            if use.desk:
                shutil.rmtree(use.desk.root, ignore_errors=True)

    def meet(self, effect: str, wrote: ev.Versions, depth: Mapping[str, int] | None = None) -> None:
        """A replayed step's writes go on top of what flow code wrote before it."""
        with self._mutex:
            for name in wrote if self.owned() else ():
                self._adopt(name)
            self._meet(effect, wrote, depth)

    def close(self) -> None:
        with self._mutex:
            if self.owned():
                self._adopt("")
