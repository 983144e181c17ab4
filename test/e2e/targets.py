"""Servers for probes to aim at. They run in the test, on the loopback that pods share with it."""

import contextlib
import http.server
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from waiting import unused_port


@contextlib.contextmanager
def web_server(answer, certificate=None, with_headers=False):
    """`answer(path)` gives a status, headers and maybe a body. Yields the port, and the list of requests so far."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers))
            status, headers, *body = answer(self.path, self.headers) if with_headers else answer(self.path)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.writelines(body if self.command == "GET" else [])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, seen
        server.shutdown()


def self_signed(path, name="elsewhere"):
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
        "-nodes",
        "-subj",
        f"/CN={name}",
        "-addext",
        f"subjectAltName=DNS:{name}",
    ]
    path.write_bytes(subprocess.run([*make, "-keyout", "-"], check=True, capture_output=True).stdout)
    return path


@contextlib.contextmanager
def health_server(serving):
    """gRPC's health service, SERVING for the names in the set `serving`."""

    def check(request, _context):
        return b"\x08\x01" if request[2:].decode() in serving else b"\x08\x02"

    service = grpc.method_handlers_generic_handler(
        "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check)}
    )
    server = grpc.server(ThreadPoolExecutor(2), handlers=[service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield port
    server.stop(None)


class Door:
    """A TCP port that can be opened and shut."""

    def __init__(self):
        self.port, self.listener = unused_port(), None

    def open(self):
        self.listener = socket.create_server(("127.0.0.1", self.port), backlog=500)

    def close(self):
        if self.listener:
            self.listener.close()
