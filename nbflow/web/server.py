"""Serves the application on a thread, which leaves the main one, and its signals, to a worker."""

import socket
import threading
from contextlib import suppress
from ipaddress import ip_address
from typing import Self

import uvicorn

from nbflow.control.configuration import Web
from nbflow.core.errors import JournalError, UsageError
from nbflow.journal import Journal
from nbflow.runner import signals
from nbflow.web.app import create


class Server:
    def __init__(self, journal: Journal, settings: Web, host: str, port: int) -> None:
        config = uvicorn.Config(
            create(journal, settings, host),
            log_config=None,
            access_log=False,  # someone may paste a token into the address bar
            proxy_headers=False,  # a proxy is known by its real address
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        listener = _listen(host, port)
        bound, port = listener.getsockname()[:2]
        self.is_local = ip_address(bound).is_loopback
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._journal, self._server = journal, uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)

    def __enter__(self) -> Self:
        with suppress(JournalError):  # the pages report it
            self._journal.pending()  # slow only the first time, which no visitor should pay for
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.should_exit = True
        self._thread.join()

    def until_signalled(self) -> None:
        with signals.caught() as received:
            while not received and self._thread.is_alive():
                self._thread.join(0.2)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit it
    return listener
