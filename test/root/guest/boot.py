"""boot.py CACHE PROGRAMS [PYTEST_ARGS]: runs this directory's tests as root on Debian's kernel, in an emulated machine.

The guest has cgroup v2 alone, and no network. It sees this machine's files read-only, below a layer of its own.
While it runs, CACHE/guest.*/shell is a socket with a root shell.
"""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]
MODULES = [
    *("virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "crc32c_generic", "ext4", "overlay"),
    *("fuse", "loop", "squashfs", "tun", "veth"),
]
DEADLINE = 2 * 3600


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=1200, **options).stdout


def unpacked_kernel(cache):
    """Unpacked and not installed, which would run the package's boot hooks."""
    directory = cache / "kernel"
    if not directory.exists():
        output_of("apt-get", "-qq", "update")
        needs = output_of("apt-cache", "depends", "linux-image-amd64", text=True)
        package = re.search(r"Depends: (linux-image-\S+)", needs)[1]
        print(f"unpacking {package} into {directory}", flush=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            output_of("apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package, cwd=draft)
            output_of("dpkg", "--extract", *Path(draft).glob("*.deb"), f"{draft}/files")
            Path(draft, "files").rename(directory)
    return directory


def modules_in_order(kernel):
    """The content of each, after those that it needs. One that has no file is built in."""
    files = {path.name.removesuffix(".ko.xz").replace("-", "_"): path for path in kernel.rglob("*.ko.xz")}
    ordered = {}

    def add(name):
        if name in files and name not in ordered:
            content = lzma.decompress(files[name].read_bytes())
            for needed in re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = content

    for name in MODULES:
        add(name)
    return ordered.values()


def write_initramfs(path, kernel, command):
    tree = path.with_suffix(".tree")
    (tree / "modules").mkdir(parents=True)
    for number, content in enumerate(modules_in_order(kernel)):
        (tree / f"modules/{number:02}.ko").write_bytes(content)
    shutil.copy(shutil.which("busybox"), tree)
    shutil.copy(HERE / "init.sh", tree / "init")
    (tree / "command").write_text(command)
    names = "\n".join(str(each.relative_to(tree)) for each in tree.rglob("*"))
    path.write_bytes(output_of("busybox", "cpio", "-o", "-H", "newc", cwd=tree, input=names.encode()))


def guest_command(programs, arguments):
    """A shell script. Its exit code goes to the second serial port."""
    variables = {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": "/run/bed",
        "TMPDIR": "/run/bed/tmp",
        "PYTHONPATH": f"{HERE.parent}:{CHECKOUT}/test/e2e",
        "INTERLINK_PROGRAMS": "/run/bed/bin",
        "INTERLINK_TEST_SLOWDOWN": "10",
    }
    copy = ["install", "-D", "-t", "/run/bed/bin", programs / "interlink-htcondor", programs / "interlink-pod-runner"]
    pytest = ["env", *(f"{name}={value}" for name, value in variables.items()), "python3", "-B", "-m", "pytest"]
    pytest += ["-c", HERE / "pytest.ini", "--color=no", *arguments]
    steps = [copy, ["cd", HERE], pytest]
    return " && ".join(shlex.join(map(str, step)) for step in steps) + "\necho $? >/dev/ttyS1\n"


def main(cache, programs, *arguments):
    cache = Path(cache)
    cache.mkdir(exist_ok=True)
    kernel = unpacked_kernel(cache)
    with tempfile.TemporaryDirectory(dir=cache, prefix="guest.") as name:
        work = Path(name)
        write_initramfs(work / "initramfs", kernel, guest_command(Path(programs).resolve(), arguments))
        with open(work / "disk", "wb") as disk:
            disk.truncate(16 << 30)
        output_of("busybox", "mke2fs", "-F", "-b", "4096", "-i", "262144", work / "disk")
        machine = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "3G"),
            *("-nodefaults", "-no-reboot", "-display", "none"),
            *("-serial", "stdio", "-serial", f"file:{work}/result", "-serial", f"unix:{work}/shell,server,nowait"),
            *("-kernel", *kernel.glob("boot/vmlinuz-*"), "-initrd", work / "initramfs"),
            *("-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"),
            *("-drive", f"file={work}/disk,format=raw,if=virtio,cache=unsafe"),
            *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        ]
        subprocess.run(machine, check=True, stdin=subprocess.DEVNULL, timeout=DEADLINE)
        result = (work / "result").read_text().strip()
    return int(result) if result else "the guest stopped without a result"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
