"""Builds the images of images/ into the registry's store in the cache. One is built again only if its files change."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from docker_registry import CACHE, serve
from images import runtime
from plugin import CHECKOUT
from podman import Podman

SOURCES = Path(__file__).parent / "images"
BIG_SIF = CACHE / "big.sif"
# What goes into the images of docker/Dockerfile.
OWN_SOURCES = ["CHANGELOG.md", "CMakeLists.txt", "app", "cmake", "conf/kubernetes", "docker", "lib"]

# From each image to the one that it starts from, in the order of building.
BASES = {
    "small": None,
    "app": "small",
    "big": "small",
    "debian": "base",
    "nginx": "base",
    "postgres": "base",
    "dask": "base",
}


def fingerprint(name):
    digest = hashlib.sha256()
    for file in sorted((SOURCES / name).glob("*")):
        digest.update(file.read_bytes())
    if base := BASES.get(name):
        digest.update(fingerprint(base).encode())
    return digest.hexdigest()


def quietly(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


def bootstrap(podman, image):
    """A minimal Debian, in which installing a package starts no service."""
    directory = Path(tempfile.mkdtemp())
    root = directory / "root"
    quietly("debootstrap", "--variant=minbase", "trixie", root)
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    left_out = ["--exclude=./dev/*", "--exclude=*.deb", "--exclude=./var/lib/apt/lists/*"]
    quietly("tar", "--create", "--numeric-owner", "--file", directory / "root.tar", *left_out, "--directory", root, ".")
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    podman.call("import", f"--change=ENV PATH={path}", directory / "root.tar", image)


def build(podman, registry, name):
    context = shutil.copytree(SOURCES / name, tempfile.mkdtemp(), dirs_exist_ok=True)
    shutil.copy(shutil.which("busybox"), context)
    flags = ["--isolation=chroot", "--network=host", "--http-proxy", "--format=docker", "--layers=false"]
    if base := BASES[name]:
        flags.append(f"--build-arg=BASE={registry}/{base}:1")
    podman.call("build", *flags, f"--tag={registry}/{name}:1", context)


def own_fingerprint():
    paths = [path for top in OWN_SOURCES for path in (CHECKOUT / top, *sorted((CHECKOUT / top).rglob("*")))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()


def build_own_images(podman, registry):
    """Both targets of docker/Dockerfile. Our Debian stands in for Docker Hub's, and our Apptainer for its stage."""
    podman.call("pull", f"{registry}/base:1")
    podman.call("tag", f"{registry}/base:1", "docker.io/library/debian:13-slim")
    stage = Path(tempfile.mkdtemp())
    shutil.copytree(Path(runtime()).resolve().parents[1], stage / "opt/apptainer", symlinks=True)
    flags = ["--isolation=chroot", "--network=host", "--http-proxy", "--format=docker", "--pull=never"]
    flags += [f"--build-context=apptainer={stage}", f"--file={CHECKOUT}/docker/Dockerfile"]
    for target in ("pool", "plugin"):
        podman.call("build", *flags, f"--target={target}", f"--tag={registry}/{target}:1", CHECKOUT)
        podman.call("push", f"{registry}/{target}:1")


def convert_to_sif(image, file):
    fast = "--mksquashfs-args=-comp zstd -Xcompression-level 1"
    quietly(runtime(), "build", "--force", "--no-https", "--disable-cache", fast, file, f"docker://{image}")


def main():
    with serve() as port:
        registry = f"127.0.0.1:{port}"
        podman = Podman(registry)
        for name in ("base", *BASES):
            stamp = CACHE / f"{name}.built"
            if stamp.exists() and stamp.read_text() == fingerprint(name):
                continue
            print(f"building the image {name} into {CACHE}", flush=True)
            image = f"{registry}/{name}:1"
            if name == "base":
                bootstrap(podman, image)
            else:
                build(podman, registry, name)
            podman.call("push", image)
            if name == "big":
                convert_to_sif(image, BIG_SIF)
            stamp.write_text(fingerprint(name))

        stamp, sources = CACHE / "own.built", own_fingerprint()
        if not stamp.exists() or stamp.read_text() != sources:
            print(f"building the images of docker/Dockerfile into {CACHE}", flush=True)
            build_own_images(podman, registry)
            stamp.write_text(sources)


if __name__ == "__main__":
    main()
