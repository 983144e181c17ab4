"""The network agent with a real TUN device and a real API server. The daemon's end is a fake that mirrors packets."""

import contextlib
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from connections import transfer
from kube import ApiServer
from waiting import eventually

pytestmark = pytest.mark.quick

PROGRAM = Path(os.environ["INTERLINK_PROGRAMS"]) / "interlink-htcondor"
NODE_IP, RANGE, POD_IP = "192.0.2.1", "10.250.0.0/16", "10.250.0.2"
LABEL, ANNOTATION = "htcondor.node-restriction.kubernetes.io/pod-network", "htcondor-job.vk.io/pod-network"


class MirroredLink(socketserver.StreamRequestHandler):
    """Sends each packet back with its addresses swapped, so that a pod's port is the same port of this machine."""

    def handle(self):
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        headers = dict(line.lower().split(": ", 1) for line in lines if ": " in line)
        self.wfile.write(b"HTTP/1.1 101 Switching\r\nSec-WebSocket-Protocol: interlink.packets.v1\r\n\r\n")
        self.server.calls.append(headers)
        stream = b""
        with contextlib.suppress(OSError):
            while frame := self.read_frame():
                stream += frame
                while len(stream) >= 8 and len(stream) >= (end := 8 + int.from_bytes(stream[4:8])):
                    self.mirror(stream[:end])
                    stream = stream[end:]

    def read_frame(self):
        if len(header := self.rfile.read(2)) < 2:
            return b""
        size = header[1] & 0x7F
        size = int.from_bytes(self.rfile.read({126: 2, 127: 8}[size])) if size > 125 else size
        mask = (self.rfile.read(4) * (size // 4 + 1))[:size]
        return (int.from_bytes(self.rfile.read(size)) ^ int.from_bytes(mask)).to_bytes(size)

    def mirror(self, message):
        if message[0] == 0:
            self.server.segment_sizes.add(int.from_bytes(message[2:4]))
            swapped = message[:20] + message[24:28] + message[20:24] + message[28:]
            self.wfile.write(struct.pack("!BBQ", 0x82, 127, len(swapped)) + swapped)


class Mirror(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, certificate, key):
        super().__init__(("127.0.0.1", 0), MirroredLink)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.calls, self.segment_sizes = [], set()
        self.target = {"url": f"https://127.0.0.1:{self.server_address[1]}", "certificate": certificate.read_text()}
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Bed:
    def __init__(self, directory, cleanup):
        self.directory, self.cleanup = directory, cleanup
        self.cluster = cleanup.enter_context(contextlib.closing(ApiServer(directory / "cluster")))
        status = {"addresses": [{"type": "InternalIP", "address": NODE_IP}]}
        worker = {"metadata": {"name": "worker"}, "spec": {"podCIDR": "10.244.1.0/24"}, "status": status}
        self.cluster.ask("POST", "/api/v1/nodes", worker)
        self.kubeconfig = self.cluster.write_kubeconfig(directory / "kubeconfig", {"token": self.cluster.token})
        self.mirror = self.start_mirror("daemon")

    def start_mirror(self, name):
        mirror = self.cleanup.enter_context(Mirror(*self.cluster.issue(name, f"/CN={name}")))
        self.cleanup.callback(mirror.shutdown)
        return mirror

    def announce(self, name="pool", **changes):
        annotation = json.dumps({"version": 1, "range": RANGE, **self.mirror.target, **changes})
        node = {"metadata": {"name": name, "labels": {LABEL: "true"}, "annotations": {ANNOTATION: annotation}}}
        if self.cluster.call("PATCH", f"/api/v1/nodes/{name}", node)[0] == 404:
            self.cluster.ask("POST", "/api/v1/nodes", node)

    def start_agent(self, *flags, capabilities="-all,+net_admin"):
        command = ["setpriv", f"--bounding-set={capabilities}", PROGRAM, "network-agent", "--node-name=worker"]
        with open(self.directory / "agent.log", "ab") as log:
            agent = subprocess.Popen([*command, f"--kubeconfig={self.kubeconfig}", *flags], stderr=log)
        self.cleanup.callback(stop, agent)
        return agent

    def log(self):
        return (self.directory / "agent.log").read_text()

    def await_log(self, text):
        eventually(lambda: text in self.log(), text)


def stop(agent):
    agent.terminate()
    return agent.wait(60)


def ip(*words):
    return json.loads(subprocess.run(["ip", "--json", *words], capture_output=True, check=True).stdout or "[]")


def routes():
    return {each["dst"]: each["dev"] for each in ip("route") if each.get("dev", "").startswith("htcondor")}


@pytest.fixture
def bed(tmp_path):
    with contextlib.ExitStack() as cleanup:
        made = Bed(tmp_path, cleanup)
        yield made
    print(made.log())
    for device in routes().values():
        ip("link", "delete", device)


def test_packets_pass_with_net_admin_alone_and_a_connection_outlives_the_agent(bed):
    bed.announce()
    agent = bed.start_agent()
    bed.await_log("pool pool: attached")
    (call,) = bed.mirror.calls
    assert (call["interlink-node"], call["authorization"]) == ("worker", f"bearer {bed.cluster.token}")
    devices = routes()

    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.settimeout(30)
        udp.bind((NODE_IP, 0))
        pod, datagram = (POD_IP, udp.getsockname()[1]), os.urandom(65507)
        udp.sendto(datagram, pod)
        assert udp.recvfrom(70000) == (datagram, pod)

    with socket.create_server((NODE_IP, 0)) as listener, socket.socket() as client:
        client.settimeout(60)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        client.connect((POD_IP, listener.getsockname()[1]))
        with listener.accept()[0] as server:
            server.settimeout(60)
            assert (client.getsockname()[0], server.getpeername()[0]) == (NODE_IP, POD_IP)
            transfer(client, server, 8 << 20)
            assert max(bed.mirror.segment_sizes) > 1300, "packets of several segments are to stay whole"

            assert stop(agent) == 0
            assert ip("route", "get", POD_IP)[0]["dev"] == devices[RANGE]
            client.sendall(b"meanwhile")
            bed.start_agent()
            assert server.recv(100) == b"meanwhile"
            transfer(server, client, 1 << 20)
    assert "removed" not in bed.log()


def test_the_agent_follows_the_pools_nodes(bed):
    agent = bed.start_agent()
    bed.await_log("waiting for a pool")
    bed.announce()
    bed.announce("second", range="10.251.0.0/16")
    eventually(lambda: len(bed.mirror.calls) == 2)
    bed.announce("third", range="10.250.7.0/24")
    bed.await_log(f"pool third: not routed: its range 10.250.7.0/24 overlaps {RANGE} of the pool pool")
    bed.announce("third", range="10.244.0.0/16")
    bed.await_log("overlaps this node's 10.244.1.0/24")
    assert set(routes()) == {RANGE, "10.251.0.0/16"}

    moved = bed.start_mirror("moved")
    bed.announce(url=moved.target["url"])
    bed.await_log("is not trusted")
    assert not moved.calls
    bed.announce(**moved.target)
    eventually(lambda: moved.calls)

    ip("link", "delete", routes()["10.251.0.0/16"])
    bed.announce(range="10.252.0.0/16")
    eventually(lambda: set(routes()) == {"10.251.0.0/16", "10.252.0.0/16"})
    bed.announce(version=2)
    bed.await_log("upgrade the agent")
    bed.cluster.ask("PATCH", "/api/v1/nodes/second", {"metadata": {"labels": {LABEL: None}}})
    eventually(lambda: set(routes()) == {"10.252.0.0/16"})

    stop(agent)
    bed.cluster.ask("DELETE", "/api/v1/nodes/pool")
    bed.start_agent()
    eventually(lambda: not routes())


def test_agents_of_two_pools_leave_each_others_devices_alone(bed):
    bed.announce()
    bed.announce("second")
    bed.start_agent("--pool-node=pool")
    bed.await_log("pool pool: attached")
    first = routes()[RANGE]
    bed.start_agent("--pool-node=second")
    bed.await_log(f"pool second: not routed: its range {RANGE} overlaps {RANGE} on {first}")
    bed.announce("second", range="10.251.0.0/16")
    bed.await_log("pool second: attached")
    assert len(routes()) == 2 and routes()[RANGE] == first


def test_an_agent_says_what_it_lacks(bed):
    bed.announce()
    bed.start_agent(capabilities="-all")
    bed.await_log("without the capability NET_ADMIN")
    certificate, key = bed.cluster.issue("client", "/CN=client", signed=True)
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    bed.kubeconfig = bed.cluster.write_kubeconfig(bed.directory / "without-token", user)
    assert bed.start_agent().wait(60) == 1
    assert "needs a token" in bed.log()
