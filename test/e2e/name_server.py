"""A name server on sockets that a test hands it, which remembers who asked."""

import contextlib
import socket
import struct
import threading

HEADER_SIZE = 12
A = 1
ANSWERED, NO_SUCH_NAME = 0x8580, 0x8583


class NameServer:
    """Serves `addresses`, from names to IPv4 addresses, on port 53 of `host` in a `namespaces.Namespace`.

    `questions` lists the name, the protocol and the caller's address of each.
    """

    def __init__(self, namespace, host, addresses):
        self.addresses, self.questions = addresses, []
        self.datagrams, self.streams = namespace.listen(host, 53, socket.SOCK_DGRAM), namespace.listen(host, 53)
        for server, serve in ((self.datagrams, self.serve_datagrams), (self.streams, self.serve_streams)):
            server.settimeout(None)
            threading.Thread(target=serve, daemon=True).start()

    def answer(self, query, protocol, caller):
        labels, offset = [], HEADER_SIZE
        while size := query[offset]:
            labels.append(query[offset + 1 : offset + 1 + size].decode())
            offset += 1 + size
        name, question = ".".join(labels), query[HEADER_SIZE : offset + 5]
        self.questions.append((name, protocol, caller[0]))
        (record_type,) = struct.unpack_from("!H", query, offset + 1)
        address, record = self.addresses.get(name), b""
        if address and record_type == A:
            name_of_the_question = 0xC000 | HEADER_SIZE
            record = struct.pack("!HHHIH", name_of_the_question, A, 1, 0, 4) + socket.inet_aton(address)
        flags = ANSWERED if address else NO_SUCH_NAME
        return query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + question + record

    def serve_datagrams(self):
        with contextlib.suppress(OSError):
            while (received := self.datagrams.recvfrom(4096))[0]:
                query, caller = received
                self.datagrams.sendto(self.answer(query, "udp", caller), caller)

    def serve_streams(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve_stream, args=self.streams.accept(), daemon=True).start()

    def serve_stream(self, connection, caller):
        with connection, connection.makefile("rb") as queries:
            while size := queries.read(2):
                answer = self.answer(queries.read(int.from_bytes(size)), "tcp", caller)
                connection.sendall(len(answer).to_bytes(2) + answer)

    def close(self):
        for server in (self.datagrams, self.streams):
            # This wakes its thread, although for UDP it reports that the socket is not connected.
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            server.close()
