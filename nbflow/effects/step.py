"""`@nbflow.step`: a function whose calls are journaled."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast, overload

from xxhash import xxh3_64_hexdigest

from nbflow.core import names
from nbflow.core.decide import MAX_RETRIES, Call
from nbflow.core.errors import UsageError
from nbflow.core.identity import check_name
from nbflow.core.words import Duration, seconds
from nbflow.effects import dry
from nbflow.effects.contracts import Contract
from nbflow.effects.effect import identify
from nbflow.effects.gather import Mapper, StepMapper
from nbflow.effects.outcomes import CallBody
from nbflow.engine import probe, tasks
from nbflow.engine.context import FlowFrame, flow_frame
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Lane
from nbflow.values.analysis.function import FunctionReads
from nbflow.values.analysis.nested import secrets_in
from nbflow.values.digest import digest
from nbflow.values.plain import IMMUTABLE
from nbflow.values.scope import Scope

if TYPE_CHECKING:
    from nbflow.effects.remote.executors import RemoteLane

P = ParamSpec("P")
T = TypeVar("T")

SUBMITTED = 32  # calls of one step that may run at once, outside a map


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    name: str
    pure: bool = False
    retries: int = 0
    backoff: Duration = 0.25
    timeout: Duration | None = None
    key: Callable[..., object] | None = None
    ignore: Iterable[str] = ()
    mock: Any = dry.NO_MOCK
    honours_dry_run: bool = False


class Step(Generic[P, T]):
    def __init__(self, function: Callable[P, Any], options: StepOptions) -> None:
        if not inspect.isfunction(inspect.unwrap(function)) or inspect.isgeneratorfunction(
            function
        ):
            raise UsageError(f"@nbflow.step needs a function that returns, not {function!r}.")
        if not (type(options.retries) is int and 0 <= options.retries <= MAX_RETRIES):
            raise UsageError(
                f"retries={options.retries!r} is not a number from 0 to {MAX_RETRIES}."
            )
        if not (options.key is None or callable(options.key)):
            raise UsageError(f"key={options.key!r} is not a function of the step's arguments.")
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._name = check_name(options.name, "step")
        probe.steps.add(self._name)
        self._ignore = [options.ignore] if isinstance(options.ignore, str) else list(options.ignore)
        self._backoff = seconds(options.backoff)
        self._timeout = None if options.timeout is None else seconds(options.timeout)
        self._is_async = inspect.iscoroutinefunction(function)
        self._contract = Contract(function, self._name)
        self._reads = FunctionReads(function, self._ignore)
        self.map: Mapper[T] = StepMapper(self._name, self._submit, self._is_async)

    def __get__(self, owner: object, kind: type | None = None) -> "Step[P, T]":
        if owner is not None and next(iter(self._contract.signature.parameters), "") == "self":
            raise UsageError(f'Step "{self._name}" cannot be a method. Make it a function.')
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self._function, self._options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        frame = flow_frame(f'Calling step "{self._name}"')
        if not self._is_async:
            return self._submit(frame, None, args, kwargs).result()
        handle = self._submit(frame, self._lane(frame), args, kwargs)
        in_loop = frame.flow.branches is not None
        return handle.awaited() if in_loop else handle.result()  # type: ignore[return-value]

    @overload
    def submit(
        self: "Step[P, Awaitable[Any]]", *args: P.args, **kwargs: P.kwargs
    ) -> Handle[Any]: ...
    @overload
    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    def submit(self, *args: Any, **kwargs: Any) -> Handle[Any]:
        """Starts the call beside the flow code."""
        frame = flow_frame(f'Calling step "{self._name}"')
        return self._submit(frame, self._lane(frame), args, kwargs)

    def _lane(self, frame: FlowFrame) -> Lane:
        lanes = frame.flow.lanes
        return lanes.get(self) or lanes.setdefault(
            self, Lane(frame.flow, SUBMITTED, self._is_async)
        )

    def _submit(
        self, frame: FlowFrame, lane: Lane | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Handle[T]:
        options, contract = self._options, self._contract
        given = contract.bind(args, kwargs)
        function: Callable[..., Any] | None = self._function
        if frame.ledger.run.created.dry_run:
            safe = options.pure or options.honours_dry_run
            function = dry.stand_in(self._function, given, safe=safe, mock=options.mock)
            if function is None:
                return dry.skip(frame, identify(frame, self._name, None, "0"))
        arguments = contract.check(given)
        digests = {n: digest(v) for n, v in arguments.items() if n not in self._ignore}
        mutable = {
            name: digests[name]
            for name, value in arguments.items()
            if type(value) not in IMMUTABLE and name in digests
        }
        call = self._call(frame, arguments, digests)
        known = frame.flow.known
        if mutable or self._reads.secrets:
            known.secrets.update(self._reads.secrets, secrets_in(arguments.values()))
        if probe.current:
            function = probe.current.function(self._name, function or self._function, arguments)
        body = CallBody(
            call.effect,
            functools.partial(contract.apply, function or self._function, arguments),
            frame.ledger.blobs,
            Scope(vars(sys.modules["__main__"]), secrets=known.secrets),
            arguments,
            mutable,
            contract.kinds["return"].check,
        )
        if lane and lane.remote:
            return cast("RemoteLane", lane).submit(call, body, function or self._function, contract)
        return tasks.submit(frame.flow, call, body, lane)

    def _call(self, frame: FlowFrame, arguments: dict[str, Any], digests: dict[str, str]) -> Call:
        options = self._options
        key = self._contract.apply(options.key, arguments) if options.key else None
        if options.key and key is None:
            raise UsageError(f'The key of step "{self._name}" is None for these arguments.')
        together = xxh3_64_hexdigest("".join(digests.values()).encode())[:12]
        labelled = {names.ARGUMENT + name: each for name, each in digests.items()}
        return Call(
            effect=identify(frame, self._name, key, together),
            fingerprint=self._reads.fingerprint(frame.flow.calls) | labelled,
            pure=options.pure or frame.ledger.run.created.dry_run,
            retries=options.retries,
            backoff=self._backoff,
            timeout=self._timeout,
            code=self._reads.text,
            loops=frame.branch.loops,
            ignore=self._ignore,
        )


@overload
def step(function: Callable[P, T], /) -> Step[P, T]: ...
@overload
def step(
    *,
    name: str = ...,
    pure: bool = ...,
    retries: int = ...,
    backoff: Duration = ...,
    timeout: Duration | None = ...,
    key: Callable[..., object] | None = ...,
    ignore: Iterable[str] = ...,
    mock: Any = ...,
    honours_dry_run: bool = ...,
) -> Callable[[Callable[P, T]], Step[P, T]]: ...
def step(function: Any = None, /, **options: Any) -> Any:
    """Makes a function a step: each call runs once, and replays its outcome ever after."""
    if unknown := options.keys() - {field.name for field in fields(StepOptions)}:
        raise UsageError(f"@nbflow.step has no option {min(unknown)!r}.")
    if function is None:
        return functools.partial(step, **options)
    options.setdefault("name", getattr(function, "__name__", ""))
    return Step(function, StepOptions(**options))
