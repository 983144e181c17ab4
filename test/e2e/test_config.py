"""The config file, the environment and the flags, as the daemon takes them at its start."""

import stat
import subprocess

import pytest
import yaml
from plugin import CHECKOUT, DAEMON
from specs import pod_request, sharing, shell
from waiting import unused_port

PYTHON_PLUGIN_FILE = 'CommandPrefix: ""\nExportPodData: true\nDataRootFolder: ".interlink/"\n'


def run_daemon(directory, *flags):
    return subprocess.run([DAEMON, *flags], cwd=directory, text=True, capture_output=True, timeout=60, check=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_the_python_plugin_works_with_its_flags(start, pool, encoding):
    flags = ["--condor-config", str(pool.config), "--auth-method", "FS", "--dummy-job"]
    plugin = start(launch=False, flags=flags, env={"CONDOR_CONFIG": "/dev/null"}, Capacity={"Mode": "total"})
    plugin.command += ["--port", str(plugin.port)]
    text = PYTHON_PLUGIN_FILE + "Capacity: {Mode: total}\nTaints:\n  - {key: a, value: true, effect: NoSchedule}\n"
    (plugin.directory / "SidecarConfig.yaml").write_text(text, encoding=encoding, newline="\r\n")
    answer = plugin.start().ping()
    assert answer["resources"]["cpu"] == "32"
    assert answer["taints"] == [{"key": "a", "value": "true", "effect": "NoSchedule"}]
    assert stat.S_IMODE((plugin.directory / ".interlink").stat().st_mode) == 0o700


def test_the_shipped_sample_starts_without_a_warning(start):
    plugin = start(launch=False, flags=["serve", "--config", str(CHECKOUT / "conf/SidecarConfig.yaml")])
    plugin.env["SIDECARPORT"] = str(plugin.port)
    assert plugin.start().ping()["status"] == "ok"
    assert "unknown key" not in plugin.log() and "Policy" not in plugin.log()


def test_without_a_file_the_defaults_apply_and_the_flag_beats_the_environment(start):
    plugin = start(launch=False, env={"SIDECARPORT": str(unused_port())})
    plugin.command += ["--port", str(plugin.port)]
    (plugin.directory / "SidecarConfig.yaml").unlink()
    assert "taints" not in plugin.start().ping()
    wishes = [
        pod_request(shell("true", image="host")),
        pod_request(shell("true"), annotations={"slurm-job.vk.io/pre-exec": "true"}),
        sharing(plugin.directory, pod_request(shell("true"))),
    ]
    for wish, key in zip(wishes, ["HostMode", "ShellAnnotations", "HostPaths"], strict=True):
        code, message = plugin.refusal(wish)
        assert code == 403 and f"`Policy: {{{key}: " in message


def test_a_mistyped_key_stops_the_start_and_another_programs_key_does_not(start, tmp_path):
    (tmp_path / "site.yaml").write_text("socket: plugin.sock\n")
    done = run_daemon(tmp_path, "--config", "site.yaml")
    assert done.returncode == 1 and "site.yaml:1: socket: unknown key; did you mean Socket?" in done.stderr
    assert "SbatchPath: unknown key, ignored" in start(SbatchPath="/usr/bin/sbatch").log()


def test_check_prints_the_lines_with_which_a_file_of_the_python_plugin_behaves_as_it_did(start):
    plugin = start(launch=False)
    file = plugin.directory / "SidecarConfig.yaml"
    file.write_text(PYTHON_PLUGIN_FILE + f"SidecarPort: {plugin.port}\n")
    done = subprocess.run(
        [DAEMON, "check"], cwd=plugin.directory, env=plugin.env, text=True, capture_output=True, check=True
    )
    lines = [line.strip() for line in done.stdout.splitlines() if line.startswith(" " * 21)]
    file.write_text(file.read_text() + "\n".join(lines))
    body = pod_request(
        shell("echo $GREETING", image="host"), annotations={"slurm-job.vk.io/pre-exec": "export GREETING=hi"}
    )
    assert plugin.start().create(body).output() == "hi\n"


def test_a_wrong_value_or_file_stops_the_start(tmp_path):
    (tmp_path / "site.yaml").write_text(PYTHON_PLUGIN_FILE + "Taints:\n  - key: a\n    effect: Never\n")
    done = run_daemon(tmp_path, "--config", "site.yaml")
    assert done.returncode == 1 and 'site.yaml:6: Taints[0].effect: "Never" is not one of' in done.stderr
    done = run_daemon(tmp_path, "--config", "missing.yaml")
    assert done.returncode == 1 and "missing.yaml" in done.stderr
    assert not (tmp_path / ".interlink").exists()


def test_help_version_and_usage(tmp_path):
    released = yaml.safe_load((CHECKOUT / "conf/chart/Chart.yaml").read_text())["appVersion"]
    assert run_daemon(tmp_path, "--version").stdout == f"interlink-htcondor {released}\n"
    assert "--collector-host" in run_daemon(tmp_path, "--help").stdout
    for wrong in (["--colector-host", "a"], ["--port", "70000"], ["--port", "0"], ["run"], ["pod"]):
        done = run_daemon(tmp_path, *wrong)
        assert done.returncode == 2 and "--help" in done.stderr
