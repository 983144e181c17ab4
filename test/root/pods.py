"""Parts of pods that several files of tests use."""

PRIVATE_NETWORK = {"htcondor-job.vk.io/network": "private"}
ROOT = {"runAsUser": 0}


def limited_to(memory):
    return {"limits": {"memory": memory}}


def notices(pod):
    """What the pod was told that its machine cannot give, as one text."""
    return "\n".join(pod.summary().get("notices", []))
