"""Who a container runs as, and what its root may do, beside podman."""

import pwd

import pytest
from pods import PRIVATE_NETWORK, ROOT, notices
from root_pool import MAPPED, PLAIN
from specs import pod_request, sharing, shell
from waiting import eventually

WHO = "id -u; id -g; echo $HOME"

# The first part must work everywhere. The second tells real ids from emulated ones.
ADMINISTER = """set -e
    useradd --create-home --uid 4321 guest
    touch /etc/owned; chown guest:guest /etc/owned
    su guest -c 'echo $USER $HOME'
    echo --; stat -c %u /etc/owned; su guest -c 'id -u'"""

INSTALL = """set -e
    { apt-get update && apt-get install --yes --no-install-recommends nginx cron; } >/tmp/log 2>&1 || {
        tail -n 20 /tmp/log; exit 1; }
    dpkg --audit; dpkg-query --show --showformat '${Package} ${Status}\\n' nginx cron
    echo --; stat -c %U:%G /var/log/nginx/error.log /usr/bin/crontab"""


def check_roots_work(user, output, reference, emulated):
    """Without subordinate ids, the part after the dashes is `emulated`."""
    if user == MAPPED:
        assert output == reference
    else:
        assert output.split("--\n") == [reference.split("--\n")[0], emulated]


@pytest.mark.parametrize(
    ("image", "security", "expected"),
    [
        ("app", {}, "1234\n2345\n/home/app\n"),
        ("small", {"runAsUser": 1234}, "1234\n2345\n/home/app\n"),
        ("app", ROOT, "0\n0\n/root\n"),
        ("app", {"runAsUser": 1234, "runAsGroup": 77}, "1234\n77\n/home/app\n"),
    ],
    ids=["USER", "runAsUser", "root over USER", "runAsGroup"],
)
def test_the_user_and_home_come_from_the_pod_or_else_the_image(
    start, user, podman, container, image, security, expected
):
    main = container(image, WHO, securityContext=security)
    pod = start(user).create(pod_request(main))
    assert podman.run(main) == expected
    assert pod.output() == expected


def test_a_user_without_an_account_can_run(start, user, podman, container):
    main = container("small", "id -u; id -g; touch /tmp/mine", securityContext={"runAsUser": 100123})
    pod = start(user).create(pod_request(main))
    assert pod.output() == podman.run(main) == "100123\n0\n"


@pytest.mark.quick
def test_where_nothing_names_a_user_it_stays_the_jobs(start, user):
    pod = start(user).create(pod_request(shell("id -u")))
    assert int(pod.output()) == pwd.getpwnam(user).pw_uid


def test_the_images_user_owns_its_files(start, user, podman, container):
    script = "set -e; stat -c '%u:%g %a' /srv/data/file; echo more >>/srv/data/file; touch ~/new; cat /srv/data/file"
    main = container("app", script)
    pod = start(user).create(pod_request(main))
    assert pod.output() == podman.run(main) == "1234:2345 600\nprivate\nmore\n"


def test_with_subordinate_ids_root_sees_the_images_owners(start, podman, container):
    script = (
        "stat -c %u:%g /etc/passwd /srv/data/file; su app -c 'cat /srv/data/file; touch /etc/f || echo refused' 2>&-"
    )
    main = container("small", script, securityContext=ROOT)
    pod = start(MAPPED).create(pod_request(main))
    assert pod.output() == podman.run(main) == "0:0\n1234:2345\nprivate\nrefused\n"


@pytest.mark.quick
def test_with_subordinate_ids_the_pods_groups_hold(start):
    script = "touch /v/$N; id -G; stat -Lc '%g %a' /v /v/$N /d/name; echo log >/proc/1/fd/1"
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in "vd"]
    users = {"root": ROOT, "app": {"runAsUser": 1234}, "same": {"runAsUser": 1234, "runAsGroup": 2000}}
    containers = [
        shell(script, securityContext=context, volumeMounts=mounts, env=[{"name": "N", "value": name}]) | {"name": name}
        for name, context in users.items()
    ]
    items = [{"path": "name", "mode": 0o400, "fieldRef": {"fieldPath": "metadata.name"}}]
    volumes = [{"name": "v"}, {"name": "d", "downwardAPI": {"items": items}}]
    context = {"fsGroup": 2000, "supplementalGroups": [3000], "supplementalGroupsPolicy": "Strict"}
    pod = start(MAPPED).create(pod_request(*containers, securityContext=context, volumes=volumes))
    for name, groups in (("root", "0 2000 3000"), ("app", "2345 2000 3000"), ("same", "2000 3000")):
        assert pod.output(name) == f"{groups}\n2000 2777\n2000 644\n2000 440\nlog\n"
    assert "roup" not in pod.end("app").get("message", "")


@pytest.mark.parametrize("annotations", [{}, PRIVATE_NETWORK], ids=["host", "private"])
def test_root_can_add_a_user_chown_and_su(start, user, podman, container, annotations):
    main = container("debian", ADMINISTER, securityContext=ROOT)
    pod = start(user).create(pod_request(main, annotations=annotations))
    reference = podman.run(main)
    assert reference == "guest /home/guest\n--\n4321\n4321\n"
    check_roots_work(user, pod.output(), reference, emulated="0\n0\n")
    assert ("subordinate" in notices(pod)) == (user == PLAIN)


@pytest.mark.parametrize("annotations", [{}, PRIVATE_NETWORK], ids=["host", "private"])
def test_root_can_install_packages(start, user, podman, container, annotations):
    main = container("debian", INSTALL, securityContext=ROOT)
    pod = start(user).create(pod_request(main, annotations=annotations))
    reference = podman.run(main)
    assert reference == "cron install ok installed\nnginx install ok installed\n--\nwww-data:adm\nroot:crontab\n"
    check_roots_work(user, pod.output(), reference, emulated="root:root\nroot:root\n")


def test_root_can_do_it_all_again_after_a_restart(start, user, podman, container, share):
    """useradd would fail on a layer that the first run had left behind."""
    fail_once = "\n[ -e /share/failed ] || { touch /share/failed; exit 1; }"
    main = container("debian", ADMINISTER + fail_once, securityContext=ROOT)
    pod = start(user).create(sharing(share, pod_request(main, restartPolicy="OnFailure")))
    reference = podman.run(container("debian", ADMINISTER, securityContext=ROOT))
    status = pod.when(lambda main: main["state"].get("terminated", {}).get("exitCode") == 0)
    assert status["restartCount"] == 1
    check_roots_work(user, pod.log(Previous=True), reference, emulated="0\n0\n")
    check_roots_work(user, pod.log(), reference, emulated="0\n0\n")


@pytest.mark.parametrize("ending", ["exit", "delete"])
@pytest.mark.quick
def test_the_scratch_directory_is_removed_after_real_chowns(start, ending):
    script = """set -e
        for directory in /tmp/locked /volume/locked; do
            mkdir $directory; touch $directory/file; chown -R 1234:2345 $directory; chmod 700 $directory; done
        stat -c %u /volume/locked"""
    if ending == "delete":
        script += "; exec sleep 600"
    main = shell(script, securityContext=ROOT, volumeMounts=[{"name": "v", "mountPath": "/volume"}])
    plugin = start(MAPPED)
    pod = plugin.create(pod_request(main, volumes=[{"name": "v", "emptyDir": {}}]))
    pod.when(lambda main: "waiting" not in main["state"])
    assert eventually(pod.log, "its output") == "1234\n"
    if ending == "delete":
        pod.delete()
    eventually(lambda: not plugin.pool.scratch_directories(), "the scratch directory to go")
