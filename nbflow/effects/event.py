"""`event`: waits for a message from outside."""

import json
from typing import Any

from msgspec.structs import asdict

from nbflow.core import events as ev
from nbflow.core import names
from nbflow.core.errors import BadScript
from nbflow.core.identity import check_event_name
from nbflow.core.result import problems
from nbflow.core.state import Run
from nbflow.core.words import Duration, seconds
from nbflow.effects import dry
from nbflow.effects.effect import Effect, identify
from nbflow.engine import mailbox
from nbflow.engine.context import flow_frame
from nbflow.engine.flow import Flow
from nbflow.engine.handles import Handle
from nbflow.engine.waits import WaitHandle


class EventWait(WaitHandle[Any]):
    kind = "event"

    def __init__(self, flow: Flow, effect: str, schema: Any) -> None:
        super().__init__(flow, effect)
        self.adapter = None
        if schema is not None:
            from pydantic import TypeAdapter

            self.adapter = TypeAdapter(schema)

    def problem(self, text: str) -> str | None:
        if self.adapter is None:
            return None
        from pydantic import ValidationError

        try:
            self.adapter.validate_json(text)
        except ValidationError as error:
            return " ".join(problems(error).split())
        return None

    def update(self) -> None:
        mailbox.collect(self.flow.ledger, self.wait, self.problem)
        if self.wait.state == "waiting" and self.flow.options.answers.events:
            self._follow_script()
        super().update()

    def _follow_script(self) -> None:
        """Not through the mailbox, where another run could take the event."""
        ledger, wait = self.flow.ledger, self.wait
        offered = self.flow.options.answers.events_for(
            names.name(self.effect), wait.requested.correlate
        )
        taken = {each.closed.message for each in ledger.run.waits.values() if each.closed}
        for message in [message for message in offered if message not in taken][:1]:
            if problem := self.problem(data := json.dumps(offered[message])):
                self.flow.fault(
                    refusal := BadScript(f'Scripted event "{wait.requested.title}": {problem}')
                )
                raise refusal
            closed = ev.Closed(
                at=ledger.now(), request=wait.id, state="completed", data=data, message=message
            )
            ledger.add(closed)

    def finish(self) -> None:
        closed = self.wait.closed
        assert closed
        if problem := self.problem(closed.data):
            return self._set_aside(closed.message, problem)
        self.stamp = closed.data
        parse = self.adapter.validate_json if self.adapter else json.loads
        self.settle(closed.at, parse(closed.data))

    def _set_aside(self, message: str, problem: str) -> None:
        """The sender's check passed it, but the type's own validators do not. The wait goes on."""
        ledger, asked = self.flow.ledger, self.wait.requested
        ledger.add(
            ev.SetAside(at=ledger.now(), effect=self.effect, message=message, problem=problem)
        )
        same = {k: v for k, v in asdict(asked).items() if k not in ("at", "request")}
        self.request(asked.fingerprint, lambda run, now: same, anew=True)
        mailbox.release(ledger.journal, asked.topic, message)
        self.update()


@Effect
def event(
    name: str,
    *,
    correlate: object = None,
    schema: Any = None,
    timeout: Duration | None = None,
    mock: Any = dry.NO_MOCK,
) -> Handle[Any]:
    """Returns the data of the oldest event of that name and correlation that nobody has taken."""
    return expect(EventWait, name, correlate, schema, timeout, mock)


def expect(
    kind: type[EventWait],
    name: str,
    correlate: object,
    schema: Any,
    timeout: Duration | None,
    mock: Any = dry.NO_MOCK,
) -> Handle[Any]:
    frame = flow_frame("nbflow.event")
    created, length = frame.ledger.run.created, None if timeout is None else seconds(timeout)
    topic = mailbox.topic_of(check_event_name(name), correlate, created.tenant)
    effect = identify(frame, name, None, topic[-8:] + frame.branch.path)
    if created.dry_run:  # it must not take an event that a real run is waiting for
        skipped = dry.skip(frame, effect)
        skipped.value = skipped.value if mock is dry.NO_MOCK else mock
        return skipped
    handle = kind(frame.flow, effect, schema)

    def fields(run: Run, now: float) -> dict[str, Any]:
        return {
            "title": name if correlate is None else f"{name} for {correlate}",
            "deadline": None if length is None else now + length,
            "topic": topic,
            "correlate": None if correlate is None else str(correlate),
            "schema": handle.adapter.json_schema() if handle.adapter else {},
            "loops": frame.branch.loops,
        }

    handle.request({}, fields)
    handle.update()
    return handle
