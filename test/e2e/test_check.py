"""`check` fails where the daemon would not start or run, and both name the cause."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import time

import pytest
from condor import TOKENS, Pool, wrap_tool
from direct_node import DirectNode
from link_client import link_section
from plugin import DAEMON
from specs import pod_request, shell
from waiting import eventually, unused_port

IDLE = {"requests": {"cpu": "999"}}
# Runs a command with the directory $0 as /etc/default, as the same user.
WITH_OWN_DEFAULTS = (
    f'mount --bind "$0" /etc/default; exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"'
)


def check(plugin, *flags, wrapper=(), cwd=None):
    """Its exit code and its report."""
    options = {"cwd": cwd or plugin.directory, "env": plugin.env, "text": True, "capture_output": True, "timeout": 120}
    done = subprocess.run([*wrapper, DAEMON, "check", *flags], **options)
    return done.returncode, done.stdout


def failure(plugin, subject, *flags, **options):
    """The first line of the row that fails."""
    code, report = check(plugin, *flags, **options)
    rows = [line[19:] for line in report.splitlines() if line.startswith(f"FAIL  {subject} ")]
    assert code == 1 and rows, report
    return rows[0]


def start_failure(plugin):
    """What stops the daemon, once `check` has said the same."""
    foretold = failure(plugin, "start")
    plugin.launch()
    assert plugin.process.wait(60) == 1 and plugin.log().endswith(f"error: {foretold}\n")
    return foretold


def files_below(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def token_pool():
    with contextlib.closing(Pool(TOKENS)) as pool:
        yield pool


def test_check_foretells_what_stops_a_start(start, taken_port, tmp_path):
    plugin = start(launch=False, Socket=str(tmp_path / "missing/s"))
    assert start_failure(plugin).startswith("Socket: ")
    plugin.write_config(Socket=None, SidecarPort=taken_port)
    assert "in use" in start_failure(plugin)
    plugin.write_config(SidecarPort=plugin.port, Link={"Address": "127.0.0.1", "Port": taken_port})
    assert start_failure(plugin).startswith("Link: ")

    plugin.write_config(Link=link_section())
    for name in ("link.json", "access-points.json", "instance.json"):
        (plugin.data / name).write_text('{"version": 99}')
        assert str(plugin.data / name) in start_failure(plugin)
    (plugin.data / "lock").chmod(0o400)
    assert f"{plugin.data}/lock: Permission denied" in failure(plugin, "start")


def test_check_beside_a_daemon_passes_and_changes_nothing(start, taken_port, pool):
    plugin = start(Link=link_section())
    pod = plugin.create(pod_request(shell("true", resources=IDLE)))
    code, report = check(plugin)
    assert code == 0 and "a daemon runs" in report, report
    assert "without --collector-host and --schedd-host" in failure(plugin, "start", *pool.remote_flags())
    link = plugin.config["Link"]
    for port in (taken_port, plugin.port):
        plugin.write_config(Link=link | {"Port": port})
        assert "in use" in failure(plugin, "start")
    assert plugin.ping()["status"] == "ok" and plugin.stop() == 0

    plugin.write_config(Link=link, Socket=str(plugin.data / "s"))
    before = files_below(plugin.data)
    assert check(plugin)[0] == 0
    assert files_below(plugin.data) == before and not (plugin.data / "s").exists() and len(pool.queued(pod)) == 1
    plugin.launch()
    eventually((plugin.data / "s").exists, "the socket")
    assert check(plugin)[0] == 0
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(plugin.data / "s"))


def test_check_of_a_node_tries_its_port_and_its_credential_and_registers_nothing(start, kubernetes, share, taken_port):
    node = DirectNode(kubernetes, share)
    plugin = start(launch=False, **node.configured())
    code, report = check(plugin)
    assert code == 0 and "warn  kubernetes" in report, report
    assert kubernetes.call("GET", f"/api/v1/nodes/{node.name}")[0] == 404

    node.token_file.write_text(node.token("node", expirationSeconds=600))
    assert "cannot renew" in failure(plugin, "kubernetes")
    holder = {"metadata": {"name": "holder"}, "spec": {"serviceAccountName": "node", "containers": [shell("true")]}}
    holder["spec"]["schedulerName"] = "none"
    kubernetes.ask("POST", f"{node.path}/pods", holder)
    bound = {"apiVersion": "v1", "kind": "Pod", "name": "holder"}
    node.token_file.write_text(node.token("node", expirationSeconds=600, boundObjectRef=bound))
    code, report = check(plugin)
    assert code == 0 and "cannot renew" not in report, report

    brief, version = node.token("node", expirationSeconds=600), "client.authentication.k8s.io/v1beta1"
    printed = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": brief}})
    account = {"version": 1, "namespace": node.name, "serviceAccount": "node"}
    renewing = {"token": brief, "extensions": [{"name": "htcondor-job.vk.io/renewal", "extension": account}]}
    (kubeconfig := share / "own/kubeconfig").parent.mkdir()
    plugin.write_config(**node.configured(Kubernetes={"Kubeconfig": str(kubeconfig), "NodeCertificate": False}))
    for user in ({"exec": {"apiVersion": version, "command": "echo", "args": [printed]}}, renewing):
        kubernetes.write_kubeconfig(kubeconfig, user)
        written = kubeconfig.read_text()
        code, report = check(plugin)
        assert code == 0 and "cannot renew" not in report and kubeconfig.read_text() == written, report
    kubeconfig.parent.chmod(0o500)
    assert "cannot renew" in failure(plugin, "kubernetes")
    kubeconfig.parent.chmod(0o700)

    plugin.write_config(**node.configured(Kubernetes={"CertFile": "lost.crt", "KeyFile": "lost.key"}))
    assert start_failure(plugin).startswith("Kubernetes.CertFile: ")
    plugin.write_config(**node.configured(Node={"KubeletPort": taken_port}))
    assert "Node.KubeletPort" in start_failure(plugin)


def test_check_takes_the_flags_and_the_socket_of_the_service(start, tmp_path, taken_port):
    plugin = start(launch=False, SidecarPort=taken_port)
    (defaults := tmp_path / "default").mkdir()
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", WITH_OWN_DEFAULTS, defaults]
    options = {"wrapper": wrapper, "cwd": tmp_path}

    def install(flags, listener=f"127.0.0.1:{taken_port}"):
        config = plugin.directory / "SidecarConfig.yaml"
        text = f'# A comment\nexport A=b\nFLAGS="--config {config} \\\n  {flags}"\n'
        (defaults / "interlink-htcondor").write_text(text)
        plugin.env |= wrap_tool(tmp_path, "systemctl", f"echo ActiveState=active; echo 'Listen={listener} (Stream)'")

    install("--schedd-name nosuch")
    assert '"nosuch"' in failure(plugin, "schedd", **options)
    code, report = check(plugin, "--schedd-name", plugin.pool.schedd, **options)
    assert code == 0 and "interlink-htcondor gives FLAGS=--config" in report and 'ignores "export A"' in report, report
    install("", f"[::]:{taken_port}")
    assert "systemd's socket listens on" in failure(plugin, "start", **options)
    wrap_tool(tmp_path, "systemctl", "echo ProtectSystem=strict")
    assert f"makes {plugin.data} read-only" in failure(plugin, "service", **options)
    install("--colector-host cm")
    assert "--colector-host" in failure(plugin, "service", **options)
    (other := tmp_path / "other.yaml").write_text(f"SidecarPort: {unused_port()}")
    code, report = check(plugin, "--config", other, **options)
    assert code == 0 and "is not used" in report, report


def test_a_schedd_name_alone_sends_no_job_to_a_schedd_of_another_name(start, pool):
    plugin = start(flags=["--schedd-name", "nosuch"])
    cause = failure(plugin, "schedd", "--schedd-name", "nosuch")
    assert cause == f'the collector knows no schedd "nosuch", only {pool.schedd}; start it, or correct --schedd-name'
    pod = plugin.create(pod_request(shell("echo named")))
    eventually(lambda: cause in pod.waiting("ScheddUnavailable")["message"], "the pod's status")
    eventually(lambda: cause in json.loads(plugin.call("GET", "/readyz")[1])["error"], "/readyz")
    eventually(lambda: cause in plugin.log(), "the log")
    assert not pool.queued(pod)
    plugin.stop()
    plugin.command[-1] = pool.schedd
    plugin.start()
    assert pod.output() == "named\n"


@pytest.mark.parametrize("release", ["23", "25"])
def test_each_fault_of_a_remote_pool_has_its_own_sentence(start, token_pool, tmp_path, release):
    pool, token = token_pool, tmp_path / "token"
    tools = {"PATH": f"{os.environ['HTCONDOR_25']}:{os.environ['PATH']}"} if release == "25" else {}
    plugin = start(pool, launch=False, env=tools)
    (client := tmp_path / "client").write_text(
        "NO_DNS = true\nDEFAULT_DOMAIN_NAME = localhost\nNETWORK_INTERFACE = 127.0.0.1\n"
    )
    flags = [*pool.remote_flags(), "--token-file", token, "--auth-method", "IDTOKENS", "--condor-config", client]

    def cause(content, *more):
        token.write_text(content)
        return failure(plugin, "schedd", *flags, *more)

    good = pool.token()
    head, claims, signature = good.strip().split(".")
    expired = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) - 60}).encode()).decode().rstrip("=")
    assert cause("hello\n").startswith(f"{token} holds no token")
    assert cause(f"{head}.{expired}.{signature}").startswith(f"the credential in {token} expired at")
    assert f"does not accept the credential in {token};" in cause(f"{head}.{claims}.{signature[::-1]}")
    assert cause(pool.token("-authz", "READ")).startswith(f"the schedd {pool.schedd} denies WRITE to")
    assert f'no schedd "nosuch", only {pool.schedd};' in cause(good, "--schedd-host", "nosuch")
    assert "cannot be reached; check that it runs" in cause(good, "--collector-host", f"127.0.0.1:{unused_port()}")
    token.write_text(good, encoding="utf-8-sig", newline="\r\n")
    code, report = check(plugin, *flags)
    assert code == 0, report
    token.chmod(0)
    assert "unreadable" in failure(plugin, "schedd", *flags)
