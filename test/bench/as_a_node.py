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
from dataclasses import dataclass, field
from pathlib import Path

from direct_node import DirectNode, control_plane
from kube import LAUNCHER
from link_client import link_section
from rig import daemon, megabytes, seconds_of, show
from specs import shell
from waiting import eventually


@contextlib.contextmanager
def on_cores(cores):
    """For this thread, and the threads and programs that start meanwhile. None: as before."""

    def move_to(allowed):
        os.sched_setaffinity(0, allowed)
        LAUNCHER.submit(os.sched_setaffinity, 0, allowed).result()

    before = os.sched_getaffinity(0)
    move_to(cores or before)
    try:
        yield
    finally:
        move_to(before)


@contextlib.contextmanager
def node_daemon(directory, image, idle=False, remote=False, values=(), cores=None, **config):
    """`cores` are those of the daemon and its pool."""
    (share := directory / "share").mkdir(parents=True)
    with contextlib.closing(control_plane(directory / "cluster")) as cluster:
        node = DirectNode(cluster, share, *values)
        config = node.configured(Link=link_section(), **config)
        with contextlib.ExitStack() as running:
            with on_cores(cores):
                node.plugin = running.enter_context(daemon(directory / "daemon", image, idle, remote, **config))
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


def await_statuses_and_tokens(node, count):
    await_job_annotations(node, "", count)
    while pod_calls(node.cluster)["POST serviceaccounts/token"] < count:
        time.sleep(0.2)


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


@dataclass
class Costs:
    """Of one step, over all turns."""

    seconds: list = field(default_factory=list)
    cpu: Counter = field(default_factory=Counter)
    calls: Counter = field(default_factory=Counter)

    def measure(self, action, node, *arguments):
        calls, cpu = pod_calls(node.cluster), cpu_by_program()
        self.seconds.append(seconds_of(lambda: action(node, *arguments)))
        self.cpu += cpu_by_program() - cpu
        self.calls += pod_calls(node.cluster) - calls


def bursts_on(directory, image, cores, count=2000, turns=5):
    """`cores` are those of the daemon and its pool. Each turn has a new cluster, so that none sees another's writes."""
    singles, alone, ours, rest = [], Costs(), Costs(), Costs()
    for turn in range(turns):
        with node_daemon(directory / str(turn), image, idle=True, cores=cores) as node:
            singles += [seconds_until_a_job(node) for _ in range(3)]
            create_pods(node, count // 10, "absent", "warm-up")
            alone.measure(create_pods, node, count, "absent", "alone")
            ours.measure(queue_pods, node, count, 3)
            rest.measure(await_statuses_and_tokens, node, count + 3)

    show("a single create until the pod shows its job, median", statistics.median(singles) * 1e3, "ms")
    for subject, costs in {"no daemon": alone, "into the queue": ours, "afterwards": rest}.items():
        show_shares(f"{subject}: ms of CPU for each pod", costs.cpu, turns * count)
        show_shares(f"{subject}: calls for each pod", costs.calls, turns * count)
    beside = {"creates with no daemon": count / statistics.median(alone.seconds)}
    show("from the API server into the queue", count / statistics.median(ours.seconds), "pods/s", beside)
    ratios = sorted(without / with_ours for without, with_ours in zip(alone.seconds, ours.seconds, strict=True))
    show("the ratio within a turn, median", statistics.median(ratios), f"({ratios[0]:.2f} to {ratios[-1]:.2f})")
    show("afterwards, until each pod has its status and token", statistics.median(rest.seconds), "s")


def node_bursts(directory, image):
    """2,000 creates at the API server: for a node that has no daemon, and then for ours until they are queued."""
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    print("  The control plane and its clients on one half of the cores, and the daemon and its pool on the other:")
    with on_cores(cores[:half]):
        bursts_on(directory / "apart", image, cores[half:])
    print("  All on the same cores:")
    bursts_on(directory / "together", image, None)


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
