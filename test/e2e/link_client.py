"""A caller of the link's port that is no runner: for the calls that a real one never makes, and for crowds."""

import json
import socket
import ssl
import struct

from waiting import unused_port

OPEN, DATA, CREDIT, CLOSE, PING, PONG = range(6)
TRUSTING = ssl._create_unverified_context()


def link_section(**more):
    return {"Address": "127.0.0.1", "Port": unused_port(), **more}


def secret_of(plugin, uid):
    return json.loads((plugin.data / "pods" / uid / "interlink-plan.json").read_text())["link"]["secret"]


def runner_headers(uid, attempt=1):
    return {"Interlink-Pod": uid, "Interlink-Attempt": attempt}


class WebSocket:
    """On the connection `plain`. `status` is the answer to its handshake."""

    def __init__(self, plain, protocol, token, headers):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = TRUSTING.wrap_socket(plain)
        lines = [
            "GET / HTTP/1.1",
            "Upgrade: websocket",
            "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
            f"Sec-WebSocket-Protocol: {protocol}",
            f"Authorization: Bearer {token}",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        self.answer = self.socket.recv(4096).decode(errors="replace")
        self.status = int(self.answer.split()[1])

    def send_frame(self, payload):
        assert len(payload) < 126
        self.socket.sendall(struct.pack("!BB4x", 0x82, 0x80 | len(payload)) + payload)


class Caller(WebSocket):
    def __init__(self, plugin, uid, secret, attempt=1):
        plain = socket.create_connection(("127.0.0.1", plugin.config["Link"]["Port"]), timeout=60)
        super().__init__(plain, "interlink.v1", secret, runner_headers(uid, attempt))

    def send(self, kind, stream=0, payload=b""):
        self.send_frame(struct.pack("!BBHI", kind, 0, len(payload), stream) + payload)

    def is_answered(self):
        """Whether a ping gets its pong. Otherwise the daemon has ended the link."""
        try:
            self.send(PING)
            return self.socket.recv(4096)[2:3] == bytes([PONG])
        except (ConnectionError, ssl.SSLError):
            return False
