"""The Node object, the inventory, and pods that ask for hardware. The hardware is simulated; the pool is real."""

import contextlib
import json
import re
import signal
import subprocess

import pytest
from condor import Pool, wrap_tool
from kube import ApiServer
from plugin import CHECKOUT, DAEMON
from specs import pod_request, shell
from waiting import eventually

SYSFS = {
    "bus/pci/devices/0000:3b:00.0/class": "0x030200",
    "bus/pci/devices/0000:3b:00.0/vendor": "0x10de",
    "bus/pci/devices/0000:3b:00.0/device": "0x20b2",
    "block/nvme0n1/device/model": "disk",
    "class/infiniband/bnxt_re0/ports/1/link_layer": "Ethernet",
    "class/infiniband/mlx5_0/ports/1/link_layer": "InfiniBand",
}
INVENTORY = {
    "GPURegistry": str(CHECKOUT / "conf/gpu-registry.yaml"),
    "Interconnect": {"ResourcePatterns": ["hca"]},
    "Exclude": {"Nodes": [r"^login\d+$"], "NodeStorage": [{"NodeFilter": "^127", "Classes": ["tape"]}]},
}


@pytest.fixture(scope="module")
def fitted_pool(tmp_path_factory):
    """A startd that runs the shipped discovery snippet on a made-up sysfs."""
    sysfs = tmp_path_factory.mktemp("sysfs")
    for name, content in SYSFS.items():
        (sysfs / name).parent.mkdir(parents=True, exist_ok=True)
        (sysfs / name).write_text(content + "\n")
    extra = f"""
        include : {CHECKOUT}/conf/startd-inventory.conf
        STARTD_CRON_INTERLINK_EXECUTABLE = {DAEMON}
        STARTD_CRON_INTERLINK_ARGS = $(STARTD_CRON_INTERLINK_ARGS) --sysfs {sysfs} --storage-class tape
        MACHINE_RESOURCE_GPUs = GPU-11111111, GPU-22222222
        ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES=/CUDA//
        MACHINE_RESOURCE_HCA_fast = 4
        GPUs_DeviceName = "NVIDIA Sim9.1-X"
        STARTD_ATTRS = GPUs_DeviceName
    """
    with contextlib.closing(Pool(extra)) as pool:
        eventually(lambda: pool.tool("condor_status", "-af", "InterlinkFabric") == "roce", "the discovered attributes")
        yield pool


def conditions(plugin):
    return {each["type"]: each for each in plugin.get("/node")["status"]["conditions"]}


def test_discovery_reaches_the_inventory(start, fitted_pool):
    plugin = start(fitted_pool, Inventory=INVENTORY)
    (machine,) = plugin.get("/inventory")["nodes"]
    assert (machine["cpu"]["total"], machine["memoryMiB"]["total"], machine["gpu"]["total"]) == (32, 32768, 2)
    assert machine["gpuModels"] == [{"vendor": "nvidia", "model": "A100", "interface": "SXM4", "memoryMiB": 81920}]
    assert machine["storageClasses"] == ["nvme"]
    network = machine["interconnect"]
    assert (network["fabric"], network["families"]) == ("roce", ["bnxt_re", "mlx5"])
    assert network["resources"]["rdma/hca_fast"]["total"] == 4

    def table():
        done = subprocess.run(
            [DAEMON, "inventory"], cwd=plugin.directory, env=plugin.env, capture_output=True, check=True
        )
        return done.stdout.decode().splitlines()[1]

    assert "nvidia A100 SXM4 81920Mi" in table()
    plugin.write_config(Inventory={**INVENTORY, "Exclude": None, "ClusterStorage": ["tape"]})
    plugin.process.send_signal(signal.SIGHUP)
    eventually(lambda: plugin.get("/inventory")["cluster"]["storageClasses"] == ["tape"])
    plugin.stop()
    assert "roce bnxt_re,mlx5 rdma/hca_fast=" in table()


def test_pods_get_the_hardware_that_they_ask_for_and_no_other(start, fitted_pool, tmp_path):
    wrap_tool(tmp_path, "apptainer", f'echo "$*" >> {tmp_path}/calls; exec $real "$@"')
    noting = str(tmp_path / "apptainer")
    plugin = start(fitted_pool, SingularityPath=noting, Inventory=INVENTORY, Capacity={"RefreshSeconds": 1})
    excluding = start(fitted_pool, Inventory={"Exclude": {"Nodes": [r"^\d+-0-0-1\.(localhost)$"]}})

    def create(limits=None, env=None, through=plugin, **pins):
        annotations = {"htcondor-job.vk.io/" + name.replace("_", "-"): value for name, value in pins.items()}
        main = shell('echo "$CUDA_VISIBLE_DEVICES|$NCCL_IB_HCA"', resources={"limits": limits}, env=env)
        return through.create(pod_request(main, annotations=annotations))

    # These come first in the queue, so the negotiator has passed them over by the time the others have run.
    misfits = [
        create(fabric="infiniband"),
        create(gpu_model="A10"),
        create(gpu_model="Sim9.1-Y"),
        create({"amd.com/gpu": "1"}),
        create({"rdma/hca_fast": "5"}),
        create(through=excluding),
        create({"nvidia.com/gpu": "3"}),
    ]
    devices = {"nvidia.com/gpu": "1", "rdma/hca_fast": "2"}
    own = [{"name": "CUDA_VISIBLE_DEVICES", "value": "0,1"}, {"name": "NCCL_IB_HCA", "value": "mine"}]
    fitting, opinionated = create(devices, fabric="roce", gpu_model="a100"), create(devices, own)
    by_name = create(gpu_model="sim9.1")
    assert re.fullmatch(r"GPU-(1+|2+)\|bnxt_re,mlx5\n", fitting.output())
    assert re.fullmatch(r"GPU-(1+|2+)\|mine\n", opinionated.output())
    assert by_name.output() == "|\n" and (tmp_path / "calls").read_text().count(" --nv ") == 2
    assert [[job["JobStatus"] for job in fitted_pool.queued(pod)] for pod in misfits] == [[1]] * len(misfits)

    misfits[0].when(lambda status: "meets its requirements" in status["state"]["waiting"]["message"])
    misfits[-1].when(lambda status: "no machine has 3 GPUs" in status["state"]["waiting"]["message"])
    misfits[-2].when(lambda status: "Inventory.Exclude.Nodes" in status["state"]["waiting"]["message"])
    assert excluding.get("/inventory")["nodes"] == [] and excluding.ping()["resources"]["cpu"] == "1"
    code, message = plugin.refusal(pod_request(shell("true", resources={"limits": {"example.com/fpga": "1"}})))
    assert code == 400 and "example.com/fpga" in message


def test_kubernetes_accepts_the_node(start, fitted_pool, tmp_path):
    taints = [{"key": "example.com/batch", "value": "true", "effect": "NoSchedule"}]
    identity = {"Name": "pool.example", "InternalIP": "127.0.0.7", "KubeletPort": 10251, "Labels": {"site": "test"}}
    capacity = {"Mode": "total", "Quota": {"Memory": "1.5Gi"}}
    plugin = start(fitted_pool, Inventory=INVENTORY, Taints=taints, Node=identity, Capacity=capacity)
    eventually(lambda: conditions(plugin)["Ready"]["status"] == "True")
    sent = plugin.get("/node")
    with contextlib.closing(ApiServer(tmp_path / "kube")) as cluster:
        cluster.kubectl("create", "--validate=strict", "-f", "-", stdin=json.dumps(sent))
        kept = cluster.get("node", "pool.example")

    amounts = {"cpu": "32", "memory": "1536Mi", "pods": "32", "nvidia.com/gpu": "2", "rdma/hca_fast": "4"}
    status = kept["status"]
    assert status["capacity"] == status["allocatable"]
    assert status["capacity"].pop("ephemeral-storage") != "0" and status["capacity"] == amounts
    assert status["conditions"] == sent["status"]["conditions"] and len(status["conditions"]) == 5
    assert status["addresses"] == [{"type": "InternalIP", "address": "127.0.0.7"}]
    assert status["daemonEndpoints"]["kubeletEndpoint"]["Port"] == 10251
    assert status["nodeInfo"]["operatingSystem"] == "linux" and taints[0] in kept["spec"]["taints"]
    assert kept["metadata"]["labels"] == {
        "kubernetes.io/hostname": "pool.example",
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "alpha.service-controller.kubernetes.io/exclude-balancer": "true",
        "node.kubernetes.io/exclude-from-external-load-balancers": "true",
        "site": "test",
    }


def test_conditions_follow_the_schedd_and_the_collector(start, own_pool):
    pool = own_pool()
    patient, hasty = (start(pool, Capacity={"RefreshSeconds": 1}), start(pool, Node={"NotReadyAfterSeconds": 1}))

    def once(kind, status):
        return eventually(lambda: (found := conditions(patient)[kind])["status"] == status and found, (kind, status))

    ready = once("Ready", "True")
    eventually(lambda: conditions(patient)["Ready"]["lastHeartbeatTime"] > ready["lastHeartbeatTime"])
    assert conditions(patient)["Ready"]["lastTransitionTime"] == ready["lastTransitionTime"]
    assert conditions(patient)["OutOfDisk"]["reason"] == "SufficientDisk"

    pool.stop_schedd()
    assert once("Ready", "False")["lastTransitionTime"] > ready["lastTransitionTime"]
    assert patient.call("GET", "/readyz")[0] == 503 and patient.ping()["resources"]["cpu"] == "32"
    eventually(lambda: hasty.call("GET", "/status", [])[0] == 503)
    pool.start_schedd()
    eventually(lambda: hasty.call("GET", "/status", [])[0] == patient.call("GET", "/readyz")[0] == 200)

    once("NetworkUnavailable", "False")
    pool.tool("condor_off", "-fast", "-collector", check=True)
    assert once("NetworkUnavailable", "True")["reason"] == "CollectorUnreachable"
    assert patient.ping() == {"status": "ok"}
