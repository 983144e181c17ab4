"""What sites that ran the Python plugin rely on."""

import uuid

from condor import wrap_tool
from plugin import Pod
from specs import await_file, pod_request, shell
from waiting import eventually


def test_flags_reach_htcondors_tools(start, pool, tmp_path):
    expected = {
        "--schedd-name": "_condor_SCHEDD_NAME",
        "--auth-method": "_condor_SEC_DEFAULT_AUTHENTICATION_METHODS",
        "--cadir": "_condor_AUTH_SSL_CLIENT_CADIR",
        "--certfile": "_condor_AUTH_SSL_CLIENT_CERTFILE",
        "--keyfile": "_condor_AUTH_SSL_CLIENT_KEYFILE",
        "--proxy": "X509_USER_PROXY",
        "--debug": "_condor_TOOL_DEBUG",
        "--condor-config": "CONDOR_CONFIG",
        "--bearer-token-file": "BEARER_TOKEN_FILE",
    }
    flags = [word for flag in expected for word in (flag, f"/x/{flag[2:]}")]
    seen = tmp_path / "seen"
    wrap_tool(tmp_path, "condor_status", "exit 1")
    start(flags=[*flags, "--dummy-job"], env=wrap_tool(tmp_path, "condor_q", f"env > {seen}.new; mv {seen}.new {seen}"))
    eventually(seen.exists)
    assert {f"{name}=/x/{flag[2:]}" for flag, name in expected.items()} <= set(seen.read_text().splitlines())


def test_host_mode_is_for_exactly_host_and_host_site(plugin):
    script = {
        "name": "main",
        "image": "host:T2_XX",
        "command": ["env", "/usr/bin/python3"],
        "args": ["unused", "import os; print('a; b', os.environ['V'])"],
        "env": [{"name": "V", "value": "v"}],
    }
    pod = plugin.create(
        pod_request(
            script,
            shell("test -x /usr/bin/condor_q && exit 8", "plain", image="host"),
            shell("true", "ghost", image="/ghost"),
        )
    )
    assert (
        pod.output() == "a; b v\n"
        and pod.end("plain")["exitCode"] == 8
        and pod.end("ghost")["reason"] == "ErrImagePull"
    )


def test_prefix_tunnel_commands_pre_exec_and_runtime_options(start, share):
    annotations = {
        "interlink.eu/wstunnel-client-commands": f"echo tunnel $POD_IP >> {share}/order; sleep 600 &",
        "slurm-job.vk.io/pre-exec": f"echo pre-exec >> {share}/order; cd /",
        "interlink.eu/pod-ip": "127.0.0.9",
        "htcondor-job.vk.io/singularity-options": f"--bind '{share}:/by option'",
        "slurm-job.vk.io/singularity-options": "--env SECOND=2",
    }
    prefix = f"echo noise; export APPTAINERENV_FIRST=1; echo prefix >> {share}/order"
    for remote in (False, True):
        (share / "order").write_text("")
        plugin = start(remote=remote, CommandPrefix=prefix, SingularityDefaultOptions=["--env THIRD=3"])
        pod = plugin.create(
            pod_request(shell("cat '/by option/order'; echo $FIRST $SECOND $THIRD $POD_IP"), annotations=annotations)
        )
        assert pod.output() == "prefix\ntunnel 127.0.0.9\npre-exec\n1 2 3 127.0.0.9\n"
        eventually(lambda plugin=plugin, pod=pod: not plugin.pool.queued(pod))


def test_a_prelude_that_fails_fails_the_pod_in_its_own_words(start):
    end = start(CommandPrefix="echo no such module >&2; exit 0").create(pod_request(shell("true"))).end()
    assert end["exitCode"] and "no such module" in end["message"]


def test_the_workload_starts_through_the_mesh_script_and_still_stops_gracefully(plugin, share):
    # Shaped like interLink's: new namespaces, another directory, and the workload unquoted in the background.
    mesh = """cat <<'END' > $TMPDIR/mesh.sh
#!/bin/bash
set -em
cd /
unshare --user --map-root-user --net --mount sh -c 'ip link set lo up; $@' sh "$@" &
fg 1
END
"""
    script = "trap 'echo > /share/term; exit' TERM; grep -c : /proc/net/dev; sleep 600 & wait"
    main = shell(script, volumeMounts=[{"name": "share", "mountPath": "/share"}])
    pod = plugin.create(
        pod_request(
            main,
            annotations={"slurm-job.vk.io/pre-exec": mesh},
            volumes=[{"name": "share", "hostPath": {"path": str(share)}}],
        )
    )
    pod.running()
    assert eventually(pod.log) == "1\n"
    pod.delete()
    eventually((share / "term").exists)


def test_a_job_script_stands_for_all_containers(plugin):
    body = pod_request(shell("false"), shell("false", "other"), initContainers=[shell("false", "init")])
    pod = plugin.create({**body, "jobScript": "#!/bin/bash\necho scripted\nexit 12\n"})
    assert pod.end()["exitCode"] == pod.end("other")["exitCode"] == 12 and pod.log() == "scripted\n"


def test_pod_data_can_stay_behind_and_image_root_is_a_prefix(start, busybox):
    main = shell("test ! -e /c", image="/" + busybox.name, volumeMounts=[{"name": "c", "mountPath": "/c"}])
    annotations = {"htcondor-job.knoc.io/image-root": str(busybox.parent)}
    body = pod_request(main, volumes=[{"name": "c", "configMap": {"name": "c"}}], annotations=annotations)
    assert start(ExportPodData=False).create(body).output() == ""


def test_jobs_left_running_are_adopted(start, pool, share):
    plugin = start(launch=False)
    plugin.data.mkdir()
    pods = []
    for layout, script in (
        ("{0}.jid", await_file("go").replace("/share", str(share)) + "; exit 3"),
        ("{0}/{0}.jid", "sleep 600"),
    ):
        pod = Pod(plugin, pod_request(shell("true"), shell("true", "other"), annotations={"JobID": "1"}))
        stem = f"{pod.manifest['metadata']['name']}-{pod.uid}"
        (share / f"{stem}.sh").write_text(f"#!/bin/sh\n{script}\n")
        (share / f"{stem}.sh").chmod(0o755)
        pod.job = pool.tool(
            "condor_submit",
            "-terse",
            "-",
            stdin=f"executable = {share}/{stem}.sh\ninitialdir = {share}\nqueue\n",
            check=True,
        ).split(".")[0]
        jid = plugin.data / layout.format(stem)
        jid.parent.mkdir(exist_ok=True)
        jid.write_text(pod.job)
        pods.append(pod)
    (plugin.data / f"junk-{uuid.uuid4()}.jid").write_text("not a number")
    plugin.start()
    ending, deleted = pods
    assert ending.running("other")["ready"] and deleted.running()
    (share / "go").touch()
    assert ending.end()["exitCode"] == 3
    for pod in pods:
        pod.delete()
    eventually(lambda: not pool.ads("condor_q", f"ClusterId == {deleted.job}"))
    eventually(lambda: [path.name[:4] for path in plugin.data.rglob("*.jid")] == ["junk"])
