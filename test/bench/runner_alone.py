"""The runner, started by hand on plans that the daemon has made."""

import json
import shutil
import statistics
import subprocess
import tempfile

from images import runtime
from plugin import PROGRAMS
from rig import daemon, megabytes, seconds_of, show
from specs import pod_request, shell

RUNNER = PROGRAMS / "interlink-pod-runner"


def states(process):
    """The time in milliseconds and the container's state, for each snapshot in the runner's journal."""
    for line in process.stdout:
        words = line.split(" ")
        if words[4:5] == ["S"]:
            yield int(words[3]) / 1e6, json.loads(" ".join(words[8:-1]))["containers"][0]


def runner(directory, image):
    """Its size, its memory, what it adds to Apptainer, and an exec probe."""
    with daemon(directory, image, idle=True) as plugin:
        brief = plugin.create(pod_request(shell("", command=["true"])))
        probed = plugin.create(pod_request(shell("sleep 600", readinessProbe={"exec": {"command": ["true"]}})))

    def launch(pod):
        job = shutil.copytree(plugin.data / "pods" / pod.uid, tempfile.mkdtemp(dir=directory), dirs_exist_ok=True)
        return subprocess.Popen([RUNNER], cwd=job, stdout=subprocess.PIPE, text=True)

    def ours():
        with launch(brief) as process:
            process.communicate()
        assert process.returncode == 0

    def plain():
        subprocess.run([runtime(), "--silent", "exec", image, "true"], check=True)

    show("the runner on disk", RUNNER.stat().st_size / 1e6, "MB")
    runs = [(seconds_of(ours) * 1e3, seconds_of(plain) * 1e3) for _ in range(21)]
    whole, bare = map(statistics.median, zip(*runs, strict=True))
    show("a pod that runs `true`", whole, "ms", {"apptainer exec": bare})
    show("over apptainer exec", whole - bare, "ms")

    probes, memory = [], []
    for _ in range(11):
        with launch(probed) as process:
            journal = states(process)
            running = next(time for time, state in journal if state.get("now") == "running")
            probes.append(next(time for time, state in journal if state["probes"].get("ready")) - running)
            memory.append(megabytes(process.pid, "VmHWM"))
            process.terminate()
            process.communicate()
    show("resident", max(memory), "MB")
    show("an exec probe", statistics.median(probes), "ms")
