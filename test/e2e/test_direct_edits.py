"""Pods whose spec or objects change after their job has been submitted."""

import json
import time

import pytest
from direct_node import CERTIFIED, condition, state_of
from images import BUSYBOX
from specs import await_file, shell
from waiting import eventually

IDLE = "trap exit TERM; sleep 600 & wait"
WORK = {"name": "work", "mountPath": "/work"}


def main_of(status):
    return status["containerStatuses"][0]


def runs_again(times):
    return lambda status: main_of(status)["restartCount"] == times and "running" in state_of(status)


def waits_with(*reasons, name="main"):
    return lambda status: state_of(status, name).get("waiting", {}).get("reason") in reasons


def edit(pod, *flags, **spec):
    pod.node.kubectl("patch", "pod", pod.name, *flags, "--patch", json.dumps({"spec": spec}))


def memory(amount):
    return {"limits": {"memory": amount}, "requests": {"memory": amount}}


def resize(pod, resources):
    edit(pod, "--subresource=resize", containers=[{"name": "main", "resources": resources}])


def own_limit():
    source = {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}
    return [{"name": "LIMIT", "valueFrom": source}]


def debug(pod, name, script, *flags):
    pod.node.kubectl("debug", pod.name, f"--image={BUSYBOX}", f"--container={name}", *flags, "--", "sh", "-c", script)


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_an_ephemeral_container_runs_once_and_decides_nothing(direct, share, remote):
    node = direct(linked=True, remote=remote)
    pod = node.create(shell(await_file("done")), restartPolicy="OnFailure").running()
    debug(pod, "first", "echo looked; exit 7", "--profile=baseline")
    debug(pod, "second", IDLE, "--profile=general")
    pod.when(lambda status: "terminated" in state_of(status, "first"))
    status = pod.when(lambda status: "running" in state_of(status, "second"))
    assert state_of(status, "first")["terminated"]["exitCode"] == 7 and condition(status, "Ready")["status"] == "True"
    assert pod.log("--container=first") == "looked\n"
    assert node.kubectl("exec", pod.name, "--container=second", "--", "hostname") == f"{pod.name}\n"
    eventually(lambda: any("SYS_PTRACE" in each["message"] for each in pod.events()))

    node.plugin.crash()
    node.plugin.start()
    (job,) = node.plugin.pool.queued(pod)
    node.plugin.pool.tool("condor_vacate_job", f"{job['ClusterId']}.{job['ProcId']}")
    pod.when(runs_again(1))
    debug(pod, "third", "true", "--profile=baseline")
    pod.when(lambda status: "terminated" in state_of(status, "third"))
    (share / "done").touch()
    status = pod.end()
    assert status["phase"] == "Succeeded"
    assert [(each["restartCount"], *each["state"]) for each in status["ephemeralContainerStatuses"]] == [
        (0, "terminated")
    ] * 3
    assert pod.log("--container=first") == "looked\n"


def test_a_new_image_restarts_its_container_and_gets_only_its_own_login(direct, registry, tmp_path):
    private, public = registry(login="site:secret"), registry(login="other:secret")
    first = private.push({"which": "first"})
    node = direct(linked=True, RegistryAuthFile=private.write_login(tmp_path / "logins.json"))
    pod = node.create(shell(f"cat /which; {IDLE}", image=f"{first}typo"), shell(IDLE, "other"))
    pod.when(waits_with("ErrImagePull", "ImagePullBackOff"))
    edit(pod, containers=[{"name": "main", "image": first}])
    assert main_of(pod.when(runs_again(0)))["image"] == first

    second = private.push({"which": "second"}, tag="2")
    edit(pod, containers=[{"name": "main", "image": second}])
    status = pod.when(runs_again(1))
    assert main_of(status)["image"] == second and status["containerStatuses"][1]["restartCount"] == 0
    eventually(lambda: pod.log("--container=main") == "second")
    assert "definition changed" in pod.event("Killing")["message"]

    edit(pod, containers=[{"name": "main", "image": public.push()}])
    pod.when(waits_with("ErrImagePull", "ImagePullBackOff"))
    assert public.seen and not any(private.auth in str(headers) for _, headers in public.seen)

    edit(pod, containers=[{"name": "main", "image": "host"}])
    assert "Policy.HostMode" in state_of(pod.when(waits_with("CreateContainerConfigError")))["waiting"]["message"]


def test_a_resize_holds_within_the_slot(direct, share):
    node = direct(linked=True)
    hold = "x=$(head -c 40000000 /dev/zero | tr '\\0' x)"
    script = f"echo $LIMIT; ({hold}; touch /share/full; {await_file('free')}); {await_file('fill')}; {hold}"
    # The shell would exec a last command, and so free the memory.
    script += "; sleep 600; exit"
    pod = node.create(shell(script, env=own_limit(), resources=memory("250Mi")), restartPolicy="OnFailure")
    eventually((share / "full").exists)

    resize(pod, memory("1Gi"))
    status = pod.when(lambda status: condition(status, "PodResizePending"))
    assert condition(status, "PodResizePending")["reason"] == "Infeasible"
    assert main_of(status)["resources"] == memory("250Mi")

    resize(pod, memory("24Mi"))
    status = pod.when(lambda status: condition(status, "PodResizeInProgress").get("reason") == "Error")
    assert "while it uses" in condition(status, "PodResizeInProgress")["message"]
    assert not condition(status, "PodResizePending") and main_of(status)["restartCount"] == 0
    (share / "free").touch()
    status = pod.when(lambda status: main_of(status)["resources"] == memory("24Mi"))
    assert not condition(status, "PodResizeInProgress") and main_of(status)["restartCount"] == 0

    (share / "fill").touch()
    status = pod.when(lambda status: main_of(status)["lastState"])
    assert main_of(status)["lastState"]["terminated"]["reason"] == "OOMKilled"
    eventually(lambda: node.run("logs", pod.name).stdout.startswith("24\n"))


def test_a_resize_policy_restarts_the_container(direct):
    node = direct(linked=True)
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    main = shell(f"echo $LIMIT; {IDLE}", env=own_limit(), resources=memory("64Mi"), resizePolicy=policy)
    pod = node.create(main, restartPolicy="Always").running()
    resize(pod, memory("100Mi"))
    pod.when(runs_again(1))
    eventually(lambda: pod.log() == "100\n")
    eventually(lambda: node.plugin.pool.queued(pod)[0]["RequestMemory"] == 100)


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_edits_of_a_queued_pod_reach_its_job(direct, remote):
    node = direct(linked=True, remote=remote)
    too_large = shell("echo $LIMIT", env=own_limit(), resources=memory("900Gi"))
    resized, expiring = (node.create(dict(too_large), nodeName=node.name) for _ in range(2))
    for pod in (resized, expiring):
        pod.when(waits_with("JobQueued"))
    resize(resized, memory("300Mi"))
    edit(expiring, activeDeadlineSeconds=1)
    assert resized.output() == "300\n" and main_of(resized.end())["resources"] == memory("300Mi")
    assert expiring.end()["reason"] == "DeadlineExceeded"


def test_a_later_deadline_and_a_longer_grace_period_hold(direct, share):
    node = direct(linked=True)
    expiring = node.create(shell(IDLE))
    slow = f"trap 'touch /share/told; {await_file('saved')}; exit 0' TERM; touch /share/up; sleep 600 & wait"
    deleted = node.create(shell(slow), terminationGracePeriodSeconds=1, metadata={"finalizers": ["example.org/keep"]})
    eventually((share / "up").exists)
    deleted.delete(gracePeriodSeconds=300)
    eventually((share / "told").exists)
    told = time.monotonic()

    edit(expiring.running(), activeDeadlineSeconds=1)
    assert expiring.end()["reason"] == "DeadlineExceeded"
    node.plugin.crash()
    node.plugin.start()
    time.sleep(max(0, told + 6 - time.monotonic()))
    assert [job["JobStatus"] for job in node.plugin.pool.queued(deleted)] == [2]
    (share / "saved").touch()
    assert state_of(deleted.end())["terminated"]["exitCode"] == 0


def test_each_start_reads_its_own_objects(direct, share):
    node = direct(values=CERTIFIED, linked=True)
    node.put("configmaps", "mode", data={"MODE": "old"})
    sources = [{"configMapRef": {"name": "mode"}}, {"secretRef": {"name": "later"}}]
    main = shell(f"echo $MODE $WORD; [ $MODE = new ] || {{ {await_file('go')}; exit 1; }}", envFrom=sources)
    pod = node.create(main, initContainers=[shell("echo prepared", "first")], restartPolicy="OnFailure")
    status = pod.when(waits_with("CreateContainerConfigError"))
    assert '"later"' in state_of(status)["waiting"]["message"] and pod.log("--container=first") == "prepared\n"

    node.put("secrets", "later", stringData={"WORD": "here"})
    eventually(lambda: node.run("logs", pod.name).stdout == "old here\n")
    node.put("configmaps", "mode", data={"MODE": "new"})
    (share / "go").touch()
    assert pod.output() == "new here\n" and main_of(pod.end())["restartCount"] == 1


def test_variables_from_files_and_restart_rules(direct):
    node = direct()

    def from_file(name, path="env", **more):
        return {"name": name, "valueFrom": {"fileKeyRef": {"volumeName": "work", "path": path, "key": name, **more}}}

    env = [
        from_file("A"),
        {"name": "B", "value": "<$(A)>"},
        {"name": "C", "value": "default"},
        from_file("C", optional=True),
        from_file("D", "none", optional=True),
    ]
    rules = [{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}]
    script = 'test -e /work/once || { touch /work/once; exit 42; }; echo "$B $C ${D-unset} $(A)"'
    main = shell(script, env=env, volumeMounts=[WORK], restartPolicy="Never", restartPolicyRules=rules)
    volumes = [{"name": "work", "emptyDir": {}}]
    writer = shell("echo \"A='a b'\" >/work/env", "first", volumeMounts=[WORK])
    pod = node.create(main, initContainers=[writer], volumes=volumes)
    spy = shell("ln -s /etc/passwd /work/env", "first", volumeMounts=[WORK])
    refused = node.create(shell("true", env=[from_file("A")]), initContainers=[spy], volumes=volumes)
    assert pod.output() == "<a b> default unset a b\n" and main_of(pod.end())["restartCount"] == 1
    assert "line 1" not in state_of(refused.when(waits_with("CreateContainerConfigError")))["waiting"]["message"]
