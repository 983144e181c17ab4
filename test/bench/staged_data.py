"""Data that goes in and out by URL."""

import contextlib
import os
import statistics

from file_server import FileServer
from many_pods import await_empty_queue
from rig import daemon, megabytes, seconds_of, show
from specs import pod_request, shell, staging

SIZE = 10**9


def run_plain_job(directory, pool, source, target):
    description = f"""
        executable = /bin/cp
        transfer_executable = false
        arguments = data result
        initialdir = {directory}
        should_transfer_files = YES
        transfer_input_files = {source}
        transfer_output_files = result
        transfer_output_remaps = "result = {target}"
        request_disk = 3G
        queue
    """
    pool.tool("condor_submit", "-", stdin=description, check=True)
    await_empty_queue(pool)


def run_pod(plugin, source, target):
    body = staging(pod_request(shell("cp /in/data /out/result")), [source], [target], sizeLimit="1500M")
    assert plugin.create(body).end(seconds=600)["exitCode"] == 0


def staged_data(directory, image):
    """1 GB in and 1 GB out, beside a plain job that copies the same file between the same URLs."""
    with daemon(directory, image, idle=False) as plugin, contextlib.closing(FileServer(directory / "store")) as store:
        with open(store.directory / "data", "wb") as data:
            data.writelines([os.urandom(SIZE // 1000)] * 1000)

        plugin.reload(Policy={"TransferURLs": [store.url, f"file://{store.directory}"]})

        def rate(action, *arguments):
            seconds = seconds_of(lambda: action(*arguments))
            assert (store.directory / "result").stat().st_size == SIZE
            (store.directory / "result").unlink()
            await_empty_queue(plugin.pool)
            return 2 * SIZE / 1e6 / seconds

        plugin.create(pod_request(shell("true"))).output()
        before = megabytes(plugin.process.pid, "VmHWM")
        for scheme, base in (("http", store.url), ("file", f"file://{store.directory}")):
            urls = f"{base}/data", f"{base}/result"
            turns = [
                (rate(run_pod, plugin, *urls), rate(run_plain_job, directory, plugin.pool, *urls)) for _ in range(7)
            ]
            ours, plain = map(statistics.median, zip(*turns, strict=True))
            show(f"over {scheme}, from the create to the result", ours, "MB/s", {"a plain job": plain})
        show("added to the daemon's peak memory", megabytes(plugin.process.pid, "VmHWM") - before, "MB")
