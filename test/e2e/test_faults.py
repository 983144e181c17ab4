"""Each accepted pod gets one job, each deleted pod ends with none, and no failure reads as success."""

import base64
import fcntl
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from condor import wrap_tool
from plugin import PROGRAMS, Pod
from processes import open_paths
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

UNPLACEABLE = {"requests": {"cpu": "999"}}
CREATE_WAITS_SECONDS = 9
REFUSING_BY_NAME = """
SUBMIT_REQUIREMENT_NAMES = Welcome
SUBMIT_REQUIREMENT_Welcome = InterlinkPodName =!= "unwelcome"
SUBMIT_REQUIREMENT_Welcome_REASON = "not by that name"
"""
# Its log is complete by the time it shows in /share/runs.
POLITE = """trap 'exit 0' TERM; echo log `echo | cat - /share/runs 2>&- | wc -l`
    echo run >> /share/runs; sleep 600 & wait"""


def test_overlapping_creates_make_one_job(plugin):
    body = pod_request(shell("true", resources=UNPLACEABLE))
    with ThreadPoolExecutor(12) as threads:
        pods = list(threads.map(plugin.create, [body] * 12))
    assert len({pod.job for pod in pods}) == 1 and len(plugin.pool.queued(pods[0])) == 1


def test_a_create_that_comes_after_its_delete_makes_no_job(plugin):
    body = pod_request(shell("true", resources=UNPLACEABLE))
    plugin.ask("POST", "/delete", body["pod"])
    plugin.crash()
    pod = plugin.start().create(body)
    assert pod.job == "" and not plugin.pool.queued(pod) and "deleted" in pod.end()["message"]


@pytest.mark.parametrize("moment", ["before", "after", "after the job has left the queue"])
def test_a_crash_around_condor_submit_neither_loses_nor_doubles_the_job(start, tmp_path, share, moment):
    submit = "" if moment == "before" else '$real "$@";'
    script = f'[ -e {tmp_path}/crashed ] && exec $real "$@"; touch {tmp_path}/crashed; {submit} kill -9 $PPID'
    plugin = start(env=wrap_tool(tmp_path, "condor_submit", script))
    with pytest.raises(ConnectionError):
        plugin.create(sharing(share, pod_request(shell("echo run >> /share/runs; exit 6"))))
    plugin.crash()
    (pod,) = plugin.pods
    if "left" in moment:
        eventually(lambda: plugin.pool.history(pod))
    plugin.start()
    assert pod.end()["exitCode"] == 6
    eventually(lambda: not plugin.pool.queued(pod))
    (job,) = plugin.pool.history(pod)
    assert (share / "runs").read_text() == "run\n"
    eventually(lambda: pod.summary()["job"] == f"{job['ClusterId']}.{job['ProcId']}")


@pytest.mark.parametrize("afterwards", ["", "condor_rm -reason 'Staging of job files failed' $job"])
def test_a_spooled_submit_that_breaks_off_is_cleared_and_repeated(start, tmp_path, afterwards):
    """Depending on where the transfer stops, the schedd leaves the job on hold or removes it."""
    hide = f"""[ -e {tmp_path}/broke ] && exec $real "$@"; touch {tmp_path}/broke
        chmod 0 pods/*/*plan*; job=$($real "$@" | cut -d' ' -f1); chmod 600 pods/*/*plan*; {afterwards}
        exit 1"""
    plugin = start(remote=True, env=wrap_tool(tmp_path, "condor_submit", hide))
    pod = plugin.create(pod_request(shell("echo once")))
    assert pod.output() == "once\n"
    eventually(lambda: not plugin.pool.queued(pod))
    assert [job.get("NumShadowStarts", 0) for job in plugin.pool.history(pod)].count(1) == 1


@pytest.mark.parametrize("until_it_runs", ["sleep 0.1", "exit 1"], ids=["late", "failing"])
def test_a_spooled_job_that_is_released_before_it_can_be_cleared_stays_the_only_one(start, share, until_it_runs):
    """For a second after its transfer, a whole job looks like one whose submit broke off."""
    wrap_tool(share, "condor_submit", f'$real "$@" && ! mkdir {share}/lost-its-answer 2>/dev/null')
    tools = wrap_tool(share, "condor_rm", f'until [ -e {share}/runs ]; do {until_it_runs}; done; exec $real "$@"')
    plugin = start(remote=True, env=tools)
    pod = plugin.create(sharing(share, pod_request(shell("echo run >> /share/runs; sleep 2"))))
    assert pod.end()["exitCode"] == 0 and (share / "runs").read_text() == "run\n"
    eventually(lambda: not plugin.pool.queued(pod))
    assert len(plugin.pool.history(pod)) == 1


def test_a_delete_during_a_spooled_submit_does_not_fail_it(start, tmp_path):
    pause = f"""touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.1; done
        $real "$@"; echo $? >>{tmp_path}/codes"""
    plugin = start(remote=True, env=wrap_tool(tmp_path, "condor_submit", pause))
    with ThreadPoolExecutor() as threads:
        creating = threads.submit(plugin.create, body := pod_request(shell("echo confidential")))
        eventually((tmp_path / "begun").exists)
        plugin.ask("POST", "/delete", body["pod"])
    assert not [path for path in plugin.data.glob("pods/*/*") if b"confidential" in path.read_bytes()]
    (tmp_path / "go").touch()
    eventually(lambda: plugin.pool.history(creating.result()))
    assert (tmp_path / "codes").read_text() == "0\n"


def test_a_job_twice_in_the_history_hides_no_other(start, own_pool):
    plugin = start(own_pool())
    pods = [plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(2)]
    plugin.crash()
    history = plugin.pool.directory / "spool/history"
    plugin.pool.tool("condor_rm", pods[0].job, check=True)
    eventually(lambda: plugin.pool.history(pods[0]))
    before = history.stat().st_size
    plugin.pool.tool("condor_rm", pods[1].job, check=True)
    eventually(lambda: plugin.pool.history(pods[1]))
    with history.open("ab") as file:
        file.write(history.read_bytes()[before:])
    assert len(plugin.pool.history(pods[1])) == 2
    plugin.start()
    assert [pod.end()["reason"] for pod in pods] == ["JobRemoved"] * 2


def test_a_job_that_a_dying_schedd_leaves_on_the_spooling_hold_is_replaced(start, own_pool, tmp_path):
    pool = own_pool()
    kill = f'$real "$@" || exit; mkdir {tmp_path}/killed 2>/dev/null && kill -9 {pool.schedd_pid()}; exit 0'
    pod = start(pool, remote=True, env=wrap_tool(tmp_path, "condor_submit", kill)).create(pod_request(shell("echo hi")))
    assert pod.end(seconds=120)["exitCode"] == 0 and pod.log() == "hi\n"
    eventually(lambda: not pool.queued(pod))
    assert [job.get("NumShadowStarts", 0) for job in pool.history(pod)].count(1) == 1


def test_a_pod_that_ends_while_the_daemon_is_down_keeps_its_result(either_plugin, share):
    pod = either_plugin.create(sharing(share, pod_request(shell(f"echo a; {await_file('go')}; echo b; exit 5"))))
    pod.running()
    either_plugin.crash()
    (share / "go").touch()
    eventually(lambda: all(job["JobStatus"] == 4 for job in either_plugin.pool.queued(pod)))
    either_plugin.start()
    assert pod.end()["exitCode"] == 5 and pod.log() == "a\nb\n"


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_creates_and_deletes_outlast_a_schedd_outage(start, own_pool, outage):
    pool = own_pool()
    plugin = start(pool)
    doomed, bystander = (plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(2))
    schedd = pool.schedd_pid()
    if outage == "down":
        pool.stop_schedd()
    else:
        os.kill(schedd, signal.SIGSTOP)
    try:
        doomed.delete()
        late = plugin.create(pod_request(shell("exit 4")))
        assert late.job == "" and "schedd" in late.containers()["main"]["state"]["waiting"]["message"]
        plugin.crash()
        plugin.start()
        assert "waiting" in bystander.containers()["main"]["state"]
    finally:
        os.kill(schedd, signal.SIGCONT) if outage == "frozen" else pool.start_schedd()
    assert late.end(seconds=90)["exitCode"] == 4
    eventually(lambda: not pool.queued(doomed) and not pool.queued(late))
    assert len(pool.history(late)) == 1 and "waiting" in bystander.containers()["main"]["state"]


@pytest.mark.parametrize("remote", [False, True])
def test_running_pods_outlast_a_restart_of_the_schedd(start, own_pool, share, remote):
    plugin = start(own_pool(), remote)
    early, late = (
        plugin.create(sharing(share, pod_request(shell(f"echo a; {await_file(name)}; echo b; sleep 0.5; echo c"))))
        for name in ("early", "late")
    )
    assert early.running() and late.running()
    plugin.pool.stop_schedd()
    (share / "early").touch()
    time.sleep(13)  # in which nobody takes the output of the pod that has ended
    plugin.pool.start_schedd()
    assert early.output() == "a\nb\nc\n"
    assert plugin.pool.queued(late)[0]["NumShadowStarts"] == 2
    assert "running" in late.containers()["main"]["state"]
    (share / "late").touch()
    assert late.output() == "a\nb\nc\n"


def unwelcome_pod():
    body = pod_request(shell("true", resources=UNPLACEABLE))
    body["pod"]["metadata"]["name"] = "unwelcome"
    return body


def check_refused_late(pod):
    end = pod.end()
    assert end["reason"] == "JobRefused" and end["exitCode"] and "not by that name" in end["message"]


def test_a_refused_job_gives_502_and_does_not_sink_its_batch(start, own_pool):
    pool = own_pool(REFUSING_BY_NAME)
    plugin = start(pool)
    bodies = [pod_request(shell("true", resources=UNPLACEABLE)) for _ in range(11)]
    bodies.insert(7, unwelcome_pod())
    began = time.monotonic()
    with ThreadPoolExecutor(12) as threads:
        answers = list(threads.map(plugin.refusal, bodies))
    code, message = answers.pop(7)
    assert answers == [(200, None)] * 11

    # On a busy machine, finding the one at fault can take longer than a create waits.
    is_answered_first = code == 200 and time.monotonic() - began >= CREATE_WAITS_SECONDS
    if is_answered_first:
        late = Pod(plugin, bodies[7])
        check_refused_late(late)
        late.delete()
    else:
        assert code == 502 and "not by that name" in message
    eventually(lambda: len(pool.ads("condor_q", "true")) == len(list(plugin.data.glob("pods/*"))) == 11)


def test_a_job_that_is_refused_after_its_create_was_answered_fails_its_pod(start, own_pool):
    pool = own_pool(REFUSING_BY_NAME)
    plugin = start(pool)
    pool.stop_schedd()
    pod = plugin.create(unwelcome_pod())
    pool.start_schedd()
    check_refused_late(pod)
    assert not pool.queued(pod)


def test_removal_by_an_administrator_fails_the_pod(either_plugin, share):
    running = either_plugin.create(sharing(share, pod_request(shell(POLITE), restartPolicy="Always")))
    queued = either_plugin.create(pod_request(shell("true", resources=UNPLACEABLE)))
    running.running()
    eventually((share / "runs").exists)
    either_plugin.pool.tool("condor_rm", "-reason", "rack repairs", running.job, queued.job, check=True)
    for pod in (running, queued):
        assert pod.end()["exitCode"] and "rack repairs" in pod.end()["message"]
    eventually(lambda: not either_plugin.pool.queued(running) and not either_plugin.pool.queued(queued))
    assert running.log() == "log 1\n" and running.end()["exitCode"]


def test_an_evicted_pod_runs_again_only_if_its_policy_allows(either_plugin, tmp_path):
    pods = {}
    for policy in ("Never", "OnFailure"):
        (tmp_path / policy).mkdir()
        pods[policy] = either_plugin.create(
            sharing(tmp_path / policy, pod_request(shell(POLITE), restartPolicy=policy))
        )
    for policy, pod in pods.items():
        pod.running()
        eventually((tmp_path / policy / "runs").exists)
        either_plugin.pool.tool("condor_vacate_job", pod.job, check=True)
    never, again = pods.values()
    assert never.end()["exitCode"] and never.end()["reason"] == "Evicted"
    status = again.when(lambda main: main["restartCount"] == 1 and "running" in main["state"])
    assert status["lastState"]["terminated"]["reason"] == "Evicted"
    eventually(lambda: again.log() == "log 2\n" and not either_plugin.pool.queued(never))
    assert again.log(Previous=True) == never.log() == "log 1\n" and (tmp_path / "Never/runs").read_text() == "run\n"


def test_a_never_pod_does_not_run_twice_even_with_the_daemon_down(plugin, share):
    pod = plugin.create(sharing(share, pod_request(shell(POLITE))))
    eventually((share / "runs").exists)
    plugin.crash()
    plugin.pool.tool("condor_vacate_job", "-fast", pod.job, check=True)
    eventually(lambda: plugin.pool.history(pod), "the second attempt to end")
    plugin.start()
    assert pod.end()["reason"] == "Evicted" and (share / "runs").read_text() == "run\n"


def test_a_never_pod_starts_only_when_the_schedd_can_note_it(start, own_pool, share):
    """A schedd that knew nothing of the first run would allow a second."""
    gated = share / "runner"
    gated.write_text(f"""#!/bin/sh
        touch {share}/begun; until [ -e {share}/go ]; do sleep 0.1; done; exec {PROGRAMS}/interlink-pod-runner""")
    gated.chmod(0o755)
    plugin = start(own_pool(), Job={"RunnerPath": str(gated)})
    pod = plugin.create(sharing(share, pod_request(shell("echo run >> /share/runs"))))
    eventually((share / "begun").exists)
    plugin.pool.stop_schedd()
    (share / "go").touch()
    time.sleep(4)  # in which the pod could run
    assert not (share / "runs").exists()
    plugin.pool.start_schedd()
    assert pod.end()["exitCode"] == 0 and (share / "runs").read_text() == "run\n"
    assert "InterlinkStarted" in eventually(lambda: plugin.pool.history(pod))[0]


def test_a_never_pod_runs_where_the_site_lets_no_job_write_to_its_ad(start, own_pool):
    pod = start(own_pool("ENABLE_CHIRP_UPDATES = false")).create(pod_request(shell("echo ran")))
    assert pod.output() == "ran\n"


def test_a_machine_that_turns_the_job_down_does_not_evict_the_pod(start, own_pool):
    # This START holds when the slot is matched and claimed, and fails when the first shadow activates it.
    pool = own_pool("START = (TARGET.NumShadowStarts ?: 0) != 1 || TARGET.JobStatus != 2")
    pod = start(pool).create(pod_request(shell("echo ran")))
    assert pod.output() == "ran\n"
    assert eventually(lambda: pool.history(pod))[0]["NumShadowStarts"] > 1


def test_a_persons_hold_and_a_suspension_wait(plugin, share):
    pod = plugin.create(sharing(share, pod_request(shell(POLITE), restartPolicy="Always")))
    pod.running()
    plugin.pool.tool("condor_suspend", pod.job, check=True)
    pod.waiting("JobSuspended")
    plugin.pool.tool("condor_continue", pod.job, check=True)
    assert pod.running()["restartCount"] == 0
    plugin.pool.tool("condor_hold", "-reason", "one moment", pod.job, check=True)
    assert "one moment" in pod.waiting("JobHeld")["message"]
    # The schedd can overlook a job that is released while its shadow lives, until the queue next changes.
    eventually(lambda: "RemoteHost" not in plugin.pool.queued(pod)[0], "the job to leave its machine")
    plugin.pool.tool("condor_release", pod.job, check=True)
    pod.when(lambda main: main["restartCount"] == 1 and "running" in main["state"])


def test_a_permanent_hold_fails_the_pod_and_removes_the_job(start):
    plugin = start(Job={"RunnerPath": "/no/such/runner"})
    pod = plugin.create(pod_request(shell("true"), restartPolicy="Always"))
    assert pod.end()["exitCode"] and "/no/such/runner" in pod.end()["message"]
    eventually(lambda: not plugin.pool.queued(pod))


@pytest.mark.parametrize("remote", [False, True])
def test_a_job_in_neither_queue_nor_history_is_lost(start, own_pool, remote):
    pool = own_pool("HISTORY =")
    pod = start(pool, remote).create(pod_request(shell("true", resources=UNPLACEABLE)))
    pod.plugin.crash()
    pool.tool("condor_rm", pod.job, check=True)
    pool.tool("condor_rm", "-forcex", pod.job)
    eventually(lambda: not pool.queued(pod))
    pod.plugin.start()
    assert pod.end()["exitCode"] and pod.end()["reason"] == "JobLost"


def test_a_query_that_prints_rubbish_loses_no_job(start, tmp_path):
    script = f'[ -e {tmp_path}/broken ] || exec $real "$@"; echo >> {tmp_path}/broken; echo "[ {{"'
    plugin = start(env=wrap_tool(tmp_path, "condor_q", script))
    pod = plugin.create(pod_request(shell("true", resources=UNPLACEABLE)))
    (tmp_path / "broken").touch()
    eventually(lambda: len((tmp_path / "broken").read_text()) >= 3)
    assert "waiting" in pod.containers()["main"]["state"] and plugin.get("/system-info")["status"] == "warning"


def test_damaged_and_missing_records_harm_no_other_pod(start, share):
    plugin, neighbour = start(), start()
    torn, wrecked, orphan = (plugin.create(sharing(share, pod_request(shell(await_file("go"))))) for _ in range(3))
    foreign = neighbour.create(pod_request(shell("true", resources=UNPLACEABLE)))
    assert torn.running() and wrecked.running() and orphan.running()
    plugin.crash()
    with open(plugin.data / "pods" / torn.uid / "record", "a") as record:
        record.write('\n{"job":"1')
    (plugin.data / "pods" / wrecked.uid / "record").write_text('\n{"vers')
    shutil.rmtree(plugin.data / "pods" / orphan.uid)
    plugin.start()
    assert wrecked.running() and orphan.running() and wrecked.uid in plugin.log()
    (share / "go").touch()
    assert wrecked.end()["exitCode"] == orphan.end()["exitCode"] == 0
    assert torn.output() == "" and plugin.pool.queued(foreign)[0]["JobStatus"] == 1


def test_a_backup_that_is_put_back_loses_neither_an_older_nor_a_newer_pods_work(start, share):
    plugin = start()
    older = plugin.create(sharing(share, pod_request(shell(await_file("go")))))
    older.running()
    shutil.copytree(plugin.data, plugin.directory / "backup")
    newer = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; exit 3"))))
    unwanted = plugin.create(pod_request(shell("true", resources=UNPLACEABLE)))
    newer.running()
    plugin.stop()
    shutil.rmtree(plugin.data)
    (plugin.directory / "backup").rename(plugin.data)

    plugin.start()
    assert "running" in newer.containers()["main"]["state"]
    unwanted.delete()
    eventually(lambda: not plugin.pool.queued(unwanted))
    plugin.stop()
    (share / "go").touch()
    eventually(lambda: not plugin.pool.queued(newer) and not plugin.pool.queued(older))
    plugin.start()
    assert (older.end()["exitCode"], newer.end()["exitCode"]) == (0, 3)
    assert "broke off" in older.end()["message"]


def test_a_second_daemon_on_the_directory_is_refused(start, plugin):
    second = start(launch=False, DataRootFolder=str(plugin.data))
    second.launch()
    assert second.process.wait(60) == 1 and "another daemon" in second.log()


def test_a_daemon_waits_for_the_lock_that_the_last_ones_child_still_holds(plugin):
    plugin.crash()
    with open(plugin.data / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        plugin.launch()
        eventually(lambda: plugin.data / "lock" in open_paths(plugin.process.pid), "the daemon to come to the lock")
    plugin.await_health()


def test_a_full_disk_refuses_the_create_and_harms_no_other_pod(start, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f'mount -t tmpfs -o size=1m none {disk} && exec setpriv --ambient-caps -all "$@"'
    plugin = start(
        remote=True, wrapper=["unshare", "-c", "--keep-caps", "-m", "sh", "-c", mount, "sh"], DataRootFolder=str(disk)
    )
    earlier, leaving = (plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(2))
    filler = Path(f"/proc/{plugin.process.pid}/root{disk}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(2**21))
    body = pod_request(shell("echo fits"))
    code, message = plugin.refusal(body)
    assert code == 503 and "No space" in message
    leaving.delete()
    eventually(lambda: not plugin.pool.queued(leaving))
    filler.unlink()
    assert plugin.create(body).output() == "fits\n" and "waiting" in earlier.containers()["main"]["state"]


def test_secrets_stay_out_of_ads_command_lines_and_the_log_and_are_erased(start):
    secret = "tr0ub4dor-and-3"
    forms = [secret, base64.b64encode(secret.encode()).decode()]
    leaky = shell('echo "$S" > /dev/termination-log', "leaky", env=[{"name": "S", "value": secret}])
    main = shell("sleep 600", volumeMounts=[{"name": "s", "mountPath": "/s"}], env=leaky["env"])
    objects = {"secrets": [{"metadata": {"name": "s"}, "data": {"k": forms[1]}}]}
    plugin = start(remote=True, VerboseLogging=True)
    pod = plugin.create(
        pod_request(main, leaky, objects=objects, volumes=[{"name": "s", "secret": {"secretName": "s"}}])
    )
    assert secret in pod.end("leaky")["message"]
    (job,) = plugin.pool.queued(pod)
    public = (
        str(job)
        + base64.b64decode(job["InterlinkState"][2:]).decode()
        + plugin.pool.tool("ps", "-eww", "-o", "args")
        + plugin.log()
    )
    assert not any(form in public for form in forms) and plugin.data.stat().st_mode & 0o077 == 0
    pod.delete()
    eventually(
        lambda: (
            not plugin.pool.tool(
                "grep", "-rsle", forms[0], "-e", forms[1], plugin.data, plugin.pool.directory / "spool"
            )
            and not list(plugin.data.glob("pods/*"))
        )
    )
