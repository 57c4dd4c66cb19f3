"""What `nbflow run` tells the kernel before the notebook's first cell."""

from typing import Any

import msgspec

from nbflow.core.script import Script


class Launch(msgspec.Struct, frozen=True):
    journal: str
    path: str = ""
    source: str = ""
    params: dict[str, Any] = {}
    answers: Script = msgspec.field(default_factory=Script)
    run: str | None = None
    new: bool = False
    retry: bool = False
    dry_run: bool = False
    replay_only: bool = False
    wait: bool = False  # a suspended cell may be executed again in this kernel


current: Launch | None = None


def receive(text: str) -> None:
    global current
    current = msgspec.json.decode(text, type=Launch)
