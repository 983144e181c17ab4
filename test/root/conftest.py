"""Fixtures for the tests that need root. They run in bed.sh, through ./dev test-root."""

import contextlib

import pytest
from docker_registry import serve
from images import BUSYBOX, busybox_sandbox
from podman import Podman
from root_pool import MAPPED, PLAIN, RootPool, add_accounts, open_directory, start_daemon
from specs import shell


@pytest.fixture(scope="session", autouse=True)
def accounts():
    add_accounts()


@pytest.fixture(scope="session")
def pool():
    with contextlib.closing(RootPool()) as shared:
        yield shared


@pytest.fixture
def own_pool():
    """own_pool(extra_config) starts a pool for this test alone."""
    with contextlib.ExitStack() as started:
        yield lambda extra: started.enter_context(contextlib.closing(RootPool(extra)))


@pytest.fixture(scope="session")
def registry():
    with serve() as port:
        yield f"127.0.0.1:{port}"


@pytest.fixture(scope="session")
def podman(registry):
    return Podman(registry)


@pytest.fixture
def container(registry):
    """container(image, script=None, **fields) describes a container. With no script, the image's command runs."""

    def described(image, script=None, name="main", **fields):
        fields["image"] = f"{registry}/{image}:1"
        return {"name": name, **fields} if script is None else shell(script, name, **fields)

    return described


@pytest.fixture(scope="session")
def busybox():
    """The image of `specs.shell`, which needs no registry."""
    directory = busybox_sandbox(open_directory())
    (directory / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n")
    (directory / "etc/group").write_text("root:x:0:\napp:x:2345:\n")
    return directory


@pytest.fixture(scope="session")
def image_caches(accounts):
    return {user: open_directory(user) for user in (PLAIN, MAPPED)}


@pytest.fixture
def share():
    """The directory for `specs.sharing`."""
    directory = open_directory()
    directory.chmod(0o777)
    return directory


@pytest.fixture
def start(request, image_caches, busybox):
    """start(user=PLAIN, pool=None, cache=True, **config) runs a daemon until the test ends."""
    started = []

    def start_plugin(user=PLAIN, pool=None, cache=True, **config):
        config.setdefault("ImageOverrides", {BUSYBOX: str(busybox)})
        if cache:
            config["ImageCacheFolder"] = str(image_caches[user])
        started.append(start_daemon(pool or request.getfixturevalue("pool"), user, **config))
        return started[-1]

    # Asked for here so that a test's own pool outlasts its daemons.
    request.getfixturevalue("own_pool")
    yield start_plugin
    for plugin in started:
        # Ctrl-C stops the daemon too.
        with contextlib.suppress(ConnectionError):
            print(plugin.get("/pods"))
        code = plugin.stop()
        print(plugin.log()[-3000:])
        plugin.pool.tool("condor_rm", "-constraint", "true")
        assert code == 0, "the daemon did not stop cleanly"


@pytest.fixture
def plugin(start):
    """A daemon whose jobs have no subordinate ids, as on most machines."""
    return start()


@pytest.fixture(params=[PLAIN, MAPPED])
def user(request):
    """The job's user: without subordinate ids, and then with them."""
    return request.param
