"""SIF images on a machine with FUSE, and with a setuid Apptainer."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from images import runtime
from job_cgroups import HTCONDOR_25, cgroup_of
from pods import limited_to, notices
from processes import with_word
from root_pool import open_directory
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

USER_NAMESPACES = Path("/proc/sys/user/max_user_namespaces")


@pytest.fixture(scope="module")
def sif(busybox):
    file = open_directory() / "busybox.sif"
    subprocess.run([runtime(), "--quiet", "build", file, busybox], check=True)
    return str(file)


@pytest.fixture(scope="module")
def setuid_runtime():
    """conda-forge's Apptainer, with its starter as starter-suid. That works only at the prefix it was built for."""
    settings = subprocess.check_output([runtime(), "buildcfg"], text=True)
    prefix = Path(re.search(r"^PREFIX=(.*)", settings, re.MULTILINE)[1])
    installed = Path(runtime()).resolve().parents[1]
    for name in ("etc/apptainer", "libexec/apptainer"):
        shutil.copytree(installed / name, prefix / name)
    for name in ("bin", "var/apptainer/mnt/session"):
        (prefix / name).mkdir(parents=True)
    program = shutil.copy(installed / "bin/apptainer", prefix / "bin")
    starters = prefix / "libexec/apptainer/bin"
    Path(shutil.copy(starters / "starter", starters / "starter-suid")).chmod(0o4755)
    for helper in ("squashfuse_ll", "fuse-overlayfs", "unsquashfs"):
        (starters / helper).symlink_to(installed / "bin" / helper)
    return program


@pytest.fixture
def setuid_daemon(plugin, setuid_runtime):
    plugin.reload(SingularityPath=setuid_runtime)
    yield plugin
    plugin.reload(SingularityPath=runtime())


def start_writer(plugin, share, sif):
    """A running pod of the SIF, which has written to its root, and will pass its memory limit when told."""
    script = f"set -e; touch /etc/new /share/up; {await_file('go')}; dd if=/dev/zero of=/dev/null bs=300M count=1"
    main = shell(script, image=sif, args=[str(share)], resources=limited_to("32Mi"))
    pod = plugin.create(sharing(share, pod_request(main, resources={"requests": {"memory": "256Mi"}})))
    eventually(lambda: (share / "up").exists() or "terminated" in pod.containers()["main"]["state"], "the start")
    assert (share / "up").exists(), (pod.containers(), pod.log())
    return pod


def is_unpacked(pool):
    return any(list(each.glob("pod/images/**/rootfs")) for each in pool.scratch_directories())


def fuse_servers():
    found = subprocess.run(["pgrep", "squashfuse"], capture_output=True, text=True)
    return found.stdout.split()


def check_oom_kill(pod, share):
    """It also waits until nothing of the job is left."""
    assert cgroup_of(with_word(str(share))[0]).name == "processes"
    (share / "go").touch()
    end = pod.end()
    assert (end["reason"], "limit of 32Mi" in end["message"]) == ("OOMKilled", True), end
    eventually(lambda: not pod.plugin.pool.scratch_directories() and not fuse_servers(), "the job to go")


@contextlib.contextmanager
def without_user_namespaces():
    before = USER_NAMESPACES.read_text()
    USER_NAMESPACES.write_text("0")
    try:
        yield
    finally:
        USER_NAMESPACES.write_text(before)


def test_with_fuse_a_sif_is_mounted_outside_the_containers_cgroup(plugin, pool, share, sif):
    pod = start_writer(plugin, share, sif)
    assert {cgroup_of(pid).name for pid in fuse_servers()} == {"runner"}
    assert not is_unpacked(pool) and not notices(pod)
    check_oom_kill(pod, share)


def test_without_fuse_even_a_setuid_apptainer_needs_a_sif_unpacked(setuid_daemon, pool, share, sif):
    """In the pod's user namespace, Apptainer does not use its setuid starter."""
    Path("/dev/fuse").chmod(0o600)
    try:
        pod = start_writer(setuid_daemon, share, sif)
    finally:
        Path("/dev/fuse").chmod(0o666)
    assert is_unpacked(pool) and not notices(pod)
    check_oom_kill(pod, share)


def test_without_user_namespaces_a_setuid_apptainer_mounts_a_sif(setuid_daemon, pool, job_cgroups, share, sif):
    job_cgroups.layout = HTCONDOR_25
    with without_user_namespaces():
        pod = start_writer(setuid_daemon, share, sif)
    assert not is_unpacked(pool) and "cgroup" not in notices(pod)
    check_oom_kill(pod, share)
