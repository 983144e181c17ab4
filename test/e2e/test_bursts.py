"""Pods that arrive together share a submit, and nothing else."""

from collections import Counter

import pytest
from condor import ROUTER, wrap_tool
from plugin import PROGRAMS
from specs import pod_request, shell, staging
from waiting import eventually

# These tell two submits apart, and not two requests.
INCIDENTAL = {"ClusterId", "ProcId", "GlobalJobId", "QDate", "EnteredCurrentStatus", "ServerTime", "TotalSubmitProcs"}
INCIDENTAL |= {"InterlinkPodUID", "InterlinkPodName", "InterlinkEqualsSign", "Iwd", "Out", "AutoClusterId"}
INCIDENTAL |= {"AutoClusterAttrs", "LastRejMatchReason", "LastRejMatchTime", "LastRejMatchNegotiator"}


@pytest.fixture
def slow_submits(tmp_path):
    """The environment in which a burst is sure to gather behind its first pod."""
    return wrap_tool(tmp_path, "condor_submit", 'sleep 1; exec $real "$@"')


def varied_request(number):
    resources = {"limits": {"memory": f"{100 + number}Mi", "cpu": 900 + number}}
    annotations = {"htcondor-job.vk.io/flavor": "ab"[number % 2]}
    if number % 5:
        annotations["htcondor-job.vk.io/attr.Project"] = ["7", 'a, "b" $(c)', "", "d e"][number % 4]
    body = pod_request(
        shell("true", resources=resources), annotations=annotations, terminationGracePeriodSeconds=number
    )
    inputs = [f"https://data.invalid/{number}"] * (number % 3 == 1)
    return staging(body, inputs, [f"file:///out/{number}?a=b"] * (number % 3 == 2))


@pytest.mark.parametrize(
    "numbers",
    [range(12), [2, 8, 11, 14, 17, 23, 1, 4], [1, 4, 7, 13, 16, 19, 3, 6]],
    ids=["all kinds", "outputs before inputs", "inputs before none"],
)
def test_each_job_of_a_mixed_batch_is_what_it_would_be_alone(start, slow_submits, numbers):
    flavors = {name: {"Requirements": f'Site == "{name}"', "AccountingGroups": {"tests": name}} for name in "ab"}
    policy = {"TransferURLs": ["https://data.invalid/", "file:///out/"]}
    plugin = start(env=slow_submits, Job={"AllowedAttributes": ["Project"]}, Flavors=flavors, Policy=policy)
    together = plugin.create_together([varied_request(number) for number in numbers])
    eventually(lambda: all(plugin.pool.queued(pod) for pod in together))
    assert len({plugin.pool.queued(pod)[0]["ClusterId"] for pod in together}) <= 3

    lone = start(Job=plugin.config["Job"], Flavors=flavors, Policy=policy)
    for number, pod in zip(numbers, together, strict=True):
        ads = [plugin.pool.queued(each)[0] for each in (pod, lone.create(varied_request(number)))]
        batched, alone = ({name: ad[name] for name in ad.keys() - INCIDENTAL - {"InterlinkInstance"}} for ad in ads)
        assert batched == alone


def test_a_spooled_batch_has_one_runner_in_the_spool_and_all_of_it_runs(start, own_pool, slow_submits):
    pool = own_pool("START = TARGET.Go =?= true")
    plugin = start(pool, remote=True, env=slow_submits)
    pods = plugin.create_together([pod_request(shell(f"echo {number}")) for number in range(8)])
    eventually(lambda: all(ad["JobStatus"] == 1 for pod in pods for ad in pool.queued(pod) or [{"JobStatus": 0}]))
    size = (PROGRAMS / "interlink-pod-runner").stat().st_size
    runners = Counter(path.stat().st_size for path in (pool.directory / "spool").rglob("*"))[size]
    assert runners == len({pool.queued(pod)[0]["ClusterId"] for pod in pods}) <= 2
    pool.tool("condor_qedit", "-constraint", "true", "Go", "true", check=True)
    assert [pod.output() for pod in pods] == [f"{number}\n" for number in range(8)]


# Each plays a part of HTCondor 25.8, which has no copy_to_spool.
NEW_SUBMIT = """sed -e '/^copy_to_spool/d' -e 's/version >= 25[.]8[.]0/version >= 8.0.0/' | $real "$@" """
NEW_SCHEDD = """text=$(cat)
case $text in *copy_to_spool*) echo 'ERROR: Request to transfer executable cluster1.ickpt failed' >&2; exit 1; esac
printf '%s\\n' "$text" | $real "$@" """


@pytest.mark.parametrize("submit", [NEW_SUBMIT, NEW_SCHEDD], ids=["new tools", "new schedd"])
def test_a_spooled_batch_runs_where_a_cluster_cannot_share_its_runner(start, tmp_path, submit):
    plugin = start(remote=True, env=wrap_tool(tmp_path, "condor_submit", f"sleep 1; {submit}"))
    pods = plugin.create_together([pod_request(shell(f"echo {number}")) for number in range(5)])
    assert [pod.output() for pod in pods] == [f"{number}\n" for number in range(5)]
    assert "could not submit" not in plugin.log()
    jobs = [eventually(lambda pod=pod: plugin.pool.history(pod))[0] for pod in pods]
    assert len({job["ClusterId"] for job in jobs}) < len(pods)


def test_a_batch_runs_behind_a_job_router(start, own_pool, slow_submits):
    pool = own_pool(ROUTER)
    eventually(lambda: "Job_Router" in pool.tool("condor_status", "-any", "-af", "MyType"))
    plugin = start(pool, remote=True, env=slow_submits)
    pods = plugin.create_together([pod_request(shell("echo routed")) for _ in range(4)])
    assert [pod.output() for pod in pods] == ["routed\n"] * 4


def test_a_mixed_batch_runs_where_the_schedd_makes_jobs_one_by_one(start, own_pool, slow_submits, tmp_path):
    plugin = start(
        own_pool("SUBMIT_FACTORY_JOBS_BY_DEFAULT = true"),
        env=slow_submits,
        Job={"SubmitLines": ["max_materialize = 1"]},
    )
    (tmp_path / "a").write_text("a")
    bodies = [pod_request(shell("ls /in", resources={"limits": {"memory": f"{64 + n}Mi"}})) for n in range(4)]
    pods = plugin.create_together([staging(body, [f"file://{tmp_path}/a"] * (n % 2)) for n, body in enumerate(bodies)])
    assert [pod.output() for pod in pods] == ["", "a\n", "", "a\n"]
