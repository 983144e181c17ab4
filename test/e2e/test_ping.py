"""The ping: the pool's capacity, the resource script, quotas and taints."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from condor import wrap_tool
from specs import pod_request, shell
from waiting import eventually

GIBIBYTE = 1 << 30
QUICK = {"RefreshSeconds": 1}
TAINT = {"key": "example.com/gpu", "value": "true", "effect": "NoExecute"}
WHOLE_POOL = {"cpu": "32", "memory": "32768Mi", "pods": "32"}


def take_disk(answer):
    """Removes the disk from a ping and returns its bytes, which follow the free space of the pool's directory."""
    (disk,) = answer["resources"].pop("accelerators")
    assert disk["resourceType"] == "ephemeral-storage" and disk["available"].isdigit()
    return int(disk["available"])


def without_disk(answer):
    take_disk(answer)
    return answer


def reports(plugin, **figures):
    eventually(lambda: figures.items() <= plugin.ping().get("resources", {}).items(), figures)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_capacity_follows_the_pool_and_our_own_jobs_are_added_back(start, own_pool):
    pool = own_pool()
    ours, theirs = start(pool, Capacity=QUICK), start(pool, Capacity=QUICK)
    with ours.send("GET", "/status", []) as first:
        assert first.getheader("Content-Type").startswith("application/json")
        assert without_disk(json.load(first)) == {"status": "ok", "resources": WHOLE_POOL}

    large = {"requests": {"cpu": "30", "memory": "8Gi"}}
    ours.create(pod_request(shell("sleep 600", resources=large))).running()
    reports(theirs, cpu="2", memory="24576Mi", pods="2")
    eventually(lambda: pool.tool("condor_status", "-constraint", "GlobalJobId isnt undefined", "-af", "Name"))
    ours.crash()
    assert without_disk(ours.start().ping())["resources"] == WHOLE_POOL

    waiting = theirs.create(pod_request(shell("true", resources=large)))
    busy = re.compile(r"30 CPUs, 8192Mi of memory and \d+Mi of disk are busy")
    waiting.when(lambda status: busy.search(status["state"]["waiting"]["message"]))
    waiting.delete()

    pool.tool("condor_drain", "-graceful", pool.tool("condor_status", "-af", "Machine").split()[0], check=True)
    reports(theirs, cpu="1", memory="1024Mi")
    theirs.write_config(Capacity={"Mode": "total", "RefreshSeconds": 3600}, Taints=[TAINT])
    theirs.process.send_signal(signal.SIGHUP)
    eventually(lambda: without_disk(theirs.ping()) == {"status": "ok", "resources": WHOLE_POOL, "taints": [TAINT]})


def test_disk_is_offered_and_our_own_jobs_disk_is_added_back(start, own_pool):
    pool = own_pool(f"DISK = {GIBIBYTE // 1024}\nRESERVED_DISK = 0")
    ours, theirs = start(pool, Capacity=QUICK), start(pool, Capacity=QUICK)
    assert take_disk(ours.ping()) == GIBIBYTE
    assert ours.get("/node")["status"]["allocatable"]["ephemeral-storage"] == str(GIBIBYTE)

    half = {"requests": {"ephemeral-storage": "512Mi"}}
    ours.create(pod_request(shell("sleep 600", resources=half))).running()
    eventually(lambda: take_disk(theirs.ping()) == pytest.approx(GIBIBYTE / 2, rel=0.01))
    eventually(lambda: pool.tool("condor_status", "-constraint", "GlobalJobId isnt undefined", "-af", "Name"))
    ours.crash()
    assert take_disk(ours.start().ping()) == pytest.approx(GIBIBYTE, rel=0.01)


def test_a_restarted_collector_does_not_shrink_the_node(start, own_pool):
    pool = own_pool()

    def advertise(name, cpus):
        """A machine that, like one with a long UPDATE_INTERVAL, does not come back to a new collector by itself."""
        ad = {"MyType": "Machine", "Name": name, "Machine": name, "MyAddress": f"<{pool.collector}>"}
        ad |= {"State": "Unclaimed", "Cpus": cpus, "Memory": 1024}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in ad.items())
        pool.tool("condor_advertise", "UPDATE_STARTD_AD", "-", stdin=lines, check=True)
        eventually(lambda: name in pool.tool("condor_status", "-af", "Name"))

    def pid_of(daemon):
        return int(pool.tool("pgrep", "-P", str(pool.master.pid), "-x", daemon, check=True))

    def keeps_its_figures():
        eventually(lambda: "may have just restarted" in plugin.get("/inventory").get("warning", ""))
        assert plugin.ping()["resources"]["cpu"] == plugin.get("/node")["status"]["capacity"]["cpu"] == "40"
        assert plugin.get("/inventory")["cluster"]["nodes"] == 2

    advertise("slow", 8)
    plugin = start(pool, Capacity=QUICK)
    reports(plugin, cpu="40")

    startd = pid_of("condor_startd")
    os.kill(startd, signal.SIGSTOP)
    try:
        os.kill(pid_of("condor_collecto"), signal.SIGKILL)
        keeps_its_figures()
        newcomer = start(pool, Capacity=QUICK)
        assert "lists no slots" in newcomer.get("/inventory")["warning"] and newcomer.ping() == {"status": "ok"}
    finally:
        os.kill(startd, signal.SIGCONT)

    # The collector is partly filled now.
    reports(newcomer, cpu="32")
    keeps_its_figures()

    advertise("slow", 4)
    reports(plugin, cpu="36")
    assert "warning" not in plugin.get("/inventory")


def test_totals_stand_in_for_broken_json_and_nothing_for_a_broken_tool(start, tmp_path):
    faulty = f"""[ ! -e {tmp_path}/down ] || {{ echo out of order >&2; exit 1; }}
        case "$*" in *-json*) echo "[{{";; *) exec $real "$@";; esac"""
    plugin = start(env=wrap_tool(tmp_path, "condor_status", faulty), Capacity=QUICK, Taints=[])
    assert without_disk(plugin.ping()) == {"status": "ok", "resources": WHOLE_POOL, "taints": []}

    (tmp_path / "down").touch()
    eventually(lambda: plugin.ping() == {"status": "ok", "taints": []})
    assert WHOLE_POOL.items() < plugin.get("/node")["status"]["capacity"].items()
    assert "out of order" in plugin.get("/inventory")["warning"] and "out of order" in plugin.log()


def test_the_script_is_the_answer_within_the_quotas(start, tmp_path):
    answer = tmp_path / "answer"

    def script_prints(text):
        answer.with_suffix(".new").write_text(text)
        answer.with_suffix(".new").replace(answer)

    gpus = {"resourceType": "nvidia.com/gpu", "available": "8"}
    resources = {"cpu": 48, "memory": "192000Mi", "accelerators": [gpus]}
    script_prints(json.dumps({"status": "ok", "resources": resources, "taints": [TAINT]}))
    plugin = start(
        flags=["--debug", "D_ALWAYS"],
        env={"INTERLINK_QUOTA_CPU": "12"},
        ClusterResourcesScript=f'[ "$_condor_TOOL_DEBUG" = D_ALWAYS ] && cat {answer}',
        Capacity={**QUICK, "Quota": {"CPU": 10, "GPU": 2}},
    )
    capped = {"cpu": "12", "memory": "192000Mi", "accelerators": [{**gpus, "available": "2"}]}
    assert plugin.ping() == {"status": "ok", "resources": capped, "taints": [TAINT]}

    plugin.write_config(Taints=[])
    plugin.process.send_signal(signal.SIGHUP)
    eventually(lambda: plugin.ping()["taints"] == [])
    script_prints('{"resources": {"memory": "192000Mi"}}')
    reports(plugin, accelerators=[{**gpus, "available": "0"}])
    script_prints('{"resources": {"cpu": "plenty"}}')
    eventually(lambda: plugin.ping() == {"status": "ok", "taints": []})
    assert 'resources.cpu: "plenty"' in plugin.log()
    assert plugin.get("/node")["status"]["capacity"]["memory"] == "192000Mi"


def test_a_hung_script_is_killed_with_its_children_and_holds_up_nothing_else(start, tmp_path):
    child = tmp_path / "child"
    plugin = start(ClusterResourcesScript=f"sleep 600 & echo $! > {child}; wait", Capacity={"RefreshSeconds": 3600})
    assert plugin.get("/inventory")["cluster"]["cpu"]["total"] == 32
    assert plugin.get("/node")["status"]["capacity"]["cpu"] == "10000"
    assert "ClusterResourcesScript failed" not in plugin.log()
    assert plugin.ping() == {"status": "ok"}
    assert "ClusterResourcesScript failed: it did not finish in time" in plugin.log()
    eventually(lambda: has_ended(int(child.read_text())))


def test_a_missing_credential_fails_the_ping(start, tmp_path):
    proxy = tmp_path / "proxy"
    plugin = start(flags=["--proxy", str(proxy)])
    code, answer = plugin.call("GET", "/status", [])
    assert code == 503 and str(proxy) in json.loads(answer)["error"]
    proxy.write_text("unused, since this pool authenticates by the file system")
    assert plugin.ping()["status"] == "ok"


def test_a_missing_credential_leaves_no_room_while_there_are_jobs(start, tmp_path):
    proxy = tmp_path / "proxy"
    proxy.write_text("unused, since this pool authenticates by the file system")
    plugin = start(flags=["--proxy", str(proxy)])
    plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "999"}})))
    usual = plugin.ping()
    proxy.rename(tmp_path / "away")
    answer = plugin.ping()
    assert answer["resources"] == {"pods": "0"} and str(proxy) in answer["error"]
    (tmp_path / "away").rename(proxy)
    assert plugin.ping()["resources"]["pods"] == usual["resources"]["pods"] != "0"
