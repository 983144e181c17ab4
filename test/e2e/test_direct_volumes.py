"""The daemon as a node: claims, and the folders that it makes for them."""

import os
import re
import subprocess
import uuid

import pytest
from claims import HOME, SIZE, VOLUMES, Claim, add_class, await_absence, warning_about
from direct_node import CERTIFIED, state_of
from images import BUSYBOX
from plugin import CHECKOUT
from specs import await_file, shell
from waiting import eventually


@pytest.fixture
def root(tmp_path):
    (tmp_path / "homes").mkdir()
    return tmp_path / "homes"


@pytest.fixture
def provisioner(direct, root):
    """provisioner(**fields) gives a node and the name of its StorageClass, which has those fields."""

    def start_node(**fields):
        name = f"c{uuid.uuid4().hex[:8]}"
        node = direct(values=CERTIFIED, Policy={"StorageClasses": {name: str(root)}, "HostPaths": [str(root.parent)]})
        add_class(node, name, **fields)
        return node, name

    return start_node


def folders(root):
    return [each for each in root.iterdir() if each.is_dir()]


def waiting_message(pod, text):
    pod.when(lambda status: text in state_of(status).get("waiting", {}).get("message", ""))


def test_a_pod_waits_for_its_claim_and_follows_it_to_its_volume(direct, share):
    (share / "set").mkdir()
    (share / "set/note").write_text("kept\n")
    node = direct(Policy={"NFS": {"store:/export": str(share)}, "Claims": {"*/listed": str(share / "set")}})
    claim = Claim(node, "set", {"volumeName": node.name})
    pod = claim.run("cat /h/note; touch /h/new 2>&1 | grep -o Read-only", nodeName=node.name)
    listed = Claim(node, "listed").run("cat /h/note", nodeName=node.name)
    taken = [{"name": "h", "ephemeral": {"volumeClaimTemplate": {"spec": SIZE}}}]
    Claim(node, "other-h", {})
    other = node.create(shell("true", volumeMounts=HOME), name="other", volumes=taken, nodeName=node.name)
    waiting_message(pod, "is not bound")

    source = {"server": "store", "path": "/export/set", "readOnly": True}
    holder = {"namespace": node.name, "name": "set", "uid": claim.read()["metadata"]["uid"]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "nfs": source, "claimRef": holder}
    node.cluster.ask("POST", VOLUMES, {"metadata": {"name": node.name}, "spec": spec})
    # Kubernetes would look at the claim again only after up to 15 s.
    node.cluster.ask("PATCH", claim.path, {"metadata": {"annotations": {"look": "again"}}})
    assert pod.output() == "kept\nRead-only\n" and listed.output() == "kept\n"
    waiting_message(other, "was not made for this pod")


def test_without_the_rights_on_claims_other_pods_run(direct):
    node = direct()
    (role,) = [name for name in node.kubectl("get", "clusterroles", "-o", "name").split() if node.name in name]
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/" + role.partition("/")[2]
    body = node.cluster.ask("GET", path)
    body["rules"] = [rule for rule in body["rules"] if not rule["resources"][0].startswith("persistentvolume")]
    node.cluster.ask("PUT", path, body)
    waiting_message(Claim(node, "home").run("true", nodeName=node.name), "cannot read the claim")
    assert node.create(shell("echo ran")).output() == "ran\n"
    assert "following /api/v1/persistentvolume" not in node.plugin.log()


def test_the_notebooks_home_lasts_as_the_manual_says(direct, root):
    page = (CHECKOUT / "docs/how-to/keep-a-notebooks-home.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    name = f"c{uuid.uuid4().hex[:8]}"
    node = direct(linked=True, Policy={"StorageClasses": {name: str(root)}})
    # Busybox stands in for Jupyter.
    script = re.sub(r"image: \S+", f"image: {BUSYBOX}\n      command: [sleep, '600']", script)
    script = script.replace("pool-homes", name).replace("[htcondor]", f"[{node.name}]")
    script = script.replace("kubectl ", f"kubectl --namespace={node.name} ")
    options = {"cwd": root.parent, "env": os.environ | {"KUBECONFIG": str(node.cluster.kubeconfig)}}
    done = subprocess.run(["bash", "-ec", script], text=True, capture_output=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\nstill here\n" in done.stdout
    eventually(lambda: not folders(root), "the folder to go")


def test_a_removal_waits_for_the_last_job_and_outlasts_a_crash(provisioner, root, share):
    node, name = provisioner()
    claim = Claim(node, "home", {"storageClassName": name})
    volume = claim.volume()
    (share / "precious").write_text("kept")
    script = f"mkdir /h/d; ln -s {share} /h/d/link; chmod 0 /h/d; trap '' TERM; echo up; {await_file('go')}"
    pod = claim.run(f"{script}; ls /h >/share/last", terminationGracePeriodSeconds=600)
    eventually(lambda: pod.running().log() == "up\n", "the pod's files")

    # A host path does not lead to the folder, by its name or by a link.
    (folder,) = folders(root)
    (share / "link").symlink_to(folder)
    for path in (folder, share / "link"):
        source = [{"name": "h", "hostPath": {"path": str(path)}}]
        assert "Policy.StorageClasses" in str(node.create(shell("true", volumeMounts=HOME), volumes=source).end())

    node.cluster.ask("DELETE", volume)
    claim.delete()
    node.cluster.ask("PATCH", claim.path, {"metadata": {"finalizers": None}})
    eventually(lambda: node.cluster.ask("GET", volume)["status"]["phase"] == "Released", "the volume's release")
    # The daemon has seen the release by the time that it has served a later claim.
    Claim(node, "later", {"storageClassName": name}).volume()
    assert "created as remove-" not in node.plugin.log()

    (share / "go").touch()
    eventually(lambda: "created as remove-" in node.plugin.log(), "the removal")
    node.plugin.crash()
    node.plugin.start()
    await_absence(node, volume)
    assert (share / "last").read_text() == "d\n" and (share / "precious").exists() and not folders(root)
    eventually(lambda: "folder-job-" not in str(node.plugin.get("/pods")), "the daemon's own jobs to go")


def test_a_machine_without_the_file_system_runs_no_pod_and_removes_nothing(provisioner, root):
    node, name = provisioner()
    kept, deleted = (Claim(node, each, {"storageClassName": name}) for each in ("kept", "deleted"))
    volume = deleted.volume()
    for pod in [claim.run("echo old >/h/note") for claim in (kept, deleted)]:
        pod.output()
        pod.delete()

    away = root.rename(root.with_name("away"))
    root.mkdir()
    pod = kept.run("cat /h/note")
    deleted.delete()
    waiting_message(pod, "is missing")
    assert "is missing" in warning_about(node, volume)
    assert not list(root.iterdir()) and len(folders(away)) == 2

    away.rename(root)
    assert pod.output() == "old\n"
    await_absence(node, volume)
    assert len(folders(root)) == 1


def test_retained_files_stay_and_a_copy_of_their_volume_removes_nothing(provisioner, root):
    node, name = provisioner(reclaimPolicy="Retain", volumeBindingMode="WaitForFirstConsumer")
    template = {"volumeClaimTemplate": {"spec": SIZE | {"storageClassName": name}}}
    main = shell("echo old >/h/note", volumeMounts=HOME)
    pod = node.create(main, name="p", volumes=[{"name": "h", "ephemeral": template}])
    pod.output()
    claim = Claim(node, "p-h")
    volume = claim.volume()
    made = node.cluster.ask("GET", volume)
    pod.delete()
    claim.delete()
    node.cluster.ask("DELETE", volume)
    await_absence(node, volume)

    metadata = {key: made["metadata"][key] for key in ("name", "labels", "annotations")}
    spec = made["spec"] | {"persistentVolumeReclaimPolicy": "Delete"}
    node.cluster.ask("POST", VOLUMES, {"metadata": metadata, "spec": spec})
    assert "no pod has used" in warning_about(node, volume)
    assert [each.read_text() for each in root.rglob("note")] == ["old\n"]


def test_two_daemons_keep_to_their_own_claims(provisioner, direct, share):
    first, name = provisioner(volumeBindingMode="WaitForFirstConsumer")
    second = direct(Policy={"StorageClasses": {name: str(share)}, "HostPaths": []})
    for node in (first, second):
        claim = Claim(node, "home", {"storageClassName": name})
        claim.run("true")
        assert node.cluster.ask("GET", claim.volume())["spec"]["csi"]["volumeAttributes"]["node"] == node.name
    assert [node.plugin.log().count("made the volume") for node in (first, second)] == [1, 1]
