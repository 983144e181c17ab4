"""What only a node does with a container's cgroup: sessions, usage and resizes."""

import contextlib
import json

from direct_node import DirectNode, call_port
from images import BUSYBOX
from job_cgroups import HTCONDOR_25, cgroup_of
from kube import ApiServer
from link_client import link_section
from processes import with_word
from root_pool import PLAIN, open_directory, start_daemon
from specs import await_file, shell
from waiting import eventually

MIB = 1 << 20


def resources(memory, cpu):
    return {"limits": {"memory": memory, "cpu": cpu}, "requests": {"memory": memory, "cpu": cpu}}


def usage_of(node):
    pods = json.loads(call_port(node, "/stats/summary", node.cluster.token)[1])["pods"]
    return next((each for pod in pods for each in pod["containers"] if "memory" in each), None)


@contextlib.contextmanager
def running_node(pool, busybox, share):
    """With an API server alone, so the test does the part of the scheduler and the controllers."""
    with contextlib.closing(ApiServer(open_directory())) as cluster:
        node = DirectNode(cluster, share)
        node.put("serviceaccounts", "default")
        node.put("configmaps", "kube-root-ca.crt", data={"ca.crt": ""})
        settings = node.configured(Link=link_section(), ImageOverrides={BUSYBOX: str(busybox)}, QueuePollSeconds=5)
        node.plugin = start_daemon(pool, PLAIN, **settings)
        try:
            yield node.await_registration()
        finally:
            node.remove_jobs()
            node.plugin.stop()
            print(node.plugin.log()[-3000:])


def test_a_session_usage_and_a_resize_are_those_of_the_containers_cgroup(plugin, pool, busybox, job_cgroups, share):
    job_cgroups.layout = HTCONDOR_25
    with running_node(pool, busybox, share) as node:
        # A file in memory that no process maps, which only a cgroup can attribute to its writer.
        script = f"head -c {20 * MIB} /dev/zero >/dev/shm/f; touch /share/up; {await_file('go')}; "
        script += f"head -c {40 * MIB} /dev/zero >/dev/shm/g; sleep 600"
        main = shell(script, args=[str(share)], resources=resources("200Mi", "900m"))
        other = shell("sleep 600", "other", resources=resources("100Mi", "100m"))
        pod = node.create(main, other, nodeName=node.name)
        eventually((share / "up").exists, "the container")
        limited = cgroup_of(with_word(str(share))[0]).parent

        usage = eventually(lambda: (found := usage_of(node)) and found["name"] == "main" and found, "usage")
        assert 20 * MIB < usage["memory"]["workingSetBytes"] < 40 * MIB
        spent = int((limited / "cpu.stat").read_text().split()[1]) * 1000
        assert 0 < usage["cpu"]["usageCoreNanoSeconds"] <= spent

        patch = {"spec": {"containers": [{"name": "main", "resources": resources("48Mi", "500m")}]}}
        node.cluster.ask("PATCH", f"{pod.path}/resize", patch)
        eventually(lambda: (limited / "memory.max").read_text() == f"{48 * MIB}\n", "the resize")
        assert (limited / "cpu.max").read_text() == "50000 100000\n"
        look = ["cat", "/proc/self/cgroup", "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/cpu.max"]
        assert node.kubectl("exec", pod.name, "-c", "main", "--", *look) == f"0::/\n{48 * MIB}\n50000 100000\n"

        (share / "go").touch()
        status = pod.when(lambda status: "terminated" in status["containerStatuses"][0]["state"])
        killed, spared = (each["state"] for each in status["containerStatuses"])
        assert (killed["terminated"]["reason"], "running" in spared) == ("OOMKilled", True)
