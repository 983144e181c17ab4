"""The daemon with pods that run."""

import http.client
import json
import os
import statistics
import threading
import time

from rig import daemon, megabytes, seconds_of, show
from specs import pod_request, sharing, shell
from traffic import Wrk, body_for, create_all, new_uids


def busy(directory, image):
    """/status at one connection during 1,000 creates, with a hung resource script and 100 log followers."""
    waits = []
    for turn in range(3):
        config = {"ClusterResourcesScript": "sleep 600", "Capacity": {"RefreshSeconds": 1}}
        with daemon(directory / str(turn), image, idle=False, **config) as plugin:
            talker = plugin.create(pod_request(shell("while :; do date; sleep 0.1; done")))
            talker.running()
            followers = [talker.follow() for _ in range(100)]
            plugin.pool.tool("condor_off", "-fast", "-negotiator", check=True)
            (directory / "body").write_bytes(body_for("status", talker.uid))
            poller = Wrk(plugin.port, directory / "body", 1, 120)
            create_all(plugin, new_uids(1000))
            waits.append(poller.figures(now=True))
            assert all(each.readline() for each in followers)
    show("/status p99 on a busy daemon", statistics.median(each["p99_ms"] for each in waits), "ms")
    show("the slowest /status there", max(each["max_ms"] for each in waits), "ms")


def exits(directory, image):
    """From a container being told to exit until /status shows that it has."""
    with daemon(directory, image, idle=False) as plugin:
        (share := directory / "share").mkdir()
        os.mkfifo(share / "go")
        connection, times = http.client.HTTPConnection("127.0.0.1", plugin.port), []
        for _ in range(15):
            pod = plugin.create(sharing(share, pod_request(shell("read line < /share/go"))))
            pod.running()
            time.sleep(0.3)
            began = time.perf_counter()
            (share / "go").write_text("\n")
            while True:
                connection.request("GET", "/status", json.dumps([pod.manifest]))
                if b"terminated" in connection.getresponse().read():
                    break
                time.sleep(0.0005)
            times.append((time.perf_counter() - began) * 1e3)
        show("exit until /status shows it, median", statistics.median(times), "ms")
        show("the slowest of 15", max(times), "ms")


def big_log(directory, image):
    """What a log of 1 GB costs the daemon."""
    with daemon(directory, image, idle=False, MaxPodLogSize="2Gi") as plugin:
        before, sizes = megabytes(plugin.process.pid, "VmHWM"), []
        pod = plugin.create(pod_request(shell(f"yes {'x' * 99} | head -c 1000000000")))
        pod.running()

        def read_all(stream):
            sizes.append(sum(map(len, iter(lambda: stream.read(2**20), b""))))

        follower = threading.Thread(target=read_all, args=[pod.follow()])
        follower.start()
        show("1 GB from the container to a follower", 1000 / seconds_of(follower.join), "MB/s")
        whole = seconds_of(lambda: read_all(plugin.send("GET", "/getLogs", pod.log_request())))
        assert sizes == [10**9] * 2, sizes
        show("reading it again", 1000 / whole, "MB/s")
        show("its last 10 lines", seconds_of(lambda: pod.log(Tail=10)) * 1e3, "ms")
        show("added to the daemon's peak memory", megabytes(plugin.process.pid, "VmHWM") - before, "MB")
