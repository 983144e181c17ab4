"""./dev run --kubernetes: a control plane, which the daemon joins as a node with a pool of its own.

The API server, the cluster's DNS and a network agent run on the node `control`, which is a network namespace. The
daemon and the pool stay on this machine's network, so that images can be pulled. Three ports are relayed between the
two loopbacks: the API server's, the kubelet's and the link's.
"""

import argparse
import contextlib
import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent / "e2e"))

from kube import ApiServer
from namespaces import Namespaces
from waiting import eventually, unused_port
from worker_node import POOL_RANGE, WorkerNode, can_use_tun, install_agent_account

VARIABLES = Path("build/sample.env")
CHART = ["helm", "template", "htcondor-node", "conf/chart", "--namespace=kube-system"]
CHART += [f"--set=network.podCIDR={POOL_RANGE}"]
CONTROL_ADDRESS = "192.0.2.1"


def say(text):
    print(f"dev: {text}", file=sys.stderr, flush=True)


def make_account(cluster, directory):
    """A kubeconfig with the rights that the chart gives the daemon."""
    render = [*CHART, "--set=nodeCertificate=false", "-s=templates/access.yaml"]
    cluster.kubectl("create", "--filename=-", stdin=subprocess.check_output(render, text=True))
    token = cluster.kubectl("create", "token", "htcondor-node", "--namespace=kube-system", "--duration=8760h")
    return cluster.write_kubeconfig(directory / "node.kubeconfig", {"token": token.strip()})


def why_no_network(directory):
    if "SingularityPath" not in (directory / "config.yaml").read_text():
        return "Apptainer cannot run here"
    if subprocess.run(["unshare", "--map-root-user", "--net", "true"], check=False).returncode != 0:
        return "this user cannot make a network namespace"
    return None if can_use_tun() else "this user cannot open /dev/net/tun"


def start_control_plane(directory, closing):
    place = {}
    if reason := why_no_network(directory):
        say(f"going on without Services and DNS: {reason}")
    else:
        place = {"network": closing(Namespaces()).create(), "address": CONTROL_ADDRESS}
        place["network"].configure(f"ip address add {CONTROL_ADDRESS} dev lo")
    cluster = closing(ApiServer(directory / "cluster", **place))
    cluster.start_scheduler()
    cluster.start_controllers("*")
    return cluster


def start_network(cluster, program, settings, closing):
    closing(cluster.network.import_port(settings["Node"]["KubeletPort"]))
    closing(cluster.network.import_port(settings["Link"]["Port"]))
    node = closing(WorkerNode(cluster, "control", cluster.network, CONTROL_ADDRESS))
    node.start_dns()
    node.start_agent(Path(program).resolve(), install_agent_account(cluster, CHART))


def add_settings(cluster, directory):
    (directory / "files").mkdir()
    settings = {
        "Kubernetes": {"Kubeconfig": make_account(cluster, directory)},
        "Node": {"InternalIP": "127.0.0.1", "KubeletPort": unused_port()},
        "Link": {"Address": "127.0.0.1", "Port": unused_port()},
        "Capacity": {"RefreshSeconds": 2},
        # The sample runs in host mode where Apptainer cannot.
        "Policy": {"TransferURLs": [f"file://{directory}/files/"], "HostMode": True},
    }
    if cluster.network:
        settings["Network"] = {"PodCIDR": POOL_RANGE}
    config = directory / "config.yaml"
    lines = [line for line in config.read_text().splitlines() if line.split(":")[0] not in settings]
    lines += [f"{section}: {json.dumps(keys)}" for section, keys in settings.items()]
    config.write_text("\n".join(lines) + "\n")
    return settings


def run_job(cluster, daemon):
    """Whether it succeeds."""

    def result():
        assert daemon.poll() is None, "the daemon has stopped"
        status = cluster.get("job/hello")["status"]
        return status if status.get("succeeded") or status.get("failed") else None

    cluster.kubectl("create", "--filename=conf/hello-job.yaml")
    has_succeeded = "succeeded" in eventually(result, "the Job", 300)
    print(cluster.kubectl("get", "nodes,jobs,pods") + cluster.run("logs", "job/hello").stdout, flush=True)
    return has_succeeded


def write_variables(cluster, directory):
    tools = shlex.quote(str(Path(shutil.which("kubectl")).parent))
    VARIABLES.write_text(f"export KUBECONFIG={cluster.kubeconfig} FILES={directory}/files PATH={tools}:$PATH\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("daemon")
    parser.add_argument("directory", type=Path, help="has config.yaml, and is removed at the end")
    parser.add_argument("--kubernetes", action="store_true")
    parser.add_argument("--once", action="store_true")
    given = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    with contextlib.ExitStack() as started:

        def closing(thing):
            return started.enter_context(contextlib.closing(thing))

        started.callback(shutil.rmtree, given.directory, ignore_errors=True)
        if not shutil.which("kube-apiserver"):
            sys.exit("dev: Kubernetes' programs come from conda-forge, which takes micromamba, mamba or conda")
        say("starting a control plane")
        cluster = start_control_plane(given.directory, closing)
        settings = add_settings(cluster, given.directory)
        command = [given.daemon, "--personal-pool", "--config", given.directory / "config.yaml"]
        daemon = started.enter_context(subprocess.Popen(command))
        started.callback(daemon.terminate)
        if cluster.network:
            start_network(cluster, given.daemon, settings, closing)

        has_succeeded = run_job(cluster, daemon)
        if given.once:
            return 0 if has_succeeded else 1
        write_variables(cluster, given.directory)
        started.callback(VARIABLES.unlink, missing_ok=True)
        say(f"the kubeconfig is {cluster.kubeconfig}; for that and kubectl, run: . {VARIABLES}")
        say("still serving; Ctrl-C stops the cluster, the daemon and its pool")
        return daemon.wait()


if __name__ == "__main__":
    sys.exit(main())
