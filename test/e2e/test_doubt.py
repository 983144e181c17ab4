"""What cannot be read, asked or written for a while says nothing about a job."""

import os
import time
from pathlib import Path

import pytest
from condor import TOKENS, wrap_tool
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

UNPLACEABLE = {"requests": {"cpu": "999"}}


def await_queries(plugin, count=3):
    series = 'interlink_tool_duration_seconds_count{tool="condor_q"}'
    wanted = plugin.metric(series) + count
    eventually(lambda: plugin.metric(series) >= wanted, "more queries")


@pytest.mark.parametrize("name", ["pods", "deleted", "pods/{uid}/record"])
def test_a_data_directory_that_cannot_be_read_stops_the_start_and_no_job(plugin, name):
    pod = plugin.create(pod_request(shell("sleep 600")))
    pod.running()
    plugin.crash()
    path = plugin.data / name.format(uid=pod.uid)
    path.chmod(0)
    plugin.launch()
    assert plugin.process.wait(60) == 1 and str(path) in plugin.log()
    path.chmod(0o700)
    await_queries(plugin.start())
    assert pod.running() and plugin.pool.queued(pod)[0]["JobStatus"] == 2


def test_a_journal_that_cannot_be_read_holds_back_the_verdict(plugin, share):
    pod = plugin.create(sharing(share, pod_request(shell(await_file("go")))))
    pod.running()
    (journal := plugin.data / "journals" / pod.uid).chmod(0o200)
    (share / "go").touch()
    eventually(lambda: not plugin.pool.queued(pod))
    await_queries(plugin)
    assert plugin.metric("interlink_pods_in_doubt") == 1 and "journal" in pod.summary()["notices"][0]
    journal.chmod(0o600)
    assert pod.end()["exitCode"] == 0


@pytest.mark.parametrize("fault", [["-lifetime", "1"], ["-authz", "READ"]], ids=["expired", "read-only"])
def test_pods_outlast_a_token_that_does_not_serve(start, own_pool, tmp_path, share, fault):
    pool = own_pool(TOKENS + "SEC_READ_AUTHENTICATION_METHODS = FS, IDTOKENS, ANONYMOUS")
    good, bad = pool.token(), pool.token(*fault)
    (token := tmp_path / "token").write_text(good)
    (client := tmp_path / "client").write_text(
        "NO_DNS = true\nDEFAULT_DOMAIN_NAME = localhost\nNETWORK_INTERFACE = 127.0.0.1\n"
    )
    flags = ["--token-file", token, "--auth-method", "IDTOKENS,ANONYMOUS", "--condor-config", client]
    plugin = start(pool, remote=True, flags=flags)
    running = plugin.create(pod_request(shell("sleep 600")))
    ending = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; echo ended"))))
    assert running.running() and ending.running()
    time.sleep(1)
    token.write_text(bad)
    late = plugin.create(pod_request(shell("echo late")))
    (share / "go").touch()
    eventually(lambda: pool.queued(ending)[0]["JobStatus"] == 4)
    await_queries(plugin)
    token.write_text(good)
    assert ending.output() == "ended\n" and late.output() == "late\n"
    assert running.running() and pool.queued(running)[0]["JobStatus"] == 2


@pytest.mark.parametrize("setting", ["HISTORY =", "HISTORY_HELPER_MAX_CONCURRENCY = 0"])
def test_a_pod_that_may_have_a_job_gets_one_where_the_history_is_off(start, own_pool, setting):
    plugin = start(pool := own_pool(setting), remote=True)
    pool.stop_schedd()
    pod = plugin.create(pod_request(shell("echo ran")))
    plugin.crash()
    plugin.start()
    pool.start_schedd()
    assert pod.output() == "ran\n"


def test_a_history_that_hangs_holds_up_no_delete(start, tmp_path):
    plugin = start(env=wrap_tool(tmp_path, "condor_history", f"touch {tmp_path}/asked; exec sleep 59"))
    gone, deleted = (plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(2))
    plugin.pool.tool("condor_rm", gone.job, check=True)
    eventually((tmp_path / "asked").exists)
    deleted.delete()
    eventually(lambda: not plugin.pool.queued(deleted))
    assert not plugin.metric('interlink_tool_duration_seconds_count{tool="condor_history"}')


def test_a_result_in_the_spool_counts_though_the_schedd_lost_the_jobs_end(start, share):
    # The schedd's word is then that of a job which went back to the queue with its output saved.
    lines = ["on_exit_remove = false", "requirements = (NumJobStarts ?: 0) == 0"]
    plugin = start(remote=True, Job={"SubmitLines": lines})
    pod = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; echo ended"))))
    pod.running()
    plugin.crash()
    (share / "go").touch()
    eventually(lambda: plugin.pool.queued(pod)[0]["JobStatus"] == 1)
    plugin.start()
    assert pod.output() == "ended\n"


def test_a_full_disk_is_named_and_gives_its_reserve_back(start, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=8m none {disk} && exec setpriv --ambient-caps -all "$@"'
    wrapper = ["unshare", "-c", "--keep-caps", "-m", "sh", "-c", mount, "sh"]
    plugin = start(remote=True, wrapper=wrapper, DataRootFolder=str(disk))
    pod = plugin.create(pod_request(shell("true", resources=UNPLACEABLE)))
    seen_by_daemon = Path(f"/proc/{plugin.process.pid}/root{disk}")
    with pytest.raises(OSError, match="No space"):
        (seen_by_daemon / "filler").write_bytes(bytes(2**24))
    eventually(lambda: plugin.metric("interlink_data_disk_full"))
    assert os.statvfs(seen_by_daemon).f_bavail > 0
    pod.when(lambda status: str(disk) in status["state"]["waiting"]["message"])
    (seen_by_daemon / "filler").unlink()
    eventually(lambda: not plugin.metric("interlink_data_disk_full"))


def test_all_logs_together_keep_to_their_bound(start):
    plugin = start(MaxTotalLogSize="4Mi")
    pods = [plugin.create(pod_request(shell("seq 400000"))) for _ in range(3)]
    assert all(pod.output().endswith("\n400000\n") for pod in pods)
    eventually(lambda: sum(path.stat().st_blocks * 512 for path in plugin.data.glob("journals/*")) <= 4 << 20)
    assert all(pod.log().endswith("\n400000\n") for pod in pods)
