"""Random crashes, outages and evictions. CHAOS_PODS and CHAOS_SEED choose a test's size and the order of events."""

import contextlib
import http.client
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from waiting import eventually

PODS = int(os.environ.get("CHAOS_PODS", 24))
SEED = int(os.environ.get("CHAOS_SEED", 1))
POOL = "JOB_DEFAULT_LEASE_DURATION = 30\nMAX_HISTORY_LOG = 500000000\nNUM_CPUS = 12"


def was_killed_first(end):
    """A hard eviction kills one process after another, so the runner may live to record a container's SIGKILL."""
    return (end.get("exitCode"), end.get("reason")) == (137, "Error")


def until_answered(call):
    """interLink would not ask again. Here a request that a crash cut off is repeated, so that each has one meaning."""

    def attempt():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return [call()]

    return eventually(attempt, "an answer", 120)[0]


def wreak_havoc(plugin, pool, dice, calm, tally, more_events):
    def crash_daemon():
        plugin.crash()
        time.sleep(dice.uniform(0, 0.5))
        plugin.start()

    def kill_schedd():
        os.kill(pool.schedd_pid(), signal.SIGKILL)
        eventually(pool.schedd_answers, "the master to restart the schedd")

    def evict():
        running = pool.tool("condor_q", "-run", "-af:j", "Owner").splitlines()
        for line in dice.sample(running, min(len(running), 2)):
            pool.tool("condor_vacate_job", *dice.choice([[], ["-fast"]]), line.split()[0])

    while not calm.is_set():
        events = [crash_daemon] * 4 + [evict] * 3 + [kill_schedd, *more_events]
        dice.shuffle(events)
        for event in events:
            time.sleep(dice.uniform(0.1, 1))
            event()
            tally[event.__name__] += 1


def live_through_havoc(subjects, plugin, dice, tally, *more_events):
    """Calls `live` of each subject, a few at a time, while things go wrong."""
    calm, pauses = threading.Event(), [dice.choice([0, 0, 1.2]) for _ in subjects]
    with ThreadPoolExecutor(17) as threads:
        havoc = threads.submit(wreak_havoc, plugin, plugin.pool, dice, calm, tally, more_events)
        try:
            lives = []
            for subject, pause in zip(subjects, pauses, strict=True):
                lives.append(threads.submit(subject.live))
                time.sleep(pause)
            for life in lives:
                life.result()
        finally:
            calm.set()
        havoc.result()
