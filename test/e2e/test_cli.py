"""The commands `run`, `pods` and `check`, and the personal pool."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from condor import wrap_tool
from images import runtime
from plugin import CHECKOUT, DAEMON
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

HELLO = CHECKOUT / "conf/hello-pod.yaml"


@contextlib.contextmanager
def launched(plugin, *words):
    """A command in the daemon's directory, where it finds the same config."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([DAEMON, *words], cwd=plugin.directory, env=plugin.env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def command(plugin, *words):
    """Its exit code, stdout and stderr."""
    with launched(plugin, *words) as process:
        output, errors = process.communicate(timeout=120)
        return process.returncode, output, errors


def manifest(plugin, body, *objects):
    path = plugin.directory / "pod.yaml"
    path.write_text(yaml.safe_dump_all([*objects, {"apiVersion": "v1", "kind": "Pod", **body["pod"]}]))
    return path


def all_gone(plugin):
    return all(pod["state"] == "Deleting" for pod in plugin.get("/pods")["pods"])


def test_run_hands_over_objects_shows_each_log_and_exits_with_the_result(plugin):
    main = shell(
        'cat /c/note /s/password; echo "$GREETING"; exit 7',
        envFrom=[{"secretRef": {"name": "login"}}],
        env=[{"name": "GREETING", "value": " $(password)"}],
        volumeMounts=[{"name": "c", "mountPath": "/c"}, {"name": "s", "mountPath": "/s"}],
    )
    volumes = [
        {"name": "c", "configMap": {"name": "notes"}},
        {"name": "s", "projected": {"sources": [{"secret": {"name": "login"}}]}},
    ]
    path = manifest(
        plugin,
        pod_request(main, initContainers=[shell("printf first", "init")], volumes=volumes),
        {"kind": "ConfigMap", "metadata": {"name": "notes"}, "data": {"note": "a note\n"}},
        {"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "sesame"}},
    )
    code, output, errors = command(plugin, "run", path)
    assert (code, output) == (7, "[init] first\n[main] a note\n[main] sesame sesame\n"), errors
    assert "container main: exited with code 7" in errors and ": Failed" in errors.splitlines()[-1]
    assert all_gone(plugin)


def test_run_ends_when_an_init_container_fails(plugin):
    body = pod_request(shell("echo never"), initContainers=[shell("echo no; exit 3", "init")])
    assert command(plugin, "run", manifest(plugin, body))[:2] == (3, "[init] no\n")


def test_run_shows_each_run_of_a_container_once(either_plugin, share):
    script = "[ -e /share/ran ] && { echo second; exit 0; }; touch /share/ran; echo first; exit 1"
    body = sharing(share, pod_request(shell(script), restartPolicy="OnFailure"))
    code, output, errors = command(either_plugin, "run", manifest(either_plugin, body))
    assert (code, output) == (0, "first\nsecond\n"), errors


def test_run_outlasts_a_restart_of_the_daemon_and_deletes_the_pod_on_ctrl_c(plugin, share):
    body = sharing(share, pod_request(shell(f"echo before; {await_file('go')}; echo after; sleep 600")))
    with launched(plugin, "run", manifest(plugin, body)) as run:
        assert run.stdout.readline() == "before\n"
        (listed,) = json.loads(command(plugin, "pods", "--json")[1])["pods"]
        row = command(plugin, "pods")[1].splitlines()[1].split()
        assert row[:5] == ["tests", listed["name"], listed["job"], listed["machine"], "Running"]
        plugin.crash()
        (share / "go").touch()
        plugin.start()
        assert run.stdout.readline() == "after\n"
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    eventually(lambda: not plugin.pool.ads("condor_q", f'InterlinkPodUID == "{listed["uid"]}"'))


def test_run_says_why_it_cannot(start):
    plugin = start(Policy={})
    code, _, errors = command(plugin, "run", manifest(plugin, pod_request(shell("true", image="host"))))
    assert code == 1 and "Policy.HostMode" in errors
    plugin.stop()
    for words in (["run", HELLO], ["pods"]):
        code, output, errors = command(plugin, *words)
        assert (code, output) == (1, "") and f"127.0.0.1 port {plugin.port}: connection refused" in errors


def test_a_personal_pool_runs_the_sample_over_a_socket_and_ends_with_the_daemon(start, tmp_path_factory):
    socket = tmp_path_factory.mktemp("socket") / "s"
    plugin = start(launch=False, flags=["--personal-pool"], Socket=str(socket), DataRootFolder="my data")

    def pool_processes():
        """Those that write their logs in the pool's directory."""
        found = set()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(plugin.directory / "my data/pool"):
                    found.add(process.name)
        return found

    plugin.launch()
    code, output, errors = command(plugin, "run", "--wait-for-daemon", "60", HELLO)
    assert code == 0 and output.startswith("Hello from the pod hello") and output.endswith("step 3 of 3\n"), errors
    first = pool_processes()
    sockets = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
    addresses = {line.split()[4].rsplit(":", 1)[0] for line in sockets if any(f"pid={pid}," in line for pid in first)}
    assert addresses == {"127.0.0.1"}

    plugin.crash()
    plugin.launch()
    eventually(lambda: command(plugin, "pods")[0] == 0)
    eventually(lambda: pool_processes() and not pool_processes() & first, "the first pool to end")
    assert plugin.stop() == 0
    eventually(lambda: not pool_processes(), "the second pool to end")


def test_a_personal_pool_refuses_root(start):
    plugin = start(launch=False, flags=["--personal-pool"], wrapper=["unshare", "--map-root-user"])
    plugin.launch()
    assert plugin.process.wait(60) == 1 and "ordinary user" in plugin.log()


@pytest.mark.parametrize("remote", [False, True])
def test_check_tries_the_runtime_in_a_job_and_leaves_nothing(start, pool, remote, tmp_path):
    (tmp_path / "it's here").symlink_to(runtime())
    job = {"Attributes": {"CheckedBy": str(tmp_path)}}
    plugin = start(launch=False, SingularityPath="it's here", CommandPrefix=f"PATH={tmp_path}:$PATH", Job=job)
    flags = pool.remote_flags() if remote else []
    code, output, _ = command(plugin, "check", "--job", *flags)
    version = subprocess.check_output([runtime(), "--version"], text=True).strip()
    assert code == 0 and f"ok    runtime      {version} on 127" in output, output
    eventually(lambda: pool.ads("condor_history", f'CheckedBy == "{tmp_path}"'))
    assert not pool.ads("condor_q", f'CheckedBy == "{tmp_path}"') and not plugin.data.exists()


def test_check_says_what_to_do(start, pool, tmp_path):
    plugin = start(launch=False, SingularityPath="/no/such/runtime")

    def failures(*flags):
        code, output, _ = command(plugin, "check", *flags)
        assert code == 1, output
        return output

    assert "/no/such/runtime" in (found := failures("--job")) and "set SingularityPath" in found
    wrap_tool(tmp_path, "apptainer", '[ "$1" = --version ] && exec $real "$@"; echo no namespaces >&2; exit 255')
    plugin.write_config(SingularityPath=str(tmp_path / "apptainer"))
    assert "cannot start a container: no namespaces" in failures("--job")
    plugin.write_config(Inventory={"Exclude": {"Nodes": ["."]}})
    assert "got no machine within 3 s" in failures("--job", "--timeout", "3")
    plugin.write_config(Inventory=None)
    plugin.write_config(Job={"SubmitLines": ["hold = true"]})
    assert "was held" in failures("--job")
    assert "FAIL  credential" in (found := failures("--token-file", "lost")) and "Renew it" in found
    found = failures("--collector-host", f"127.0.0.1:{plugin.port}", "--schedd-host", pool.schedd, "--job")
    assert found.count("cannot be reached; check that it runs") == 2
    assert "skip  runtime" in found
    assert "cannot authenticate this user by CLAIMTOBE" in failures("--auth-method", "CLAIMTOBE")
    plugin.write_config(
        ClusterResourcesScript="echo many", DataRootFolder=str(plugin.directory / "SidecarConfig.yaml/a")
    )
    assert "FAIL  script" in (found := failures()) and "FAIL  start " in found
    plugin.env["PATH"] = str(plugin.directory)
    assert "not on PATH: condor_submit" in failures()
    plugin.write_config(SidecarPort="any")
    assert "FAIL  config       SidecarConfig.yaml:" in failures()
