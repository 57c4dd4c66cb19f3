"""The desk of a call on a Dask cluster. It uses Dask's own connections, and opens no port.

A question is a worker's event, to which the client subscribes. Its answer is a `client.run`.
"""

import asyncio
import uuid
from contextlib import suppress
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any

from nbflow.effects.remote.desks import Line, Question

PATIENCE = 60.0  # seconds after which a worker takes the driver for dead

_desks: dict[str, SimpleQueue[Question | None]] = {}  # in the driver
_asked: dict[str, SimpleQueue[bytes]] = {}  # in a worker


def subscribe(client: Any) -> None:
    """One topic for each client, since the scheduler never forgets a topic."""
    if _topic(client) not in client._event_handlers:
        client.subscribe_topic(_topic(client), partial(_heard, client))


def _topic(client: Any) -> str:
    return f"nbflow-{client.id}"


class ClusterDesk:
    def __init__(self, client: Any) -> None:
        self._id = uuid.uuid4().hex
        self._questions = _desks[self._id] = SimpleQueue()
        self._last: Question | None = None
        self.line: Line = partial(_ask, _topic(client), self._id)

    def listen(self, seconds: float) -> Question | None:
        with suppress(Empty):
            if question := self._questions.get(timeout=seconds):
                self._last = question
                return Question(question.data, partial(self._answer, question))
        return None

    def _answer(self, question: Question, data: bytes) -> None:
        self._last = None
        question.answer(data)

    def ring(self) -> None:
        self._questions.put(None)

    def close(self) -> None:
        del _desks[self._id]
        while self._last or not self._questions.empty():
            if question := self._last or self._questions.get():
                self._answer(question, b"")


def _heard(client: Any, event: tuple[float, dict[str, Any]]) -> None:
    _, said = event
    question = Question(said["data"], partial(_answer, client, said["address"], said["id"]))
    if questions := _desks.get(said["desk"]):
        questions.put(question)
    if said["desk"] not in _desks:  # looked up again, as it may have closed meanwhile
        question.answer(b"")


def _answer(client: Any, worker: str, question: str, data: bytes) -> None:
    """Does not wait, since Dask tries for a long time to reach a dead worker."""

    async def send() -> None:
        await client.run(_deliver, question, data, workers=[worker], on_error="ignore")

    if client.status == "running":
        asyncio.run_coroutine_threadsafe(send(), client.loop.asyncio_loop)


def _ask(topic: str, desk: str, data: bytes) -> bytes:
    worker, question = import_module("distributed").get_worker(), uuid.uuid4().hex
    answers = _asked[question] = SimpleQueue()
    try:
        said = {"desk": desk, "id": question, "address": worker.address, "data": data}
        worker.log_event(topic, said)
        return answers.get(timeout=PATIENCE)
    except Empty:
        return b""
    finally:
        del _asked[question]


def _deliver(question: str, data: bytes) -> None:
    if answers := _asked.get(question):
        answers.put(data)
