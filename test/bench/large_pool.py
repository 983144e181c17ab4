"""How long a large pool holds up the daemon's event loop: ./dev shell python3 test/bench/large_pool.py

A stand-in condor_status prints the slots, as fast as the daemon reads them, once a second. Meanwhile one client keeps
fetching the ping, /node and /inventory. The loop's lag metric takes ten samples a second and could miss a stall, so a
second client asks for /healthz without a pause: its slowest answer bounds the longest stall from above.
"""

import argparse
import http.client
import json
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from condor import wrap_tool
from plugin import CHECKOUT, Plugin

LIMIT_MS = 50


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


def measure(folder, slots, machines, seconds):
    (folder / "slots").write_text(json.dumps([slot_ad(number, machines) for number in range(slots)], indent=1))
    wrap_tool(folder, "condor_q", "exit 0")
    env = wrap_tool(folder, "condor_status", f"exec cat {folder}/slots")
    inventory = {"GPURegistry": str(CHECKOUT / "conf/gpu-registry.yaml"), "Interconnect": {"ResourcePatterns": ["hca"]}}
    plugin = Plugin(folder, None, {"Capacity": {"RefreshSeconds": 1}, "Inventory": inventory}, env=env).start()
    try:
        with ProcessPoolExecutor(1) as other:
            slowest = other.submit(slowest_health_ms, plugin.port, seconds)
            assert plugin.get("/inventory")["cluster"]["cpu"]["total"] == 64 * slots
            while not slowest.done():
                assert plugin.ping()["resources"] and plugin.get("/node") and plugin.call("GET", "/inventory")[0] == 200
                time.sleep(0.5)
        metrics = plugin.call("GET", "/metrics")[1].decode()
        memory = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{plugin.process.pid}/status").read_text())[1]
    finally:
        plugin.stop()
    buckets = re.findall(r'event_loop_lag_seconds_bucket{le="(.*)"} (\d+)', metrics)
    lag = next(float(bound) * 1000 for bound, count in buckets if count == buckets[-1][1])
    queries = re.search(r'tool_duration_seconds_count{tool="condor_status"} (\d+)', metrics)[1]
    print(
        f"{slots} slots on {machines} machines, {queries} queries: all {buckets[-1][1]} lag samples within {lag:g} ms, "
        f"slowest /healthz {slowest.result():.1f} ms, peak memory {int(memory) // 1024} MiB"
    )
    return max(lag, slowest.result()) <= LIMIT_MS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slots", type=int, default=50_000)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    passed = []
    for machines in (max(options.slots // 50, 1), options.slots):
        with tempfile.TemporaryDirectory() as folder:
            passed.append(measure(Path(folder), options.slots, machines, options.seconds))
    sys.exit(0 if all(passed) else f"the loop stalled for more than {LIMIT_MS} ms")


if __name__ == "__main__":
    main()
