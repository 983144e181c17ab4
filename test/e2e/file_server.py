"""A directory served over HTTP on loopback, with GET and PUT."""

import http.server
import threading
import urllib.parse


class FileServer(http.server.ThreadingHTTPServer):
    """`refusals` are statuses for the next requests. Each request waits while `gate` is clear."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.url = directory, f"http://127.0.0.1:{self.server_port}"
        self.seen, self.refusals, self.gate = [], [], threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.gate.set()
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def admit(self):
        """The file that is meant, and the status with which to refuse."""
        self.server.seen.append(f"{self.command} {self.path}")
        self.server.gate.wait()
        name = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        return self.server.directory / name.lstrip("/"), self.server.refusals and self.server.refusals.pop(0)

    def answer(self, status, length=0):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def do_GET(self):
        path, refusal = self.admit()
        if refusal or not path.is_file():
            self.answer(refusal or 404)
            return
        self.answer(200, path.stat().st_size)
        with path.open("rb") as source:
            self.connection.sendfile(source)

    def do_PUT(self):
        path, refusal = self.admit()
        left = int(self.headers["Content-Length"])
        with open("/dev/null" if refusal else path, "wb") as target:
            while left and (piece := self.rfile.read(min(left, 1 << 20))):
                left -= target.write(piece)
        self.answer(refusal or 201)

    def log_message(self, *_):
        pass
