"""A function workflow: its inputs, its result, and one pass over a run of it."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import replace

from nbflow.core import actions, identity
from nbflow.core import events as ev
from nbflow.core.errors import ContractError, NbflowError, UsageError
from nbflow.core.result import canonical, to_json
from nbflow.core.words import MASK, quoted
from nbflow.effects.contracts import Contract
from nbflow.engine import endings
from nbflow.engine.files import promotion
from nbflow.engine.flow import Flow, Options
from nbflow.engine.ledger import Ledger
from nbflow.engine.passes import run_flow
from nbflow.values.analysis.nested import secrets_in
from nbflow.values.missing import holds_skipped, is_about_skipped

_ATOMS = (type(None), bool, int, str)


class Definition:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        version: str,
        key: Sequence[str],
        files: Literal["promote", "discard"] | None = None,
        files_dir: str | None = None,
    ) -> None:
        if files not in (None, "promote", "discard"):
            raise UsageError(f'files={files!r} is neither "promote" nor "discard".')
        self.files, self.files_dir = files, files_dir
        self.function, self.version, self.key = function, version, list(key)
        self.name = identity.check_name(name, "workflow")
        self.contract = Contract(function, name)
        self.is_async = inspect.iscoroutinefunction(function)
        if unknown := [each for each in key if each not in self.contract.signature.parameters]:
            raise UsageError(f'key names {quoted(unknown)}, which is no input of "{name}".')

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Validated, with their defaults, so that leaving one out means the same run."""
        given, parameters = self.contract.bind(args, kwargs), self.contract.signature.parameters
        defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        values = self.contract.check(defaults | given)
        return {name: values[name] for name in parameters if name in values}

    def as_json(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {name: self._data(name, value) for name, value in inputs.items()}

    def _data(self, name: str, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        kind = self.contract.kinds[name]
        with suppress(ValueError):
            [data] = to_json(kind.adapter, (value,))
            if MASK in json.dumps(data, allow_nan=False) or self._value(name, data) == value:
                return data
        raise ContractError(
            f'Input "{name}" of "{self.name}" would not come back the same from JSON. Annotate it '
            "with a type that pydantic can read, and load tables in a step."
        )

    def _value(self, name: str, data: Any) -> Any:
        kind = self.contract.kinds[name]
        if type(data) is kind.annotation and type(data) in _ATOMS:
            return data
        return kind.adapter.validate_json(json.dumps([data]))[0]

    def recorded(self, ledger: Ledger) -> dict[str, Any]:
        """The inputs of the run's last pass."""
        data = ledger.run.opened.inputs if ledger.run.opened else {}
        known = {n: d for n, d in data.items() if n in self.contract.signature.parameters}
        if secret := [name for name, each in known.items() if MASK in json.dumps(each)]:
            raise UsageError(
                f"Input {quoted(secret)} is secret, so it was not stored. Go on with "
                f"{self.name}.start(...), or read the secret inside a step."
            )
        try:
            return self.inputs((), {name: self._value(name, each) for name, each in known.items()})
        except ValueError as error:
            raise ContractError(f"The run's inputs no longer fit {self.name}: {error}") from None

    def opened(self, data: dict[str, Any], at: float) -> ev.Opened:
        """Where another process finds this definition."""
        module = sys.modules.get(self.function.__module__)
        file = getattr(module, "__file__", None)
        opened = ev.Opened(
            at=at,
            inputs=data,
            module=self.function.__module__,
            headless=True,
            home=os.getcwd(),
            files=self.files,
            files_dir=self.files_dir,
        )
        if file is None or "<locals>" in self.function.__qualname__:
            return opened
        path = os.path.abspath(file)
        return replace(opened, path=path, folder=opened.home)

    def result_of(self, text: str) -> Any:
        return self._value("return", json.loads(text))

    async def drive(self, ledger: Ledger, inputs: dict[str, Any], options: Options) -> None:
        """One pass. Raises what stopped it, which the run's status then shows."""
        if ledger.run.created.parent and ledger.run.opened and (self.files or self.files_dir):
            opened = replace(ledger.run.opened, files=self.files, files_dir=self.files_dir)
            ledger.commit(lambda run, now: actions.opening(run, opened, now), sync=False)
        promotion.resume(ledger)
        flow = Flow(ledger, options)
        flow.known.secrets.update(secrets_in(inputs.values()))

        async def code() -> tuple[str, str]:
            try:
                value = self.contract.apply(self.function, inputs)
                value = await value if self.is_async else value
            except NbflowError as error:
                if not is_about_skipped(error):
                    raise
                value = _CUT_SHORT
            if value is _CUT_SHORT or (ledger.run.created.dry_run and holds_skipped(value)):
                return canonical(None, None)
            return canonical(value, self.contract.kinds["return"].annotation)

        endings.complete(ledger, await run_flow(flow, code, is_async=self.is_async), flow.known)


_CUT_SHORT = object()  # a dry run got to code that needs the value of a skipped step
