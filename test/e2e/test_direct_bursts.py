"""As a node, a burst's pods get their jobs with no call of their own, and lose nothing by that."""

import base64
import json
import shutil

import pytest
from condor import wrap_tool
from direct_node import CERTIFIED, state_of
from specs import shell
from waiting import eventually, unused_port

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
BURST_THRESHOLD = 16


class Burst:
    """Keeps the node's namespace in a burst for 9 s, for which a start waits for a condor_submit that hangs."""

    def __init__(self, directory):
        self.gate, self.node = directory / "gate", None
        self.env = wrap_tool(
            directory, "condor_submit", f'until [ -e {self.gate} ]; do sleep 0.05; done; exec $real "$@"'
        )

    def begin(self, node):
        def create():
            unmatched = shell("true", resources={"requests": {"cpu": "900"}})
            return node.create(unmatched, nodeName=node.name, automountServiceAccountToken=False)

        self.node = node
        # Only pods that are newer than the daemon's first status are marked in the Lease.
        create().when(lambda status: "startTime" in status)
        for _ in range(BURST_THRESHOLD):
            create()

    def add(self, script):
        """Returns the pod once it has its record."""
        pod = self.node.create(shell(script), nodeName=self.node.name)
        eventually(lambda: (self.plan_path(pod).parent / "record").exists(), "the pod's record")
        return pod

    def end(self):
        self.gate.touch()

    def plan_path(self, pod):
        return self.node.plugin.data / "pods" / pod.uid / "interlink-plan.json"

    def lacks_tokens(self, pod):
        return "pending_tokens" in json.loads(self.plan_path(pod).read_text())

    def marks(self):
        path = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{self.node.name}.marks"
        return self.node.cluster.ask("GET", path)["metadata"].get("annotations", {}).get("htcondor-job.vk.io/marks")


@pytest.fixture
def burst(tmp_path):
    started = Burst(tmp_path)
    yield started
    started.end()


def pod_of_token(node, token):
    """The UID that the API server finds the token bound to."""
    review = node.cluster.ask("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
    return review["status"]["user"]["extra"]["authentication.kubernetes.io/pod-uid"][0]


def allow_tokens(node, is_allowed):
    """For a node without a certificate."""
    (binding,) = (
        each
        for each in node.cluster.ask("GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings")["items"]
        if any(subject.get("namespace") == node.name for subject in each.get("subjects", []))
    )
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{binding['roleRef']['name']}"
    role = node.cluster.ask("GET", path)
    (rule,) = (each for each in role["rules"] if each["resources"] == ["serviceaccounts/token"])
    rule["verbs"] = ["create" if is_allowed else "get"]
    node.cluster.ask("PUT", path, role)
    ask = ("auth", "can-i", "create", "serviceaccounts", "--subresource=token")
    answer = "yes" if is_allowed else "no"
    eventually(lambda: node.run(*ask, f"--as=system:serviceaccount:{node.name}:node").stdout.startswith(answer))


def test_a_pod_of_a_burst_gets_its_status_and_its_token_after_its_record(direct, burst, own_pool):
    pool = own_pool("START = TARGET.Go =?= true")
    node = direct(linked=True, values=CERTIFIED, pool=pool, env=burst.env)
    burst.begin(node)
    pod = burst.add(f"cat {TOKEN}")
    assert burst.lacks_tokens(pod) and burst.marks() and "startTime" not in pod.read()["status"]

    node.plugin.crash()
    burst.end()
    node.plugin.start()
    eventually(lambda: pool.queued(pod) and not burst.lacks_tokens(pod), "the job, and the token in its plan")
    (volume,) = (each for each in json.loads(burst.plan_path(pod).read_text())["volumes"] if each.get("files"))
    (stored,) = (each["content"] for each in volume["files"] if each["path"] == "token")
    assert pod_of_token(node, base64.b64decode(stored).decode()) == pod.uid

    # With that, the job no longer needs the daemon.
    node.plugin.stop()
    pool.tool("condor_qedit", "-constraint", "true", "Go", "true", check=True)
    eventually(lambda: pool.history(pod), "the job's end")
    node.plugin.start()
    assert pod_of_token(node, pod.output()) == pod.uid


def test_a_job_that_starts_ahead_of_its_token_waits_for_that(direct, burst, share):
    node = direct(linked=True, env=burst.env)
    allow_tokens(node, False)
    burst.begin(node)
    pod = burst.add(f"echo run >>/share/runs; cat {TOKEN}")
    burst.end()
    pod.when(lambda status: "tokens have not come" in state_of(status).get("waiting", {}).get("message", ""))
    assert "cannot get a token" in pod.event("FailedMount")["message"]
    assert not (share / "runs").exists()

    allow_tokens(node, True)
    assert pod_of_token(node, pod.output()) == pod.uid
    assert (share / "runs").read_text() == "run\n"
    eventually(lambda: not burst.marks(), "the marks to go")


def test_a_job_without_its_link_gets_its_token_in_its_next_attempt(direct, burst, share):
    node = direct(linked=True, env=burst.env, Link={"URL": f"wss://127.0.0.1:{unused_port()}"})
    allow_tokens(node, False)
    burst.begin(node)
    pod = burst.add(f"echo run >>/share/runs; cat {TOKEN}")
    burst.end()
    pod.when(lambda status: "tokens have not come" in state_of(status).get("waiting", {}).get("message", ""))
    allow_tokens(node, True)
    assert pod.end(180)["phase"] == "Succeeded"
    assert pod_of_token(node, pod.log()) == pod.uid
    assert (share / "runs").read_text() == "run\n"

    # The next burst does not count on the link.
    burst.gate.unlink()
    burst.begin(node)
    assert not burst.lacks_tokens(burst.add("true"))


@pytest.mark.parametrize("options", [{}, {"linked": True, "remote": True}], ids=["no link", "remote"])
def test_a_plan_that_nothing_could_complete_has_its_tokens_from_the_start(direct, burst, options):
    node = direct(env=burst.env, **options)
    burst.begin(node)
    pod = burst.add(f"cat {TOKEN}")
    assert burst.marks()
    burst.end()
    assert pod_of_token(node, pod.output()) == pod.uid
    assert "defers_tokens" not in (burst.plan_path(pod).parent / "record").read_text()


def test_a_pod_that_only_the_lease_has_marked_does_not_run_again_after_a_lost_data_directory(direct, burst):
    node = direct(linked=True, env=burst.env)
    burst.begin(node)
    marked = burst.add("true")
    node.plugin.crash()
    assert "startTime" not in marked.read()["status"]
    missed = node.create(shell("echo missed"), nodeName=node.name)
    shutil.rmtree(node.plugin.data)
    node.cluster.kubectl("delete", "lease", node.name, "--namespace=kube-node-lease")
    burst.end()
    node.plugin.start()
    assert marked.end()["reason"] == "PodLost"
    assert missed.output() == "missed\n"
