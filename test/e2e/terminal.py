"""A command on a terminal of the test's, and one that forwards ports."""

import contextlib
import os
import pty
import select
import subprocess
import termios

from waiting import eventually


class Terminal:
    def __init__(self, command, size=(24, 80), **options):
        self.keys, theirs = pty.openpty()
        self.screen = ""
        self.resize(size)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen(["setsid", "--ctty", *command], **streams, **options)
        os.close(theirs)

    def resize(self, size):
        termios.tcsetwinsize(self.keys, size)

    def type(self, text):
        os.write(self.keys, text.encode())

    def shows(self, text):
        with contextlib.suppress(OSError):
            while select.select([self.keys], [], [], 0.05)[0]:
                self.screen += os.read(self.keys, 65536).decode(errors="replace")
        return text in self.screen

    def expect(self, text):
        seen = {}
        eventually(lambda: self.shows(text) or seen.update(screen=self.screen), text, seen=seen)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keys)


@contextlib.contextmanager
def forwarding(command, **options):
    """Gives the local port of `kubectl port-forward` or our own, and the process."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Forwarding from 127.0.0.1:"), process.stderr.read()
            yield int(line.split()[2].split(":")[1]), process
        finally:
            process.kill()
