"""What a site installs: the images of docker/Dockerfile and the runner for aarch64. And ./dev, run by root."""

import shutil
import subprocess

import yaml
from images import BUSYBOX, runtime
from link_client import link_section
from plugin import CHECKOUT, DAEMON
from root_pool import PLAIN, as_user, open_directory
from specs import pod_request
from waiting import eventually

TOKENS = "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS\nSEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/keys/POOL\n"
# From Linux 6.7, a user namespace has a binfmt_misc of its own, so the machine's stays as it is.
EMULATING_WRAPPER = """#!/bin/sh
exec unshare --map-root-user --mount sh -ec '
  mount -t binfmt_misc binfmt_misc /mnt
  cat /usr/share/qemu/binfmt.d/qemu-aarch64.conf >/mnt/register
  user=$1 group=$2 && shift 2
  exec unshare --map-user="$user" --map-group="$group" "$@"' sh "$(id -u)" "$(id -g)" "$@"
"""


def test_the_image_runs_a_pod_on_a_remote_schedd(podman, registry, own_pool):
    pool, directory = own_pool(TOKENS), open_directory()
    (directory / "token").write_text(pool.token(user=PLAIN))
    config = yaml.safe_load((CHECKOUT / "conf/kubernetes/SidecarConfig.yaml").read_text())
    config |= {"SingularityPath": runtime(), "ImageOverrides": {BUSYBOX: f"docker://{registry}/small:1"}}
    config["Job"] = {"Architectures": ["x86_64", "aarch64"]}
    (directory / "SidecarConfig.yaml").write_text(yaml.safe_dump(config))
    shutil.copy(CHECKOUT / "conf/hello-pod.yaml", directory)

    # As the manifests confine it.
    confined = ["--read-only", "--cap-drop=all", "--security-opt=no-new-privileges"]
    image = {"image": f"{registry}/plugin:1", "args": [*pool.remote_flags(), "--token-file=token"]}
    name = podman.run(
        image, "--detach", "--network=host", f"--volume={directory}:/etc/interlink-htcondor:ro", *confined
    )
    name = name.split()[-1]
    try:
        assert "step 3 of 3" in podman.call(
            "exec", name, "interlink-htcondor", "run", "--wait-for-daemon=60", "hello-pod.yaml"
        )
        podman.call("healthcheck", "run", name)
        assert podman.call("exec", name, "id", "-u") == "1000\n"
        podman.call("stop", name)
    finally:
        podman.call("rm", "--force", "--time=0", name)


def test_the_pools_image_has_htcondor_and_apptainer_and_no_key(podman, registry):
    keys = "find /etc/condor -path '*/passwords.d/*'"
    look = f"condor_version; test -x /usr/local/bin/apptainer && echo apptainer; {keys}"
    lines = podman.run({"image": f"{registry}/pool:1", "args": ["sh", "-c", look]}, "--user=0").splitlines()
    assert lines[0].startswith("$CondorVersion") and lines[-1] == "apptainer"


def test_the_aarch64_runner_pulls_an_image_probes_it_and_serves_a_shell(start, own_pool, container):
    """Only the runner is emulated. Apptainer and the image are the machine's own."""
    wrapper = open_directory() / "wrapper"
    wrapper.write_text(EMULATING_WRAPPER)
    wrapper.chmod(0o755)
    pool = own_pool(f"ARCH = aarch64\nUSER_JOB_WRAPPER = {wrapper}")
    plugin = start(pool=pool, cache=False, Link=link_section(), Job={"Architectures": ["x86_64", "aarch64"]})
    probe = {"exec": {"command": ["test", "-e", "/opt/tree/branch/leaf"]}, "periodSeconds": 1}
    pod = plugin.create(pod_request(container("small", "echo started; sleep 600", readinessProbe=probe)))
    pod.when(lambda main: main["ready"])
    eventually(lambda: pod.summary().get("link") == "up", "the link")

    look = [*as_user(PLAIN), DAEMON, "exec", pod.uid, "--", "sh", "-c", "cat /proc/$PPID/cmdline"]
    done = subprocess.run(look, cwd=plugin.directory, text=True, capture_output=True, timeout=60)
    assert "aarch64" in done.stdout, done.stderr
    assert pod.log() == "started\n"


def test_a_checkout_that_the_build_cannot_read_is_named_as_the_cause(tmp_path):
    checkout = shutil.copytree(CHECKOUT, open_directory() / "checkout", ignore=shutil.ignore_patterns("build", ".git"))
    for closed in (checkout / "lib/common", checkout):
        closed.chmod(0o700)
        env = {"PATH": "/usr/bin:/usr/sbin", "INTERLINK_DEV_CACHE": str(tmp_path / "cache")}
        done = subprocess.run([checkout / "dev", "run"], env=env, text=True, capture_output=True, timeout=60)
        assert done.returncode == 1 and "chmod -R a+rX" in done.stderr
        assert f"cannot read {closed.relative_to(checkout) if closed != checkout else checkout}\n" in done.stderr
    assert not (tmp_path / "cache").exists()
