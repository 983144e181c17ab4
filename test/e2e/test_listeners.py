"""Each port under callers that take too much, and the listener that systemd passes."""

import contextlib
import http.client
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from direct_node import call_port, control_plane
from link_client import TRUSTING, Caller, link_section, secret_of
from plugin import AS_SYSTEMD_DOES
from specs import pod_request, shell
from terminal import forwarding
from waiting import eventually

PRIVATE = {"annotations": {"htcondor-job.vk.io/network": "private"}}
WITH_WILDCARD_LISTENER = """
import os, socket, sys
os.dup2(socket.create_server(("0.0.0.0", 8000)).detach(), 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


def refusals(plugin, limit):
    return plugin.metric(f'interlink_limit_refusals_total{{limit="{limit}"}}')


@contextlib.contextmanager
def silent_callers(port, count):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count + 1000:
        pytest.skip("too few file descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    with contextlib.ExitStack() as held:
        for _ in range(count):
            held.enter_context(socket.create_connection(("127.0.0.1", port), 60))
        yield


def test_calls_wait_in_systemds_socket_while_the_daemon_restarts(start):
    plugin = start(launch=False, wrapper=AS_SYSTEMD_DOES)
    with socket.create_server(("127.0.0.1", plugin.port)) as listener:
        plugin.launch(stdin=listener)
        old = plugin.create(pod_request(shell("sleep 600")))
        half_sent = http.client.HTTPConnection("127.0.0.1", plugin.port, timeout=60)
        body = json.dumps(pod_request(shell("true"))).encode()
        half_sent.request("GET", "/healthz")
        half_sent.getresponse().read()
        half_sent.request("POST", "/create", body[:10], {"Content-Length": str(len(body))})
        plugin.process.terminate()
        eventually(lambda: "stopping" in plugin.log())
        half_sent.send(body[10:])
        assert half_sent.getresponse().status == 200 and plugin.process.wait(60) == 0

        waiting = http.client.HTTPConnection("127.0.0.1", plugin.port, timeout=60)
        waiting.request("POST", "/delete", json.dumps(old.manifest))
        plugin.launch(stdin=listener)
        assert waiting.getresponse().status == 200
        eventually(lambda: not plugin.pool.queued(old), "the job to go")
        uid = json.loads(body)["pod"]["metadata"]["uid"]
        eventually(lambda: plugin.call("GET", "/getLogs", {"PodUID": uid, "ContainerName": "main"})[0] == 200)


def test_a_socket_unit_neither_hides_the_configured_port_nor_opens_it_wider(start, tmp_path):
    plugin = start(launch=False, wrapper=AS_SYSTEMD_DOES)
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as elsewhere:
        plugin.launch(stdin=elsewhere)
        assert f"ListenStream=127.0.0.1:{plugin.port}" in plugin.await_health().log()
        subprocess.run(["curl", "-sf", "--unix-socket", tmp_path / "s", "http://localhost/healthz"], check=True)
        plugin.stop()
    with socket.socket() as unbound:
        plugin.launch(stdin=unbound)
        assert plugin.process.wait(60) == 1 and "Accept=no" in plugin.log()

    own_network = ["unshare", "--map-current-user", "--net", sys.executable, "-c", WITH_WILDCARD_LISTENER]
    exposed = start(launch=False, wrapper=[*own_network, *AS_SYSTEMD_DOES])
    exposed.launch()
    assert exposed.process.wait(60) == 1 and "other machines could run jobs" in exposed.log()


def test_a_caller_whose_user_cannot_be_told_is_refused(start):
    """In a user namespace without a map, the daemon and every caller have the same uid."""
    plugin = start(launch=False, wrapper=["unshare", "--user"])
    plugin.launch()
    eventually(lambda: "listening on" in plugin.log())
    code, answer = plugin.call("GET", "/pods")
    assert code == 403 and b"user namespace" in answer


def test_silent_callers_keep_no_runner_from_its_link(start):
    plugin = start(Link=link_section())
    pod = plugin.create(pod_request(shell("true"), annotations={"htcondor-job.vk.io/gpu-model": "none"}))
    with silent_callers(plugin.config["Link"]["Port"], 2100):
        assert Caller(plugin, pod.uid, secret_of(plugin, pod.uid)).is_answered()
    assert refusals(plugin, "link_connections") > 0


def test_callers_without_a_credential_leave_the_kubelets_port_to_the_others(direct):
    node = direct()
    with silent_callers(node.port, 4200):
        assert call_port(node, "/healthz", node.cluster.token) == (200, "ok")
    assert refusals(node.plugin, "kubelet_connections") > 0


def test_made_up_tokens_use_up_only_the_reviews_of_their_own_address(direct, tmp_path):
    def call(token, source):
        options = {"context": TRUSTING, "source_address": (source, 0), "timeout": 60}
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", node.port, **options)) as connection:
            connection.request("GET", "/healthz", headers={"Authorization": f"Bearer {token}"})
            return connection.getresponse().status

    with contextlib.closing(control_plane(tmp_path / "cluster")) as cluster, ThreadPoolExecutor(21) as threads:
        node = direct(cluster)
        # While the API server is paused, each review stays under way.
        os.kill(cluster.server.pid, signal.SIGSTOP)
        try:
            made_up = [threads.submit(call, f"made-up-{each}", "127.0.0.2") for each in range(20)]
            eventually(lambda: sum(each.done() for each in made_up) >= 4, "the excess to be refused")
            real = threads.submit(call, cluster.token, "127.0.0.1")
            wait([real], timeout=1)
        finally:
            os.kill(cluster.server.pid, signal.SIGCONT)
        assert real.result() == 200
        assert sorted(each.result() for each in made_up) == [401] * 16 + [503] * 4
        assert refusals(node.plugin, "token_reviews") == 4


def test_a_pods_sessions_leave_room_for_the_links_own_work(direct):
    node = direct(linked=True)
    probe = {"exec": {"command": ["sh", "-c", "netstat -ltn | grep -q :7000"]}, "periodSeconds": 1}
    pod = node.create(shell("nc -ll -p 7000 -e cat", readinessProbe=probe), metadata=PRIVATE)
    pod.when(lambda status: any(each["ready"] for each in status.get("containerStatuses", [])))

    def echoes(peer):
        with contextlib.suppress(ConnectionError):
            peer.sendall(b"x")
            return peer.recv(1) == b"x"

    command = node.command("port-forward", "--address=127.0.0.1", pod.name, ":7000")
    with forwarding(command, env=node.cluster.env) as (port, _), contextlib.ExitStack() as held:
        peers = []
        while len(peers) < 130 and (not peers or echoes(peers[-1])):
            peers.append(held.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
        assert pod.name in call_port(node, "/metrics/resource", node.cluster.token)[1]
        assert "112 sessions already" in node.run("exec", pod.name, "--", "true").stderr
        assert len(peers) == 113 and echoes(peers[0]) and refusals(node.plugin, "sessions_per_pod") >= 2


def test_kubectl_is_told_of_a_download_that_was_cut(direct):
    """dd ends with input that it has not read, which resets its connection."""
    node = direct(linked=True)
    probe = {"exec": {"command": ["sh", "-c", "netstat -ltn | grep -q :7000"]}, "periodSeconds": 1}
    server = "nc -ll -p 7000 -e dd bs=1 count=1"
    pod = node.create(shell(server, readinessProbe=probe), metadata=PRIVATE)
    pod.when(lambda status: any(each["ready"] for each in status.get("containerStatuses", [])))
    command = node.command("port-forward", "--address=127.0.0.1", pod.name, ":7000")
    with forwarding(command, env=node.cluster.env) as (port, kubectl):
        with socket.create_connection(("127.0.0.1", port), 60) as peer:
            peer.sendall(b"xy")
            peer.makefile("rb").read()
        assert "reset in the pod" in kubectl.communicate(timeout=60)[1]
