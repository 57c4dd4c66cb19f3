"""`ai.generate`: one prompt, and its answer as text or as a validated object."""

from collections.abc import Iterable
from typing import Any, Unpack

from nbflow.ai import echo, turns
from nbflow.ai.config import calling_frame
from nbflow.ai.messages import Said
from nbflow.ai.turns import Brief, Options, text_of
from nbflow.core.errors import UsageError
from nbflow.effects.effect import Effect
from nbflow.effects.gather import Mapper
from nbflow.engine.context import FlowFrame, active
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Lane

_SUBMITTED = 8  # requests to one model at once, outside a map


def _submit(
    frame: FlowFrame, lane: Lane | None, brief: Brief, prompt: str, key: object, stream: bool
) -> Handle[Any]:
    if frame.ledger.run.created.dry_run:
        return turns.skip(frame, brief, prompt)
    said = Said("prompt", text_of(prompt, "A prompt"))
    return turns.submit(frame, lane, brief, [said], key=key, stream=stream)


def streams(brief: Brief, wish: bool | None) -> bool:
    return brief.shape.schema is None and echo.watched() if wish is None else wish


@Effect
def _map(
    model: str,
    prompts: Iterable[str],
    *,
    keys: Iterable[object] | None = None,
    workers: int = 8,
    settle: bool = False,
    **options: Unpack[Options],
) -> Handle[list[Any]]:
    """One call for each prompt, `workers` at a time."""
    calling_frame("nbflow.ai.generate.map")
    if isinstance(prompts, str):
        raise UsageError("generate.map takes a list of prompts, not one. Use generate for that.")
    brief, texts = Brief(model, "generate", options), list(prompts)
    labels = [None] * len(texts) if keys is None else list(keys)
    if len(labels) != len(texts):
        raise UsageError(f"There are {len(labels)} keys for {len(texts)} prompts. Give one each.")

    def one(frame: FlowFrame, lane: Lane, row: tuple[Any, ...], fixed: object) -> Handle[Any]:
        return _submit(frame, lane, brief, row[0], row[1], stream=False)

    return Mapper(brief.name, one, False).submit(texts, labels, workers=workers, settle=settle)


class _Generate:
    """Asks a model that the project names, once, and replays its answer ever after."""

    map = _map

    def __reduce__(self) -> str:
        return "generate"

    def __call__(
        self,
        model: str,
        prompt: str,
        *,
        key: object = None,
        stream: bool | None = None,
        **options: Unpack[Options],
    ) -> Any:
        brief, inside = Brief(model, "generate", options), active()
        stream = streams(brief, stream)
        if inside and inside.task:
            if inside.ledger.run.created.dry_run:
                return brief.mocked(inside.task.id, prompt)
            return turns.within_step(inside, brief, text_of(prompt, "A prompt"), stream=stream)
        frame = calling_frame("nbflow.ai.generate")
        return _submit(frame, None, brief, prompt, key, stream).result()

    def submit(
        self, model: str, prompt: str, *, key: object = None, **options: Unpack[Options]
    ) -> Handle[Any]:
        """Starts the call beside the flow code."""
        frame = calling_frame("nbflow.ai.generate.submit")
        brief = Brief(model, "generate", options)
        lane = frame.flow.lanes.setdefault((self, model), Lane(frame.flow, _SUBMITTED, False))
        return _submit(frame, lane, brief, prompt, key, stream=False)


generate = _Generate()
