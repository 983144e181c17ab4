"""The listener, its limits, site policy, and the routes for operators."""

import json
import re
import signal
import socket
import subprocess

import yaml
from images import docker_archive, runtime
from plugin import CHECKOUT
from specs import pod_request, shell
from targets import relay, web_server
from waiting import eventually


def raw(plugin, request):
    with socket.create_connection(("127.0.0.1", plugin.port), timeout=60) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def test_malformed_creates_name_the_field_and_leave_nothing(plugin):
    main = shell("true", volumeMounts=[{"name": "home", "mountPath": "/home"}])
    nfs = pod_request(main, volumes=[{"name": "home", "nfs": {"server": "s"}}])
    escape = pod_request(shell("true"))
    escape["pod"]["metadata"]["uid"] = "../up"
    cases = {
        "JSON": b'{"pod":',
        "too deep": b"[" * 100_000,
        "spec.containers[0].resources.limits.memory": pod_request(
            shell("true", resources={"limits": {"memory": "1 GB"}})
        ),
        "at most 64": pod_request(*(shell("true", f"c{n}") for n in range(65))),
        "spec.volumes[0].nfs": nfs,
        "metadata.uid": escape,
    }
    for named, body in cases.items():
        code, message = plugin.refusal(body)
        assert code == 400 and named in message
    blanks = {plugin.data / f"blank/interlink-{name}" for name in ("journal", "out", "checkpoint.tar")}
    assert set(plugin.data.glob("*/*")) == blanks
    assert not plugin.pool.ads("condor_q", f'InterlinkPodUID == "{nfs["pod"]["metadata"]["uid"]}"')


def test_requests_past_the_limits_are_refused(plugin):
    assert plugin.call("POST", "/create", bytes(33 * 2**20))[0] == 413
    assert raw(plugin, b"POST /create HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n{").startswith(b"HTTP/1.1 413")
    assert raw(plugin, b"POST /create HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\n").startswith(
        b"HTTP/1.1 413"
    )
    assert plugin.call("GET", "/healthz", headers={"X": "x" * 20_000})[0] == 431
    assert plugin.call("GET", "/pods", headers={"Origin": "https://example.test"})[0] == 403
    assert raw(plugin, b"\x16\x03\x01 hello\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert [plugin.call("GET", "/status", body)[0] for body in (b"{}", b"[1]", b"[{}]", b"[] x")] == [400] * 4


def test_keep_alive_pipelining_and_chunked_bodies(plugin):
    chunked = b"GET /status HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n1\r\n]\r\n0\r\n\r\n"
    answers = raw(
        plugin, chunked + b"GET /nowhere HTTP/1.1\r\n\r\nPUT /create HTTP/1.1\r\n\r\nGET /pods HTTP/1.0\r\n\r\n"
    )
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200", b"404", b"405", b"200"] and answers.endswith(
        b'{"pods":[]}'
    )


def test_a_unix_socket_is_private_and_systemd_is_told(start, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path}")
        manager.settimeout(60)
        plugin = start(launch=False, Socket=str(tmp_path / "s"), env={"NOTIFY_SOCKET": f"@{tmp_path}"})
        for _ in range(2):
            plugin.launch()
            assert manager.recv(99) == b"READY=1" and (tmp_path / "s").stat().st_mode & 0o777 == 0o600
            assert b"ok" in subprocess.check_output(
                ["curl", "-sf", "--unix-socket", tmp_path / "s", "http://localhost/healthz"]
            )
            plugin.crash()


def test_the_openapi_description_matches_the_routes(plugin):
    described = yaml.safe_load((CHECKOUT / "docs/reference/openapi.yaml").read_text())["paths"]
    served = set(
        re.findall(
            r'interlink_request_duration_seconds_count\{route="(.*)"\}', plugin.call("GET", "/metrics")[1].decode()
        )
    )
    assert set(described) == served
    for path, item in described.items():
        with plugin.send("PUT", path) as refused:
            (method,) = refused.headers.get_all("Allow")
        assert list(item) == [method.lower()]
        assert str(plugin.call(method, path)[0]) in item[method.lower()]["responses"]


def test_metrics(plugin):
    with web_server(lambda path: (200, {})) as (target, _):
        port, serving = relay(target)
        probe = {"httpGet": {"port": port}, "periodSeconds": 1}
        pod = plugin.create(pod_request(shell(serving, readinessProbe=probe), hostNetwork=True))
        pod.when(lambda main: main["ready"])
    lines = plugin.call("GET", "/metrics")[1].decode().splitlines()
    series = {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}
    assert (
        series['interlink_pods{state="Running"}']
        == series['interlink_request_duration_seconds_count{route="/create"}']
        == 1
    )
    assert series['interlink_tool_duration_seconds_bucket{tool="condor_submit",le="+Inf"}'] == 1
    assert series['interlink_tool_failures_total{tool="condor_submit"}'] == 0
    assert series['interlink_probe_results_total{probe="readiness",result="success"}'] >= 1
    assert series["interlink_event_loop_lag_seconds_count"] >= 1


def test_sighup_reloads_and_a_bad_file_changes_nothing(plugin):
    taints = [{"key": "k", "effect": "NoSchedule"}]
    plugin.write_config(Taints=taints, Policy={"HostMode": False}, Capacity={"Quota": {"CPU": "1"}})
    plugin.process.send_signal(signal.SIGHUP)
    eventually(lambda: plugin.ping().get("taints") == taints and plugin.ping()["resources"]["cpu"] == "1")
    plugin.write_config(Taints=[{"key": "k", "effect": "Never"}], Policy={"HostMode": True})
    plugin.process.send_signal(signal.SIGHUP)
    eventually(lambda: "stay as they were" in plugin.log())
    assert plugin.ping()["taints"] == taints and plugin.refusal(pod_request(shell("true", image="host")))[0] == 403


def test_site_policy_and_flavors_shape_the_job(start):
    job_keys = {
        "Attributes": {"Minutes": 90, "Site": "$(x) y"},
        "AllowedAttributes": ["Project", "Count", "Code"],
        "AccountingGroups": {"tests": "group_physics"},
        "Requirements": "Memory > 99999999",
        "SubmitLines": ["priority = 7"],
    }
    plugin = start(Job=job_keys, Flavors={"brief": {"QueueTimeoutSeconds": 1, "DefaultMemory": "2Gi"}})
    text = 'a "b" \\c $(Cluster) $ENV(HOME) $RANDOM_INTEGER(1,9) $ # é'
    given = {"attr.Project": text, "attr.Count": "12", "attr.Code": "007"}
    pod = plugin.create(
        pod_request(shell("true"), annotations={f"htcondor-job.vk.io/{key}": value for key, value in given.items()})
    )
    (job,) = plugin.pool.queued(pod)
    expected = {
        "Minutes": 90,
        "Site": "$(x) y",
        "Project": text,
        "Count": 12,
        "Code": "007",
        "AcctGroup": "group_physics",
        "JobPrio": 7,
    }
    assert {name: job[name] for name in expected} == expected and "99999999" in job["Requirements"]

    for expanded in ("$(DOLLAR)", "$(dollar)(Cluster)", "$$", "$$(Name)", "$$([1+1])"):
        code, message = plugin.refusal(
            pod_request(shell("true"), annotations={"htcondor-job.vk.io/attr.Project": expanded})
        )
        assert code == 400 and "attr.Project" in message

    brief = plugin.create(pod_request(shell("true"), annotations={"htcondor-job.vk.io/flavor": "brief"}))
    assert brief.end()["reason"] == "QueueTimeout"
    assert eventually(lambda: plugin.pool.history(brief))[0]["RequestMemory"] == 2048


def test_claims_map_to_paths_and_links_cannot_leave_the_allowed_ones(start, share, tmp_path):
    (share / "file").write_text("claimed")
    (share / "link").symlink_to(tmp_path)
    plugin = start(Policy={"HostPaths": [str(share)], "Claims": {"*/data": str(share)}})

    def reading(source):
        return plugin.create(
            pod_request(
                shell("cat /v/file", volumeMounts=[{"name": "v", "mountPath": "/v"}]), volumes=[{"name": "v", **source}]
            )
        )

    claimed, linked = (
        reading({"persistentVolumeClaim": {"claimName": "data"}}),
        reading({"hostPath": {"path": f"{share}/link"}}),
    )
    assert claimed.output() == "claimed" and "leads out" in linked.end()["message"]


def test_pods_of_one_image_convert_it_once_and_say_so_meanwhile(start, tmp_path):
    image = docker_archive(tmp_path / "image.tar", Cmd=["/bin/busybox", "echo", "cached"])
    counting = tmp_path / "apptainer"
    counting.write_text(f"""#!/bin/sh
        case "$*" in *" build "*) echo "$*" >> {tmp_path}/builds
          while [ ! -e {tmp_path}/go ]; do sleep 0.1; done;; esac
        PATH=$PATH:`dirname {runtime()}` exec {runtime()} "$@"
    """)
    counting.chmod(0o755)
    plugin = start(SingularityPath=str(counting), ImageCacheFolder=str(tmp_path / "cache"))
    pods = [plugin.create(pod_request({"name": "main", "image": image})) for _ in range(3)]
    for pod in pods:
        pod.when(lambda main: "fetching the image" in json.dumps(main))
    (tmp_path / "go").touch()
    assert [pod.output() for pod in pods] == ["cached\n"] * 3
    builds = (tmp_path / "builds").read_text()
    assert builds.count("docker-archive:") == 1 and builds.count("--sandbox") <= 1
