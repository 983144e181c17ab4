"""The daemon with many queued pods."""

import socket
import statistics
import time

from processes import open_files
from rig import daemon, megabytes, seconds_of, show, tool_calls
from traffic import Wrk, body_for, create_all, fixed_reply, new_uids, request_for, send_all
from waiting import eventually

SAMPLE = 40


def await_empty_queue(pool):
    eventually(lambda: not pool.tool("condor_q", "-limit", "1", "-af", "ClusterId", check=True), "an empty queue", 600)


def empty_queue(pool):
    pool.tool("condor_rm", "-all")
    await_empty_queue(pool)


def delete_all(plugin, uids):
    send_all(plugin.port, [request_for("delete", uid) for uid in uids])
    eventually(lambda: not any(plugin.data.glob("pods/*")), "the pods to go", 600)


def submit_rate(pool, calls, jobs):
    def submit():
        for _ in range(calls):
            pool.tool("condor_submit", "-terse", "-", stdin=f"executable = /bin/true\nqueue {jobs}\n", check=True)

    rate = calls * jobs / seconds_of(submit)
    empty_queue(pool)
    return rate


def throughput(directory, image):
    """Creates and /status beside their limits, and beside one HTCondor tool for each call."""
    with daemon(directory, image, idle=True) as plugin:
        pool, ours, bulk = plugin.pool, [], []
        single = submit_rate(pool, SAMPLE, 1)
        for _ in range(5):
            bulk.append(submit_rate(pool, 1, 1000))
            ours.append(1000 / create_all(plugin, uids := new_uids(1000)))
            delete_all(plugin, uids)
        beside = {"one bulk condor_submit": statistics.median(bulk), "a condor_submit each": single}
        show("a burst of 1,000 creates", statistics.median(ours), "/s", beside)

        create_all(plugin, uids := new_uids(1000))
        (directory / "body").write_bytes(body_for("status", uids[0]))
        (status,) = plugin.ask("GET", "/status", (directory / "body").read_bytes())
        query = ["condor_q", status["JID"], "-json"]
        each = SAMPLE / seconds_of(lambda: [pool.tool(*query, check=True) for _ in range(SAMPLE)])
        with fixed_reply(directory, len(str(status))) as nginx:
            runs = [
                [Wrk(port, directory / "body", 32, 3).figures()["rate"] for port in (plugin.port, nginx)]
                for _ in range(5)
            ]
        ours, limit = map(statistics.median, zip(*runs, strict=True))
        show("/status at 32 connections", ours, "/s", {"nginx": limit, "a condor_q each": each})


def restart_seconds(plugin):
    """From the start of the process to its first answer."""
    plugin.stop()
    began = time.perf_counter()
    plugin.launch()
    while plugin.process.poll() is None:
        with socket.socket() as trial:
            if trial.connect_ex(("127.0.0.1", plugin.port)) == 0:
                break
        time.sleep(0.002)
    plugin.get("/healthz")
    return time.perf_counter() - began


def scale(directory, image):
    """What each pod costs, from 100 to 10,000 of them."""
    for count in (100, 1000, 10000):
        with daemon(directory / str(count), image, idle=True) as plugin:
            uids = new_uids(count)
            show(f"{count:,} pods: create", create_all(plugin, uids) / count * 1e3, "ms a pod")
            polls = [request_for("status", uid) for uid in uids]
            show(f"{count:,} pods: /status one by one", send_all(plugin.port, polls, 1)[0] / count * 1e3, "ms a pod")
            calls = tool_calls(plugin)
            for _ in range(12):
                time.sleep(max(0, 5 - send_all(plugin.port, polls, 1)[0]))
            show(
                f"{count:,} pods: HTCondor tools at rest",
                tool_calls(plugin) - calls,
                "a minute",
                {"a condor_q each": 12 * count},
            )
            show(f"{count:,} pods: peak memory", megabytes(plugin.process.pid, "VmHWM"), "MB")
            show(f"{count:,} pods: start-up", statistics.median(restart_seconds(plugin) for _ in range(3)), "s")
            assert len(plugin.get("/pods")["pods"]) == count


def churn(directory, image):
    """Memory and open files over 20,000 creates and deletes."""
    with daemon(directory, image, idle=True) as plugin:
        for done in range(1000, 20001, 1000):
            create_all(plugin, uids := new_uids(1000))
            delete_all(plugin, uids)
            if done % 5000 == 0:
                files = min(open_files(plugin.process.pid) for _ in range(20) if not time.sleep(0.05))
                show(f"after {done:,} cycles", megabytes(plugin.process.pid), f"MB, {files} open files")
