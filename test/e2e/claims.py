"""StorageClasses and claims for a `DirectNode`."""

from specs import shell
from waiting import eventually

SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
VOLUMES = "/api/v1/persistentvolumes"
HOME = [{"name": "h", "mountPath": "/h"}]


def add_class(node, name, **fields):
    body = {"metadata": {"name": name}, "provisioner": "htcondor-job.vk.io/shared-folder", **fields}
    node.cluster.ask("POST", "/apis/storage.k8s.io/v1/storageclasses", body)


class Claim:
    """`spec` is None for a claim that somebody else makes."""

    def __init__(self, node, name, spec=None):
        self.node, self.name, self.path = node, name, f"{node.path}/persistentvolumeclaims/{name}"
        if spec is not None:
            node.put("persistentvolumeclaims", name, spec=SIZE | spec)

    def read(self):
        return self.node.cluster.ask("GET", self.path)

    def volume(self):
        """The path of its PersistentVolume, once it is bound."""
        eventually(lambda: self.read()["status"]["phase"] == "Bound", f"{self.name} to be bound")
        return f"{VOLUMES}/{self.read()['spec']['volumeName']}"

    def source(self):
        return [{"name": "h", "persistentVolumeClaim": {"claimName": self.name}}]

    def run(self, script, **fields):
        """A pod with the claim at /h."""
        return self.node.create(shell(script, volumeMounts=HOME), volumes=self.source(), **fields)

    def delete(self):
        self.node.cluster.ask("DELETE", self.path)


def await_absence(node, path):
    eventually(lambda: node.cluster.call("GET", path)[0] == 404, f"{path} to go")


def warning_about(node, path):
    """The daemon's first event about a claim or a volume."""
    query = f"/api/v1/events?fieldSelector=involvedObject.uid={node.cluster.ask('GET', path)['metadata']['uid']}"

    def messages():
        events = node.cluster.ask("GET", query)["items"]
        return [each["message"] for each in events if each["source"].get("component") == "interlink-htcondor"]

    return eventually(messages, f"an event about {path}")[0]
