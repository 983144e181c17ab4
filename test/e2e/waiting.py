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


def eventually_none(look, what, seconds=60):
    """Waits until `look` finds nothing, and fails with what it found last."""
    found = None

    def is_clear():
        nonlocal found
        return not (found := look())

    try:
        eventually(is_clear, what, seconds)
    except AssertionError as late:
        raise AssertionError(f"{late}; last seen: {found}") from None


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
