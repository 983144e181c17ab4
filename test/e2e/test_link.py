"""The link: who gets one, the journal on it, and the commands exec and port-forward, all with pods from /create."""

import contextlib
import json
import socket
import stat
import subprocess
import urllib.request

from link_client import OPEN, Caller, link_section, secret_of
from middlemen import Proxy, ingress
from plugin import DAEMON
from processes import with_word
from specs import await_file, pod_request, sharing, shell
from terminal import Terminal, forwarding
from waiting import eventually, unused_port

NO_MACHINE = {"htcondor-job.vk.io/gpu-model": "none"}


def command(plugin, *words, stdin=b""):
    options = {"cwd": plugin.directory, "env": plugin.env, "input": stdin, "capture_output": True, "timeout": 200}
    return subprocess.run([DAEMON, *words], **options, check=False)


def linked(pod):
    pod.running()
    eventually(lambda: pod.summary().get("link") == "up", "the link")
    return pod


def test_only_a_living_pods_own_secret_opens_its_link(start):
    plugin = start(Link=link_section())
    one, other = (plugin.create(pod_request(shell("true"), annotations=NO_MACHINE)) for _ in range(2))
    secret = secret_of(plugin, one.uid)
    assert [Caller(plugin, *pair).status for pair in ((one.uid, ""), (other.uid, secret), ("x", secret))] == [401] * 3

    second = Caller(plugin, one.uid, secret, attempt=2)
    assert "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in second.answer and second.is_answered()
    assert Caller(plugin, one.uid, secret, attempt=1).status == 409 and second.is_answered()
    again = Caller(plugin, one.uid, secret, attempt=2)
    assert again.is_answered() and not second.is_answered()
    again.send(OPEN, 1, (65536).to_bytes(4))
    assert not again.is_answered()

    last = Caller(plugin, one.uid, secret, attempt=2)
    assert last.is_answered() and plugin.metric("interlink_links_up") == 1
    assert secret not in json.dumps(plugin.pool.queued(one)) + plugin.log() + json.dumps(plugin.get("/pods"))
    one.delete()
    eventually(lambda: not last.is_answered(), "the link to end with the pod")
    assert Caller(plugin, one.uid, secret, attempt=3).status == 401


def test_the_journal_is_live_without_chirp_or_tail_and_resumes_whole(start, own_pool, share):
    pool = own_pool("ENABLE_CHIRP = false\nENABLE_PEEK_JOB = false")
    with contextlib.closing(Proxy()) as proxy:
        plugin = start(pool, remote=True, Link=link_section(Proxy=proxy.url), MaxPodLogSize="8Mi")
        counting = "i=0; until [ -e /share/stop ]; do i=$((i+1)); echo $i; usleep 2000; done; echo last"
        flood = f"{await_file('flood')}; yes | head -c 20000000; echo flooded; sleep 600"
        pod = linked(plugin.create(sharing(share, pod_request(shell(f"{counting}; {flood}")))))
        for disturb in (proxy.cut, lambda: (plugin.crash(), plugin.start()), proxy.cut):
            disturb()
            before = len(pod.log())
            eventually(lambda before=before: len(pod.log()) > before + 500, "more of the log")
        (share / "stop").touch()
        eventually(lambda: pod.log(Tail=1) == "last\n")
        *numbers, _ = pod.log().split()
        assert numbers == [str(number + 1) for number in range(len(numbers))]

        # The runner's own copy is cut several times on the way.
        (share / "flood").touch()
        eventually(lambda: pod.log(Tail=1) == "flooded\n")
        assert set(proxy.targets) == {f"127.0.0.1:{plugin.config['Link']['Port']}"} and len(proxy.targets) >= 4


def test_a_link_passes_an_ingress_and_a_pod_without_one_runs_and_says_why(start, share):
    with ingress(share, unused_port()) as keys:
        plugin = start(Link=link_section(**keys))
        pod = linked(plugin.create(pod_request(shell("sleep 600"))))
        assert command(plugin, "exec", pod.uid, "--", "echo", "through").stdout == b"through\n"
        assert b"reaches the daemon at https://localhost" in command(plugin, "check", "--job").stdout

        plugin.stop()
        plugin.write_config(Link=plugin.config["Link"] | {"CAFile": None})
        plugin.start()
        distrustful = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; echo ran"))))
        eventually(lambda: "is not trusted" in distrustful.summary().get("link", ""), "the reason")
        assert b"no link: the certificate of localhost is not trusted" in command(plugin, "pods").stdout
        assert b"is not trusted" in command(plugin, "exec", distrustful.uid, "--", "true").stderr
        report = command(plugin, "check", "--job")
        assert report.returncode == 1 and b"FAIL  link" in report.stdout and b"ok    runtime" in report.stdout
        (share / "go").touch()
        assert distrustful.output() == "ran\n"
        linked(pod)


def test_the_commands_reach_a_pod_through_the_owners_socket_alone(start):
    plugin, port = start(Link=link_section(), Policy={"HostMode": True}), unused_port()
    server = shell(f"echo page >/tmp/index.html; httpd -f -p {port} -h /tmp", workingDir="/tmp")
    on_the_host = shell("sleep 600", "bare") | {"image": "host"}
    pod = linked(plugin.create(pod_request(server, on_the_host)))
    name = "tests/" + pod.manifest["metadata"]["name"]

    script = 'cat; echo "$0" >&2; pwd; exit 9'
    done = command(plugin, "exec", "-i", name, "--", "sh", "-c", script, "[a, b]", stdin=b"\0\xff")
    assert (done.returncode, done.stdout, done.stderr) == (9, b"\0\xff/tmp\n", b"[a, b]\n")
    pod.running("bare")
    in_the_job = command(plugin, "exec", "-c", "bare", name, "--", "grep", "-r", secret_of(plugin, pod.uid), ".")
    assert in_the_job.stdout == b"" and b"pod\n" in command(plugin, "exec", "-c", "bare", name, "--", "ls").stdout
    assert b'no container "other"' in command(plugin, "exec", "-c", "other", name, "--", "true").stderr

    with contextlib.closing(
        Terminal([DAEMON, "exec", "-it", name, "--", "sh"], (30, 90), cwd=plugin.directory)
    ) as shown:
        shown.expect("/tmp ")
        shown.type("stty size; sleep 600.77\n")
        shown.expect("30 90")
        eventually(lambda: with_word("600.77"))
    eventually(lambda: not with_word("600.77"), "the session's processes to end")

    with forwarding([DAEMON, "port-forward", name, f":{port}"], cwd=plugin.directory) as (local, _):
        assert urllib.request.urlopen(f"http://127.0.0.1:{local}/", timeout=60).read() == b"page\n"
        eventually(lambda: plugin.metric("interlink_sessions") == 0, "the download's session to be closed", 30)
        left_open = socket.create_connection(("127.0.0.1", local))
        eventually(lambda: plugin.metric("interlink_sessions") == 1, "the next session")
    left_open.close()
    with forwarding([DAEMON, "port-forward", name, f":{plugin.port}"], cwd=plugin.directory) as (local, process):
        with socket.create_connection(("127.0.0.1", local)) as refused:
            assert refused.recv(1) == b""
        assert f"cannot connect to the pod's port {plugin.port}: connection refused" in process.stderr.readline()

    assert stat.S_IMODE((plugin.data / "reach.sock").stat().st_mode) == 0o600
    assert plugin.call("GET", "/" + pod.uid, headers={"Upgrade": "interlink.v1"})[0] == 404
    assert 'runs "sh" in main' in plugin.log() and "local user" in plugin.log() and script not in plugin.log()
    plugin.reload(Policy={"Exec": False})
    assert b"Policy.Exec" in command(plugin, "exec", name, "--", "true").stderr
    # After a minute the daemon would close them in any case.
    eventually(lambda: plugin.metric("interlink_sessions") == 0, "all sessions to be closed", 30)
