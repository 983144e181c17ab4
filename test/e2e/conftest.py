"""Fixtures for the end-to-end tests, which need HTCondor, Apptainer, a static busybox and an ordinary user."""

import contextlib
import os

import pytest
from condor import NO_KEPT_CLAIMS, Pool
from direct_node import DirectNode, control_plane
from file_server import FileServer
from images import BUSYBOX, busybox_sandbox, runtime
from link_client import link_section
from plugin import DAEMON, OPEN_POLICY, Plugin
from registry import Registry


@pytest.fixture(scope="session")
def pool():
    """Shared by the tests of one worker, so they leave its daemons and its configuration alone."""
    assert os.geteuid() != 0, "HTCondor takes no jobs from root; use ./dev test"
    with contextlib.closing(Pool(NO_KEPT_CLAIMS)) as shared:
        yield shared


@pytest.fixture
def own_pool():
    """own_pool(extra_config) starts a pool for this test alone."""
    with contextlib.ExitStack() as started:
        yield lambda extra="": started.enter_context(contextlib.closing(Pool(extra)))


@pytest.fixture(scope="session")
def busybox(tmp_path_factory):
    return busybox_sandbox(tmp_path_factory.mktemp("busybox"))


@pytest.fixture
def registry():
    """registry(**options) starts a `registry.Registry` for this test."""
    with contextlib.ExitStack() as started:
        yield lambda **options: Registry(started, **options)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(FileServer(tmp_path / "store")) as server:
        yield server


@pytest.fixture
def share(tmp_path):
    """The directory for `specs.sharing`."""
    (tmp_path / "share").mkdir()
    return tmp_path / "share"


@pytest.fixture
def start(request, tmp_path, busybox, own_pool):
    """start(pool=None, remote=False, flags=(), env=None, wrapper=(), **config) runs a daemon until the test ends."""
    started = []

    def start_plugin(pool=None, remote=False, flags=(), env=None, wrapper=(), launch=True, program=DAEMON, **config):
        pool = pool or request.getfixturevalue("pool")
        config["ImageOverrides"] = {BUSYBOX: str(busybox), **config.get("ImageOverrides", {})}
        config = {"SingularityPath": runtime(), "QueuePollSeconds": 1, **config}
        if "store" in request.fixturenames:
            prefixes = [*OPEN_POLICY["TransferURLs"], request.getfixturevalue("store").url]
            config.setdefault("Policy", {**OPEN_POLICY, "TransferURLs": prefixes})
        flags = [*(pool.remote_flags() if remote else []), *flags]
        started.append(Plugin(tmp_path / f"daemon{len(started)}", pool, config, flags, env, wrapper, program))
        is_placed_by_the_test = wrapper or program != DAEMON or "DataRootFolder" in config
        if remote and not is_placed_by_the_test:
            started[-1].hide_files()
        return started[-1].start() if launch else started[-1]

    yield start_plugin
    for plugin in filter(lambda each: each.process, started):
        alive = plugin.process.poll() is None
        code = plugin.stop()
        print(plugin.log()[-6000:])
        if uids := ",".join(f'"{pod.uid}"' for pod in plugin.pods[:1000]):
            plugin.pool.tool("condor_rm", "-constraint", f"member(InterlinkPodUID, {{{uids}}})")
        assert code == 0 or not alive, "the daemon did not stop cleanly"


@pytest.fixture
def plugin(start):
    return start()


@pytest.fixture(params=["local", "remote"])
def either_plugin(request, start):
    """A daemon on an access point, and then one with a remote schedd."""
    return start(remote=request.param == "remote")


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    """A control plane that the tests of one worker share, each with a node and a namespace of its own."""
    with contextlib.closing(control_plane(tmp_path_factory.mktemp("kubernetes"))) as cluster:
        yield cluster


@pytest.fixture
def direct(request, start, share):
    """direct(cluster=None, linked=False, values=(), **options) runs the daemon as a node; the options are `start`'s."""
    nodes = []

    def start_node(cluster=None, linked=False, values=(), **options):
        node = DirectNode(cluster or request.getfixturevalue("kubernetes"), share, *values)
        if linked:
            options["Link"] = link_section(**options.get("Link", {}))
        node.plugin = start(**node.configured(**options))
        nodes.append(node)
        return node.await_registration()

    yield start_node
    for node in nodes:
        node.remove_jobs()
