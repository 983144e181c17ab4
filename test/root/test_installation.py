"""What a site installs: the images of docker/Dockerfile, the RPM and the runner for aarch64. And ./dev, run by root."""

import shutil
import subprocess

import yaml
from images import BUSYBOX, runtime
from plugin import CHECKOUT
from root_pool import PLAIN, open_folder

TOKENS = "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS\nSEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/keys/POOL\n"


def test_the_image_runs_a_pod_on_a_remote_schedd(podman, registry, own_pool):
    pool, folder = own_pool(TOKENS), open_folder()
    (folder / "token").write_text(pool.token(user=PLAIN))
    config = yaml.safe_load((CHECKOUT / "conf/kubernetes/SidecarConfig.yaml").read_text())
    config |= {"SingularityPath": runtime(), "ImageOverrides": {BUSYBOX: f"docker://{registry}/small:1"}}
    config["Job"] = {"Architectures": ["x86_64", "aarch64"]}
    (folder / "SidecarConfig.yaml").write_text(yaml.safe_dump(config))
    shutil.copy(CHECKOUT / "conf/hello-pod.yaml", folder)

    # As the manifests confine it.
    confined = ["--read-only", "--cap-drop=all", "--security-opt=no-new-privileges"]
    image = {"image": f"{registry}/plugin:1", "args": [*pool.remote_flags(), "--token-file=token"]}
    name = podman.run(image, "--detach", "--network=host", f"--volume={folder}:/etc/interlink-htcondor:ro", *confined)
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
    look = "condor_version; test -x /usr/local/bin/apptainer && echo apptainer; ls /etc/condor/passwords.d"
    lines = podman.run({"image": f"{registry}/pool:1", "args": ["sh", "-c", look]}, "--user=0").splitlines()
    assert lines[0].startswith("$CondorVersion") and lines[-1] == "apptainer"


def test_a_checkout_that_the_build_cannot_read_is_named_as_the_cause(tmp_path):
    checkout = shutil.copytree(CHECKOUT, open_folder() / "checkout", ignore=shutil.ignore_patterns("build", ".git"))
    for closed in (checkout / "lib/base", checkout):
        closed.chmod(0o700)
        env = {"PATH": "/usr/bin:/usr/sbin", "INTERLINK_DEV_CACHE": str(tmp_path / "cache")}
        done = subprocess.run([checkout / "dev", "run"], env=env, text=True, capture_output=True, timeout=60)
        assert done.returncode == 1 and "chmod -R a+rX" in done.stderr
        assert f"cannot read {closed.relative_to(checkout) if closed != checkout else checkout}\n" in done.stderr
    assert not (tmp_path / "cache").exists()
