"""A pod's own network, on a machine of the tests' site."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
import uuid

from iperf import iperf_server, rate, running
from processes import runner_above, with_word
from rig import cpu_milliseconds, show
from runner_alone import RUNNER, states
from sites import Site
from specs import shell
from waiting import eventually

MACHINE = "exec2"
# A further address of the machine, so that no router shares the cores.
SERVER = "192.0.2.1"
TURNS, STREAM_SECONDS, IDLE_SECONDS, STARTS = 5, 2, 30, 31
OTHERS = {
    "slirp4netns": "slirp4netns --configure --mtu=65521 --disable-host-loopback --netns-type=path {path} tap0",
    "pasta": "pasta --foreground --config-net -t none -u none -T none -U none --netns-only --netns {path}",
}


def streams(site):
    machine = site.networks[MACHINE]
    machine.configure(f"ip address add {SERVER} dev lo")
    clients = {"ours": site.network_of(site.create_idle(MACHINE)), "no namespace": machine}
    with contextlib.ExitStack() as started:
        started.enter_context(machine.listen(SERVER, 5200))
        if os.access("/dev/net/tun", os.R_OK | os.W_OK):
            for name, command in OTHERS.items():
                client = clients[name] = site.namespaces.create()
                started.enter_context(running(machine, command.format(path=client.path)))
                eventually(lambda client=client: client.error_of_call(SERVER, 5200) == 0, name)
        else:
            print("  slirp4netns and pasta are left out, since this user cannot open /dev/net/tun")

        def measure(client, options):
            with iperf_server(machine, SERVER) as port:
                return rate(client, SERVER, port, STREAM_SECONDS, *options)

        for direction, options in (("upload", []), ("download", ["--reverse"])):
            turns = [[measure(client, options) for client in clients.values()] for _ in range(TURNS)]
            medians = dict(zip(clients, map(statistics.median, zip(*turns, strict=True)), strict=True))
            show(f"{direction}, one stream", medians.pop("ours"), "Gb/s", medians)


def starts(site):
    machine, stays_queued = site.hosts[MACHINE], {"htcondor-job.vk.io/gpu-model": "none"}
    main = shell("", command=["true"])
    pods = [site.create(MACHINE, main, annotations=stays_queued, hostNetwork=each) for each in (False, True)]

    def milliseconds(pod):
        """Until the container runs, and until the runner has exited."""
        job = f"/home/{uuid.uuid4()}"
        shutil.copytree(site.plugin.directory / "data/pods" / pod.uid, machine.file(job))
        began = time.time() * 1e3
        command = machine.inside([RUNNER], directory=job)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            started = next(at for at, state in states(process) if state.get("now") in ("running", "terminated"))
            process.communicate()
        assert process.returncode == 0
        return started - began, time.time() * 1e3 - began

    turns = [[milliseconds(pod) for pod in pods] for _ in range(STARTS)]
    for index, measure in enumerate(("a start", "a start and an end")):
        own, host = (statistics.median(each[index] for each in runs) for runs in zip(*turns, strict=True))
        show(measure, own, "ms", {"on the machine's network": host})
        show(f"{measure}, more than on the machine's network", own - host, "ms")


def idle(site):
    pods = [site.create_idle(MACHINE, hostNetwork=each) for each in (False, True)]
    own, _ = map(site.network_of, pods)
    runners = [runner_above(with_word(pod.word)[0]) for pod in pods]
    with site.networks[MACHINE].listen(SERVER, 7000), own.connect(SERVER, 7000):
        before = list(map(cpu_milliseconds, runners))
        time.sleep(IDLE_SECONDS)
        own, host = (cpu_milliseconds(each) - earlier for each, earlier in zip(runners, before, strict=True))
    show(f"CPU time in {IDLE_SECONDS} s, with a silent connection", own, "ms")
    show("the same on the machine's network", host, "ms")


def network(_directory, image):
    """Its rate beside slirp4netns and pasta, and what it adds to a start and to an idle pod."""
    with contextlib.closing(Site(image, [MACHINE])) as site:
        site.start_daemon(ErrorsOnlyLogging=True)
        streams(site)
        starts(site)
        idle(site)
    show("the runner on disk", RUNNER.stat().st_size / 1e6, "MB")
