"""Machines that put each job into a container, or forbid a kind of namespace."""

import subprocess
from pathlib import Path

from images import runtime
from pods import notices
from root_pool import open_directory
from specs import pod_request
from waiting import eventually

# The limit belongs to the job's own user namespace, so the machine's stays as it is.
FORBIDDING_WRAPPER = """#!/bin/sh
exec unshare --map-current-user --keep-caps sh -ec '
  echo 0 >/proc/sys/user/max_{kind}_namespaces
  exec setpriv --ambient-caps=-all --inh-caps=-all "$@"' sh "$@"
"""


def forbidding(kind):
    """The configuration of a pool whose jobs can make no namespace of this kind."""
    wrapper = open_directory() / "wrapper"
    wrapper.write_text(FORBIDDING_WRAPPER.format(kind=kind))
    wrapper.chmod(0o755)
    return f"USER_JOB_WRAPPER = {wrapper}"


def test_a_forced_containers_binds_do_not_reach_the_pod(start, own_pool, registry, container):
    outer, pilot = open_directory() / "outer", open_directory()
    build = [runtime(), "build", "--sandbox", "--no-https", "--disable-cache", outer, f"docker://{registry}/debian:1"]
    subprocess.run(build, check=True, capture_output=True)
    (pilot / "pilot-token").touch()
    apptainer = Path(runtime()).resolve().parents[1]
    pool = own_pool(f"""
        SINGULARITY = {runtime()}
        SINGULARITY_JOB = true
        SINGULARITY_IMAGE_EXPR = "{outer}"
        SINGULARITY_TARGET_DIR = /srv
        SINGULARITY_BIND_EXPR = "{apptainer} {pilot}:/pilot"
        """)
    plugin = start(pool=pool, cache=False)
    outside = plugin.create(pod_request(container("small", "ls /pilot") | {"image": "host"}))
    search = "find / -path /proc -prune -o -path /sys -prune -o -name pilot-token -print -o -name '.job.ad' -print"
    inside = plugin.create(pod_request(container("small", f"{search}; ls /srv")))
    assert outside.output() == "pilot-token\n", "the job is not in the forced container"
    assert inside.output() == "data\n"


def test_without_pid_namespaces_the_pod_runs_and_is_told(start, own_pool, container):
    plugin = start(pool=own_pool(forbidding("pid")))
    pod = plugin.create(pod_request(container("app", "id -u; rm -r /srv/data/file && echo removed")))
    assert pod.output() == "1234\nremoved\n"
    assert "PID namespace" in notices(pod)


def test_without_user_namespaces_the_pod_goes_back_to_the_queue_and_is_told(start, own_pool, container):
    """An Apptainer that is not setuid can start nothing there."""
    plugin = start(pool=own_pool(forbidding("user")))
    pod = plugin.create(pod_request(container("small", "true")))

    def is_back_in_the_queue():
        jobs = plugin.pool.queued(pod)
        assert jobs, pod.containers()
        return jobs[0]["JobStatus"] == 1 and jobs[0].get("NumShadowStarts", 0) > 0

    eventually(is_back_in_the_queue, "the job to be idle again")
    status = pod.when(lambda main: "namespace" in main["state"].get("waiting", {}).get("message", ""))
    assert status["restartCount"] == 0
