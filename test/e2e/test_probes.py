"""Each kind of probe, in each place where it can run. test_network.py has those of a pod with a network of its own."""

import pytest
from specs import await_file, captured, pod_request, sharing, shell
from targets import health_server, relay, self_signed, web_server
from waiting import eventually, unused_port

EACH_SECOND = {"periodSeconds": 1, "timeoutSeconds": 10}
NETWORKS = {"daemon": {}, "runner": {"DaemonNetworks": []}}


@pytest.mark.parametrize("place", NETWORKS)
def test_every_network_probe_follows_its_target(start, tmp_path, share, place):
    healthy, door = set(), unused_port()

    def answer(path):
        return (302, {"Location": "../ok?x=1"}) if path == "/a/moved" else (200 if healthy else 503, {})

    with (
        web_server(answer) as (plain, requests),
        web_server(answer, self_signed(tmp_path / "pem")) as (secure, _),
        health_server(healthy) as health,
    ):
        (plain, to_plain), (secure, to_secure), (health, to_health) = map(relay, (plain, secure, health))
        opens = f"{await_file('open')}; httpd -f -p {door} & {await_file('shut')}; kill $!; sleep 600"
        scripts = {"http": to_plain, "https": to_secure, "tcp": opens, "grpc": to_health}
        headers = [{"name": "X-Probe", "value": "yes"}, {"name": "Host", "value": "example.test"}]
        actions = {
            "http": {"httpGet": {"path": "/a/moved", "port": plain, "httpHeaders": headers}},
            "https": {"httpGet": {"port": secure, "scheme": "HTTPS"}},
            "tcp": {"tcpSocket": {"port": door}},
            "grpc": {"grpc": {"port": health, "service": "db"}},
        }
        containers = [
            shell(scripts[name], name, readinessProbe={**action, **EACH_SECOND, "failureThreshold": 1})
            for name, action in actions.items()
        ]
        pod = start(Probes=NETWORKS[place]).create(sharing(share, pod_request(*containers, hostNetwork=True)))

        def fail_as_their_targets_do():
            failures = zip(pod.summary()["containers"], ("503", "503", "refused", "not SERVING"), strict=True)
            return all(words in (each["lastProbeFailure"] or "") for each, words in failures)

        eventually(fail_as_their_targets_do)
        found = pod.summary()["containers"]
        assert [(each["probedBy"], each["ready"], each["started"]) for each in found] == [(place, False, True)] * 4
        healthy.add("db")
        (share / "open").touch()
        eventually(lambda: all(each["ready"] for each in pod.containers().values()), "all to be ready")
        healthy.clear()
        (share / "shut").touch()
        eventually(lambda: not any(each["ready"] for each in pod.containers().values()), "none to be ready")
    path, sent = requests[1]
    assert (path, sent["X-Probe"], sent["Host"]) == ("/ok?x=1", "yes", "example.test")
    assert sent["User-Agent"].startswith("kube-probe/")


@pytest.mark.parametrize(("place", "remote"), [("daemon", False), ("runner", False), ("daemon", True)])
def test_the_startup_probe_holds_the_others_and_gates_again_after_a_restart(start, place, remote):
    passing = {"/live", "/ready"}
    with web_server(lambda path: (200 if path in passing else 500, {})) as (target, requests):
        port, serving = relay(target)
        probes = {
            f"{kind}Probe": {"httpGet": {"path": path, "port": port}, "failureThreshold": failures, **EACH_SECOND}
            for kind, path, failures in (("startup", "/up", 600), ("readiness", "/ready", 1), ("liveness", "/live", 2))
        }
        plugin = start(remote=remote, Probes=NETWORKS[place])
        pod = plugin.create(pod_request(shell(serving, **probes), restartPolicy="OnFailure", hostNetwork=True))
        pod.running()
        eventually(lambda: len(requests) >= 3)
        assert {path for path, _ in requests} == {"/up"} and not pod.running()["started"]
        passing.add("/up")
        pod.when(lambda main: main["started"] and main["ready"])

        # A new daemon must not take the container for one that has yet to start.
        passing.remove("/up")
        assert plugin.stop() == 0
        requests.clear()
        plugin.start()
        eventually(lambda: [path for path, _ in requests].count("/live") >= 2)
        assert "/up" not in [path for path, _ in requests] and pod.running()["restartCount"] == 0

        passing.remove("/live")
        again = pod.when(lambda main: main["restartCount"] == 1 and "running" in main["state"])
        killed = again["lastState"]["terminated"]
        assert killed["exitCode"] == 143 and "liveness" in killed["message"] and "500" in killed["message"]
        assert not again["started"] and not again["ready"]
        pod.delete()
        eventually(lambda: not plugin.pool.queued(pod))


@pytest.mark.parametrize("place", NETWORKS)
def test_no_probe_or_hook_reaches_a_listener_outside_the_pod(start, place):
    with web_server(lambda path: (200, {})) as (port, requests):
        actions = {
            "http": {"httpGet": {"port": port}},
            "named": {"httpGet": {"port": port, "host": "localhost"}},
            "tcp": {"tcpSocket": {"port": port}},
        }
        probed = [shell("sleep 600", name, readinessProbe=action | EACH_SECOND) for name, action in actions.items()]
        hooked = shell("sleep 600", "hooked", lifecycle={"postStart": actions["http"]})
        pod = start(Probes=NETWORKS[place]).create(pod_request(*probed, hooked, hostNetwork=True))
        assert "outside the pod" in pod.end("hooked")["message"]
        eventually(lambda: all(each["lastProbeFailure"] for each in pod.summary()["containers"][:3]), "failures")
        found = pod.summary()["containers"][:3]
    assert [each["probedBy"] for each in found] == [place, "runner", place] and not requests
    assert all("outside the pod" in each["lastProbeFailure"] and not each["ready"] for each in found)


def test_a_probe_reaches_a_server_that_cannot_be_looked_into(plugin):
    """The kernel hides the descriptors of a program that its user may execute and not read."""
    port = unused_port()
    script = f"cp /bin/busybox /tmp/httpd; chmod 111 /tmp/httpd; exec /tmp/httpd -f -p {port}"
    main = shell(script, readinessProbe={"tcpSocket": {"port": port}, **EACH_SECOND})
    plugin.create(pod_request(main, hostNetwork=True)).when(lambda main: main["ready"])


def test_an_exec_probe_sees_the_containers_files_and_variables(plugin):
    probe = {
        "exec": {"command": ["sh", "-c", 'test -e "$FLAG" && test $(WORD) = w && touch /tmp/probed']},
        **EACH_SECOND,
    }
    env = [{"name": "FLAG", "value": "/tmp/flag"}, {"name": "WORD", "value": "w"}]
    main = shell(
        "touch $FLAG; until test -e /tmp/probed; do sleep 0.1; done",
        startupProbe={**probe, "failureThreshold": 60},
        env=env,
    )
    assert plugin.create(pod_request(main)).output() == ""


def test_a_failed_startup_probe_kills_and_a_polite_exit_is_still_a_failure(plugin):
    probe = {"exec": {"command": ["sh", "-c", "echo no database; exit 3"]}, "failureThreshold": 2, **EACH_SECOND}
    end = plugin.create(pod_request(shell("trap 'exit 0' TERM; sleep 600 & wait", startupProbe=probe))).end()
    assert end["exitCode"] == 143 and "startup probe" in end["message"] and "no database" in end["message"]


def test_an_exec_probe_that_times_out_leaves_no_process(plugin):
    probe = {"exec": {"command": ["sh", "-c", "echo >> /tmp/tries; sleep 777; true"]}, "periodSeconds": 1}
    script = (
        "until [ `cat /tmp/tries 2>&- | wc -l` -ge 4 ]; do sleep 0.2; done; ps -o args | grep -c '^sleep 777'; true"
    )
    pod = plugin.create(pod_request(shell(script, readinessProbe=probe)))
    assert int(pod.output()) <= 1 and "timed out" in pod.summary()["containers"][0]["lastProbeFailure"]


def test_probes_can_be_switched_off(start, share):
    never = {"exec": {"command": ["false"]}, "failureThreshold": 1, **EACH_SECOND}
    main = shell(f"sleep 3; {await_file('go')}", startupProbe=never, readinessProbe=never)
    pod = start(EnableProbes=False).create(sharing(share, pod_request(main)))
    assert pod.running()["ready"]
    (share / "go").touch()
    assert pod.output() == ""


def test_a_container_can_be_reported_as_waiting_until_it_is_first_ready(start, share):
    probe = {"exec": {"command": ["test", "-e", "/share/ready"]}, "failureThreshold": 1, **EACH_SECOND}
    pod = start(Probes={"ReportWaitingUntilReady": True}).create(
        sharing(share, pod_request(shell("sleep 600", readinessProbe=probe)))
    )
    pod.waiting("NotYetReady")
    (share / "ready").touch()
    assert pod.running()["ready"]
    (share / "ready").unlink()
    assert "running" in pod.when(lambda main: not main["ready"])["state"]


def test_private_networks_let_pods_share_a_port(plugin):
    bodies = [captured("probes"), captured("probes")]
    for body in bodies:
        body["pod"]["metadata"]["annotations"]["htcondor-job.vk.io/network"] = "private"
    for pod in [plugin.create(body) for body in bodies]:
        assert pod.when(lambda main: main["ready"])["restartCount"] == 0


def test_the_containers_of_a_private_network_reach_each_other_and_nothing_else(plugin):
    port = unused_port()
    with web_server(lambda path: (200, {})) as (outside, requests):
        server = shell(
            f"echo hi > /tmp/f; httpd -f -p 127.0.0.1:{port} -h /tmp",
            "server",
            restartPolicy="Always",
            startupProbe={"tcpSocket": {"port": port}, "failureThreshold": 60, **EACH_SECOND},
        )
        client = shell(f"wget -qO- 127.0.0.1:{port}/f && ! wget -qO- 127.0.0.1:{outside} 2>&-")
        pod = plugin.create(
            pod_request(client, initContainers=[server], annotations={"htcondor-job.vk.io/network": "private"})
        )
        assert pod.output() == "hi\n" and not requests
