"""Restarts, sidecars, hooks, termination and limits."""

import os
import random
import signal

import pytest
from images import docker_archive
from processes import runner_above, with_word
from specs import await_file, pod_request, sharing, shell
from targets import relay, web_server
from waiting import eventually


def noting(name):
    """Shell that notes its start and its SIGTERM in /share/order."""
    return f"trap 'echo term {name} >> /share/order; exit 0' TERM; echo up {name} >> /share/order; sleep 600 & wait"


def note(text):
    return {"exec": {"command": ["sh", "-c", f"echo {text} >> /share/order"]}}


def order(share):
    return (share / "order").read_text().splitlines() if (share / "order").exists() else []


def test_a_crashing_container_backs_off_and_starts_each_run_from_the_image(either_plugin, share):
    script = """test -e /mark && echo dirty; touch /mark; echo >> /share/runs
        n=`wc -l < /share/runs`; echo run $n; [ $n = 3 ] || exit 4$n"""
    pod = either_plugin.create(sharing(share, pod_request(shell(script), restartPolicy="OnFailure")))
    status = pod.when(lambda main: "back-off 10s" in main["state"].get("waiting", {}).get("message", ""))
    assert status["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (1, 42)
    assert pod.output() == "run 3\n" and pod.log(Previous=True) == "run 2\n"
    assert pod.containers()["main"]["restartCount"] == 2


def test_always_restarts_a_clean_exit_but_not_the_init_container(plugin, share):
    pod = plugin.create(
        sharing(
            share,
            pod_request(
                shell("true"), initContainers=[shell("echo init >> /share/order", "init")], restartPolicy="Always"
            ),
        )
    )
    assert pod.when(lambda main: main["restartCount"] >= 1)["lastState"]["terminated"]["reason"] == "Completed"
    assert order(share) == ["init"]


def test_sidecars_start_first_and_stop_last_in_reverse(plugin, share):
    def sidecar(name):
        up = {
            "exec": {"command": ["grep", "-q", f"up {name}", "/share/order"]},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": 60,
        }
        return shell(f"echo log of {name}; " + noting(name), name, restartPolicy="Always", startupProbe=up)

    body = pod_request(
        shell("echo main >> /share/order"),
        initContainers=[sidecar("a"), sidecar("b")],
        terminationGracePeriodSeconds=30,
    )
    pod = plugin.create(sharing(share, body))
    assert pod.end()["exitCode"] == 0 and list(pod.containers()) == ["main"]
    (job,) = eventually(lambda: plugin.pool.history(pod))
    assert order(share) == ["up a", "up b", "main", "term b", "term a"] and job["JobStatus"] == 4
    assert pod.log("b") == "log of b\n"


def test_delete_runs_pre_stop_then_signals_then_kills(either_plugin, share):
    mark = str(random.randrange(10**6, 10**7))
    with web_server(lambda path: (500, {})) as (target, requests):
        port, serving = relay(target)
        polite = shell(noting("polite"), "polite", lifecycle={"preStop": note("hook")})
        deaf = shell(
            f"trap '' TERM; {serving} & sleep {mark}",
            "deaf",
            lifecycle={"preStop": {"httpGet": {"port": port, "path": "/bye"}}},
        )
        body = pod_request(polite, deaf, terminationGracePeriodSeconds=5, hostNetwork=True)
        pod = either_plugin.create(sharing(share, body))
        pod.running("deaf")
        eventually(lambda: order(share) and with_word(mark))
        pod.delete()
        eventually(lambda: not with_word(mark), "the kill")
    assert order(share) == ["up polite", "hook", "term polite"] and [path for path, _ in requests] == ["/bye"]


def test_post_start_holds_the_next_container_and_its_failure_kills(plugin, share):
    slow = {"exec": {"command": ["sh", "-c", await_file("go") + "; echo hook >> /share/order"]}}
    broken = shell(
        "sleep 600", "broken", lifecycle={"postStart": {"exec": {"command": ["sh", "-c", "echo why; exit 1"]}}}
    )
    nap = shell("sleep 600", "nap", lifecycle={"postStart": {"sleep": {"seconds": 1}}})
    first = shell("sleep 600", "first", lifecycle={"postStart": slow})
    pod = plugin.create(sharing(share, pod_request(first, shell("echo main >> /share/order"), broken, nap)))
    pod.when(lambda status: "postStart" in status["state"].get("waiting", {}).get("message", ""), "first")
    (share / "go").touch()
    assert pod.end()["exitCode"] == 0 and order(share) == ["hook", "main"]
    assert (
        pod.end("broken")["exitCode"] == 143
        and "postStart" in pod.end("broken")["message"]
        and "why" in pod.end("broken")["message"]
    )
    pod.running("nap")


def test_the_images_stop_signal_is_used(plugin, tmp_path, share):
    image = docker_archive(tmp_path / "image.tar", StopSignal="SIGUSR1")
    script = "trap 'echo > /share/usr1; exit' USR1; echo > /share/up; /bin/busybox sleep 600 & wait"
    pod = plugin.create(
        sharing(share, pod_request({"name": "main", "image": image, "command": ["/bin/busybox", "sh", "-c", script]}))
    )
    eventually((share / "up").exists)
    pod.delete()
    eventually((share / "usr1").exists)


def test_termination_messages(either_plugin):
    fallback = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    pod = either_plugin.create(
        pod_request(
            shell("printf 'all done' > /dev/termination-log"),
            shell("printf 'bad \\377' > /tmp/last/words; exit 1", "custom", terminationMessagePath="/tmp/last/words"),
            shell("seq 200; exit 1", "logs", **fallback),
            shell("seq 200", "fine", **fallback),
        )
    )
    assert pod.end()["message"] == "all done" and pod.end("custom")["message"] == "bad ?"
    assert pod.end("logs")["message"].split() == [str(n) for n in range(121, 201)] and "message" not in pod.end("fine")


def test_the_deadline_ends_a_running_pod_and_a_queued_one(plugin):
    running = plugin.create(
        pod_request(shell("trap 'exit 0' TERM; sleep 600 & wait"), activeDeadlineSeconds=8, restartPolicy="Always")
    )
    queued = plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "999"}}), activeDeadlineSeconds=2))
    for pod in (running, queued):
        assert pod.end()["exitCode"] and pod.end()["reason"] == "DeadlineExceeded"
    eventually(lambda: not plugin.pool.queued(queued) and not plugin.pool.queued(running))


def test_the_memory_limit_is_enforced_and_shared_pages_count_once(plugin):
    limit = {"limits": {"memory": "100Mi"}}
    hog = shell("dd if=/dev/zero bs=200M count=1 | sleep 600", "hog", resources=limit)
    forks = shell(
        "big=`head -c 15000000 /dev/zero | tr '\\0' x`; for n in `seq 12`; do (sleep 2; true) & done; wait",
        resources=limit,
    )
    pod = plugin.create(pod_request(hog, forks))
    end = pod.end("hog")
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled") and "100Mi" in end["message"]
    assert pod.end()["exitCode"] == 0


@pytest.mark.parametrize(("image", "prefix"), [("busybox:1.36", ""), ("host", ""), ("busybox:1.36", "export A=1")])
def test_no_process_outlives_a_killed_runner(start, image, prefix):
    mark = str(random.randrange(10**6, 10**7))
    pod = start(CommandPrefix=prefix).create(
        pod_request(shell(f"setsid sleep {mark} & sleep {mark}; true", image=image))
    )
    pod.running()
    eventually(lambda: len(with_word(mark)) == 2)
    os.kill(runner_above(with_word(mark)[0]), signal.SIGKILL)
    eventually(lambda: not with_word(mark), "the processes to go")
    end = pod.end()
    assert (end["exitCode"], end["reason"]) == (137, "RunnerDied") and "signal 9" in end["message"]
