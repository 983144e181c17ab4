"""Containers' cgroups, where the job's is delegated and where it is not."""

import pytest
from job_cgroups import CRAMPED, HTCONDOR_25, UNDELEGATED, cgroup_of, remove_tree
from pods import ROOT, limited_to, notices
from processes import with_word
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

MIB = 1 << 20
TAKE_300_MB = "dd if=/dev/zero of=/dev/null bs=300M count=1"
OWN_HTCONDOR = None
both_versions = pytest.mark.parametrize("layout", [OWN_HTCONDOR, HTCONDOR_25], ids=["23.9", "25"])


def read(cgroup, name):
    return (cgroup / name).read_text().strip()


def counter(cgroup, name, key):
    return int(dict(map(str.split, read(cgroup, name).splitlines()))[key])


def containers_of(job):
    return sorted(each.name for each in job.glob("interlink-pod/container-*"))


def await_end_of_job(pod, job_cgroups):
    """Returns its ad, once its cgroup has gone too."""
    (job,) = eventually(lambda: pod.plugin.pool.history(pod), "the job to leave the queue")
    cgroup = job_cgroups.last
    eventually(lambda: remove_tree(cgroup) if job_cgroups.layout else not cgroup.exists(), "the job's cgroup to go")
    return job


@both_versions
def test_an_oom_kills_one_container_which_restarts_in_the_same_job(plugin, job_cgroups, share, layout):
    job_cgroups.layout = layout
    script = f"[ -e /v/ran ] && exec echo again; touch /v/ran; {await_file('go')}; {TAKE_300_MB}; sleep 600"
    hog = shell(script, resources=limited_to("32Mi"), volumeMounts=[{"name": "v", "mountPath": "/v"}])
    other = shell(await_file("end"), "other", resources=limited_to("512Mi"))
    body = pod_request(hog, other, restartPolicy="OnFailure", volumes=[{"name": "v", "emptyDir": {}}])
    pod = plugin.create(sharing(share, body))
    pod.running("other")
    (share / "go").touch()

    status = pod.when(lambda main: main["state"].get("terminated", {}).get("exitCode") == 0)
    killed = status["lastState"]["terminated"]
    assert (status["restartCount"], killed["exitCode"], killed["reason"]) == (1, 137, "OOMKilled")
    assert "its memory limit of 32Mi" in killed["message"]
    assert pod.running("other")["restartCount"] == 0
    job = job_cgroups.last
    assert int(read(job, "memory.peak")) < 200 * MIB, "the kernel did not hold the container back"
    # The starter of 23.9 would blame the job for a kill by the kernel.
    assert (counter(job, "memory.events", "oom_kill") > 0) == (layout == HTCONDOR_25)
    eventually(lambda: len(containers_of(job)) == 1, "the cgroups of the ended runs to go")

    (share / "end").touch()
    ad = await_end_of_job(pod, job_cgroups)
    assert (ad["NumJobStarts"], ad["ExitCode"], ad.get("NumHolds", 0)) == (1, 0, 0)


@both_versions
def test_a_full_slot_kills_one_container_and_not_the_runner(plugin, job_cgroups, share, layout):
    job_cgroups.layout = layout
    hog = shell(f"{await_file('go')}; {TAKE_300_MB}; sleep 600", resources={"requests": {"memory": "100Mi"}})
    other = shell(f"{await_file('end')}; echo spared", "other", resources=limited_to("16Mi"))
    pod = plugin.create(sharing(share, pod_request(hog, other)))
    pod.running("other")
    (share / "go").touch()
    end = pod.end()
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled")
    assert "its slot's 128Mi" in end["message"]
    (share / "end").touch()
    assert pod.output("other") == "spared\n"
    assert await_end_of_job(pod, job_cgroups)["NumJobStarts"] == 1
    assert pod.end() == end


def test_a_pod_keeps_its_result_though_an_old_starter_blames_the_job_for_a_kill(plugin, job_cgroups, share):
    """The limit is the slot's size, so the kernel kills before the runner would."""
    script = f"echo run >>/share/runs; [ -e /share/ran ] && exit; touch /share/ran; {TAKE_300_MB}"
    pod = plugin.create(
        sharing(share, pod_request(shell(script, resources=limited_to("128Mi")), restartPolicy="OnFailure"))
    )
    status = pod.when(lambda main: main["state"].get("terminated", {}).get("exitCode") == 0)
    assert (status["restartCount"], status["lastState"]["terminated"]["reason"]) == (1, "OOMKilled")
    await_end_of_job(pod, job_cgroups)
    assert pod.containers()["main"]["state"] == status["state"]
    assert (share / "runs").read_text() == "run\n" * 2


def test_limits_hold_for_all_processes_and_are_out_of_the_containers_reach(plugin, job_cgroups, share):
    job_cgroups.layout = HTCONDOR_25
    script = """cd /sys/fs/cgroup; cat /proc/self/cgroup memory.max cpu.max
        for file in memory.max cgroup.procs; do (echo 0 >$file) 2>/dev/null || echo refused; done
        mkdir more 2>/dev/null || echo refused
        ls -l /proc/1/fd | grep -c cgroup.procs
        touch /share/looked; while :; do :; done"""
    probe = {"exec": {"command": ["sh", "-c", "sleep 600; exit", f"{share}/probe"]}, "timeoutSeconds": 600}
    limits = {"limits": {"memory": "64Mi", "cpu": "100m"}}
    main = shell(script, args=[f"{share}/main"], resources=limits, securityContext=ROOT, readinessProbe=probe)
    pod = plugin.create(sharing(share, pod_request(main)))
    eventually((share / "looked").exists, "the container to look around")
    expected = f"0::/\n{64 * MIB}\n10000 100000\nrefused\nrefused\nrefused\n0\n"
    eventually(lambda: pod.log().count("\n") >= expected.count("\n"), "the log")
    assert pod.log() == expected
    assert "cgroup" not in notices(pod)

    leaf = cgroup_of(with_word(f"{share}/main")[0])
    assert cgroup_of(eventually(lambda: with_word(f"{share}/probe"), "the probe")[0]) == leaf
    assert cgroup_of(with_word("/.interlink/shim")[-1]) == leaf
    # The limits lie above the root of the container's cgroup namespace.
    limited = leaf.parent
    assert limited.parent.parent == job_cgroups.last
    names = ("memory.max", "memory.swap.max", "cpu.max", "pids.max", "cgroup.max.descendants")
    assert [read(limited, name) for name in names] == [str(64 * MIB), "0", "10000 100000", "4096", "1"]
    eventually(lambda: counter(limited, "cpu.stat", "nr_throttled") > 10, "the kernel to throttle the loop")


def test_a_delete_reaches_a_container_and_htcondor_removes_all_cgroups(plugin, job_cgroups, share):
    script = "trap 'touch /share/told; exit' TERM; touch /share/up; sleep 600 & wait"
    body = pod_request(shell(script), shareProcessNamespace=True, terminationGracePeriodSeconds=120)
    pod = plugin.create(sharing(share, body))
    eventually((share / "up").exists, "the container")
    assert containers_of(job_cgroups.last) == ["container-main-1"]
    pod.delete()
    await_end_of_job(pod, job_cgroups)
    assert (share / "told").exists()


def test_a_container_in_host_mode_has_a_cgroup_behind_a_pre_exec_script(plugin, job_cgroups):
    annotations = {"slurm-job.vk.io/pre-exec": "true"}
    main = shell("cat /proc/self/cgroup; kill -9 $$$$", image="host")
    pod = plugin.create(pod_request(main, annotations=annotations))
    end = pod.end()
    assert (end["exitCode"], end["reason"]) == (137, "Error")
    assert pod.log().endswith("/interlink-pod/container-main-1/processes\n")


@pytest.mark.parametrize("layout", [UNDELEGATED, CRAMPED])
def test_without_cgroups_of_its_own_the_runner_enforces_and_shows_the_limit(plugin, job_cgroups, share, layout):
    job_cgroups.layout = layout
    script = f"cat /sys/fs/cgroup/memory.max; {await_file('go')}; dd if=/dev/zero bs=64M count=1 | sleep 600"
    hog = shell(script, args=[str(share)], resources=limited_to("32Mi"))
    pod = plugin.create(sharing(share, pod_request(hog, resources={"requests": {"memory": "256Mi"}})))
    pod.running()
    job = job_cgroups.last
    assert list(job.glob("*/")) == [cgroup_of(eventually(lambda: with_word(str(share)))[0])]
    (share / "go").touch()
    end = pod.end()
    assert (end["exitCode"], end["reason"], pod.log()) == (137, "OOMKilled", f"{32 * MIB}\n")
    assert counter(job, "memory.events", "oom_kill") == 0
    await_end_of_job(pod, job_cgroups)
