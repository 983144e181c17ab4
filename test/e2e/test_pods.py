"""Pods run as HTCondor jobs: commands, variables, volumes and images."""

import base64
import json
import subprocess

import pytest
from images import BUSYBOX, docker_archive, runtime
from specs import await_file, captured, pod_request, sharing, shell
from waiting import eventually


def coded(content):
    return base64.b64encode(content).decode()


def test_requests_captured_from_interlink_run(either_plugin):
    hello, volumes, sidecar = (either_plugin.create(captured(name)) for name in ("hello", "volumes", "sidecar"))
    assert hello.output() == "hello from hello\n"
    assert volumes.output().startswith(
        'prepared\nthreads = 4\nexample $(value) \'a\' "b"app="demo"\nhello volumes $(WHO)'
    )
    assert sidecar.output() == "" and list(sidecar.containers()) == ["i1", "main"]


def test_each_container_has_its_own_variables_exit_code_and_log(plugin, share):
    def member(name, other, code):
        script = f"echo $NAME; echo oops >&2; touch /share/{name}; {await_file(other)}; exit {code}"
        return shell(script, name, env=[{"name": "NAME", "value": name}])

    inits = [shell(f"sleep 0.{3 - n}; echo {n} >> /share/order", f"init{n}") for n in (1, 2)]
    pod = plugin.create(sharing(share, pod_request(member("a", "b", 9), member("b", "a", 0), initContainers=inits)))
    assert (pod.end("a")["exitCode"], pod.end("a")["reason"], pod.end("b")["reason"]) == (9, "Error", "Completed")
    assert (pod.log("a"), pod.log("b"), (share / "order").read_text()) == ("a\noops\n", "b\noops\n", "1\n2\n")
    assert pod.containers()["init1"]["ready"] and pod.summary()["state"] == "Failed"
    (job,) = eventually(lambda: plugin.pool.history(pod))
    assert (job["JobStatus"], job["ExitCode"], job["InterlinkNamespace"]) == (4, 9, "tests")


def test_a_failed_init_container_ends_the_others_with_a_failure(plugin):
    pod = plugin.create(
        pod_request(shell("true"), initContainers=[shell("kill -9 $$$$", "first"), shell("true", "second")])
    )
    assert pod.end("first")["exitCode"] == 137
    assert pod.end("second")["exitCode"] and pod.end()["exitCode"] and "first" in pod.end()["message"]
    assert pod.log() == ""


def test_variables_and_arguments_arrive_byte_for_byte(plugin):
    awkward = "a,b=c 'd' \"e\" `f` $(HOME) $HOME \\ é\n\tend\n"
    values = {"V": awkward, "HOME": "/my home", "a.b": "dot", "1-x": "", "LD_LIBRARY_PATH": "/l", "PATH": "/bin"}
    env = [{"name": name, "value": value} if value else {"name": name} for name, value in values.items()]
    dump = {"name": "main", "image": BUSYBOX, "command": ["cat", "/proc/self/environ"], "env": env}
    words = {
        "name": "words",
        "image": BUSYBOX,
        "command": ["printf", "%s|"],
        "args": ["", "*", "$(V)", "$$(V)", "$(NO)"],
        "env": env,
    }
    pod = plugin.create(pod_request(dump, words, hostname="short"))
    found = dict(entry.split("=", 1) for entry in pod.output().split("\0")[:-1])
    assert found.items() >= {**values, "HOSTNAME": "short"}.items()
    assert pod.output("words") == f"|*|{awkward}|$(V)|$(NO)|"


@pytest.mark.parametrize("form", ["archive", "sif", "sandbox"])
def test_command_and_args_combine_with_the_entrypoint_of_an_image_without_a_shell(start, tmp_path, form):
    entrypoint = ["/bin/busybox", "printf", "[%s]", 'it\'s "$HOME" \\']
    image = docker_archive(
        tmp_path / "image.tar", Entrypoint=entrypoint, Cmd=["two\nlines", ""], WorkingDir="/app", Env=["FROM=image"]
    )
    if form != "archive":
        subprocess.run(
            [runtime(), "-s", "build", *(["--sandbox"] if form == "sandbox" else []), tmp_path / form, image],
            check=True,
        )
        image = str(tmp_path / form)
    containers = {
        "neither": {},
        "args": {"args": ["x y"]},
        "command": {"command": ["/bin/busybox", "pwd"]},
        "both": {"command": ["/bin/busybox"], "args": ["pwd"], "workingDir": "/made/here"},
        "env": {"command": ["/bin/busybox", "env"]},
    }
    pod = start().create(
        pod_request(*({"name": name, "image": image, **fields} for name, fields in containers.items()))
    )
    assert pod.output("neither") == f"[{entrypoint[-1]}][two\nlines][]"
    assert pod.output("args") == f"[{entrypoint[-1]}][x y]"
    assert pod.output("command") == ("/\n" if form == "sandbox" else "/app\n")
    assert pod.output("both") == "/made/here\n"
    assert "FROM=image\n" in pod.output("env")


def test_the_writable_layer_is_private_and_larger_than_a_tmpfs(plugin, busybox):
    writer = shell("dd if=/dev/zero of=/big bs=1M count=80 && mv /big /tmp && touch /bin/mine", "writer")
    pod = plugin.create(pod_request(shell("ls /bin/mine /tmp/big 2>&1 | grep -c 'No such'"), initContainers=[writer]))
    assert pod.output() == "2\n" and not (busybox / "bin/mine").exists()


def test_volumes(plugin, share):
    objects = {
        "configMaps": [
            {"metadata": {"name": "c"}, "data": {"a": "A", "b": "B"}, "binaryData": {"raw": coded(b"\0\xff")}}
        ],
        "secrets": [{"metadata": {"name": "s"}, "data": {"key": coded(b"K")}}],
        "projectedvolumemaps": [{"metadata": {"name": "mixed"}, "data": {"deep/token": "T"}}],
    }
    name_item = {"path": "name", "fieldRef": {"fieldPath": "metadata.namespace"}, "mode": 0o400}
    volumes = {
        "whole": {"configMap": {"name": "c"}},
        "picked": {
            "configMap": {
                "name": "c",
                "items": [{"key": "a", "path": "x/y", "mode": 0o700}, {"key": "no", "path": "no"}],
                "optional": True,
            }
        },
        "secret": {"secret": {"secretName": "s", "defaultMode": 0o440}},
        "absent": {"secret": {"secretName": "nowhere", "optional": True}},
        "mixed": {
            "projected": {"sources": [{"serviceAccountToken": {"path": "deep/token"}}, {"secret": {"name": "s"}}]}
        },
        "down": {"downwardAPI": {"items": [name_item]}},
        "empty": {"emptyDir": {}},
        "host": {"hostPath": {"path": str(share / "made"), "type": "DirectoryOrCreate"}},
    }
    mounts = [{"name": name, "mountPath": f"/v/{name}"} for name in volumes] + [
        {"name": "whole", "mountPath": '/odd, "place":here', "subPath": "b"},
        {"name": "secret", "mountPath": "/v/whole/inner"},
        {"name": "empty", "mountPath": "/part", "subPathExpr": "$(PART)/sub"},
        {"name": "empty", "mountPath": "/frozen", "readOnly": True},
        {"name": "empty", "mountPath": "/dev/shm"},
        {"name": "empty", "mountPath": "/tmp"},
    ]
    script = """set -e; cd /v
        cat whole/a '/odd, "place":here' picked/x/y whole/inner/key mixed/deep/token mixed/key down/name; echo
        od -An -tx1 whole/raw; stat -c %a whole/a picked/x/y secret/key down/name; ls absent picked
        echo P > /part/file; cat /frozen/p1/sub/file /dev/shm/p1/sub/file /tmp/p1/sub/file; echo H > host/file
        for place in /frozen whole secret; do if touch $place/new 2>/dev/null; then echo writable $place; fi; done"""
    main = shell(script, volumeMounts=mounts, env=[{"name": "PART", "value": "p1"}])
    pod = plugin.create(
        pod_request(main, objects=objects, volumes=[{"name": name, **source} for name, source in volumes.items()])
    )
    assert pod.output().split() == [
        "ABAKTKtests",
        "00",
        "ff",
        "644",
        "700",
        "440",
        "400",
        "absent:",
        "picked:",
        "x",
        "P",
        "P",
        "P",
    ]
    assert (share / "made/file").read_text() == "H\n"


def test_a_link_left_by_a_container_cannot_lead_a_sub_path_out_of_its_volume(plugin):
    plant = shell("ln -s /etc /v/door", "plant", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    main = shell("ls /in", volumeMounts=[{"name": "v", "mountPath": "/in", "subPath": "door"}])
    end = plugin.create(pod_request(main, initContainers=[plant], volumes=[{"name": "v", "emptyDir": {}}])).end()
    assert end["exitCode"] == 128 and "leads out" in end["message"]


def test_what_is_missing_is_named(start, tmp_path):
    gone = f"docker-archive:{tmp_path}/gone.tar"
    containers = [
        shell("true", "path", image="/no/such.sif"),
        shell("true", "url", image=gone),
        shell("", "command", command=["nope"]),
    ]
    pod = start().create(pod_request(*containers))
    without_runtime = start(SingularityPath="/no/apptainer").create(pod_request(shell("true")))
    for end, named in (
        (pod.end("path"), "/no/such.sif"),
        (pod.end("url"), gone),
        (pod.end("command"), "nope"),
        (without_runtime.end(), "/no/apptainer"),
    ):
        assert end["exitCode"] == 128 and named in end["message"]


def test_the_job_asks_for_the_effective_resources(plugin):
    small = {"requests": {"cpu": "600m", "memory": "100M"}, "limits": {"memory": "0.25Gi", "ephemeral-storage": "1e9"}}
    big_init = shell("sleep 99", "init", resources={"limits": {"cpu": "2500m", "memory": "1Mi"}})
    pod = plugin.create(
        pod_request(shell("true", resources=small), shell("true", "b", resources=small), initContainers=[big_init])
    )
    (job,) = plugin.pool.queued(pod)
    assert (job["RequestCpus"], job["RequestMemory"], job["RequestDisk"]) == (3, 512, 1953125)
    assert pod.job == f"{job['ClusterId']}.{job['ProcId']}" and job["JobMaxVacateTime"] > 3


def test_status_answers_for_many_pods_in_order_and_skips_those_on_their_way(plugin):
    pods = [plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "999"}}))) for _ in range(3)]
    asked = [pods[2].manifest, pod_request(shell("true"))["pod"], pods[0].manifest]
    assert [each["UID"] for each in plugin.ask("GET", "/status", asked)] == [pods[2].uid, pods[0].uid]
    assert "999" in pods[1].when(lambda main: "999" in json.dumps(main))["state"]["waiting"]["message"]


def test_delete_removes_the_job_and_the_files(either_plugin):
    pod = either_plugin.create(pod_request(shell("sleep 600")))
    pod.running()
    pod.delete()
    pod.delete()
    eventually(lambda: not either_plugin.pool.queued(pod), "the job to go")
    eventually(
        lambda: not [*either_plugin.data.glob("pods/*"), *either_plugin.data.glob("journals/*")], "the files to go"
    )


def test_sigterm_leaves_jobs_running_and_the_log_names_pod_and_session(plugin, share):
    body = sharing(share, pod_request(shell(await_file("go") + "; echo done")))
    assert plugin.call("POST", "/create", body, {"InterLink-Http-Session": "Create#42"})[0] == 200
    pod = plugin.create(body)
    pod.running()
    assert plugin.stop() == 0
    assert any(pod.uid in line and "Create#42" in line for line in plugin.log().splitlines())
    (share / "go").touch()
    plugin.start()
    assert pod.output() == "done\n"
    info = plugin.get("/system-info")
    assert info["status"] == "ok" and info["htcondor_connected"] is True
