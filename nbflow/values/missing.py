"""What a replay binds in place of a variable that was never stored."""

from typing import NoReturn

from nbflow.core.errors import ValueUnavailable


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
    return (
        f'"{missing._name}" was made by step "{missing._step}", which was replayed, '
        f"and was not stored ({missing._reason}).\n"
        f'Make it in a plain cell, or run step "{missing._step}" again.'
    )


def _refuse(missing: Missing, *args: object, **kwargs: object) -> NoReturn:
    raise ValueUnavailable(explain(missing))


# Python looks operators up on the type, so `__getattr__` never sees them.
_USES = (
    "abs aenter aexit aiter anext array await bool bytes call complex contains delitem enter eq "
    "exit float format fspath ge getitem gt hash index int invert iter le len lt ne neg next pos "
    "reduce_ex reversed round setattr setitem str"
)
_ARITHMETIC = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
for _use in [*_USES.split(), *(side + use for use in _ARITHMETIC.split() for side in ("", "r"))]:
    setattr(Missing, f"__{_use}__", _refuse)
