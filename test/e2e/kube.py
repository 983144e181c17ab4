"""A real kube-apiserver and its etcd, on loopback. Controllers run only if a test starts them."""

import contextlib
import http.client
import json
import os
import secrets
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

from waiting import eventually, unused_port

# The programs are killed when the thread that started them ends, so that must be one that lasts.
LAUNCHER = ThreadPoolExecutor(1)
SERVICE_RANGE = "10.96.0.0/16"


class ApiServer:
    """Keeps its files in `directory`. `env` points kubectl at it.

    With a `namespaces.Namespace` that has `address`, the server listens there, and its port is relayed to the loopback.
    """

    def __init__(self, directory, *flags, network=None, address=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.processes, self.flags = directory, [], flags
        self.network, self.address, self.relay = network, address, None
        self.kubeconfig = directory / "kubeconfig"
        self.env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(directory / "cache")}
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self):
        store, peer, secure = unused_port(), unused_port(), unused_port()
        token = secrets.token_hex(16)
        (self.directory / "users.csv").write_text(f"{token},tester,tester,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.directory / "accounts.key"], check=True, capture_output=True)
        self.issue("authority", "/CN=clients")
        self.issue("api-server", "/CN=api-server/O=system:masters", signed=True)
        self.launch(
            "etcd",
            "--data-dir=store",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://127.0.0.1:{store}",
            f"--advertise-client-urls=http://127.0.0.1:{store}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
            network=self.network,
        )
        host = "127.0.0.1"
        place = [f"--bind-address={host}", f"--advertise-address={host}", "--endpoint-reconciler-type=none"]
        services = "127.96.0.0/24"
        if self.network:
            # Its certificate then names localhost, and not 127.0.0.1.
            host, place, services = "localhost", [f"--advertise-address={self.address}"], SERVICE_RANGE
            self.relay = self.network.export_port(secure)
        self.server_command = (
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{store}",
            *place,
            f"--secure-port={secure}",
            f"--service-cluster-ip-range={services}",
            "--cert-dir=tls",
            "--token-auth-file=users.csv",
            "--feature-gates=ContainerRestartRules=true,EnvFiles=true",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--client-ca-file=authority.crt",
            "--kubelet-client-certificate=api-server.crt",
            "--kubelet-client-key=api-server.key",
            *self.flags,
        )
        self.server = self.launch(*self.server_command, network=self.network)
        self.host, self.port, self.token = host, secure, token
        cluster = {"server": f"https://{host}:{secure}", "certificate-authority": "tls/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        eventually(self._serves, "kube-apiserver", 180)

    def issue(self, name, subject, signed=False, *flags):
        """Makes NAME.crt and NAME.key in the directory. One that is `signed` is a client of the cluster."""
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        signer = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
        request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command = [*request, "-subj", subject, *files, *flags, *(signer if signed else [])]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)
        return self.directory / f"{name}.crt", self.directory / f"{name}.key"

    def write_kubeconfig(self, path, user, host=None):
        """`host` is `address` for a client in another namespace."""
        config = json.loads(self.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{host or self.host}:{self.port}"
        config["clusters"][0]["cluster"]["certificate-authority"] = str(self.directory / "tls/apiserver.crt")
        config["users"][0]["user"] = user
        path.write_text(json.dumps(config))
        return str(path)

    def stop_server(self):
        """Kills the API server, and leaves etcd."""
        self.server.kill()
        self.server.wait()
        self.processes = [each for each in self.processes if each[0] is not self.server]

    def start_server(self):
        self.server = self.launch(*self.server_command, network=self.network)
        eventually(self._serves, "kube-apiserver", 180)

    def call(self, method, path, body=None, token=None, certificate=None):
        """The status and the JSON of one call, which costs far less than a start of kubectl.

        It is the administrator's, unless there is a `token` or a `certificate` and its key.
        """
        context = ssl.create_default_context(cafile=self.directory / "tls/apiserver.crt")
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": kind}
        if certificate:
            context.load_cert_chain(*certificate)
            del headers["Authorization"]
        with contextlib.closing(http.client.HTTPSConnection(self.host, self.port, context=context)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def ask(self, method, path, body=None):
        status, answer = self.call(method, path, body)
        assert status < 300, answer
        return answer

    def _serves(self):
        for process, log in self.processes:
            assert process.poll() is None, log.read_text()[-3000:]
        # The controller manager gives up on a server that is not healthy within 10 s.
        return all(
            self.run("get", "--raw", path).returncode == 0 for path in ("/api/v1/namespaces/default", "/healthz")
        )

    def start_scheduler(self):
        self.launch("kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")

    def start_controllers(self, *names):
        """`*` stands for all the usual ones."""
        self.launch(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--root-ca-file=tls/apiserver.crt",
            "--cluster-signing-cert-file=authority.crt",
            "--cluster-signing-key-file=authority.key",
            "--controllers=" + ",".join(["serviceaccount-controller", *names]),
        )
        eventually(lambda: self.run("get", "serviceaccount/default").returncode == 0, "the controllers", 180)

    def launch(self, program, *flags, env=None, network=None, log=None):
        """Runs a program in the directory until `close`; as root of a `network`, if that is given."""
        log = log or self.directory / f"{os.path.basename(program)}.log"
        with open(log, "ab") as output:
            command = [*(network.as_root if network else []), "setpriv", "--pdeathsig", "KILL", program, *flags]
            options = {"cwd": self.directory, "env": {**self.env, **(env or {})}, "stdout": output, "stderr": output}
            process = LAUNCHER.submit(subprocess.Popen, command, **options).result()
        self.processes.append((process, log))
        return process

    def close(self):
        for process, _ in reversed(self.processes):
            process.kill()
            process.wait()
        if self.relay:
            self.relay.close()

    def run(self, *words, stdin=None):
        command = ["kubectl", *words]
        return subprocess.run(
            command, env=self.env, input=stdin, text=True, capture_output=True, timeout=90, check=False
        )

    def kubectl(self, *words, stdin=None):
        """The output of a command that must succeed."""
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def create(self, *objects):
        self.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, objects)))
