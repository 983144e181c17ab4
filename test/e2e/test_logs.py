"""/getLogs: options, following, and large output."""

import hashlib
import re

from processes import open_files, status_of
from specs import await_file, pod_request, sharing, shell
from waiting import eventually


def test_options(either_plugin, share):
    pod = either_plugin.create(sharing(share, pod_request(shell(f"seq 3; {await_file('go')}; printf '4\\n5'"))))
    pod.running()
    eventually(lambda: pod.log() == "1\n2\n3\n", "the log so far")
    (share / "go").touch()
    assert pod.output() == "1\n2\n3\n4\n5"
    assert (pod.log(Tail=3), pod.log(Tail=99, Bytes=3), pod.log(Tail=2, Bytes=1)) == ("3\n4\n5", "1\n2", "4")
    stamped = pod.log(Timestamps=True).splitlines()
    assert all(re.fullmatch(r"\d{4}(-\d\d){2}T[\d:]{8}\.\d{9}Z \d", line) for line in stamped) and len(stamped) == 5
    assert pod.log(SinceTime=stamped[3].split()[0]) == "4\n5" and pod.log(SinceSeconds=3600) == pod.log()
    for asked, code in (
        (pod.log_request(Previous=True), 400),
        (pod.log_request("other"), 404),
        (pod.log_request(Tail=-1), 400),
    ):
        assert either_plugin.call("GET", "/getLogs", asked)[0] == code


def test_a_container_that_has_not_started_has_no_log_yet(plugin):
    pod = plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "999"}})))
    code, answer = plugin.call("GET", "/getLogs", pod.log_request())
    assert code == 400 and b"waiting to start" in answer


def test_binary_output_and_long_lines_come_back_whole(either_plugin):
    script = """head -c 3000000 /dev/urandom > /tmp/f; head -c 2000000 /dev/zero >> /tmp/f
        cat /tmp/f; md5sum < /tmp/f > /dev/termination-log"""
    pod = either_plugin.create(pod_request(shell(script)))
    log = pod.output().encode(errors="surrogateescape")
    assert hashlib.md5(log).hexdigest() == pod.end()["message"].split()[0]


def test_follow_streams_one_run_to_its_end(either_plugin, share):
    script = f"seq 5; {await_file('go')}; rm /share/go; echo last; exit 1"
    pod = either_plugin.create(sharing(share, pod_request(shell(script), restartPolicy="Always")))
    pod.running()
    eventually(lambda: pod.log().endswith("5\n"))
    with pod.follow(Tail=1) as stream:
        assert stream.readline() == b"5\n"
        (share / "go").touch()
        assert stream.read() == b"last\n"


def test_readers_that_leave_or_stall_cost_nothing(plugin):
    pod = plugin.create(
        pod_request(
            shell("head -c 20000000 /dev/zero | tr '\\0' x; echo; echo end; sleep 600"), shell("sleep 600", "quiet")
        )
    )
    pod.running("quiet")
    pod.running()
    eventually(lambda: pod.log(Tail=1) == "end\n")
    pid = plugin.process.pid
    files, memory = open_files(pid), int(status_of(pid, "VmRSS"))
    readers = [pod.follow(name) for name in ("main", "quiet") * 15]
    assert pod.running() and int(status_of(pid, "VmRSS")) - memory < 8000
    for each in readers:
        each.close()
    eventually(lambda: open_files(pid) <= files, "the readers' descriptors to be closed")


def test_a_noisy_pod_keeps_its_newest_output_under_the_cap(start, pool):
    for remote in (False, True):
        plugin = start(remote=remote, MaxPodLogSize="2Mi")
        pod = plugin.create(pod_request(shell("seq 2000000")))
        assert pod.end(seconds=120)["exitCode"] == 0
        journal = plugin.data / "journals" / pod.uid
        eventually(lambda journal=journal: journal.stat().st_blocks * 512 < 2.1 * 2**20, "the old output to go")
        marker, kept = pod.log().split("\n", 1)
        whole = "".join(f"{n}\n" for n in range(1, 2000001))
        assert whole.endswith(kept) and len(kept) > 500_000
        assert f" {len(whole) - len(kept)} bytes" in marker and pod.log(Tail=1) == "2000000\n"
