"""The packages, made from the programs under test and used away from the checkout."""

import configparser
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from images import BUSYBOX, runtime
from plugin import AS_SYSTEMD_DOES, CHECKOUT, PROGRAMS, Plugin
from specs import pod_request, shell

BUILD = PROGRAMS.parent


def output_of(*words, **options):
    done = subprocess.run(words, text=True, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package(generator, pattern, directory):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", directory)
    (made,) = directory.glob(pattern)
    return made


@pytest.fixture
def containers(busybox):
    return {"SingularityPath": runtime(), "ImageOverrides": {BUSYBOX: str(busybox)}}


def test_a_plain_build_links_the_runner_statically(tmp_path):
    output_of("cmake", "-S", CHECKOUT, "-B", tmp_path, "-G", "Ninja")
    link = output_of("ninja", "-C", tmp_path, "-t", "commands", "interlink-pod-runner").splitlines()[-1].split()
    assert "-static" in link and not [word for word in link if ".so" in Path(word).suffixes]


def test_the_tarball_runs_a_pod_from_any_directory_and_through_a_link(tmp_path, pool, containers):
    output_of("tar", "-xf", package("TGZ", "*.tar.gz", tmp_path), "-C", tmp_path)
    (unpacked,) = (path.parent for path in tmp_path.glob("interlink-htcondor-*/bin"))
    prefix = unpacked.rename(tmp_path / "moved, and with spaces")
    assert sorted(path.name for path in prefix.iterdir()) == ["bin", "lib", "share"]
    (tmp_path / "link").symlink_to(prefix / "bin/interlink-htcondor")
    plugin = Plugin(tmp_path / "daemon", pool, containers, program=tmp_path / "link").start()
    try:
        assert plugin.create(pod_request(shell("echo unpacked"))).output() == "unpacked\n"
    finally:
        plugin.stop()


def unpack_deb(directory, root):
    """Returns the files that an upgrade keeps."""
    deb = package("DEB", "*.deb", directory)
    output_of("dpkg-deb", "--raw-extract", deb, root)
    assert {line.split()[1] for line in output_of("dpkg-deb", "--contents", deb).splitlines()} == {"root/root"}
    output_of("shellcheck", root / "DEBIAN/postinst", root / "DEBIAN/prerm")
    return (root / "DEBIAN/conffiles").read_text().split()


def unpack_rpm(directory, root):
    rpm = package("RPM", "*.rpm", directory)

    def query(*options):
        return output_of("rpm", f"--dbpath={directory}/database", "--query", *options, "--package", rpm)

    output_of("bash", "-ec", 'set -o pipefail; rpm2archive - <"$0" | tar -xz -C "$1"', rpm, root)
    files = [line.split() for line in query("--qf=[%{FILENAMES} %{FILEUSERNAME} %{FILEFLAGS:fflags}\n]").splitlines()]
    assert all("interlink" in path and owner == "root" for path, owner, *_ in files)
    assert {line.split("(")[0] for line in query("--requires").splitlines()} == {"/bin/sh", "rpmlib", "systemd"}
    assert "systemd-sysusers" in query("--scripts")
    return [path for path, _, *flags in files if flags == ["cn"]]


@pytest.mark.parametrize("unpack", [unpack_deb, unpack_rpm])
def test_the_packaged_service_runs_the_sample_pod_over_its_socket(tmp_path, tmp_path_factory, pool, containers, unpack):
    """The unit's command and the packaged configuration, with their paths moved into a directory."""
    root = tmp_path_factory.mktemp("r")
    kept_files = unpack(tmp_path, root)
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(root / "usr/lib/systemd/system/interlink-htcondor.service")
    service = unit["Service"]
    assert (root / "usr/lib/sysusers.d/interlink-htcondor.conf").read_text().split()[1] == service["User"]
    program, flag, path, _ = service["ExecStart"].split()
    assert kept_files == [path]

    config_file = Path(f"{root}{path}")
    config = yaml.safe_load(config_file.read_text()) | containers
    writable = {
        "Socket": "/run/" + service["RuntimeDirectory"],
        "DataRootFolder": "/var/lib/" + service["StateDirectory"],
    }
    for key, directory in writable.items():
        assert config[key].startswith(directory + "/"), "the service may write nowhere else"
        Path(f"{root}{directory}").mkdir(parents=True)
        config[key] = f"{root}{config[key]}"
    config_file.write_text(yaml.safe_dump(config))
    program = root / "usr/bin" / program

    unit.read(root / "usr/lib/systemd/system/interlink-htcondor.socket")
    assert config["Socket"] == f"{root}{unit['Socket']['ListenStream']}"
    assert unit["Socket"]["SocketUser"] == service["User"] and service["RuntimeDirectoryPreserve"] == "yes"
    listener = socket.create_server(config["Socket"], family=socket.AF_UNIX)
    command = [*AS_SYSTEMD_DOES, program, flag, config_file]
    with listener, subprocess.Popen(command, stdin=listener, env=pool.env, cwd="/") as daemon:
        try:
            sample = root / "usr/share/interlink-htcondor/conf/hello-pod.yaml"
            assert "step 3 of 3" in output_of(program, "run", flag, config_file, "--wait-for-daemon=60", sample)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0 and Path(config["Socket"]).is_socket()
