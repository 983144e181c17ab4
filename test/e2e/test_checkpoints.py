"""emptyDirs that come back after an eviction."""

import pytest
from specs import shell
from waiting import eventually

KEEP = "htcondor-job.vk.io/keep-on-eviction"
MOUNTS = [{"name": name, "mountPath": f"/{name}"} for name in ("kept", "other")]
# It adds a letter as it starts, and another in its grace period. The test says what else to do.
SCRIPT = """
trap 'printf t >>/kept/story; . /share/on-term; exit 1' TERM
printf s >>/kept/story; printf x >>/other/story
echo "$(cat /kept/story) $(cat /other/story)" >>/share/seen
while [ ! -e /share/done ]; do sleep 0.1; done
"""


def create(node, names="kept", **spec):
    volumes = [{"name": each["name"], "emptyDir": {}} for each in MOUNTS]
    spec = {"restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 60, "volumes": volumes, **spec}
    return node.create(shell(SCRIPT, volumeMounts=MOUNTS), metadata={"annotations": {KEEP: names}}, **spec)


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_the_last_whole_copy_comes_back_and_goes_with_the_pod(direct, share, remote):
    node = direct(remote=remote, Job={"MaxCheckpointSize": "1Mi"})
    pool, seen = node.plugin.pool, share / "seen"
    seen.touch()
    pod = create(node)

    def evict(starts, on_term="", *flags):
        eventually(lambda: len(seen.read_text().splitlines()) == starts)
        (share / "on-term").write_text(on_term)
        (job,) = pool.queued(pod)
        pool.tool("condor_vacate_job", *flags, f"{job['ClusterId']}.{job['ProcId']}", check=True)

    evict(1)
    evict(2, "head -c 2000000 /dev/zero >/kept/large")
    evict(3, "", "-fast")
    evict(4)
    eventually(lambda: len(seen.read_text().splitlines()) == 5)
    assert seen.read_text().splitlines() == ["s x", "sts x", "sts x", "sts x", "ststs x"]
    assert "1 file(s) with 2 bytes into kept" in pod.event("Restored")["message"]
    eventually(lambda: any("were not saved: they were over" in each["message"] for each in pod.events()))

    (share / "done").touch()
    assert pod.end()["phase"] == "Succeeded"
    eventually(lambda: not pool.queued(pod))
    assert [each for each in node.plugin.data.rglob("*.tar") if each.stat().st_size] == []


def test_what_cannot_be_kept_is_refused(direct):
    node = direct()
    assert '"share" is no emptyDir' in create(node, "kept, share").end()["message"]
    assert "use OnFailure" in create(node, restartPolicy="Never").end()["message"]
