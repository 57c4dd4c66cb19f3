"""`approval`: waits for a person."""

import sys
from typing import Any

import msgspec

from nbflow.core import actions, gate, names
from nbflow.core import events as ev
from nbflow.core.decision import Decision, decision_of
from nbflow.core.errors import UsageError
from nbflow.core.identity import check_name
from nbflow.core.state import Run
from nbflow.core.words import Duration, redacted, seconds
from nbflow.effects.effect import Effect, by_position, identify
from nbflow.engine.context import flow_frame
from nbflow.engine.handles import Handle
from nbflow.engine.waits import WaitHandle
from nbflow.values import shown
from nbflow.values.digest import digest
from nbflow.values.missing import holds_skipped
from nbflow.values.shown import Output

_RESULTS = "the result of an earlier step"


class _Approval(WaitHandle[Decision]):
    def finish(self) -> None:
        self.settle(self.wait.ended_at or 0, decision_of(self.wait))


@Effect
def approval(
    name: str,
    title: str | None = None,
    *,
    evidence: Any = None,
    timeout: Duration | None = None,
    key: object = None,
) -> Handle[Decision]:
    """Returns the decision if it approves. Raises `Rejected`, or `WaitCancelled` on expiry.

    The request is bound to the title, the evidence, the timeout and the results that the flow
    code has taken so far. If one of them changes, it is asked anew.
    """
    frame = flow_frame("nbflow.approval")
    flow, length = frame.flow, None if timeout is None else seconds(timeout)
    handle = _Approval(flow, identify(frame, check_name(name, "approval"), key, by_position(frame)))
    if flow.keyed.setdefault(handle.effect, handle) is not handle:
        raise UsageError(f'"{handle.effect}" was asked twice. Give each approval a key of its own.')
    title = redacted(str(title or name), flow.known.secrets)[: actions.MAX_TITLE]
    parts = {"its title": title, "its evidence": evidence, "its timeout": length}
    fingerprint = {k: digest(v) for k, v in parts.items()} | {_RESULTS: f"{frame.branch.results:x}"}

    def fields(run: Run, now: float) -> dict[str, Any]:
        outputs = shown.redacted(_as_outputs(evidence), flow.known.secrets)
        packed = shown.pack(outputs, frame.ledger.blobs)
        return {
            "title": title,
            "deadline": None if length is None else now + length,
            "why": gate.why_again(run.waits.get(handle.effect), fingerprint, {}),
            "loops": frame.branch.loops,
            "record": msgspec.Raw(msgspec.json.encode({"outputs": packed})),
            "blobs": {shown.OUTPUT: [packed]} if isinstance(packed, str) else {},
        }

    handle.request(fingerprint, fields)
    answers: dict[str, ev.Action] = dict(flow.options.answers)
    scripted = answers.get(handle.effect) or answers.get(names.name(handle.effect))
    if handle.wait.state == "waiting":
        frame.ledger.commit(
            lambda run, now: actions.script(run, handle.wait, scripted, flow.ledger.by, now)
        )
    handle.update()
    return handle


def _as_outputs(evidence: Any) -> list[Output]:
    if evidence is None or holds_skipped(evidence):
        return []
    if isinstance(evidence, str):
        return [Output("stdout", evidence + "\n")]
    from IPython.core.formatters import DisplayFormatter

    shell = sys.modules["IPython"].get_ipython()
    data, metadata = (shell.display_formatter if shell else DisplayFormatter()).format(evidence)
    return [Output("display", data=shown.portable(data), metadata=shown.portable(metadata))]
