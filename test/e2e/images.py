"""Container images, made offline from the static busybox."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile

BUSYBOX = "busybox:1.36"


def runtime():
    found = shutil.which("apptainer") or shutil.which("singularity")
    assert found, "the tests need Apptainer on PATH"
    return found


def busybox_sandbox(directory):
    for name in ("bin", "dev", "etc", "proc", "root", "sys", "tmp"):
        (directory / name).mkdir(parents=True)
    (directory / "etc/passwd").touch()
    (directory / "etc/group").touch()
    shutil.copy(shutil.which("busybox"), directory / "bin")
    subprocess.run([directory / "bin/busybox", "--install", directory / "bin"], check=True)
    return directory


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def bare_image(config):
    """The layer and the description of an image with /bin/busybox and nothing else, not even a shell."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as files:
        files.add(shutil.which("busybox"), "bin/busybox")
    rootfs = {"type": "layers", "diff_ids": [digest_of(layer.getvalue())]}
    image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    return layer.getvalue(), json.dumps(image).encode()


def docker_archive(path, **config):
    """A file with the bare image. `config` is its OCI configuration."""
    layer, image = bare_image(config)
    manifest = [{"Config": "image.json", "RepoTags": ["test:1"], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "image.json": image,
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return f"docker-archive:{path}"


def wrapped_runtime(directory, script):
    """Apptainer, after a bash script that may change its arguments."""
    path = directory / "apptainer"
    path.write_text(f'#!/bin/bash\n{script}\nexec {runtime()} "$@"\n')
    path.chmod(0o755)
    return str(path)
