"""What may stand between a runner and the daemon, on loopback."""

import contextlib
import select
import socket
import socketserver
import subprocess
import threading

from waiting import eventually, unused_port

INGRESS = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate ingress.crt; ssl_certificate_key ingress.key;
    location /pool/ {{
      proxy_pass https://127.0.0.1:{backend}; proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
    }}
  }}
}}
"""


def listens(port):
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def ingress(directory, backend):
    """nginx, with a certificate of its own. Gives the keys of the Link section."""
    port = unused_port()
    (directory / "nginx.conf").write_text(INGRESS.format(port=port, backend=backend))
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    files = ["-keyout", "ingress.key", "-out", "ingress.crt"]
    subprocess.run([*request, *files], cwd=directory, check=True, capture_output=True)
    with subprocess.Popen(["nginx", "-e", "stderr", "-p", directory, "-c", "nginx.conf"]) as nginx:
        try:
            eventually(lambda: listens(port), "nginx")
            yield {"Port": backend, "URL": f"wss://localhost:{port}/pool/", "CAFile": str(directory / "ingress.crt")}
        finally:
            nginx.terminate()


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.server.targets.append(target)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", int(target.split(":")[1]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.server.tunnels.append(far)
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    """An HTTP proxy that tunnels to loopback ports. `targets` are what it was asked for."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.url, self.targets, self.tunnels = f"http://127.0.0.1:{self.server_address[1]}", [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self):
        while self.tunnels:
            with contextlib.suppress(OSError):
                self.tunnels.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.server_close()
