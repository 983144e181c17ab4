"""iperf3 and other programs, in a `namespaces.Namespace`."""

import contextlib
import itertools
import json
import socket
import subprocess
import sys
from pathlib import Path

from waiting import eventually

# A server refuses a client while it finishes with the last, so each stream has one of its own.
PORTS = itertools.count(5201)


@contextlib.contextmanager
def running(namespace, command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*namespace.as_root, *command.split()], **quiet) as process:
        try:
            yield
        finally:
            process.kill()


def await_listener(namespace, host, port):
    table = Path(f"/proc/{namespace.pid}/net/tcp")
    row = f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X} 00000000:0000 0A"
    eventually(lambda: row in table.read_text(), f"a listener on {host}:{port}")


@contextlib.contextmanager
def iperf_server(namespace, host):
    """Yields its port."""
    port = next(PORTS)
    with running(namespace, f"iperf3 --server --bind {host} --port {port}"):
        await_listener(namespace, host, port)
        yield port


def rate(client, host, port, seconds, *options):
    """In Gb/s, as the receiver counts."""
    command = ["iperf3", "--json", "--client", host, f"--port={port}", f"--time={seconds}", *options]
    report = json.loads(subprocess.run([*client.as_root, *command], capture_output=True, timeout=120).stdout)
    assert "error" not in report, report["error"]
    return report["end"]["sum_received"]["bits_per_second"] / 1e9
