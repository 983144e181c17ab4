"""Pods on a busy pool: kept claims, priorities, and what a queued pod says."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from condor import NO_KEPT_CLAIMS, wrap_tool
from direct_node import state_of
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

QUICK = {"RefreshSeconds": 1}
FLAVOR = "htcondor-job.vk.io/flavor"
GPUS = "MACHINE_RESOURCE_GPUs = GPU-aaaa1111\n"


def claims(pool):
    return pool.tool("condor_status", "-constraint", "DynamicSlot", "-af", "Activity", check=True).split()


def says(pod, text):
    pod.when(lambda status: text in status["state"]["waiting"]["message"])


def test_the_next_pods_start_on_the_kept_claim_without_a_negotiator(start, own_pool, share):
    pool = own_pool("NUM_CPUS = 4")
    keeps = {"Job": {"KeepClaimSeconds": 600}, "Capacity": QUICK}
    local, remote = start(pool, **keeps), start(pool, remote=True, **keeps)
    whole = {"requests": {"cpu": "4"}}

    def step(plugin, name, counted_as):
        pod = plugin.create(sharing(share, pod_request(shell(await_file(name), resources=whole))))
        eventually(lambda: plugin.metric(f"interlink_claim_{counted_as}_total") == 1, counted_as)
        (ad,) = pool.queued(pod)
        (share / name).touch()
        assert pod.end()["exitCode"] == 0
        eventually(lambda: claims(pool) == ["Idle"], "the kept claim")
        return ad["PublicClaimId"]

    first = step(local, "first", "misses")
    eventually(lambda: local.get("/inventory")["cluster"]["cpu"]["free"] == 0)
    eventually(lambda: local.ping()["resources"]["cpu"] == "4", "the kept claim to count as available")
    pool.tool("condor_off", "-fast", "-negotiator", check=True)
    eventually(lambda: not pool.tool("pgrep", "-P", str(pool.master.pid), "-f", "condor_negotiator"), "no negotiator")
    assert step(local, "second", "hits") == step(remote, "third", "hits") == first
    assert (local.metric("interlink_claim_misses_total"), remote.metric("interlink_claim_misses_total")) == (1, 0)


def test_a_claim_is_kept_for_a_minute_unless_it_has_gpus_or_the_site_says_otherwise(start, own_pool):
    pool = own_pool("START = false")
    flavors = {"brief": {"KeepClaimSeconds": 5}, "gpu": {"SubmitLines": ["request_gpus = 1"]}}
    plugin = start(pool, Flavors=flavors)
    gpu = {"limits": {"nvidia.com/gpu": "1"}}
    bodies = [
        pod_request(shell("true")),
        pod_request(shell("true", resources=gpu)),
        pod_request(shell("true"), annotations={FLAVOR: "gpu"}),
        pod_request(shell("true"), annotations={FLAVOR: "brief"}),
        pod_request(shell("true", resources=gpu), annotations={FLAVOR: "brief"}),
    ]
    seconds = [pool.tool("condor_q", pod.job, "-af", "KeepClaimIdle") for pod in plugin.create_together(bodies)]
    assert seconds == ["60", "0", "0", "5", "5"]


def test_a_machine_that_cannot_run_a_pod_loses_its_claim(start, own_pool):
    # It may take the job only once, so that any claim is that of the first attempt.
    pool = own_pool("START = (TARGET.NumJobCompletions ?: 0) == 0")
    plugin = start(pool, SingularityPath="/nonexistent/apptainer", Job={"KeepClaimSeconds": 600})
    says(plugin.create(pod_request(shell("true"))), "went back to HTCondor's queue")
    eventually(lambda: pool.tool("condor_status", "-af", "JobStarts") == "1", "the partitionable slot alone")


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_jobs_get_their_pods_priorities_within_one_submit_too(start, own_pool, tmp_path, remote):
    pool = own_pool("START = false")
    gate = tmp_path / "gate"
    slow = wrap_tool(tmp_path, "condor_submit", f'until [ -e {gate} ]; do sleep 0.05; done; exec $real "$@"')
    plugin = start(pool, remote=remote, env=slow)
    expected = {0: 0, 7: 7, -3: -3, 2_000_001_000: 1_000_000_002, 2_000_000_000: 1_000_000_001}
    bodies = [pod_request(shell("true"), priority=each) for each in expected]
    with ThreadPoolExecutor(1) as thread:
        created = thread.submit(plugin.create_together, bodies)
        eventually(lambda: plugin.metric('interlink_pods{state="Pending"}') == len(bodies), "all creates")
        gate.touch()
    ads = [eventually(lambda pod=pod: pool.queued(pod))[0] for pod in created.result()]
    assert [ad["JobPrio"] for ad in ads] == list(expected.values())
    assert len({ad["ClusterId"] for ad in ads}) < len(ads)


def test_a_queued_pod_says_that_no_machine_meets_its_requirements_only_if_that_is_certain(start, own_pool, tmp_path):
    pool = own_pool(f'START = false\n{GPUS}Site = "here"\nSTARTD_ATTRS = Site')
    requirements = {
        "elsewhere": 'TARGET.Site == "there"',
        "unscoped": 'Site == "there" && MY.ProcId >= 0',
        "here": 'TARGET.Site == "here" && TARGET.Memory > 0',
        "the-jobs": 'JobUniverse == 5 && (TARGET.Site == "there" || MY.ProcId >= 0)',
    }
    broken = tmp_path / "broken"
    faulty = f'[ "$1" = -constraint ] && [ -e {broken} ] && exit 1; exec $real "$@"'
    flavors = {name: {"Requirements": text} for name, text in requirements.items()}
    plugin = start(pool, env=wrap_tool(tmp_path, "condor_status", faulty), Flavors=flavors, Capacity=QUICK)
    never, free = "no machine meets its requirements", "a slot of its size is free"

    def queued(name):
        return plugin.create(pod_request(shell("true"), annotations={FLAVOR: name}))

    possible = [queued("here"), queued("the-jobs")]
    for pod in possible:
        says(pod, free)
    gpu = shell("true", resources={"limits": {"nvidia.com/gpu": "1"}})
    other_model = plugin.create(pod_request(gpu, annotations={"htcondor-job.vk.io/gpu-model": "H100"}))
    impossible = [queued("elsewhere"), queued("unscoped"), other_model]
    for pod in impossible:
        says(pod, never)
    for pod in possible:
        says(pod, free)
    broken.touch()
    says(impossible[0], free)


def test_a_node_offers_a_full_pool_and_its_pods_queue_by_priority(direct, own_pool, share):
    pool = own_pool(NO_KEPT_CLAIMS + "NUM_CPUS = 4")
    plain = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nrequest_cpus = 3\nqueue\n"
    pool.tool("condor_submit", f"initialdir={share}", "-", stdin=plain, check=True)
    eventually(lambda: claims(pool) == ["Busy"], "the plain job")
    node = direct(pool=pool, Capacity=QUICK)
    assert (node.node()["status"]["capacity"]["cpu"], node.plugin.ping()["resources"]["cpu"]) == ("4", "1")

    urgent = {"metadata": {"name": node.name}, "value": 1000}
    node.cluster.ask("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
    pods = []
    for name, fields in (("bulk", {}), ("urgent", {"priorityClassName": node.name})):
        main = shell(f"echo {name} >>/share/order", resources={"requests": {"cpu": "2"}, "limits": {"memory": "20Gi"}})
        main["resources"]["requests"]["memory"] = "1Gi"
        pods.append(node.create(main, **fields))
        pods[-1].when(lambda status: "are busy" in state_of(status).get("waiting", {}).get("message", ""))
    pool.tool("condor_rm", "-constraint", "InterlinkPodUID is undefined", check=True)
    for pod in pods:
        pod.end()
    assert (share / "order").read_text().split() == ["urgent", "bulk"]
