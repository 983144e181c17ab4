"""Finding the processes of one test's pods."""

import contextlib
import os
from pathlib import Path


def with_word(word):
    """The ids of the processes that have `word` among their arguments."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if word.encode() in (entry / "cmdline").read_bytes().split(b"\0"):
                found.append(int(entry.name))
    return found


def status_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


def runner_above(pid):
    """The job's top process: the ancestor whose parent is the starter."""
    while status_of(parent := int(status_of(pid, "PPid")), "Name") != "condor_starter":
        pid = parent
    return pid


def open_paths(pid):
    return [Path(os.path.realpath(link)) for link in Path(f"/proc/{pid}/fd").iterdir()]


def open_files(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
