"""One try at a request: it sits out rate limits, streams, and stops when it is cancelled."""

import queue
from concurrent.futures import Future

from nbflow.ai import config, exchanges, pauses
from nbflow.ai.echo import Echo
from nbflow.ai.errors import Disabled, ModelError, ModelRefused, Throttled
from nbflow.ai.messages import Reply, Request
from nbflow.core.errors import UsageError
from nbflow.core.words import span
from nbflow.engine.context import Frame
from nbflow.engine.flow import POLL

MAX_THROTTLED = 10  # refusals in one try. They cost nothing, so they use no retry.
MAX_PAUSE = 900.0


class Sender:
    def __init__(self, frame: Frame, name: str) -> None:
        """Raises if the model cannot be used, before anything is journaled."""
        if frame.relay:
            raise UsageError("nbflow.ai is not available in another process. Map on threads.")
        found = config.find(frame.ledger)
        self._model = config.pick(found.models, name, "model")
        self.secrets = config.secrets(frame, found)
        try:
            from nbflow.ai.client import Client
        except ImportError as error:
            raise Disabled from error
        self._client = Client(name, self._model, self.secrets)

    def send(self, frame: Frame, request: Request, *, stream: bool, after: float = 0) -> Reply:
        lines = exchanges.asked(request)
        try:
            reply = self._persist(frame, request, stream, after, lines)
        except ModelError as error:
            exchanges.note(frame, [*lines, ("error", str(error))], self.secrets)
            raise
        lines += exchanges.answered(reply)
        exchanges.note(frame, lines, self.secrets, self._model.model, reply)
        return reply

    def _persist(
        self,
        frame: Frame,
        request: Request,
        stream: bool,
        after: float,
        lines: list[exchanges.Line],
    ) -> Reply:
        for count in range(MAX_THROTTLED):
            if not pauses.sit_out(self._model, frame.cancelled, 0 if count else after):
                raise _cancellation(frame)
            try:
                return self._once(frame, request, stream)
            except Throttled as refusal:
                pause = min(2.0**count, 60) if refusal.seconds is None else refusal.seconds
                message = f"{refusal} It asks for a pause of {span(pause)}."
            if pause > MAX_PAUSE:
                break
            lines.append(("error", message))
            pauses.hold(self._model, pause)
        raise ModelRefused(f"{message} Run again later.")

    def _once(self, frame: Frame, request: Request, stream: bool) -> Reply:
        news: queue.SimpleQueue[str | Future[Reply]] = queue.SimpleQueue()
        echo, whole = Echo(self.secrets), False
        future = self._client.send(request, news.put if stream else None)
        future.add_done_callback(news.put)
        try:
            # Printed from this thread, which is the one that a kernel knows the cell of.
            while isinstance(text := _next(frame, news), str):
                echo.write(text)
            whole = future.exception() is None
            return future.result()
        finally:
            future.cancel()
            echo.end(whole=whole)


def _next(frame: Frame, news: "queue.SimpleQueue[str | Future[Reply]]") -> str | Future[Reply]:
    while True:
        try:
            item: str | Future[Reply] | None = news.get(timeout=POLL)
        except queue.Empty:
            item = None
        if isinstance(item, Future):
            return item
        # Not for a sibling's failure: this answer is being paid for, and a later pass wants it.
        if frame.ledger.refresh().cancelled or (frame.task and frame.task.dropped):
            raise _cancellation(frame)
        if item is not None:
            return item


def _cancellation(frame: Frame) -> ModelError:
    frame.saw_cancellation = True
    return ModelRefused("The request was cancelled.")
