"""One step of a workflow after another, on a pool with HTCondor's own timers."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from condor import DEFAULT_TIMERS
from rig import daemon, show
from specs import pod_request, sharing, shell

TURNS = 9
HOLD = "until [ -e /share/{name} ]; do sleep 0.02; done"


def seconds_until(holds, since):
    while not holds():
        assert time.perf_counter() < since + 120, "the step is stuck"
        time.sleep(0.01)
    return time.perf_counter() - since


def pod_step(plugin, share, name):
    """The seconds from the create until /status shows Running, and from the container's end until it shows that."""
    began = time.perf_counter()
    pod = plugin.create(sharing(share, pod_request(shell(HOLD.format(name=name)))))
    start = seconds_until(lambda: "running" in pod.containers()["main"]["state"], began)
    (share / name).touch()
    end = seconds_until(lambda: "terminated" in pod.containers()["main"]["state"], time.perf_counter())
    return start, end


def plain_step(pool, share, name, remote):
    """The seconds from the submit until the job's program runs. It needs what a pod does, so either fits any claim."""
    description = f"""
        executable = /bin/touch
        arguments = {share / name}
        transfer_executable = false
        should_transfer_files = YES
        transfer_output_files = ""
        initialdir = {share}
        request_memory = 512M
        request_disk = 256M
        keep_claim_idle = 60
        queue
    """
    target = ["-pool", pool.collector, "-remote", pool.schedd] if remote else []
    began = time.perf_counter()
    pool.tool("condor_submit", *target, "-", stdin=description, check=True)
    return seconds_until((share / name).exists, began)


def chain(directory, image, remote):
    where = "remote" if remote else "local"
    with daemon(directory / where, image, idle=False, remote=remote, pool_config=DEFAULT_TIMERS) as plugin:
        (share := directory / where / "share").mkdir()
        with ThreadPoolExecutor(1) as thread:
            cold_plain = thread.submit(plain_step, plugin.pool, share, "cold-plain", remote)
            cold, _ = pod_step(plugin, share, "cold")
        show(f"{where}: the first pod, from create to Running", cold, "s", {"a plain job": cold_plain.result()})
        pods = [pod_step(plugin, share, f"pod{turn}") for turn in range(TURNS)]
        plain = [plain_step(plugin.pool, share, f"plain{turn}", remote) for turn in range(TURNS)]
        starts, ends = zip(*pods, strict=True)
        beside = {"a plain job": statistics.median(plain)}
        show(f"{where}: a step after another, from create to Running", statistics.median(starts), "s", beside)
        show(f"{where}: the slowest of those", max(starts), "s")
        show(f"{where}: from a container's end until /status shows it", statistics.median(ends), "s")


def steps(directory, image):
    """Pods in a row with HTCondor's default timers, beside plain jobs that keep their claim too."""
    chain(directory, image, remote=False)
    chain(directory, image, remote=True)
