"""The node's certificate, the policy that holds its account, and the commands `join` and `approve`."""

import base64
import datetime
import json
import os
import re
import stat
import string
import subprocess
import uuid

import pytest
import yaml
from direct_node import CERTIFIED, DirectNode, state_of
from plugin import CHECKOUT, DAEMON, PROGRAMS
from specs import await_file, shell
from waiting import eventually, unused_port

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
VOLUMES = "/api/v1/persistentvolumes"
CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
OWN_SECRET = [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "own", "key": "word"}}}]


def command(node, *words):
    options = {"cwd": node.plugin.directory, "env": node.plugin.env, "capture_output": True, "text": True}
    return subprocess.run([DAEMON, *words], **options, timeout=200, check=False)


def certificate_of(node):
    kept = json.loads((node.plugin.data / "node-certificate.json").read_text())
    for key in ("certificate", "key"):
        (node.directory / key).write_text(kept[key])
    return node.directory / "certificate", node.directory / "key"


def requests_of(node):
    return node.cluster.ask("GET", f"{REQUESTS}?labelSelector=htcondor-job.vk.io/node={node.name}")["items"]


def signing_request(directory, subject, signer=CLIENT_SIGNER):
    make = ["openssl", "req", "-new", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    text = subprocess.run([*make, "-subj", subject, "-keyout", directory / "unused"], capture_output=True, check=True)
    spec = {"request": base64.b64encode(text.stdout).decode(), "signerName": signer}
    return {"metadata": {"generateName": "test-"}, "spec": spec | {"usages": ["digital signature", "client auth"]}}


def volume(name, node, **source):
    csi = {"driver": "shared-folder.htcondor-job.vk.io", "volumeHandle": name, "volumeAttributes": {"node": node}}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "none"}
    return {"metadata": {"name": name}, "spec": spec | {"csi": csi | source}}


def test_neither_credential_reaches_what_is_a_strangers(direct):
    node = direct(values=CERTIFIED)
    cluster, other, here = node.cluster, f"{node.name}-other", node.path
    for name in ("own", "foreign"):
        node.put("secrets", name, stringData={"word": name})
    node.put("configmaps", "foreign")
    node.put("serviceaccounts", "foreign")
    cluster.ask("POST", "/api/v1/nodes", {"metadata": {"name": other}})
    cluster.ask("POST", VOLUMES, volume(other, other))
    secret = [{"name": "s", "secret": {"secretName": "foreign"}}]
    foreign = node.create(shell("true"), nodeName=other, serviceAccountName="foreign", volumes=secret)
    unbound = node.create(shell("true"), schedulerName="none")
    own = node.create(shell("echo $WORD; wc -c </var/run/secrets/kubernetes.io/serviceaccount/token", env=OWN_SECRET))
    assert re.fullmatch(r"own\n\d{3,}\n", own.output())

    account, certified = {"token": node.token("node")}, {"certificate": certificate_of(node)}
    note = {"metadata": {"annotations": {"a": "b"}}}
    bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": foreign.name, "uid": foreign.uid}}}
    secret_reference = {"nodePublishSecretRef": {"namespace": node.name, "name": "foreign"}}
    host_path = volume(node.name, node.name)
    host_path["spec"] |= {"csi": None, "hostPath": {"path": "/"}}
    refused = [
        ("GET", f"{here}/secrets/foreign", None),
        ("GET", f"{here}/secrets", None),
        ("GET", f"{here}/configmaps/foreign", None),
        ("POST", f"{here}/serviceaccounts/foreign/token", bound),
        ("POST", f"{here}/serviceaccounts/node/token", {"spec": {}}),
        ("POST", f"{here}/pods", {"metadata": {"name": "made"}, "spec": node.spec(shell("true"), nodeName=node.name)}),
        *(("PATCH", each.path + part, note) for each in (foreign, unbound) for part in ("", "/status")),
        *(("DELETE", each.path, None) for each in (foreign, unbound)),
        *(("PATCH", own.path + part, {"metadata": {"labels": {"app": "db"}}}) for part in ("", "/status")),
        ("PATCH", f"/api/v1/nodes/{other}", note),
        ("POST", "/api/v1/nodes", {"metadata": {"name": f"{node.name}-made"}}),
        ("POST", LEASES, {"metadata": {"name": other}}),
        ("PATCH", f"{VOLUMES}/{other}", note),
        ("DELETE", f"{VOLUMES}/{other}", None),
        ("POST", VOLUMES, volume(node.name, other)),
        ("POST", VOLUMES, volume(node.name, node.name, **secret_reference)),
        ("POST", VOLUMES, host_path),
        ("POST", REQUESTS, signing_request(node.directory, "/CN=admin", "kubernetes.io/kube-apiserver-client")),
    ]
    dry_delete = ("DELETE", unbound.path + "?dryRun=All")
    eventually(lambda: cluster.call(*dry_delete, **account)[0] == 403, "the policy to take effect")
    for credential in (account, certified):
        assert [each[:2] for each in refused if cluster.call(*each, **credential)[0] != 403] == []
    assert cluster.call("GET", f"{here}/secrets/own", **account)[0] == 403
    assert cluster.call("GET", f"{here}/secrets/own", **certified)[0] == 200
    assert cluster.call("POST", f"{VOLUMES}?dryRun=All", volume(node.name, node.name), **account)[0] == 201

    def relabel(key):
        changed = node.node()
        changed["metadata"]["labels"][key] = ""
        del changed["metadata"]["resourceVersion"]
        return cluster.call("PUT", f"/api/v1/nodes/{node.name}?dryRun=All", changed, **account)[0]

    keys = ("node-role.kubernetes.io/control-plane", "a.node-restriction.kubernetes.io/b", "site")
    assert [relabel(key) for key in keys] == [403, 403, 200]

    # Neither the cluster nor `approve` lets either become another node, or join another group.
    ours, theirs = f"/CN=system:node:{node.name}", f"/CN=system:node:{other}"
    subjects = (theirs, "/O=system:masters" + ours, theirs + ours, ours + theirs)
    requests = [signing_request(node.directory, "/O=system:nodes" + each) for each in subjects]
    assert cluster.call("POST", REQUESTS, requests[0], **certified)[0] == 403
    made = [cluster.call("POST", REQUESTS, each, **account)[1] for each in requests]
    assert node.approve().startswith(f"the node {node.name} has a certificate until")
    assert [cluster.ask("GET", f"{REQUESTS}/{each['metadata']['name']}")["status"] for each in made] == [{}] * 4
    assert "grants all that the node needs\n" in command(node, "check").stdout
    own.delete()
    own.await_removal()
    cluster.ask("DELETE", f"/api/v1/nodes/{other}")


def test_the_certificate_renews_itself_and_one_that_is_unfit_takes_an_approval(kubernetes, start, share):
    node = DirectNode(kubernetes, share, *CERTIFIED)
    node.plugin = start(launch=False, **node.settings)
    node.put("secrets", "own", stringData={"word": "own"})
    kept = node.plugin.data / "node-certificate.json"
    node.plugin.data.mkdir(0o700)

    def keep(name, days, signed=True):
        now = datetime.datetime.now(datetime.UTC)
        begin, end = ((now + datetime.timedelta(each)).strftime("%Y%m%d%H%M%SZ") for each in days)
        subject = f"/O=system:nodes/CN=system:node:{name}"
        files = kubernetes.issue(node.name, subject, signed, "-not_before", begin, "-not_after", end)
        certificate, key = (json.dumps(each.read_text())[1:-1] for each in files)
        sample = string.Template((CHECKOUT / "test/formats/kubelet-certificate-1.json").read_text())
        kept.write_text(sample.substitute(certificate=certificate, key=key))
        return kept.read_text()

    aged = keep(node.name, (-95, 5))
    node.plugin.start()
    eventually(lambda: kept.read_text() != aged, "the renewal")
    assert [each["spec"]["username"] for each in requests_of(node)] == [f"system:node:{node.name}"]
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    node.plugin.stop()

    keep("former", (-1, 99))
    assert 'it is for "system:node:former"' in command(node, "check").stdout
    keep(node.name, (-1, 99), signed=False)
    assert "the node's certificate does not work" in command(node, "check").stdout
    node.plugin.start()
    eventually(lambda: "certificate approve" in node.plugin.log(), "a request in place of the distrusted certificate")
    node.plugin.stop()

    keep(node.name, (-100, -1))
    node.plugin.start()
    node.await_namespace()
    pod = node.create(shell("echo $WORD", env=OWN_SECRET), nodeName=node.name)
    status = pod.when(lambda status: "certificate approve" in state_of(status).get("waiting", {}).get("message", ""))
    assert "it expired at" in node.plugin.log()
    node.kubectl("certificate", "approve", state_of(status)["waiting"]["message"].split()[-1])
    assert pod.output() == "own\n"


class JoiningNode(DirectNode):
    """One that has no account yet."""

    def install_account(self, values):
        return str(self.directory / "kubeconfig")

    def join(self, *flags):
        return command(self, "join", f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={self.name}", *flags)


def test_the_manual_makes_a_node_of_an_access_point(kubernetes, start, share, tmp_path):
    page = (CHECKOUT / "docs/how-to/install-on-an-access-point.md").read_text()
    section = page.partition("## Connect it as a node")[2].partition("\n## ")[0]
    node = JoiningNode(kubernetes, share)
    node.plugin = start(launch=False)
    for directory in ("/etc/interlink-htcondor", "/var/lib/interlink-htcondor"):
        section = section.replace(directory, str(node.plugin.directory))
    settings = yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.S)[1].replace("192.0.2.10", "127.0.0.1"))
    settings["Node"] |= {"Name": node.name, "KubeletPort": node.port}
    settings["Link"]["Port"] = unused_port()
    node.plugin.write_config(**settings)
    (tmp_path / ".kube").mkdir()
    kubernetes.write_kubeconfig(tmp_path / ".kube/config", {"token": kubernetes.token, "as-user-extra": {}})
    kubeconfig = node.plugin.directory / "kubeconfig"

    def run(line):
        # The test's one user stands in for root and for `interlink`.
        sudo = 'sudo() { [ "$1" != -u ] || shift 2; "$@"; }; '
        env = node.plugin.env | {"HOME": str(tmp_path), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-ec", sudo + line], env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    join, restart, check = re.search(r"```sh\n(.*?)```", section, re.S)[1].splitlines()
    assert "made the ValidatingAdmissionPolicy" in run(join)
    assert "made the" not in run(join)
    written = kubeconfig.read_text()
    assert kubernetes.token not in written
    assert restart == "sudo systemctl restart interlink-htcondor"
    node.plugin.start()
    node.await_registration()
    assert "grants all that the node needs\n" in run(check)

    eventually(lambda: kubeconfig.read_text() != written, "the token's renewal")
    assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600
    assert f"system:serviceaccount:interlink:{node.name}-node" in node.kubectl(
        "auth", "whoami", f"--kubeconfig={kubeconfig}"
    )
    token = json.loads(kubeconfig.read_text())["users"][0]["user"]["token"]
    assert kubernetes.call("POST", f"{node.path}/serviceaccounts/default/token", {"spec": {}}, token=token)[0] == 403
    node.put("secrets", "own", stringData={"word": "own"})
    assert node.create(shell("echo $WORD", env=OWN_SECRET)).output() == "own\n"
    assert len(requests_of(node)) == 2, "only `join` has asked"


def test_join_grants_what_the_chart_does_and_refuses_what_it_would_harm(kubernetes, start, share):
    node = JoiningNode(kubernetes, share)
    node.plugin = start(launch=False, **node.settings)
    cluster, label, place = kubernetes, "node-restriction.kubernetes.io/site", f"{node.name}-made"
    kinds = "namespaces,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    kinds += ",validatingadmissionpolicies,validatingadmissionpolicybindings"
    selector = f"--selector=app.kubernetes.io/managed-by=interlink-htcondor,htcondor-job.vk.io/node={node.name}"

    def essence(each):
        rights = {key: each.get(key) for key in ("rules", "roleRef", "subjects")}
        policy = {key: each.get("spec", {}).get(key) for key in ("validations", "variables", "matchConditions")}
        return (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]), rights | policy

    def compare(*values):
        render = ["helm", "template", f"{node.name}-node", CHECKOUT / "conf/chart", "--namespace", place]
        render += ["-s", "templates/access.yaml", f"--set=nodeName={node.name}", *(f"--set={each}" for each in values)]
        charted = dict(map(essence, filter(None, yaml.safe_load_all(subprocess.check_output(render)))))
        joined = dict(map(essence, cluster.get(kinds, "--all-namespaces", selector)["items"]))
        assert {key: joined.get(key) for key in charted} == charted
        return sorted(kind for kind, _, _ in joined.keys() - charted.keys())

    network = {"Network": {"PodCIDR": "10.250.0.0/16"}, "Link": {"Address": "127.0.0.1"}}
    node.plugin.write_config(**node.configured(Node={"Labels": {label: "a"}}, **network))
    assert node.join(f"--namespace={place}", "--former-node=old").returncode == 0
    escaped = label.replace(".", r"\.")
    values = ("network.podCIDR=10.250.0.0/16", "formerNodeNames={old}", f"config.Node.Labels.{escaped}=a")
    assert compare(*values) == ["Namespace", "Role", "RoleBinding"]
    node.plugin.write_config(**node.configured(Kubernetes={"NodeCertificate": False}))
    assert node.join(f"--namespace={place}").returncode == 0
    assert compare(*values, "nodeCertificate=false") == ["Namespace", "Role", "RoleBinding"]
    assert len(requests_of(node)) == 1

    def refusal(**config):
        node.plugin.write_config(**node.configured(**config))
        done = node.join()
        assert done.returncode == 1 and not done.stdout
        return done.stderr

    real = f"{node.name}-real"
    cluster.ask("POST", "/api/v1/nodes", {"metadata": {"name": real}, "status": {"nodeInfo": {"bootID": "1"}}})
    assert "is a real machine" in refusal(Node={"Name": real})
    assert (
        "is a real machine" in command(node, "approve", f"--kubeconfig={cluster.kubeconfig}", f"--node={real}").stderr
    )
    cluster.ask("DELETE", f"/api/v1/nodes/{real}")
    assert "move it away" in refusal(Kubernetes={"Kubeconfig": str(cluster.kubeconfig)})
    assert "cannot write in /etc" in refusal(Kubernetes={"Kubeconfig": "/etc/kubeconfig"})
    assert "where the credential goes" in refusal(Kubernetes={"Kubeconfig": "in-cluster"})


def test_after_a_change_of_name_the_former_pods_end_and_the_new_name_gets_its_certificate(kubernetes, start, share):
    node = JoiningNode(kubernetes, share)
    node.plugin = start(launch=False, **node.settings)
    assert node.join().returncode == 0
    node.plugin.start()
    old = node.await_registration().create(shell(await_file("go"))).running()
    node.plugin.stop()
    name = f"n{uuid.uuid4().hex[:8]}"
    node.plugin.write_config(**node.configured(Node={"Name": name}))
    assert node.join(f"--former-node={node.name}").returncode == 0
    node.plugin.start()
    new = node.create(shell("echo new"), nodeName=name, nodeSelector={})
    (share / "go").touch()
    assert old.end()["phase"] == "Succeeded" and new.end()["phase"] == "Succeeded"
    old.delete()
    old.await_removal()


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_an_exec_plugin_runs_again_when_its_credential_is_refused(kubernetes, start, share, kind):
    node = DirectNode(kubernetes, share)
    printed, runs = share / "printed", share / "runs"

    def credential(is_valid):
        status = {"token": node.token("node") if is_valid else "made-up"}
        if kind == "certificate":
            files = kubernetes.issue(node.name, f"/CN=system:serviceaccount:{node.name}:node", is_valid)
            status = {"clientCertificateData": files[0].read_text(), "clientKeyData": files[1].read_text()}
        (share / "draft").write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
        (share / "draft").rename(printed)

    version = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", f"echo >>{runs}; cat {printed}"]}
    kubernetes.write_kubeconfig(share / f"{node.name}.kubeconfig", {"exec": plugin | {"interactiveMode": "Never"}})
    credential(False)
    node.plugin = start(**node.settings)
    eventually(lambda: "refuses the credential" in node.plugin.log(), "the refusal")
    credential(True)
    node.await_registration()
    assert len(runs.read_text()) >= 2
