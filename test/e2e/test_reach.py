"""kubectl exec, attach, cp and port-forward, usage, and volumes that change, with the daemon as a node."""

import contextlib
import json
import os
import socket
import subprocess
import urllib.request

from direct_node import call_port
from processes import with_word
from specs import shell
from terminal import Terminal, forwarding
from waiting import eventually, unused_port


def forwarding_to(node, pod, *ports):
    command = node.command("port-forward", "--address=127.0.0.1", pod.name, *ports)
    return forwarding(command, env=node.cluster.env)


def test_exec_is_as_on_any_node(direct, share):
    node = direct(linked=True)
    main = shell("sleep 600", workingDir="/bin", env=[{"name": "WHO", "value": "main"}])
    main["securityContext"] = {"runAsUser": 1234}
    first = {"annotations": {"htcondor-job.vk.io/process-one": "side"}}
    pod = node.create(main, shell("sleep 600", "side"), metadata=first)
    pod.when(lambda status: [each["ready"] for each in status.get("containerStatuses", [])] == [True, True])

    def run(script, *options, stdin=None):
        done = node.run("exec", "-q", *options, pod.name, "--", "sh", "-c", script, stdin=stdin)
        return done.returncode, done.stdout, done.stderr

    assert run("echo $WHO $(id -u) $PWD; cat") == (0, "main 1234 /bin\n", "")
    assert run("wc -c; echo e >&2; exit 3", "-i", stdin="x" * 3000000)[:2] == (3, "3000000\n")
    assert run("echo ${WHO-none}; cat /proc/1/comm", "-c", "side")[1] in ("none\nsleep\n", "none\nsh\n")
    assert '"nothing" was not found on PATH' in node.run("exec", pod.name, "--", "nothing").stderr
    for container in ("main", "side"):
        assert run("sleep 600.31 & setsid sleep 600.32 & usleep 300000; echo left", "-c", container)[1] == "left\n"

    (share / "sent").write_bytes(os.urandom(8 << 20))
    node.kubectl("cp", share / "sent", f"{pod.name}:/tmp/copy")
    node.kubectl("cp", f"{pod.name}:/tmp/copy", share / "back")
    assert (share / "back").read_bytes() == (share / "sent").read_bytes()
    # What the earlier sessions left in the background lives on.
    assert len(with_word("600.31")) == len(with_word("600.32")) == 2

    # A stalled session holds up no other. Only with SPDY all the way does the API server let one with unread input go.
    with open("/dev/zero") as endless:
        for options, uses_websocket in (((), "true"), (("-i",), "false")):
            words = node.command("exec", "-q", *options, pod.name, "--", "yes", "600.33")
            env = node.cluster.env | {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": uses_websocket}
            with subprocess.Popen(words, env=env, stdin=endless, stdout=subprocess.PIPE) as stalled:
                assert stalled.stdout.readline() == b"600.33\n"
                assert run("echo beside")[1] == "beside\n"
                stalled.kill()
            eventually(lambda: not with_word("600.33"), "the abandoned session to end")

    shell_command = node.command("exec", "-it", pod.name, "--", "sh")
    with contextlib.closing(Terminal(shell_command, (30, 90), env=node.cluster.env)) as shown:
        shown.expect("/bin ")
        shown.type("tty; while sleep 0.1; do stty size; done\n")
        shown.expect("30 90")
        shown.resize((41, 101))
        shown.expect("41 101")
        assert "/dev/pts/" in shown.screen
        shown.type("\x03")
        eventually(lambda: shown.process.poll() is not None or shown.type("exit 5\n"), "the shell to end")
        assert shown.process.returncode == 5

    assert f'({node.name}/{pod.name}): "api-server" runs "sh" in side' in node.plugin.log()
    node.plugin.reload(Policy={"Exec": False, "PortForward": False})
    assert "Policy.Exec" in run("true")[2]
    assert "Policy.PortForward" in node.run("port-forward", pod.name, ":80").stderr


def test_attach_joins_the_containers_own_input_and_terminal(direct):
    node = direct(linked=True, remote=True)
    piped = node.create(shell("tr a-z A-Z; echo done", stdin=True, stdinOnce=True))
    typed = node.create(shell("cd /bin; exec sh", stdin=True, tty=True))

    assert node.kubectl("attach", "-q", "-i", piped.running().name, stdin="quiet\n") == "QUIET\ndone\n"
    assert piped.output() == "QUIET\ndone\n"
    attaching = node.command("attach", "-it", typed.running().name)
    for word in ("first", "second"):
        with contextlib.closing(Terminal(attaching, env=node.cluster.env)) as shown:
            eventually(
                lambda word=word, shown=shown: shown.type(f"echo $TERM-{word}\n") or shown.shows(f"xterm-{word}")
            )
    assert "xterm-second" in typed.log()


def test_port_forward_reaches_the_pods_own_listeners_and_no_others(direct, share):
    node, web, echo = direct(linked=True), unused_port(), unused_port()
    (share / "large").write_bytes(os.urandom(8 << 20))
    servers = f"nc -ll -p {echo} -e wc -c & httpd -f -p 127.0.0.1:{web} -h /share"
    probe = {"exec": {"command": ["sh", "-c", f"test $(netstat -ltn | grep -cE ':({web}|{echo}) ') = 2"]}}
    private = {"annotations": {"htcondor-job.vk.io/network": "private"}}
    networks = ({}, {"hostNetwork": True}, {"metadata": private})
    pods = [node.create(shell(servers, readinessProbe=probe | {"periodSeconds": 1}), **each) for each in networks]
    stranger = node.create(shell("sleep 600"), hostNetwork=True)

    for pod in pods:
        pod.when(lambda status: any(each["ready"] for each in status.get("containerStatuses", [])))
        with forwarding_to(node, pod, f":{web}") as (port, _):
            download = urllib.request.urlopen(f"http://127.0.0.1:{port}/large", timeout=60)
            assert download.read() == (share / "large").read_bytes()
        with forwarding_to(node, pod, f":{echo}") as (port, _), socket.create_connection(("127.0.0.1", port)) as peer:
            peer.sendall(bytes(3000000))
            peer.shutdown(socket.SHUT_WR)
            assert peer.makefile().read() == "3000000\n"

    with forwarding_to(node, stranger.running(), f":{web}") as (port, process):
        with socket.create_connection(("127.0.0.1", port)) as peer, contextlib.suppress(ConnectionResetError):
            peer.sendall(b"GET /large HTTP/1.0\r\n\r\n")
            assert peer.recv(1) == b""
        assert f"no process of the pod listens on port {web}" in process.stderr.read()
    eventually(lambda: node.plugin.metric("interlink_sessions") == 0, "all connections to be closed")


def test_usage_is_real(direct):
    node = direct(linked=True)
    busy = shell("dd if=/dev/zero of=/dev/null bs=50M")
    pod = node.create(busy, shell("sleep 600", "idle")).running()

    def read(path):
        return call_port(node, "/" + path, node.cluster.token)[1]

    def samples():
        lines = [line.split() for line in read("metrics/resource").splitlines() if not line.startswith("#")]
        return {line[0]: float(line[1]) for line in lines}

    def series(name, container):
        return f'container_{name}{{container="{container}",namespace="{node.name}",pod="{pod.name}"}}'

    cpu, memory = "cpu_usage_seconds_total", "memory_working_set_bytes"
    found = eventually(
        lambda: (now := samples()).get(series(cpu, "main"), 0) > 1 and series(cpu, "idle") in now and now
    )
    assert 50 << 20 < found[series(memory, "main")] < 55 << 20 and 0 < found[series(memory, "idle")] < 2 << 20
    assert found[series(cpu, "idle")] < 0.5 and found[f"node_{cpu}"] >= found[series(cpu, "main")]

    (listed,) = json.loads(read("stats/summary"))["pods"]
    assert listed["podRef"]["uid"] == pod.uid and listed["memory"]["workingSetBytes"] > 50 << 20
    assert 0 < listed["containers"][0]["cpu"]["usageNanoCores"] < 1.2e9

    labels = f'container="main",image="{busy["image"]}",namespace="{node.name}",pod="{pod.name}"'
    (line,) = (each for each in read("metrics/cadvisor").splitlines() if f"{memory}{{{labels}}}" in each)
    assert 50 << 20 < int(line.split()[1]) < 55 << 20


def test_edits_reach_a_running_pod_at_one_stroke(direct):
    node = direct(linked=True)
    node.put("configmaps", "c", data={"kept": "1", "dropped": "1"})
    node.put("secrets", "s", stringData={"key": "old"})
    labels = {"path": "deep/labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    volumes = [
        {"name": "c", "configMap": {"name": "c"}},
        {"name": "s", "secret": {"secretName": "s", "defaultMode": 0o440}},
        {"name": "d", "downwardAPI": {"items": [labels]}},
        {"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "token", "audience": "vault"}}]}},
    ]
    mounts = [{"name": each["name"], "mountPath": "/" + each["name"]} for each in volumes]
    mounts.append({"name": "c", "mountPath": "/etc/pinned", "subPath": "kept"})
    main = shell("cp /t/token /tmp/first; trap '' TERM; sleep 600", volumeMounts=mounts)
    pod = node.create(main, volumes=volumes, terminationGracePeriodSeconds=300).running()

    def inside(script):
        return node.run("exec", pod.name, "--", "sh", "-c", script).stdout

    eventually(lambda: inside("cmp -s /tmp/first /t/token || echo renewed") == "renewed\n")
    node.put("configmaps", "c", data={"kept": "2", "added": "2"})
    node.put("secrets", "s", stringData={"key": "new"})
    node.kubectl("label", "pod", pod.name, "tier=gold")
    eventually(lambda: inside("cat /c/* /s/key /d/deep/labels /etc/pinned") == '22newtier="gold"1')
    assert inside("ls /c | xargs; readlink /c/kept; ls -A /c | wc -l") == "added kept\n..data/kept\n4\n"
    assert inside("stat -Lc %a /s/key; touch /c/x || echo read-only") == "440\nread-only\n"

    node.kubectl("delete", "configmap", "c")
    assert 'volume "c" keeps its files' in pod.event("FailedMount")["message"] and inside("cat /c/kept") == "2"

    # Only the link can bring a second delete's shorter grace period.
    pod.delete()
    pod.event("Killing")
    eventually(lambda: [job["JobStatus"] for job in node.plugin.pool.queued(pod)] == [3])
    pod.delete(gracePeriodSeconds=1)
    pod.await_removal()
