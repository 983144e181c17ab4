"""The node's pods under the havoc of test_chaos.py and restarts of the API server, over a remote schedd and links."""

import collections
import contextlib
import random
import time

from direct_node import BoundPod, control_plane, state_of
from havoc import PODS, POOL, SEED, live_through_havoc, until_answered, was_killed_first
from specs import shell
from waiting import eventually


class Subject:
    def __init__(self, node, name, dice):
        self.node, self.name = node, name
        self.code, self.policy = dice.choice([(0, "Never"), (7, "Never"), (0, "OnFailure")])
        self.delete_after = dice.uniform(0, 4) if dice.random() < 0.3 else None
        self.grace = dice.choice([0, 2])
        self.script = f"""trap 'exit 1' TERM; echo start >>/share/{name}; sleep {dice.uniform(0, 3):.1f} & wait
            echo end >>/share/{name}; echo bye; exit {self.code}"""

    def insist(self, method, path, body, good):
        """A restart may lose the answer to a call that has taken effect."""
        eventually(lambda: until_answered(lambda: self.node.cluster.call(method, path, body))[0] in good, path, 180)

    def live(self):
        spec = self.node.spec(shell(self.script), restartPolicy=self.policy, nodeName=self.node.name)
        path = f"{self.node.path}/pods"
        self.insist("POST", path, {"metadata": {"name": self.name}, "spec": spec}, (201, 409))
        if self.delete_after is not None:
            time.sleep(self.delete_after)
            self.insist("DELETE", f"{path}/{self.name}", {"gracePeriodSeconds": self.grace}, (200, 404))

    def steps(self):
        trace = self.node.directory / self.name
        return trace.read_text().split() if trace.exists() else []


def test_the_node_converges(direct, own_pool, tmp_path):
    pool = own_pool(POOL)
    with contextlib.closing(control_plane(tmp_path / "cluster")) as cluster:
        node = direct(cluster, linked=True, pool=pool, remote=True)

        def restart_api_server():
            cluster.stop_server()
            cluster.start_server()

        dice, tally = random.Random(SEED), collections.Counter()
        subjects = [Subject(node, f"p{number}", dice) for number in range(PODS)]
        live_through_havoc(subjects, node.plugin, dice, tally, restart_api_server)
        kept = {each.name: each for each in subjects if each.delete_after is None}
        left = {}

        def has_converged():
            pods = {pod["metadata"]["name"]: pod["status"] for pod in node.pods()}
            over = ("Succeeded", "Failed")
            left["pods"] = {name: each for name, each in pods.items() if name not in kept or each["phase"] not in over}
            left["jobs"] = pool.tool("condor_q", "-af:j", "InterlinkPodName", "JobStatus", "HoldReason", check=True)
            return not any(left.values())

        eventually(has_converged, "all pods and jobs to end", 120 + PODS / 2, seen=left)
        jobs = collections.defaultdict(set)
        for job in pool.ads("condor_history", "ReleaseReason =!= undefined"):
            jobs[job["InterlinkPodName"]].add(f"{job['ClusterId']}.{job['ProcId']}")
        for each in subjects:
            assert len(jobs[each.name]) <= 1 and (each.policy != "Never" or each.steps().count("start") <= 1), each.name

        objects = node.pods()
        assert {pod["metadata"]["name"] for pod in objects} == kept.keys()
        for pod in objects:
            subject, status = kept[pod["metadata"]["name"]], pod["status"]
            tally[status.get("reason", status["phase"])] += 1
            assert jobs[subject.name] == {pod["metadata"]["annotations"]["htcondor-job.vk.io/job"]}
            if status.get("reason") == "Evicted" or was_killed_first(state_of(status).get("terminated", {})):
                assert (status["phase"], subject.policy) == ("Failed", "Never"), status
                continue
            assert status["phase"] == ("Failed" if subject.code else "Succeeded"), status
            ending = (state_of(status)["terminated"]["exitCode"], BoundPod(node, pod["metadata"]).log())
            assert ending == (subject.code, "bye\n") and "end" in subject.steps(), status
        eventually(lambda: len(node.plugin.get("/pods")["pods"]) == len(kept), "deleted pods to be forgotten")
        print(f"\n{PODS} pods, seed {SEED}: {dict(tally)}")
