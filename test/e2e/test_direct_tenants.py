"""The daemon as a node: one pod's trouble stays its own, and breeds no others."""

import json

from direct_node import CERTIFIED, state_of
from specs import await_file, shell
from waiting import eventually

UNREADABLE_PODS = 'interlink_kubernetes_unreadable_objects_total{resource="pods"}'


def deeply_nested():
    fields = {}
    for _ in range(200):
        fields = {"f:x": fields}
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}
    return {"managedFields": [entry]}


def deploy(node, name, main):
    template = {"metadata": {"labels": {"app": name}}, "spec": node.spec(main, restartPolicy="Always")}
    node.apply("apps/v1", "Deployment", name, {"selector": {"matchLabels": {"app": name}}, "template": template})


def statuses_of(node, name):
    return [pod["status"] for pod in node.pods() if pod["metadata"].get("labels", {}).get("app") == name]


def test_odd_objects_stop_no_list_and_no_watch(direct):
    node = direct()
    node.put("services", "nested", metadata={"name": "nested", **deeply_nested()}, spec={"clusterIP": "None"})
    nested = node.create(shell("sleep 600"), metadata=deeply_nested())
    gated = node.create(shell("true"), nodeName=node.name, readinessGates=[{"conditionType": "a"}] * 66000)
    waiting = shell("true", envFrom=[{"configMapRef": {"name": "absent"}}])
    annotated = node.create(waiting, metadata={"annotations": {"htcondor-job.vk.io/job": ""}})

    status = gated.end()
    assert status["reason"] == "PodRefused" and "readinessGates" in status["message"]
    assert node.plugin.metric(UNREADABLE_PODS) == 1
    annotated.when(state_of)
    annotated.delete()
    annotated.await_removal()
    nested.running()

    node.plugin.crash()
    node.plugin.start()
    assert node.create(shell("echo later")).output() == "later\n"
    assert [job["JobStatus"] for job in node.plugin.pool.queued(nested)] == [2]
    gated.delete(gracePeriodSeconds=0)


def test_a_controllers_refused_pod_waits_and_starts_when_the_site_allows_it(direct, own_pool):
    rule = 'SUBMIT_REQUIREMENT_NAMES = Welcome\nSUBMIT_REQUIREMENT_Welcome = !regexp("^unwelcome", InterlinkPodName)'
    node = direct(pool=own_pool(rule))
    deploy(node, "forbidden", shell("sleep 600") | {"image": "host"})
    deploy(node, "unwelcome", shell("sleep 600"))

    def refusal_of(name):
        (status,) = eventually(lambda: [each for each in statuses_of(node, name) if each.get("reason")], name)
        assert (status["phase"], state_of(status)["waiting"]["reason"]) == ("Pending", "PodRefused")
        return status["message"]

    assert "HostMode" in refusal_of("forbidden") and "HTCondor refused" in refusal_of("unwelcome")
    node.plugin.reload(Policy=node.settings["Policy"] | {"HostMode": True})
    eventually(lambda: statuses_of(node, "forbidden")[0]["phase"] == "Running", "the pod to start")
    assert len(node.pods()) == 2 and "reason" not in statuses_of(node, "forbidden")[0]


def test_a_controller_whose_jobs_keep_being_removed_backs_off(direct):
    node = direct()
    deploy(node, "removed", shell("sleep 600"))

    def phases():
        return sorted(each["phase"] for each in statuses_of(node, "removed"))

    eventually(lambda: phases() == ["Running"], "the first pod")
    node.remove_jobs()
    eventually(lambda: phases() == ["Failed", "Running"], "the second pod")
    node.remove_jobs()
    eventually(lambda: "before the pod is replaced" in json.dumps(statuses_of(node, "removed")), "the back-off")
    eventually(lambda: phases()[:2] == ["Failed", "Failed"] and len(phases()) == 3, "the third pod")
    node.kubectl("delete", "deployment", "removed")


def test_a_volume_that_cannot_be_refreshed_is_reported_and_holds_up_no_other(direct):
    node = direct(values=CERTIFIED, linked=True)
    node.put("configmaps", "level", data={"level": "info"})
    volumes = [
        {"name": "a", "configMap": {"name": "crowded", "optional": True}},
        {"name": "b", "configMap": {"name": "level"}},
    ]
    mounts = [{"name": each, "mountPath": f"/{each}"} for each in "ab"]
    main = shell("until grep debug /b/level; do sleep 0.2; done", volumeMounts=mounts)
    pod = node.create(main, volumes=volumes).running()

    node.put("configmaps", "crowded", data={f"k{each}": "" for each in range(66000)})
    assert 'volume "a" keeps its files' in pod.event("FailedMount")["message"]
    node.put("configmaps", "level", data={"level": "debug"})
    assert pod.output() == "debug\n"


def test_a_pull_secret_that_comes_late_is_tried_after_the_others(direct, registry):
    node, images = direct(linked=True), registry(login="team:rosebud")

    def store_login(name, scope, password):
        logins = json.dumps({"auths": {scope: {"username": "team", "password": password}}})
        node.put("secrets", name, type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": logins})

    store_login("old", images.host, "expired")
    secrets = [{"name": "old"}, {"name": "login"}]
    pod = node.create(shell("echo pulled") | {"image": images.push()}, imagePullSecrets=secrets)
    pod.when(lambda status: "Pull" in state_of(status).get("waiting", {}).get("reason", ""))
    store_login("login", images.host.replace("host", "*"), "rosebud")
    assert pod.output() == "pulled\n"


def test_a_burst_costs_few_reads_and_gives_no_later_pod_an_old_value(direct):
    node, count = direct(values=CERTIFIED), 40
    level = [{"name": "LEVEL", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "level"}}}]
    node.put("configmaps", "settings", data={"level": "old"})
    node.plugin.stop()
    for _ in range(count):
        node.create(shell("true", env=level, resources={"requests": {"cpu": "900"}}), nodeName=node.name)
    node.plugin.start()
    eventually(lambda: ": created" in node.plugin.log(), "the first job")
    node.put("configmaps", "settings", data={"level": "new"})
    assert node.create(shell("echo $LEVEL", env=level), nodeName=node.name).output() == "new\n"

    eventually(lambda: all("htcondor-job.vk.io/job" in each["metadata"].get("annotations", {}) for each in node.pods()))
    # Each pod names two ConfigMaps, and could be read itself.
    assert 0 < node.plugin.metric('interlink_kubernetes_requests_total{method="GET",code="200"}') < 2 * count


def test_the_default_toleration_of_a_lost_node_is_raised(direct):
    node = direct(values=CERTIFIED, Kubernetes={"OutageToleranceSeconds": 7200})
    chosen = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    pod = node.create(shell("sleep 600"), nodeName=node.name, tolerations=[chosen | {"tolerationSeconds": 600}])
    eventually(lambda: [each["tolerationSeconds"] for each in pod.read()["spec"]["tolerations"]] == [600, 7200])


def test_the_pods_of_a_former_name_are_followed_to_their_end(direct, share):
    node = direct()
    ending = node.create(shell(await_file("go")))
    deleted, vanished = (node.create(shell("sleep 600")) for _ in range(2))
    for pod in (ending, deleted, vanished):
        pod.running()

    node.plugin.stop()
    vanished.delete(gracePeriodSeconds=0)
    node.kubectl("create", "clusterrole", node.name, "--verb=*", "--resource=nodes,nodes/status,leases")
    node.kubectl(
        "create", "clusterrolebinding", node.name, f"--clusterrole={node.name}", f"--serviceaccount={node.name}:node"
    )
    node.plugin.write_config(Node=node.settings["Node"] | {"Name": node.name + "-renamed"})
    node.plugin.start()
    deleted.delete()
    (share / "go").touch()
    assert ending.end()["phase"] == "Succeeded"
    deleted.await_removal()
    eventually(
        lambda: not node.plugin.pool.queued(vanished) and not node.plugin.pool.queued(deleted), "their jobs to go"
    )


def test_a_copy_of_the_disk_on_another_machine_does_not_hold_the_lease(direct, share):
    """Such a copy has the instance and the inode of the original, under another kernel."""
    node = direct()
    node.plugin.crash()
    (share / "boot_id").write_text("another\n")
    script = f'mount --bind {share}/boot_id /proc/sys/kernel/random/boot_id && exec "$@"'
    namespaces = ["unshare", "--map-current-user", "--keep-caps", "--mount"]
    node.plugin.command = [*namespaces, "sh", "-c", script, "sh", *node.plugin.command]
    node.plugin.start()
    eventually(lambda: b"Lease is held by" in node.plugin.call("GET", "/readyz")[1], "the copy to stand by", 20)
