"""How long a large pool holds up the event loop.

A stand-in condor_status prints the slots once a second, while one client keeps fetching the ping, /node and /inventory.
A second client asks for /healthz all the time, and its slowest answer bounds the longest stall from above.
"""

import http.client
import json
import time
from concurrent.futures import ProcessPoolExecutor

from condor import wrap_tool
from plugin import CHECKOUT, Plugin
from rig import megabytes, show

SLOTS = 50_000


def slot_ad(number, machines):
    """A partitionable slot with every kind of hardware, and amounts that differ from its neighbours'."""
    return {
        "Machine": f"node{number % machines:06}.example.org",
        "State": "Unclaimed",
        "MachineResources": "Cpus Memory Disk Swap GPUs hca",
        **{"Cpus": number % 61, "Memory": number * 37 % 256000, "Disk": number * 7919 % 900_000_000},
        **{"TotalSlotCpus": 64, "TotalSlotMemory": 256000, "TotalSlotDisk": 9e8},
        **{"GPUs": number % 5, "TotalSlotGPUs": 4, "hca": number % 3, "TotalSlothca": 2},
        "InterlinkGPUDevices": ",".join(["10de:20b0"] * 4),
        "InterlinkStorageClasses": "hdd,nvme",
        "InterlinkHCAFamilies": "mlx5",
        "InterlinkFabric": "infiniband",
    }


def slowest_health_ms(port, seconds):
    connection, slowest = http.client.HTTPConnection("127.0.0.1", port), 0
    end = time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        slowest = max(slowest, time.monotonic() - began)
        time.sleep(0.001)
    return slowest * 1000


def measure(directory, machines):
    directory.mkdir(parents=True)
    (directory / "slots").write_text(json.dumps([slot_ad(number, machines) for number in range(SLOTS)], indent=1))
    wrap_tool(directory, "condor_q", "exit 0")
    env = wrap_tool(directory, "condor_status", f"exec cat {directory}/slots")
    inventory = {"GPURegistry": str(CHECKOUT / "conf/gpu-registry.yaml"), "Interconnect": {"ResourcePatterns": ["hca"]}}
    plugin = Plugin(directory, None, {"Capacity": {"RefreshSeconds": 1}, "Inventory": inventory}, env=env).start()
    try:
        with ProcessPoolExecutor(1) as other:
            slowest = other.submit(slowest_health_ms, plugin.port, 30)
            assert plugin.get("/inventory")["cluster"]["cpu"]["total"] == 64 * SLOTS
            while not slowest.done():
                assert plugin.ping()["resources"] and plugin.get("/node") and plugin.call("GET", "/inventory")[0] == 200
                time.sleep(0.5)
        show(f"on {machines:,} machines: the slowest /healthz", slowest.result(), "ms")
        show(f"on {machines:,} machines: peak memory", megabytes(plugin.process.pid, "VmHWM"), "MB")
    finally:
        plugin.stop()


def large_pool(directory, _image):
    """The daemon beside 50,000 made-up slots."""
    for machines in (1000, SLOTS):
        measure(directory / str(machines), machines)
