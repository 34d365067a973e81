"""TLS for a process in which one thread serves many sockets, as a scheduler's does.

Python leaves one socket's broken pipe in OpenSSL's queue of errors, and then raises it for the next socket
that merely has to wait (python/cpython#148594). So a worker that hangs up would cut off the client too.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Security


def _confirmed(call: Callable[..., Any]) -> Callable[..., Any]:
    """With the queue emptied, an error that is the socket's own comes again."""

    def method(*arguments: Any) -> Any:
        try:
            return call(*arguments)
        except ConnectionError:
            with suppress(ssl.SSLError):  # this failure empties the queue, for which Python has no call
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            return call(*arguments)

    return method


class _Socket(ssl.SSLSocket):
    read = _confirmed(ssl.SSLSocket.read)
    send = _confirmed(ssl.SSLSocket.send)
    do_handshake = _confirmed(ssl.SSLSocket.do_handshake)


class IsolatedSecurity(Security):  # type: ignore[misc]
    """Dask's, with sockets that fail only for their own errors."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _isolated(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _isolated(super().get_listen_args(role))


def _isolated(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments
