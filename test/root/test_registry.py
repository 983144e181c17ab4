"""Pulls from a real registry that has a name, TLS and a login."""

import base64
import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from docker_registry import serve
from root_pool import open_directory
from specs import pod_request, shell

NAME = "registry.test"


@pytest.fixture(scope="module")
def guarded():
    """The registry. `certificate` is its own authority."""
    directory = open_directory()
    certificate, key, logins = directory / "ca.crt", directory / "private/key", directory / "private/htpasswd"
    key.parent.mkdir(mode=0o700)
    subject = ["-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["htpasswd", "-Bbc", logins, "site", "rosebud"], check=True, capture_output=True)
    with Path("/etc/hosts").open("a") as hosts:
        hosts.write(f"127.0.0.1 {NAME}\n")
    tls = {"certificate": str(certificate), "key": str(key)}
    with serve(tls, auth={"htpasswd": {"realm": "tests", "path": str(logins)}}) as port:
        yield SimpleNamespace(address=f"{NAME}:{port}", certificate=certificate)


def auth_file(registry, login):
    file = open_directory() / "auth.json"
    file.write_text(json.dumps({"auths": {registry.address: {"auth": base64.b64encode(login.encode()).decode()}}}))
    return str(file)


def trusting(registry):
    """The daemon's settings that put the authority into the job's environment."""
    return {"Job": {"SubmitLines": [f'environment = "SSL_CERT_FILE={registry.certificate}"']}}


def reading_from(registry):
    return shell("cat /opt/tree/branch/leaf", image=f"{registry.address}/small:1")


def pull_failure(pod):
    def failed(main):
        return main["state"].get("waiting", {}).get("reason") in ("ErrImagePull", "ImagePullBackOff")

    return pod.when(failed)["state"]["waiting"]["message"]


def test_the_sites_login_and_authority_open_it(start, podman, guarded):
    logins = auth_file(guarded, "site:rosebud")
    main = reading_from(guarded)
    pod = start(cache=False, RegistryAuthFile=logins, **trusting(guarded)).create(pod_request(main))
    authorities = open_directory()
    shutil.copy(guarded.certificate, authorities)
    podman.call("pull", f"--authfile={logins}", f"--cert-dir={authorities}", main["image"])
    assert pod.output() == podman.run(main) == "leaf\n"


def test_a_wrong_password_waits_with_the_registrys_words(start, guarded):
    plugin = start(cache=False, RegistryAuthFile=auth_file(guarded, "site:tulip"), **trusting(guarded))
    message = pull_failure(plugin.create(pod_request(reading_from(guarded))))
    assert "authentication required" in message and "tulip" not in message


def test_an_unknown_authority_is_not_trusted(start, guarded):
    plugin = start(cache=False, RegistryAuthFile=auth_file(guarded, "site:rosebud"))
    assert "certificate" in pull_failure(plugin.create(pod_request(reading_from(guarded))))


def test_a_missing_tag_waits_with_the_registrys_words(plugin, registry):
    pod = plugin.create(pod_request(shell("true", image=f"{registry}/small:mistyped")))
    assert "manifest unknown" in pull_failure(pod)
