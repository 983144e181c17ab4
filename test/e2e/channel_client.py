"""A WebSocket client of Kubernetes' channels, as a dashboard or a client library has one."""

import base64
import collections
import socket
import ssl
import struct

TEXT, BINARY, CLOSE = 1, 2, 8


class ChannelClient:
    """Calls `path` at `address` with the cluster's token. `received` has the bytes of each channel."""

    def __init__(self, address, token, path, protocol):
        self.socket = ssl._create_unverified_context().wrap_socket(socket.create_connection(address, timeout=60))
        self.input = self.socket.makefile("rb")
        self.is_base64, self.received = "base64" in protocol, collections.defaultdict(bytes)
        lines = [
            f"GET {path} HTTP/1.1",
            "Host: localhost",
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
            f"Authorization: Bearer {token}",
            *([f"Sec-WebSocket-Protocol: {protocol}"] if protocol else []),
        ]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        head = list(iter(lambda: self.input.readline().strip().decode(), ""))
        assert head[0].split()[1] == "101", head
        chosen = [line.split()[1] for line in head if line.lower().startswith("sec-websocket-protocol")]
        assert "".join(chosen) == protocol

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def send_frame(self, kind, payload):
        if len(payload) < 126:
            self.socket.sendall(struct.pack("!BB4x", 0x80 | kind, 0x80 | len(payload)) + payload)
        else:
            self.socket.sendall(struct.pack("!BBQ4x", 0x80 | kind, 0x80 | 127, len(payload)) + payload)

    def send(self, channel, data):
        if self.is_base64:
            self.send_frame(TEXT, str(channel).encode() + base64.b64encode(data))
        else:
            self.send_frame(BINARY, bytes([channel]) + data)

    def next_frame(self):
        """The next that is no ping or pong."""
        while True:
            flags, size = self.input.read(2)
            if size >= 126:
                size = int.from_bytes(self.input.read(2 if size == 126 else 8), "big")
            payload = self.input.read(size)
            if flags & 15 <= CLOSE:
                return flags & 15, payload

    def receive(self, until=lambda _: False):
        """Reads until `until` holds of `received`, or the server has closed the WebSocket."""
        while not until(self.received):
            kind, payload = self.next_frame()
            if kind == CLOSE:
                break
            assert kind == (TEXT if self.is_base64 else BINARY)
            if self.is_base64:
                self.received[payload[0] - ord("0")] += base64.b64decode(payload[1:], validate=True)
            else:
                self.received[payload[0]] += payload[1:]
        return self.received
