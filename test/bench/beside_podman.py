"""Measures a container's start beside `podman run`, from one registry on loopback. It runs in test/root/bed.sh."""

import argparse
import contextlib
import shutil
import statistics
import subprocess

from docker_registry import serve
from podman import Podman
from rig import seconds_of, show
from root_pool import MAPPED, PLAIN, RootPool, add_accounts, as_user, open_directory, start_daemon
from runner_alone import RUNNER, states
from specs import pod_request

COLD_TURNS, WARM_TURNS = 5, 15


class Runner:
    """The runner, started by hand on the plan that the daemon has made for one container."""

    def __init__(self, pool, user, container):
        self.user, self.cache = user, open_directory(user)
        plugin = start_daemon(pool, user, ImageCacheFolder=str(self.cache))
        self.plan = plugin.data / "pods" / plugin.create(pod_request(container)).uid
        plugin.stop()

    def empty_cache(self):
        shutil.rmtree(self.cache)
        self.cache.mkdir()
        shutil.chown(self.cache, self.user, self.user)

    def seconds(self):
        """From its start to its exit. Making and removing the job's directory is HTCondor's work."""
        job = open_directory(self.user)
        subprocess.run(["cp", "--archive", f"{self.plan}/.", job], check=True)
        seconds = seconds_of(lambda: self.run(job))
        shutil.rmtree(job)
        return seconds

    def run(self, job):
        with subprocess.Popen([*as_user(self.user), RUNNER], cwd=job, stdout=subprocess.PIPE, text=True) as process:
            journal = list(states(process))
        assert process.returncode == 0, journal[-1:]


def show_medians(measure, turns):
    ours, theirs = (statistics.median(side) * 1e3 for side in zip(*turns, strict=True))
    show(measure, ours, "ms", {"podman run": theirs})


def compare(title, runner, podman, container):
    """The two take turns, so that a busy machine slows both."""

    def turn():
        return runner.seconds(), seconds_of(lambda: podman.run(container, "--network=host"))

    def cold_turn():
        runner.empty_cache()
        podman.call("rmi", "--all", "--force")
        subprocess.run(["sync", "--file-system", runner.cache], check=True)
        return turn()

    show_medians(f"{title}, cold", [cold_turn() for _ in range(COLD_TURNS)])
    show_medians(f"{title}, warm", [turn() for _ in range(WARM_TURNS)])
    runner.empty_cache()


def main():
    parser = argparse.ArgumentParser(prog="./dev test-root --bench", description=__doc__)
    parser.add_argument(
        "images", nargs="*", default=["small", "debian", "dask"], help="directories of test/root/images"
    )
    images = parser.parse_args().images
    add_accounts()
    with serve() as port, contextlib.closing(RootPool("START = false")) as pool:
        registry = f"127.0.0.1:{port}"
        podman = Podman(registry)
        for image in images:
            container = {"name": "main", "image": f"{registry}/{image}:1", "command": ["true"]}
            compare(f"{image}, as the job's user", Runner(pool, PLAIN, container), podman, container)
            container["securityContext"] = {"runAsUser": 0}
            compare(f"{image}, as root with subordinate ids", Runner(pool, MAPPED, container), podman, container)


if __name__ == "__main__":
    main()
