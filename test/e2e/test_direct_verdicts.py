"""The daemon as a node: which pods get no job, and what mends them."""

import shlex
import subprocess

from direct_node import BoundPod, state_of
from plugin import DAEMON
from specs import shell
from waiting import eventually


def test_what_a_kubelet_rejects_fails_and_what_it_waits_for_can_be_mended(direct):
    node = direct()
    part = {"name": "PART", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['part']"}}}
    main = shell("true", env=[part], volumeMounts=[{"name": "v", "mountPath": "/v", "subPathExpr": "$(PART)"}])
    mended = node.create(main, volumes=[{"name": "v", "emptyDir": {}}])
    misplaced = node.create(shell("true"), nodeName=node.name, nodeSelector={"tier": "silver"})
    node.cluster.ask("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"labels": {"tier": "gold"}}})
    just_labelled = node.create(shell("true"), nodeSelector={"tier": "gold", "kubernetes.io/hostname": node.name})

    assert state_of(mended.when(state_of))["waiting"]["reason"] == "CreateContainerConfigError"
    node.cluster.ask("PATCH", mended.path, {"metadata": {"annotations": {"part": "here"}}})
    assert misplaced.end()["reason"] == "NodeAffinity"
    assert mended.end()["phase"] == just_labelled.end()["phase"] == "Succeeded"


def test_a_daemon_set_gets_a_job_only_if_it_asks_and_check_says_how_to_keep_it_off(direct):
    node = direct()

    def pod_of(name):
        spec = node.spec(shell("sleep 600"), restartPolicy="Always", tolerations=[{"operator": "Exists"}])
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        node.apply("apps/v1", "DaemonSet", name, {"selector": {"matchLabels": {"app": name}}, "template": template})
        (pod,) = eventually(lambda: [each for each in node.pods() if each["metadata"]["labels"]["app"] == name], name)
        return BoundPod(node, pod["metadata"])

    agent, wanted = pod_of("agent"), pod_of("wanted")
    for pod in (agent, wanted):
        status = pod.when(state_of)
        assert (status["phase"], status["reason"]) == ("Pending", "DaemonSetNotOptedIn")
    node.cluster.ask("PATCH", wanted.path, {"metadata": {"annotations": {"htcondor-job.vk.io/daemon-set": "run"}}})
    wanted.running()
    assert len(node.pods()) == 2 and not node.plugin.pool.queued(agent)

    options = {"cwd": node.plugin.directory, "env": node.plugin.env, "capture_output": True, "text": True}
    report = subprocess.run([DAEMON, "check"], **options, check=True).stdout
    (command,) = (shlex.split(line) for line in report.splitlines() if "kubectl patch" in line)
    node.cluster.kubectl(*command[1:])
    agent.await_removal()
    assert [each["metadata"]["name"] for each in node.pods()] == [wanted.name]
    node.kubectl("delete", "daemonset", "--all")
