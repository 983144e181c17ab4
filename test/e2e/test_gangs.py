"""Pods that start together or not at all, on pools with few slots."""

import pytest
from direct_node import state_of
from specs import await_file, shell
from waiting import eventually

NAME, SIZE = "htcondor-job.vk.io/gang", "htcondor-job.vk.io/gang-size"


def rank(node, gang, size, then="true"):
    annotations = {NAME: gang, SIZE: str(size)}
    main = shell(f"touch /share/{gang}-$HOSTNAME; {then}")
    return node.create(main, metadata={"annotations": annotations}, nodeName=node.name)


def says(words):
    return lambda status: words in state_of(status).get("waiting", {}).get("message", "")


def test_the_barrier_outlasts_the_daemon_and_lets_a_replacement_through(direct, share):
    node = direct(linked=True)
    first, lost = (rank(node, "a", 3, await_file("done")) for _ in range(2))
    for pod in (first, lost):
        pod.when(says("waits for the other pods of its gang"))
    node.plugin.crash()
    node.plugin.start()
    assert node.await_registration().create(shell("echo alone")).output() == "alone\n"
    assert not list(share.glob("a-*"))

    third = rank(node, "a", 3, await_file("done"))
    eventually(lambda: len(list(share.glob("a-*"))) == 3)
    for pod in (lost, third):
        pod.delete(gracePeriodSeconds=0)
    replacement = rank(node, "a", 3)
    assert replacement.end()["phase"] == "Succeeded" and "running" in state_of(first.read()["status"])


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_a_gang_that_cannot_gather_gives_its_slots_back_and_tries_again(direct, own_pool, remote):
    # Without chirp, only HTCondor's counts tell a runner that no earlier attempt has started anything.
    node = direct(linked=True, remote=remote, pool=own_pool("ENABLE_CHIRP = false"), Job={"GangTimeoutSeconds": 4})
    early = rank(node, "a", 2)
    early.when(says("only 1 of its gang's 2 pods had a machine"))
    eventually(lambda: node.plugin.pool.queued(early)[0].get("InterlinkNotBefore"))
    late = rank(node, "a", 2)
    for pod in (early, late):
        status = pod.end()
        assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Succeeded", 0)


def test_of_two_gangs_that_hold_each_others_slots_the_younger_gives_way(direct, own_pool):
    node = direct(linked=True, pool=own_pool("NUM_CPUS = 2"))
    pods = [rank(node, "a", 2), rank(node, "b", 2)]
    for pod in pods:
        pod.when(says("waits for the other pods of its gang"))
    pods += [rank(node, "b", 2), rank(node, "a", 2)]
    assert [pod.end(150)["phase"] for pod in pods] == ["Succeeded"] * 4
    assert node.plugin.metric('interlink_gang_tries_total{outcome="gave_way"}') >= 1
