"""Containers that see each other's processes, and what a running container is shown of its limits and its image."""

import json

import pytest
from direct_node import state_of
from images import BUSYBOX, wrapped_runtime
from specs import await_file, pod_request, shell
from waiting import eventually

IDLE = "trap exit TERM; sleep 600 & wait"
HOLD_40_MB = "x=$(head -c 40000000 /dev/zero | tr '\\0' x)"
SMALL = {"limits": {"memory": "24Mi"}}


def run_in(pod, name, script):
    return pod.node.kubectl("exec", pod.name, f"--container={name}", "--", "sh", "-c", script)


def sleepers(pod, name):
    """The arguments of the `sleep 7...` processes that a container sees."""
    return run_in(pod, name, "ps -o args | sed -n 's/^sleep \\(7.*\\)/\\1/p' | sort").split()


def status_of(status, name):
    return next(each for each in status["containerStatuses"] if each["name"] == name)


def runs_again(name):
    return lambda status: status_of(status, name)["restartCount"] == 1 and "running" in state_of(status, name)


def all_ready(status):
    return {each["ready"] for each in status.get("containerStatuses", [])} == {True}


def debug(pod, name, target, script):
    flags = (f"--image={BUSYBOX}", f"--container={name}", f"--target={target}", "--profile=baseline")
    pod.node.kubectl("debug", pod.name, *flags, "--", "sh", "-c", script)


def test_containers_share_their_processes_and_end_alone(direct, share):
    def with_orphan(name, number, first="true", **fields):
        script = f"(setsid sleep {number} &); {first}; echo $PPID >/share/{name}; {IDLE}"
        return shell(script, name, **fields)

    probe = {"exec": {"command": ["test", "-e", "/share/full"]}, "periodSeconds": 1}
    main = with_orphan("main", 701, f"{HOLD_40_MB}; touch /share/full", readinessProbe=probe)
    user = with_orphan("user", 702, securityContext={"runAsUser": 1234})
    small = with_orphan("small", 703, resources=SMALL)
    share.chmod(0o777)
    pod = direct(linked=True).create(main, user, small, shareProcessNamespace=True, restartPolicy="Always")
    pod.when(all_ready)
    eventually(lambda: sleepers(pod, "user") == sleepers(pod, "main") == ["701", "702", "703"])

    def orphans():
        listed = run_in(pod, "main", "ps -o pid,args | grep 'sleep 70.$'")
        return {number: pid for pid, _, number in map(str.split, listed.splitlines())}

    before = orphans()
    # A stopped shim goes on, and a killed one takes its own container's processes along.
    run_in(pod, "main", "kill -STOP $(cat /share/user)")
    assert run_in(pod, "user", "id -u") == "1234\n"
    run_in(pod, "main", "kill -KILL $(cat /share/user)")
    assert status_of(pod.when(runs_again("user")), "user")["lastState"]["terminated"]["exitCode"] == 137
    pod.node.run("exec", pod.name, "--container=small", "--", "sh", "-c", f"{HOLD_40_MB}; sleep 600; exit")
    status = pod.when(runs_again("small"))
    assert status_of(status, "small")["lastState"]["terminated"]["reason"] == "OOMKilled"
    assert status_of(status, "main")["restartCount"] == 0
    eventually(lambda: sleepers(pod, "small") == ["701", "702", "703"])
    after = orphans()
    assert [before[each] == after[each] for each in ("701", "702", "703")] == [True, False, False]


def test_a_shared_namespace_shows_nothing_of_the_runner(start):
    script = """cat /proc/[0-9]*/comm
        for each in environ maps root/ cwd/ fd/0; do ls /proc/1/$each/. || head -c1 /proc/1/$each; done 2>&-
        cat /proc/1/mountinfo; kill -KILL 1; cat /proc/1/comm"""
    first = shell(script, "first", securityContext={"runAsUser": 0})
    one = {"htcondor-job.vk.io/process-one": "main"}
    request = pod_request(shell(script), initContainers=[first], annotations=one, shareProcessNamespace=True)
    pod = start().create(request)
    assert pod.output() == pod.output("first") == "pause\nshim\nsh\npause\n"
    assert any("process-one is not applied" in each for each in pod.summary()["notices"])


def test_a_container_that_cannot_join_the_namespace_does_not_start(start, tmp_path):
    plugin = start(SingularityPath=wrapped_runtime(tmp_path, "export APPTAINER_UNSHARE_PID=1"))
    first = shell("true", "first")
    pod = plugin.create(pod_request(shell("true"), initContainers=[first], shareProcessNamespace=True))
    assert "PID namespace that the container is to share" in pod.end("first")["message"]


@pytest.mark.parametrize("process_one", ["", "main"], ids=["runner", "process-one"])
def test_an_ephemeral_container_sees_its_target_and_ends_with_it(direct, share, process_one):
    main = shell(f"sleep 701 & {await_file('done')}", resources=SMALL, securityContext={"runAsUser": 1234})
    metadata = {"annotations": {"htcondor-job.vk.io/process-one": process_one}}
    pod = direct(linked=True).create(main, shell("sleep 702", "other"), metadata=metadata)
    pod.when(all_ready)
    debug(pod, "short", "main", "sleep 703 &")
    pod.when(lambda status: "terminated" in state_of(status, "short"))
    debug(pod, "long", "main", f"{HOLD_40_MB}; sleep 704 & wait")
    pod.when(lambda status: "running" in state_of(status, "long"))
    eventually(lambda: sleepers(pod, "long") == ["701", "704"])
    # The target has been measured since, with no part of the other's memory.
    assert run_in(pod, "main", "sleep 0.5; echo alive") == "alive\n"

    (share / "done").touch()
    status = pod.when(lambda status: "terminated" in state_of(status, "long") and "terminated" in state_of(status))
    assert (state_of(status)["terminated"]["exitCode"], state_of(status, "long")["terminated"]["exitCode"]) == (0, 137)
    debug(pod, "late", "main", "true")
    status = pod.when(lambda status: "terminated" in state_of(status, "late"))
    assert 'the target container "main" is not running' in state_of(status, "late")["terminated"]["message"]


@pytest.mark.parametrize("cgroups", ["the machine's", "version 2"])
def test_the_cgroup_files_follow_a_resize(direct, tmp_path, cgroups):
    version_2 = "mount -t tmpfs none /sys/fs/cgroup; unshare --cgroup mount -t cgroup2 none /sys/fs/cgroup"
    node = direct(linked=True, SingularityPath=wrapped_runtime(tmp_path, version_2 if cgroups == "version 2" else ""))
    main = shell(IDLE, resources={"limits": {"memory": "128Mi", "cpu": "1"}}, securityContext={"runAsUser": 0})
    pod = node.create(main).running()
    script = """cd /sys/fs/cgroup; for each in memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us; do
        echo 1 >$each; cut -d' ' -f1 $each; done 2>&-; true"""
    assert run_in(pod, "main", script).split() == ["134217728", "100000"]
    smaller = {"memory": "64Mi", "cpu": "500m"}
    patch = {"spec": {"containers": [{"name": "main", "resources": {"limits": smaller, "requests": smaller}}]}}
    node.kubectl("patch", "pod", pod.name, "--subresource=resize", "--patch", json.dumps(patch))
    eventually(lambda: run_in(pod, "main", script).split() == ["67108864", "50000"])


def test_file_capabilities_are_reported(start, registry):
    capable = {"pax_headers": {"SCHILY.xattr.security.capability": "\x01\x00\x00\x02"}}
    image = registry().push({"kept": capable, "replaced": capable}, {"replaced": ""})
    pod = start().create(pod_request(shell("true", image=image)))
    assert pod.output() == ""
    assert pod.summary()["notices"] == ["the image's file capabilities are not applied: /kept"]
