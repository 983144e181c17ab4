"""Hosts on a network of their own, made of namespaces. Of the files here, they see only the system's."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from namespaces import PATH, as_root_of
from plugin import DAEMON, Plugin
from waiting import eventually

USER = 1000  # as in docker/Dockerfile

# Each namespace lasts until the test closes its stdin, or dies.
HOLD = "echo up; cat; exit"
SWITCH = f"ip link add switch type bridge; ip link set switch up; {HOLD}"
CABLE = """
ip link add eth0 type veth peer name "$port" netns "$switch"
nsenter --target "$switch" --net ip link set "$port" master switch up
ip address add "$address/24" dev eth0
ip link set eth0 addrgenmode none
ip link set eth0 up
ip link set lo up
exec unshare --mount --uts --ipc --pid --fork bash -ec "$@"
"""
BOOT = f"""
hostname "$name"
mount --bind "$root" "$root"
cd "$root"
for directory; do mkdir -p ".$directory" && mount --rbind "$directory" ".$directory"; done
# As in a glidein, there is no /dev/net/tun.
[ ! -d dev/net ] || mount -t tmpfs none dev/net
mount --rbind /etc machines-etc
mount -t proc proc proc
pivot_root . mnt
umount --lazy /mnt
{HOLD}
"""


def hold(command, **variables):
    env = {"PATH": PATH, **{name: str(value) for name, value in variables.items()}}
    process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"up\n", "the namespaces could not be made"
    return process


class Network:
    """`names` lists each host's names, the full one first. A host's own name is the first label of that."""

    def __init__(self, names):
        # Not under pytest's directories: the paths of sockets must be short.
        self.directory = Path(tempfile.mkdtemp(prefix="hosts-"))
        self.names, self.hosts = names, []
        self.switch = hold(["unshare", "--map-root-user", "--net", "sh", "-ec", SWITCH])

    def boot(self, name, shared=()):
        """`shared` lists more directories of this machine for the host to see."""
        number = next(at for at, names in enumerate(self.names) if names[0].split(".")[0] == name)
        self.hosts.append(Host(self, name, number, shared))
        return self.hosts[-1]

    def shut_down(self, host):
        """Its name can then be booted again."""
        self.hosts.remove(host)
        switch = [*as_root_of(self.switch.pid), "--net"]
        subprocess.run([*switch, "ip", "link", "delete", f"port{host.number}"], env={"PATH": PATH}, check=True)
        host.close()

    def address(self, number):
        return f"10.0.0.{number + 1}"

    def close(self):
        for host in self.hosts:
            host.close()
        self.switch.communicate(timeout=60)
        subprocess.run(["chmod", "-R", "u+rwX", self.directory], check=False)
        shutil.rmtree(self.directory, ignore_errors=True)


class Host:
    """`root` is its file system, as the test sees it. Its programs run as an ordinary user who can gain no rights.

    Its /etc has links to this machine's files, which `write` can replace.
    """

    def __init__(self, network, name, number, shared):
        self.name, self.root, self.processes = name, network.directory / str(number), []
        self.number = number
        for directory in ("etc", "home", "machines-etc", "mnt", "proc", "tmp", "var/tmp"):
            (self.root / directory).mkdir(parents=True)
        for link in ("bin", "sbin", "lib", "lib64"):
            (self.root / link).symlink_to(f"usr/{link}")
        for entry in os.listdir("/etc"):
            (self.root / "etc" / entry).symlink_to(f"/machines-etc/{entry}")
        known = [f"{network.address(at)} {' '.join(names)}\n" for at, names in enumerate(network.names)]
        self.write("/etc/hosts", "127.0.0.1 localhost\n" + "".join(known))
        self.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        self.write("/etc/passwd", f"root:x:0:0::/:/bin/sh\ninterlink:x:{USER}:{USER}::/home:/bin/sh\n")
        self.write("/etc/group", f"root:x:0:\ninterlink:x:{USER}:\n")
        switch = network.switch.pid
        self.holder = hold(
            [*as_root_of(switch), "unshare", "--net", "sh", "-ec", CABLE]
            + ["sh", BOOT, "bash", "/usr", "/dev", "/sys", *shared],
            switch=switch,
            port=f"port{number}",
            address=network.address(number),
            name=name,
            root=self.root,
        )
        self.init = int(subprocess.check_output(["pgrep", "-P", str(self.holder.pid)]))

    def file(self, path):
        return self.root / os.path.relpath(path, "/")

    def write(self, path, content):
        self.file(path).parent.mkdir(parents=True, exist_ok=True)
        if self.file(path).is_symlink():
            self.file(path).unlink()
        self.file(path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def inside(self, words, env=None, directory="/"):
        variables = [f"{name}={value}" for name, value in {"PATH": PATH, "HOME": "/home", **(env or {})}.items()]
        return [
            *("nsenter", f"--target={self.init}", "--user", "--net", "--mount", "--uts", "--ipc", "--pid"),
            *("--preserve-credentials", "unshare", f"--map-user={USER}", f"--map-group={USER}"),
            *("setpriv", "--no-new-privs", "env", "--ignore-environment", f"--chdir={directory}", *variables, *words),
        ]

    def launch(self, words, env=None, directory="/"):
        """Runs a program until the host closes, with its output in `log()`."""
        with open(self.root / "log", "ab") as log:
            self.processes.append(subprocess.Popen(self.inside(words, env, directory), stdout=log, stderr=log))
        return self.processes[-1]

    def run(self, words, env=None, stdin=""):
        return subprocess.run(self.inside(words, env), input=stdin, text=True, capture_output=True, timeout=90)

    def log(self):
        return (self.root / "log").read_text(errors="replace") if self.processes else ""

    def close(self):
        if log := self.log():
            print(f"--- {self.name}\n{log[-2500:]}")
        self.holder.communicate(timeout=60)
        for process in self.processes:
            process.wait(60)


class HostedPlugin(Plugin):
    """A daemon on a host, which the test reaches through a socket in the host's file system."""

    def __init__(self, host, config, flags=(), env=None):
        config = {"DataRootFolder": "/home/data", "Socket": "/home/socket", **config}
        super().__init__(host.file("/home"), None, config)
        self.host, self.command, self.env = host, [DAEMON, *flags], env

    def launch(self):
        self.process = self.host.launch(self.command, self.env, "/home")
        eventually(lambda: self.process.poll() is not None or (self.directory / "socket").exists(), "the socket")

    def crash(self):
        """`process` is nsenter, which passes no signal on."""
        os.kill(int(subprocess.check_output(["pgrep", "-P", str(self.process.pid)])), signal.SIGKILL)
        self.process.wait()

    def log(self):
        return self.host.log()

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(120)
        connection.sock.connect(str(self.directory / "socket"))
        connection.request(method, path, None if body is None else json.dumps(body), {"Connection": "close"})
        return connection.getresponse()
