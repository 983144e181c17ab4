"""The whole chain: kubectl, Kubernetes, interLink's Virtual Kubelet and API server, the daemon, HTCondor, Apptainer.

INTERLINK_BIN names a directory with the programs `interlink` and `virtual-kubelet`. They get the configuration and the
service account of conf/kubernetes.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from condor import Pool
from images import BUSYBOX, runtime
from kube import ApiServer
from plugin import Plugin
from specs import await_file, shell
from virtual_node import VirtualNode
from waiting import eventually, unused_port

pytestmark = pytest.mark.skipif(not os.environ.get("INTERLINK_BIN"), reason="INTERLINK_BIN is not set")

PATIENCE = 180  # interLink asks for a pod's status every 5 s, and pings every 30 s


def start_interlink(cluster, node, plugin):
    programs, port = Path(os.environ["INTERLINK_BIN"]), str(unused_port())

    def config(file, **changes):
        (cluster.directory / file).write_text(yaml.safe_dump(node.config(file) | {"InterlinkPort": port, **changes}))
        return str(cluster.directory / file)

    account = json.loads(cluster.kubeconfig.read_text())
    token = cluster.kubectl("create", "token", node.template["spec"]["serviceAccountName"], "--namespace=interlink")
    account["users"][0]["user"]["token"] = token.strip()
    (cluster.directory / "account").write_text(json.dumps(account))

    server = {"INTERLINKCONFIGPATH": config("InterLinkConfig.yaml", SidecarPort=str(plugin.port))}
    cluster.launch(programs / "interlink", env=server)
    kubelet = node.variables("virtual-kubelet") | {
        "CONFIGPATH": config("VirtualKubeletConfig.yaml"),
        "KUBECONFIG": str(cluster.directory / "account"),
        "POD_IP": "127.0.0.1",
        "KUBELET_URL": "127.0.0.1",
        "KUBELET_PORT": str(unused_port()),
    }
    cluster.launch(programs / "virtual-kubelet", env=kubelet)


class Chain:
    def __init__(self, cluster, pool, share):
        self.cluster, self.pool, self.share = cluster, pool, share

    def spec(self, *containers, **more):
        mounts = {"volumeMounts": [{"name": "share", "mountPath": "/share"}]}
        return {
            "containers": [each | mounts for each in containers],
            "volumes": [{"name": "share", "hostPath": {"path": str(self.share)}}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 3,
            "nodeSelector": {"kubernetes.io/hostname": "htcondor"},
            "tolerations": [{"key": "virtual-node.interlink/no-schedule", "operator": "Exists"}],
            **more,
        }

    def pod(self, name, *containers, **more):
        spec = self.spec(*containers, **more)
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def job(self, name, container):
        spec = {"backoffLimit": 0, "template": {"spec": self.spec(container)}}
        self.cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})

    def status(self, reference, holds):
        """The object's status, once it satisfies `holds`."""
        seen = []

        def look():
            seen[:] = [json.loads(self.cluster.run("get", reference, "--output=json").stdout or "{}").get("status")]
            return seen[0] and holds(seen[0])

        try:
            eventually(look, reference, PATIENCE)
        except AssertionError as late:
            raise AssertionError(f"{late}; last seen: {seen}") from None
        return seen[0]

    def logs(self, *words):
        return self.cluster.run("logs", *words).stdout

    def jobs(self, name):
        return self.pool.ads("condor_q", f'InterlinkPodName == "{name}"')


def has(condition):
    return lambda status: any(c["type"] == condition and c["status"] == "True" for c in status.get("conditions", []))


def ended(status):
    return status["phase"] in ("Succeeded", "Failed")


def exit_code(container):
    return container["state"]["terminated"]["exitCode"]


@pytest.fixture(scope="module", params=["local", "remote"])
def chain(request, tmp_path_factory, busybox):
    directory, share = tmp_path_factory.mktemp("chain"), tmp_path_factory.mktemp("share")
    with contextlib.closing(Pool()) as pool, contextlib.closing(ApiServer(directory / "cluster")) as cluster:
        cluster.start_controllers("*")
        cluster.launch("kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
        config = {
            "SingularityPath": runtime(),
            "ImageOverrides": {BUSYBOX: str(busybox)},
            "Capacity": {"RefreshSeconds": 2},
            "Probes": {"ReportWaitingUntilReady": True},
            "Policy": {"HostPaths": [str(share)]},
        }
        plugin = Plugin(directory / "daemon", pool, config, pool.remote_flags() if request.param == "remote" else [])
        try:
            start_interlink(cluster, VirtualNode(cluster), plugin.start())
            whole = Chain(cluster, pool, share)
            whole.status("node/htcondor", lambda node: has("Ready")(node) and node["capacity"]["cpu"] == "32")
            yield whole
            assert "forbidden" not in (cluster.directory / "virtual-kubelet.log").read_text()
        finally:
            plugin.stop()


def test_a_job_succeeds_with_its_secret(chain):
    chain.cluster.kubectl("create", "secret", "generic", "word", "--from-literal=WORD=hello")
    chain.job("succeeds", shell("echo $WORD", envFrom=[{"secretRef": {"name": "word"}}]))
    assert chain.status("job/succeeds", has("Complete"))["succeeded"] == 1
    assert chain.logs("job/succeeds") == "hello\n"


def test_a_job_fails_with_its_exit_code(chain):
    chain.job("fails", shell("echo oops >&2; exit 42"))
    chain.status("job/fails", has("Failed"))
    (pod,) = chain.cluster.get("pods", "--selector=job-name=fails")["items"]
    assert (pod["status"]["phase"], exit_code(pod["status"]["containerStatuses"][0])) == ("Failed", 42)
    assert chain.logs("job/fails") == "oops\n"


def test_a_failed_init_container_fails_the_pod_before_the_rest_starts(chain):
    chain.pod("init", shell("touch /share/ran"), initContainers=[shell("echo no; exit 7", "prepare")])
    status = chain.status("pod/init", ended)
    assert (status["phase"], exit_code(status["initContainerStatuses"][0])) == ("Failed", 7)
    assert chain.logs("init", "--container=prepare") == "no\n" and not (chain.share / "ran").exists()


def test_a_native_sidecar_serves_the_pod_and_ends_with_it(chain):
    address = f"127.0.0.1:{unused_port()}"
    serve = f"echo served >/tmp/page; echo listening; exec httpd -f -p {address} -h /tmp"
    fetch = f"until wget -qO- http://{address}/page 2>/dev/null; do sleep 0.2; done; {await_file('finish')}"
    chain.pod("sidecar", shell(fetch), initContainers=[shell(serve, "server", restartPolicy="Always")])
    chain.status("pod/sidecar", lambda status: status["phase"] == "Running")
    (chain.share / "finish").touch()
    assert chain.status("pod/sidecar", ended)["phase"] == "Succeeded"
    assert (chain.logs("sidecar"), chain.logs("sidecar", "--container=server")) == ("served\n", "listening\n")


def test_a_startup_probe_holds_ready_back(chain):
    probe = {"exec": {"command": ["test", "-e", "/share/warm"]}, "periodSeconds": 1, "failureThreshold": 600}
    chain.pod("slow", shell("echo warming; exec sleep 600", startupProbe=probe))
    held = chain.status("pod/slow", lambda status: "NotYetReady" in json.dumps(status.get("containerStatuses")))
    assert not has("Ready")(held)
    eventually(lambda: chain.logs("slow") == "warming\n", "the container's first line")
    assert not has("Ready")(chain.cluster.get("pod/slow")["status"])
    (chain.share / "warm").touch()
    assert chain.status("pod/slow", has("Ready"))["containerStatuses"][0]["restartCount"] == 0


def test_logs_are_followed_until_the_container_ends(chain):
    chain.pod("talks", shell(f"echo one; {await_file('more')}; echo two; {await_file('last')}; echo three"))
    chain.status("pod/talks", lambda status: status["phase"] == "Running")
    command = ["timeout", str(PATIENCE), "kubectl", "logs", "--follow", "talks"]
    with subprocess.Popen(command, env=chain.cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "one\n"
        (chain.share / "more").touch()
        assert follower.stdout.readline() == "two\n"
        (chain.share / "last").touch()
        assert follower.stdout.read() == "three\n"
    assert follower.returncode == 0


def test_a_delete_stops_the_container_and_removes_the_job(chain):
    chain.pod("doomed", shell(f"trap 'touch /share/stopped; exit' TERM; {await_file('never')}"))
    chain.status("pod/doomed", lambda status: status["phase"] == "Running")
    assert len(chain.jobs("doomed")) == 1
    chain.cluster.kubectl("delete", "pod/doomed")
    eventually(lambda: not chain.jobs("doomed"), "the job to leave the queue")
    assert (chain.share / "stopped").exists()


def test_the_nodes_capacity_follows_the_pool(chain):
    def offers(cpu, memory):
        chain.status(
            "node/htcondor", lambda node: (node["capacity"]["cpu"], node["capacity"]["memory"]) == (cpu, memory)
        )

    offers("32", "32Gi")
    another = "executable = /bin/sleep\narguments = 600\nrequest_cpus = 12\nrequest_memory = 8192\nqueue\n"
    job = chain.pool.tool("condor_submit", "-terse", "-", stdin=another, check=True).split()[0]
    offers("20", "24Gi")
    chain.pool.tool("condor_rm", job, check=True)
    offers("32", "32Gi")
