"""A slow and lossy wire between two network namespaces, for kernels with or without netem.

It gives each namespace a TUN device called `slow`, prints a line, and carries packets until its stdin ends.
"""

import argparse
import collections
import fcntl
import os
import random
import select
import struct
import sys
import time

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def open_device(namespace_path):
    with open(namespace_path) as namespace:
        os.setns(namespace, os.CLONE_NEWNET)
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"slow", IFF_TUN | IFF_NO_PI))
    return device


def carry(one, other, delay, loss):
    far_end, on_the_way, chance = {one: other, other: one}, collections.deque(), random.Random(1)
    while True:
        wait = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for source in select.select([one, other, sys.stdin], [], [], wait)[0]:
            if source is sys.stdin:
                return
            packet = os.read(source, 2048)
            if chance.random() >= loss:
                on_the_way.append((time.monotonic() + delay, far_end[source], packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            os.write(*on_the_way.popleft()[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespaces", nargs=2, help="their paths")
    parser.add_argument("--delay", type=float, required=True, help="in seconds, each way")
    parser.add_argument("--loss", type=float, required=True, help="the share of packets, each way")
    given = parser.parse_args()
    devices = [*map(open_device, given.namespaces)]
    print("up", flush=True)
    carry(*devices, given.delay, given.loss)


if __name__ == "__main__":
    main()
