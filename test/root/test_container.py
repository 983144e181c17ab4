"""What a container sees and may do. Each case also runs under podman, whose output ours must equal."""

import pytest
from pods import PRIVATE_NETWORK, ROOT
from specs import pod_request


@pytest.fixture
def both(plugin, podman):
    """both(container, *podman_flags, **pod_fields) is the output, once it is the same here and under podman."""

    def compare(container, *flags, **fields):
        pod = plugin.create(pod_request(container, **fields))
        reference = podman.run(container, *flags)
        assert pod.output() == reference
        return reference

    return compare


def test_directories_in_the_layer_can_be_renamed_and_removed(both, container):
    # mv copies where a rename fails, so the inode tells whether it was one.
    script = """set -e
        mkdir -p /new/inner; before=`stat -c %i /new`; mv /new /moved
        [ $before = `stat -c %i /moved` ] && echo renamed
        rm -r /opt/tree; mkdir /opt/tree; find /opt /moved"""
    assert both(container("small", script)) == "renamed\n/opt\n/opt/tree\n/moved\n/moved/inner\n"


def test_a_directory_of_the_image_can_be_moved(both, container):
    script = "mv /opt/tree /opt/moved && ls /opt && cat /opt/moved/branch/leaf"
    assert both(container("small", script)) == "moved\nleaf\n"


def test_the_layer_holds_more_than_apptainers_own(both, container):
    script = "dd if=/dev/zero of=/opt/large bs=1M count=100 2>/dev/null && stat -c %s /opt/large"
    assert both(container("small", script)) == f"{100 << 20}\n"


def test_the_images_variables_arrive_byte_for_byte(plugin, podman, container):
    def odd_ones(environment):
        return sorted(entry for entry in environment.split("\0") if entry.startswith("ODD_"))

    dump = container("small", command=["cat", "/proc/self/environ"])
    pod = plugin.create(pod_request(dump))
    reference = odd_ones(podman.run(dump))
    assert reference == [
        "ODD_DOLLAR=cost $HOME $(id) ${X}",
        "ODD_EMPTY=",
        'ODD_QUOTES=it\'s "so" \\ é',
        "ODD_TICK=a `b",
    ]
    assert odd_ones(pod.output()) == reference


def test_a_read_only_root_leaves_only_the_volumes_writable(both, container):
    script = """for directory in / /etc /tmp /var/tmp /dev/shm /volume; do
        touch $directory/file 2>/dev/null && echo $directory; done"""
    security = {**ROOT, "readOnlyRootFilesystem": True}
    main = container("small", script, securityContext=security, volumeMounts=[{"name": "v", "mountPath": "/volume"}])
    # With this flag podman would leave /dev/shm read-only too, which a kubelet does not.
    flags = ["--tmpfs=/volume", "--tmpfs=/dev/shm"]
    assert both(main, *flags, volumes=[{"name": "v", "emptyDir": {}}]) == "/dev/shm\n/volume\n"


def test_dev_shm_is_in_memory_and_open_to_all(both, container):
    assert both(container("small", "stat -f -c %T /dev/shm; stat -L -c %a /dev/shm")) == "tmpfs\n1777\n"


def test_the_containers_of_a_pod_share_dev_shm(plugin, podman, container):
    writer = container("small", "echo shared >/dev/shm/new; mv /dev/shm/new /dev/shm/file; exec sleep 600", "writer")
    reader = container("small", "until cat /dev/shm/file 2>/dev/null; do sleep 0.1; done")
    pod = plugin.create(pod_request(reader, writer))
    with podman.serving(writer) as name:
        assert pod.output() == podman.run(reader, f"--ipc=container:{name}") == "shared\n"


@pytest.mark.parametrize("annotations", [{}, PRIVATE_NETWORK], ids=["host", "private"])
def test_the_pod_has_its_own_name_and_hosts(both, container, annotations):
    script = "hostname; echo $HOSTNAME; for name in worker-3 catalog localhost; do getent hosts $name >/dev/null"
    script += " && echo $name resolves; done; getent hosts catalog | cut -d' ' -f1"
    aliases = [{"ip": "127.0.0.9", "hostnames": ["catalog"]}]
    flags = ["--hostname=worker-3", "--add-host=catalog:127.0.0.9"]
    seen = both(container("debian", script), *flags, hostname="worker-3", hostAliases=aliases, annotations=annotations)
    assert seen == "worker-3\nworker-3\nworker-3 resolves\ncatalog resolves\nlocalhost resolves\n127.0.0.9\n"


def test_dev_full_is_full(both, container):
    assert "No space left on device" in both(container("small", "test -c /dev/full && ! echo x 2>&1 >/dev/full"))


@pytest.mark.parametrize("path", ["/proc/1/fd/1", "/proc/1/fd/2", "/dev/stdout", "/dev/stderr"])
def test_the_log_can_be_opened_by_name(both, container, path):
    assert both(container("small", f"echo heard >{path}")) == "heard\n"


@pytest.mark.parametrize("image", ["small", "app"])
def test_port_80_is_open_to_any_user_in_a_private_network(both, container, image):
    script = "echo served >/tmp/page; httpd -p 80 -h /tmp && wget -qO- http://127.0.0.1/page"
    as_containerd_does = "--sysctl=net.ipv4.ip_unprivileged_port_start=0"
    assert both(container(image, script), as_containerd_does, annotations=PRIVATE_NETWORK) == "served\n"


def test_an_annotation_makes_the_command_process_one(both, container):
    main = container("small", "read pid rest </proc/self/stat; echo $pid")
    assert both(main, annotations={"htcondor-job.vk.io/process-one": "main"}) == "1\n"
