"""Store what a step left, so that one variable which cannot be stored does not spoil the rest."""

from collections.abc import Mapping
from typing import Any

from nbflow.cells.aliases import Links
from nbflow.cells.record import Group
from nbflow.values.blobs import Blobs
from nbflow.values.scope import Scope
from nbflow.values.store import Unstorable, save


def save_group(
    values: Mapping[str, Any], links: Mapping[str, Links], blobs: Blobs, scope: Scope
) -> tuple[list[Group], dict[str, str]]:
    """Store entries that share objects. Gives what was stored, and why any other entry was not."""
    together = _save(values, links, blobs, scope)
    if isinstance(together, Group):
        return [together], {}
    if len(values) == 1:
        return [], dict.fromkeys(values, together)
    alone = {entry: _save({entry: value}, links, blobs, scope) for entry, value in values.items()}
    reasons = {entry: saved for entry, saved in alone.items() if isinstance(saved, str)}
    rest = {entry: value for entry, value in values.items() if entry not in reasons}
    if not reasons or not rest:
        return [], reasons or dict.fromkeys(values, together)
    groups, more = save_group(rest, links, blobs, scope)
    return groups, reasons | more


def token(group: Group, entry: str) -> str:
    """Names one recorded value."""
    return f"{group.values.checksum} {entry}"


def _save(
    values: Mapping[str, Any], links: Mapping[str, Links], blobs: Blobs, scope: Scope
) -> Group | str:
    own = {entry: links[entry] for entry in values if entry in links}
    try:
        stored = save(dict(values), blobs, scope)
        return Group(list(values), stored, save(own, blobs) if own else None)
    except Unstorable as error:
        return str(error)
    except OSError as error:
        return f"could not be written: {error.strerror or error}"
