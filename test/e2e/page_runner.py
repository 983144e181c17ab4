"""Runs the manual's commands word for word, with stand-ins for root, systemd, apt and a kubelet."""

import os
import re
import shlex
import shutil
import subprocess
import threading

import yaml
from link_client import link_section
from plugin import CHECKOUT, PROGRAMS
from waiting import unused_port

AS_USER = f"unshare --map-user={os.getuid()} --map-group={os.getgid()}"
# Runs a command with the directories below $0 in place of the machine's, as the same user.
WITH_OWN_ROOT = f'for each in /etc /var/lib /run; do mount --bind "$0$each" $each; done; exec {AS_USER} "$@"'

SUDO = '[ "$1" != -u ] || shift 2; exec "$@"'
# Enough of systemd for the packaged unit. The socket is the daemon's own.
SYSTEMCTL = r"""
unit=$ROOT/usr/lib/systemd/system/interlink-htcondor.service pid=$ROOT/run/daemon.pid
is_active() { [ -e $pid ]; }
start() {
  is_active && return
  mkdir -p /run/interlink-htcondor /var/lib/interlink-htcondor/
  [ ! -e /etc/default/interlink-htcondor ] || . /etc/default/interlink-htcondor
  export FLAGS
  command="$AS_USER $(sed -n 's/^ExecStart=//p' $unit)"
  setsid sh -c "$command & echo \$! >$pid; wait; rm $pid" </dev/null >>$ROOT/log 2>&1 &
  for _ in $(seq 600); do
    is_active && interlink-htcondor pods --config /etc/interlink-htcondor/SidecarConfig.yaml >/dev/null 2>&1 && return
    sleep 0.1
  done
  exit 1
}
stop() { is_active && kill $(cat $pid); while is_active; do sleep 0.05; done; }
case "$*" in
  "start interlink-htcondor") start ;;
  "stop interlink-htcondor.socket interlink-htcondor" | "disable --now "*) stop ;;
  "restart interlink-htcondor") stop; start ;;
  "try-restart interlink-htcondor.service") ! is_active || { stop; start; } ;;
  "reload interlink-htcondor") MAINPID=$(cat $pid) sh -c "$(sed -n 's/^ExecReload=//p' $unit)" ;;
  daemon-reload | "show "* | *" interlink-htcondor.socket") ;;
  *) echo "no stand-in for systemctl $*" >&2; exit 1 ;;
esac
"""
# dpkg itself, with the package's own scripts, below $ROOT.
APT = """
dpkg="unshare --map-root-user dpkg --root=$ROOT --log=/dev/null --force-script-chrootless,depends,bad-path"
case $1 in install) exec $dpkg --install "$2" ;; purge) exec $dpkg --purge "$2" ;; *) exit 1 ;; esac
"""
# There is no kubelet for `exec` to call.
KUBECTL = """
[ "$1 $2 $3" = "--namespace interlink exec" ] || exec {real} "$@"
shift 3; [ "$1" != --stdin ] || shift
target=${{1#deployment/}}; shift 2
exec {containers}/"$target" "$@"
"""


def commands_of(page, heading, **placeholders):
    """The blocks of shell in one section of a how-to."""
    text = (CHECKOUT / "docs/how-to" / page).read_text()
    section = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", text, re.M | re.S)[1]
    for name, value in placeholders.items():
        section = section.replace(name, str(value))
    return re.findall(r"```sh\n(.*?)```", section, re.S)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make_root(root):
    """Returns what goes before a command that is to see it."""
    for each in ("var/lib", "run"):
        (root / each).mkdir(parents=True)

    def unreadable(directory, names):
        return [name for name in names if not os.access(f"{directory}/{name}", os.R_OK, follow_symlinks=False)]

    shutil.copytree("/etc", root / "etc", symlinks=True, ignore=unreadable)
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", WITH_OWN_ROOT, str(root)]


def run_script(script, wrapper=(), code=0, **options):
    command = [*wrapper, "bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, text=True, capture_output=True, timeout=400, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == code, script + done.stdout + done.stderr
    return done.stdout


class AccessPoint:
    """A machine on which the package can be installed. `home` is where the administrator works."""

    def __init__(self, directory, pool, cluster):
        self.root, self.home = directory / "root", directory / "home"
        self.wrapper = make_root(self.root)
        (self.root / "log").touch()
        for each in ("run/systemd/system", "var/lib/dpkg"):
            (self.root / each).mkdir(parents=True)
        # Only this leads to the pool.
        (self.root / "etc/default/interlink-htcondor").write_text(f"FLAGS=--condor-config={pool.config}\n")
        # The schedd sees the machine's own /var/lib, so the jobs' files need a path that both have.
        self.state = directory / "state"
        self.state.mkdir()
        (self.root / "var/lib/interlink-htcondor").symlink_to(self.state)
        (self.home / ".kube").mkdir(parents=True)
        cluster.write_kubeconfig(self.home / ".kube/config", {"token": cluster.token})
        add_user = f"echo interlink:x:{os.getuid()}:{os.getgid()}::/:/bin/false >>/etc/passwd"
        for name, text in {"sudo": SUDO, "systemctl": SYSTEMCTL, "apt": APT, "systemd-sysusers": add_user}.items():
            write_script(directory / "bin" / name, text)
        path = f"{directory}/bin:{self.root}/usr/bin:{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "ROOT": str(self.root), "HOME": str(self.home), "AS_USER": AS_USER}

    def run(self, script, code=0):
        return run_script(script, self.wrapper, code, cwd=self.home, env=self.env)

    def log(self):
        return (self.root / "log").read_text()

    def close(self):
        self.run("systemctl stop interlink-htcondor.socket interlink-htcondor")
        print(self.log()[-6000:])


class ChartKubelet:
    """Runs each pod of the namespace `interlink` with its own arguments, volumes and account, but no image or ports."""

    PODS = "/api/v1/namespaces/interlink/pods"

    def __init__(self, directory, pool, cluster):
        self.directory, self.pool, self.cluster = directory, pool, cluster
        self.processes, self.ended = {}, set()
        self.ports = {"SidecarPort": unused_port(), "Link": link_section(), "KubeletPort": unused_port()}
        self.home = directory / "home"
        self.home.mkdir()
        (self.home / "conf").symlink_to(CHECKOUT / "conf")
        stand_in = KUBECTL.format(real=shutil.which("kubectl"), containers=directory / "containers")
        write_script(directory / "bin/kubectl", stand_in)
        (directory / "log").touch()
        self.is_closed = threading.Event()
        self.thread = threading.Thread(target=self._follow_pods)
        self.thread.start()

    def run(self, script):
        path = f"{self.directory}/bin:{os.environ['PATH']}"
        return run_script(script, cwd=self.home, env=self.cluster.env | {"PATH": path})

    def log(self):
        return (self.directory / "log").read_text()

    def close(self):
        self.is_closed.set()
        self.thread.join()
        for process in self.processes.values():
            process.kill()
            process.wait()
        print(self.log()[-6000:])

    def _follow_pods(self):
        while not self.is_closed.wait(0.2):
            for pod in self.cluster.ask("GET", self.PODS)["items"]:
                self._sync(pod)

    def _sync(self, pod):
        metadata = pod["metadata"]
        path, uid = f"{self.PODS}/{metadata['name']}", metadata["uid"]
        if uid not in self.processes:
            # The finalizer keeps the object for as long as its process runs.
            if self.cluster.call("PATCH", path, {"metadata": {"finalizers": ["kubelet.test/running"]}})[0] == 200:
                self.processes[uid] = self._start(pod)
            return
        process = self.processes[uid]
        if uid in self.ended:
            return
        if "deletionTimestamp" in metadata:
            process.terminate()
            process.wait(60)
        if process.poll() is not None:
            self.ended.add(uid)
            phase = "Succeeded" if process.returncode == 0 else "Failed"
            self._set_status(path, phase, "False")
            self.cluster.call(
                "PATCH", path, {"metadata": {"$deleteFromPrimitiveList/finalizers": ["kubelet.test/running"]}}
            )
        elif pod["status"]["phase"] == "Pending" and self._has_started(pod):
            self._set_status(path, "Running", "True")

    def _set_status(self, path, phase, ready):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}
        self.cluster.call("PATCH", f"{path}/status", {"status": status})

    def _has_started(self, pod):
        probe = pod["spec"]["containers"][0].get("startupProbe", {}).get("exec", {}).get("command", ["true"])
        command = [word.replace(":8000/", f":{self.ports['SidecarPort']}/") for word in probe]
        return subprocess.run(command, capture_output=True, timeout=60).returncode == 0

    def _read(self, resource, name):
        return self.cluster.ask("GET", f"/api/v1/namespaces/interlink/{resource}/{name}")

    def _with_free_ports(self, text):
        config = yaml.safe_load(text)
        config |= {key: self.ports[key] for key in ("SidecarPort", "Link")}
        config["Node"] |= {"InternalIP": "127.0.0.1", "KubeletPort": self.ports["KubeletPort"]}
        return yaml.safe_dump(config)

    def _mount(self, volume, place, account):
        if "persistentVolumeClaim" in volume:
            claim = self._read("persistentvolumeclaims", volume["persistentVolumeClaim"]["claimName"])
            (disk := self.directory / "volumes" / claim["metadata"]["uid"]).mkdir(parents=True, exist_ok=True)
            place.symlink_to(disk)
            return
        files = {}
        if "configMap" in volume:
            data = self._read("configmaps", volume["configMap"]["name"])["data"]
            files = {name: self._with_free_ports(text) for name, text in data.items()}
        elif "projected" in volume:
            request = f"/api/v1/namespaces/interlink/serviceaccounts/{account}/token"
            files["token"] = self.cluster.ask("POST", request, {"spec": {}})["status"]["token"]
            files["ca.crt"] = (self.cluster.directory / "tls/apiserver.crt").read_text()
        place.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (place / name).write_text(text)

    def _start(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]
        (container,) = spec["containers"]
        root = self.directory / "pods" / pod["metadata"]["uid"]
        wrapper = make_root(root)
        volumes = {each["name"]: each for each in spec["volumes"]}
        for mount in container["volumeMounts"]:
            place = root / mount["mountPath"].replace("/var/run/", "/run/").lstrip("/")
            self._mount(volumes[mount["name"]], place, spec["serviceAccountName"])

        variables = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self.cluster.port}
        variables |= {"CONDOR_CONFIG": self.pool.config, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        # docker/Dockerfile's WORKDIR and ENTRYPOINT.
        directory = "/etc/interlink-htcondor" if (root / "etc/interlink-htcondor").exists() else "/"
        enter = [*wrapper, "env", f"--chdir={directory}", *(f"{key}={value}" for key, value in variables.items())]
        deployment = pod["metadata"].get("labels", {}).get("pod-template-hash") and name.rsplit("-", 2)[0]
        write_script(self.directory / "containers" / (deployment or name), f'exec {shlex.join(enter)} "$@"')
        command = [*container.get("command", ["interlink-htcondor"]), *container.get("args", [])]
        with open(self.directory / "log", "ab") as log:
            return subprocess.Popen([*enter, *command], stdout=log, stderr=log)
