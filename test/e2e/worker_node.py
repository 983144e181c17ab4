"""A node of a real control plane in a network namespace: kube-proxy, CoreDNS and the network agent, but no kubelet."""

import contextlib
import datetime
import http.client
import ipaddress
import json
import os
import subprocess
import threading
from pathlib import Path

POOL_RANGE, CLUSTER_RANGE, CLUSTER_DNS = "10.250.0.0/16", "10.244.0.0/16", "10.96.0.10"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
LEASE_PERIOD = 10
READY = [{"type": "Ready", "status": "True"}]
# It forwards nothing, so an answer about another name cannot have come from it.
COREFILE = """
.:53 {{
  bind {address}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig {kubeconfig}
  }}
}}
"""


def can_use_tun():
    return os.access("/dev/net/tun", os.R_OK | os.W_OK)


def install_agent_account(cluster, chart):
    """With the rights that the command `chart` gives it. Returns the account's path in the API."""
    documents = subprocess.check_output([*chart, "-s=templates/agent.yaml"], text=True).split("\n---\n")
    rights = "\n---\n".join(each for each in documents if "kind: DaemonSet" not in each)
    template = '{{if eq .kind "ServiceAccount"}}{{.metadata.namespace}}/serviceaccounts/{{.metadata.name}}{{end}}'
    options = ["--validate=false", "--filename=-", f"--output=go-template={template}"]
    return "/api/v1/namespaces/" + cluster.kubectl("create", *options, stdin=rights)


def endpoint_slice(name, service, addresses, ports, **fields):
    """`fields` go into each endpoint."""
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": ports,
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}, **fields} for address in addresses],
    }


def slices_of(namespace):
    return f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"


def renewed_now():
    return {"renewTime": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}


class WorkerNode:
    """`network` is a `namespaces.Namespace` that has `address`. The scheduler sends the node no pods."""

    def __init__(self, cluster, name, network, address, pod_range=None):
        self.cluster, self.name, self.network, self.address = cluster, name, network, address
        self.agent, self.agent_log = None, cluster.directory / f"{name}-agent.log"
        self.free_addresses = ipaddress.ip_network(pod_range).hosts() if pod_range else None
        self.kubeconfig = self._write_kubeconfig("admin", cluster.token)
        status = {"addresses": [{"type": "InternalIP", "address": address}], "conditions": READY}
        node = {"metadata": {"name": name}, "spec": {"unschedulable": True, "podCIDR": pod_range}, "status": status}
        self.uid = cluster.ask("POST", "/api/v1/nodes", node)["metadata"]["uid"]
        # To the node controller, no renewal is later than a first Lease without a time.
        cluster.ask("POST", LEASES, {"metadata": {"name": name}, "spec": renewed_now()})
        self.has_closed = threading.Event()
        threading.Thread(target=self._renew_lease, daemon=True).start()

    def close(self):
        self.has_closed.set()

    def _renew_lease(self):
        while not self.has_closed.wait(LEASE_PERIOD):
            with contextlib.suppress(OSError, http.client.HTTPException):
                self.cluster.call("PATCH", f"{LEASES}/{self.name}", {"spec": renewed_now()})

    def _write_kubeconfig(self, user, token):
        path = self.cluster.directory / f"{self.name}-{user}.kubeconfig"
        return self.cluster.write_kubeconfig(path, {"token": token}, self.cluster.address)

    def start_proxy(self):
        # These settings are the whole machine's, and 0 leaves them alone.
        untouched = ["conntrack-max-per-core", "conntrack-tcp-timeout-established", "conntrack-tcp-timeout-close-wait"]
        self.cluster.launch(
            "kube-proxy",
            f"--kubeconfig={self.kubeconfig}",
            f"--hostname-override={self.name}",
            f"--cluster-cidr={CLUSTER_RANGE}",
            "--proxy-mode=nftables",
            *(f"--{flag}=0" for flag in (*untouched, "oom-score-adj")),
            network=self.network,
        )

    def start_dns(self, pod=None):
        """Behind the Service kube-dns, in a `ClusterPod` or else on the node's own network."""
        place = pod or self
        (self.cluster.directory / "Corefile").write_text(
            COREFILE.format(address=place.address, kubeconfig=self.kubeconfig)
        )
        self.cluster.launch("coredns", network=place.network)
        ports = [{"name": each.lower(), "port": 53, "protocol": each} for each in ("UDP", "TCP")]
        service = {"metadata": {"name": "kube-dns"}, "spec": {"clusterIP": CLUSTER_DNS, "ports": ports}}
        self.cluster.ask("POST", "/api/v1/namespaces/kube-system/services", service)
        endpoints = endpoint_slice("kube-dns", "kube-dns", [place.address], ports, nodeName=self.name)
        self.cluster.ask("POST", slices_of("kube-system"), endpoints)

    def token_of(self, account):
        """Bound to this node, as that of a pod on it is."""
        bond = {"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": self.uid}
        request = {"spec": {"boundObjectRef": bond, "expirationSeconds": 365 * 86400}}
        return self.cluster.ask("POST", f"{account}/token", request)["status"]["token"]

    def start_agent(self, program, account, by_plugin=False):
        """`by_plugin` has its token come from an exec plugin."""
        assert can_use_tun(), "the agent needs /dev/net/tun, which ./dev provides when root starts it"
        token = self.token_of(account)
        kubeconfig = self._write_kubeconfig("agent", token)
        if by_plugin:
            version = "client.authentication.k8s.io/v1"
            printed = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
            user = {"exec": {"apiVersion": version, "command": "echo", "args": [printed], "interactiveMode": "Never"}}
            self.cluster.write_kubeconfig(Path(kubeconfig), user, self.cluster.address)
        flags = ["network-agent", f"--kubeconfig={kubeconfig}", f"--node-name={self.name}"]
        self.agent = self.cluster.launch(program, *flags, network=self.network, log=self.agent_log)

    def kill_agent(self):
        self.agent.kill()
        self.agent.wait()

    def add_pod(self, namespace, name):
        """A `ClusterPod` with the label app=NAME, routed to as a CNI would."""
        pod = ClusterPod(self.network.namespaces.create(), str(next(self.free_addresses)))
        self.network.cable(name, pod.network, "eth0")
        self.network.configure(f"ip address add {self.address} peer {pod.address} dev {name}")
        pod.network.configure(f"""
            ip address add {pod.address} peer {self.address} dev eth0
            ip route add default via {self.address}
        """)
        pods = f"/api/v1/namespaces/{namespace}/pods"
        spec = {"nodeName": self.name, "containers": [{"name": "main", "image": "none"}]}
        self.cluster.ask("POST", pods, {"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
        status = {"phase": "Running", "podIP": pod.address, "podIPs": [{"ip": pod.address}], "conditions": READY}
        self.cluster.ask("PATCH", f"{pods}/{name}/status", {"status": status})
        return pod


class ClusterPod:
    """A Pod object and a network namespace. Only what a test starts runs in it."""

    def __init__(self, network, address):
        self.network, self.address = network, address
