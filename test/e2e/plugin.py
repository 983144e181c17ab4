"""The daemon under test, and its pods, seen as interLink sees them."""

import contextlib
import copy
import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from waiting import eventually, unused_port

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("INTERLINK_PROGRAMS", CHECKOUT / "build/bin"))
DAEMON = PROGRAMS / "interlink-htcondor"
OPEN_POLICY = {"HostMode": True, "ShellAnnotations": True, "HostPaths": ["/"], "TransferURLs": ["file:///"]}
# Runs a command with its stdin, a listener, passed as by a socket unit.
AS_SYSTEMD_DOES = ["sh", "-c", 'exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"', "sh"]


class Plugin:
    """Runs in `directory`, with `config` as its SidecarConfig.yaml. `wrapper` goes before its command line.

    Most tests want an open policy and a container's true state. Policy=None and Probes=None give the daemon's defaults.
    """

    def __init__(self, directory, pool, config, flags=(), env=None, wrapper=(), program=DAEMON):
        self.directory, self.pool, self.port = directory, pool, unused_port()
        self.data = directory / "data"
        self.config = {"DataRootFolder": str(self.data), "SidecarPort": self.port, "Policy": OPEN_POLICY, **config}
        if (probes := config.get("Probes", {})) is not None:
            self.config["Probes"] = {"ReportWaitingUntilReady": False, **probes}
        self.command = [*wrapper, program, *flags]
        self.env = {**(pool.env if pool else os.environ), **(env or {})}
        self.pods = []
        self.process = None
        directory.mkdir(parents=True, exist_ok=True)
        self.write_config()

    def hide_files(self):
        """As on another machine, the daemon knows its programs and data by paths that lead nowhere for others."""
        hidden = self.directory / "hidden"
        for each in (self.data, hidden / "data", hidden / "bin"):
            each.mkdir(0o700, parents=True)
        (hidden / "data/reach.sock").symlink_to(self.data / "reach.sock")
        self.write_config(DataRootFolder=str(hidden / "data"))
        script = 'mount --rbind "$1" "$3/bin"; mount --bind "$2" "$3/data"; shift 3; exec "$@"'
        mounts = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script, "sh"]
        without_rights = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]
        program = hidden / "bin" / DAEMON.name
        self.command[:1] = [*mounts, PROGRAMS, self.data, hidden, *without_rights, program]

    def write_config(self, **changes):
        self.config.update(changes)
        (self.directory / "SidecarConfig.yaml").write_text(yaml.safe_dump(self.config))

    def launch(self, **options):
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, env=self.env, stdout=log, stderr=log, **options
            )

    def start(self):
        self.launch()
        return self.await_health()

    def await_health(self):
        def healthy():
            assert self.process.poll() is None, self.log()
            with contextlib.suppress(ConnectionError):
                return self.call("GET", "/healthz")[0] == 200

        eventually(healthy, "the daemon to listen")
        return self

    def crash(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns its exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def log(self):
        return (self.directory / "log").read_text()

    def send(self, method, path, body=None, headers=None):
        """Returns the response, unread."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def call(self, method, path, body=None, headers=None):
        with self.send(method, path, body, headers) as response:
            return response.status, response.read()

    def ask(self, method, path, body=None):
        code, answer = self.call(method, path, body)
        assert code == 200, answer
        return json.loads(answer)

    def get(self, path):
        return self.ask("GET", path)

    def metric(self, series):
        lines = self.call("GET", "/metrics")[1].decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(series + " ")), 0)

    def reload(self, **changes):
        """Returns what it logs about that."""
        before = len(self.log())
        self.write_config(**changes)
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: "the settings" in (news := self.log()[before:]) and news, "the reload")

    def create_together(self, bodies):
        with ThreadPoolExecutor(len(bodies)) as threads:
            return list(threads.map(self.create, bodies))

    def ping(self):
        return self.ask("GET", "/status", [])

    def refusal(self, body):
        """The status and the message with which a create is refused."""
        code, answer = self.call("POST", "/create", body)
        return code, json.loads(answer).get("error")

    def create(self, body):
        pod = Pod(self, body)
        self.pods.append(pod)
        answer = self.ask("POST", "/create", body)
        assert answer["PodUID"] == pod.uid
        pod.manifest["metadata"].setdefault("annotations", {})["JobID"] = pod.job = answer["PodJID"]
        return pod


class Pod:
    def __init__(self, plugin, body):
        self.plugin, self.manifest, self.job = plugin, copy.deepcopy(body["pod"]), None
        self.uid = self.manifest["metadata"]["uid"]

    def delete(self):
        self.plugin.ask("POST", "/delete", self.manifest)

    def containers(self):
        (status,) = self.plugin.ask("GET", "/status", [self.manifest])
        return {each["name"]: each for each in status["initContainers"] + status["containers"]}

    def summary(self):
        (found,) = self.plugin.get(f"/pods?uid={self.uid}")["pods"]
        return found

    def when(self, holds, name="main", seconds=60):
        """The container's status, once it satisfies `holds`."""
        last = {}

        def look():
            last.update(self.containers()[name])
            return holds(last)

        eventually(look, name, seconds, seen=last)
        return last

    def running(self, name="main"):
        return self.when(lambda status: "running" in status["state"], name)

    def waiting(self, reason, name="main"):
        return self.when(lambda status: status["state"].get("waiting", {}).get("reason") == reason, name)["state"][
            "waiting"
        ]

    def end(self, name="main", seconds=60):
        return self.when(lambda status: "terminated" in status["state"], name, seconds)["state"]["terminated"]

    def log_request(self, name="main", **options):
        return {"PodUID": self.uid, "ContainerName": name, "Opts": options}

    def log(self, name="main", **options):
        code, text = self.plugin.call("GET", "/getLogs", self.log_request(name, **options))
        assert code == 200, text
        return text.decode(errors="surrogateescape")

    def follow(self, name="main", **options):
        response = self.plugin.send("GET", "/getLogs", self.log_request(name, Follow=True, **options))
        assert response.status == 200, response.read()
        return response

    def output(self, name="main"):
        """The log of a container that must succeed."""
        end = self.end(name)
        assert end["exitCode"] == 0, (end, self.log(name)[-500:])
        return self.log(name)
