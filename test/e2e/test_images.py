"""Images from a registry: pulls, logins and the cache."""

import json
import os
import tarfile

import pytest
from images import BUSYBOX
from registry import link
from specs import await_file, pod_request, sharing, shell
from targets import self_signed
from waiting import eventually


def output_of(plugin, script, image, **fields):
    return plugin.create(pod_request(shell(script, image=image, **fields))).output()


def test_layers_are_laid_over_each_other(plugin, registry):
    lower = {"app/old": "", "app/kept": "lower", "emptied/old": "", "lib": link("/usr/lib"), "usr/lib/one": ""}
    upper = {
        "app/.wh.old": "",
        "emptied/new": "",
        "emptied/.wh..wh..opq": "",
        "lib/two": "",
        "app/café": "é",
        "app/twin": {"type": tarfile.LNKTYPE, "linkname": "app/kept"},
    }
    image = registry().push(
        lower, upper, Entrypoint=["sh", "-c"], Cmd=["echo * /emptied/* /usr/lib/*; cat twin"], WorkingDir="/app"
    )
    listed = plugin.create(pod_request({"name": "main", "image": image})).output().split()
    assert listed == ["café", "kept", "twin", "/emptied/new", "/usr/lib/one", "/usr/lib/two", "lower"]


def test_a_pulled_image_gets_the_runtimes_variables_and_no_library_path(start, registry):
    plugin = start(SingularityDefaultOptions=["--env SITE=set"])
    assert output_of(plugin, "echo $SITE ${LD_LIBRARY_PATH-unset}", registry().push()) == "set unset\n"


@pytest.mark.parametrize("policy", ["Never", "Always"])
def test_a_failed_pull_waits_in_the_registrys_words_and_is_no_restart(either_plugin, registry, policy):
    source = registry()
    source.refusal = (429, "TOOMANYREQUESTS", "come back later")
    pod = either_plugin.create(pod_request(shell("sleep 600", image=source.push()), restartPolicy=policy))
    assert "429: TOOMANYREQUESTS come back later" in pod.waiting("ImagePullBackOff")["message"]
    source.refusal = None
    running = pod.running()
    assert (running["restartCount"], running["lastState"]) == (0, {})


def test_the_deadline_and_the_sites_limit_end_the_wait_for_an_image(start, registry):
    mistyped = shell("true", image=registry().push() + "0")
    sleeper = shell("sleep 600", "other")
    limited = start(Job={"ImagePullTimeoutSeconds": 1}).create(pod_request(mistyped, sleeper, restartPolicy="Always"))
    timed = start().create(pod_request(mistyped, restartPolicy="Always", activeDeadlineSeconds=12))
    assert limited.end()["reason"] == "ErrImagePull"
    assert "ImagePullTimeoutSeconds" in limited.end()["message"] and "MANIFEST_UNKNOWN" in limited.end()["message"]
    assert limited.end("other")["exitCode"] != 0
    assert timed.end()["reason"] == "DeadlineExceeded"


def test_a_pull_outlasts_a_cut_layer_and_keeps_the_finished_ones(start, registry):
    source = registry()
    image = source.push({"data": os.urandom(100_000), "marker": "whole"})
    source.cut = source.last_layer()
    pod = start().create(pod_request(shell("cat /marker", image=image)))
    pod.when(lambda main: "trying again after" in json.dumps(main))
    source.cut = None
    assert pod.output() == "whole"
    assert sum(path[1:] != source.last_layer() for path, _ in source.seen_by_store) == 2, "the config and one layer"

    source.cut = source.last_layer()
    end = start(Job={"ImagePullTimeoutSeconds": 1}).create(pod_request(shell("true", image=image))).end()
    assert end["reason"] == "ErrImagePull" and "gave up after 1 s" in end["message"]


def test_an_eviction_during_the_pull_does_not_fail_a_pod_that_runs_only_once(either_plugin, registry):
    source = registry()
    source.refusal = (503, "UNAVAILABLE", "")
    pod = either_plugin.create(pod_request(shell("echo once", image=source.push())))
    pod.waiting("ImagePullBackOff")
    either_plugin.pool.tool("condor_vacate_job", pod.job, check=True)
    eventually(lambda: either_plugin.pool.queued(pod)[0]["NumShadowStarts"] > 1, "a second attempt")
    source.refusal = None
    assert pod.output() == "once\n" and pod.containers()["main"]["restartCount"] == 0


def test_the_login_goes_to_its_registry_alone_and_opens_the_cache_to_nobody_else(start, registry, tmp_path):
    private, public = registry(login="site:secret"), registry()
    cache = str(tmp_path / "cache")
    plugin = start(RegistryAuthFile=private.write_login(tmp_path / "auth.json"), ImageCacheFolder=cache)
    image = private.push()
    seen = output_of(plugin, "env; cat /proc/1/environ /proc/1/cmdline; grep -rl secret /etc /tmp /run; true", image)
    assert private.auth not in seen and "secret" not in seen
    assert output_of(plugin, "echo public", public.push()) == "public\n"
    assert not any(headers["Authorization"] for _, headers in public.seen + private.seen_by_store)

    for name in (image, f"{image}@{private.digest}"):
        stranger = start(ImageCacheFolder=cache).create(pod_request(shell("true", image=name)))
        assert (
            "who are you" in stranger.when(lambda main: "ImagePull" in json.dumps(main))["state"]["waiting"]["message"]
        )


def test_the_pull_policy_holds_with_the_cache(start, registry, tmp_path):
    source, plugin = registry(), start(ImageCacheFolder=str(tmp_path / "cache"))
    image = source.push({"version": "old"})
    pinned = f"{image}@{source.digest}"
    never = plugin.create(pod_request(shell("cat /version", image=image, imagePullPolicy="Never")))
    assert "imagePullPolicy is Never" in never.waiting("ErrImageNeverPull")["message"] and not source.seen
    assert output_of(plugin, "cat /version", image, imagePullPolicy="Always") == "old"
    assert output_of(plugin, "cat /version", image, imagePullPolicy="Always") == "old" and source.layer_pulls() == 2
    assert never.output() == "old"

    source.push({"version": "new"})
    asked = len(source.seen)
    cached = plugin.create(pod_request(shell("cat /version", image=image)))
    assert cached.output() == "old" and len(source.seen) == asked
    assert cached.containers()["main"]["imageID"] == pinned.replace(":1@", "@")
    assert output_of(plugin, "cat /version", image, imagePullPolicy="Always") == "new"
    assert output_of(plugin, "cat /version", pinned, imagePullPolicy="Always") == "old"


def test_an_image_is_a_read_only_volume(start, registry, tmp_path):
    source = registry(login="site:secret")
    plugin = start(RegistryAuthFile=source.write_login(tmp_path / "auth.json"))
    image = source.push({"data/model": "weights\n", "out": link("/etc")})

    def mounting(script, sub_path, reference=image, **fields):
        mounts = [{"name": "v", "mountPath": "/v"}, {"name": "v", "mountPath": "/part", "subPath": sub_path}]
        volumes = [{"name": "v", "image": {"reference": reference, **fields}}]
        return plugin.create(pod_request(shell(script, volumeMounts=mounts), volumes=volumes))

    pulled = mounting("echo $(ls -A /v); cat /part/model; touch /v/new /part/new 2>&1 | grep -c Read-only", "data")
    local = mounting("ls /part/sh; touch /v/new 2>&1 | grep -c Read-only", "bin", BUSYBOX)
    missing, leaving = mounting("true", "none"), mounting("true", "out")
    never = mounting("true", "data", pullPolicy="Never")
    assert pulled.output() == "bin data etc out\nweights\n2\n"
    assert local.output() == "/part/sh\n1\n"
    assert 'has no "none"' in missing.end()["message"] and "leads out" in leaving.end()["message"]
    assert "as a volume" in never.waiting("ErrImageNeverPull")["message"]


def test_the_cache_keeps_to_its_size_but_spares_what_runs(start, registry, share, tmp_path):
    source, plugin = registry(), start(ImageCacheFolder=str(tmp_path / "cache"), ImageCacheSize="1Mi")
    held, dropped, last = (source.push({"name": name}, tag=name) for name in ("held", "dropped", "last"))
    holder = plugin.create(sharing(share, pod_request(shell(f"{await_file('go')}; cat /name", image=held))))
    holder.running()
    for image in (dropped, last):
        pod = plugin.create(pod_request(shell("true", image=image)))
        pod.output()
        eventually(lambda pod=pod: not plugin.pool.queued(pod))
    assert sorted(path.read_text() for path in tmp_path.glob("cache/*/*/*/rootfs/name")) == ["held", "last"]
    (share / "go").touch()
    assert holder.output() == "held"


def test_a_layer_that_is_not_what_its_digest_says_is_not_run(plugin, registry):
    source = registry()
    image = source.push({"marker": "honest"})
    honest = list(source.contents)[2]
    source.push({"marker": "forged"}, tag="2")
    source.contents[honest] = list(source.contents.values())[-4]
    pod = plugin.create(pod_request(shell("cat /marker", image=image)))
    assert "has another digest" in pod.waiting("ImagePullBackOff")["message"]


def test_a_registrys_certificate_is_checked(start, registry, tmp_path):
    certificate = self_signed(tmp_path / "registry.pem", "localhost")
    image = registry(certificate=certificate).push()
    distrusting = start().create(pod_request(shell("true", image=image)))
    assert output_of(start(CommandPrefix=f"export SSL_CERT_FILE={certificate}"), "echo trusted", image) == "trusted\n"
    assert "is not trusted" in distrusting.waiting("ImagePullBackOff")["message"]


def test_the_runtime_pulls_where_the_machine_has_settings_for_it(start, registry, tmp_path):
    source = registry(login="site:secret")
    image = source.push(User="web", Env=["PRICE=$5 `each`"], WorkingDir="/srv")
    plugin = start(CommandPrefix="export APPTAINER_NOHTTPS=1", RegistryAuthFile=source.write_login(tmp_path / "auth"))
    seen = output_of(plugin, 'id -u; pwd; echo "$PRICE"', f"{image}@{source.digest}")
    assert seen == "1001\n/srv\n$5 `each`\n"
    assert not any("interlink" in headers["User-Agent"] for _, headers in source.seen)


def test_an_image_that_is_a_link_cannot_leave_the_allowed_paths(start, busybox, share):
    os.symlink(busybox, share / "image")
    end = start(Policy={"HostPaths": [str(share)]}).create(pod_request(shell("true", image=f"{share}/image"))).end()
    assert end["exitCode"] == 128 and "leads out" in end["message"]
