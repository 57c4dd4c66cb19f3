"""An OpenAI-compatible server on loopback. It gives scripted answers, and then echoes."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # names and arguments
    status: int = 200
    headers: dict = field(default_factory=dict)
    drop: str = ""  # a stream ends early: "abruptly", or "cleanly" between two chunks
    usage: dict = field(default_factory=lambda: USAGE)


def calling(name, **arguments):
    return Answer(calls=[(name, json.dumps(arguments))])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):  # clients are killed and cancelled
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answer(body | {"authorization": self.headers["Authorization"]})
        if answer.status != 200:
            self.reply(answer, json.dumps({"error": {"message": answer.text}}))
        elif body.get("stream"):
            self.stream(answer)
        else:
            self.reply(answer, self.completion(answer))

    def reply(self, answer, text, kind="application/json", missing=0):
        self.send_response(answer.status)
        length = len(text.encode()) + missing
        for header in ({"Content-Type": kind, "Content-Length": length} | answer.headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())
        self.close_connection = bool(missing)

    def completion(self, answer):
        message = {"role": "assistant", "content": answer.text} | tool_calls(answer)
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return envelope("chat.completion", choice, usage=answer.usage)

    def stream(self, answer):
        kind, text = "chat.completion.chunk", answer.text
        deltas = [{"content": text[at : at + 4]} for at in range(0, len(text), 4)]
        chunks = [envelope(kind, {"index": 0, "delta": d}) for d in [*deltas, tool_calls(answer)]]
        if not answer.drop:
            last = {"index": 0, "delta": {}, "finish_reason": "stop"}
            chunks += [envelope(kind, last, usage=answer.usage), "[DONE]"]
        events = "".join(f"data: {chunk}\n\n" for chunk in chunks)
        self.reply(answer, events, "text/event-stream", 100 if answer.drop == "abruptly" else 0)


def envelope(kind, choice, **more):
    return json.dumps(
        {"id": "1", "object": kind, "created": 1, "model": "tiny", "choices": [choice]} | more
    )


def tool_calls(answer):
    calls = [
        {"index": n, "id": f"c{n}", "type": "function", "function": {"name": f, "arguments": a}}
        for n, (f, a) in enumerate(answer.calls)
    ]
    return {"tool_calls": calls} if calls else {}


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self._script, self._lock = [], deque(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def will(self, *answers):
        """Each is a text, an `Answer`, or a function from the request to one of those."""
        self._script.extend(answers)

    def usually(self, request):
        return f"echo {request['messages'][-1]['content']}"

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            answer = self._script.popleft() if self._script else self.usually
        answer = answer(request) if callable(answer) else answer
        return Answer(answer) if isinstance(answer, str) else answer

    @property
    def heard(self):
        return [request["messages"][-1]["content"] for request in self.requests]
