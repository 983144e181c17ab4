"""Servers for probes to aim at. They run in the test, and a pod serves them through `relay`."""

import contextlib
import http.server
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


def relay(target):
    """A port, and shell that serves the test's port `target` on it. A probe reaches only its pod's own listeners.

    The pod needs hostNetwork, since `target` is on the machine's loopback.
    """
    port = unused_port()
    return port, f"nc -ll -p {port} -e nc 127.0.0.1 {target}"
