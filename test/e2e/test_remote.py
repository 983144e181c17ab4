"""What only a remote schedd needs. Most other tests run against one too, through `either_plugin`."""

import base64
import json
from pathlib import Path

from condor import TOKENS
from plugin import PROGRAMS
from specs import await_file, pod_request, sharing, shell
from targets import relay, self_signed, web_server
from waiting import eventually


def test_a_finished_job_leaves_the_schedds_spool_before_its_pod_is_deleted(start, share):
    plugin = start(remote=True)
    other = shell(f"{await_file('go')}; echo err >&2", "other")
    pod = plugin.create(sharing(share, pod_request(shell("echo out; exit 3"), other)))
    assert "StageInStart" in plugin.pool.queued(pod)[0]
    (share / "go").touch()
    eventually(lambda: not plugin.pool.queued(pod), "the job to leave")
    assert (pod.end()["exitCode"], pod.log(), pod.output("other")) == (3, "out\n", "err\n")


def test_these_tests_schedd_cannot_read_the_daemons_files(start):
    plugin = start(remote=True, Job={"Requirements": "false"})
    pod = plugin.create(pod_request(shell("true")))
    (job,) = eventually(lambda: plugin.pool.queued(pod))
    assert not Path(job["SUBMIT_Cmd"]).exists() and not Path(job["SUBMIT_Iwd"]).exists()


def test_a_job_evicted_before_its_runner_has_started_runs_again(start, tmp_path):
    slow = tmp_path / "runner"
    slow.write_text(f"#!/bin/sh\nmkdir {tmp_path}/first && exec sleep 600\nexec {PROGRAMS}/interlink-pod-runner\n")
    slow.chmod(0o755)
    plugin = start(remote=True, Job={"RunnerPath": str(slow)})
    pod = plugin.create(pod_request(shell("echo at last"), restartPolicy="OnFailure"))
    eventually((tmp_path / "first").exists)
    plugin.pool.tool("condor_vacate_job", pod.job, check=True)
    assert pod.output() == "at last\n"


def test_a_job_whose_journal_is_gone_from_the_spool_gives_the_result_in_its_ad_and_leaves(start, share):
    plugin = start(remote=True)
    pod = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; exit 7"))))
    pod.running()
    plugin.crash()
    (share / "go").touch()
    eventually(lambda: plugin.pool.queued(pod)[0]["JobStatus"] == 4)
    Path(plugin.pool.queued(pod)[0]["Iwd"], "interlink-journal").unlink()
    plugin.start()
    assert pod.end()["exitCode"] == 7
    eventually(lambda: not plugin.pool.queued(pod))


def test_a_state_too_large_for_the_job_ad_is_live_all_the_same(start):
    containers = [shell("sleep 600", f"container-{n}", image="host") for n in range(50)]
    start(remote=True).create(pod_request(*containers)).running("container-49")


def test_without_chirp_state_probes_and_logs_still_work(start, own_pool, share):
    plugin = start(own_pool("ENABLE_CHIRP = false"), remote=True)
    with web_server(lambda path: (200, {})) as (target, _):
        port, serving = relay(target)
        probe = {"httpGet": {"port": port}, "periodSeconds": 1}
        main = shell(f"{serving} & echo a; {await_file('go')}; echo b; exit 2", readinessProbe=probe)
        pod = plugin.create(sharing(share, pod_request(main, hostNetwork=True)))
        pod.when(lambda main: main["ready"])
        assert pod.summary()["containers"][0]["probedBy"] == "runner"
        assert "InterlinkState" not in plugin.pool.queued(pod)[0]
        with pod.follow() as stream:
            assert stream.readline() == b"a\n"
            (share / "go").touch()
            assert stream.read() == b"b\n"
    assert pod.end()["exitCode"] == 2


def test_an_idtoken_is_read_from_a_file_that_others_can_read_and_may_be_replaced(start, own_pool, tmp_path):
    pool = own_pool(TOKENS)
    token = tmp_path / "token"
    client_config = tmp_path / "client"
    client_config.write_text("NO_DNS = true\nDEFAULT_DOMAIN_NAME = localhost\nNETWORK_INTERFACE = 127.0.0.1\n")
    plugin = start(
        pool, remote=True, flags=["--token-file", token, "--auth-method", "IDTOKENS", "--condor-config", client_config]
    )
    assert plugin.call("GET", "/status", [])[0] == 503
    token.write_text(pool.token())
    token.chmod(0o644)
    assert plugin.create(pod_request(shell("echo in"))).output() == "in\n" and plugin.ping()["status"] == "ok"


def test_a_missing_or_expired_credential_makes_the_ping_fail(start, tmp_path):
    def bearer(expiry):
        return ".".join(
            base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
            for part in ({}, {"exp": expiry}, "x")
        )

    proxy, token = tmp_path / "proxy", tmp_path / "bearer"
    token.write_text(bearer(1000))
    plugin = start(flags=["--proxy", proxy, "--bearer-token-file", token])

    def complaint():
        return json.loads(plugin.call("GET", "/status", [])[1]).get("error", "")

    assert str(proxy) in complaint()
    self_signed(proxy)
    eventually(lambda: "expired at 1970" in complaint())
    token.write_text(bearer(2**33))
    eventually(lambda: not complaint())
