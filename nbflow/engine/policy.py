"""The project's policy: a function that `[tool.nbflow] policy = "module:function"` names."""

import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nbflow.core.errors import UsageError
from nbflow.engine.ledger import Ledger


@dataclass(frozen=True)
class Ruling:
    allowed: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.allowed


def rule(ledger: Ledger, action: str, resource: str | None) -> Ruling:
    """The function returns True to allow. Anything else denies, and text is the reason."""
    opened, created = ledger.run.opened, ledger.run.created
    policy = _policy(Path(opened.path).parent if opened and opened.path else Path.cwd())
    if policy is None:
        return Ruling(True)
    said = policy(principal=created.by, tenant=created.tenant, action=action, resource=resource)
    if said is True:
        return Ruling(True)
    return Ruling(False, said if isinstance(said, str) else "the project's policy denies it")


@cache
def _policy(start: Path) -> Callable[..., object] | None:
    import tomllib

    files = (folder / "pyproject.toml" for folder in (start, *start.parents))
    if (file := next(filter(Path.exists, files), None)) is None:
        return None
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        name = settings.get("tool", {}).get("nbflow", {}).get("policy")
        if name and str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        return pkgutil.resolve_name(name) if name else None
    except (ValueError, ImportError, AttributeError) as error:
        raise UsageError(f"The policy that {file} names cannot be loaded: {error}.") from None
