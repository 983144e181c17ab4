"""What a node says of its pods' probes, disks and mounts."""

import json
import re

import pytest
from direct_node import call_port, is_ready, state_of
from specs import shell
from targets import relay, web_server
from waiting import eventually

MIB = 1 << 20


def read(node, path):
    status, body = call_port(node, path, node.cluster.token)
    assert status == 200, body
    return body


@pytest.mark.parametrize("place", ["daemon", "runner"])
def test_a_redirect_to_another_host_gives_a_warning_and_counts_as_a_success(direct, place):
    node = direct(linked=True, Probes={"DaemonNetworks": []}) if place == "runner" else direct()
    with web_server(lambda _: (302, {"Location": "http://elsewhere.invalid/"})) as (target, _):
        port, script = relay(target)
        probe = {"httpGet": {"port": port}, "periodSeconds": 1, "timeoutSeconds": 10}
        pod = node.create(shell(script, readinessProbe=probe), hostNetwork=True)
        pod.when(is_ready)
        event = pod.event("ProbeWarning")
        assert event["type"] == "Warning" and event["involvedObject"]["fieldPath"] == "spec.containers{main}"
        assert event["message"].startswith("Readiness probe warning: Probe terminated redirects")

        labels = f'container="main",namespace="{node.name}",pod="{pod.name}",pod_uid="{pod.uid}"'
        series = re.escape(f'prober_probe_total{{{labels},probe_type="Readiness",result="successful"}} ')
        eventually(lambda: any(int(each) > 1 for each in re.findall(series + r"(\d+)", read(node, "/metrics/probes"))))


def test_the_summary_has_disks_and_ephemeral_containers_and_the_status_has_mounts(direct):
    node = direct(linked=True)
    sizes = {"/f": 2, "/v/f": 3, "/m/f": 4}
    fill = "; ".join(f"head -c {size * MIB} /dev/urandom >{path}" for path, size in sizes.items())
    modes = {"/a": None, "/b": "IfPossible", "/c": "Enabled"}
    mounts = [{"name": "share", "mountPath": at, "readOnly": True, "recursiveReadOnly": modes[at]} for at in modes]
    mounts += [{"name": name, "mountPath": f"/{name}"} for name in "vm"]
    main = shell(f"{fill}; echo filled; sleep 600", volumeMounts=mounts)
    pod = node.create(main, volumes=[{"name": "v", "emptyDir": {}}, {"name": "m", "emptyDir": {"medium": "Memory"}}])
    eventually(lambda: pod.running().log() == "filled\n")
    options = (f"--image={main['image']}", "--container=debug", "--profile=general")
    node.kubectl("debug", pod.name, *options, "--", "sleep", "600")
    status = pod.when(lambda status: "running" in state_of(status, "debug"))
    published = status["containerStatuses"][0]["volumeMounts"]
    shown = {each["mountPath"]: each.get("recursiveReadOnly") for each in published}
    assert [shown[path] for path in ("/v", *modes)] == [None, "Disabled", "Enabled", "Enabled"]

    def measured():
        pods = json.loads(read(node, "/stats/summary"))["pods"]
        return next((each for each in pods if "ephemeral-storage" in each and len(each["containers"]) == 2), None)

    listed = eventually(measured)
    first, debug = listed["containers"]
    volumes = {each["name"]: each for each in listed["volume"]}
    assert debug["name"] == "debug" and "share" not in volumes
    places = (debug["rootfs"], first["rootfs"], volumes["v"], volumes["m"], listed["ephemeral-storage"])
    assert [each["usedBytes"] // MIB for each in places] == [0, 2, 3, 4, 5]
    assert first["logs"]["usedBytes"] == len("filled\n") and volumes["v"]["inodesUsed"] == 2
    assert 0 < first["rootfs"]["availableBytes"] < first["rootfs"]["capacityBytes"]
    usage = r'^container_fs_usage_bytes\{container="main".*\} (\d+)'
    assert int(eventually(lambda: re.search(usage, read(node, "/metrics/cadvisor"), re.M))[1]) // MIB == 2
