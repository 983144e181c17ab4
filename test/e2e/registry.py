"""An image registry on loopback, with the habits of the public ones."""

import base64
import functools
import gzip
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from images import digest_of
from targets import web_server

TYPE = "application/vnd.oci.image."
ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nweb:x:1001:1002::/srv/web:/bin/sh\n",
    "etc/group": "root:x:0:\nweb:x:1002:\nstaff:x:50:\n",
}


def layer(files):
    """`files` gives each path a content, or a dict of tarfile.TarInfo's attributes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.mode = 0o755
            if isinstance(content, dict):
                for name, value in content.items():
                    setattr(member, name, value)
                content = b""
            content = content.encode() if isinstance(content, str) else content
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


@functools.cache
def busybox_layer():
    program = shutil.which("busybox")
    applets = subprocess.check_output([program, "--list"], text=True).split()
    links = {f"bin/{name}": link("busybox") for name in applets if name != "busybox"}
    return layer({"bin/busybox": Path(program).read_bytes(), **links, **ACCOUNTS})


class Registry:
    """With `login` it hands out tokens as Docker Hub does, and sends blobs from another host that must see none."""

    def __init__(self, started, login="", certificate=None):
        self.auth = base64.b64encode(login.encode()).decode()
        self.contents = {}
        self.refusal = None
        self.cut = None  # the digest of a blob of which only half arrives
        port, self.seen = started.enter_context(web_server(self.answer, certificate, with_headers=True))
        store_port, self.seen_by_store = started.enter_context(web_server(self.answer_as_store))
        self.host = f"localhost:{port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.store = f"http://127.0.0.1:{store_port}"

    def add(self, kind, content):
        self.contents[digest_of(content)] = content
        return {"mediaType": TYPE + kind, "digest": digest_of(content), "size": len(content)}

    def push(self, *layers, tag="1", **config):
        """Stores the busybox image with more layers, under an index, and returns its name."""
        archives = [busybox_layer(), *map(layer, layers)]
        config["Env"] = ["PATH=/bin", *config.get("Env", [])]
        rootfs = {"type": "layers", "diff_ids": [digest_of(each) for each in archives]}
        image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        manifest = {
            "schemaVersion": 2,
            "mediaType": TYPE + "manifest.v1+json",
            "config": self.add("config.v1+json", json.dumps(image).encode()),
            "layers": [self.add("layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in archives],
        }
        ours = self.add("manifest.v1+json", json.dumps(manifest).encode())
        foreign = {**ours, "digest": digest_of(b"missing"), "platform": {"os": "linux", "architecture": "s390x"}}
        listed = [foreign, {**ours, "platform": {"os": "linux", "architecture": "amd64"}}]
        index = json.dumps({"schemaVersion": 2, "mediaType": TYPE + "index.v1+json", "manifests": listed}).encode()
        self.digest = self.add("index.v1+json", index)["digest"]
        self.contents[tag] = index
        return f"{self.host}/team/app:{tag}"

    def last_layer(self):
        return [name for name, content in self.contents.items() if content.startswith(b"\x1f\x8b")][-1]

    def layer_pulls(self):
        return sum(self.contents[path[1:]].startswith(b"\x1f\x8b") for path, _ in self.seen_by_store)

    def write_login(self, path):
        path.write_text(json.dumps({"auths": {self.host: {"auth": self.auth}}}))
        return str(path)

    def answer(self, path, headers):
        if path.startswith("/token"):
            admitted = headers["Authorization"] == f"Basic {self.auth}"
            return reply(200, b'{"token": "granted"}') if admitted else refuse(401, "UNAUTHORIZED", "who are you")
        if self.auth and headers["Authorization"] != "Bearer granted":
            challenge = f'Bearer realm="{self.url}/token",service="a registry",scope="repository:team/app:pull,push"'
            return reply(401, b"", **{"WWW-Authenticate": challenge})
        name = path.rsplit("/", 1)[1]
        if not name:
            return reply(200, b"{}")
        if self.refusal:
            return refuse(*self.refusal)
        if name not in self.contents:
            return refuse(404, "MANIFEST_UNKNOWN", "no such tag")
        if "/blobs/" in path:
            return reply(307, b"", Location=f"{self.store}/{name}")
        content = self.contents[name]
        described = {"Content-Type": json.loads(content)["mediaType"], "Docker-Content-Digest": digest_of(content)}
        return reply(200, content, **described)

    def answer_as_store(self, path):
        status, headers, body = reply(200, self.contents[path[1:]])
        return status, headers, body[: len(body) // 2] if path[1:] == self.cut else body


def reply(status, body, **headers):
    return status, {"Content-Length": len(body), **headers}, body


def refuse(status, code, message):
    return reply(status, json.dumps({"errors": [{"code": code, "message": message}]}).encode())
