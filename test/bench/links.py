"""The link, and what goes over it."""

import resource
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from as_a_node import node_daemon
from link_client import PING, Caller, link_section, secret_of
from middlemen import listens
from plugin import DAEMON
from rig import daemon, megabytes, seconds_of, show
from specs import shell
from terminal import forwarding
from traffic import Wrk, body_for, create_all, new_uids
from waiting import eventually, unused_port


def followed_line(node):
    """The times from a line's writing until the last of 30 followers has it."""
    pod = node.create(shell("mkfifo /share/lines; chmod 666 /share/lines; cat <>/share/lines")).running()
    eventually((node.directory / "lines").exists)
    command = node.command("logs", "--follow", pod.name)
    followers = [subprocess.Popen(command, env=node.cluster.env, stdout=subprocess.PIPE) for _ in range(30)]

    def pass_a_line():
        (node.directory / "lines").write_text("line\n")
        assert all(each.stdout.readline() == b"line\n" for each in followers)

    pass_a_line()
    times = [seconds_of(pass_a_line) * 1e3 for _ in range(50) if not time.sleep(0.1)]
    for each in followers:
        each.kill()
        each.wait()
    return times


def download_rate(port, size=300):
    """In MB/s, of `size` MB."""
    with socket.create_connection(("127.0.0.1", port)) as peer:
        began, left, block = time.perf_counter(), size * 10**6, bytearray(1 << 20)
        while left > 0:
            assert (count := peer.recv_into(block))
            left -= count
        return size / (time.perf_counter() - began)


def reach(directory, image):
    """Logs, exec and port-forward through kubectl, with a remote schedd."""
    with node_daemon(directory, image, remote=True) as node:
        show("a line to 30 kubectl followers, median", statistics.median(followed_line(node)), "ms")
        port = unused_port()
        pod = node.create(
            shell(f"nc -ll -p {port} -e dd if=/dev/zero bs=64k", ports=[{"containerPort": port}])
        ).running()
        eventually(lambda: listens(port))

        calls = (("get", "pod", pod.name), ("exec", pod.name, "--", "true"))
        turns = [[seconds_of(lambda call=call: node.kubectl(*call)) * 1e3 for call in calls] for _ in range(31)]
        plain, executing = map(statistics.median, zip(*turns, strict=True))
        show("kubectl exec true, median", executing, "ms", {"kubectl get pod": plain})

        forward = node.command("port-forward", "--address=127.0.0.1", pod.name, f":{port}")
        ways = {
            "kubectl port-forward": (forward, {}),
            "the same without kubectl's WebSocket": (forward, {"KUBECTL_PORT_FORWARD_WEBSOCKETS": "false"}),
            "interlink-htcondor port-forward": ([DAEMON, "port-forward", pod.uid, f":{port}"], {}),
        }
        for name, (command, variables) in ways.items():
            with forwarding(command, env=node.cluster.env | variables, cwd=node.plugin.directory) as (local, _):
                show(name, statistics.median(download_rate(local) for _ in range(3)), "MB/s")


def idle_links(directory, image, count=10000):
    """10,000 links that carry only their pings. The callers stand in for the runners of queued pods."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with daemon(
        directory, image, idle=True, remote=True, Link=link_section(), Job={"RunnerPath": "/bin/true"}
    ) as plugin:
        create_all(plugin, uids := new_uids(count))
        eventually(lambda: all(pod["job"] for pod in plugin.get("/pods")["pods"]), "all jobs", 600)
        (directory / "body").write_bytes(body_for("status", uids[0]))
        without = Wrk(plugin.port, directory / "body", 1, 20).figures()["p99_ms"]
        before = megabytes(plugin.process.pid)
        began = time.perf_counter()
        with ThreadPoolExecutor(2) as threads:
            callers = list(threads.map(lambda uid: Caller(plugin, uid, secret_of(plugin, uid)), uids))
        show("links made", count / (time.perf_counter() - began), "a second")

        poller = Wrk(plugin.port, directory / "body", 1, 120)
        for each in callers:
            each.send(PING)
            time.sleep(20 / count)
        waits = poller.figures(now=True)
        assert plugin.metric("interlink_links_up") == count
        show("memory for each idle link", (megabytes(plugin.process.pid) - before) * 1e3 / count, "kB")
        show("/status p99 beside them", waits["p99_ms"], "ms", {"without": without})
