"""What each measurement starts from."""

import contextlib
import re
import time
from pathlib import Path

from condor import Pool
from images import BUSYBOX, runtime
from plugin import Plugin
from processes import status_of

IDLE = "START = false\nDAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD\nSCHEDD_INTERVAL = 300"


@contextlib.contextmanager
def daemon(directory, image, idle, remote=False, pool_config="", **config):
    """A daemon with default settings on a pool of its own. With `idle` no job starts, and none is matched."""
    with contextlib.closing(Pool(IDLE if idle else pool_config)) as pool:
        config = {"SingularityPath": runtime(), "ImageOverrides": {BUSYBOX: str(image)}, **config}
        plugin = Plugin(directory, pool, config, pool.remote_flags() if remote else [])
        try:
            yield plugin.start()
        finally:
            plugin.stop()


def seconds_of(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def megabytes(pid, field="VmRSS"):
    return int(status_of(pid, field)) * 1024 / 1e6


def cpu_milliseconds(pid, with_children=True):
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    own = sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e6
    if not with_children:
        return own
    children = [child for each in threads for child in (each / "children").read_text().split()]
    return own + sum(map(cpu_milliseconds, children))


def tool_calls(plugin):
    text = plugin.call("GET", "/metrics")[1].decode()
    return sum(map(int, re.findall(r"^interlink_tool_duration_seconds_count\S* (\d+)", text, re.MULTILINE)))


def show(measure, value, unit, beside=None):
    """`beside` maps names to figures of the same unit, and each is printed with our ratio to it."""
    ratios = "".join(f"; {name} {other:,.4g}, ratio {value / other:.3g}" for name, other in (beside or {}).items())
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"  {measure:<52} {figure:>8} {unit}{ratios}", flush=True)
