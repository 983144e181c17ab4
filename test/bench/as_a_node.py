"""The daemon as a node of a real control plane."""

import contextlib
import http.client
import json
import os
import re
import ssl
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def pod_calls(cluster):
    """On pods and what they need, by the API server's own count, under names such as `PATCH pods/status`."""
    calls = Counter()
    for line in connect(cluster)("GET", "/metrics").read().decode().splitlines():
        if not line.startswith("apiserver_request_total{"):
            continue
        labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
        is_of_pods = labels["resource"] in ("pods", "events", "serviceaccounts", "configmaps", "secrets")
        if is_of_pods and labels["verb"] not in ("LIST", "WATCH"):
            name = f"{labels['verb']} {labels['resource']}/{labels['subresource']}".rstrip("/")
            calls[name] += int(float(line.split()[-1]))
    return calls


def pod_writes(cluster):
    return sum(count for name, count in pod_calls(cluster).items() if not name.startswith("GET"))


def create_pods(node, count, node_name, prefix="p"):
    def create(numbers):
        call, spec = connect(node.cluster), node.spec(shell("true"), nodeName=node_name)
        for number in numbers:
            answer = call("POST", f"{node.path}/pods", {"metadata": {"name": f"{prefix}{number}"}, "spec": spec})
            assert answer.read() and answer.status == 201

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(create, [range(first, count, 4) for first in range(4)]))


def await_jobs(node, count):
    """Follows the daemon's log, since a loop of condor_q would take much of a core. The schedd then confirms it."""
    give_up = time.monotonic() + 900
    while node.plugin.log().count(": created") < count:
        assert time.monotonic() < give_up, node.plugin.log()[-2000:]
        time.sleep(0.05)
    eventually(lambda: f"Total for query: {count} jobs" in node.plugin.pool.tool("condor_q", "-totals"), "", 900)


def queue_pods(node, count, earlier=0):
    """Returns once their jobs are in the queue, beside the `earlier` ones."""
    create_pods(node, count, node.name)
    await_jobs(node, earlier + count)


def cpu_by_program():
    """Milliseconds of this process and those below it. A child that has ended counts for its parent."""
    used, pids = Counter(), [os.getpid()]
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, fields = Path(f"/proc/{pid}/stat").read_text().split("(", 1)[1].rsplit(")", 1)
            own, of_children = (sum(map(int, fields.split()[at : at + 2])) for at in (11, 13))
            used[name] += own * 1e3 / os.sysconf("SC_CLK_TCK")
            used[f"children of {name}"] += of_children * 1e3 / os.sysconf("SC_CLK_TCK")
            for thread in Path(f"/proc/{pid}/task").iterdir():
                pids += map(int, (thread / "children").read_text().split())
    return used


def show_shares(measure, totals, count):
    shares = ", ".join(f"{name} {total / count:.2f}" for name, total in totals.most_common() if total / count >= 0.01)
    show(measure, totals.total() / count, f"({shares})")


def await_job_annotations(node, prefix, count):
    names, path = set(), f"{node.path}/pods?watch=1&fieldSelector=spec.nodeName={node.name}"
    # The API server ends a watch that falls behind.
    while True:
        with contextlib.closing(connect(node.cluster)("GET", path)) as watch:
            for line in watch:
                if line.endswith(b"\n") and b'"htcondor-job.vk.io/job":' in line:
                    name = json.loads(line)["object"]["metadata"]["name"]
                    names.update([name] if name.startswith(prefix) else [])
                if len(names) == count:
                    return


def seconds_until_a_job(node):
    began = time.perf_counter()
    await_job_annotations(node, node.create(shell("true"), name=f"s{time.time_ns()}", nodeName=node.name).name, 1)
    return time.perf_counter() - began


def node_bursts(directory, image, count=2000, singles=9):
    """2,000 creates at the API server: for a node that has no daemon, and then for ours until they are queued."""
    with node_daemon(directory, image, idle=True) as node:

        def rate_of(subject, action):
            calls, cpu = pod_calls(node.cluster), cpu_by_program()
            seconds = seconds_of(action)
            show_shares(f"{subject}: ms of CPU for each pod", cpu_by_program() - cpu, count)
            show_shares(f"{subject}: calls for each pod", pod_calls(node.cluster) - calls, count)
            return count / seconds

        median = statistics.median(seconds_until_a_job(node) for _ in range(singles))
        show("a single create until the pod shows its job, median", median * 1e3, "ms")
        create_pods(node, count // 10, "absent", "warm-up")
        alone = rate_of("no daemon", lambda: create_pods(node, count, "absent", "alone"))
        ours = rate_of("into the queue", lambda: queue_pods(node, count, singles))
        show("from the API server into the queue", ours, "pods/s", {"creates with no daemon": alone})
        rest = seconds_of(lambda: await_job_annotations(node, "p", count))
        show("after that, until each pod shows its job", rest, "s")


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
