"""Which of a machine's users the API serves. The daemon has a network of its own, with a second machine beside it."""

import subprocess

import pytest
from plugin import Plugin
from root_pool import as_user, open_directory
from waiting import eventually

pytestmark = pytest.mark.quick

OWN, LISTED, OTHER = 61001, 61002, 61003
ADDRESSES = ["127.0.0.1", "127.0.0.7", "[::1]", "[::ffff:127.0.0.1]", "192.0.2.1"]


@pytest.fixture
def daemon():
    directory = open_directory()
    directory.chmod(0o777)
    wrapper = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh", *as_user(OWN)]
    plugin = Plugin(directory, None, {"SidecarAddress": "::", "SidecarUsers": [LISTED]}, wrapper=wrapper)
    plugin.launch()
    eventually(lambda: "listening on" in plugin.log())
    yield plugin
    plugin.stop()


def in_network_of(process, *words):
    command = ["nsenter", f"--target={process.pid}", "--net", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def test_only_the_daemons_user_root_and_sidecar_users_are_served_at_any_address(daemon):
    def answer(user, host, *options, machine=daemon.process):
        url = f"http://{host}:{daemon.port}/healthz"
        curl = ["curl", "--silent", "--noproxy", "*", "--write-out", " %{http_code}", *options, url]
        return in_network_of(machine, *as_user(user), *curl)

    holding = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as second:
        second.stdout.readline()
        in_network_of(daemon.process, *f"ip link add here type veth peer name there netns {second.pid}".split())
        for machine, name, address in ((daemon.process, "here", "192.0.2.1"), (second, "there", "192.0.2.2")):
            in_network_of(machine, "sh", "-ec", f"ip address add {address}/24 dev {name}; ip link set {name} up")

        for host in ADDRESSES:
            assert all(answer(user, host).endswith(" 200") for user in (0, OWN, LISTED)), host
            assert f"SidecarUsers: [{OTHER}]" in answer(OTHER, host), host
        # The kernel's look-up misses a socket that is bound to a device.
        assert answer(OTHER, "192.0.2.1", "--interface", "if!here").endswith(" 403")
        assert answer(OTHER, "192.0.2.1", machine=second).endswith(" 200")
        # The look-up for this caller finds the daemon's own listener, which must not make it a local user.
        assert answer(OTHER, "192.0.2.1", "--local-port", str(daemon.port), machine=second).endswith(" 200")

    assert daemon.log().count("was refused") == 1
    daemon.reload(SidecarUsers=[OTHER])
    assert answer(OTHER, "127.0.0.1").endswith(" 200") and answer(LISTED, "127.0.0.1").endswith(" 403")
