"""Memory and disk, where the kernel and HTCondor enforce what the job asked for."""

import contextlib
import os
import signal
import uuid
from pathlib import Path

import pytest
from build_images import BIG_SIF
from pods import limited_to
from processes import runner_above, with_word
from root_pool import PLAIN, as_user, open_directory
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

OUT_OF_RESOURCES = 34
TAKE_600_MB = "dd if=/dev/zero of=/dev/null bs=600M count=1"
READ_BIG = "ls /big/parts | wc -l; wc -c </big/whole"
BIG_OUTPUT = f"4096\n{768 << 20}\n"


def memory_cgroup(pid):
    (line,) = (each for each in Path(f"/proc/{pid}/cgroup").read_text().splitlines() if ":memory:" in each)
    return Path("/sys/fs/cgroup/memory" + line.split(":")[2])


@pytest.mark.quick
def test_the_pool_holds_a_plain_job_that_passes_its_memory(pool):
    """The control: without it, the other cases could pass on a pool that enforces nothing."""
    description = f"""executable = /bin/dd
        arguments = {TAKE_600_MB.removeprefix("dd ")}
        initialdir = {open_directory(PLAIN)}
        request_memory = 128
        queue
"""
    job = pool.tool(*as_user(PLAIN), "condor_submit", "-terse", "-", stdin=description, check=True).split()[0]
    code = eventually(lambda: pool.tool("condor_q", job, "-af", "HoldReasonCode").replace("undefined", ""), "a hold")
    pool.tool("condor_rm", job, check=True)
    assert int(code) == OUT_OF_RESOURCES


@pytest.mark.parametrize("restart_policy", ["Never", "Always"])
@pytest.mark.quick
def test_every_container_lies_in_the_jobs_cgroup(plugin, restart_policy):
    """On cgroup v1, HTCondor moves a job there after it has started. What the job has forked by then stays outside."""
    for _ in range(3):
        words = [str(uuid.uuid4()) for _ in range(4)]
        mains = [shell("sleep 600; exit", args=[word]) for word in words]
        for pod in [plugin.create(pod_request(main, restartPolicy=restart_policy)) for main in mains]:
            pod.running()
        for word in words:
            process = with_word(word)[0]
            assert memory_cgroup(process) == memory_cgroup(runner_above(process))


@pytest.mark.parametrize("script", [f"exec {TAKE_600_MB}", TAKE_600_MB + "; exit"], ids=["main process", "child"])
@pytest.mark.quick
def test_a_kill_by_the_kernel_is_oom_killed_and_names_the_limit(plugin, script):
    """Several pods, since the kernel and the runner race."""
    pods = [plugin.create(pod_request(shell(script, resources=limited_to("128Mi")))) for _ in range(4)]
    ends = [pod.end() for pod in pods]
    assert [(end["exitCode"], end["reason"]) for end in ends] == [(137, "OOMKilled")] * 4
    assert all("128" in end["message"] for end in ends), ends


@pytest.mark.quick
def test_a_kill_by_the_runner_is_oom_killed_and_spares_the_other_container(plugin):
    """The slot has room, so the kernel does nothing."""
    hog = shell("dd if=/dev/zero bs=300M count=1 | sleep 600", resources=limited_to("128Mi"))
    other = shell("sleep 600", "other", resources=limited_to("1Gi"))
    pod = plugin.create(pod_request(hog, other))
    end = pod.end()
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled")
    assert "128" in end["message"]
    assert pod.running("other")["restartCount"] == 0


@pytest.mark.quick
def test_without_a_limit_the_kill_names_the_slots_size(plugin):
    main = shell(f"exec {TAKE_600_MB}", resources={"requests": {"memory": "64Mi"}})
    pod = plugin.create(pod_request(main))
    end = pod.end()
    (job,) = eventually(lambda: plugin.pool.history(pod), "the job to leave the queue")
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled")
    assert str(job["MemoryProvisioned"]) in end["message"]


@pytest.mark.quick
def test_a_sigkill_from_elsewhere_is_not_oom_killed(plugin):
    end = plugin.create(pod_request(shell("kill -9 $$$$", resources=limited_to("128Mi")))).end()
    assert (end["exitCode"], end["reason"]) == (137, "Error")


@pytest.mark.quick
def test_a_container_that_the_kernel_killed_restarts_in_the_same_job(plugin, share):
    script = f"[ -e /share/ran ] && exec echo again; touch /share/ran; exec {TAKE_600_MB}"
    main = shell(script, resources=limited_to("128Mi"))
    pod = plugin.create(sharing(share, pod_request(main, restartPolicy="OnFailure")))
    status = pod.when(lambda main: main["state"].get("terminated", {}).get("exitCode") == 0)
    assert (status["restartCount"], status["lastState"]["terminated"]["reason"]) == (1, "OOMKilled")
    (job,) = eventually(lambda: plugin.pool.history(pod), "the job to leave the queue")
    assert job["NumJobStarts"] == 1


def pod_killed_with_its_whole_job(plugin, share, restart_policy):
    """As cgroup v2's memory.oom.group does it: when the kernel kills one process, all the others die too."""
    script = f"[ -e /share/ran ] && exec sleep 600; touch /share/ran; {await_file('go')}; exec {TAKE_600_MB}"
    main = shell(script, args=[str(share)], resources=limited_to("128Mi"))
    pod = plugin.create(sharing(share, pod_request(main, restartPolicy=restart_policy)))
    pod.running()
    eventually((share / "ran").exists, "the first run")
    runner = runner_above(with_word(str(share))[0])
    cgroup = memory_cgroup(runner)
    # Stopped, so that it cannot report the kill before its own end.
    os.kill(runner, signal.SIGSTOP)
    (share / "go").touch()
    eventually(lambda: "oom_kill 0" not in (cgroup / "memory.oom_control").read_text(), "the kernel's kill")
    for pid in (cgroup / "cgroup.procs").read_text().split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    return pod


@pytest.mark.parametrize("restart_policy", ["Always", "OnFailure"])
def test_when_the_whole_job_is_killed_a_pod_that_may_restart_runs_again(plugin, share, restart_policy):
    pod = pod_killed_with_its_whole_job(plugin, share, restart_policy)
    status = pod.when(lambda main: "running" in main["state"] and main["restartCount"] == 1, seconds=120)
    assert status["lastState"]["terminated"]["reason"] == "OOMKilled"


@pytest.mark.quick
def test_when_the_whole_job_is_killed_a_never_pod_is_oom_killed(plugin, share):
    end = pod_killed_with_its_whole_job(plugin, share, "Never").end()
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled")
    assert "128" in end["message"]


@pytest.mark.parametrize("directory", ["/dev/shm", "/memory"])
@pytest.mark.quick
def test_a_file_in_memory_counts_against_the_limit(plugin, directory):
    script = f"exec dd if=/dev/zero of={directory}/file bs=1M count=600"
    mounts = [{"name": "v", "mountPath": "/memory"}]
    main = shell(script, resources=limited_to("128Mi"), volumeMounts=mounts)
    pod = plugin.create(pod_request(main, volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}]))
    end = pod.end()
    assert end["reason"] == "OOMKilled", (end, pod.log())


def test_a_file_on_disk_does_not_count(plugin, container):
    script = "dd if=/dev/zero of=/opt/file bs=1M count=300 2>/dev/null; stat -c %s /opt/file"
    pod = plugin.create(pod_request(container("small", script, resources=limited_to("128Mi"))))
    assert pod.output() == f"{300 << 20}\n"


@pytest.mark.parametrize("source", ["registry", "sif"])
def test_an_image_of_1_gb_starts_in_128_mib(start, container, source):
    main = container("big", READ_BIG, resources=limited_to("128Mi"))
    if source == "sif":
        main = shell(READ_BIG, image=str(BIG_SIF), resources=limited_to("128Mi"))
    plugin = start(cache=False)
    pod = plugin.create(pod_request(main))
    pod.end(seconds=300)
    assert pod.output() == BIG_OUTPUT
    (job,) = eventually(lambda: plugin.pool.history(pod), "the job to leave the queue")
    assert job["MemoryProvisioned"] == 128


@pytest.mark.parametrize("asker", ["site", "pod"])
def test_an_image_of_1_gib_stays_within_a_request_a_fifth_larger(start, container, share, asker):
    """There is no room for a second copy, even a compressed one. Sites hold a job that passes its request."""
    main = container("big", await_file("measured"))
    if asker == "site":
        plugin = start(cache=False, Job={"DefaultDisk": "1229Mi"})
    else:
        plugin = start(cache=False)
        main["resources"] = {"requests": {"ephemeral-storage": "1229Mi"}}
    pod = plugin.create(sharing(share, pod_request(main)))
    pod.when(lambda main: "running" in main["state"], seconds=300)
    eventually(lambda: plugin.pool.queued(pod)[0]["DiskUsage_RAW"] > 1 << 20, "HTCondor to count the image")
    (share / "measured").touch()
    (job,) = eventually(lambda: plugin.pool.history(pod), "the job to leave the queue")
    assert 1 << 20 < job["DiskUsage_RAW"] <= 1229 << 10 <= job["RequestDisk"]
