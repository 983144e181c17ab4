"""`pool manifests` and `pool ensure` on a real kube-apiserver, and the pool's pods on hosts of their own."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml
from condor import wrap_tool
from hosts import HostedPlugin, Network
from images import BUSYBOX, runtime
from kube import ApiServer
from plugin import CHECKOUT, DAEMON, PROGRAMS
from specs import pod_request, shell
from virtual_node import VirtualNode
from waiting import eventually

# Stands in for JobSet's API, of which `ensure` relies on the name and on the refusal to change the jobs.
JOBSET_API = yaml.safe_load("""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jobsets.jobset.x-k8s.io}
spec:
  group: jobset.x-k8s.io
  scope: Namespaced
  names: {kind: JobSet, plural: jobsets}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-validations: [{rule: self == oldSelf, message: field is immutable}]
""")
KINDS = "configmaps,secrets,services,persistentvolumeclaims,statefulsets,jobsets,pods"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(ApiServer(tmp_path_factory.mktemp("cluster"))) as server:
        server.without_jobset = pool(server, "ensure", "--name=early")
        server.create(JOBSET_API)
        eventually(lambda: server.run("get", "jobsets").returncode == 0, "the JobSet API")
        server.start_controllers(
            "garbage-collector-controller", "statefulset-controller", "persistentvolumeclaim-protection-controller"
        )
        yield server


@pytest.fixture
def name():
    return "p" + uuid.uuid4().hex[:6]


def pool(cluster, *words, env=None):
    command = [DAEMON, "pool", *words]
    return subprocess.run(command, env={**cluster.env, **(env or {})}, text=True, capture_output=True, timeout=300)


def ensure(cluster, *words):
    """Its steps, such as "secret created"."""
    done = pool(cluster, "ensure", *words)
    assert done.returncode == 0, done.stderr
    return [" ".join(step) for step in re.findall(r"^([a-z]+)\S*/\S+ (\w+)$", done.stdout, re.MULTILINE)]


def objects_of(cluster, name, kinds=KINDS):
    found = cluster.get(kinds, f"--selector=htcondor.vk.io/pool={name}")["items"]
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found}


def test_ensure_creates_in_order_repeats_resizes_and_one_delete_removes_it_all(cluster, name):
    assert ensure(cluster, "--name", name) == [
        f"{kind} created" for kind in ("configmap", "secret", "service", "persistentvolumeclaim", "jobset")
    ]
    first = objects_of(cluster, name)
    assert {step.split()[1] for step in ensure(cluster, "--name", name)} == {"unchanged"}
    second = objects_of(cluster, name)
    # The API server gives a claim a new version at its first repeated apply.
    for objects in (first, second):
        del objects[f"PersistentVolumeClaim/{name}-queue"]["metadata"]["resourceVersion"]
    assert second == first

    assert ensure(cluster, "--name", name, "--size=3")[-1] == "jobset replaced"
    jobs = objects_of(cluster, name)[f"JobSet/{name}"]["spec"]["replicatedJobs"]
    assert [job["template"]["spec"]["parallelism"] for job in jobs] == [1, 1, 3]

    stateful = ["--name", name, "--workload=statefulset"]
    assert ensure(cluster, *stateful)[4:] == ["statefulset created"] * 3 + ["jobset deleted"]
    assert ensure(cluster, *stateful, "--size=2")[4:] == ["statefulset unchanged"] * 2 + ["statefulset updated"]
    eventually(lambda: len(objects_of(cluster, name, "pods")) == 4, "the pods")
    assert objects_of(cluster, name)[f"Secret/{name}"] == first[f"Secret/{name}"]

    cluster.kubectl("delete", f"configmap/{name}")
    eventually(lambda: not objects_of(cluster, name), "the garbage collector")


def test_the_printed_manifests_are_accepted_hold_no_credential_and_can_be_taken_over(cluster, name):
    flags = ["--spec", CHECKOUT / "conf/pool.yaml", "--name", name]
    secret = pool(cluster, "ensure", "--secret-only", *flags)
    printed = pool(cluster, "manifests", *flags)
    assert (secret.returncode, printed.returncode, printed.stderr) == (0, 0, "")
    cluster.kubectl("apply", "--filename=-", stdin=printed.stdout)
    made = objects_of(cluster, name)
    assert {"start-manager", "start-submit", "start-execute"} <= set(made[f"ConfigMap/{name}"]["data"])
    assert made[f"Service/{name}"]["spec"]["clusterIP"] == "None"

    # The JobSet's controller would create these.
    for job in made[f"JobSet/{name}"]["spec"]["replicatedJobs"]:
        body = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job["name"]}, **job["template"]}
        cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=json.dumps(body))

    shown = secret.stdout + secret.stderr + printed.stdout
    credentials = made[f"Secret/{name}"]["data"].values()
    assert len(credentials) == 4
    assert not [each for each in credentials if each in shown or base64.b64decode(each).decode().strip() in shown]
    assert ensure(cluster, *flags) == ["configmap unchanged"] + [
        f"{kind} updated" for kind in ("secret", "service", "persistentvolumeclaim", "jobset")
    ]


def test_ensure_says_what_is_in_its_way_and_then_writes_nothing(cluster, name, tmp_path):
    def refusal(*words, env=None):
        done = pool(cluster, "ensure", "--name", name, *words, env=env)
        assert done.returncode == 1 and not objects_of(cluster, name)
        return done.stderr

    assert "--workload statefulset" in cluster.without_jobset.stderr and not objects_of(cluster, "early")
    assert "--size" in refusal("--size=0")
    assert "kubectl" in refusal(env={"PATH": str(tmp_path)})
    assert "Forbidden" in refusal(env=wrap_tool(tmp_path, "kubectl", 'exec "$real" --as=nobody "$@"'))
    cluster.kubectl("create", "service", "clusterip", name, "--tcp=80")
    assert f"service/{name} exists" in refusal()


@pytest.mark.parametrize("change", ["--size=2", "--image=other"])
def test_ensure_loses_an_ephemeral_queue_only_if_it_is_empty_or_when_told_to(cluster, name, tmp_path, change):
    flags = ["--name", name, "--ephemeral-queue", "--namespace=default"]
    ensure(cluster, *flags)
    # The JobSet's controller and a kubelet would do this.
    job = objects_of(cluster, name, "jobsets")[f"JobSet/{name}"]["spec"]["replicatedJobs"][1]
    pod = job["template"]["spec"]["template"]
    cluster.create({"apiVersion": "v1", "kind": "Pod", **pod, "metadata": {**pod["metadata"], "name": name}})
    cluster.kubectl("patch", f"pod/{name}", "--subresource=status", "--patch", '{"status": {"phase": "Running"}}')
    before = objects_of(cluster, name, "configmaps,jobsets")

    def with_queue(listing):
        env = wrap_tool(tmp_path, "kubectl", f'[ "$1" != exec ] || exec printf "{listing}"; exec "$real" "$@"')
        return pool(cluster, "ensure", *flags, change, env=env)

    unread = pool(cluster, "ensure", *flags, change)
    assert unread.returncode == 1 and "cannot be read" in unread.stderr and "--discard-queue" in unread.stderr
    full = with_queue("1\\n2\\n")
    assert full.returncode == 1 and "holds 2 job(s)" in full.stderr and "--discard-queue" in full.stderr
    assert objects_of(cluster, name, "configmaps,jobsets") == before
    assert ensure(cluster, *flags)[-1] == "jobset unchanged"
    assert "replaced" in with_queue("").stdout
    assert ensure(cluster, *flags, "--image=third", "--discard-queue")[-1] == "jobset replaced"


def test_waiting_ends_with_the_timeout_or_with_the_pools_deadline(cluster, name):
    late = pool(cluster, "ensure", "--name", name, "--wait", "--timeout=1")
    assert late.returncode == 1 and "waiting: manager 0/1, submit 0/1, execute 0/1" in late.stdout
    assert f"{name}-queue is unbound, and the cluster has no default StorageClass" in late.stdout
    without = pool(cluster, "ensure", "--name", name + "e", "--ephemeral-queue", "--wait", "--timeout=1").stdout
    assert "waiting: " in without and "claim" not in without
    status = {"conditions": [{"type": "Failed", "status": "True", "message": "past its deadline"}]}
    cluster.kubectl("patch", f"jobset/{name}", "--type=merge", "--patch", json.dumps({"status": status}))
    assert "has ended (past its deadline)" in pool(cluster, "ensure", "--name", name, "--wait").stderr


class PoolNode:
    """Does a kubelet's work for one pod of the pool."""

    def __init__(self, cluster, network, pod, objects, shared=()):
        self.cluster, self.pod, (self.container,) = cluster, pod["metadata"]["name"], pod["spec"]["containers"]
        self.host = network.boot(pod["spec"]["hostname"], shared)
        self.env = {each["name"]: each["value"].replace("$$", "$") for each in self.container["env"]}
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in self.container["volumeMounts"]:
            self.host.file(mount["mountPath"]).mkdir(parents=True)
            for path, content in self.files_of(volumes[mount["name"]], objects).items():
                self.host.write(f"{mount['mountPath']}/{path}", content)

    @staticmethod
    def files_of(volume, objects):
        if secret := volume.get("secret"):
            data = objects[f"Secret/{secret['secretName']}"]["data"]
            return {item["path"]: base64.b64decode(data[item["key"]]) for item in secret["items"]}
        return objects[f"ConfigMap/{volume['configMap']['name']}"]["data"] if "configMap" in volume else {}

    def start(self):
        self.process = self.host.launch(self.container["command"], self.env, self.container.get("workingDir", "/"))

    def replace(self, network, pod, objects):
        """Ends this pod at once, and returns a ready one that has only its claim."""
        network.shut_down(self.host)
        claim = self.host.file("/pool/queue").rename(network.directory / "claim")
        shutil.rmtree(self.host.root)
        successor = PoolNode(self.cluster, network, pod, objects)
        claim.rename(successor.host.file("/pool/queue"))
        successor.start()
        successor.report_when_ready()
        return successor

    def probe(self):
        return self.host.run(self.container["readinessProbe"]["exec"]["command"], self.env).returncode == 0

    def report_when_ready(self):
        eventually(lambda: self.process.poll() is not None or self.probe(), f"{self.pod} to be ready", 120)
        assert self.process.poll() is None, self.host.log()
        status = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        self.cluster.kubectl("patch", f"pod/{self.pod}", "--subresource=status", "--patch", json.dumps(status))


def test_the_entrypoints_form_an_authenticated_pool_on_which_a_fourth_host_runs_pods(cluster, name, busybox, tmp_path):
    execute = {
        "Resources": {"Limits": {"cpu": 3, "memory": "3Gi"}},
        "Environment": {"GREETING": "it's $(HOME) `id`"},
        "WorkingFolder": "/tmp",
        "Init": 'echo "$GREETING in $PWD" >/tmp/greeting',
    }
    spec = tmp_path / "pool.yaml"
    spec.write_text(yaml.safe_dump({"Name": name, "Workload": "statefulset", "Execute": execute}))
    advice = pool(cluster, "ensure", "--spec", spec).stdout
    flags = re.search("the daemon's flags: (.*) FILE", advice)[1].split()
    eventually(lambda: len(objects_of(cluster, name, "pods")) == 3, "the pods")
    objects = objects_of(cluster, name)
    pods = [objects[f"Pod/{name}-{role}-0"] for role in ("manager", "submit", "execute")]
    names = ["{hostname}.{subdomain}".format(**pod["spec"]) for pod in pods]
    names = [[f"{each}.default.svc.cluster.local", each, each.split(".")[0]] for each in names]

    with contextlib.closing(Network([*names, ["plugin"]])) as network:
        apptainer = Path(runtime()).resolve()
        manager, submit = (PoolNode(cluster, network, pod, objects) for pod in pods[:2])
        execute = PoolNode(cluster, network, pods[2], objects, {str(apptainer.parents[1])} - {"/usr", "/usr/local"})
        shutil.copytree(busybox, execute.host.file("/image"), symlinks=True)
        for node in (manager, submit, execute):
            assert not node.probe()
            node.start()
        for node in (manager, submit, execute):
            node.report_when_ready()
        assert "ready: manager 1/1, submit 1/1, execute 1/1" in pool(cluster, "ensure", "--spec", spec, "--wait").stdout
        assert execute.host.file("/tmp/greeting").read_text() == "it's $(HOME) `id` in /tmp\n"

        host = network.boot("plugin", [PROGRAMS.resolve()])
        credentials = {key: base64.b64decode(text) for key, text in objects[f"Secret/{name}"]["data"].items()}
        host.write("/token", credentials["token"])
        config = {"SingularityPath": str(apptainer), "ImageOverrides": {BUSYBOX: "/image"}, "QueuePollSeconds": 1}
        plugin = HostedPlugin(host, config, [*flags, "/token"]).start()
        assert plugin.ping()["resources"].items() >= {"cpu": "3", "memory": "3072Mi", "pods": "3"}.items()
        run_pods(plugin, execute.host, lambda: submit.replace(network, pods[1], objects))
        refuse_other_tokens(cluster, host, flags, credentials)

        logs = "".join(each.log() for each in network.hosts)
        assert not [key for key, content in credentials.items() if content.decode().strip() in logs]
        assert [path.name for path in execute.host.file("/pool/credentials").iterdir()] == ["token"]


def run_pods(plugin, machine, replace_submit_pod):
    secret = {"metadata": {"name": "s"}, "data": {"word": base64.b64encode(b"carried over\n").decode()}}
    short = plugin.create(
        pod_request(
            shell("cat /s/word; exit 3", volumeMounts=[{"name": "s", "mountPath": "/s"}]),
            volumes=[{"name": "s", "secret": {"secretName": "s"}}],
            objects={"secrets": [secret]},
        )
    )
    probe = {"httpGet": {"port": 8080, "path": "/passwd"}, "periodSeconds": 1}
    server = plugin.create(pod_request(shell("echo serving; exec httpd -f -p 8080 -h /etc", readinessProbe=probe)))
    server.when(lambda main: main["ready"])
    assert server.summary()["machine"].startswith(machine.name)
    assert server.summary()["containers"][0]["probedBy"] == "runner"
    eventually(lambda: server.log() == "serving\n", "the live log")
    eventually(lambda: short.summary()["state"] == "Failed")
    replace_submit_pod()
    server.delete()
    assert (short.end()["exitCode"], short.log()) == (3, "carried over\n")
    eventually(lambda: machine.run(["pgrep", "-x", "httpd"]).returncode == 1, "the container to stop", 120)


def refuse_other_tokens(cluster, host, flags, credentials):
    """The stranger's token is of a pool with the same name and another key."""
    name = flags[3].split("@")[1]
    ensure(cluster, "--name", name, "--namespace=kube-public", "--secret-only")
    stranger = base64.b64decode(cluster.get(f"secret/{name}", "--namespace=kube-public")["data"]["token"])

    def allowed(token, *words, stdin=""):
        host.write("/tokens/token", token)
        host.file("/tokens/token").chmod(0o600)
        return host.run([*words, "-pool", flags[1]], {"_condor_SEC_TOKEN_DIRECTORY": "/tokens"}, stdin).returncode == 0

    tokens = (credentials["token"], credentials["execute-token"], stranger, b"")
    assert [allowed(token, "condor_status") for token in tokens] == [True, True, False, False]
    submit = ["condor_submit", "-", "-remote", flags[3]]
    job = "executable = /bin/true\nqueue\n"
    assert [allowed(token, *submit, stdin=job) for token in tokens] == [True, False, False, False]


def test_the_virtual_nodes_manifests_are_restricted_and_fit_the_pool_that_they_name(cluster):
    node = VirtualNode(cluster)
    cluster.kubectl("label", "namespace/interlink", "pod-security.kubernetes.io/enforce=restricted")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node", "namespace": "interlink"}}
    cluster.create({**pod, "spec": node.template["spec"]})

    advice = pool(cluster, "ensure", "--name=htcondor", "--namespace=interlink").stdout
    arguments = node.arguments("plugin")
    assert " ".join(arguments[:2]).replace("=", " ") in advice
    (secret,) = (each["secret"] for each in node.template["spec"]["volumes"] if "secret" in each)
    assert secret["items"][0]["key"] in node.get(f"secret/{secret['secretName']}")["data"]

    # With no pool to reach, the daemon is alive but not ready.
    with contextlib.closing(Network([["plugin"]])) as network:
        host = network.boot("plugin", [PROGRAMS.resolve()])
        host.write("/home/SidecarConfig.yaml", yaml.safe_dump(node.config("SidecarConfig.yaml")))
        host.launch([DAEMON, *arguments], directory="/home")

        def probe(kind):
            return host.run(node.containers["plugin"][kind]["exec"]["command"])

        eventually(lambda: probe("startupProbe").returncode == 0, "the startup probe")
        assert probe("livenessProbe").returncode == 0 and "503" in probe("readinessProbe").stderr
