"""Execute machines that allow less than a pod would like, or are containers themselves."""

import json

import pytest
from images import runtime
from specs import pod_request, shell


def refusing_runtime(directory, pattern):
    """Apptainer, but for the calls with a word that matches the shell pattern."""
    path = directory / "apptainer"
    path.write_text(f"""#!/bin/sh
        for word; do case $word in {pattern}) echo "$word is forbidden here" >&2; exit 255;; esac; done
        exec {runtime()} "$@"
    """)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("forbidden", "writable", "notice"),
    [
        ("*/layer*", "tmp\nroot\n", "the writable layer is the runtime's,"),
        ("*/layer*|--overlay", "tmp\nroot\n", "small one in memory"),
        ("*/layer*|--overlay|--writable-tmpfs", "tmp\n", "only /tmp"),
        ("--pid", "tmp\nroot\n", "PID namespace"),
    ],
)
def test_a_pod_runs_with_what_the_machine_allows_and_says_what_is_missing(start, tmp_path, forbidden, writable, notice):
    plugin = start(SingularityPath=refusing_runtime(tmp_path, forbidden))
    pod = plugin.create(pod_request(shell("touch /tmp/x && echo tmp; touch /x 2>&- && echo root; true")))
    assert pod.output() == writable
    assert notice in pod.end()["message"] and "is forbidden here" in pod.end()["message"]


@pytest.mark.parametrize("chirp", ["true", "false"])
def test_a_machine_that_cannot_start_containers_is_passed_over(start, own_pool, tmp_path, chirp):
    broken = refusing_runtime(tmp_path, "exec")
    plugin = start(own_pool(f"ENABLE_CHIRP = {chirp}"), SingularityPath=broken)
    pod = plugin.create(pod_request(shell("echo once")))
    waiting = pod.when(lambda main: "went back" in json.dumps(main))["state"]["waiting"]
    assert "exec is forbidden here" in waiting["message"]
    refusing_runtime(tmp_path, "nothing")
    assert pod.output() == "once\n"


def test_nothing_of_an_outer_containers_binds_reaches_the_pod(start, own_pool, share):
    (share / "token").touch()
    outer = f"APPTAINER_BIND={share}:/a SINGULARITY_BINDPATH={share}:/b _CONDOR_CREDS={share}"
    pool = own_pool(f'STARTER_JOB_ENVIRONMENT = "{outer}"')
    look = shell("ls /a /b /c /run/secrets 2>&-; true")
    assert start(pool).create(pod_request(look)).output() == ""
    wanted = start(pool, Job={"SubmitLines": [f"environment = APPTAINER_BIND={share}:/c"]})
    assert wanted.create(pod_request(look)).output() == "/c:\ntoken\n"


def test_a_pod_whose_runner_never_started_tries_again_and_shows_why(start, own_pool, tmp_path):
    hook = tmp_path / "prepare"
    hook.write_text(f"#!/bin/sh\ntest -e {tmp_path}/mended || {{ echo 'HookStatusCode = 300'; exit 1; }}\n")
    hook.chmod(0o755)
    pool = own_pool(f"STARTER_JOB_HOOK_KEYWORD = SITE\nSITE_HOOK_PREPARE_JOB = {hook}")
    pod = start(pool).create(pod_request(shell("echo once")))
    assert "PREPARE_JOB" in pod.when(lambda main: "last start" in json.dumps(main))["state"]["waiting"]["message"]
    (tmp_path / "mended").touch()
    assert pod.output() == "once\n"


def test_a_job_that_is_held_for_its_memory_runs_again_if_the_pod_may_restart(start, own_pool):
    # What a starter does when the kernel kills the job's whole cgroup, which this pool does not have.
    pool = own_pool("""
        PREEMPT = (TARGET.NumHolds ?: 0) == 0 && time() - JobStart > 5
        WANT_HOLD = $(PREEMPT)
        WANT_HOLD_REASON = "Job has gone over cgroup memory limit of 512 megabytes"
        WANT_HOLD_SUBCODE = 102
        POLLING_INTERVAL = 1
    """)
    pod = start(pool).create(pod_request(shell("sleep 600"), restartPolicy="Always"))
    again = pod.when(lambda main: main["restartCount"] == 1 and "running" in main["state"], seconds=90)
    assert again["lastState"]["terminated"]["reason"] == "OOMKilled"
    assert "512 megabytes" in again["lastState"]["terminated"]["message"]
