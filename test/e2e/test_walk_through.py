"""docs/tutorial/first-job.md, command by command."""

import contextlib
import os
import re
import shutil
import subprocess

from plugin import CHECKOUT, PROGRAMS
from terminal import Terminal
from waiting import eventually, unused_port


def test_the_walk_through_works_as_written(tmp_path):
    page = (CHECKOUT / "docs/tutorial/first-job.md").read_text()
    start, *before, get_a_shell, in_the_shell, collect, serve, call = re.findall(r"```sh\n(.*?)```", page, re.S)
    counts, greeting = re.findall(r"```text\n(.*?)```", page, re.S)
    # A checkout whose build directory is this test's alone.
    shutil.copy(CHECKOUT / "dev", tmp_path)
    for name in ("cmake", "conf", "test"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    (tmp_path / "build").mkdir()
    variables = {"INTERLINK_PROGRAMS": str(PROGRAMS), "SIDECARPORT": str(unused_port()), "HOME": str(tmp_path)}
    options = {"cwd": tmp_path, "env": os.environ | variables}
    set_up = before[0].splitlines()[0] + "\n"

    def run(script):
        done = subprocess.run(["bash", "-ec", script], text=True, capture_output=True, timeout=400, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    log = tmp_path / "log"
    with (
        open(log, "w") as output,
        subprocess.Popen(["bash", "-c", "exec " + start], stdout=output, stderr=output, **options) as cluster,
    ):
        try:
            eventually(lambda: "still serving" in log.read_text() or cluster.poll() is not None, "the cluster", 400)
            assert re.search("hello from hello-.*, an HTCondor job", log.read_text()), log.read_text()
            described = run("".join(before))
            assert "htcondor-job.vk.io/job: 2.0" in described and "Submitted" in described

            with contextlib.closing(Terminal(["bash", "-ec", set_up + get_a_shell], **options)) as terminal:
                terminal.expect("/ ")
                look, let_go = in_the_shell.splitlines(keepends=True)
                terminal.type(look)
                terminal.expect("to be or not to be")
                terminal.type(let_go)
                assert run(set_up + collect).endswith(counts * 2)

            assert re.search(r"pod/web .* 10\.250\.0\.\d+ ", run(set_up + serve))
            assert run(set_up + call) == greeting
        finally:
            cluster.terminate()
    assert not (tmp_path / "build/sample.env").exists()
