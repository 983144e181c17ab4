"""Playing both ends of a connection, with the sockets of `namespaces.Namespace`."""

import contextlib
import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from socket import SOCK_DGRAM

from waiting import eventually


def caller_seen(server, network, host, port):
    """Calls `server` from `network`, sends something both ways, and returns the address that the server saw."""
    with network.connect(host, port, server.type) as client:
        client.send(b"question")
        if server.type == SOCK_DGRAM:
            question, caller = server.recvfrom(100)
            server.sendto(b"answer", caller)
        else:
            connection, caller = server.accept()
            with connection:
                question = connection.recv(100)
                connection.send(b"answer")
        assert (question, client.recv(100)) == (b"question", b"answer")
    return caller[0]


def await_open(network, host, port, server):
    """Until the machine has noticed that the pod listens."""
    eventually(lambda: network.error_of_call(host, port) == 0, f"port {port}")
    server.accept()[0].close()


def read_to_end(connection):
    connection.settimeout(60)
    with connection.makefile("rb") as stream:
        return stream.read()


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@contextlib.contextmanager
def answering(server, answer):
    """Sends each caller `answer(request)`, after one read. Yields the callers' addresses and their requests so far."""
    seen = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                connection, caller = server.accept()
                with connection, contextlib.suppress(ConnectionError):
                    request = connection.recv(4096)
                    seen.append((caller[0], request))
                    connection.sendall(answer(request))

    thread = threading.Thread(target=serve)
    thread.start()
    with server:
        try:
            yield seen
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def transfer(sender, receiver, size):
    sent = os.urandom(size)
    with ThreadPoolExecutor(1) as thread, receiver.makefile("rb") as stream:
        thread.submit(sender.sendall, sent)
        is_intact = stream.read(size) == sent
    assert is_intact
