"""A pod's own network, on a site whose machines are in separate network namespaces."""

import contextlib
import errno
import json
import os
import socket
from socket import SOCK_DGRAM

import pytest
from connections import answering, await_open, caller_seen, read_to_end, reset
from registry import link
from sites import ACCESS_POINT, DOMAIN, EXEC1, EXEC2, EXEC2_IPV6, ROUTER, STORAGE, STORAGE_IPV6, STRICT, Site
from specs import pod_request, shell
from waiting import eventually

NETWORK = "htcondor-job.vk.io/network"
GATEWAY = "169.254.77.1"
EACH_SECOND = {"periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1}


@pytest.fixture(scope="module")
def site(busybox):
    """Its tests leave their pods running, so each has ports of its own."""
    with contextlib.closing(Site(busybox)) as started:
        started.start_daemon(Probes={"DaemonNetworks": ["10.0.0.0/24"]})
        yield started


def sysctls(values):
    return {"sysctls": [{"name": name, "value": value} for name, value in values.items()]}


def test_a_pod_has_its_own_loopback_and_ports_and_cannot_reach_the_machines_loopback(site):
    machine = site.networks["exec1"]
    one, other = map(site.network_of, [site.create_idle("exec1") for _ in range(2)])
    servers = [(each, each.listen("0.0.0.0", 7001)) for each in (one, other)]
    for network, server in servers:
        assert caller_seen(server, network, "127.0.0.1", 7001) == "127.0.0.1"
        assert caller_seen(server, network, EXEC1, 7001) == EXEC1
    assert {machine.error_of_call(host, 7001) for host in ("127.0.0.1", EXEC1)} == {errno.ECONNREFUSED}

    with machine.listen("127.0.0.1", 7002), machine.listen("127.0.0.1", 7002, SOCK_DGRAM):
        for host in ("127.0.0.1", "0.0.0.0", EXEC1, GATEWAY):
            assert one.error_of_call(host, 7002) == errno.ECONNREFUSED
            with one.connect(host, 7002, SOCK_DGRAM) as client, pytest.raises(ConnectionRefusedError):
                client.send(b"anyone?")
                client.recv(1)
    with machine.listen(EXEC1, 7003) as open_to_all:
        assert caller_seen(open_to_all, one, EXEC1, 7003) == EXEC1


def test_the_way_out_is_the_machines_and_behaves_as_a_plain_network(site):
    storage = site.networks["storage"]
    without_ipv6, pod = map(site.network_of, [site.create_idle(machine) for machine in ("exec1", "exec2")])
    assert without_ipv6.error_of_call(STORAGE_IPV6, 80) in (errno.ENETUNREACH, errno.EADDRNOTAVAIL)
    assert pod.error_of_call("203.0.113.1", 80) == site.networks["exec2"].error_of_call("203.0.113.1", 80) != 0

    site.networks["exec2"].configure("echo 0 0 >/proc/sys/net/ipv4/ping_group_range")
    pings = ((STORAGE, socket.IPPROTO_ICMP, 8, 0), (STORAGE_IPV6, socket.IPPROTO_ICMPV6, 128, 129))
    for host, protocol, request_type, reply_type in pings:
        with pod.open_socket(host, SOCK_DGRAM, protocol) as ping:
            ping.sendto(bytes([request_type]) + bytes(7) + b"echo", (host, 0))
            reply, sender = ping.recvfrom(100)
            assert (reply[0], reply[8:], sender[0]) == (reply_type, b"echo", host)

    for host, machine in ((STORAGE, EXEC2), (STORAGE_IPV6, EXEC2_IPV6)):
        assert pod.error_of_call(host, 80) == errno.ECONNREFUSED
        with storage.listen(host, 80, SOCK_DGRAM) as server:
            assert caller_seen(server, pod, host, 80) == machine
        with storage.listen(host, 80) as server:
            assert caller_seen(server, pod, host, 80) == machine
            for order in (1, -1):
                near, far = (pod.connect(host, 80), server.accept()[0])[::order]
                near.sendall(b"question")
                near.shutdown(socket.SHUT_WR)
                assert read_to_end(far) == b"question"
                far.sendall(b"answer")
                far.close()
                assert read_to_end(near) == b"answer"

                near, far = (pod.connect(host, 80), server.accept()[0])[::order]
                reset(near)
                with pytest.raises(ConnectionResetError):
                    read_to_end(far)


def test_what_a_pod_wrote_just_before_its_end_arrives(site):
    """With -e, nc becomes the command, which does not wait for its output to be read."""
    with site.networks["storage"].listen(STORAGE, 7010) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        pod = site.create("exec1", shell(f"exec nc {STORAGE} 7010 -e seq 100000"))
        connection, _ = server.accept()
    assert pod.output() == ""
    expected = "".join(f"{number + 1}\n" for number in range(100000)).encode()
    received = read_to_end(connection)
    assert len(received) == len(expected) and received == expected


def test_names_resolve_as_on_the_machine_and_as_the_pod_asks(site):
    script = """cat /etc/resolv.conf
        echo | busybox nc storage 7020
        echo | RES_OPTIONS=use-vc busybox nc storage 7020"""
    containers = shell(script), shell(script, "bare", image="host")
    added = {"nameservers": [ROUTER], "searches": ["more.test"], "options": [{"name": "ndots", "value": "3"}]}
    with answering(site.networks["storage"].listen(STORAGE, 7020), lambda _: b"found\n"):
        local, distant = site.create("exec1", *containers), site.create("exec2", *containers, dnsConfig=added)
        alone = site.create(
            "exec1", shell(script), dnsPolicy="None", dnsConfig={"nameservers": [STORAGE], "searches": [DOMAIN]}
        )
        on_the_machine = site.create("exec1", shell(script), hostNetwork=True)
        found = "found\n" * 2
        for name in ("main", "bare"):
            assert local.output(name) == f"search {DOMAIN}\nnameserver {GATEWAY}\noptions edns0\n{found}"
            servers = f"nameserver {STORAGE}\nnameserver {ROUTER}\n"
            assert distant.output(name) == f"search {DOMAIN} more.test\n{servers}options ndots:3\n{found}"
        assert alone.output() == f"search {DOMAIN}\nnameserver {STORAGE}\n{found}"
        assert on_the_machine.output() == f"search {DOMAIN}\nnameserver 127.0.0.53\noptions edns0\n{found}"

    for protocol in ("udp", "tcp"):
        assert (f"storage.{DOMAIN}", protocol, "127.0.0.1") in site.local_resolver.questions
        assert {(f"storage.{DOMAIN}", protocol, each) for each in (EXEC1, EXEC2)} <= set(site.name_server.questions)
    assert GATEWAY not in site.hosts["exec1"].run(["cat", "/etc/resolv.conf"]).stdout


def test_only_declared_ports_are_open_on_the_machine_and_show_their_callers(site):
    site.networks["exec2"].configure("ip address add 10.0.0.103/24 dev eth0")
    ports = [
        {"containerPort": 7030},
        {"containerPort": 7030, "protocol": "UDP"},
        {"containerPort": 80, "hostPort": 7031},
        {"containerPort": 7032, "hostPort": 7033, "hostIP": "10.0.0.103"},
        {"containerPort": 81},
    ]
    created = site.create_idle("exec2", main={"ports": ports})
    neighbour = site.network_of(site.create_idle("exec2"))
    pod, storage = site.network_of(created), site.networks["storage"]
    assert storage.error_of_call(EXEC2, 7030) == errno.ECONNREFUSED
    (notice,) = created.summary()["notices"]
    assert notice.startswith("port 81/TCP") and "give it a hostPort" in notice

    plain, moved, narrowed, _undeclared = (pod.listen("0.0.0.0", port) for port in (7030, 80, 7032, 7034))
    over_ipv6 = pod.open_socket("::")
    over_ipv6.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    over_ipv6.bind(("::", 7030))
    over_ipv6.listen()
    for server, host, port, caller in (
        (plain, EXEC2, 7030, STORAGE),
        (over_ipv6, EXEC2_IPV6, 7030, STORAGE_IPV6),
        (moved, EXEC2, 7031, STORAGE),
        (narrowed, "10.0.0.103", 7033, STORAGE),
    ):
        await_open(storage, host, port, server)
        assert caller_seen(server, storage, host, port) == caller
    assert caller_seen(pod.listen("0.0.0.0", 7030, SOCK_DGRAM), storage, EXEC2, 7030) == STORAGE
    assert caller_seen(plain, neighbour, EXEC2, 7030) == EXEC2
    assert caller_seen(plain, site.networks["exec2"], "127.0.0.1", 7030) == GATEWAY
    assert {storage.error_of_call(EXEC2, port) for port in (80, 7032, 7033, 7034)} == {errno.ECONNREFUSED}


def test_the_daemon_probes_declared_ports_and_the_runner_all_others(site):
    def probed(port):
        return {"readinessProbe": {"httpGet": {"port": port}, **EACH_SECOND}}

    hooked = {"lifecycle": {"preStop": {"httpGet": {"port": 7041, "path": "/bye"}}}}
    undeclared = shell("sleep 600", "undeclared", **probed(7041), **hooked)
    created = site.create_idle("exec1", undeclared, main={"ports": [{"containerPort": 7040}], **probed(7040)})
    pod, status = site.network_of(created), [200]

    def answer(_request):
        return f"HTTP/1.0 {status[0]} Status\r\n\r\n".encode()

    def await_failures(words):
        found = {}

        def have_failed():
            found.update({each["name"]: each for each in created.summary()["containers"]})
            return all(words in (each["lastProbeFailure"] or "") and not each["ready"] for each in found.values())

        eventually(have_failed, words, seen=found)
        return [each["probedBy"] for each in found.values()]

    with answering(site.networks["exec1"].listen("0.0.0.0", 7041), answer) as strangers_requests:
        assert await_failures("refused") == ["daemon", "runner"]
        with (
            answering(pod.listen("0.0.0.0", 7040), answer) as from_outside,
            answering(pod.listen("127.0.0.1", 7041), answer) as from_inside,
        ):
            eventually(lambda: all(each["ready"] for each in created.containers().values()), "both to be ready")
            status[0] = 503
            await_failures("503")
            created.delete()
            eventually(lambda: any(request.startswith(b"GET /bye ") for _, request in from_inside), "the hook")
    assert {caller for caller, _ in from_outside} == {ACCESS_POINT} and not strangers_requests


def test_a_machine_that_forbids_the_namespace_runs_only_pods_that_do_not_insist(site):
    insisting = site.create("strict", shell("true"), annotations={NETWORK: "own"})
    content = site.create("strict", shell("ip -o -4 address show eth0"))
    assert f"{STRICT}/24" in content.output()
    assert content.summary()["notices"][0].startswith("the pod is on its machine's network: ")
    waiting = insisting.when(lambda main: "went back" in json.dumps(main) or "terminated" in main["state"])
    assert "can have no network of its own" in waiting["state"]["waiting"]["message"]
    insisting.delete()


def test_the_machines_network_is_given_by_each_means_unless_the_policy_forbids_it(start):
    def is_on_the_machines(pod):
        return pod.output().strip() == os.readlink("/proc/self/ns/net")

    look = shell("readlink /proc/self/ns/net")
    asking = [pod_request(look, hostNetwork=True), pod_request(look, annotations={NETWORK: "host"})]
    plugin, by_default = start(), start(Network={"Default": "host"})
    sharing = [*map(plugin.create, asking), by_default.create(pod_request(look))]
    apart = [plugin.create(pod_request(look)), by_default.create(pod_request(look, annotations={NETWORK: "own"}))]
    assert all(map(is_on_the_machines, sharing)) and not any(map(is_on_the_machines, apart))

    plugin.reload(Policy={"HostNetwork": False})
    for body in (pod_request(look, hostNetwork=True), pod_request(look, annotations={NETWORK: "host"})):
        code, message = plugin.refusal(body)
        assert code == 403 and "Policy.HostNetwork" in message


def test_safe_sysctls_are_set_and_others_refused(plugin):
    wanted = {
        "kernel.shm_rmid_forced": "1",
        "net.ipv4.ip_local_port_range": "20000 21000",
        "net.ipv4.ip_unprivileged_port_start": "90",
        "net.ipv4.tcp_keepalive_time": "77",
        "net.ipv4.tcp_syncookies": "0",
    }
    paths = " ".join("/proc/sys/" + name.replace(".", "/") for name in wanted)
    for_all_groups = {"net.ipv4.ping_group_range": "0 2147483647"}
    main = shell(f"cat {paths}; cat /proc/sys/net/ipv4/ping_group_range", securityContext={"runAsUser": 0})
    pod = plugin.create(pod_request(main, securityContext=sysctls(wanted | for_all_groups)))
    by_default = plugin.create(pod_request(shell("httpd -p 80 && echo bound", securityContext={"runAsUser": 1000})))
    *values, lowest_group, _highest_group = pod.output().split()
    assert (values, lowest_group) == (" ".join(wanted.values()).split(), "0")
    assert by_default.output() == "bound\n"

    code, message = plugin.refusal(pod_request(main, securityContext=sysctls({"net.core.somaxconn": "9"})))
    assert code == 400 and 'forbidden sysctl: "net.core.somaxconn" not allowlisted' in message


def test_a_pods_containers_share_one_ipc_namespace_and_get_a_resolver_in_any_image(plugin, registry):
    image = registry().push({"etc/resolv.conf": link("../run/systemd/resolve/stub-resolv.conf")})
    script = "readlink /proc/self/ns/ipc; cat /etc/resolv.conf"
    resolver = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.53"]}}
    # It goes on running, since Linux gives the number of a namespace that has gone to the next.
    other = plugin.create(pod_request(shell(f"{script}; sleep 600")))
    other.running()
    pod = plugin.create(pod_request(shell(script), shell(script, "linked", image=image), **resolver))
    namespace, *resolv_conf = pod.output().splitlines()
    assert pod.output("linked") == pod.output() and resolv_conf == ["nameserver 192.0.2.53"]
    assert namespace not in (eventually(other.log).split()[0], os.readlink("/proc/self/ns/ipc"))
