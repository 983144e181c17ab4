"""The how-tos for backup, restore, moving the data directory, upgrade and removal, command by command."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml
from direct_node import DirectNode, control_plane
from images import BUSYBOX, runtime
from page_runner import AccessPoint, ChartKubelet, commands_of
from plugin import CHECKOUT
from specs import await_file, shell
from test_leave import is_gone
from test_packaging import package
from waiting import eventually

STEPS = "for step in one two three; do while [ ! -e /share/$step ]; do sleep 0.1; done; echo $step; done"


class NodeWithoutAccount(DirectNode):
    """`join` or the chart makes it."""

    def install_account(self, values):
        return "/var/lib/interlink-htcondor/kubeconfig"


def await_registration(node):
    eventually(lambda: node.cluster.call("GET", f"/api/v1/nodes/{node.name}")[0] == 200, "the Node")
    node.await_namespace()


def take_step(pod, share, step):
    """The pod's log must come on, whatever has been done to the data directory."""
    (share / step).touch()
    eventually(lambda: pod.node.run("logs", pod.name).stdout.endswith(f"{step}\n"), f"step {step} in the log", 90)


def test_an_access_points_pages_work_as_written(kubernetes, pool, busybox, share, tmp_path_factory, request):
    node = NodeWithoutAccount(kubernetes, share)
    # A short path, for the sockets.
    machine = AccessPoint(tmp_path_factory.mktemp("m"), pool, kubernetes)
    request.addfinalizer(machine.close)
    other_disk = tempfile.TemporaryDirectory(dir="/dev/shm")
    request.addfinalizer(other_disk.cleanup)
    new_directory = Path(other_disk.name) / "data"
    assert new_directory.parent.stat().st_dev != machine.state.stat().st_dev

    def page(name):
        return commands_of(name, "On an access point", NEW_DIRECTORY=new_directory, NODE_NAME=node.name)

    def edit_config(**keys):
        file = machine.root / "etc/interlink-htcondor/SidecarConfig.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | keys))

    package("DEB", "*.deb", machine.home)
    machine.run("apt install ./interlink-htcondor_*.deb")
    edit_config(**node.settings, SingularityPath=runtime(), ImageOverrides={BUSYBOX: str(busybox)}, QueuePollSeconds=1)
    (join,) = commands_of("install-on-an-access-point.md", "Connect it as a node")
    machine.run(join)
    await_registration(node)
    running = node.create(shell(STEPS))
    queued = node.create(shell("echo late", resources={"requests": {"memory": "999Gi"}}), nodeName=node.name)
    running.running()
    eventually(lambda: pool.queued(queued), "the job that waits")

    back_up, restore = page("back-up-and-restore.md")
    machine.run(back_up)
    assert (machine.home / "interlink-data.tar.gz").stat().st_mode & 0o077 == 0
    machine.run("rm /var/lib/interlink-htcondor/data/instance.json")
    machine.run(restore)
    take_step(running, share, "one")

    move, list_links, end_the_wait = page("move-the-data-directory.md")
    machine.run(move + end_the_wait)
    assert running.uid in machine.run(list_links)
    take_step(running, share, "two")
    (job,) = pool.queued(queued)
    pool.tool("condor_qedit", f"{job['ClusterId']}.{job['ProcId']}", "RequestMemory", "128", check=True)
    assert queued.output() == "late\n"
    machine.run(back_up + restore)

    reload, upgrade = page("upgrade.md")
    edit_config(Node=node.settings["Node"] | {"Labels": {"edited": "yes"}})
    machine.run(reload)
    eventually(lambda: node.node()["metadata"]["labels"].get("edited"), "the new label")
    starts = machine.log().count("listening on")
    machine.run(upgrade)
    assert machine.log().count("listening on") == starts + 1
    take_step(running, share, "three")
    assert running.output() == "one\ntwo\nthree\n"

    last = node.create(shell(await_file("never"))).running()
    look, confirm, purge = page("remove.md")
    assert "has 3 pod(s)" in machine.run(look, code=1)
    joined = "serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,csr,validatingadmissionpolicies"
    joined = ("get", f"{joined},validatingadmissionpolicybindings", "-A", f"-l=htcondor-job.vk.io/node={node.name}")
    assert "validatingadmissionpolicy" in kubernetes.kubectl(*joined)
    machine.run(confirm)
    assert not kubernetes.kubectl(*joined)
    assert not machine.run(list_links)
    machine.run(purge)
    assert is_gone(node) and not node.pods() and not pool.queued(last)
    assert not (machine.root / "run/daemon.pid").exists()
    assert [path.relative_to(machine.root) for path in machine.root.rglob("*interlink*")] == [
        Path("run/interlink-htcondor")
    ]


def test_helms_pages_work_as_written(pool, busybox, share, tmp_path, request):
    cluster = control_plane(tmp_path / "cluster", more_controllers=["garbage-collector-controller"])
    request.addfinalizer(cluster.close)
    cluster.kubectl("create", "namespace", "interlink")
    cluster.kubectl("label", "namespace/interlink", "pod-security.kubernetes.io/enforce=restricted")
    kubelet = ChartKubelet(tmp_path, pool, cluster)
    request.addfinalizer(kubelet.close)
    node = NodeWithoutAccount(cluster, share)
    config = {
        "SingularityPath": runtime(),
        "ImageOverrides": {BUSYBOX: str(busybox)},
        "Policy": node.settings["Policy"],
    }
    values = {"htcondor": {"collector": pool.collector, "schedd": pool.schedd, "tokenSecret": ""}, "config": config}
    (kubelet.home / "values.json").write_text(json.dumps(values | {"nodeName": node.name}))
    install = "helm install htcondor-node conf/chart --namespace interlink --values values.json"
    await_daemon = "kubectl --namespace interlink rollout status deployment/htcondor-node"

    def page(name):
        return commands_of(name, "Under Helm", NEW_CLASS="larger", VERSION="next")

    kubelet.run(f"{install}; {await_daemon}")
    await_registration(node)
    running = node.create(shell(STEPS + "; " + await_file("never"))).running()
    (inspect,) = page("troubleshoot.md")
    output = kubelet.run(inspect)
    assert running.name in output and "spooled" in output

    back_up, stop, restore = page("back-up-and-restore.md")
    kubelet.run(back_up)
    take_step(running, share, "one")

    save, replace_claim, update_values = page("move-the-data-directory.md")
    kubelet.run(stop + save + replace_claim)
    cluster.kubectl("delete", "lease", node.name, "--namespace=kube-node-lease")
    kubelet.run(restore + update_values)
    take_step(running, share, "two")

    (upgrade,) = page("upgrade.md")
    kubelet.run(upgrade)
    (daemon,) = cluster.get("pods", "--namespace=interlink")["items"]
    assert daemon["spec"]["containers"][0]["image"].endswith(":next")

    uninstall, keep_jobs = page("remove.md")
    kubelet.run(keep_jobs + stop.splitlines()[1])
    kubelet.run(f"{install} --set storage.className=larger,storage.size=50Gi; {await_daemon}")
    take_step(running, share, "three")
    kubelet.run(uninstall)
    assert is_gone(node) and not node.pods() and not pool.queued(running)
    left = cluster.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,jobs", "-A")
    assert "leave" not in left


def test_the_hook_has_the_daemons_flags_and_volumes_and_is_in_no_template(kubernetes):
    def render(*words):
        values = ["--set=extraArgs={--debug=D_ALL}", '--set-json=extraVolumes=[{"name":"x","emptyDir":{}}]']
        command = ["helm", "template", "release", CHECKOUT / "conf/chart", *values, *words]
        text = subprocess.run(command, env=kubernetes.env, text=True, capture_output=True, check=True).stdout
        objects = filter(None, yaml.safe_load_all(text))
        return {
            each["metadata"]["name"]: each["spec"]["template"]["spec"]
            for each in objects
            if "template" in each.get("spec", {})
        }

    assert "release-leave" not in render()
    pods = render("--dry-run=server")
    hook, daemon = pods["release-leave"], pods["release"]
    assert all(hook[key] == daemon[key] for key in ("volumes", "securityContext"))
    (hook,), (daemon,) = hook["containers"], daemon["containers"]
    assert all(hook[key] == daemon[key] for key in ("image", "volumeMounts", "securityContext"))
    assert hook["args"][-len(daemon["args"]) :] == daemon["args"]
