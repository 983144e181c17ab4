"""Pods of a pool behind NAT in the network of a real cluster, with kube-proxy, CoreDNS and the network agents."""

import contextlib
import errno
import json
import os
import select
import socket
import struct
import subprocess
import sys
import sysconfig
from ipaddress import ip_address, ip_network
from pathlib import Path
from socket import SOCK_DGRAM, SOCK_STREAM

import pytest
import yaml
from cluster_site import LINK_PORT, SYSTEM, ClusterSite, resetting
from connections import answering, await_open, caller_seen, read_to_end, transfer
from direct_node import state_of
from link_client import WebSocket, runner_headers, secret_of
from plugin import DAEMON
from sites import ACCESS_POINT, CONDOR, DOMAIN, EXEC1, EXEC2, ROUTER, STORAGE
from specs import shell
from waiting import eventually
from worker_node import CLUSTER_DNS, CLUSTER_RANGE, LEASES, POOL_RANGE

HERE = Path(__file__).parent
KINDS = (SOCK_STREAM, SOCK_DGRAM)
PACKETS = "interlink.packets.v1"
MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def site(busybox, tmp_path_factory):
    """Its tests leave their pods running, so each has ports and labels of its own.

    `one` on exec1 and `other` on exec2 are idle pods for all of them.
    """
    with contextlib.closing(ClusterSite(busybox, tmp_path_factory.mktemp("site"))) as started:
        started.one, started.other = started.enter(*(started.bind_idle(each, each) for each in started.machines))
        yield started


def connect(caller, server, host=None, port=None):
    """Both ends of a new connection."""
    own_host, own_port = server.getsockname()
    client = caller.network.connect(host or own_host, port or own_port)
    accepted, _ = server.accept()
    accepted.settimeout(60)
    return client, accepted


def answer_from(caller, host, port=80):
    """What a server of `answering` says; None if the call is refused, or lost."""
    with contextlib.suppress(ConnectionRefusedError, TimeoutError), caller.network.open_socket(host) as client:
        client.settimeout(5)
        client.connect((host, port))
        client.send(b"who?")
        return read_to_end(client).decode()


def is_echoed(caller, host):
    with caller.network.open_socket(host, socket.SOCK_RAW, socket.IPPROTO_ICMP) as ping:
        ping.connect((host, 0))
        # An echo request whose checksum fits its identifier and sequence number, both 1.
        ping.send(struct.pack("!BBHHH", 8, 0, 0xF7FD, 1, 1))
        return ping.recv(100)[20:] == struct.pack("!BBHHH", 0, 0, 0xFFFD, 1, 1)


@contextlib.contextmanager
def never_arriving(*calls):
    """Begins each call (network, server, host, port). The body makes others, which give these time to arrive."""
    with contextlib.ExitStack() as opened:
        for network, server, host, port in calls:
            client = opened.enter_context(network.open_socket(host, server.type))
            client.setblocking(False)
            client.connect_ex((host, port))
            if server.type == SOCK_DGRAM:
                client.send(b"forbidden")
        yield
        # This covers the first repeat of a SYN too.
        assert select.select([server for _, server, _, _ in calls], [], [], 1.5)[0] == []


def await_direct_link(site, near_end, far_end):
    def passes_the_daemon_by():
        before = site.count("bytes_total", path="pool_to_pool")
        transfer(near_end, far_end, MEGABYTE)
        transfer(far_end, near_end, MEGABYTE)
        return site.count("bytes_total", path="pool_to_pool") - before < MEGABYTE / 100

    eventually(passes_the_daemon_by, "a direct link")


def call_switch(site, token, headers):
    return WebSocket(site.networks["node2"].connect(ACCESS_POINT, LINK_PORT), PACKETS, token, headers)


def test_a_pod_has_one_address_which_the_next_does_not_get(site):
    fields = {"IP": "status.podIP", "IPS": "status.podIPs"}
    env = [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()]
    script = f"echo $IP $IPS; hostname -i; echo | nc {site.far.address} 7000"
    addresses = []
    with answering(site.far.network.listen("0.0.0.0", 7000), lambda _: b"") as callers:
        for _ in range(2):
            pod = site.bind("exec1", "brief", shell(script, env=env))
            printed, address = pod.output().split(), pod.end()["podIP"]
            assert printed == [address] * 3 and callers[-1][0] == address
            addresses.append(ip_address(address))
            pod.delete()
            pod.await_removal()
    assert addresses[0] < addresses[1] and addresses[1] in ip_network(POOL_RANGE)


def test_datagrams_pings_and_their_errors_pass_both_ways_and_are_counted(site):
    before = site.count("bytes_total", path="pool_to_cluster"), site.count("bytes_total", path="cluster_to_pool")
    for peer in (site.far, site.nodes["node1"], site.other):
        for caller, called in ((site.one, peer), (peer, site.one)):
            assert is_echoed(caller, called.address)
            with (
                called.network.listen(called.address, 7010, SOCK_DGRAM) as server,
                caller.network.connect(called.address, 7010, SOCK_DGRAM) as client,
            ):
                for datagram in (b"", b"small", os.urandom(60000)):
                    client.send(datagram)
                    received, sender = server.recvfrom(65536)
                    server.sendto(received, sender)
                    assert sender[0] == caller.address and client.recv(65536) == datagram
            with caller.network.connect(called.address, 7011, SOCK_DGRAM) as client:
                client.send(b"anyone?")
                with pytest.raises(ConnectionRefusedError):
                    client.recv(1)
    after = site.count("bytes_total", path="pool_to_cluster"), site.count("bytes_total", path="cluster_to_pool")
    assert all(later - earlier > 4 * 60000 for earlier, later in zip(before, after, strict=True))
    assert (site.count("agents"), site.count("addresses")) == (2, 65534)
    eventually(lambda: site.count("addresses_used") >= site.count("pod_links") >= 2, "the count of addresses")


def test_services_follow_readiness_and_affinity_and_lead_anywhere(site):
    probe = {"exec": {"command": ["test", "!", "-e", "/share/unready"]}, "periodSeconds": 1, "failureThreshold": 1}
    probed = site.bind_idle("exec1", "web", {"readinessProbe": {**probe, "timeoutSeconds": 30}})
    steady = site.bind_idle("exec2", "web")
    web = site.add_service("web", 7020, "web")
    sticky = site.add_service("sticky", 7020, "web", sessionAffinity="ClientIP")
    own = site.add_service("own", 7021, "exec1")
    outside = site.add_service("outside", 7022, endpoints=[STORAGE])
    site.enter(probed, steady)

    def answers(caller, service):
        return {answer_from(caller, service) for _ in range(20)}

    with (
        answering(probed.network.listen("0.0.0.0", 7020), lambda _: b"probed"),
        answering(steady.network.listen("0.0.0.0", 7020), lambda _: b"steady") as callers,
    ):
        for caller in (site.one, site.far):
            eventually(lambda caller=caller: answers(caller, web) == {"probed", "steady"}, "both endpoints")
        assert {address for address, _ in callers} == {site.one.address, site.far.address}
        assert answers(site.one, sticky) in ({"probed"}, {"steady"})

        (site.pool.directory / "unready").touch()
        for caller, service in ((site.one, web), (site.one, sticky), (site.far, web)):
            eventually(lambda pair=(caller, service): answers(*pair) == {"steady"}, "only the ready endpoint")
    steady.delete()
    steady.await_removal()
    refusals = site.count("routes_total", route="refused")
    eventually(lambda: answer_from(site.one, web) is None and site.count("routes_total", route="refused") > refusals)
    assert site.one.network.error_of_call(web, 80) == site.one.network.error_of_call(own, 81) == errno.ECONNREFUSED
    probed.delete()

    for kind in KINDS:
        with site.one.network.listen("0.0.0.0", 7021, kind) as server:
            assert caller_seen(server, site.one.network, own, 80) == own
            assert caller_seen(server, site.other.network, own, 80) == site.other.address
        with site.networks["storage"].listen(STORAGE, 7022, kind) as server:
            assert caller_seen(server, site.one.network, outside, 80) == EXEC1


def test_glibc_and_musl_resolve_the_clusters_names_and_the_sites_under_each_policy(site):
    for library, compiler in (("glibc", "gcc"), ("musl", "musl-gcc")):
        command = [compiler, "-static", HERE / "resolve.c", "-o", site.pool.directory / library]
        subprocess.run(command, check=True, capture_output=True)
    database = site.add_service("database", 7030, "far")
    # Too many for a datagram, so the libraries ask again over TCP.
    site.add_service("ranks", 7030, endpoints=[f"10.244.2.{100 + rank}" for rank in range(40)], clusterIP="None")
    namespace = site.pool.name
    names = f"database database.{namespace}.svc.cluster.local ranks storage.{DOMAIN} missing"
    script = f"""cat /etc/resolv.conf; echo
        /share/glibc {names}; echo; RES_OPTIONS=use-vc /share/glibc {names}; echo; /share/musl {names}"""
    chosen = {"nameservers": [CLUSTER_DNS], "options": [{"name": "ndots", "value": "2"}]}
    first, default, none = [
        site.bind("exec1", "resolver", shell(script)),
        site.bind("exec2", "resolver", shell(script), dnsPolicy="Default"),
        site.bind("exec2", "resolver", shell(script), dnsPolicy="None", dnsConfig=chosen),
    ]

    def check(pod, settings, found):
        resolv_conf, *runs = (part.splitlines() for part in pod.output().split("\n\n"))
        assert resolv_conf == settings and runs == [found] * 3

    service, storage, unknown = f"1 {database}", f"1 {STORAGE}", "0 -"
    search = f"search {namespace}.svc.cluster.local svc.cluster.local cluster.local {DOMAIN}"
    settings = [search, f"nameserver {CLUSTER_DNS}", "options ndots:5"]
    check(first, settings, [service, service, "40 10.244.2.100", storage, unknown])
    check(default, [f"search {DOMAIN}", f"nameserver {STORAGE}"], [unknown, unknown, unknown, storage, unknown])
    check(none, [f"nameserver {CLUSTER_DNS}", "options ndots:2"], [unknown, service, unknown, storage, unknown])
    questions = site.local_resolver.questions
    assert {(f"storage.{DOMAIN}", each, "127.0.0.1") for each in ("udp", "tcp")} <= set(questions)
    assert not [name for name, _, _ in questions if name.endswith("cluster.local")]


def test_a_policy_holds_on_every_path_from_the_first_packet(site):
    far, near, storage, router = site.far, site.near, site.networks["storage"], site.networks["router"]
    friends = [{"podSelector": {"matchLabels": {"app": app}}} for app in ("near", "exec2")]
    peers = [*friends, {"ipBlock": {"cidr": f"{STORAGE}/32"}}]
    ports = [{"port": 7040, "protocol": each} for each in ("TCP", "UDP")]
    site.add_policy("guarded", ingress=[{"from": peers, "ports": ports}], egress=[{"to": peers, "ports": ports}])
    to_far, to_near = site.add_service("to-far", 7040, "far"), site.add_service("to-near", 7040, "near")

    with far.network.listen("0.0.0.0", 7040) as server:
        script = f"! timeout 2 nc {far.address} 7040 && ! timeout 2 nslookup storage.{DOMAIN}"
        declared = [{"containerPort": 7040, "hostPort": 7045, "protocol": each} for each in ("TCP", "UDP")]
        main = {"ports": [*declared, {"containerPort": 7041}]}
        questions = len(site.local_resolver.questions)
        (pod,) = site.enter(site.bind_idle("exec1", "guarded", main, initContainers=[shell(script, "first")]))
        assert select.select([server], [], [], 0)[0] == [] and len(site.local_resolver.questions) == questions

    with pod.network.listen(pod.address, 7040) as server, pod.network.listen("0.0.0.0", 7041):
        await_direct_link(site, *connect(site.other, server))
        await_open(storage, EXEC1, 7045, server)
        assert {storage.error_of_call(EXEC1, port) for port in (7040, 7041)} == {errno.ECONNREFUSED}

    for kind in KINDS:
        with contextlib.ExitStack() as opened:

            def listening(network, port, kind=kind):
                return opened.enter_context(network.listen("0.0.0.0", port, kind))

            inside, wrong_port = listening(pod.network, 7040), listening(pod.network, 7041)
            in_far = listening(far.network, 7040)
            with never_arriving(
                (far.network, inside, pod.address, 7040),
                (site.one.network, inside, pod.address, 7040),
                (site.networks["node1"], inside, pod.address, 7040),
                (router, inside, EXEC1, 7045),
                (site.other.network, wrong_port, pod.address, 7041),
                (pod.network, in_far, far.address, 7040),
                (pod.network, in_far, to_far, 80),
                (pod.network, listening(site.other.network, 7041), site.other.address, 7041),
                (pod.network, listening(storage, 7041), STORAGE, 7041),
                (pod.network, listening(router, 7040), ROUTER, 7040),
            ):
                for friend in (near, site.other):
                    assert caller_seen(inside, friend.network, pod.address, 7040) == friend.address
                assert caller_seen(inside, storage, EXEC1, 7045) == STORAGE
                assert caller_seen(listening(near.network, 7040), pod.network, to_near, 80) == pod.address
                in_other = listening(site.other.network, 7040)
                assert caller_seen(in_other, pod.network, site.other.address, 7040) == pod.address
                assert caller_seen(listening(storage, 7040), pod.network, STORAGE, 7040) == EXEC1
    assert site.count("drops_total", cause="ingress_policy") and site.count("drops_total", cause="egress_policy")


def test_nobody_sends_under_anothers_address(site):
    one, other, far = site.one, site.other, site.far

    def send_as(network, forged, server):
        with network.open_socket(forged, SOCK_DGRAM) as client:
            client.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
            client.bind((forged, 0))
            client.sendto(b"forged", server.getsockname())

    def send_as_a_changed_runner():
        """The true runner calls again and takes the link back, so this may need several tries."""
        link = call_switch(site, secret_of(site.plugin, one.uid), runner_headers(one.uid))
        addresses = socket.inet_aton(other.address) + socket.inet_aton(far.address)
        packet = struct.pack("!BxH4xBB2x", 0x45, 28, 64, socket.IPPROTO_UDP) + addresses
        packet += struct.pack("!HHH2x", 7050, 7050, 8)
        with link.socket, contextlib.suppress(OSError):
            link.send_frame(struct.pack("!4xI", len(packet)) + packet)
            link.socket.recv(1)

    def refusals():
        return site.count("drops_total", cause="wrong_source")

    in_far, in_one = (each.network.listen(each.address, 7050, SOCK_DGRAM) for each in (far, one))
    with in_far, in_one:
        send_as(one.network, other.address, in_far)
        before = refusals()
        send_as(site.networks["node2"], site.near.address, in_one)
        eventually(lambda: refusals() > before, "the refusal of another node's address")
        before = refusals()
        eventually(lambda: send_as_a_changed_runner() or refusals() > before, "the refusal of another pod's address")
        assert select.select([in_far, in_one], [], [], 1)[0] == []
    with far.network.listen(far.address, 7050) as server:
        assert caller_seen(server, one.network, far.address, 7050) == one.address


def test_only_an_agent_with_the_right_attaches_and_only_for_its_node(site):
    node = site.nodes["node2"]
    rightful, powerless = node.token_of(site.agent_account), node.token_of(f"{site.pool.path}/serviceaccounts/default")
    of_a_pod = secret_of(site.plugin, site.one.uid)
    calls = [("false", "node2"), (of_a_pod, "node2"), (powerless, "node2"), (rightful, "node1")]
    assert [call_switch(site, token, {"Interlink-Node": name}).status for token, name in calls] == [401, 401, 403, 403]
    assert site.plugin.get("/network")["nodesWithAgent"] == ["node1", "node2"]


def test_without_an_agent_a_pod_waits_and_check_says_where_as_it_does_of_an_overlap(site):
    host = site.hosts["access-point"]
    host.write("/home/overlap.yaml", yaml.safe_dump(site.plugin.config | {"Network": {"PodCIDR": CLUSTER_RANGE}}))

    def failures(config):
        done = host.run([DAEMON, "check", "--config", f"/home/{config}"], CONDOR)
        return [" ".join(line.split()[1:]) for line in done.stdout.splitlines() if line.startswith("FAIL")]

    (overlap,) = failures("overlap.yaml")
    assert overlap.startswith(f"pod network {CLUSTER_RANGE} overlaps") and "node1" in overlap and "node2" in overlap

    site.nodes["node1"].kill_agent()
    try:
        pod = site.bind("exec2", "patient", shell("nslookup -type=a kubernetes.default.svc.cluster.local"))
        reason = "no network agent has attached on a node of the cluster's DNS: node1"
        pod.when(lambda status: reason in state_of(status).get("waiting", {}).get("message", ""))
        assert failures("SidecarConfig.yaml") == ["agents none has attached from node1"]
        eventually(lambda: site.count("nodes_without_agent") == 1)
    finally:
        site.start_agents("node1")
    assert "10.96.0.1\n" in pod.output()


def test_connections_outlive_cut_links_and_the_death_of_daemon_and_agent(site):
    far, node = site.far, site.nodes["node2"]
    site.add_policy("caller", ingress=[])
    site.add_policy("called", egress=[])
    to_far, to_called = site.add_service("lasting-far", 7060, "far"), site.add_service("lasting", 7060, "called")
    caller, called = site.enter(site.bind_idle("exec1", "caller"), site.bind_idle("exec2", "called"))
    in_far, in_called = far.network.listen(far.address, 7060), called.network.listen(called.address, 7060)
    await_open(far.network, to_called, 80, in_called)
    await_open(caller.network, to_called, 80, in_called)
    direct = connect(caller, in_called, to_called, 80)
    connections = [direct, connect(caller, in_far, to_far, 80), connect(far, in_called, to_called, 80)]
    await_direct_link(site, *direct)

    def send_everywhere():
        for ends in connections:
            for end in ends:
                end.sendall(b"meanwhile")

    def receive_everywhere():
        for ends in connections:
            assert [end.recv(100) for end in ends] == [b"meanwhile"] * 2
            transfer(*ends, MEGABYTE)

    ends_before = node.agent_log.read_text().count("the link has ended")
    with resetting(site.networks["access-point"], f"tcp dport {LINK_PORT}"):
        send_everywhere()
        eventually(lambda: node.agent_log.read_text().count("the link has ended") > ends_before, "the cut")
    receive_everywhere()

    # So only the runner still knows where that connection leads.
    site.cluster.ask("DELETE", f"{site.pool.path}/services/lasting-far")
    site.plugin.crash()
    node.kill_agent()
    try:
        transfer(*direct, MEGABYTE)
        send_everywhere()
    finally:
        site.plugin.start()
        site.start_agents("node2")
    receive_everywhere()
    assert caller.read()["status"]["podIP"] == caller.address


def test_a_connection_moves_from_a_direct_link_to_the_daemon_when_the_machines_cannot_meet(site):
    one, other = site.enter(*(site.bind_idle(machine, "parted") for machine in site.machines))
    with other.network.listen(other.address, 7070) as server:
        ends = connect(one, server)
        await_direct_link(site, *ends)
        with (
            resetting(site.networks["exec1"], f"ip saddr {EXEC2} tcp flags & rst == 0"),
            resetting(site.networks["exec2"], f"ip saddr {EXEC1} tcp flags & rst == 0"),
        ):
            before = site.count("bytes_total", path="pool_to_pool")
            transfer(*ends, MEGABYTE)
            transfer(*connect(one, server)[::-1], MEGABYTE)
            assert site.count("bytes_total", path="pool_to_pool") - before > 2 * MEGABYTE


FLOOD = """
import socket, sys
flood = socket.socket(type=socket.SOCK_DGRAM)
while True:
    flood.sendto(bytes(60000), (sys.argv[1], 7080))
"""


def test_one_pods_flood_stops_nothing_else(site):
    def renewal():
        return site.cluster.ask("GET", f"{LEASES}/{site.pool.name}")["spec"]["renewTime"]

    far, before = site.far, site.count("bytes_total", path="pool_to_cluster")
    with (
        far.network.listen(far.address, 7080, SOCK_DGRAM),
        far.network.listen(far.address, 7080) as server,
        subprocess.Popen([*site.one.network.as_root, sys.executable, "-c", FLOOD, far.address]) as flood,
    ):
        try:
            eventually(lambda: site.count("bytes_total", path="pool_to_cluster") > before + 20 * MEGABYTE, "the flood")
            renewed = renewal()
            assert site.pool.kubectl("exec", site.one.name, "--", "echo", "here") == "here\n"
            assert site.pool.kubectl("logs", site.one.name) == "" and site.plugin.call("GET", "/status", [])[0] == 200
            transfer(*connect(site.other, server), 4 * MEGABYTE)
            eventually(lambda: renewal() != renewed, "the Lease's renewal")
            assert flood.poll() is None
        finally:
            flood.kill()


def test_dask_shuffles_between_two_machines_with_its_scheduler_behind_a_service(site):
    scheduler = site.add_service("scheduler", 8786, "far")
    dask = ["python3", "-m", "dask"]
    flags = ["scheduler", "--no-dashboard", f"--host={site.far.address}"]
    server = site.cluster.launch(*dask, *flags, network=site.far.network)
    # Debian finds these by links in /etc, which the image lacks.
    libraries = ":".join(f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/{each}" for each in ("blas", "lapack"))

    def bind_worker(machine):
        container = {
            "name": "main",
            "image": SYSTEM,
            "command": [*dask, "worker", "tcp://scheduler:80", "--nthreads=1", "--no-nanny", "--no-dashboard"],
            "env": [{"name": "LD_LIBRARY_PATH", "value": libraries}],
            "volumeMounts": [{"name": "usr", "mountPath": "/usr", "readOnly": True}],
        }
        return site.bind(machine, "worker", container, volumes=[{"name": "usr", "hostPath": {"path": "/usr"}}])

    workers = [*map(bind_worker, site.machines)]
    try:
        addresses = {worker.running().read()["status"]["podIP"] for worker in workers}
        client = [*site.near.network.as_root, "python3", "-B", HERE / "dask_shuffle.py", f"tcp://{scheduler}:80"]
        done = subprocess.run(client, text=True, capture_output=True, timeout=300)
        assert done.returncode == 0, [done.stderr, *(worker.log() for worker in workers)]
    finally:
        server.kill()
        for worker in workers:
            worker.delete()
    # Each announced its pod's address, with a port that nobody declared, and fetched from the other there.
    sources = json.loads(done.stdout)
    assert {worker.split(":")[1].lstrip("/") for worker in sources} == addresses
    assert all(set(fetched_from) == set(sources) - {worker} for worker, fetched_from in sources.items())
