"""One daemon with several access points."""

import os
import signal

from condor import TOKENS
from plugin import DAEMON
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

UNPLACEABLE = {"requests": {"cpu": "999"}}


def idle_in(namespace):
    body = pod_request(shell("true", resources=UNPLACEABLE))
    body["pod"]["metadata"]["namespace"] = namespace
    return body


def command(plugin, *words):
    return plugin.pool.tool(DAEMON, *words, "--config", plugin.directory / "SidecarConfig.yaml", check=True)


def test_one_schedd_listed_twice_gives_two_namespaces_their_own_tokens(start, own_pool, tmp_path):
    pool = own_pool(TOKENS + "NUM_CPUS = 5")
    (tmp_path / "good").write_text(pool.token())
    (tmp_path / "reader").write_text(pool.token("-authz", "READ"))
    entries = [
        pool.access_point(name, TokenFile=str(tmp_path / name), Namespaces=[name]) for name in ("good", "reader")
    ]
    entries[1]["Collector"] += "?sock=collector"
    plugin = start(pool, AccessPoints=entries)
    assert plugin.ping()["resources"]["cpu"] == "5"
    good, refused = plugin.create(idle_in("good")), plugin.create(idle_in("reader"))
    assert pool.queued(good)[0]["InterlinkAccessPoint"] == "good"
    refused.waiting("ScheddUnavailable")
    (tmp_path / "reader").write_text(pool.token())
    eventually(lambda: pool.queued(refused))
    assert [ad["JobStatus"] for ad in pool.queued(good)] == [1]
    code, message = plugin.refusal(idle_in("stranger"))
    assert code == 403 and "stranger" in message and "AccessPoints" in message


def test_pods_wait_for_room_and_go_where_it_comes_free(start, own_pool, pool, share):
    remote = own_pool()
    plugin = start(AccessPoints=[{"Name": "here", "MaxJobs": 1}, remote.access_point("there", MaxJobs=1)])
    eventually(lambda: plugin.metric('interlink_access_point_up{access_point="there"}'))
    first = [plugin.create(sharing(share, pod_request(shell(await_file(f"go{n}"))))) for n in range(2)]
    waiting = plugin.create(pod_request(shell("echo placed")))
    assert sorted(pod.summary()["accessPoint"] for pod in first) == ["here", "there"]
    assert "MaxJobs" in waiting.waiting("JobLimitReached")["message"]
    assert "ACCESS-POINT" in command(plugin, "pods") and plugin.ping()["resources"]["cpu"] == "64"

    plugin.crash()
    plugin.start()
    waiting.waiting("JobLimitReached")
    (freed,) = [n for n, pod in enumerate(first) if pod.summary()["accessPoint"] != waiting.summary()["accessPoint"]]
    (share / f"go{freed}").touch()
    assert waiting.output() == "placed\n" and waiting.summary()["accessPoint"] == first[freed].summary()["accessPoint"]


def test_a_frozen_schedd_holds_up_no_other_and_no_pod_gets_two_jobs(start, own_pool, pool):
    frozen = own_pool()
    plugin = start(AccessPoints=[frozen.access_point("frozen"), pool.access_point("sound")])
    eventually(lambda: plugin.metric('interlink_access_point_up{access_point="frozen"}'))
    os.kill(pid := frozen.schedd_pid(), signal.SIGSTOP)
    try:
        caught = plugin.create(pod_request(shell("echo once")))
        later = plugin.create_together([pod_request(shell("echo later")) for _ in range(4)])
        assert [pod.output() for pod in later] == ["later\n"] * 4 and plugin.call("GET", "/readyz")[0] == 200
    finally:
        os.kill(pid, signal.SIGCONT)
    assert caught.end(seconds=120)["exitCode"] == 0
    for pod in (caught, *later):
        eventually(lambda pod=pod: not pool.queued(pod) + frozen.queued(pod))
        assert len([ad for each in (pool, frozen) for ad in each.history(pod) if ad["NumJobStarts"]]) == 1


def test_a_pod_that_waits_for_one_schedd_moves_to_one_that_is_added(start, own_pool, pool):
    down = own_pool()
    plugin = start(AccessPoints=[down.access_point("down")], QueuePollSeconds=30)
    eventually(lambda: plugin.call("GET", "/readyz")[0] == 200)
    down.stop_schedd()
    pod = plugin.create(pod_request(shell("echo moved")))
    pod.waiting("ScheddUnavailable")
    eventually(lambda: plugin.call("GET", "/readyz")[0] == 503)
    assert "reloaded" in plugin.reload(AccessPoints=[down.access_point("down"), {"Name": "added"}], QueuePollSeconds=1)
    assert pod.output() == "moved\n" and plugin.call("GET", "/readyz")[0] == 200


def test_an_access_point_with_pods_cannot_be_dropped_or_given_another_schedd(start, pool):
    other = {"Name": "other", "Namespaces": ["other"]}
    plugin = start(AccessPoints=[pool.access_point("first"), other])
    pod = plugin.create(idle_in("tests"))
    assert "first still has 1 pod(s)" in plugin.reload(AccessPoints=[other])
    assert "another Name" in plugin.reload(AccessPoints=[{"Name": "first"}, other])
    plugin.stop()
    plugin.launch()
    assert plugin.process.wait(60) == 1

    plugin.write_config(AccessPoints=[pool.access_point("first"), other])
    plugin.start()
    pod.delete()
    eventually(lambda: not plugin.get("/pods")["pods"])
    assert "reloaded" in plugin.reload(AccessPoints=[other])
    assert plugin.refusal(idle_in("tests"))[0] == 403


def test_pods_from_before_the_section_stay_with_their_schedd(start, own_pool, share):
    plugin = start()
    earlier = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; echo earlier"))))
    plugin.stop()
    plugin.write_config(AccessPoints=[(added := own_pool()).access_point("added"), {"Name": "local"}])
    plugin.start()
    eventually(lambda: plugin.metric('interlink_access_point_up{access_point="added"}'))
    assert added.queued(plugin.create(idle_in("tests")))
    (share / "go").touch()
    assert earlier.output() == "earlier\n"
    checked = command(plugin, "check", "--job")
    assert "access point added" in checked and "access point local" in checked and checked.count("ok    runtime") == 2
