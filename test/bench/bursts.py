"""Bursts as sites see them, and a queue that is spread over several schedds."""

import contextlib
import json
import statistics
import time

from condor import Pool
from many_pods import delete_all, empty_queue, restart_seconds
from rig import IDLE, cpu_milliseconds, daemon, megabytes, seconds_of, show, tool_calls
from traffic import body_for, new_uids, request_for, request_with, send_all
from waiting import eventually

PODS = 1000


def idle_jobs(pool):
    """A spooled job is on hold until its input has arrived."""
    return len(pool.tool("condor_q", "-constraint", "JobStatus == 1", "-af", "ProcId").split())


def await_idle(pool, count):
    eventually(lambda: idle_jobs(pool) == count, "idle jobs", 600)


def plain_seconds(directory, pool, memories, remote):
    """One condor_submit of jobs with these amounts of memory, a small input and no executable to send."""
    (directory / "input").write_text("x" * 4096)
    rows = "\n".join(map(str, memories))
    description = f"""
        executable = /bin/true
        transfer_executable = false
        should_transfer_files = YES
        initialdir = {directory}
        transfer_input_files = input
        request_memory = $(memory)M
        queue memory from (\n{rows}\n)
    """
    target = ["-pool", pool.collector, "-remote", pool.schedd] if remote else []
    began = time.perf_counter()
    pool.tool("condor_submit", *target, "-", stdin=description, check=True)
    await_idle(pool, len(memories))
    seconds = time.perf_counter() - began
    empty_queue(pool)
    return seconds


def create_with_memory(uid, mebibytes):
    body = json.loads(body_for("create", uid))
    body["pod"]["spec"]["containers"][0]["resources"] = {"limits": {"memory": f"{mebibytes}Mi"}}
    return request_with("create", json.dumps(body).encode())


def spool_bytes(pool):
    files = (path for path in (pool.directory / "spool").glob("*/**/*") if path.is_file())
    return sum(path.stat().st_size for path in files)


def burst(directory, image, name, memories, remote=False):
    ours, plain, spooled, schedd_shares, calls = [], [], [], [], []
    submits = 'interlink_tool_duration_seconds_count{tool="condor_submit"}'
    with daemon(directory / name, image, idle=True, remote=remote) as plugin:
        for _ in range(5):
            plain.append(PODS / plain_seconds(directory, plugin.pool, memories, remote))
            uids = new_uids(PODS)
            requests = list(map(create_with_memory, uids, memories))
            schedd = plugin.pool.schedd_pid()
            schedd_before, calls_before = cpu_milliseconds(schedd, with_children=False), plugin.metric(submits)
            began = time.perf_counter()
            send_all(plugin.port, requests)
            await_idle(plugin.pool, PODS)
            ours.append(PODS / (time.perf_counter() - began))
            schedd_seconds = (cpu_milliseconds(schedd, with_children=False) - schedd_before) / 1000
            schedd_shares.append(schedd_seconds * ours[-1] / PODS)
            calls.append(plugin.metric(submits) - calls_before)
            spooled.append(spool_bytes(plugin.pool))
            delete_all(plugin, uids)
    show(name, statistics.median(ours), "/s", {"one condor_submit": statistics.median(plain)})
    show("calls of condor_submit", statistics.median(calls), "")
    show("the schedd's CPU time", 100 * statistics.median(schedd_shares), "% of the burst")
    if remote:
        show("in the spool", statistics.median(spooled) / PODS / 1e3, "kB a pod")


def bursts(directory, image):
    """1,000 creates until all jobs are idle, beside one condor_submit of as many."""
    burst(directory, image, "alike", [512] * PODS)
    burst(directory, image, "varied", range(512, 512 + PODS))
    burst(directory, image, "remote", [512] * PODS, remote=True)


def access_points(directory, image):
    """Up to 100,000 queued pods over four remote schedds, with the runner already on the machines."""
    with contextlib.ExitStack() as cleanup:
        pools = [cleanup.enter_context(contextlib.closing(Pool(IDLE))) for _ in range(4)]
        entries = [pool.access_point(f"ap{number}") for number, pool in enumerate(pools)]
        settings = {"AccessPoints": entries, "Job": {"RunnerPath": "/opt/interlink-pod-runner"}}
        plugin = cleanup.enter_context(daemon(directory, image, idle=True, **settings))
        uids = []
        for count in (1000, 100_000):
            while len(uids) < count:
                more = new_uids(1000)
                send_all(plugin.port, [request_for("create", uid) for uid in more])
                uids += more
            eventually(lambda count=count: sum(map(idle_jobs, pools)) == count, "idle jobs", 600)
            time.sleep(30)
            calls = tool_calls(plugin)
            polls = (request_for("status", uid) for uid in uids)
            time.sleep(max(0, 60 - seconds_of(lambda polls=polls: send_all(plugin.port, polls, 1))))
            show(f"{count:,} pods: HTCondor tools at rest", tool_calls(plugin) - calls, "a minute")
            show(f"{count:,} pods: peak memory", megabytes(plugin.process.pid, "VmHWM"), "MB")
        show("start-up", restart_seconds(plugin), "s")
        assert plugin.metric('interlink_pods{state="Pending"}') == len(uids)
