"""Which runner a job carries. The machines only claim to be aarch64; the root suite runs the real runner for that."""

import shutil
import subprocess

import pytest
from images import BUSYBOX, runtime
from plugin import DAEMON, PROGRAMS, Plugin
from specs import pod_request, shell
from waiting import eventually

MARK = "stands in for aarch64"
TWO_MACHINES = """
STARTD_ARM = $(STARTD)
STARTD_ARM_ARGS = -f -local-name STARTD_ARM
STARTD_ARM.STARTD_NAME = arm
STARTD_ARM.STARTD_LOG = $(LOG)/ArmLog
STARTD_ARM.STARTD_ADDRESS_FILE = $(LOG)/.arm_address
STARTD_ARM.ARCH = aarch64
DAEMON_LIST = $(DAEMON_LIST) STARTD_ARM
START = TARGET.Only is undefined || TARGET.Only == MY.Arch
"""


@pytest.fixture
def installed(tmp_path):
    """The daemon, beside a copy of its runner with a mark at the end."""
    (directory := tmp_path / "bin").mkdir()
    shutil.copy(PROGRAMS / "interlink-pod-runner", directory)
    with open(
        shutil.copy(PROGRAMS / "interlink-pod-runner", directory / "interlink-pod-runner.aarch64"), "a"
    ) as runner:
        runner.write(MARK)
    return shutil.copy(DAEMON, directory)


@pytest.mark.parametrize("remote", [False, True])
def test_a_job_gets_a_machine_and_a_runner_that_fit(tmp_path, installed, own_pool, busybox, remote):
    (execute := tmp_path / "execute").mkdir()
    pool = own_pool(f"{TWO_MACHINES}STARTD_ARM.EXECUTE = {execute}")
    config = {
        "SingularityPath": runtime(),
        "ImageOverrides": {BUSYBOX: str(busybox)},
        "QueuePollSeconds": 1,
        "Job": {"Architectures": ["amd64", "ARM64"], "AllowedAttributes": ["Only"]},
    }
    plugin = Plugin(tmp_path / "daemon", pool, config, pool.remote_flags() if remote else [], program=installed).start()

    def create(machine=None, **spec):
        annotations = {"htcondor-job.vk.io/attr.Only": machine} if machine else {}
        return plugin.create(pod_request(shell("tail -c 30 /proc/1/exe"), annotations=annotations, **spec))

    def outcome(pod):
        is_marked = pod.output().endswith(MARK)
        (job,) = eventually(lambda: pool.history(pod))
        return "@arm@" in job["LastRemoteHost"], is_marked

    try:
        selectors = [{"kubernetes.io/arch": name} for name in ("amd64", "arm64")]
        pods = [create("x86_64"), create("aarch64"), *(create(nodeSelector=each) for each in selectors)]
        # A spooled job that may go to either carries both, and asks the kernel.
        assert [outcome(pod) for pod in pods] == [(False, False), (True, not remote), (False, False), (True, True)]
        code, message = plugin.refusal(pod_request(shell("true"), nodeSelector={"kubernetes.io/arch": "s390x"}))
        assert code == 400 and "Job.Architectures" in message
    finally:
        plugin.stop()


def test_a_missing_runner_stops_the_start_and_a_reload(tmp_path, installed, pool):
    (tmp_path / "bin/interlink-pod-runner.aarch64").unlink()
    plugin = Plugin(tmp_path / "daemon", pool, {}, program=installed).start()
    try:
        assert "interlink-pod-runner.aarch64 is missing" in plugin.reload(Flavors={"arm": {"Architectures": "aarch64"}})
    finally:
        plugin.stop()
    for command in ("serve", "check"):
        done = subprocess.run(
            [installed, command], cwd=plugin.directory, env=pool.env, text=True, capture_output=True, timeout=90
        )
        assert done.returncode == 1 and "interlink-pod-runner.aarch64 is missing" in done.stdout + done.stderr
