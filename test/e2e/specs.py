"""Bodies for /create, as interLink sends them."""

import json
import uuid
from pathlib import Path

from images import BUSYBOX

CAPTURED = Path(__file__).parent / "captured"


def shell(script, name="main", **fields):
    """A container that runs a shell script."""
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], **fields}


def pod_request(*containers, annotations=None, objects=None, **spec):
    """`objects` holds the lists configMaps, secrets and projectedvolumemaps."""
    uid = str(uuid.uuid4())
    metadata = {"name": "test-" + uid[:6], "namespace": "tests", "uid": uid, "annotations": annotations or {}}
    spec = {"containers": list(containers), "restartPolicy": "Never", "terminationGracePeriodSeconds": 3, **spec}
    return {"pod": {"metadata": metadata, "spec": spec}, "container": [{"name": "main", **(objects or {})}]}


def sharing(directory, body):
    """Mounts a directory of the test's at /share in every container."""
    spec = body["pod"]["spec"]
    spec.setdefault("volumes", []).append({"name": "share", "hostPath": {"path": str(directory)}})
    for each in spec.get("initContainers", []) + spec["containers"]:
        each.setdefault("volumeMounts", []).append({"name": "share", "mountPath": "/share"})
    return body


def await_file(name):
    """Shell that waits for the test to make a file in /share."""
    return f"while [ ! -e /share/{name} ]; do sleep 0.1; done"


def captured(name):
    """A request recorded from a real interLink, for a pod with a new UID."""
    body = json.loads((CAPTURED / f"create-{name}.json").read_text())
    body["pod"]["metadata"]["uid"] = str(uuid.uuid4())
    return body


def staging(body, inputs=(), outputs=(), **empty_dir):
    """Mounts the emptyDirs /in and /out in every container, and stages them by these URLs."""
    pod = body["pod"]
    for volume, urls in (("in", inputs), ("out", outputs)):
        pod["spec"].setdefault("volumes", []).append({"name": volume, "emptyDir": empty_dir})
        for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
            each.setdefault("volumeMounts", []).append({"name": volume, "mountPath": f"/{volume}"})
        if urls:
            pod["metadata"]["annotations"][f"htcondor-job.vk.io/stage-{volume}.{volume}"] = "\n".join(urls)
    return body
