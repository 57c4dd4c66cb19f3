"""`approval`: waits for a person."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from nbflow.core import answers, gate
from nbflow.core.decision import Decision
from nbflow.core.errors import BadScript, UsageError
from nbflow.core.identity import check_name
from nbflow.core.state import Run
from nbflow.core.words import Duration, redacted, seconds
from nbflow.effects.effect import Effect, by_position, identify
from nbflow.engine import policy
from nbflow.engine.approvals import Form, asker, follow_script
from nbflow.engine.context import flow_frame
from nbflow.engine.files.evidence import Evidence, changed
from nbflow.engine.handles import Handle
from nbflow.engine.waits import WaitHandle
from nbflow.values import shown
from nbflow.values.digest import digest
from nbflow.values.missing import holds_skipped
from nbflow.values.shown import Output

_RESULTS = "the result of an earlier step"


class _Approval(WaitHandle[Decision]):
    kind = "approval"
    form: Form
    ask: Callable[[bool], None]

    def finish(self) -> None:
        if self.form.problem(self.wait):
            self.ask(True)
            return self.update()
        self.settle(self.wait.ended_at or 0, self.form.decision(self.wait))


@Effect
def approval(
    name: str,
    title: str | None = None,
    *,
    evidence: Any = None,
    timeout: Duration | None = None,
    key: object = None,
    form: Any = None,
    approvers: Iterable[str] = (),
    quorum: int = 1,
    not_requester: bool = False,
    description: str | None = None,
    priority: str | None = None,
    tags: Iterable[str] = (),
    classification: str | None = None,
    _bound: dict[str, str] | None = None,  # the fingerprint of a call that it stands before
) -> Handle[Decision]:
    """Returns the decision if it approves. Raises `Rejected`, or `WaitCancelled` on expiry.

    The request is bound to its title, evidence and options, and to the results that the flow
    code has taken so far. If one of them changes, it is asked anew.
    """
    frame = flow_frame("nbflow.approval")
    flow, length = frame.flow, None if timeout is None else seconds(timeout)
    handle = _Approval(flow, identify(frame, check_name(name, "approval"), key, by_position(frame)))
    if flow.keyed.setdefault(handle.effect, handle) is not handle:
        raise UsageError(f'"{handle.effect}" was asked twice. Give each approval a key of its own.')
    title = redacted(str(title or name), flow.known.secrets)[: answers.MAX_TEXT]
    handle.form = Form(form)
    terms = answers.terms(
        description=description and redacted(description, flow.known.secrets),
        priority=priority,
        tags=tags,
        classification=classification,
        approvers=approvers,
        quorum=quorum,
        not_requester=not_requester,
    )
    options = [length, handle.form.schema, msgspec.to_builtins(terms)]
    parts = {"its title": title, "its evidence": evidence, "its options": options}
    fingerprint = {k: digest(v) for k, v in parts.items()} | {_RESULTS: f"{frame.branch.results:x}"}
    fingerprint |= _bound or {}
    stack, asked = flow.known.stack, frame.ledger.run.waits.get(handle.effect)
    same = asked is not None and asked.requested.fingerprint == fingerprint
    # If its cell is executed again, the steps behind it have been met and must stay unseen.
    if not (same and handle.effect in stack.sees):
        met = len(stack.order)
        stack.sees[handle.effect] = lambda step: stack.order.get(step, met) < met
    stale = changed(flow, asked) if same else ""

    def fields(run: Run, now: float) -> dict[str, Any]:
        used = Evidence(flow, handle.effect, whole=True)
        with used.watching([evidence]):
            if flow.known.workspace:
                digest(evidence)  # which comes across every path in it
            outputs = shown.redacted(_as_outputs(evidence), flow.known.secrets)
        packed = shown.pack(outputs, frame.ledger.blobs)
        earlier = run.waits.get(handle.effect)
        return {
            "title": title,
            "terms": answers.with_people(terms, policy.of(frame.ledger)),
            "schema": handle.form.schema,
            "by": asker(frame.ledger),
            "deadline": None if length is None else now + length,
            "why": gate.why_again(earlier, fingerprint, {})
            or (stale and f"{stale} changed")
            or (handle.form.problem(earlier) if earlier else ""),
            "files": used.files,
            "loops": frame.branch.loops,
            "record": msgspec.Raw(msgspec.json.encode({"outputs": packed})),
            "blobs": {shown.OUTPUT: [packed]} if isinstance(packed, str) else {},
        }

    handle.ask = lambda anew: handle.request(fingerprint, fields, anew=anew)
    handle.ask(bool(stale))
    try:
        follow_script(frame.ledger, handle.wait, handle.form, flow.options.answers)
    except BadScript as refusal:  # no fault of the flow code's, so it must not catch it
        flow.fault(refusal)
        raise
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
