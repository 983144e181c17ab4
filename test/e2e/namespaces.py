"""Network namespaces, in which a test has plain sockets. As a program, this is the process that makes those sockets."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
LOOPBACK = "127.0.0.1"
TIMEOUT = 60


def as_root_of(pid):
    """What goes before a command that is to be root in the user namespace of that process."""
    return ["nsenter", f"--target={pid}", "--user", "--preserve-credentials"]


class Namespaces:
    """All network namespaces in the user namespace of the process `owner`, and in those below it, such as a pod's.

    Without an owner, it makes a user namespace.
    """

    def __init__(self, owner=None):
        self.holders, self.lock = [], threading.Lock()
        self.as_root = as_root_of(owner or self._hold(["unshare", "--map-root-user"]))
        # A socket stays in the namespace where it was made, and only a process with privilege there can enter that.
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [*self.as_root, sys.executable, "-B", __file__]
            self.maker = subprocess.Popen(command, stdin=theirs, start_new_session=True)

    def of_process(self, pid):
        return Namespace(self, pid)

    def create(self):
        """A new one with a loopback. Programs in it see this machine's files."""
        return Namespace(self, self._hold(self.as_root))

    def _hold(self, as_root):
        command = [*as_root, "unshare", "--net", "sh", "-ec", "ip link set lo up; echo up; exec cat"]
        # In a session of its own, so that it outlasts a Ctrl-C until `close`.
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
        holder = subprocess.Popen(command, env={"PATH": PATH}, **options)
        self.holders.append(holder)
        assert holder.stdout.readline() == b"up\n", "the namespace could not be made"
        return holder.pid

    def make_socket(self, path, family, kind, protocol):
        with self.lock:
            self.requests.send(json.dumps([path, family, kind, protocol]).encode())
            _, descriptors, _, _ = socket.recv_fds(self.requests, 1, 1)
        assert descriptors, f"no socket could be made in {path}"
        return socket.socket(fileno=descriptors[0])

    def close(self):
        self.requests.close()
        for process in (self.maker, *self.holders):
            process.communicate(timeout=TIMEOUT)


class Namespace:
    """The network namespace of a process. `as_root` goes before a command that is to run there."""

    def __init__(self, namespaces, pid):
        self.namespaces, self.pid, self.path = namespaces, pid, f"/proc/{pid}/ns/net"
        self.as_root = [*namespaces.as_root, f"--net={self.path}"]

    def configure(self, script):
        subprocess.run([*self.as_root, "sh", "-ec", script], env={"PATH": PATH}, check=True)

    def cable(self, interface, other, others_interface):
        """Joins it to another by a veth."""
        self.configure(f"ip link add {interface} up type veth peer name {others_interface} netns {other.pid}")
        other.configure(f"ip link set {others_interface} up")

    def open_socket(self, like, kind=socket.SOCK_STREAM, protocol=0):
        """For the IP version of the address `like`."""
        family = socket.AF_INET6 if ":" in like else socket.AF_INET
        made = self.namespaces.make_socket(self.path, family, kind, protocol)
        made.settimeout(TIMEOUT)
        return made

    def listen(self, host, port, kind=socket.SOCK_STREAM):
        server = self.open_socket(host, kind)
        if kind == socket.SOCK_STREAM:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((host, port))
        if kind == socket.SOCK_STREAM:
            server.listen()
        return server

    def connect(self, host, port, kind=socket.SOCK_STREAM):
        client = self.open_socket(host, kind)
        client.connect((host, port))
        return client

    def export_port(self, port):
        """A `Relay` from that port of this process's loopback to the namespace's."""
        return Relay(socket.create_server((LOOPBACK, port)), lambda: self.connect(LOOPBACK, port))

    def import_port(self, port):
        """The same, the other way."""
        return Relay(self.listen(LOOPBACK, port), lambda: socket.create_connection((LOOPBACK, port)))

    def error_of_call(self, host, port):
        """The errno of a TCP connect, or 0."""
        with self.open_socket(host) as client:
            return client.connect_ex((host, port))


class Relay:
    """Joins each caller of `listener` to the socket that `connect()` gives, which may be in another namespace."""

    def __init__(self, listener, connect):
        self.listener, self.connect = listener, connect
        listener.settimeout(None)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self.listener.accept()[0]], daemon=True).start()

    def _join(self, caller):
        with caller, contextlib.suppress(OSError), self.connect() as server:
            for each in (caller, server):
                each.settimeout(None)
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=copy_to_end, args=(server, caller), daemon=True)
            answers.start()
            copy_to_end(caller, server)
            answers.join()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def copy_to_end(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def serve_sockets(requests):
    while request := requests.recv(4096):
        path, family, kind, protocol = json.loads(request)
        with open(path) as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        with socket.socket(family, kind, protocol) as made:
            socket.send_fds(requests, [b"s"], [made.fileno()])


if __name__ == "__main__":
    serve_sockets(socket.socket(fileno=0))
