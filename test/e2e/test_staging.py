"""Data goes in and out by URL, and a pod succeeds only once its output has arrived."""

import pytest
import yaml
from plugin import CHECKOUT
from specs import pod_request, sharing, shell, staging
from waiting import eventually

COUNTED = "echo run >> /share/runs; echo logged; echo result > /out/result"


@pytest.fixture
def without_plugins(tmp_path):
    """Settings under which the runner cannot find HTCondor's plugins, as in a glidein's container."""
    return {"CommandPrefix": "unset _CONDOR_BIN"}


def test_files_go_in_and_out_over_http_and_as_files(either_plugin, store, tmp_path):
    (store.directory / "a b").write_text("1")
    (store.directory / "pod").write_text("2")
    (tmp_path / "part-7").write_text("3")
    inputs = [f"{store.url}/a%20b?sig=x/y", f"{store.url}/pod", f"file://{tmp_path}/part-$(N)"]
    outputs = [f"{store.url}/sum?sig=a%2Bb&n=$(N)", f"file://{tmp_path}/sum", f"file://{tmp_path}/link"]
    init = shell("ls /in | wc -l", "init")
    main = shell("cat /in/* > /out/sum; ln -s sum /out/link; stat -c %h /in/pod", env=[{"name": "N", "value": "7"}])
    pod = either_plugin.create(staging(pod_request(main, initContainers=[init]), inputs, outputs))
    assert pod.output() == "1\n" and pod.log("init") == "3\n"
    assert [path.read_text() for path in (store.directory / "sum", tmp_path / "sum", tmp_path / "link")] == ["132"] * 3
    assert "PUT /sum?sig=a%2Bb&n=7" in store.seen and len(store.seen) == 3
    eventually(lambda: not either_plugin.pool.queued(pod))


@pytest.mark.parametrize("remote", [False, True])
def test_htcondor_itself_uploads_to_a_signed_url(start, store, without_plugins, remote):
    store.gate.clear()
    body = staging(pod_request(shell("echo out > /out/r")), outputs=[f"{store.url}/r?a=1&b=2"], medium="Memory")
    pod = start(remote=remote, **without_plugins).create(body)
    eventually(lambda: store.seen)
    assert "terminated" not in pod.containers()["main"]["state"]
    store.gate.set()
    assert pod.output() == "" and (store.directory / "r").read_text() == "out\n"
    assert store.seen == ["PUT /r?a=1&b=2"]


def test_the_pod_waits_and_says_so_while_data_moves(either_plugin, store, share):
    (store.directory / "a").write_text("a")
    store.gate.clear()
    main = shell("until [ -e /share/go ]; do sleep 0.1; done; cp /in/a /out/b")
    body = staging(sharing(share, pod_request(main)), [f"{store.url}/a"], [f"{store.url}/b"], medium="Memory")
    pod = either_plugin.create(body)
    pod.waiting("StagingIn")
    store.gate.set()
    pod.running()
    store.gate.clear()
    (share / "go").touch()
    pod.waiting("StagingOut")
    assert (pod.summary()["state"], pod.summary()["reason"]) == ("Running", "StagingOut")
    either_plugin.crash()
    store.gate.set()
    either_plugin.start()
    assert pod.end()["exitCode"] == 0 and (store.directory / "b").read_text() == "a"


def test_a_missing_input_fails_the_pod_with_its_url_and_no_signature(either_plugin, store, tmp_path):
    pods = {
        url: either_plugin.create(staging(pod_request(shell("true"), restartPolicy="OnFailure"), [url + query]))
        for url, query in ((f"{store.url}/lost", "?sig=secret"), (f"file://{tmp_path}/lost", ""))
    }
    for (url, pod), words in zip(pods.items(), ("404", "open file"), strict=True):
        end = pod.end()
        assert end["reason"] == "StageInFailed" and url in end["message"] and words in end["message"], end
        assert "secret" not in end["message"] + either_plugin.log()
        eventually(lambda pod=pod: not either_plugin.pool.queued(pod))


@pytest.mark.parametrize(
    ("script", "words"),
    [("true", "does not exist"), ("ln -s /etc/passwd /out/r", "leads out"), ("mkfifo /out/r", "not a regular file")],
)
def test_an_output_that_is_not_a_file_of_the_volume_fails_the_pod(either_plugin, store, script, words):
    pod = either_plugin.create(staging(pod_request(shell(f"echo logged; {script}")), outputs=[f"{store.url}/r?sig=s"]))
    end = pod.end()
    assert end["exitCode"] != 0 and end["reason"] == "StageOutFailed", end
    assert f"{store.url}/r: " in end["message"] and words in end["message"]
    assert pod.log() == "logged\n" and not store.seen and pod.summary()["state"] == "Failed"


def test_a_refused_upload_fails_the_pod_and_keeps_its_log(either_plugin, store, share):
    store.refusals = [403] * 9
    body = pod_request(shell(COUNTED), restartPolicy="OnFailure")
    pod = either_plugin.create(staging(sharing(share, body), outputs=[f"{store.url}/result?sig=secret"]))
    end = pod.end()
    assert end["exitCode"] != 0 and end["reason"] == "StageOutFailed", end
    assert f"{store.url}/result" in end["message"] and "403" in end["message"] and "secret" not in end["message"]
    eventually(lambda: not either_plugin.pool.queued(pod))
    assert pod.log() == "logged\n" and (share / "runs").read_text() == "run\n"


def test_a_failed_pod_keeps_its_own_exit_code_and_uploads_nothing(either_plugin, store):
    body = staging(pod_request(shell("touch /out/a; exit 7")), outputs=[f"{store.url}/a", f"{store.url}/b"])
    pod = either_plugin.create(body)
    assert pod.end()["exitCode"] == 7
    eventually(lambda: not either_plugin.pool.queued(pod))
    assert not store.seen


def test_a_busy_server_is_tried_again_and_the_container_runs_once(either_plugin, store, share):
    (store.directory / "a").touch()
    store.refusals = [503, None, 503, 429]
    body = staging(sharing(share, pod_request(shell(COUNTED))), [f"{store.url}/a"], [f"{store.url}/result"])
    assert either_plugin.create(body).end(seconds=120)["exitCode"] == 0
    assert (store.directory / "result").read_text() == "result\n" and (share / "runs").read_text() == "run\n"
    assert [each.split()[0] for each in store.seen] == ["GET", "GET", "PUT", "PUT", "PUT"]


def test_an_eviction_during_the_upload_fails_the_pod_and_runs_nothing_twice(either_plugin, store, share):
    store.refusals = [503] * 99
    body = pod_request(shell(COUNTED), restartPolicy="OnFailure")
    pod = either_plugin.create(staging(sharing(share, body), outputs=[f"{store.url}/result"]))
    eventually(lambda: store.seen)
    either_plugin.crash()
    either_plugin.pool.tool("condor_vacate_job", pod.job, check=True)
    eventually(lambda: either_plugin.pool.queued(pod)[0]["JobStatus"] == 4, "a second attempt that starts nothing")
    either_plugin.start()
    assert pod.end()["reason"] == "StageOutFailed" and (share / "runs").read_text() == "run\n"


def test_a_success_needs_no_history(start, own_pool, tmp_path, share):
    plugin = start(own_pool("HISTORY ="))
    pod = plugin.create(staging(sharing(share, pod_request(shell(COUNTED))), outputs=[f"file://{tmp_path}/result"]))
    plugin.crash()
    eventually(lambda: plugin.pool.queued(pod)[0]["JobStatus"] == 4)
    plugin.start()
    assert pod.output() == "logged\n"
    eventually(lambda: not plugin.pool.queued(pod))


@pytest.mark.parametrize("remote", [False, True])
def test_a_sites_input_files_come_beside_the_pods(start, tmp_path, remote):
    for name in ("setup", "data"):
        (tmp_path / name).write_text(f"touch {tmp_path}/{name}-was-read\n")
    plugin = start(
        remote=remote, CommandPrefix=". ./setup", Job={"SubmitLines": [f"transfer_input_files = {tmp_path}/setup"]}
    )
    pod = plugin.create(staging(pod_request(shell("ls /in")), [f"file://{tmp_path}/data", f"file://{tmp_path}/setup"]))
    assert pod.output() == "data\nsetup\n" and (tmp_path / "setup-was-read").exists()


def test_a_url_outside_the_policy_is_forbidden(start, tmp_path):
    plugin = start(Policy={"TransferURLs": [f"file://{tmp_path}/open/"]})
    code, message = plugin.refusal(staging(pod_request(shell("true")), [f"file://{tmp_path}/open/%2e%2e/shut"]))
    assert code == 403 and "Policy.TransferURLs" in message


def test_the_shipped_example_runs(plugin, store):
    (store.directory / "words-0.txt").write_text("b a b\n")
    job = yaml.safe_load((CHECKOUT / "conf/staged-job.yaml").read_text().replace("https://data.example.org", store.url))
    template = job["spec"]["template"]
    body = pod_request(annotations={**template["metadata"]["annotations"]})
    body["pod"]["spec"] = template["spec"]
    # As the Job controller does it.
    template["spec"]["containers"][0]["env"] = [{"name": "JOB_COMPLETION_INDEX", "value": "0"}]
    plugin.create(body).output("count")
    assert (store.directory / "counts-0.txt").read_text().split() == ["1", "a", "2", "b"]
