"""Access points as sites configure them, and deletes as interLink sends or loses them."""

from condor import ROUTER
from plugin import DAEMON
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

UNPLACEABLE = {"requests": {"cpu": "999"}}
STRICT = """
SUBMIT_REQUEST_MISSING_UNITS = error
MAX_JOBS_PER_OWNER = 1
SUBMIT_REQUIREMENT_NAMES = Quiet
SUBMIT_REQUIREMENT_Quiet = StreamOut =!= true
"""


def command(plugin, *words):
    return plugin.pool.tool(DAEMON, *words, "--config", plugin.directory / "SidecarConfig.yaml", check=True)


def test_pods_run_in_turn_where_units_are_needed_streams_forbidden_and_jobs_limited(start, own_pool, share):
    plugin = start(own_pool(STRICT))
    assert "the job was spooled" in command(plugin, "check", "--job")
    first = plugin.create(sharing(share, pod_request(shell(await_file("go") + "; echo first"))))
    first.running()
    second = plugin.create(pod_request(shell("echo second")))
    assert "MAX_JOBS_PER_OWNER" in second.waiting("JobLimitReached")["message"]
    (share / "go").touch()
    assert first.output() == "first\n" and second.output() == "second\n"


def test_a_hold_is_waited_out_for_as_long_as_the_site_says(start, own_pool):
    policy = "SYSTEM_PERIODIC_HOLD = JobStatus == 1 && isUndefined(NumHolds)\nSTART = TARGET.NumHolds > 0\n"
    pool = own_pool(policy + "PERIODIC_EXPR_INTERVAL = 1\nPERIODIC_EXPR_TIMESLICE = 0.5")
    patient = start(pool).create(pod_request(shell("echo lifted")))
    hasty = start(pool, Job={"HoldTimeoutSeconds": 3}).create(pod_request(shell("true")))
    assert "HoldTimeoutSeconds" in hasty.end()["message"]
    patient.waiting("JobHeld")
    pool.tool("condor_release", patient.job, check=True)
    assert patient.output() == "lifted\n"


def test_a_routed_copy_runs_the_pod_and_has_what_a_ce_sizes_it_by(start, own_pool, share):
    plugin = start(pool := own_pool(ROUTER), remote=True)
    main = shell(await_file("go") + "; echo routed", resources={"limits": {"cpu": 2, "memory": "300Mi"}})
    pod = plugin.create(sharing(share, pod_request(main, activeDeadlineSeconds=3600)))
    pod.running()
    (copy,) = [ad for ad in pool.queued(pod) if "RoutedFromJobId" in ad]
    assert (copy["xcount"], copy["maxMemory"]) == (2, 300) and 60 < copy["maxWallTime"] < 65
    (share / "go").touch()
    assert pod.output() == "routed\n"
    eventually(lambda: not pool.queued(pod))


def test_a_delete_may_shorten_the_grace_period(either_plugin):
    pod = either_plugin.create(pod_request(shell("trap '' TERM; sleep 600"), terminationGracePeriodSeconds=500))
    pod.running()
    pod.manifest["metadata"]["deletionGracePeriodSeconds"] = 1
    pod.delete()
    eventually(lambda: not either_plugin.pool.queued(pod))


def test_a_pod_whose_delete_was_lost_goes_only_while_others_are_asked_about(start):
    plugin = start(DeleteUnaskedAfterSeconds=3)
    wanted, forgotten, named = (plugin.create(pod_request(shell("true", resources=UNPLACEABLE))) for _ in range(3))
    assert named.uid in command(plugin, "delete", "tests/" + named.manifest["metadata"]["name"])
    eventually(lambda: plugin.metric("interlink_pods_unasked") == 2 and not plugin.pool.queued(named))
    assert "nobody has asked" in command(plugin, "pods") and plugin.pool.queued(forgotten)
    eventually(lambda: wanted.containers() and not plugin.pool.queued(forgotten))
    assert plugin.pool.queued(wanted)
    eventually(lambda: plugin.metric("interlink_pods_unasked") == 1)
    assert wanted.uid in command(plugin, "delete", "--unasked")


def test_pings_alone_end_the_last_forgotten_pod_but_no_finished_one(start):
    plugin = start(DeleteUnaskedAfterSeconds=2)
    finished = plugin.create(pod_request(shell("echo kept")))
    finished.end()
    forgotten = plugin.create(pod_request(shell("true", resources=UNPLACEABLE)))
    eventually(lambda: plugin.ping() and not plugin.pool.queued(forgotten))
    assert finished.log() == "kept\n" and plugin.metric("interlink_pods_unasked") == 0


def test_one_interlink_that_is_alive_costs_another_no_pod(start):
    plugin = start(DeleteUnaskedAfterSeconds=2)
    unheard, wanted, forgotten = (
        plugin.create(pod_request(shell("true", resources=UNPLACEABLE), nodeName=node)) for node in "abb"
    )
    plugin.stop()
    plugin.start()
    eventually(lambda: plugin.ping() and wanted.containers() and not plugin.pool.queued(forgotten))
    assert unheard.summary()["state"] == "Pending" and plugin.pool.queued(unheard)
