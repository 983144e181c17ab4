"""Two teams on one shared file system, each with a Unix user of its own through AccessPoints."""

import contextlib
import copy
import shutil
import subprocess

import pytest
from claims import HOME, Claim, add_class, await_absence
from condor import TOKENS
from direct_node import DirectNode, control_plane
from pods import ROOT
from root_pool import MAPPED, PLAIN, as_user, open_directory
from specs import shell
from waiting import eventually


def in_namespace(node, name):
    """The same node, for the pods and claims of another namespace."""
    node.cluster.ask("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    team = copy.copy(node)
    team.path = f"/api/v1/namespaces/{name}"
    for needed in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
        eventually(lambda path=f"{team.path}/{needed}": node.cluster.call("GET", path)[0] == 200, needed)
    return team


@pytest.mark.quick
def test_each_team_owns_its_folders_and_removes_them_as_itself(start, own_pool, share):
    pool = own_pool(TOKENS)
    root, tokens = open_directory(), open_directory(PLAIN)
    root.chmod(0o1777)
    for user in (PLAIN, MAPPED):
        (tokens / user).write_text(pool.token(user=user))
        (tokens / user).chmod(0o600)
        shutil.chown(tokens / user, PLAIN)
    entries = [pool.access_point(user, TokenFile=str(tokens / user), Namespaces=[user]) for user in (PLAIN, MAPPED)]
    # The second leaves a directory that only one of its subordinate ids can enter.
    scripts = {PLAIN: "touch /h/note", MAPPED: "mkdir -m 700 /h/d && touch /h/d/note && chown -R 1234:1234 /h/d"}

    with contextlib.closing(control_plane(open_directory())) as cluster:
        node = DirectNode(cluster, share)
        settings = node.configured(AccessPoints=entries, Policy={"StorageClasses": {"homes": str(root)}})
        node.plugin = start(PLAIN, pool, cache=False, **settings)
        node.await_registration()
        add_class(node, "homes")
        claims = {user: Claim(in_namespace(node, user), "home", {"storageClassName": "homes"}) for user in scripts}
        for user, claim in claims.items():
            main = shell(scripts[user], securityContext=ROOT, volumeMounts=HOME)
            pod = claim.node.create(main, volumes=claim.source())
            status = pod.end()
            assert status["phase"] == "Succeeded", status
            pod.delete()

        for user, other in ((PLAIN, MAPPED), (MAPPED, PLAIN)):
            (folder,) = root.glob(f"{user}_*")
            assert folder.owner() == user
            listing = subprocess.run([*as_user(other), "ls", folder / "data"], capture_output=True, text=True)
            assert "Permission denied" in listing.stderr
        assert next(root.glob(f"{MAPPED}_*/data/d")).stat().st_uid >= 3000000

        for user, claim in claims.items():
            volume = claim.volume()
            claim.delete()
            await_absence(node, volume)
            assert not list(root.glob(f"{user}_*"))
