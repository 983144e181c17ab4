"""Pods under random crashes, outages, evictions and deletes, checked against HTCondor's own queue and history."""

import collections
import random
import time

import pytest
from havoc import PODS, POOL, SEED, live_through_havoc, until_answered, was_killed_first
from plugin import Pod
from specs import pod_request, sharing, shell
from waiting import eventually

# Failures that the events below can cause. Any other is the daemon's own.
EXCUSES = {"Evicted"}
LOST_LOG = "[interlink-htcondor: 4 bytes of output were dropped here]\n"


class Subject:
    def __init__(self, plugin, share, dice):
        self.code, self.policy = dice.choice([(0, "Never"), (7, "Never"), (0, "OnFailure")])
        self.delete_after = dice.uniform(-0.2, 4) if dice.random() < 0.3 else None
        self.body = sharing(share, pod_request(shell(""), restartPolicy=self.policy))
        self.plugin, self.pod = plugin, Pod(plugin, self.body)
        self.trace = share / self.pod.uid
        note = f"/share/{self.pod.uid}"
        script = f"""trap 'exit 0' TERM; echo start >> {note}; sleep {dice.uniform(0, 3):.1f} & wait
            echo end >> {note}; echo bye; exit {self.code}"""
        self.body["pod"]["spec"]["containers"][0]["command"][-1] = script

    def live(self):
        if self.delete_after is not None and self.delete_after < 0:
            until_answered(self.pod.delete)
        self.pod = until_answered(lambda: self.plugin.create(self.body))
        if self.delete_after is not None:
            time.sleep(max(self.delete_after, 0))
            until_answered(self.pod.delete)

    def steps(self):
        return self.trace.read_text().split() if self.trace.exists() else []


def await_the_end(plugin, pool):
    """The pods come first: one that has yet to end may be between two submits, with nothing in the queue."""
    left = {}

    def nothing_left():
        left["pods"] = [pod for pod in plugin.get("/pods")["pods"] if pod["state"] not in ("Succeeded", "Failed")]
        left["jobs"] = pool.tool("condor_q", "-af:j", "InterlinkPodUID", "JobStatus", "HoldReason", check=True)
        return not any(left.values())

    eventually(nothing_left, "all pods and jobs to end", 120 + PODS / 2, seen=left)


@pytest.mark.parametrize("remote", [False, True])
def test_the_promise_holds(start, own_pool, share, remote):
    pool = own_pool(POOL)
    plugin = start(pool, remote)
    dice, tally = random.Random(SEED), collections.Counter()
    subjects = [Subject(plugin, share, dice) for _ in range(PODS)]
    live_through_havoc(subjects, plugin, dice, tally)

    await_the_end(plugin, pool)
    jobs = collections.defaultdict(set)  # a schedd that is killed can write a job twice
    for job in pool.ads("condor_history", "true"):
        # A spooled submit that a crash cut short leaves a job that is never released from its hold.
        if not remote or "ReleaseReason" in job:
            jobs[job["InterlinkPodUID"]].add(f"{job['ClusterId']}.{job['ProcId']}")
        else:
            tally["discarded jobs"] += 1
    for subject in subjects:
        pod, steps = subject.pod, subject.steps()
        assert subject.policy != "Never" or steps.count("start") <= 1, pod.uid
        if subject.delete_after is not None:
            assert len(jobs[pod.uid]) <= (subject.delete_after >= 0), pod.uid
            tally["deleted"] += 1
            continue
        end = pod.end()
        tally[end["reason"]] += 1
        assert jobs[pod.uid] == {pod.summary()["job"]}, pod.uid
        if end["reason"] in EXCUSES or was_killed_first(end):
            assert end["exitCode"] != 0 and subject.policy == "Never", (pod.uid, end)
        else:
            assert (end["exitCode"], "end" in steps) == (subject.code, True), (pod.uid, end)
            # A job that loses its machine between its end and the transfer has its result in its ad, and no journal.
            if remote and pod.log() == LOST_LOG:
                tally["lost logs"] += 1
            else:
                assert pod.log() == "bye\n", (pod.uid, end)
    assert tally["lost logs"] <= PODS // 8
    kept = {subject.pod.uid for subject in subjects if subject.delete_after is None}
    eventually(lambda: {path.name for path in plugin.data.glob("pods/*")} == kept, "deleted pods' directories to go")
    print(f"\n{PODS} pods, seed {SEED}, remote {remote}: {dict(tally)}")
