"""podman, run by root with a store of its own: the reference for what a container does."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

# podman would raise the limits on open files and processes, which not every root may do.
CONTAINERS_CONF = """
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
http_proxy = false

[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""


class Podman:
    """`registry` is the address of a registry without TLS."""

    def __init__(self, registry):
        directory = Path(tempfile.mkdtemp(prefix="podman-"))
        (directory / "containers.conf").write_text(CONTAINERS_CONF)
        (directory / "registries.conf").write_text(f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n')
        self.command = ["podman", f"--root={directory}/store", f"--runroot={directory}/run", "--storage-driver=overlay"]
        self.env = {
            **os.environ,
            "CONTAINERS_CONF": str(directory / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(directory / "registries.conf"),
            "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
        }

    def call(self, *words):
        """The output of a command that must succeed, with stderr in it as in a pod's log."""
        command = [*self.command, *words]
        done = subprocess.run(command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1800)
        output = done.stdout.decode(errors="surrogateescape")
        assert done.returncode == 0, output[-3000:]
        return output

    def run(self, container, *flags):
        """Runs a container of a pod's spec, on a network with only a loopback unless `flags` name another."""
        if not any(flag.startswith("--network") for flag in flags):
            flags = ["--network=none", *flags]
        words = [*flags, *flags_for(container), container["image"], *container.get("args", [])]
        return self.call("run", "--quiet", "--rm", *words)

    @contextlib.contextmanager
    def serving(self, container):
        """Keeps a container running. Yields its name, by which others can join its namespaces."""
        name = self.run(container, "--detach", "--ipc=shareable").strip()
        try:
            yield name
        finally:
            self.call("rm", "--force", "--time=0", name)


def flags_for(container):
    flags = [f"--env={each['name']}={each['value']}" for each in container.get("env", [])]
    if "command" in container:
        flags.append("--entrypoint=" + json.dumps(container["command"]))
    security = container.get("securityContext", {})
    if ids := [str(security[key]) for key in ("runAsUser", "runAsGroup") if key in security]:
        flags.append("--user=" + ":".join(ids))
    if security.get("readOnlyRootFilesystem"):
        # A kubelet adds no writable /tmp and /run.
        flags += ["--read-only", "--read-only-tmpfs=false"]
    return flags
