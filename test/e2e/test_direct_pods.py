"""Pods that come straight from a real API server: what they get, and what Kubernetes hears of them."""

import base64
import json

from direct_node import CERTIFIED, condition, is_ready, state_of
from specs import await_file, shell
from waiting import eventually


def exec_probe(script, **more):
    return {"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 1, "timeoutSeconds": 60, **more}


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def test_a_pod_gets_all_that_it_names(direct, registry):
    node, images = direct(values=CERTIFIED), registry(login="team:rosebud")
    node.put("configmaps", "settings", data={"LEVEL": "debug"}, binaryData={"blob": "AP8="})
    node.put("secrets", "keys", stringData={"key": "s3cret"})
    images.write_login(node.directory / "login.json")
    login = {".dockerconfigjson": (node.directory / "login.json").read_text()}
    node.put("secrets", "login", type="kubernetes.io/dockerconfigjson", stringData=login)
    node.apply("v1", "Service", "my-db", {"ports": [{"name": "sql", "port": 5432}]})
    env = [
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
        {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "key", "optional": True}}},
        {"name": "MIB", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        from_field("POD_IP", "status.podIP"),
        from_field("HOST_IP", "status.hostIP"),
        from_field("NODE", "spec.nodeName"),
        {"name": "URL", "value": "$(POD_IP):$(MY_DB_SERVICE_PORT_SQL)/$(CFG_LEVEL)"},
    ]
    sources = [
        {"secret": {"name": "keys"}},
        {"configMap": {"name": "settings", "items": [{"key": "blob", "path": "deep/blob"}]}},
        {"downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
        {"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 700}},
    ]
    script = """echo $KEY ${NONE-unset} $MIB $HOST_IP $NODE $URL $KUBERNETES_SERVICE_PORT; cd /p
        cat key; echo; od -An -tx1 deep/blob; cat labels; echo; cat token; echo
        ls /var/run/secrets/kubernetes.io/serviceaccount | xargs"""
    main = shell(script, env=env, resources={"limits": {"memory": "200Mi"}})
    main |= {"image": images.push(), "envFrom": [{"prefix": "CFG_", "configMapRef": {"name": "settings"}}]}
    main["volumeMounts"] = [{"name": "p", "mountPath": "/p"}]
    pod = node.create(
        main,
        metadata={"labels": {"app": "x"}},
        volumes=[{"name": "p", "projected": {"sources": sources}}],
        imagePullSecrets=[{"name": "missing"}, {"name": "login"}],
    )

    variables, key, blob, labels, token, account = pod.output().splitlines()
    address = pod.read()["status"]["podIP"]
    assert variables == f"s3cret unset 200 {address} {node.name} {address}:5432/debug 443"
    assert (key, blob, labels, account) == ("s3cret", " 00 ff", 'app="x"', "ca.crt namespace token")
    claims = claims_of(token)
    assert (claims["aud"], claims["exp"] - claims["iat"]) == (["vault"], 700)
    assert claims["kubernetes.io"]["pod"]["uid"] == pod.uid
    assert pod.read()["status"]["containerStatuses"][0]["imageID"] == f"{images.host}/team/app@{images.digest}"
    pod.event("Started")
    assert '"missing"' in pod.event("FailedToRetrieveImagePullSecret")["message"]
    reasons = [each["reason"] for each in pod.events()]
    assert [each for each in reasons if each in ("Submitted", "Pulling", "Pulled", "Started")] == [
        "Submitted",
        "Pulling",
        "Pulled",
        "Started",
    ]


def test_a_missing_object_makes_a_pod_wait_and_a_refusal_fails_it(direct):
    node = direct(values=CERTIFIED)
    late = {"name": "LATE", "valueFrom": {"configMapKeyRef": {"name": "late", "key": "word"}}}
    for_variable = node.create(shell("echo $LATE", env=[late]))
    mounting = shell("cat /s/word", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    for_volume = node.create(mounting, volumes=[{"name": "s", "secret": {"secretName": "late"}}])
    never = {"name": "NEVER", "valueFrom": {"configMapKeyRef": {"name": "never", "key": "word"}}}
    impatient, deleted = (node.create(shell("true", env=[never]), activeDeadlineSeconds=limit) for limit in (1, None))
    refused = node.create(shell("true") | {"image": "host"})

    waiting = state_of(for_variable.when(state_of))["waiting"]
    assert waiting["reason"] == "CreateContainerConfigError" and 'no ConfigMap "late"' in waiting["message"]
    assert 'no Secret "late"' in for_volume.event("FailedMount")["message"]
    assert "is waiting to start" in node.run("logs", for_volume.name).stderr
    node.put("configmaps", "late", data={"word": "here"})
    node.put("secrets", "late", stringData={"word": "too"})
    assert (for_variable.output(), for_volume.output()) == ("here\n", "too")

    status = refused.end()
    assert (status["phase"], status["reason"]) == ("Failed", "PodRefused") and "Policy.HostMode" in status["message"]
    assert impatient.end()["reason"] == "DeadlineExceeded"
    deleted.delete()
    deleted.await_removal()
    assert not any(node.plugin.pool.history(pod) for pod in (refused, impatient, deleted))


def test_conditions_follow_the_probes_and_the_gates(direct, share):
    node = direct()
    probes = {
        "startupProbe": exec_probe("test -e /share/started", failureThreshold=600),
        "readinessProbe": exec_probe("test ! -e /share/sick || { echo no database; false; }", failureThreshold=1),
    }
    pod = node.create(
        shell("sleep 600", **probes),
        initContainers=[shell(await_file("go"), "first"), shell("sleep 600", "side", restartPolicy="Always")],
        readinessGates=[{"conditionType": "example.org/open"}],
    )

    status = pod.when(lambda status: "running" in state_of(status, "first"))
    assert (status["phase"], condition(status, "Initialized")["reason"]) == ("Pending", "ContainersNotInitialized")
    (share / "go").touch()
    status = pod.when(lambda status: "running" in state_of(status))
    assert status["phase"] == "Running" and "running" in state_of(status, "side")
    assert (
        not status["containerStatuses"][0]["started"] and condition(status, "Ready")["reason"] == "ContainersNotReady"
    )
    record = node.plugin.data / "pods" / pod.uid / "record"
    older_record = record.read_bytes()
    (share / "started").touch()
    status = pod.when(lambda status: condition(status, "ContainersReady")["status"] == "True")
    assert condition(status, "Ready")["reason"] == "ReadinessGatesNotReady"
    gate = {"status": {"conditions": [{"type": "example.org/open", "status": "True"}]}}
    node.cluster.ask("PATCH", pod.path + "/status", gate)
    status = pod.when(is_ready)
    assert "reason" not in condition(status, "Ready") and status["podIPs"] == [{"ip": status["hostIP"]}]

    (job,) = node.plugin.pool.queued(pod)
    annotations = pod.read()["metadata"]["annotations"]
    assert annotations["htcondor-job.vk.io/job"] == f"{job['ClusterId']}.{job['ProcId']}"
    assert job["RemoteHost"].endswith("@" + annotations["htcondor-job.vk.io/machine"])

    # Nothing is written for a pod that has not changed, by a restarted daemon either.
    pod.event("Started")
    # The raise of its tolerations is an edit, which its status then acknowledges.
    pod.when(lambda status: status["observedGeneration"] == 2)
    before = pod.read()
    node.plugin.crash()
    # As after a power cut, the record lacks what only the journal has.
    record.write_bytes(older_record)
    node.plugin.start()
    node.await_registration()
    assert node.create(shell("echo later")).output() == "later\n"
    assert pod.read() == before

    (share / "sick").touch()
    pod.when(lambda status: not is_ready(status))
    eventually(lambda: any("no database" in each["message"] for each in pod.events()), "the failed probe's event")
    assert [each["count"] for each in pod.events() if each["reason"] == "Submitted"] == [1]


def test_endings_are_shown_as_they_are(direct):
    node = direct()
    hog = shell("x=a; while :; do x=$x$x; sleep 0.1; done", resources={"limits": {"memory": "64Mi"}})
    starved = node.create(hog, initContainers=[shell("sleep 600", "side", restartPolicy="Always")])
    blocked = node.create(shell("true"), initContainers=[shell("echo why >/dev/termination-log; exit 3", "first")])
    crashing = node.create(shell("echo run; exit 1"), restartPolicy="OnFailure")
    evicted = node.create(shell("sleep 600"))
    moved = node.create(shell("sleep 600"), initContainers=[shell("true", "first")], restartPolicy="OnFailure")
    private = node.create(shell("true"), metadata={"annotations": {"htcondor-job.vk.io/network": "private"}})

    status = starved.end()
    assert state_of(status)["terminated"]["reason"] == "OOMKilled" and "terminated" in state_of(status, "side")
    status = blocked.end()
    assert state_of(status, "first")["terminated"]["message"] == "why\n"
    assert (status["phase"], state_of(status)["waiting"]["reason"]) == ("Failed", "PodInitializing")
    status = private.end()
    assert status["hostIP"] and "podIP" not in status

    status = crashing.when(
        lambda status: state_of(status).get("waiting", {}).get("message", "").startswith("back-off 10s")
    )
    (main,) = status["containerStatuses"]
    assert (status["phase"], main["restartCount"], main["lastState"]["terminated"]["exitCode"]) == ("Running", 1, 1)
    assert crashing.log("--previous") == "run\n" and crashing.event("BackOff")["type"] == "Warning"

    for pod in (evicted.running(), moved.running()):
        node.plugin.pool.tool(
            "condor_vacate_job", "-fast", pod.read()["metadata"]["annotations"]["htcondor-job.vk.io/job"]
        )
    status = evicted.end()
    assert (status["reason"], condition(status, "DisruptionTarget")["status"]) == ("Evicted", "True")
    status = moved.when(lambda status: status["containerStatuses"][0]["restartCount"] == 1 and is_ready(status))
    assert status["containerStatuses"][0]["lastState"]["terminated"]["reason"] == "Evicted"
    assert "refuses a write" not in node.plugin.log()


def test_a_deleted_pod_stays_until_its_containers_have_stopped(direct, share):
    node = direct()
    script = f"trap 'touch /share/told; {await_file('saved')}; exit 0' TERM; touch /share/up; sleep 600 & wait"
    pod = node.create(shell(script), terminationGracePeriodSeconds=300, metadata={"finalizers": ["example.org/keep"]})
    stubborn = node.create(
        shell(f"trap '' TERM; touch /share/deaf; {await_file('done')}"), terminationGracePeriodSeconds=300
    )
    queued = node.create(shell("true"), metadata={"annotations": {"htcondor-job.vk.io/gpu-model": "none"}})
    eventually(lambda: (share / "up").exists() and (share / "deaf").exists())

    for each in (pod, stubborn, queued):
        each.delete()
    eventually((share / "told").exists)
    assert pod.event("Killing") and "running" in state_of(pod.read()["status"])
    queued.await_removal()
    (share / "saved").touch()
    assert state_of(pod.end())["terminated"]["exitCode"] == 0
    eventually(lambda: pod.read()["metadata"]["deletionGracePeriodSeconds"] == 0)
    assert not node.plugin.pool.queued(pod)

    stubborn.delete(gracePeriodSeconds=1)
    assert "has no link" in stubborn.event("UpdateNotApplied")["message"]
    (share / "done").touch()
    stubborn.await_removal()


def test_a_deployment_with_a_slow_startup_rolls_out_as_on_any_node(direct, share):
    node = direct()

    def deploy(version):
        main = shell("sleep 600", startupProbe=exec_probe(f"test -e /share/{version}", failureThreshold=600))
        template = {"metadata": {"labels": {"app": "slow", "version": version}}}
        template["spec"] = node.spec(main, restartPolicy="Always")
        strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        spec = {"replicas": 2, "strategy": strategy, "selector": {"matchLabels": {"app": "slow"}}, "template": template}
        node.apply("apps/v1", "Deployment", "slow", spec)

    def census():
        living = [pod for pod in node.pods() if "deletionTimestamp" not in pod["metadata"]]
        return sorted(
            (pod["metadata"]["labels"]["version"], pod["status"]["phase"], is_ready(pod["status"])) for pod in living
        )

    (share / "one").touch()
    deploy("one")
    node.kubectl("rollout", "status", "deployment/slow")
    deploy("two")
    held = [("one", "Running", True), ("one", "Running", True), ("two", "Running", False)]
    eventually(lambda: census() == held, "the new pod to run")
    assert node.run("rollout", "status", "deployment/slow", "--timeout=3s").returncode != 0
    assert census() == held
    (share / "two").touch()
    node.kubectl("rollout", "status", "deployment/slow")
    assert census() == [("two", "Running", True)] * 2


def test_the_status_names_each_run_and_keeps_the_resources_that_the_job_has(direct, share):
    node = direct()
    sized = {"limits": {"memory": "64Mi"}, "requests": {"cpu": "100m", "memory": "64Mi"}}
    script = f"test -e /share/go && exec sleep 600; {await_file('go')}; exit 1"
    pod = node.create(shell(script, resources=sized), restartPolicy="OnFailure").running()
    (first,) = pod.read()["status"]["containerStatuses"]
    assert (first["resources"], first["allocatedResources"]) == (sized, sized["requests"])
    assert first["volumeMounts"][0] == {"name": "share", "mountPath": "/share"}

    (share / "go").touch()
    status = pod.when(lambda status: status["containerStatuses"][0]["restartCount"] and "running" in state_of(status))
    (second,) = status["containerStatuses"]
    assert second["lastState"]["terminated"]["containerID"] == first["containerID"] != second["containerID"]

    def resized_to(cpu):
        change = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}}
        generation = node.cluster.ask("PATCH", f"{pod.path}/resize", change)["metadata"]["generation"]
        return pod.when(lambda status: status["observedGeneration"] >= generation)

    status = resized_to("200m")
    assert condition(status, "PodResizePending")["reason"] == "Infeasible"
    assert status["containerStatuses"][0]["resources"] == sized
    assert not condition(resized_to("100m"), "PodResizePending")
