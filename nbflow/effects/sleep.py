"""`sleep`: a timer whose deadline is stored."""

from datetime import datetime
from typing import Any

from nbflow.core.state import Run
from nbflow.core.words import Duration, seconds, when
from nbflow.effects.effect import Effect, by_position, identify
from nbflow.engine.context import flow_frame
from nbflow.engine.handles import Handle
from nbflow.engine.waits import WaitHandle


@Effect
def sleep(length: Duration | datetime) -> Handle[None]:
    """Waits that long from the first pass, or until that moment. A short wait is slept in place."""
    frame = flow_frame("nbflow.sleep")
    moment = length.timestamp() if isinstance(length, datetime) else None
    span = 0 if isinstance(length, datetime) else seconds(length)
    effect = identify(frame, "sleep", None, by_position(frame, span, moment))
    handle: WaitHandle[None] = WaitHandle(frame.flow, effect)

    def fields(run: Run, now: float) -> dict[str, Any]:
        deadline = now if run.created.dry_run else max(moment or now + span, now)
        title = f"Until {when(deadline)}"
        return {"title": title, "deadline": deadline, "loops": frame.branch.loops}

    handle.request({}, fields)
    handle.update()
    return handle
