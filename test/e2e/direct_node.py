"""The daemon as a node of a real control plane, with no more rights than conf/chart gives it."""

import contextlib
import http.client
import json
import ssl
import subprocess
import uuid

from kube import ApiServer
from plugin import CHECKOUT, DAEMON
from waiting import eventually, unused_port

CONTROLLERS = [
    "daemonset-controller",
    "deployment-controller",
    "ephemeral-volume-controller",
    "job-controller",
    "node-lifecycle-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
    "certificatesigningrequest-approving-controller",
    "certificatesigningrequest-signing-controller",
]
# The chart's default. Without it a node has the chart's wider rights, which need no approval.
CERTIFIED = ("nodeCertificate=true",)


def control_plane(directory, *flags, more_controllers=(), **place):
    cluster = ApiServer(directory, *flags, **place)
    try:
        cluster.start_scheduler()
        cluster.start_controllers(*CONTROLLERS, *more_controllers)
    except BaseException:
        cluster.close()
        raise
    return cluster


def condition(status, kind):
    return next((each for each in status.get("conditions", []) if each["type"] == kind), {})


def is_ready(status):
    return condition(status, "Ready").get("status") == "True"


def state_of(status, name="main"):
    lists = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    containers = [each for name in lists for each in status.get(name, [])]
    return next((each["state"] for each in containers if each["name"] == name), {})


def call_port(node, path, token=None, certificate=None, method="GET", authority=None):
    context = ssl.create_default_context(cafile=authority) if authority else ssl._create_unverified_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate:
        context.load_cert_chain(*certificate)
    with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", node.port, context=context)) as connection:
        connection.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()


class DirectNode:
    """A node, and a namespace of the same name. `settings` are the daemon's; set `plugin` once that runs."""

    def __init__(self, cluster, directory, *values):
        self.cluster, self.directory, self.plugin = cluster, directory, None
        self.name, self.port = f"n{uuid.uuid4().hex[:8]}", unused_port()
        self.path = f"/api/v1/namespaces/{self.name}"
        cluster.ask("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        self.settings = {
            "Kubernetes": {"Kubeconfig": self.install_account(values)},
            "Node": {"Name": self.name, "InternalIP": "127.0.0.1", "KubeletPort": self.port},
            "Policy": {"HostPaths": [str(directory)]},
        }
        self.needs_approval = CERTIFIED[0] in values
        if self.needs_approval:
            self.settings["Kubernetes"]["NodeCertificate"] = True

    def install_account(self, values):
        """Returns the path of its kubeconfig."""
        options = [f"--set={each}" for each in (f"nodeName={self.name}", "nodeCertificate=false", *values)]
        render = ["helm", "template", "node", CHECKOUT / "conf/chart", "--namespace", self.name, *options]
        access = subprocess.run([*render, "-s", "templates/access.yaml"], check=True, capture_output=True, text=True)
        self.cluster.kubectl("create", "--validate=false", "--filename=-", stdin=access.stdout)
        self.token_file = self.directory / f"{self.name}.token"
        self.token_file.write_text(self.token("node"))
        path = self.directory / f"{self.name}.kubeconfig"
        return self.cluster.write_kubeconfig(path, {"tokenFile": str(self.token_file)}, self.cluster.address)

    def approve(self):
        command = [DAEMON, "approve", f"--node={self.name}", f"--namespace={self.name}", "--account=node"]
        return subprocess.check_output([*command, "--timeout=90"], env=self.cluster.env, text=True)

    def configured(self, **config):
        """`settings`, with the keys of each section of `config` added."""
        return config | {section: keys | config.get(section, {}) for section, keys in self.settings.items()}

    def token(self, account, **spec):
        return self.cluster.ask("POST", f"{self.path}/serviceaccounts/{account}/token", {"spec": spec})["status"][
            "token"
        ]

    def await_registration(self):
        eventually(lambda: self.plugin.call("GET", "/readyz")[0] == 200, "the node to register", 90)
        if self.needs_approval:
            self.approve()
        return self.await_namespace()

    def await_namespace(self):
        for needed in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            eventually(lambda path=f"{self.path}/{needed}": self.cluster.call("GET", path)[0] == 200, needed)
        return self

    def node(self):
        return self.cluster.ask("GET", f"/api/v1/nodes/{self.name}")

    def taints(self):
        return {each["key"] for each in self.node()["spec"].get("taints", [])}

    def command(self, *words):
        return ["kubectl", f"--namespace={self.name}", *words]

    def run(self, *words, stdin=None):
        return self.cluster.run(f"--namespace={self.name}", *words, stdin=stdin)

    def kubectl(self, *words, stdin=None):
        return self.cluster.kubectl(f"--namespace={self.name}", *words, stdin=stdin)

    def put(self, resource, name, **fields):
        """Makes or replaces an object of the core group."""
        body = {"metadata": {"name": name}, **fields}
        if self.cluster.call("PUT", f"{self.path}/{resource}/{name}", body)[0] == 404:
            self.cluster.ask("POST", f"{self.path}/{resource}", body)

    def spec(self, *containers, **fields):
        """Every container has the test's directory at /share."""
        volumes = [{"name": "share", "hostPath": {"path": str(self.directory)}}, *fields.pop("volumes", [])]
        for each in (*containers, *fields.get("initContainers", [])):
            each["volumeMounts"] = [{"name": "share", "mountPath": "/share"}, *each.get("volumeMounts", [])]
        return {
            "nodeSelector": {"kubernetes.io/hostname": self.name},
            "tolerations": [{"key": "virtual-node.interlink/no-schedule", "operator": "Exists"}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 2,
            "containers": list(containers),
            "volumes": volumes,
            **fields,
        }

    def create(self, *containers, name=None, metadata=None, **fields):
        metadata = {"name": name or f"p{uuid.uuid4().hex[:6]}", **(metadata or {})}
        body = {"metadata": metadata, "spec": self.spec(*containers, **fields)}
        return BoundPod(self, self.cluster.ask("POST", f"{self.path}/pods", body)["metadata"])

    def apply(self, api_version, kind, name, spec):
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.kubectl("apply", "--validate=false", "--filename=-", stdin=json.dumps(manifest))

    def pods(self):
        return self.cluster.ask("GET", f"{self.path}/pods")["items"]

    def remove_jobs(self):
        self.plugin.pool.tool("condor_rm", "-constraint", f'InterlinkNode == "{self.name}"')


class BoundPod:
    def __init__(self, node, metadata):
        self.node, self.name, self.uid = node, metadata["name"], metadata["uid"]
        self.path = f"{node.path}/pods/{self.name}"

    def read(self):
        """None once the object has gone."""
        status, found = self.node.cluster.call("GET", self.path)
        return found if status == 200 else None

    def when(self, holds, seconds=90):
        """The pod's status, once it satisfies `holds`."""
        last = {}

        def look():
            last["status"] = self.read()["status"]
            return holds(last["status"])

        eventually(look, self.name, seconds, seen=last)
        return last["status"]

    def running(self):
        self.when(lambda status: "running" in state_of(status))
        return self

    def end(self, seconds=90):
        return self.when(lambda status: status["phase"] in ("Succeeded", "Failed"), seconds)

    def log(self, *options):
        return self.node.kubectl("logs", self.name, *options)

    def output(self):
        """The log of a pod that must succeed."""
        status = self.end()
        assert status["phase"] == "Succeeded", status
        return self.log()

    def delete(self, **options):
        self.node.cluster.ask("DELETE", self.path, options)

    def await_removal(self):
        eventually(lambda: self.read() is None, f"{self.name} to go")

    def events(self):
        found = self.node.cluster.ask("GET", f"{self.node.path}/events?fieldSelector=involvedObject.uid={self.uid}")
        return [each for each in found["items"] if each["source"].get("component") == "interlink-htcondor"]

    def event(self, reason):
        return eventually(lambda: [each for each in self.events() if each["reason"] == reason], reason)[0]
