"""One question to a model: a task in flow code, and a plain call inside a step.

The record is the reply as text. A replay validates it again, so it unpickles nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import msgspec
from xxhash import xxh3_128_hexdigest

from nbflow.ai.errors import InvalidOutput, ModelError, ModelRefused
from nbflow.ai.messages import Message, Reply, Request, Said, ToolSpec
from nbflow.ai.sending import Sender
from nbflow.ai.shapes import shape_of
from nbflow.core import names
from nbflow.core.decide import MAX_RETRIES, Call
from nbflow.core.errors import UsageError, ValueUnavailable
from nbflow.core.identity import check_name
from nbflow.core.state import Task
from nbflow.core.words import Duration, redacted, seconds
from nbflow.effects import dry
from nbflow.effects.effect import identify
from nbflow.engine import policy, tasks
from nbflow.engine.context import FlowFrame, Frame
from nbflow.engine.failures import describe
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Lane
from nbflow.engine.lifecycle import Left
from nbflow.values.digest import digest
from nbflow.values.missing import Missing

_ERRORS = {kind.__name__: kind for kind in (InvalidOutput, ModelRefused)}
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Reply | None).decode


class Options(TypedDict, total=False):
    name: str
    output: Any
    instructions: str
    settings: Mapping[str, Any]
    retries: int
    backoff: Duration
    timeout: Duration
    mock: Any


class Brief:
    """All of a model call but its messages."""

    def __init__(
        self, model: str, name: str, options: Options, tools: Sequence[ToolSpec] = ()
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise UsageError(f"nbflow.ai.{name} has no option {min(unknown)!r}.")
        self.model, self.tools = text_of(model, "The model's name"), list(tools)
        self.name = check_name(options.get("name", name), "model call")
        self.shape = shape_of(options.get("output", str))
        self.instructions = text_of(options.get("instructions", ""), "instructions")
        self.settings = _checked_settings(options.get("settings", {}))
        if "max_retries" in self.settings:
            raise UsageError("Retries of the provider's SDK are not journaled. Use retries=.")
        self.retries = checked_retries(options.get("retries", 2))
        self.backoff = seconds(options.get("backoff", 0.5))
        self.timeout = seconds(options.get("timeout", 600))
        self.mock = options.get("mock", dry.NO_MOCK)
        self.fingerprint = {
            "its model": digest(model),
            "its instructions": digest(self.instructions),
            "its output type": self.shape.digest,
            "its settings": digest(self.settings) if self.settings else "",
            "its tools": digest(msgspec.json.encode(self.tools)) if tools else "",
        }
        self.digest = " ".join(self.fingerprint.values())

    def request(self, messages: list[Message]) -> Request:
        schema, tools = self.shape.schema, self.tools
        return Request(messages, self.instructions, schema, tools, self.settings, self.timeout)

    def mocked(self, effect: str, prompt: object) -> Any:
        """What a dry run gets in place of an answer."""
        mock = dry.stand_in(str, {"prompt": prompt}, safe=False, mock=self.mock)
        return mock(prompt) if mock else dry.nothing(effect)


def text_of(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} must be text, not {type(value).__name__}. Pass a str.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{what} is not valid Unicode: it has the lone surrogate {value[error.start]!a} at "
            f"index {error.start}. Decode its source with the right encoding, or remove it."
        ) from None
    return str(value)


def _checked_settings(settings: object) -> dict[str, Any]:
    if not (isinstance(settings, Mapping) and all(isinstance(name, str) for name in settings)):
        raise UsageError('settings must be a dict such as {"temperature": 0}, or be left out.')
    return dict(sorted(settings.items()))


def checked_retries(retries: int) -> int:
    if not (type(retries) is int and 0 <= retries <= MAX_RETRIES):
        raise UsageError(f"retries={retries!r} is not a number from 0 to {MAX_RETRIES}.")
    return retries


@dataclass(frozen=True)
class Turn:
    """What an agent needs of a call: the reply, and its output unless it calls tools."""

    reply: Reply
    output: Any


def _output(brief: Brief, reply: Reply) -> Any:
    return None if reply.calls and brief.tools else brief.shape.parse(reply.text)


def _correction(reply: Reply, problem: str) -> list[Message]:
    return [Reply(reply.text), Said("prompt", f"{problem}\nAnswer again, with only the JSON.")]


class _Work:
    value: Any = None
    stamp = ""
    arguments: Mapping[str, Any] = {}
    _sender: Sender
    _reply: Reply | None = None

    def __init__(
        self, frame: FlowFrame, brief: Brief, messages: list[Message], stream: bool, whole: bool
    ) -> None:
        self._flow, self._brief, self._messages = frame.flow, brief, messages
        self._stream, self._whole = stream, whole

    def prepare(self) -> None:
        self.value = self._reply = None
        self._sender = Sender(Frame(self._flow.ledger, flow=self._flow), self._brief.model)

    async def attempt(self, frame: Frame) -> None:
        assert frame.task
        request = self._brief.request(self._messages + _correction_for(frame.task))
        self._reply = self._sender.send(frame, request, stream=self._stream)
        self._take(self._reply)

    def _take(self, reply: Reply) -> None:
        output = _output(self._brief, reply)
        self.value = Turn(reply, output) if self._whole else output
        self.stamp = xxh3_128_hexdigest(_encode([reply.text, reply.calls]))

    def record(self, error: BaseException | None) -> Left:
        failure = describe(error, self._sender.secrets) if error else None
        return Left(record=msgspec.Raw(_encode(self._reply)), failure=failure)

    def replay(self, task: Task) -> BaseException | None:
        settled = task.last.settled
        reply = _decode(settled.record) if settled else None
        if task.state != "completed" and reply is None:
            failure = settled.failure if settled else None
            kind = _ERRORS.get(failure.type, ModelError) if failure else ModelError
            return kind(failure.message if failure else "The request did not finish.")
        try:
            if reply is None:
                raise InvalidOutput("the model's answer never arrived")
            self._take(reply)
        except Exception as error:  # the type's own validators may raise anything
            if task.state != "completed":
                return error
            if not task.kept or self._whole:
                raise ValueUnavailable(f"Its answer cannot be used: {error}") from None
            self.value = Missing("result", task.id, "it has no usable answer")
        if task.state != "completed":  # it fits by now, but flow code has built on the failure
            assert settled and settled.failure
            return InvalidOutput(settled.failure.message)
        return None


def _correction_for(task: Task) -> list[Message]:
    """Read from the journal, so that a crash between two tries does not repeat the first."""
    for attempt in reversed(task.attempts[-1 - task.last.started.retry : -1]):
        settled = attempt.settled
        if settled and settled.failure and (reply := _decode(settled.record)):
            return _correction(reply, settled.failure.message)
    return []


def submit(
    frame: FlowFrame,
    lane: Lane | None,
    brief: Brief,
    messages: list[Message],
    *,
    key: object = None,
    stream: bool = False,
    whole: bool = False,
) -> Handle[Any]:
    """With `whole` the result is a `Turn`, and else the output."""
    said = xxh3_128_hexdigest(_encode([_gist(message) for message in messages]))
    call = Call(
        identify(frame, brief.name, key, digest(said + brief.digest)[:12]),
        brief.fingerprint | {f"{names.ARGUMENT}prompt": said},
        kind="model",
        resource=brief.model,
        retries=brief.retries,
        backoff=brief.backoff,
        loops=frame.branch.loops,
    )
    return tasks.submit(frame.flow, call, _Work(frame, brief, messages, stream, whole), lane)


def _gist(message: Message) -> list[str]:
    if isinstance(message, Said):
        return [message.role, digest(message.text)]
    return ["reply", message.text, *(call.name + call.arguments for call in message.calls)]


def within_step(frame: Frame, brief: Brief, prompt: str, *, stream: bool) -> Any:
    """The step's own record keeps the answer, and its attempt the usage."""
    sender = Sender(frame, brief.model)
    policy.require_effect(frame.ledger, "model", brief.model)
    pacing, retry = Call("", {}, backoff=brief.backoff), 0
    correction: list[Message] = []
    while True:
        request = brief.request([Said("prompt", prompt), *correction])
        try:
            after = pacing.pause_before(retry) if retry else 0
            reply = sender.send(frame, request, stream=stream, after=after)
            return _output(brief, reply)
        except ModelError as error:
            if isinstance(error, ModelRefused) or retry == brief.retries:
                raise
            if isinstance(error, InvalidOutput):
                correction = _correction(reply, redacted(str(error), sender.secrets))
        retry += 1


def skip(frame: FlowFrame, brief: Brief, prompt: object) -> Handle[Any]:
    """A dry run calls no model."""
    handle = dry.skip(frame, identify(frame, brief.name, None, "0"))
    handle.value = brief.mocked(handle.effect, prompt)
    return handle
