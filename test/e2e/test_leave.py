"""`leave`, with a daemon that runs, is stopped, or has lost its data directory."""

import json
import shutil
import subprocess
import uuid

from claims import Claim, add_class, await_absence
from condor import wrap_tool
from direct_node import state_of
from plugin import DAEMON
from specs import await_file, pod_request, shell
from waiting import eventually

UNPLACEABLE = {"requests": {"cpu": "999"}}
# Ends only when the test lets it, after it has been asked to.
SLOW_TO_STOP = f"trap 'touch /share/asked; {await_file('let')}; touch /share/done; exit 0' TERM; sleep 600 & wait"


def launch_leave(plugin, *flags, env=None):
    command = [DAEMON, "leave", *map(str, flags)]
    options = {"cwd": plugin.directory, "env": plugin.env | (env or {}), "text": True}
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)


def leave(plugin, *flags, code=0, env=None):
    """What it prints."""
    with launch_leave(plugin, *flags, env=env) as process:
        output = process.communicate(timeout=300)[0]
    assert process.returncode == code, output
    return output


def for_good(node):
    return f"--confirm={node.name}", f"--kubeconfig={node.cluster.kubeconfig}"


def jobs_of(node):
    return node.plugin.pool.ads("condor_q", f'InterlinkNode == "{node.name}"')


def submit(pool, lines):
    """The cluster of jobs that no machine takes."""
    description = f"executable = /bin/true\ninitialdir = {pool.directory}\nrequirements = false\n{lines}\n"
    return pool.tool("condor_submit", "-terse", "-", stdin=description, check=True).split(".")[0]


def lease_of(node):
    return f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node.name}"


def is_gone(node):
    return [node.cluster.call("GET", path)[0] for path in (f"/api/v1/nodes/{node.name}", lease_of(node))] == [404, 404]


def test_a_running_node_is_drained_through_an_interruption_and_keeps_its_users_files(
    direct, share, kubernetes, tmp_path
):
    (homes := tmp_path / "homes").mkdir()
    class_name = f"c{uuid.uuid4().hex[:8]}"
    node = direct(Policy={"StorageClasses": {class_name: str(homes)}})
    add_class(node, class_name)
    claim = Claim(node, "home", {"storageClassName": class_name})
    slow = node.create(shell(SLOW_TO_STOP), terminationGracePeriodSeconds=300)
    template = {
        "metadata": {"labels": {"app": "a"}, "annotations": {"htcondor-job.vk.io/daemon-set": "run"}},
        "spec": node.spec(shell("exec sleep 600"), restartPolicy="Always", tolerations=[{"operator": "Exists"}]),
    }
    for kind in ("DaemonSet", "ReplicaSet"):
        node.apply("apps/v1", kind, kind.lower(), {"selector": {"matchLabels": {"app": "a"}}, "template": template})
    volume = claim.volume()
    claim.run("echo mine >/h/note").output()
    slow.running()
    eventually(lambda: len(jobs_of(node)) == 3, "the three jobs that run")

    labels = {"app.kubernetes.io/managed-by": "interlink-htcondor", "htcondor-job.vk.io/node": node.name}
    for name, its_labels in (("joined", labels), ("other", labels | {"htcondor-job.vk.io/node": "other"})):
        kubernetes.ask("POST", f"{node.path}/serviceaccounts", {"metadata": {"name": name, "labels": its_labels}})

    confirm, kubeconfig = for_good(node)
    preview = leave(node.plugin, kubeconfig, code=1)
    assert "has 4 pod(s), and 1 volume(s)" in preview and "has 3 job(s)" in preview and "1 object(s)" in preview
    assert "but Node.Name is" in leave(node.plugin, "--confirm=another", kubeconfig, code=1)
    assert "administrator's credential" in leave(node.plugin, confirm, code=1)
    assert not node.node()["spec"].get("unschedulable") and "deletionTimestamp" not in slow.read()["metadata"]

    with launch_leave(node.plugin, confirm, kubeconfig) as interrupted:
        eventually(lambda: (share / "asked").exists() and (node.plugin.data / "leaving").exists(), "the drain")
        interrupted.kill()
    node.plugin.crash()
    node.plugin.start()
    late = node.create(shell("true"), nodeName=node.name)
    late.when(lambda status: "takes no pods" in state_of(status).get("waiting", {}).get("message", ""))
    (share / "let").touch()

    output = leave(node.plugin, confirm, kubeconfig)
    assert (share / "done").exists() and not jobs_of(node) and is_gone(node)
    assert not [pod for pod in node.pods() if pod["spec"].get("nodeName")]
    accounts = {each["metadata"]["name"] for each in kubernetes.ask("GET", f"{node.path}/serviceaccounts")["items"]}
    assert "other" in accounts and "joined" not in accounts

    (note,) = homes.glob("*/data/note")
    assert str(note.parent) in output
    claim.delete()
    kubernetes.ask("DELETE", volume)
    await_absence(node, volume)
    assert note.read_text() == "mine\n"
    eventually(lambda: "is not made again" in node.plugin.log(), "the daemon to miss its Node")
    assert is_gone(node)
    for kind in ("DaemonSet", "ReplicaSet"):
        kubernetes.ask("DELETE", f"/apis/apps/v1/namespaces/{node.name}/{kind.lower()}s/{kind.lower()}")


def test_a_stopped_node_leaves_only_when_its_schedd_has_answered(direct, start, share, tmp_path):
    node = direct(remote=True)
    flags = [*node.plugin.pool.remote_flags(), *for_good(node)]
    held = node.create(shell(SLOW_TO_STOP), terminationGracePeriodSeconds=300, metadata={"finalizers": ["a.test/b"]})
    ordinary = node.create(shell("exec sleep 600"))
    held.running()
    ordinary.running()
    node.plugin.stop()
    node.plugin.write_config(DataRootFolder=str(node.plugin.data))
    (share / "let").touch()

    # Another daemon, which was given this node's name by mistake.
    twin = start(**node.configured())
    twin.stop()
    assert "so it stays" in leave(twin, *for_good(node))
    assert "give the flags that the daemon had" in leave(node.plugin, *for_good(node), code=1)
    silent = wrap_tool(tmp_path, "condor_q", "exec sleep 600")
    assert "Nothing has been removed" in leave(node.plugin, *flags, "--timeout=1", env=silent, code=1)
    assert len(jobs_of(node)) == 2 and not node.node()["spec"].get("unschedulable")

    (tmp_path / "refusing").mkdir()
    refusing = wrap_tool(tmp_path / "refusing", "condor_rm", "echo denied >&2; exit 1")
    assert "not finished" in leave(node.plugin, *flags, "--timeout=2", env=refusing, code=1)
    assert len(jobs_of(node)) == 2 and node.node() and ordinary.read()

    # An earlier data directory of this node has served another node too.
    key, pool = "htcondor-job.vk.io/owned", node.plugin.pool
    owned = json.loads(node.node()["metadata"]["annotations"][key]) | {"predecessors": ["earlier"]}
    node.cluster.ask("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"annotations": {key: json.dumps(owned)}}})
    for name in (node.name, "elsewhere"):
        submit(pool, f'MY.InterlinkInstance = "earlier"\nMY.InterlinkNode = "{name}"\nqueue')

    output = leave(node.plugin, *flags)
    assert [job["InterlinkNode"] for job in pool.ads("condor_q", 'InterlinkInstance == "earlier"')] == ["elsewhere"]
    pool.tool("condor_rm", "-constraint", 'InterlinkInstance == "earlier"')
    assert (share / "done").exists() and not jobs_of(node) and is_gone(node) and ordinary.read() is None
    assert held.read()["status"]["phase"] == "Failed" and f"{held.name} remains without a job: a finalizer" in output
    assert not list((node.plugin.data / "pods").iterdir())
    node.cluster.ask("PATCH", held.path, {"metadata": {"finalizers": None}})
    held.await_removal()
    leave(node.plugin, *flags)


def test_a_plugin_leaves_with_its_own_jobs_alone(start):
    def waiting_pod():
        return pod_request(shell("true", resources=UNPLACEABLE))

    running, lost = start(AccessPoints=[{"Name": name, "MaxJobs": 1} for name in "ab"]), start()
    pods, others = [running.create(waiting_pod()) for _ in range(3)], lost.create(waiting_pod())
    assert "the daemon still runs" in leave(running, "--confirm=htcondor")
    assert not any(map(running.pool.queued, pods)) and running.get("/pods")["pods"] == []
    assert running.refusal(waiting_pod())[0] == 503
    assert [job["JobStatus"] for job in lost.pool.queued(others)] == [1]
    running.stop()
    assert running.start().create(waiting_pod()).job

    lost.stop()
    instance = json.loads((lost.data / "instance.json").read_text())["id"]
    assert "is for a lost data directory" in leave(lost, "--confirm=htcondor", f"--instance={instance}", code=1)
    shutil.rmtree(lost.data)
    assert "no daemon has used" in leave(lost, "--confirm=htcondor", code=1)
    assert "letters and digits" in leave(lost, "--confirm=htcondor", '--instance=" || true', code=1)
    leave(lost, "--confirm=htcondor", f"--instance={instance}")
    assert not lost.pool.queued(others) and not lost.data.exists()


def test_jobs_that_are_yet_to_be_made_and_the_python_plugins_go_too(start, pool):
    plugin = start()
    plugin.stop()
    instance = json.loads((plugin.data / "instance.json").read_text())["id"]

    factory = submit(pool, f'MY.InterlinkInstance = "{instance}"\nmax_materialize = 1\nqueue 1000')
    adopted, foreign = submit(pool, "queue"), submit(pool, "queue")
    (plugin.data / f"pod-{uuid.uuid4()}.jid").write_text(adopted)
    leave(plugin, "--confirm=htcondor")
    left = pool.ads("condor_q", f"member(ClusterId, {{{factory}, {adopted}, {foreign}}})")
    pool.tool("condor_rm", foreign)
    assert [(str(job["ClusterId"]), job["JobStatus"]) for job in left] == [(foreign, 1)]
    assert not pool.tool("condor_q", "-factory", factory, "-af", "ClusterId") and not list(plugin.data.glob("*.jid"))
