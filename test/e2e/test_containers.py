"""What a container finds around it: its root, its user, its variables and its pod."""

import json
import subprocess

import pytest
from images import docker_archive, runtime
from specs import pod_request, shell
from waiting import unused_port

PRIVATE = {"htcondor-job.vk.io/network": "private"}


def as_root(script, image, **context):
    return shell(script, image=image, securityContext={"runAsUser": 0, **context})


@pytest.mark.parametrize("options", [[], ["--compat"]])
def test_the_writable_layer_is_a_real_file_system(start, registry, options):
    script = """set -e; mkdir /new; before=`stat -c %i /new`; mv /new /moved; test $before = `stat -c %i /moved`
        rm -r /opt/app; mkdir /opt/app; ls /opt/app; dd if=/dev/zero of=/big bs=1M count=80 2>&-; stat -c %s /big"""
    main = shell(script, image=registry().push({"opt/app/old": ""}))
    assert start(SingularityDefaultOptions=options).create(pod_request(main)).output() == f"{80 << 20}\n"


@pytest.mark.parametrize("form", ["registry", "archive", "sif", "sandbox"])
def test_the_images_variables_arrive_byte_for_byte(plugin, registry, tmp_path, form):
    values = {
        "PATH": "/bin:/opt/$x",
        "COST": "$HOME ${A:-b} $(id) `id",
        "QUOTES": 'it\'s "so" \\ \\n é',
        "LINES": "one\r\ntwo\n",
        "EMPTY": "",
        "UID": "7",
        "LANG": "de_DE.UTF-8",
        "HOME": "/of the image",
        "LD_LIBRARY_PATH": "/opt/lib",
        "OMP_NUM_THREADS": "9",
    }
    # Apptainer leaves such a name out when it makes a sandbox.
    values |= {} if form == "sandbox" else {"app.mode": "fast"}
    env = [f"{name}={value}" for name, value in values.items()]
    image = registry().push(Env=env[1:]) if form == "registry" else docker_archive(tmp_path / "image.tar", Env=env)
    values["PATH"] = "/bin" if form == "registry" else values["PATH"]
    if form in ("sif", "sandbox"):
        sandbox = ["--sandbox"] if form == "sandbox" else []
        subprocess.run([runtime(), "-s", "build", *sandbox, tmp_path / form, image], check=True)
        image = str(tmp_path / form)
    dump = {"name": "main", "image": image, "command": ["/bin/busybox", "cat", "/proc/self/environ"]}
    found = dict(entry.split("=", 1) for entry in plugin.create(pod_request(dump)).output().split("\0")[:-1])
    assert {name: found.get(name) for name in values} == values


def test_the_user_is_the_containers_else_the_pods_else_the_images_else_the_jobs(plugin, registry):
    source = registry()
    named, plain = source.push(User="web:staff", tag="named"), source.push(tag="plain")
    who = "echo `id -u` `id -g` $HOME; touch /etc/mine"
    own = shell(who, "own", image=named, securityContext={"runAsUser": 4242})
    of_pod = plugin.create(
        pod_request(shell(who, image=named), own, securityContext={"runAsUser": 1001, "runAsGroup": 7})
    )
    of_image = plugin.create(pod_request(shell(who, image=named), shell("id -u; whoami", "job", image=plain)))
    assert (of_pod.output("own"), of_pod.output()) == ("4242 7 /\n", "1001 7 /srv/web\n")
    assert of_image.output() == "1001 50 /srv/web\n"
    assert of_image.output("job").split() == [plugin.pool.tool("id", "-u"), plugin.pool.tool("id", "-un")]


@pytest.mark.parametrize("annotations", [{}, PRIVATE])
def test_root_can_act_as_root_also_after_a_restart(plugin, registry, annotations):
    script = """set -e; id -u; touch /etc/f; chown web:staff /etc/f; sed -i s/x/y/ /etc/group; su web -c 'echo switched'
        test -e /v/again || { touch /v/again; exit 1; }"""
    main = as_root(script, registry().push()) | {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    body = pod_request(main, annotations=annotations, restartPolicy="OnFailure", volumes=[{"name": "v"}])
    pod = plugin.create(body)
    assert pod.output() == pod.log(Previous=True) == "0\nswitched\n"


def test_a_container_that_cannot_have_its_user_says_so(plugin, registry):
    source = registry()
    rooted = shell("true", image=source.push(User="root", tag="root"), securityContext={"runAsNonRoot": True})
    pod = plugin.create(pod_request(rooted, shell("true", "ghost", image=source.push(User="ghost", tag="ghost"))))
    assert pod.end()["reason"] == "CreateContainerConfigError" and "runAsNonRoot" in pod.end()["message"]
    assert pod.end("ghost")["exitCode"] == 128 and '"ghost"' in pod.end("ghost")["message"]


def test_restrictions_hold_even_for_root(plugin, registry):
    script = """for place in /etc/f /tmp/f /v/f /frozen/f; do touch $place 2>&- && echo $place; done
        mount -o remount,rw / 2>&- || echo locked; unshare -U true 2>&- || echo filtered
        grep -E 'CapEff|NoNewPrivs' /proc/self/status; echo bye > /done"""
    context = {
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    mounts = [{"name": "v", "mountPath": "/v"}, {"name": "v", "mountPath": "/frozen", "readOnly": True}]
    main = as_root(script, registry().push(), **context) | {"volumeMounts": mounts, "terminationMessagePath": "/done"}
    pod = plugin.create(pod_request(main, volumes=[{"name": "v"}]))
    assert pod.output().split() == ["/v/f", "locked", "filtered", "CapEff:", f"{1:016x}", "NoNewPrivs:", "1"]
    assert pod.end()["message"] == "bye\n"


def test_a_setting_that_is_not_kept_shows_in_the_status(either_plugin):
    main = shell("sleep 600", securityContext={"privileged": True})
    pod = either_plugin.create(pod_request(main, securityContext={"seLinuxOptions": {"level": "s0"}}))
    assert (
        pod.running()["lastState"]["waiting"]["message"] == "privileged is not granted; seLinuxOptions are not applied"
    )
    assert pod.summary()["notices"] == ["privileged is not granted", "seLinuxOptions are not applied"]


def test_a_pod_has_its_own_name_shared_memory_and_devices(plugin):
    script = """hostname; cat /etc/hostname /dev/shm/note; grep catalog /etc/hosts; hostname -i
        echo one > /proc/1/fd/1; echo two > /proc/1/fd/2; echo x 2>&- > /dev/full || echo full
        ls -A / | grep -c interlink"""
    writer = shell("echo shared > /dev/shm/note", "writer")
    aliases = [{"ip": "127.0.0.7", "hostnames": ["catalog", "db"]}]
    pod = plugin.create(
        pod_request(shell(script + "; true"), initContainers=[writer], hostname="w3", hostAliases=aliases)
    )
    expected = "w3 w3 shared 127.0.0.7 catalog db 127.0.0.1 one two full 0"
    assert pod.output().split() == expected.split()


@pytest.mark.parametrize("directory", ["/dev/shm", "/memory"])
def test_files_in_memory_count_against_the_limit(plugin, directory):
    main = shell(
        f"dd if=/dev/zero of={directory}/f bs=1M count=80; sleep 600",
        resources={"limits": {"memory": "48Mi"}},
        volumeMounts=[{"name": "v", "mountPath": "/memory"}],
    )
    end = plugin.create(pod_request(main, volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}])).end()
    assert end["reason"] == "OOMKilled" and "48Mi" in end["message"]


def test_port_80_is_open_to_any_user_in_a_private_network(plugin):
    probe = {"tcpSocket": {"port": "web"}, "periodSeconds": 1}
    main = shell("httpd -f -p 80", ports=[{"name": "web", "containerPort": 80}], readinessProbe=probe)
    assert (
        plugin.create(pod_request(main, annotations=PRIVATE)).when(lambda status: status["ready"])["restartCount"] == 0
    )


def test_a_command_can_be_process_one(plugin):
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "cat /proc/1/comm > /seen; mv /seen /hooked"]}}}
    main = shell("echo $$$$; until cat /hooked 2>&-; do sleep 0.1; done; exit 7", lifecycle=hook)
    missing = shell("", "missing", command=["nope"])
    pod = plugin.create(pod_request(main, missing, annotations={"htcondor-job.vk.io/process-one": "main, missing"}))
    assert (pod.end()["exitCode"], pod.log()) == (7, "1\nsh\n")
    assert pod.end("missing")["reason"] == "StartError" and "nope" in pod.end("missing")["message"]


def test_thread_counts_and_the_jobs_credentials_reach_the_container(start):
    # As HTCondor lays them out for use_oauth_services, which takes a credential monitor that this pool does not have.
    prefix = "mkdir creds; echo token > creds/storage.use; export _CONDOR_CREDS=$PWD/creds"
    main = shell(
        "echo $OMP_NUM_THREADS $MKL_NUM_THREADS; cat $_CONDOR_CREDS/storage.use",
        resources={"requests": {"cpu": "2"}},
        env=[{"name": "MKL_NUM_THREADS", "value": "5"}],
    )
    assert start(CommandPrefix=prefix).create(pod_request(main)).output() == "2 5\ntoken\n"


@pytest.mark.parametrize(
    ("remote", "host_networks"), [(False, (False, False)), (True, (True, True)), (False, (True, False))]
)
def test_a_pod_whose_port_is_taken_waits_for_another_machine(start, remote, host_networks):
    plugin, port = start(remote=remote), unused_port()
    replica = shell(f"httpd -f -p 127.0.0.1:{port}", ports=[{"containerPort": port}])
    pods = [plugin.create(pod_request(replica, hostNetwork=each)) for each in host_networks]
    pods[0].when(lambda _: any("is taken" in json.dumps(pod.containers()) for pod in pods))
    waiting, running = sorted(pods, key=lambda pod: "is taken" not in json.dumps(pod.containers()))
    assert f"port {port}/TCP is taken on" in waiting.waiting("JobQueued")["message"]
    running.running()
    running.delete()
    assert waiting.running()["restartCount"] == 0
