"""A real docker-registry on loopback, which serves the images in the cache."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import yaml
from waiting import eventually, unused_port

CACHE = Path(os.environ["BED_CACHE"])


def listens(port):
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serve(tls=None, auth=None):
    """Yields its port. `tls` and `auth` are the sections of those names in its configuration."""
    port = unused_port()
    config = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(CACHE / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    if tls:
        config["http"]["tls"] = tls
    if auth:
        config["auth"] = auth
    directory = Path(tempfile.mkdtemp(prefix="registry-"))
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    with open(directory / "log", "wb") as log:
        server = subprocess.Popen(["docker-registry", "serve", directory / "config.yaml"], stdout=log, stderr=log)
    try:
        eventually(lambda: listens(port), "the registry")
        yield port
    finally:
        server.terminate()
        server.wait()
