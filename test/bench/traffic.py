"""Load for the daemon, made cheaply enough to leave it the processor: wrk, nginx and raw keep-alive connections."""

import asyncio
import contextlib
import json
import signal
import socket
import subprocess
import time
import uuid
from pathlib import Path

from specs import CAPTURED
from waiting import eventually, unused_port

CAPTURED_UID = json.loads((CAPTURED / "status-hello.json").read_text())[0]["metadata"]["uid"]


def new_uids(count):
    return [str(uuid.uuid4()) for _ in range(count)]


def body_for(call, uid):
    """The captured request of `call` (create, status or delete), for another pod."""
    return (CAPTURED / f"{call}-hello.json").read_text().replace(CAPTURED_UID, uid).encode()


def request_for(call, uid):
    return request_with(call, body_for(call, uid))


def request_with(call, body):
    head = f"{'GET' if call == 'status' else 'POST'} /{call} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def send_all(port, requests, connections=256):
    """Returns the seconds taken and the answers, which must all be 200."""
    pending, answers = iter(requests), []

    async def one_connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in pending:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), body
            answers.append(body)
        writer.close()

    async def all_connections():
        await asyncio.gather(*(one_connection() for _ in range(connections)))

    began = time.perf_counter()
    asyncio.run(all_connections())
    return time.perf_counter() - began, answers


def create_all(plugin, uids):
    """Returns the seconds until every pod has been answered with its job's id."""
    seconds, answers = send_all(plugin.port, [request_for("create", uid) for uid in uids])
    assert len({json.loads(answer)["PodJID"] for answer in answers} - {""}) == len(uids)
    return seconds


class Wrk:
    """wrk on /status with the body in `file`."""

    def __init__(self, port, file, connections, seconds):
        script = Path(__file__).with_name("status.lua")
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", script]
        url = f"http://127.0.0.1:{port}/status"
        self.process = subprocess.Popen(["wrk", *options, url, "--", file], stdout=subprocess.PIPE, text=True)

    def figures(self, now=False):
        if now:
            self.process.send_signal(signal.SIGINT)
        found = json.loads(self.process.communicate(timeout=600)[0].splitlines()[-1])
        assert not found["errors"], found
        return found


@contextlib.contextmanager
def fixed_reply(directory, size):
    """One nginx worker that answers everything with `size` bytes. Yields its port."""
    port = unused_port()
    spill = "".join(f"{name}_temp_path {directory};\n" for name in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    (directory / "nginx.conf").write_text(f"""
        daemon off;
        worker_processes 1;
        pid {directory}/nginx.pid;
        events {{}}
        http {{
          {spill}
          access_log off;
          keepalive_requests 100000000;
          server {{ listen 127.0.0.1:{port}; return 200 {"y" * size}; }}
        }}""")

    def listens():
        with socket.socket() as trial:
            return trial.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["nginx", "-e", "stderr", "-c", directory / "nginx.conf"]) as server:
        try:
            eventually(listens, "nginx")
            yield port
        finally:
            server.terminate()
