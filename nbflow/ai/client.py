"""The only module that imports pydantic-ai. It makes one request, and never repeats it."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from pydantic_ai import direct, exceptions, models
from pydantic_ai import messages as wire
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from nbflow.ai import config
from nbflow.ai.errors import ModelError, ModelRefused, Throttled
from nbflow.ai.messages import Message, Reply, Request, ToolCall
from nbflow.core.errors import UsageError
from nbflow.core.words import redacted

_PASSING = (408, 409, 425)  # with 429 and 5xx, the statuses that a retry may cure
_making = threading.Lock()


class Client:
    def __init__(self, name: str, spec: config.Model, secrets: set[str]) -> None:
        self._name, self._spec, self._secrets = name, spec, secrets
        key = os.environ.get(spec.key_env, "").strip() if spec.key_env else None
        if key == "":
            raise UsageError(
                f'Model "{name}" needs a key in {spec.key_env}. Set it, and run again.'
            )
        try:
            with _making:
                self._loop = _loop(os.getpid())
                self._model = _model(spec, key, self._loop, frozenset(secrets))
        except (exceptions.UserError, ImportError, TypeError, ValueError) as error:
            why = redacted(str(error), secrets)
            raise UsageError(f'Model "{name}" cannot be used as configured: {why}') from None
        # A retry inside the provider's SDK would pass by the journal and the shared pause.
        # The setting copies the SDK's client for each request, so it is the second choice.
        sdk = getattr(self._model, "client", None)
        self._no_retries = {"max_retries": 0}
        if sdk is not None and hasattr(sdk, "max_retries"):
            sdk.max_retries, self._no_retries = 0, {}

    def send(self, request: Request, heard: Callable[[str], None] | None) -> Future[Reply]:
        """With `heard` the reply is streamed. Cancelling the future ends the request."""
        return asyncio.run_coroutine_threadsafe(self._send(request, heard), self._loop)

    async def _send(self, request: Request, heard: Callable[[str], None] | None) -> Reply:
        try:
            async with asyncio.timeout(request.timeout):
                return self._reply(await self._response(request, heard))
        except TimeoutError:
            failure = self._failure(TimeoutError(f"no answer within {request.timeout:g} s"))
        except Exception as error:
            failure = self._failure(error)
        raise failure  # out here, so that it holds on to no exception that may quote a key

    async def _response(
        self, request: Request, heard: Callable[[str], None] | None
    ) -> wire.ModelResponse:
        messages = [_message(each, request.instructions) for each in request.messages]
        options: dict[str, Any] = {
            "model_settings": cast(ModelSettings, request.settings | self._no_retries),
            "model_request_parameters": self._parameters(request),
        }
        if heard is None:
            return await direct.model_request(self._model, messages, **options)
        async with direct.model_request_stream(self._model, messages, **options) as stream:
            async for event in stream:
                match event:
                    case wire.PartStartEvent(part=wire.TextPart(content=text)):
                        heard(text)
                    case wire.PartDeltaEvent(delta=wire.TextPartDelta(content_delta=text)):
                        heard(text)
            return stream.get()

    def _parameters(self, request: Request) -> models.ModelRequestParameters:
        tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.schema)
            for t in request.tools
        ]
        if request.schema is None:
            return models.ModelRequestParameters(function_tools=tools)
        return models.ModelRequestParameters(
            function_tools=tools,
            output_mode=self._spec.output,
            output_object=OutputObjectDefinition(request.schema, name="answer"),
        )

    def _reply(self, response: wire.ModelResponse) -> Reply:
        if response.finish_reason in ("content_filter", "error"):
            raise exceptions.ContentFilterError(f"it ended with {response.finish_reason}")

        def clean(text: str) -> str:
            return redacted(text, self._secrets)

        texts = [part.content for part in response.parts if isinstance(part, wire.TextPart)]
        calls = [
            ToolCall(clean(part.tool_call_id), clean(part.tool_name), clean(_arguments(part)))
            for part in response.parts
            if isinstance(part, wire.ToolCallPart)
        ]
        native = wire.ModelMessagesTypeAdapter.dump_json([response]).decode() if calls else ""
        return Reply(
            clean("".join(texts)),
            calls,
            response.usage.input_tokens,
            response.usage.output_tokens,
            response.finish_reason == "length",
            clean(native),
        )

    def _failure(self, error: Exception) -> Exception:
        why = redacted(str(error) or type(error).__name__, self._secrets)[:2000].rstrip(".")
        message = f'The request to model "{self._name}" failed: {why}.'
        status, pause = getattr(error, "status_code", 500), getattr(error, "retry_after", None)
        lasting = (
            exceptions.UserError,
            exceptions.ContentFilterError,
            exceptions.ModelQuotaExceededError,
        )
        if isinstance(error, lasting) or (status < 500 and status not in (*_PASSING, 429)):
            return ModelRefused(f"{message} Check the request and the model's configuration.")
        if status == 429 or pause is not None:
            return Throttled(message, pause)
        return ModelError(f"{message} Check that its server is up, and run again.")


def _arguments(part: wire.ToolCallPart) -> str:
    return (part.args or "{}") if isinstance(part.args, str) else part.args_as_json_str()


def _message(message: Message, instructions: str) -> wire.ModelMessage:
    if isinstance(message, Reply):
        if message.native:
            with suppress(ValueError):  # another version of pydantic-ai wrote it
                return wire.ModelMessagesTypeAdapter.validate_json(message.native)[0]
        calls = [wire.ToolCallPart(c.name, c.arguments, c.id) for c in message.calls]
        return wire.ModelResponse([wire.TextPart(message.text), *calls])
    call = message.call
    part: wire.ModelRequestPart = (
        wire.ToolReturnPart(call.name, message.text, call.id)
        if call
        else wire.UserPromptPart(message.text)
    )
    return wire.ModelRequest([part], instructions=instructions or None)


@lru_cache(maxsize=1)
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all threads, so that they share connections. A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="nbflow-ai", daemon=True).start()
    return loop


@lru_cache(maxsize=32)
def _model(spec: config.Model, key: str | None, *valid_for: object) -> models.Model:
    if spec.base_url is None:
        from pydantic_ai.providers import infer_provider_class

        if key is None:
            return models.infer_model(spec.model)
        keyed: dict[str, Any] = {"api_key": key}
        return models.infer_model(spec.model, lambda name: infer_provider_class(name)(**keyed))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    profile = OpenAIModelProfile(
        # Or a stream that is dropped between two chunks would pass for a whole reply.
        openai_chat_streaming_requires_finish_reason=True,
        supports_json_schema_output=spec.output == "native",
    )
    # Unlike OpenAI's own provider, this one never sends OPENAI_API_KEY to another server.
    provider = OpenAICompatibleProvider(
        "compatible", base_url=spec.base_url, api_key=key, profile=profile
    )
    return OpenAIChatModel(spec.model, provider=provider)
