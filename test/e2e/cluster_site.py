"""The site of sites.py, whose pool is a node of a cluster and part of its network.

    access-point  exec1  exec2 --- router --- 192.0.2.0/24 --- node1: the API server, and the pods dns and near
                                     |                     +-- node2: the pod far
                                  storage

The execute machines are behind the router's NAT. The cluster can call only the access point.
"""

import contextlib

from direct_node import DirectNode, control_plane
from images import BUSYBOX
from plugin import CHECKOUT, DAEMON
from sites import ACCESS_POINT, Site, idle_container
from waiting import eventually
from worker_node import POOL_RANGE, WorkerNode, endpoint_slice, install_agent_account, slices_of

NODE1, NODE2, NAT = "192.0.2.1", "192.0.2.2", "192.0.2.254"
POD_RANGES = {NODE1: "10.244.1.0/24", NODE2: "10.244.2.0/24"}
LINK_PORT = 8443
# An image for the programs of this machine's /usr, which a pod mounts.
SYSTEM = "system"
ROUTER_RULES = f"""
table ip router {{
  chain nat {{
    type nat hook postrouting priority srcnat
    oifname "cluster" ip saddr != {ACCESS_POINT} masquerade
  }}
  chain inward {{
    type filter hook forward priority filter
    iifname "cluster" ip daddr != {ACCESS_POINT} ct state != {{ established, related }} drop
  }}
}}
"""


def load_rules(network, rules):
    network.configure(f"nft --file - <<'END'\n{rules}\nEND")


@contextlib.contextmanager
def resetting(network, match):
    """Resets the TCP connections, old and new, whose incoming packets fit that match of nftables."""
    chain = f"type filter hook input priority filter; meta l4proto tcp {match} reject with tcp reset;"
    load_rules(network, f"table ip cut {{ chain input {{ {chain} }}; }}")
    try:
        yield
    finally:
        network.configure("nft delete table ip cut")


def system_image(directory):
    for name in ("dev", "etc", "proc", "sys", "tmp", "usr"):
        (directory / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (directory / name).symlink_to(f"usr/{name}")
    return directory


class ClusterSite(Site):
    """`pool` is the daemon's `DirectNode`, `nodes` has each `WorkerNode`, and `near` and `far` are their pods."""

    def __init__(self, image, directory, **config):
        (share := directory / "share").mkdir(parents=True)
        super().__init__(image, ("exec1", "exec2"), [directory])
        try:
            self._add_cluster_networks()
            self._start_cluster(directory / "cluster", share)
            images = {BUSYBOX: str(image), SYSTEM: str(system_image(directory / SYSTEM))}
            self._join(ImageOverrides=images, Policy={"HostPaths": [str(share), "/usr"]}, **config)
        except BaseException:
            self.close()
            raise

    def _add_cluster_networks(self):
        router = self.networks["router"]
        router.configure(f"ip link add cluster up type bridge; ip address add {NAT}/24 dev cluster")
        # Where the kernel has br_netfilter, what the nodes send each other would pass the router's rules.
        router.configure("f=/proc/sys/net/bridge/bridge-nf-call-iptables; [ ! -e $f ] || echo 0 >$f")
        load_rules(router, ROUTER_RULES)
        for name, address, other in (("node1", NODE1, NODE2), ("node2", NODE2, NODE1)):
            network = self.networks[name] = self.namespaces.create()
            router.cable(name, network, "eth0")
            router.configure(f"ip link set {name} master cluster")
            network.configure(f"""
                ip address add {address}/24 dev eth0
                ip route add default via {NAT}
                ip route add {POD_RANGES[other]} via {other}
                echo 1 >/proc/sys/net/ipv4/ip_forward
            """)

    def _start_cluster(self, directory, share):
        place = {"network": self.networks["node1"], "address": NODE1}
        self.cluster = self.closing(control_plane(directory, more_controllers=["endpointslice-controller"], **place))
        self.nodes = {
            name: self.closing(WorkerNode(self.cluster, name, self.networks[name], address, POD_RANGES[address]))
            for name, address in (("node1", NODE1), ("node2", NODE2))
        }
        self.pool = DirectNode(self.cluster, share, f"network.podCIDR={POOL_RANGE}")
        name = self.pool.name
        chart = ["helm", "template", "node", CHECKOUT / "conf/chart", f"--namespace={name}", f"--set=nodeName={name}"]
        self.agent_account = install_agent_account(self.cluster, [*chart, f"--set=network.podCIDR={POOL_RANGE}"])
        for node in self.nodes.values():
            node.start_proxy()
        eventually(lambda: self.cluster.call("GET", f"{self.pool.path}/serviceaccounts/default")[0] == 200)
        first, second = self.nodes.values()
        first.start_dns(first.add_pod(name, "dns"))
        self.near, self.far = first.add_pod(name, "near"), second.add_pod(name, "far")

    def _join(self, **config):
        sections = {
            "Node": {"InternalIP": ACCESS_POINT},
            "Link": {"Address": ACCESS_POINT, "Port": LINK_PORT},
            "Network": {"PodCIDR": POOL_RANGE},
        }
        self.pool.plugin = self.start_daemon(**self.pool.configured(**sections, **config))
        self.pool.await_registration()
        self.start_agents(*self.nodes)

    def start_agents(self, *names):
        for name in names:
            self.nodes[name].start_agent(DAEMON.resolve(), self.agent_account, by_plugin=name == "node2")
        eventually(lambda: self.plugin.get("/network").get("nodesWithoutAgent") == [], "the agents to attach")

    def bind(self, machine, app, *containers, name=None, **spec):
        """A `direct_node.BoundPod` on that machine, with the label app=APP."""
        metadata = {"labels": {"app": app}, "annotations": {"htcondor-job.vk.io/flavor": machine}}
        return self.pool.create(*containers, name=name, metadata=metadata, **spec)

    def bind_idle(self, machine, app, main=None, **spec):
        """A pod whose container only sleeps. `main` has more fields. See `enter`."""
        sleeper = idle_container(**(main or {}))
        pod = self.bind(machine, app, sleeper, **spec)
        pod.word = sleeper["command"][-1]
        return pod

    def enter(self, *idle_pods):
        """Waits until they run, and gives each a `network` and an `address`, as a `ClusterPod` has."""
        for pod in idle_pods:
            pod.network = self.network_of(pod)
            pod.address = pod.read()["status"]["podIP"]
        return idle_pods

    def add_service(self, name, port, app=None, endpoints=(), **spec):
        """From TCP and UDP port 80 to `port` of the pods of `app`, or of those addresses. Returns its cluster IP."""
        kinds = [{"name": each.lower(), "protocol": each} for each in ("TCP", "UDP")]
        spec["ports"] = [{**each, "port": 80, "targetPort": port} for each in kinds]
        spec["selector"] = app and {"app": app}
        made = self.cluster.ask("POST", f"{self.pool.path}/services", {"metadata": {"name": name}, "spec": spec})
        if endpoints:
            ports = [{**each, "port": port} for each in kinds]
            self.cluster.ask("POST", slices_of(self.pool.name), endpoint_slice(name, name, endpoints, ports))
        return made["spec"]["clusterIP"]

    def add_policy(self, app, **rules):
        """Isolates the pods of `app` in the directions that `rules` has: ingress, egress or both."""
        spec = {"podSelector": {"matchLabels": {"app": app}}, "policyTypes": [*map(str.title, rules)], **rules}
        policies = f"/apis/networking.k8s.io/v1/namespaces/{self.pool.name}/networkpolicies"
        self.cluster.ask("POST", policies, {"metadata": {"name": app}, "spec": spec})

    def count(self, metric, **label):
        """The value of interlink_network_METRIC."""
        labels = "".join(f'{{{name}="{value}"}}' for name, value in label.items())
        return self.plugin.metric(f"interlink_network_{metric}{labels}")
