"""Fields of a pod that shape its containers, and the manual's list of all fields."""

import re
import socket

import pytest
from direct_node import state_of
from images import wrapped_runtime
from plugin import CHECKOUT
from specs import pod_request, shell

V = [{"name": "v", "mountPath": "/v"}]
LIMITS = {"limits": {"memory": "64Mi", "cpu": "500m"}}
VERDICTS = ("yes", "in part", "refused", "reported", "for the control plane", "not set")
# By their headings in the manual.
TYPES = {
    "PodSpec": ["PodSpec"],
    "Container": ["Container", "EphemeralContainer"],
    "Probes and hooks": ["Probe", "Lifecycle", "LifecycleHandler", "HTTPGetAction", "TCPSocketAction", "GRPCAction"],
    "VolumeMount": ["VolumeMount"],
    "Volume": ["Volume", "VolumeProjection"],
    "Volume sources": [
        *(f"{each}VolumeSource" for each in ("ConfigMap", "Secret", "Projected", "DownwardAPI", "EmptyDir")),
        *(f"{each}VolumeSource" for each in ("HostPath", "PersistentVolumeClaim", "NFS", "Image")),
        *("KeyToPath", "DownwardAPIVolumeFile", "ServiceAccountTokenProjection"),
    ],
    "PodSecurityContext": ["PodSecurityContext"],
    "SecurityContext": ["SecurityContext"],
    "PodStatus": ["PodStatus"],
    "ContainerStatus": ["ContainerStatus", "VolumeMountStatus"],
}


def verdicts_in_the_manual(heading):
    """Each field under that heading, with the text beside it."""
    page = (CHECKOUT / "docs/reference/fields.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("| `")]
    return {name: row[2].strip() for row in rows for name in re.findall(r"`(\w+)`", row[1])}


def test_the_manual_has_a_verdict_on_every_field_of_the_api(kubernetes):
    schemas = kubernetes.ask("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    undecided = []
    for heading, kinds in TYPES.items():
        verdicts = verdicts_in_the_manual(heading)
        for kind in kinds:
            fields = schemas[f"io.k8s.api.core.v1.{kind}"]["properties"]
            undecided += [f"{kind}.{name}" for name in fields if not verdicts.get(name, "").startswith(VERDICTS)]
    assert undecided == []


def test_a_pod_with_an_fs_group_can_write_its_volumes(plugin):
    mounts = [*V, {"name": "v", "mountPath": "/part", "subPath": "a/b"}]
    main = shell("touch /v/f /part/f; stat -c %a /v /v/a /part", volumeMounts=mounts)
    context = {"runAsUser": 1000, "fsGroup": 1 << 30}
    pod = plugin.create(pod_request(main, securityContext=context, volumes=[{"name": "v"}]))
    assert pod.output().split() == ["2777"] * 3
    assert "the volumes do not have the fsGroup" in pod.end()["message"]
    assert "does not have its fsGroup or supplementary groups" in pod.end()["message"]


def test_proc_and_sys_are_masked_and_a_nested_namespace_can_mount_its_own(plugin):
    script = """cat /proc/interrupts /proc/keys; ls /sys/firmware
        awk '$2 == "/proc/sys" || $2 == "/sys" { flags[$2] = $4 } END { print flags["/proc/sys"], flags["/sys"] }' \\
            /proc/mounts | sed 's/,[^ ]*//g'
        unshare -Urmpf --mount-proc sh -c 'echo $$$$'"""
    one = {"htcondor-job.vk.io/process-one": "one"}
    pod = plugin.create(pod_request(shell(script), shell(script, "one"), annotations=one))
    assert pod.output() == pod.output("one") == "ro ro\n1\n"


def test_a_recursive_read_only_mount_covers_the_mounts_below(start):
    mounts = [
        {"name": "v", "mountPath": f"/{each}", "readOnly": True, "recursiveReadOnly": each}
        for each in ("Disabled", "IfPossible", "Enabled")
    ]
    script = """for each in Disabled IfPossible Enabled; do grep " /$each/shm " /proc/mounts | tail -1; done"""
    main = shell(script, volumeMounts=mounts)
    volumes = [{"name": "v", "hostPath": {"path": "/dev"}}]
    output = start(Policy={"HostPaths": ["/dev"]}).create(pod_request(main, volumes=volumes)).output()
    assert [line.split()[3][:2] for line in output.splitlines()] == ["rw", "ro", "ro"]


@pytest.mark.parametrize("cgroups", ["the machine's", "version 2"])
def test_the_cgroup_files_show_the_containers_limits(start, tmp_path, cgroups):
    # The runtime starts in the pod's own mount namespace.
    version_2 = "mount -t tmpfs none /sys/fs/cgroup; unshare --cgroup mount -t cgroup2 none /sys/fs/cgroup"
    plugin = start(SingularityPath=wrapped_runtime(tmp_path, version_2 if cgroups == "version 2" else ""))
    script = """cd /sys/fs/cgroup; own() { sed -nE "s/^[0-9]+:([^:]*,)?$1(,[^:]*)?://p" /proc/self/cgroup; }
        if [ -e memory.max ]; then cat memory.max .`own ""`/memory.max cpu.max; echo 2; else
        cat memory/memory.limit_in_bytes memory`own memory`/memory.limit_in_bytes
        cd cpu`own cpu`; cat cpu.cfs_quota_us cpu.cfs_period_us; echo 1; fi"""
    *shown, version = plugin.create(pod_request(shell(script, resources=LIMITS))).output().split()
    assert shown == ["67108864", "67108864", "50000", "100000"]
    assert version == "2" or cgroups != "version 2"


def test_a_pod_is_evicted_for_its_storage_and_waits_for_a_socket_or_a_shorter_name(direct, share):
    node = direct()
    fill = "head -c 3000000 /dev/zero >{}; trap exit TERM; sleep 600 & wait"
    small = [{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}]
    in_volume = node.create(shell(fill.format("/v/f"), volumeMounts=V), volumes=small, restartPolicy="Always")
    in_layer = node.create(shell(fill.format("/f"), resources={"limits": {"ephemeral-storage": "2M"}}))
    named = node.create(shell("true"), subdomain="s" * 60, setHostnameAsFQDN=True)
    late = [{"name": "v", "hostPath": {"path": str(share / "late"), "type": "Socket"}}]
    (share / "late").touch()
    waiting = node.create(shell("test -S /v", volumeMounts=V), volumes=late)

    assert named.when(lambda status: "is too long" in str(state_of(status)))["phase"] == "Pending"
    assert waiting.when(lambda status: "not of type Socket" in str(state_of(status)))["phase"] == "Pending"
    (share / "late").unlink()
    with socket.socket(socket.AF_UNIX) as made:
        made.bind(str(share / "late"))
    assert waiting.end()["phase"] == "Succeeded"
    for pod, message in ((in_volume, 'volume "v" exceeds the limit "1Mi"'), (in_layer, "limit of containers 2M")):
        status = pod.end()
        assert (status["phase"], status["reason"]) == ("Failed", "Evicted") and message in status["message"]
        assert "DisruptionTarget" not in [each["type"] for each in status["conditions"]]
