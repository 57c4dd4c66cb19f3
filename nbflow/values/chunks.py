"""Runs of bytes that a pickle refers to: small ones are in it, large ones are blobs."""

import re
from collections.abc import Collection
from typing import Any

from nbflow.core.errors import NbflowError
from nbflow.values.blobs import Blobs, Buffer

# Below this, a file and its sync cost more than storing the bytes twice.
OWN_FILE_FROM = 1 << 15
# A shorter one would turn up by chance in any data.
SHORTEST_SECRET = 4
SECRET_TEXT = "holds the text of a secret"


class Unstorable(NbflowError):
    """A value cannot be stored. The message is a short reason, such as "a connection"."""


class Call:
    """Unpickles as the result of `function(*arguments)`."""

    def __init__(self, function: Any, *arguments: object) -> None:
        self.reduced = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


def fetch(key: str) -> memoryview:
    """Names `Blobs.get` in a pickle. The unpickler puts the real one in its place."""
    raise NbflowError(f"Blob {key} can only be read by nbflow.values.store.load.")


class Chunks:
    """Takes the chunks of one value, and refuses any that holds a secret's text."""

    def __init__(self, blobs: Blobs, secrets: Collection[str]) -> None:
        self.blobs = blobs
        self.keys: list[str] = []
        texts = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]
        # NumPy holds text as UTF-32.
        forms = [t.encode(e, "surrogatepass") for t in texts for e in ("utf-8", "utf-32-le")]
        self.secrets = [re.compile(re.escape(form)) for form in forms]

    def check(self, data: Buffer) -> None:
        if any(secret.search(data) for secret in self.secrets):
            raise Unstorable(SECRET_TEXT)

    def add(self, data: Buffer, *, text: bool = True) -> object:
        """Something that unpickles as a writable buffer with these bytes."""
        if text:
            self.check(data)
        if len(data) < OWN_FILE_FROM:
            return bytearray(data)
        self.keys.append(self.blobs.put(data))
        return Call(fetch, self.keys[-1])
