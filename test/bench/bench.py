"""Measures the daemon beside its limits and a baseline, on real pools. docs/performance.md gives the method."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from as_a_node import node_bursts, node_exits, node_scale
from bursts import access_points, bursts
from cluster_traffic import cluster_network, cluster_network_scale
from images import busybox_sandbox
from large_pool import large_pool
from links import idle_links, reach
from many_pods import churn, scale, throughput
from pod_network import network
from runner_alone import runner
from running_pods import big_log, busy, exits
from staged_data import staged_data
from steps import steps

USUAL = [throughput, bursts, steps, busy, exits, runner, network, scale, churn, big_log, large_pool, staged_data]
USUAL += [node_exits, node_bursts, reach, cluster_network]
PARTS = {part.__name__: part for part in (*USUAL, access_points, node_scale, idle_links, cluster_network_scale)}


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    with_underscores = {"type": lambda name: name.replace("-", "_"), "choices": PARTS}
    parser.add_argument("parts", nargs="*", help="all but the last four if none is named", **with_underscores)
    for name in parser.parse_args().parts or [part.__name__ for part in USUAL]:
        print(f"{name}: {PARTS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="bench-") as directory:
            PARTS[name](Path(directory) / name, busybox_sandbox(Path(directory) / "image"))


if __name__ == "__main__":
    main()
