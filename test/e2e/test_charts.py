"""The charts, installed by real helm on a real API server. No kubelet runs, so the tests start the pod's programs."""

import base64
import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from condor import TOKENS
from direct_node import control_plane
from kube import ApiServer
from plugin import CHECKOUT, DAEMON
from waiting import eventually, unused_port

# Runs a command with the directory $0 as /run, as the same user.
WITH_OWN_RUN = f'mount --bind "$0" /run; exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"'


class Release:
    """The Deployment that a chart makes in the namespace `interlink`, which has the pool's token."""

    def __init__(self, cluster, pool, chart, *options):
        self.cluster = cluster
        self.kubectl("create", "secret", "generic", "htcondor", f"--from-literal=token={pool.token()}")
        # It returns only when the hooks have run.
        self.installation = ThreadPoolExecutor(1).submit(self.helm, "install", "release", chart, *options)
        eventually(lambda: self.installation.done() or "release-approve" in self.kubectl("get", "jobs"), "helm")
        if self.installation.done():
            self.installation.result()
        (deployment,) = self.get("deployments")["items"]
        self.spec = deployment["spec"]["template"]["spec"]
        self.containers = {each["name"]: each for each in self.spec["containers"]}

    def helm(self, *words):
        command = ["helm", "--namespace=interlink", *words]
        done = subprocess.run(command, env=self.cluster.env, text=True, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr

    def kubectl(self, *words):
        return self.cluster.kubectl("--namespace=interlink", *words)

    def get(self, reference):
        return self.cluster.get(reference, "--namespace=interlink")

    def run_approval_hook(self, directory):
        """As a kubelet would, and only then does helm end."""
        selector = "--selector=job-name=release-approve"
        (pod,) = eventually(lambda: self.cluster.get("pods", "--namespace=interlink", selector)["items"], "the hook")
        token = self.kubectl("create", "token", pod["spec"]["serviceAccountName"]).strip()
        env = {"KUBECONFIG": self.cluster.write_kubeconfig(directory / "hook", {"token": token})}
        subprocess.run([DAEMON, *pod["spec"]["containers"][0]["args"]], env=env, check=True)
        assert ":approve" not in self.kubectl("get", "clusterrolebindings")
        path = f"/api/v1/namespaces/interlink/pods/{pod['metadata']['name']}/status"
        self.cluster.ask("PATCH", path, {"status": {"phase": "Succeeded"}})
        self.installation.result()

    def volume_at(self, container, path):
        """The volume that holds a path of the container, and the path within it."""
        (mount,) = (each for each in self.containers[container]["volumeMounts"] if path.startswith(each["mountPath"]))
        (volume,) = (each for each in self.spec["volumes"] if each["name"] == mount["name"])
        return volume, mount.get("subPath") or os.path.relpath(path, mount["mountPath"])

    def file_at(self, container, path):
        volume, name = self.volume_at(container, path)
        if "configMap" in volume:
            return self.get(f"configmap/{volume['configMap']['name']}")["data"][name]
        (key,) = (item["key"] for item in volume["secret"]["items"] if item["path"] == name)
        return base64.b64decode(self.get(f"secret/{volume['secret']['secretName']}")["data"][key]).decode()

    def daemon_options(self, container, directory):
        """For `start`: the container's own flags, secrets and config, but for the data directory and the port."""
        flags = dict(word.split("=") for word in self.containers[container]["args"])
        config = yaml.safe_load(self.file_at(container, flags.pop("--config")))
        claim = self.volume_at(container, config.pop("DataRootFolder"))[0]["persistentVolumeClaim"]["claimName"]
        assert self.get(f"persistentvolumeclaim/{claim}") and config.pop("SidecarPort") == 8000
        account = "/run/secrets/kubernetes.io/serviceaccount"
        files = {
            flags["--token-file"]: self.file_at(container, flags["--token-file"]),
            f"{account}/token": self.kubectl("create", "token", self.spec["serviceAccountName"]),
            f"{account}/ca.crt": (self.cluster.directory / "tls/apiserver.crt").read_text(),
        }
        for path, content in files.items():
            (file := directory / os.path.relpath(path, "/run")).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content)
        return config | {
            "flags": [f"{flag}={value}" for flag, value in flags.items()],
            "wrapper": ["unshare", "--map-root-user", "--mount", "sh", "-ec", WITH_OWN_RUN, directory],
            "env": {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.cluster.port)},
        }


@pytest.fixture
def cluster(tmp_path):
    with contextlib.closing(control_plane(tmp_path / "cluster")) as started:
        started.kubectl("create", "namespace", "interlink")
        yield started


def run_the_sample_job(cluster):
    cluster.kubectl("apply", "--filename", CHECKOUT / "conf/hello-job.yaml")
    eventually(lambda: cluster.get("job/hello")["status"].get("succeeded"), "the Job", 180)
    assert "an HTCondor job" in cluster.kubectl("logs", "job/hello")


def test_our_chart_makes_a_restricted_pod_whose_daemon_is_a_node(cluster, own_pool, start, tmp_path):
    pool = own_pool(TOKENS)
    cluster.kubectl("label", "namespace/interlink", "pod-security.kubernetes.io/enforce=restricted")
    values = [f"htcondor.collector={pool.collector}", f"htcondor.schedd={pool.schedd}", "config.Node.Labels.a=b"]
    values += ["link.ingress.enabled=true", "link.ingress.host=localhost"]
    release = Release(cluster, pool, CHECKOUT / "conf/chart", *(f"--set={each}" for each in values))

    def daemon_pods():
        return cluster.get("pods", "--namespace=interlink", "--selector=!job-name")["items"]

    (pod,) = eventually(daemon_pods, "the pod to be admitted")
    service, ingress = release.get("service/release")["spec"], release.get("ingress/release")["spec"]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert ingress["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"]["name"] == service["ports"][0]["name"]

    options = release.daemon_options("daemon", tmp_path / "run")
    ports = {each["name"]: each["containerPort"] for each in release.containers["daemon"]["ports"]}
    assert (options["Link"]["Port"], options["Node"]["KubeletPort"]) == (
        ports[service["ports"][0]["targetPort"]],
        ports["kubelet"],
    )
    assert options["Link"]["URL"] == "wss://localhost"
    options["Link"] = {"Address": "127.0.0.1", "Port": unused_port()}
    options["Node"] |= {"InternalIP": "127.0.0.1", "KubeletPort": unused_port()}
    start(pool, **options)
    release.run_approval_hook(tmp_path)
    assert "htcondor:approve" not in release.kubectl("get", "clusterroles")
    run_the_sample_job(cluster)
    assert cluster.get("node/htcondor")["metadata"]["labels"]["a"] == "b"
    assert "nodeName" not in daemon_pods()[0]["spec"], "the daemon's own pod must not go to the pool"

    release.helm("upgrade", "release", CHECKOUT / "conf/chart", "--set=link.enabled=false", "--no-hooks")
    assert not release.get("services,ingresses")["items"]
    release.helm("uninstall", "release", "--no-hooks")
    assert release.get("persistentvolumeclaim/release")


def test_a_range_adds_an_agent_for_each_real_node_and_the_rights_of_both_sides(cluster):

    def helm(*words):
        command = ["helm", "--namespace=interlink", *words]
        return subprocess.run(command, env=cluster.env, text=True, capture_output=True, timeout=120)

    def may(user, verb, resource, group="", **more):
        attributes = {"verb": verb, "resource": resource, "group": group, **more}
        spec = {"user": f"system:serviceaccount:{user}", "resourceAttributes": attributes}
        review = cluster.ask("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def add_node(name, labels):
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux", **labels}}
        spec = {"taints": [{"key": "dedicated", "effect": "NoExecute"}]}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}
        cluster.create(node)

    chart = CHECKOUT / "conf/chart"
    assert "link.enabled" in helm("template", chart, "--set=network.podCIDR=10.250.0.0/16,link.enabled=false").stderr
    assert "network.podCIDR" in helm("template", chart, "--set=config.Network.PodCIDR=10.250.0.0/16").stderr

    add_node("htcondor", {})
    add_node("other-pool", {"virtual-node.interlink/type": "virtual-kubelet"})
    add_node("other-provider", {"type": "virtual-kubelet"})
    add_node("worker", {})
    cluster.kubectl("label", "namespace/interlink", "pod-security.kubernetes.io/enforce=restricted")
    values = "network.podCIDR=10.250.0.0/16,network.clusterDomain=site.test,network.agent.namespace=kube-system"
    installed = helm("install", "release", chart, "--no-hooks", f"--set={values},config.Network.Default=own")
    assert installed.returncode == 0, installed.stderr

    config = yaml.safe_load(cluster.get("configmap/release", "--namespace=interlink")["data"]["SidecarConfig.yaml"])
    assert config["Network"] == {"Default": "own", "PodCIDR": "10.250.0.0/16", "ClusterDomain": "site.test"}
    (pod,) = eventually(lambda: cluster.get("pods", "--namespace=kube-system")["items"], "the agent's pod")
    affinity = pod["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchFields"][0]["values"] == ["worker"]
    (container,) = pod["spec"]["containers"]
    assert container["args"] == ["network-agent", "--pool-node=htcondor"] and pod["spec"]["hostNetwork"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["NET_ADMIN"]}
    selector = cluster.get("service/release", "--namespace=interlink")["spec"]["selector"]
    assert not selector.items() <= pod["metadata"]["labels"].items()

    agent, daemon = f"kube-system:{pod['spec']['serviceAccountName']}", "interlink:release"
    attach = {"verb": "create", "resource": "nodes", "subresource": "pod-network"}
    assert may(agent, **attach, name="htcondor") and may(agent, "watch", "nodes")
    assert not (may(agent, **attach, name="other-pool") or may(agent, "create", "nodes") or may(agent, "list", "pods"))
    watched = [("namespaces", ""), ("nodes", ""), ("endpointslices", "discovery.k8s.io")]
    watched += [("networkpolicies", "networking.k8s.io"), ("servicecidrs", "networking.k8s.io")]
    assert all(may(daemon, verb, *each) for verb in ("list", "watch") for each in watched)

    assert helm("upgrade", "release", chart, "--reset-values", "--no-hooks").returncode == 0
    assert not cluster.get("daemonsets", "--all-namespaces")["items"]
    eventually(lambda: not any(may(daemon, "list", *each) for each in watched), "the daemon's rights to go")

    # No kubelet runs the hook here, and its rights do not outlast helm's wait.
    assert "release-approve" in helm("upgrade", "release", chart, "--timeout=2s").stderr
    assert ":approve" not in cluster.kubectl("get", "clusterrolebindings")


def test_the_kustomization_is_accepted(tmp_path):
    with contextlib.closing(ApiServer(tmp_path)) as cluster:
        cluster.kubectl("apply", "--kustomize", CHECKOUT / "conf/node")
        assert cluster.get("deployment/htcondor-node", "--namespace=interlink")


@pytest.mark.skipif(
    not (os.environ.get("INTERLINK_CHART") and os.environ.get("INTERLINK_BIN")),
    reason="INTERLINK_CHART and INTERLINK_BIN are not set",
)
def test_interlinks_chart_runs_a_job_with_our_values(cluster, own_pool, start, tmp_path):
    pool, ours = own_pool(TOKENS), CHECKOUT / "conf/interlink-chart"
    cluster.kubectl("apply", "--namespace=interlink", "--filename", ours / "volume.yaml")
    flags = [
        f"--set=plugin.args[1]=--collector-host={pool.collector}",
        f"--set=plugin.args[2]=--schedd-host={pool.schedd}",
    ]
    release = Release(cluster, pool, os.environ["INTERLINK_CHART"], "--values", ours / "values.yaml", *flags)
    plugin = start(pool, **release.daemon_options("plugin", tmp_path / "run"))
    assert 65532 in plugin.config["SidecarUsers"], "interLink's image runs as that user"

    port = str(unused_port())

    def config_of(container, **changes):
        config = yaml.safe_load(release.file_at(container, "/etc/interlink/InterLinkConfig.yaml"))
        assert config.get("SidecarPort", "8000") == "8000" and config["InterlinkPort"] == "3000"
        (tmp_path / container).write_text(json.dumps(config | {"InterlinkPort": port, **changes}))
        return str(tmp_path / container)

    programs = Path(os.environ["INTERLINK_BIN"])
    server = config_of("interlink", SidecarPort=str(plugin.port))
    cluster.launch(programs / "interlink", env={"INTERLINKCONFIGPATH": server})
    token = release.kubectl("create", "token", release.spec["serviceAccountName"]).strip()
    variables = {
        "CONFIGPATH": config_of("vk"),
        "KUBECONFIG": cluster.write_kubeconfig(tmp_path / "account", {"token": token}),
        "NODENAME": "htcondor",
        "POD_IP": "127.0.0.1",
        "KUBELET_URL": "127.0.0.1",
        "KUBELET_PORT": str(unused_port()),
    }
    cluster.launch(programs / "virtual-kubelet", env=variables)
    run_the_sample_job(cluster)
