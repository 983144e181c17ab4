"""Polling, and ports for the servers that tests start."""

import random
import socket
import time


def eventually(look, what="", seconds=60):
    """The first truthy result of `look`. The limit is a generous bound on a hang, not a measure of speed."""
    give_up = time.monotonic() + seconds
    pause = 0.02
    while True:
        found = look()
        if found:
            return found
        assert time.monotonic() < give_up, f"gave up after {seconds} s waiting for {what or look}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)


def unused_port():
    """Below the kernel's range for outgoing connections, so that it is still free when a pod comes to use it."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
