"""One socket's broken pipe is not another's."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from mesograph.engine.cluster.tls import IsolatedSecurity


def connected(security):
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepting = security.get_listen_args("scheduler")["ssl_context"].wrap_socket
        server = pool.submit(accepting, far, server_side=True)
        return security.get_connection_args("client")["ssl_context"].wrap_socket(near), server.result()


def test_a_peer_that_hangs_up_leaves_other_connections_whole():
    security = IsolatedSecurity.temporary()
    (gone, left), (client, server) = connected(security), connected(security)
    gone.close()
    with left, client, server:
        with pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
            left.send(b"lost")
        server.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            server.recv(4)
        client.send(b"here")
        assert server.recv(4) == b"here"
