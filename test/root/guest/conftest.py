"""Fixtures for the tests in the emulated machine. They share one pool and one daemon, since each start is slow."""

import contextlib
from pathlib import Path

import pytest
from images import BUSYBOX, busybox_sandbox
from job_cgroups import JobCgroups
from root_pool import PLAIN, RootPool, add_accounts, open_directory, start_daemon

# The timers of the other pools would keep an emulated processor busy.
CALM = """
UPDATE_INTERVAL = 30
NEGOTIATOR_INTERVAL = 10
SCHEDD_INTERVAL = 30
STARTER_UPDATE_INTERVAL = 30
SHADOW_QUEUE_UPDATE_INTERVAL = 30
STARTD_CRON_JOBLIST =
# Each starter would start Python for each plugin.
ENABLE_URL_TRANSFERS = false
FILETRANSFER_PLUGINS =
"""


@pytest.fixture(scope="session")
def job_cgroups():
    add_accounts()
    with contextlib.closing(JobCgroups(open_directory())) as made:
        yield made


@pytest.fixture(scope="session")
def pool(job_cgroups):
    with contextlib.closing(RootPool(f"{CALM}USER_JOB_WRAPPER = {job_cgroups.wrapper}")) as shared:
        yield shared


@pytest.fixture(scope="session")
def busybox():
    return busybox_sandbox(open_directory())


@pytest.fixture(scope="session")
def daemon(pool, busybox):
    started = start_daemon(pool, PLAIN, QueuePollSeconds=5, ImageOverrides={BUSYBOX: str(busybox)})
    yield started
    assert started.stop() == 0


@pytest.fixture
def plugin(daemon, job_cgroups):
    """Jobs have the cgroups of the pool's own HTCondor, unless the test sets `job_cgroups.layout`."""
    yield daemon
    job_cgroups.layout = None
    print(daemon.get("/pods"), daemon.log()[-2000:], *map(str, Path("/sys/fs/cgroup").rglob("*/")), sep="\n")
    while daemon.pods:
        daemon.pods.pop().delete()


@pytest.fixture
def share():
    """The directory for `specs.sharing`."""
    directory = open_directory()
    directory.chmod(0o777)
    return directory
