"""How the journal tells a person that it is waiting. A face may replace `notify`."""

import sys
from collections.abc import Callable


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


notify: Callable[[str], None] = _to_stderr
