"""The cluster's network, on the site and the cluster of the tests."""

import contextlib
import ipaddress
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from as_a_node import connect, node_daemon, queue_pods
from cluster_site import NODE2, ClusterSite
from iperf import await_listener, iperf_server, rate, running
from rig import cpu_milliseconds, megabytes, seconds_of, show
from sites import ACCESS_POINT, EXEC1, EXEC2
from waiting import eventually
from worker_node import CLUSTER_RANGE, POOL_RANGE, endpoint_slice, slices_of

TURNS, STREAM_SECONDS, ROUND_TRIPS = 5, 2, 2000
SLOW_TURNS, SLOW_SECONDS, SLOW_ROUND_TRIPS = 3, 8, 50
ONE_WAY_DELAY, LOSS = 0.025, 0.01
DIRECTIONS = {"from the cluster to the pool": [], "from the pool to the cluster": ["--reverse"]}
SLICE_SIZE, CHANGES = 100, 500


@contextlib.contextmanager
def socat_hops(site, hops, port):
    """Relays `port` along `hops`, each a namespace and its address, with TLS between them. The last calls loopback."""
    files = site.cluster.directory / "socat"
    identity = f"cert={files}.crt,key={files}.key,verify=0"
    with contextlib.ExitStack() as started:
        for at, (network, address) in enumerate(hops):
            options = f"{port},bind={address},fork,reuseaddr,nodelay"
            source = f"OPENSSL-LISTEN:{options},{identity}" if at > 0 else f"TCP4-LISTEN:{options}"
            onward = f"OPENSSL:{hops[at + 1][1]}:{port},verify=0" if at + 1 < len(hops) else f"TCP4:127.0.0.1:{port}"
            started.enter_context(running(network, f"socat -4 -b 65536 {source} {onward},nodelay"))
            await_listener(network, address, port)
        yield


class Route:
    """From the namespace `client` to `host` in `server`; through socat, if there are `hops`."""

    def __init__(self, site, client, server, host="127.0.0.1", hops=()):
        self.site, self.client, self.server, self.host, self.hops = site, client, server, host, hops
        self.called = hops[0][1] if hops else host

    def rate(self, seconds, *options):
        with iperf_server(self.server, self.host) as port, socat_hops(self.site, self.hops, port):
            return rate(self.client, self.called, port, seconds, *options)

    def round_trips(self, count):
        """Of one byte on one connection, in ms. This process is both ends."""
        with self.server.listen(self.host, 0) as listener:
            port = listener.getsockname()[1]
            with (
                socat_hops(self.site, self.hops, port),
                self.client.connect(self.called, port) as near,
                listener.accept()[0] as far,
            ):
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

                def exchange():
                    near.send(b"?")
                    far.send(far.recv(1))
                    assert near.recv(1) == b"?"

                return [seconds_of(exchange) * 1e3 for _ in range(count)]


def show_rates(measure, routes, turns, seconds, options=(), unit="Gb/s"):
    """The routes take turns, and the first is ours."""
    scale = {"Gb/s": 1, "Mb/s": 1e3}[unit]
    rates = [[route.rate(seconds, *options) * scale for route in routes.values()] for _ in range(turns)]
    medians = dict(zip(routes, map(statistics.median, zip(*rates, strict=True)), strict=True))
    show(measure, medians.pop("ours"), unit, medians)


def show_round_trips(measure, routes, count):
    medians = {name: statistics.median(route.round_trips(count)) for name, route in routes.items()}
    ours = medians.pop("ours")
    show(f"a round trip {measure}", ours, "ms", medians)
    for name, other in medians.items():
        show(f"  more than {name}", ours - other, "ms")


@contextlib.contextmanager
def slow_wire(site):
    """Between node2 and the access point, so for that node's packet link."""
    ends = [(site.networks["node2"], NODE2, ACCESS_POINT), (site.networks["access-point"], ACCESS_POINT, NODE2)]
    program = [sys.executable, "-B", Path(__file__).with_name("delay_line.py")]
    words = [f"--delay={ONE_WAY_DELAY}", f"--loss={LOSS}", *(network.path for network, _, _ in ends)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*site.namespaces.as_root, *program, *words], **pipes) as wire:
        assert wire.stdout.readline() == b"up\n"
        for network, _, _ in ends:
            network.configure("ip link set slow up")
        for network, own, other in ends:
            network.configure(f"ip route add {other} dev slow src {own}")
        # So that the link has nothing left of the fast path's window and segment size.
        site.nodes["node2"].kill_agent()
        eventually(lambda: site.count("agents") == 1, "the agent to go")
        site.start_agents("node2")
        yield


def cluster_network(directory, image):
    """One stream and a round trip beside TLS hops of socat, also on a slow and lossy wire."""
    with contextlib.closing(ClusterSite(image, directory, ErrorsOnlyLogging=True)) as site:
        site.cluster.issue("socat", "/CN=socat")
        pod, other = site.enter(*(site.bind_idle(machine, "idle") for machine in site.machines))
        far = site.far.network
        node, access_point, exec1, exec2 = (site.networks[each] for each in ("node2", "access-point", *site.machines))

        ours = Route(site, far, pod.network, pod.address)
        relayed = Route(site, far, exec1, hops=[(node, NODE2), (access_point, ACCESS_POINT), (exec1, EXEC1)])
        routes = {"ours": ours, "two TLS hops of socat": relayed}
        for direction, options in DIRECTIONS.items():
            show_rates(f"one stream {direction}", routes, TURNS, STREAM_SECONDS, options)
        plain = Route(site, node, access_point, ACCESS_POINT)
        show_round_trips("between the two", routes | {"plain TCP": plain}, ROUND_TRIPS)

        direct = Route(site, other.network, pod.network, pod.address)
        relayed = Route(site, exec2, exec1, hops=[(exec2, EXEC2), (exec1, EXEC1)])
        within_pool = {"ours": direct, "one TLS hop of socat": relayed}
        direct.rate(1)
        before = site.count("bytes_total", path="pool_to_pool")
        show_rates("one stream between two machines, direct", within_pool, TURNS, STREAM_SECONDS)
        show_round_trips("between two machines", within_pool, ROUND_TRIPS)
        show("of all that, through the daemon", (site.count("bytes_total", path="pool_to_pool") - before) / 1e6, "MB")

        print(f"  with a round trip of {2e3 * ONE_WAY_DELAY:g} ms and {LOSS:.0%} loss each way:")
        with slow_wire(site):
            routes = {"ours": ours, "plain TCP": plain}
            for direction, options in DIRECTIONS.items():
                show_rates(f"one stream {direction}", routes, SLOW_TURNS, SLOW_SECONDS, options, "Mb/s")
            show_round_trips("between the two", routes, SLOW_ROUND_TRIPS)
        algorithm = subprocess.check_output([*node.as_root, "cat", "/proc/sys/net/ipv4/tcp_congestion_control"])
        print(f"  the kernel's congestion control is {algorithm.decode().strip()}")


def cluster_network_scale(directory, image, count=10000):
    """The daemon's memory with 10,000 queued pods and 10,000 endpoints, and the cost of one endpoint's change."""
    options = {"values": [f"network.podCIDR={POOL_RANGE}"], "Network": {"PodCIDR": POOL_RANGE}}
    with node_daemon(directory, image, idle=True, **options) as node:
        call, pid, slices = connect(node.cluster), node.plugin.process.pid, slices_of(node.name)
        ports, addresses = [{"port": 80}], map(str, ipaddress.ip_network(CLUSTER_RANGE).hosts())

        def write(method, path, body):
            answer = call(method, path, body)
            assert answer.read() and answer.status < 300

        def add_slice(name, size):
            made = endpoint_slice(name, "web", [next(addresses) for _ in range(size)], ports, nodeName="worker")
            write("POST", slices, made)
            return made

        def cpu_of(action):
            """The daemon's own, in ms, with a second for it to catch up."""
            before = cpu_milliseconds(pid, with_children=False)
            action()
            time.sleep(1)
            return cpu_milliseconds(pid, with_children=False) - before

        def change_one_endpoint():
            readiness = changing["endpoints"][0]["conditions"]
            for _ in range(CHANGES):
                readiness["ready"] = not readiness["ready"]
                write("PUT", f"{slices}/changing", changing)
                # So that the watch brings each by itself.
                time.sleep(0.005)

        def cost_of_a_change():
            return statistics.median(cpu_of(change_one_endpoint) for _ in range(3)) / CHANGES * 1e3

        write("POST", "/api/v1/nodes", {"metadata": {"name": "worker"}, "spec": {"podCIDR": CLUSTER_RANGE}})
        write("POST", f"{node.path}/services", {"metadata": {"name": "web"}, "spec": {"ports": ports}})
        changing = add_slice("changing", 10)
        among_ten = cost_of_a_change()
        for number in range(count // SLICE_SIZE):
            add_slice(f"web-{number}", SLICE_SIZE)
        time.sleep(2)
        show(f"CPU time for one endpoint's change, of {count:,}", cost_of_a_change(), "us", {"of 10": among_ten})

        queue_pods(node, count)
        eventually(lambda: node.plugin.metric("interlink_network_addresses_used") == count, "the addresses")
        eventually(lambda: cpu_of(lambda: time.sleep(9)) < 1000, "the statuses to be written", 900)
        show(f"peak memory, with {count:,} pods too", megabytes(pid, "VmHWM"), "MB")
