"""The daemon as a node: its Node and Lease, its port, and how it converges after an outage."""

import contextlib
import json
import shutil
import ssl
import string
import subprocess

import pytest
from direct_node import DirectNode, call_port, condition, control_plane, is_ready, state_of
from plugin import CHECKOUT, DAEMON
from specs import await_file, pod_request, shell
from waiting import eventually, unused_port

INTERLINK_TAINT = "virtual-node.interlink/no-schedule"
OUTAGE_TAINT = "htcondor-job.vk.io/schedd-unavailable"


def test_the_node_has_what_we_set_and_keeps_what_an_administrator_sets(direct, own_pool):
    pool = own_pool('InterlinkStorageClasses = "ceph"\nSTARTD_ATTRS = InterlinkStorageClasses')
    taint = {"key": "example.org/batch", "effect": "NoSchedule"}
    node = direct(
        Taints=[taint],
        Node={"Labels": {"site": "a", "old": "x", "edited": "ours"}},
        pool=pool,
    )
    eventually(lambda: node.taints() == {INTERLINK_TAINT, "example.org/batch"}, "the taints")
    eventually(lambda: "storage.htcondor-job.vk.io/ceph" in node.node()["metadata"]["labels"], "the inventory's label")
    status = node.node()["status"]
    assert {"cpu", "memory", "pods", "ephemeral-storage"} <= status["allocatable"].keys() and is_ready(status)
    assert status["addresses"] == [{"type": "InternalIP", "address": "127.0.0.1"}]

    node.kubectl("label", "node", node.name, "--overwrite", "theirs=1", "edited=theirs")
    node.kubectl("taint", "node", node.name, "example.org/theirs=1:PreferNoSchedule")
    node.cluster.ask(
        "PATCH", f"/api/v1/nodes/{node.name}/status", {"status": {"capacity": {"example.org/dongle": "4"}}}
    )
    node.plugin.stop()
    node.plugin.write_config(**node.configured(Taints=[], Node={"Labels": {"site": "b", "edited": "ours"}}))
    node.plugin.start()
    node.await_registration()
    labels = node.node()["metadata"]["labels"]
    assert [labels.get(key) for key in ("site", "old", "edited", "theirs")] == ["b", None, "theirs", "1"]
    assert node.taints() == {"example.org/theirs"}
    assert node.node()["status"]["capacity"]["example.org/dongle"] == "4"

    node.kubectl("delete", "node", node.name)
    eventually(lambda: node.cluster.call("GET", f"/api/v1/nodes/{node.name}")[0] == 200, "the node to come back")


def test_a_schedd_outage_stops_new_pods_and_evicts_none(direct, own_pool):
    pool = own_pool()
    node = direct(pool=pool)
    running = node.create(shell("sleep 600")).running()
    pool.stop_schedd()
    eventually(lambda: OUTAGE_TAINT in node.taints(), "the taint")
    held_back = node.create(shell("echo ran"))
    held_back.when(lambda status: condition(status, "PodScheduled").get("reason") == "Unschedulable")
    assert is_ready(node.node()["status"]) and is_ready(running.read()["status"])
    eventually(lambda: condition(node.node()["status"], "ScheddReachable")["status"] == "False")
    pool.start_schedd()
    assert held_back.output() == "ran\n"
    assert is_ready(running.read()["status"])


def test_what_happens_while_the_daemon_is_down_is_caught_up(direct, share):
    node = direct()
    pool = node.plugin.pool
    vanished, deleted = (node.create(shell("sleep 600"), name=name) for name in ("reused", "deleted"))
    finishing = node.create(shell(await_file("go") + "; exit 4"))
    foreign = node.plugin.create(pod_request(shell("sleep 600")))
    for pod in (vanished, deleted, finishing, foreign):
        pod.running()

    node.plugin.crash()
    vanished.delete(gracePeriodSeconds=0)
    deleted.delete()
    namesake = node.create(shell("echo new"), name="reused")
    (share / "go").touch()
    node.plugin.start()

    assert namesake.output() == "new\n"
    assert state_of(finishing.end())["terminated"]["exitCode"] == 4
    deleted.await_removal()
    eventually(lambda: not pool.queued(vanished) and not pool.queued(deleted), "their jobs to go")
    assert foreign.summary()["state"] == "Running"


def test_a_second_daemon_stands_by_and_after_a_lost_data_directory_nothing_runs_twice(direct, start, share):
    node = direct()
    pool = node.plugin.pool

    def counted(name, rest, **spec):
        return node.create(shell(f"echo run >>/share/{name}; {rest}"), name=name, **spec)

    finished, once = counted("finished", "true"), counted("once", "sleep 600")
    service = counted("service", "sleep 600", restartPolicy="Always")
    assert finished.end()["phase"] == "Succeeded"
    once.running()
    service.running()

    second = start(**node.configured(Node={"KubeletPort": unused_port()}))
    eventually(lambda: b"Lease is held by" in second.call("GET", "/readyz")[1], "the second daemon to stand by")
    assert node.create(shell("echo first")).output() == "first\n"
    assert second.get("/pods")["pods"] == []

    node.plugin.crash()
    shutil.rmtree(node.plugin.data)
    # This is what an administrator does who will not wait for the Lease to expire.
    node.cluster.kubectl("delete", "lease", node.name, "--namespace=kube-node-lease")
    status = once.end()
    assert (status["reason"], state_of(status)["terminated"]["reason"]) == ("PodLost", "ContainerStatusUnknown")
    eventually(lambda: (share / "service").read_text() == "run\nrun\n", "the service to run again")
    eventually(lambda: len(pool.queued(service)) == 1 and not pool.queued(once), "the old jobs to go")
    assert [(share / name).read_text() for name in ("finished", "once")] == ["run\n", "run\n"]
    assert finished.read()["status"]["phase"] == "Succeeded"


def test_the_name_of_a_real_machine_is_not_taken(kubernetes, start, share):
    node = DirectNode(kubernetes, share)
    real = {"metadata": {"name": node.name}, "status": {"nodeInfo": {"bootID": "1"}}}
    kubernetes.ask("POST", "/api/v1/nodes", real)
    plugin = start(**node.configured())
    eventually(lambda: b"is a real machine" in plugin.call("GET", "/readyz")[1])
    assert "htcondor-job.vk.io/owned" not in node.node()["metadata"].get("annotations", {})


def test_logs_take_every_option_and_the_port_serves_only_those_who_may(direct, share):
    node = direct()
    pod = node.create(shell(f"echo one; echo two; echo three; {await_file('go')}; echo four")).running()
    eventually(lambda: pod.log() == "one\ntwo\nthree\n")
    assert (pod.log("--tail=1"), pod.log("--tail=0"), pod.log("--limit-bytes=5")) == ("three\n", "", "one\nt")
    assert (pod.log("--since=1h"), pod.log("--since-time=2099-01-01T00:00:00Z")) == ("one\ntwo\nthree\n", "")
    assert pod.log("--timestamps", "--tail=1").endswith("Z three\n")
    assert "no previous terminated container" in node.run("logs", pod.name, "--previous").stderr
    follow = node.command("logs", pod.name, "--follow", "--tail=1")
    with subprocess.Popen(follow, env=node.cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "three\n"
        (share / "go").touch()
        assert follower.stdout.read() == "four\n"

    logs = f"/containerLogs/{node.name}/{pod.name}/main"
    cluster = node.cluster
    self_made = cluster.issue(f"{node.name}-stray", "/CN=api-server/O=system:masters")
    assert call_port(node, logs)[0] == call_port(node, logs, "made-up")[0] == 401
    assert call_port(node, logs, certificate=self_made)[0] == 401
    assert call_port(node, logs, certificate=cluster.issue(node.name, "/CN=visitor", signed=True))[0] == 403
    assert call_port(node, logs, cluster.token) == (200, "one\ntwo\nthree\nfour\n")
    assert call_port(node, logs + "?tailLines=-1", cluster.token)[0] == 400
    assert call_port(node, f"/containerLogs/default/{pod.name}/main", cluster.token)[0] == 404

    cluster.kubectl("create", "clusterrole", node.name, "--verb=get", "--resource=nodes/metrics")
    cluster.kubectl(
        "create", "clusterrolebinding", node.name, f"--clusterrole={node.name}", f"--serviceaccount={node.name}:default"
    )
    scraper = node.token("default")
    assert "interlink_node_registered 1" in call_port(node, "/metrics", scraper)[1]
    assert call_port(node, logs, scraper)[0] == call_port(node, "/pods", scraper)[0] == 403
    assert call_port(node, "/metrics/cadvisor", scraper)[0] == call_port(node, "/metrics/probes", scraper)[0] == 200

    lister = f"{node.name}-lister"
    cluster.kubectl("create", "clusterrole", lister, "--verb=get", "--resource=nodes/pods")
    cluster.kubectl("create", "clusterrolebinding", lister, f"--clusterrole={lister}", "--user=lister")
    listed = call_port(node, "/pods", certificate=cluster.issue(lister, "/CN=lister", signed=True))[1]
    assert [each["metadata"]["uid"] for each in json.loads(listed)["items"]] == [pod.uid]


def test_the_cluster_can_sign_the_ports_certificate(direct):
    node = direct(values=["requestCertificate=true"], Kubernetes={"RequestCertificate": True})
    authority = node.cluster.directory / "authority.crt"
    with pytest.raises(ssl.SSLCertVerificationError):
        call_port(node, "/healthz", authority=authority)
    line = eventually(lambda: [each for each in node.plugin.log().splitlines() if "certificate approve" in each])[0]
    node.cluster.kubectl("certificate", "approve", line.split()[-1])
    eventually((node.plugin.data / "kubelet-certificate.json").exists)
    node.plugin.stop()
    # The next start reads it as format 1 has it.
    kept = node.plugin.data / "kubelet-certificate.json"
    issued, sample = json.loads(kept.read_text()), (CHECKOUT / "test/formats/kubelet-certificate-1.json").read_text()
    kept.write_text(string.Template(sample).substitute({key: json.dumps(text)[1:-1] for key, text in issued.items()}))
    node.plugin.start()
    assert call_port(node, "/healthz", node.cluster.token, authority=authority) == (200, "ok")
    assert node.plugin.log().count("certificate approve") == 1


def test_credentials_rotate_and_an_outage_of_the_api_server_loses_nothing(direct, share, tmp_path):
    with contextlib.closing(control_plane(tmp_path / "cluster")) as cluster:
        node = direct(cluster)
        lasting, ending = node.create(shell("sleep 600")).running(), node.create(shell(await_file("go"))).running()
        cluster.stop_server()
        (share / "go").touch()
        eventually(lambda: not node.plugin.pool.queued(ending) and node.plugin.metric("interlink_kubernetes_up") == 0)
        cluster.start_server()
        assert ending.end()["phase"] == "Succeeded"

        # A new account of the same name makes the old token worthless.
        node.kubectl("delete", "serviceaccount", "node")
        node.kubectl("create", "serviceaccount", "node")
        eventually(lambda: "refuses the credential" in node.plugin.log(), "the old token to be refused")
        node.token_file.write_text(node.token("node") + "\n")
        assert node.create(shell("echo renewed"), nodeName=node.name).output() == "renewed\n"
        assert len(node.plugin.pool.queued(lasting)) == 1


def test_a_client_certificate_serves_and_other_credentials_are_refused_by_name(kubernetes, start, share):
    node = DirectNode(kubernetes, share)
    certificate, key = kubernetes.issue(node.name, f"/CN=system:serviceaccount:{node.name}:node", signed=True)
    path = share / "kubeconfig"
    settings = node.configured(Kubernetes={"Kubeconfig": str(path)})
    kubernetes.write_kubeconfig(path, {"client-certificate": str(certificate), "client-key": str(key)})
    node.plugin = start(**settings)
    node.await_registration()

    def check():
        options = {"cwd": node.plugin.directory, "env": node.plugin.env, "capture_output": True, "text": True}
        return subprocess.run([DAEMON, "check"], **options, check=False).stdout

    assert "ok    kubernetes" in check()
    certificate, key = kubernetes.issue(node.name + "-weak", "/CN=visitor", signed=True)
    kubernetes.write_kubeconfig(path, {"client-certificate": str(certificate), "client-key": str(key)})
    assert "may not" in (report := check()) and "patch pods/status" in report
    kubernetes.write_kubeconfig(path, {"auth-provider": {"name": "oidc"}})
    refused = start(launch=False, **settings)
    refused.launch()
    assert refused.process.wait(60) == 1 and "auth-provider: is not supported" in refused.log()
