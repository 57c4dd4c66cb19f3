"""What a replay binds in place of a variable that was never stored."""

from typing import NoReturn

from nbflow.core.errors import ValueUnavailable

SKIPPED = "a dry run skipped it"


class Missing:
    """Stands for the variable `name` of `step`. Any use of it raises `ValueUnavailable`."""

    __slots__ = ("_digest", "_name", "_reason", "_step")
    _name: str
    _step: str
    _reason: str
    _digest: str

    def __init__(self, name: str, step: str, reason: str, digest: str = "") -> None:
        fields = {"_name": name, "_step": step, "_reason": reason, "_digest": digest}
        for slot, text in fields.items():
            object.__setattr__(self, slot, text)

    def __repr__(self) -> str:
        return f'<"{self._name}" of step "{self._step}" was not stored: {self._reason}>'

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):  # Display hooks and debuggers probe for these.
            raise AttributeError(attribute)
        _refuse(self)


def explain(missing: Missing) -> str:
    """Which step made the variable, why it is not here and what to do."""
    if missing._reason == SKIPPED:
        return f'"{missing._name}" comes from step "{missing._step}", which this dry run skipped.'
    return (
        f'"{missing._name}" was made by step "{missing._step}", which was replayed, '
        f"and was not stored ({missing._reason}).\n"
        f'Make it in a plain cell, or run step "{missing._step}" again.'
    )


def _refuse(missing: Missing, *args: object, **kwargs: object) -> NoReturn:
    raise (_NeedsSkipped if missing._reason == SKIPPED else ValueUnavailable)(explain(missing))


# Python looks operators up on the type, so `__getattr__` never sees them.
_USES = (
    "abs aenter aexit aiter anext array await bool bytes call complex contains delitem enter eq "
    "exit float format fspath ge getitem gt hash index int invert iter le len lt ne neg next pos "
    "reduce_ex reversed round setattr setitem str"
)
_ARITHMETIC = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
for _use in [*_USES.split(), *(side + use for use in _ARITHMETIC.split() for side in ("", "r"))]:
    setattr(Missing, f"__{_use}__", _refuse)


def holds_skipped(value: object, depth: int = 3) -> bool:
    """Whether a value is, or is a small nest of containers around, one that a dry run skipped."""
    if type(value) is Missing:
        return value._reason == SKIPPED
    if not (depth and type(value) in (list, tuple, dict)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return any(holds_skipped(item, depth - 1) for item in items)  # type: ignore[attr-defined]


def is_about_skipped(error: BaseException) -> bool:
    return isinstance(error, _NeedsSkipped)


class _NeedsSkipped(ValueUnavailable):
    pass
