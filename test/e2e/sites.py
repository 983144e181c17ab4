"""A site whose machines are in separate network namespaces, all made by an ordinary user.

    access-point   exec1   exec2   strict          storage, which is the site's name server too
         |           |       |       |                |
         +--- 10.0.0.0/24, 2001:db8:1::/64 --- router --- 198.51.100.0/24, 2001:db8:2::/64

exec1 asks a resolver on its own 127.0.0.53, and its resolv.conf is a link into /run, as under systemd-resolved.
exec2 has IPv6. strict forbids network namespaces.
"""

import contextlib
import uuid
from pathlib import Path

from condor import SETTINGS
from hosts import USER, HostedPlugin, Network
from images import BUSYBOX, runtime
from name_server import NameServer
from namespaces import Namespaces
from plugin import PROGRAMS
from processes import with_word
from specs import pod_request, shell
from waiting import eventually

DOMAIN = "site.test"
MACHINES = ("exec1", "exec2", "strict")
ACCESS_POINT, EXEC1, EXEC2, STRICT = (f"10.0.0.{number}" for number in (1, 2, 3, 4))
ROUTER, ROUTER_IPV6, EXEC2_IPV6 = "10.0.0.254", "2001:db8:1::fe", "2001:db8:1::3"
STORAGE, STORAGE_IPV6 = "198.51.100.1", "2001:db8:2::1"
LOCAL_RESOLVER = "127.0.0.53"
NAMES = {f"storage.{DOMAIN}": STORAGE}

CONDOR = {"CONDOR_CONFIG": "/home/condor/config"}
POOL = f"""
LOCAL_DIR = /home/condor
{SETTINGS}
CONDOR_HOST = {ACCESS_POINT}
COLLECTOR_HOST = $(CONDOR_HOST):9618
NO_DNS = false
DEFAULT_DOMAIN_NAME = {DOMAIN}
UID_DOMAIN = {DOMAIN}
# Nobody but the test can reach these networks.
SEC_DEFAULT_AUTHENTICATION_METHODS = CLAIMTOBE
SEC_CLIENT_AUTHENTICATION_METHODS = CLAIMTOBE
ALLOW_WRITE = *
"""
# The limit is that of a user namespace around this one command.
WITHOUT_NETWORK_NAMESPACES = [
    *("unshare", "--map-root-user", "sh", "-ec", 'echo 0 >/proc/sys/user/max_net_namespaces; exec "$@"', "sh"),
    *("unshare", f"--map-user={USER}", f"--map-group={USER}"),
]


def add_ipv6(interface, address):
    """Shell for an address that works at once. Neighbour discovery needs a link-local one beside it."""
    link_local = "fe80::" + address.rpartition(":")[2]
    return "".join(f"ip address add {each}/64 dev {interface} nodad\n" for each in (address, link_local))


def idle_container(**fields):
    """It only sleeps, and no other process has the last word of its command."""
    return shell("", command=["sleep", f"1800.{uuid.uuid4().int % 10**12}"], **fields)


class Site:
    """`hosts` has each `hosts.Host` by name, and `networks` each `namespaces.Namespace`, the router's included.

    `image` is the directory that stands for BUSYBOX. All hosts see the directories in `shared`.
    """

    def __init__(self, image, machines=MACHINES, shared=()):
        self.image, self.machines, self.shared, self.plugin = image, machines, shared, None
        self.hosts, self.networks = {}, {}
        with contextlib.ExitStack() as self.started:
            self.lan = self.closing(Network([[f"{name}.{DOMAIN}", name] for name in ("access-point", *MACHINES)]))
            self.namespaces = self.closing(Namespaces(self.lan.switch.pid))
            self._add_router_and_storage()
            self._boot("access-point", "COLLECTOR NEGOTIATOR SCHEDD")
            for name in machines:
                self._boot(name, "STARTD")
            self._start_pool()
            self.started = self.started.pop_all()

    def closing(self, thing):
        """Closes it with the site."""
        return self.started.enter_context(contextlib.closing(thing))

    def close(self):
        self.started.close()

    def _add_router_and_storage(self):
        router = self.networks["router"] = self.namespaces.create()
        storage = self.networks["storage"] = self.namespaces.create()
        switch = self.namespaces.of_process(self.lan.switch.pid)
        router.cable("pool", switch, "router")
        switch.configure("ip link set router master switch")
        router.cable("storage", storage, "eth0")
        router.configure(f"""
            ip address add {ROUTER}/24 dev pool
            ip address add 198.51.100.254/24 dev storage
            {add_ipv6("pool", ROUTER_IPV6)}
            {add_ipv6("storage", "2001:db8:2::fe")}
            echo 1 >/proc/sys/net/ipv4/ip_forward
            echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
        """)
        storage.configure(f"""
            ip address add {STORAGE}/24 dev eth0
            {add_ipv6("eth0", STORAGE_IPV6)}
            ip route add default via 198.51.100.254
            ip route add default via 2001:db8:2::fe
        """)
        self.name_server = self.closing(NameServer(storage, STORAGE, NAMES))

    def _boot(self, name, daemons):
        apptainer = {str(Path(runtime()).resolve().parents[1])} - {"/usr", "/usr/local"}
        host = self.hosts[name] = self.lan.boot(name, [PROGRAMS.resolve(), self.image, *self.shared, *apptainer])
        network = self.networks[name] = self.namespaces.of_process(host.init)
        network.configure(f"ip route add default via {ROUTER}")
        host.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
        host.write("/etc/resolv.conf", f"nameserver {STORAGE}\nsearch {DOMAIN}\n")
        if name == "exec1":
            self.local_resolver = self.closing(NameServer(network, LOCAL_RESOLVER, NAMES))
            host.write("/run/resolver/stub.conf", f"nameserver {LOCAL_RESOLVER}\nsearch {DOMAIN}\noptions edns0\n")
            host.file("/etc/resolv.conf").unlink()
            host.file("/etc/resolv.conf").symlink_to("../run/resolver/stub.conf")
        if name == "exec2":
            network.configure(add_ipv6("eth0", EXEC2_IPV6) + f"ip route add default via {ROUTER_IPV6}")

        own = f"DAEMON_LIST = MASTER {daemons}\nNETWORK_INTERFACE = {self.lan.address(host.number)}\n"
        host.write(CONDOR["CONDOR_CONFIG"], POOL + own)
        for directory in ("log", "spool", "execute", "keys"):
            host.file(f"/home/condor/{directory}").mkdir()

    def _start_pool(self):
        def listed(*options):
            return self.hosts["access-point"].run(["condor_status", *options, "-af", "Name"], CONDOR).stdout.split()

        self.hosts["access-point"].launch(["condor_master", "-f"], CONDOR)
        # A startd that finds no collector tries again only much later.
        eventually(lambda: self.networks["router"].error_of_call(ACCESS_POINT, 9618) == 0, "the collector")
        for name in self.machines:
            wrapper = WITHOUT_NETWORK_NAMESPACES if name == "strict" else []
            self.hosts[name].launch([*wrapper, "condor_master", "-f"], CONDOR)
        eventually(lambda: listed("-schedd") and len(listed()) == len(self.machines), "the schedd and all machines")

    def start_daemon(self, **config):
        """On the access point. Each machine is a flavor."""
        flavors = {name: {"Requirements": f'TARGET.Machine == "{name}.{DOMAIN}"'} for name in self.machines}
        config = {
            "SingularityPath": str(Path(runtime()).resolve()),
            "ImageOverrides": {BUSYBOX: str(self.image)},
            "QueuePollSeconds": 1,
            "Flavors": flavors,
            **config,
        }
        self.plugin = HostedPlugin(self.hosts["access-point"], config, env=CONDOR).start()
        return self.plugin

    def create(self, machine, *containers, annotations=None, **spec):
        """A `plugin.Pod` on that machine."""
        annotations = {"htcondor-job.vk.io/flavor": machine, **(annotations or {})}
        return self.plugin.create(pod_request(*containers, annotations=annotations, **spec))

    def create_idle(self, machine, *more_containers, main=None, **spec):
        """A pod whose container `main` only sleeps, so that the test can use its network. `main` has more fields."""
        sleeper = idle_container(**(main or {}))
        pod = self.create(machine, sleeper, *more_containers, **spec)
        pod.word = sleeper["command"][-1]
        return pod

    def network_of(self, idle_pod):
        """Waits until it runs."""
        idle_pod.running()
        return self.namespaces.of_process(eventually(lambda: with_word(idle_pod.word), "the pod's process")[0])
