"""Keeps passes away from runs while their events are read or brought forward."""

from contextlib import AbstractContextManager
from typing import NoReturn

from nbflow.core.errors import Refused
from nbflow.journal import Journal


def undriven(journal: Journal, root: str) -> AbstractContextManager[None]:
    """A root's lock also covers its children, which only its passes drive."""

    def refuse(holder: str) -> NoReturn:
        raise Refused(f"Run {root} is being driven by {holder}. Try again when it has stopped.")

    return journal.lock(root, refuse)
