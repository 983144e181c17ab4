"""Copies of the data directory, on a daemon that has links or is a node."""

import shutil

from direct_node import state_of
from link_client import link_section
from specs import await_file, pod_request, sharing, shell
from waiting import eventually, unused_port

UNPLACEABLE = {"requests": {"cpu": "999"}}


def back_up(plugin):
    return shutil.copytree(plugin.data, plugin.directory / "backup", ignore=shutil.ignore_patterns("*.sock"))


def put_back(plugin, backup):
    plugin.stop()
    shutil.rmtree(plugin.data)
    backup.rename(plugin.data)
    plugin.start()


def test_the_link_brings_the_states_that_a_copied_journal_misses(start, share):
    plugin = start(Link=link_section())
    first, second = shell(await_file("go") + "; exit 7"), {**shell(await_file("end")), "name": "second"}
    pod = plugin.create(sharing(share, pod_request(first, second)))
    assert pod.running() and pod.running("second")
    put_back(plugin, back_up(plugin))

    (share / "go").touch()
    assert pod.end()["exitCode"] == 7 and pod.running("second")
    (share / "end").touch()
    assert pod.end("second")["exitCode"] == 0


def test_a_backup_from_before_a_pods_move_finds_its_job_at_the_other_access_point(start, pool):
    plugin = start(AccessPoints=[{"Name": name, "MaxJobs": 1} for name in ("a", "b")])
    *placed, moving = (plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(3))
    backup = back_up(plugin)
    (elsewhere,) = (pod for pod in placed if pod.summary()["accessPoint"] != moving.summary()["accessPoint"])
    elsewhere.delete()
    job = eventually(lambda: moving.summary()["job"], "the pod to move")
    put_back(plugin, backup)
    eventually(lambda: moving.summary()["job"] == job, "its job to be found")
    assert [ad["JobStatus"] for ad in pool.queued(moving)] == [1]


def test_a_daemon_on_a_backup_changes_no_job_on_standby_and_then_takes_all_over(direct, start, share):
    node = direct()
    pool = node.plugin.pool
    older = node.create(shell("sleep 600")).running()
    backup = back_up(node.plugin)
    newer, doomed = (node.create(shell(await_file("go"))).running() for _ in range(2))

    second = start(**node.configured(DataRootFolder=str(backup), Node={"KubeletPort": unused_port()}))
    eventually(lambda: b"Lease is held by" in second.call("GET", "/readyz")[1], "the second daemon to stand by")
    eventually(lambda: len(second.get("/pods")["pods"]) == 3, "it to find the newer jobs")
    second.ask("POST", "/pods/delete", {"metadata": {"uid": older.uid}})
    queries = 'interlink_tool_duration_seconds_count{tool="condor_q"}'
    seen = second.metric(queries)
    eventually(lambda: second.metric(queries) >= seen + 2, "two more queries")
    assert [pool.queued(pod)[0]["JobStatus"] for pod in (older, newer, doomed)] == [2, 2, 2]

    node.plugin.crash()
    doomed.delete(gracePeriodSeconds=0)
    node.cluster.kubectl("delete", "lease", node.name, "--namespace=kube-node-lease")
    eventually(lambda: not pool.queued(older) and not pool.queued(doomed), "the deleted pods' jobs to go")
    (share / "go").touch()
    status = newer.end()
    assert (status["phase"], state_of(status)["terminated"]["exitCode"]) == ("Succeeded", 0)
