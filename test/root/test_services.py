"""Real software, started as its official images start it, beside podman."""

import pytest
from pods import PRIVATE_NETWORK, ROOT
from root_pool import MAPPED, PLAIN
from specs import pod_request
from waiting import eventually

FETCH = "until wget -qO- http://127.0.0.1/hello 2>/dev/null; do sleep 0.2; done"

QUERY = """until pg_isready --quiet --host 127.0.0.1; do sleep 0.2; done
    PGPASSWORD=rosebud psql --host 127.0.0.1 --username postgres --quiet --tuples-only --no-align \\
        --command 'create table numbers as select generate_series(1, 1000) as n' \\
        --command 'select sum(n) from numbers'"""

COMPUTE = """
import dask.array
from distributed import Client

if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50) as client:
        print(len(client.nthreads()), dask.array.arange(1_000_000, chunks=100_000).sum().compute())
"""


def answer_under_podman(podman, server, client):
    with podman.serving(server) as name:
        return podman.run(client, f"--network=container:{name}")


@pytest.mark.parametrize("security", [{}, ROOT], ids=["as it is", "as root"])
def test_nginx_serves_on_port_80_and_logs_the_request(start, user, podman, container, security):
    server = container("nginx", name="server", env=[{"name": "GREETING", "value": "hello"}], securityContext=security)
    client = container("small", FETCH)
    pod = start(user).create(pod_request(client, server, annotations=PRIVATE_NETWORK))
    reference = answer_under_podman(podman, server, client)
    check_runs(pod, "server")
    assert pod.output() == reference == "hello\n"
    eventually(lambda: '"GET /hello HTTP/1.1" 200' in pod.log("server"), "the request in the server's log")


@pytest.mark.parametrize(
    ("job_user", "security"),
    [(PLAIN, {}), (MAPPED, {}), (PLAIN, {"runAsUser": 999}), (MAPPED, {"runAsUser": 999}), (MAPPED, ROOT)],
    ids=["plain-as it is", "mapped-as it is", "plain-as postgres", "mapped-as postgres", "mapped-as root"],
)
def test_postgres_makes_a_database_and_answers(start, podman, container, job_user, security):
    env = [{"name": "POSTGRES_PASSWORD", "value": "rosebud"}]
    server = container("postgres", name="server", env=env, securityContext=security)
    client = container("postgres", QUERY)
    pod = start(job_user).create(pod_request(client, server, annotations=PRIVATE_NETWORK))
    reference = answer_under_podman(podman, server, client)
    check_runs(pod, "server")
    assert pod.output() == reference == "500500\n"


def check_runs(pod, server):
    """Fails with the server's log if it ends before the client does."""

    def either_ended():
        return [name for name, status in pod.containers().items() if "terminated" in status["state"]]

    assert eventually(either_ended, "the client to end", 120) == ["main"], pod.log(server)


def test_dask_computes_on_worker_processes(plugin, podman, container):
    env = [{"name": "PROGRAM", "value": COMPUTE}]
    script = 'echo "$PROGRAM" >/tmp/compute.py && python3 -W ignore /tmp/compute.py'
    main = container("dask", script, env=env, resources={"limits": {"memory": "2Gi"}})
    pod = plugin.create(pod_request(main))
    reference = podman.run(main)
    pod.end(seconds=180)
    assert pod.output() == reference == "2 499999500000\n"
