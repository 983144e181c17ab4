"""The daemon as a node of a real control plane."""

import contextlib
import http.client
import json
import os
import ssl
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from direct_node import DirectNode, control_plane
from link_client import link_section
from rig import daemon, megabytes, seconds_of, show
from specs import shell
from waiting import eventually


@contextlib.contextmanager
def node_daemon(directory, image, idle=False, remote=False, values=(), **config):
    (share := directory / "share").mkdir(parents=True)
    with contextlib.closing(control_plane(directory / "cluster")) as cluster:
        node = DirectNode(cluster, share, *values)
        config = node.configured(Link=link_section(), **config)
        with daemon(directory / "daemon", image, idle, remote, **config) as node.plugin:
            yield node.await_registration()


def connect(cluster):
    """A function that makes calls on one connection, and returns the unread response."""
    context = ssl.create_default_context(cafile=cluster.directory / "tls/apiserver.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", cluster.port, context=context)
    headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json"}

    def call(method, path, body=None):
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse()

    return call


def node_exits(directory, image):
    """From a container being told to exit until a watch of the API server shows that it has."""
    with node_daemon(directory, image) as node:
        os.mkfifo(node.directory / "go")
        watch, times = connect(node.cluster)("GET", f"{node.path}/pods?watch=1&resourceVersion=0"), []
        for _ in range(15):
            pod = node.create(shell("read line < /share/go")).running()
            time.sleep(0.3)
            began = time.perf_counter()
            (node.directory / "go").write_text("\n")
            next(line for line in watch if pod.uid.encode() in line and b'"terminated"' in line)
            times.append((time.perf_counter() - began) * 1e3)
        show("exit until the API server shows it, median", statistics.median(times), "ms")
        show("the slowest of 15", max(times), "ms")


def pod_writes(cluster):
    """Of pods, their events and their tokens, by the API server's own count."""
    lines = connect(cluster)("GET", "/metrics").read().decode().splitlines()
    counts = [line for line in lines if line.startswith("apiserver_request_total{")]
    writes = [line for line in counts if any(f'verb="{verb}"' in line for verb in ("POST", "PUT", "PATCH"))]
    resources = ("pods", "events", "serviceaccounts")
    return sum(int(line.split()[-1]) for line in writes if any(f',resource="{each}"' in line for each in resources))


def queue_pods(node, count):
    """Returns once their jobs are in the queue."""

    def create(numbers):
        call, spec = connect(node.cluster), node.spec(shell("true"), nodeName=node.name)
        for number in numbers:
            answer = call("POST", f"{node.path}/pods", {"metadata": {"name": f"p{number}"}, "spec": spec})
            assert answer.read() and answer.status == 201

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(create, [range(first, count, 4) for first in range(4)]))
    eventually(lambda: f"Total for query: {count} jobs" in node.plugin.pool.tool("condor_q", "-totals"), "", 900)


def node_scale(directory, image, count=10000):
    """10,000 queued pods: the daemon's memory, and its writes while nothing changes."""
    with node_daemon(directory, image, idle=True) as node:

        def writes_in(seconds):
            before = pod_writes(node.cluster)
            time.sleep(seconds)
            return pod_writes(node.cluster) - before

        show("from the API server into the queue", count / seconds_of(lambda: queue_pods(node, count)), "pods/s")
        eventually(lambda: writes_in(10) == 0, "the statuses to be written", 900)
        show("API writes at rest", writes_in(60), "a minute")
        show("peak memory", megabytes(node.plugin.process.pid, "VmHWM"), "MB")
        node.plugin.stop()
        before = pod_writes(node.cluster)
        node.plugin.start()
        time.sleep(45)
        show("API writes in the 45 s after a restart", pod_writes(node.cluster) - before, "")
        show("peak memory after that restart", megabytes(node.plugin.process.pid, "VmHWM"), "MB")
