"""`leave`, run by root for a daemon of another user."""

import subprocess

import pytest
from plugin import DAEMON
from root_pool import PLAIN, open_directory
from specs import pod_request, shell

pytestmark = pytest.mark.quick


def test_root_leaves_with_no_more_than_the_daemons_rights(start):
    plugin = start()
    pod = plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "999"}})))
    plugin.stop()

    def leave():
        command = [DAEMON, "leave", "--confirm=htcondor"]
        return subprocess.run(
            command, cwd=plugin.directory, env=plugin.env, capture_output=True, text=True, timeout=200
        )

    (roots := open_directory() / "roots").write_text("kept")
    (plugin.data / "leave-requested").symlink_to(roots)
    refused = leave()
    assert refused.returncode == 1 and "Still to do: tell the daemon" in refused.stderr and roots.read_text() == "kept"

    (plugin.data / "leave-requested").unlink()
    assert (done := leave()).returncode == 0, done.stderr
    assert not plugin.pool.queued(pod) and {path.owner() for path in plugin.data.rglob("*")} == {PLAIN}
