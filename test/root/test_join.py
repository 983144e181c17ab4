"""`join`, run by root for a daemon of another user."""

import contextlib
import shutil
import stat
import subprocess

import pytest
from direct_node import control_plane
from plugin import DAEMON, Plugin
from root_pool import PLAIN, as_user, open_directory

pytestmark = pytest.mark.quick


def test_root_writes_the_credentials_as_the_daemons_user():
    directory, roots = open_directory(), open_directory() / "roots"
    plugin = Plugin(directory, None, {"Kubernetes": {"Kubeconfig": str(directory / "kubeconfig")}})
    roots.write_text("kept")

    def run(*words):
        return subprocess.run(words, cwd=directory, capture_output=True, text=True, timeout=200)

    with contextlib.closing(control_plane(open_directory())) as cluster:
        join = (DAEMON, "join", f"--kubeconfig={cluster.kubeconfig}")
        assert "cannot tell the daemon's user" in run(*join).stderr

        shutil.chown(directory, PLAIN, PLAIN)
        assert (done := run(*join)).returncode == 0, done.stderr
        written = [directory / "kubeconfig", plugin.data / "node-certificate.json", plugin.data]
        facts = [(each.owner(), each.group(), stat.S_IMODE(each.stat().st_mode)) for each in written]
        assert facts == [(PLAIN, PLAIN, mode) for mode in (0o600, 0o600, 0o700)]
        assert "grants all that the node needs\n" in run(*as_user(PLAIN), DAEMON, "check").stdout

        # A link of that user's leads to nothing that it could not write itself.
        (directory / "kubeconfig.new").symlink_to(roots)
        run(*join)
        assert (roots.read_text(), roots.owner()) == ("kept", "root")
