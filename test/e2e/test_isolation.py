"""What keeps a pod within its bounds on the execute machine."""

import base64
import json
import os
import shutil
import stat
import subprocess
import sys

import pytest
from images import runtime, wrapped_runtime
from processes import with_word
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

# A seccomp filter that answers the call seccomp itself with EPERM, as a strict outer container does.
FORBID_SECCOMP = """
import ctypes, os, platform, struct, sys
number = {"x86_64": 317, "aarch64": 277}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("by_sub_path", [True, False])
def test_the_directory_that_was_checked_is_the_one_that_is_mounted(start, tmp_path, share, by_sub_path):
    for directory in (share / "a", tmp_path / "outside"):
        directory.mkdir()
        (directory / "name").write_text(directory.name)
    swap = f"cd {share}; test -L a || {{ mv a moved; ln -s ../outside a; }}"
    plugin = start(SingularityPath=wrapped_runtime(tmp_path, swap), Policy={"HostPaths": [str(share)]})
    mount = {"name": "v", "mountPath": "/v", "subPath": "a" if by_sub_path else ""}
    volume = {"name": "v", "hostPath": {"path": str(share if by_sub_path else share / "a")}}
    pod = plugin.create(pod_request(shell("cat /v/name", volumeMounts=[mount]), volumes=[volume]))
    assert pod.output() == "a"
    eventually(lambda: not plugin.pool.queued(pod))
    assert (share / "a").is_symlink() and (share / "moved/name").exists()


def test_the_image_that_was_checked_is_the_one_that_runs(start, tmp_path, share, busybox):
    shutil.copytree(busybox, share / "image", symlinks=True)
    (share / "image/name").write_text("checked")
    swap = f"cd {share}; test -L image || {{ mv image moved; ln -s {busybox} image; }}"
    plugin = start(SingularityPath=wrapped_runtime(tmp_path, swap), Policy={"HostPaths": [str(share)]})
    assert plugin.create(pod_request(shell("cat /name", image=str(share / "image")))).output() == "checked"


def test_the_pods_own_commands_find_no_plan(plugin):
    look = "ls interlink-plan.json 2>&- || echo gone"
    main = shell(f"echo $BEFORE; {look}", image="host")
    before = {"slurm-job.vk.io/pre-exec": f"export BEFORE=`{look}`"}
    behind_pre_exec, alone = (plugin.create(pod_request(main, annotations=each)) for each in (before, {}))
    assert behind_pre_exec.output().split() == ["gone", "gone"] and alone.output().split() == ["gone"]


def test_secrets_lie_in_memory_also_as_sub_paths(direct):
    node = direct(linked=True)
    node.put("secrets", "s", stringData={"key": "value"})
    mounts = [{"name": "s", "mountPath": "/s"}, {"name": "s", "mountPath": "/key", "subPath": "key"}]
    main = shell("stat -fc %T /s /key; cat /s/key /key", volumeMounts=mounts)
    pod = node.create(main, volumes=[{"name": "s", "secret": {"secretName": "s"}}])
    assert pod.end()["phase"] == "Succeeded" and pod.log() == "tmpfs\ntmpfs\nvaluevalue"


def test_a_host_mode_pods_secrets_lie_in_memory_and_go_with_the_job(plugin):
    script = "cd -P $INTERLINK_VOLUMES/s; stat -fc %T .; cat name; echo; pwd"
    main = shell(script, image="host", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    items = [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]
    pod = plugin.create(pod_request(main, volumes=[{"name": "s", "downwardAPI": {"items": items}}]))
    file_system, _, directory = pod.output().split()
    assert file_system == "tmpfs" and directory.startswith("/dev/shm/") and not os.path.exists(directory)


@pytest.mark.parametrize("prefix", ["", "export APPTAINER_NOHTTPS=1"], ids=["runner", "runtime"])
def test_an_image_unpacks_to_no_more_than_the_jobs_disk(start, registry, prefix):
    image = registry().push({"zeros": bytes(100 << 20)})
    pod = start(Job={"DefaultDisk": "20Mi"}, CommandPrefix=prefix).create(pod_request(shell("true", image=image)))
    waiting = pod.when(lambda main: "ImagePull" in json.dumps(main) or "terminated" in main["state"])["state"][
        "waiting"
    ]
    assert "Job.DefaultDisk" in waiting["message"]


def test_a_missing_cache_directory_is_made_for_every_user(start, registry, tmp_path):
    cache = tmp_path / "missing/cache"
    start(ImageCacheFolder=str(cache)).create(pod_request(shell("true", image=registry().push()))).output()
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (cache.parent, cache, *cache.iterdir())]
    assert modes == [0o1777, 0o1777, 0o700]


def test_containers_share_the_pods_memory_limit(plugin, share):
    def holding(mebibytes, name, first="true"):
        fill = f"dd if=/dev/zero bs={mebibytes}M count=1 | {{ head -c1; touch /share/{name}; sleep 600; }}"
        return shell(f"{first}; {fill}", name)

    containers = holding(50, "large"), holding(30, "small", await_file("large"))
    pod = plugin.create(sharing(share, pod_request(*containers, resources={"limits": {"memory": "64Mi"}})))
    end = pod.end("large")
    assert end["reason"] == "OOMKilled" and "the pod used more than its memory limit of 64Mi" in end["message"]
    eventually((share / "small").exists)
    assert "running" in pod.containers()["small"]["state"]


def test_a_container_that_never_restarts_does_not_run_again_after_an_eviction(plugin, share):
    main = shell("echo run >> /share/runs; sleep 600", restartPolicy="Never")
    pod = plugin.create(sharing(share, pod_request(main, restartPolicy="OnFailure")))
    eventually((share / "runs").exists)
    plugin.pool.tool("condor_vacate_job", pod.job, check=True)
    assert pod.end()["reason"] == "Evicted"
    eventually(lambda: not plugin.pool.queued(pod))
    assert (share / "runs").read_text() == "run\n"


@pytest.mark.parametrize("missing", ["seccompProfile", "read-only"])
def test_a_pod_does_not_run_without_a_protection_that_it_asks_for(start, tmp_path, missing):
    (tmp_path / "forbid.py").write_text(FORBID_SECCOMP)
    lacks = {
        "seccompProfile": f'exec {sys.executable} {tmp_path}/forbid.py {runtime()} "$@"',
        "read-only": 'set -- "${@/%=\\/v\\",ro/=/v\\"}"',
    }
    plugin = start(SingularityPath=wrapped_runtime(tmp_path, lacks[missing]))
    main = shell(
        "echo run",
        securityContext={"seccompProfile": {"type": "RuntimeDefault"}},
        volumeMounts=[{"name": "v", "mountPath": "/v", "readOnly": True}],
    )
    pod = plugin.create(pod_request(main, volumes=[{"name": "v"}]))
    state = pod.when(lambda main: "went back" in json.dumps(main) or "terminated" in main["state"])["state"]
    assert missing in state["waiting"]["message"]
    wrapped_runtime(tmp_path, "")
    assert pod.output() == "run\n"


def test_the_first_pull_has_the_login_of_its_time_and_not_that_of_the_submit(direct, registry):
    node, source = direct(linked=True, Job={"Requirements": "MY.MayStart =?= true"}), registry(login="team:new")

    def store_login(auth):
        logins = json.dumps({"auths": {source.host: {"auth": auth}}})
        node.put("secrets", "login", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": logins})

    expired = base64.b64encode(b"team:expired").decode()
    store_login(expired)
    pod = node.create(shell("true", image=source.push()), imagePullSecrets=[{"name": "login"}])
    pod.when(lambda status: "JobQueued" in json.dumps(status))
    store_login(source.auth)
    node.plugin.pool.tool(
        "condor_qedit", "-constraint", f'InterlinkPodUID == "{pod.uid}"', "MayStart", "true", check=True
    )
    node.plugin.pool.tool("condor_reschedule")
    assert pod.end()["phase"] == "Succeeded"
    assert f"Basic {expired}" not in [headers["Authorization"] for _, headers in source.seen]


def test_a_command_whose_session_is_cut_never_sees_the_end_of_its_input(direct, share):
    node = direct(linked=True)
    pod = node.create(shell("sleep 600")).running()
    script = "echo up; read line; : > /share/whole"
    words = node.command("exec", "-q", "-i", pod.name, "--", "sh", "-c", script, "600.41")
    with subprocess.Popen(words, env=node.cluster.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        assert session.stdout.readline() == b"up\n"
        node.plugin.crash()
        session.wait(60)
    eventually(lambda: not with_word("600.41"), "the command to end")
    assert not (share / "whole").exists()
