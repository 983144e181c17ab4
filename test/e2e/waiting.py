"""Polling, and ports for the servers that tests start."""

import os
import random
import socket
import time

# By how much longer each wait may last, as in an emulated machine.
SLOWDOWN = int(os.environ.get("INTERLINK_TEST_SLOWDOWN", "1"))


def eventually(look, what="", seconds=60, seen=None):
    """The first truthy result of `look`. The limit is a generous bound on a hang, not a measure of speed.

    `seen` is a dict that `look` keeps up to date, for the failure's message.
    """
    seconds *= SLOWDOWN
    give_up = time.monotonic() + seconds
    pause = 0.02
    while True:
        found = look()
        if found:
            return found
        assert time.monotonic() < give_up, f"gave up after {seconds} s waiting for {what or look}; last seen: {seen}"
        time.sleep(pause * SLOWDOWN)
        pause = min(pause * 1.5, 0.4)


def claim_port(port):
    """Whether the port is free and no test worker has had it. The claim lasts as long as this process."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0interlink-test-port-{port}")
        with socket.socket() as trial:
            trial.bind(("127.0.0.1", port))
    except OSError:
        claim.close()
        return False
    claim.detach()
    return True


def unused_port():
    """Below the kernel's range for outgoing connections, so that it is still free when a pod comes to use it."""
    while not claim_port(port := random.SystemRandom().randrange(12000, 32000)):
        pass
    return port
