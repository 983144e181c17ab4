"""The metrics, and the alerts and the dashboard of conf/monitoring."""

import json
import re
import subprocess

import yaml
from direct_node import CERTIFIED
from images import docker_archive
from plugin import CHECKOUT
from specs import pod_request, shell
from waiting import eventually

ALERTS = CHECKOUT / "conf/monitoring/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((CHECKOUT / "conf/monitoring/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def promtool(*words, stdin=None):
    done = subprocess.run(["promtool", *words], input=stdin, text=True, capture_output=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr


def slow(histogram, bound):
    return {
        f'interlink_{histogram}_bucket{{le="{bound}"}}': "0x120",
        f'interlink_{histogram}_bucket{{le="86400"}}': "0+1x120",
        f'interlink_{histogram}_bucket{{le="+Inf"}}': "0+1x120",
    }


# For each alert, two hours in which it is the only one to fire.
TROUBLES = {
    "InterlinkDaemonGone": {"interlink_schedd_up": "1 1 stale"},
    "InterlinkScheddDown": {"interlink_schedd_up": "0x120"},
    "InterlinkAccessPointDown": {'interlink_access_point_up{access_point="a"}': "0x120"},
    "InterlinkKubernetesDown": {"interlink_node_registered": "0x120"},
    "InterlinkNodeCertificateEnds": {"interlink_node_certificate_expiry_seconds": "9000x120"},
    "InterlinkDataDiskFull": {"interlink_data_disk_full": "1x120"},
    "InterlinkDataDiskLow": {"interlink_data_disk_free_bytes": "9x120"},
    "InterlinkPodsInDoubt": {"interlink_pods_in_doubt": "1x120"},
    "InterlinkPodsUnasked": {"interlink_pods_unasked": "1x120"},
    "InterlinkSiteFailsPods": {'interlink_pod_results_total{reason="RunnerDied"}': "0+1x120"},
    "InterlinkQueueSlow": slow("queue_duration_seconds", 3600),
    "InterlinkPullsSlow": slow("image_pull_duration_seconds", 300),
    "InterlinkLinksDown": {"interlink_links_up": "0x120"},
    "InterlinkLoopStalls": slow("event_loop_lag_seconds", 0.5),
}
HEALTH = {
    "interlink_node_certificate_expiry_seconds": "90000x120",
    "interlink_schedd_up": "1x120",
    "interlink_node_registered": "1x120",
    "interlink_data_disk_free_bytes": "50x120",
    "interlink_data_disk_size_bytes": "100x120",
    'interlink_pod_results_total{reason="Error"}': "0+9x120",
    'interlink_pods{state="Running"}': "5x120",
    "interlink_links_up": "5x120",
}


def test_each_alert_has_a_runbook_and_fires_for_its_trouble_alone(tmp_path):
    assert [rule["alert"] for rule in RULES if rule["annotations"]["runbook"]] == list(TROUBLES)
    promtool("check", "rules", "--lint=all", "--lint-fatal", ALERTS)

    def case(alert, series):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
        look = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "2h", "exp_samples": firing}
        inputs = [{"series": name, "values": values} for name, values in (HEALTH | series).items()]
        return {"name": alert, "interval": "1m", "input_series": inputs, "promql_expr_test": [look]}

    cases = {"rule_files": [str(ALERTS)], "tests": [case(*each) for each in TROUBLES.items()]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    promtool("test", "rules", tmp_path / "cases.yaml")


def test_the_dashboards_queries_are_valid(tmp_path):
    rules = [{"record": f"q{at}", "expr": query.replace("$__rate_interval", "5m")} for at, query in enumerate(QUERIES)]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yaml")


def test_a_fresh_daemon_has_every_metric_that_is_named_and_the_manual_names_all(direct):
    options = {"AccessPoints": [{"Name": "here"}], "Network": {"PodCIDR": "10.250.0.0/16"}}
    plugin = direct(linked=True, values=["network.podCIDR=10.250.0.0/16", *CERTIFIED], **options).plugin
    eventually(
        lambda: plugin.metric("interlink_data_disk_size_bytes") >= plugin.metric("interlink_data_disk_free_bytes") > 0
    )
    eventually(lambda: b"interlink_network_nodes_without_agent" in plugin.call("GET", "/metrics")[1])
    text = plugin.call("GET", "/metrics")[1].decode()
    promtool("check", "metrics", stdin=text)

    expressions = " ".join([*QUERIES, *(rule["expr"] for rule in RULES)])
    assert set(re.findall(r"interlink_\w+", expressions)) <= set(re.findall(r"^\w+", text, re.M))
    assert all(f'state="{state}"' in text for state in re.findall('state="(.*?)"', expressions))
    manual = (CHECKOUT / "docs/reference/monitoring.md").read_text()
    assert not [name for name in re.findall(r"# TYPE interlink_(\w+)", text) if f"`{name}`" not in manual]


def test_waits_pulls_and_results_are_counted_once(either_plugin, tmp_path):
    plugin = either_plugin
    pulled = {"name": "main", "image": "packed", "command": ["/bin/busybox", "true"]}
    plugin.reload(ImageOverrides=plugin.config["ImageOverrides"] | {"packed": docker_archive(tmp_path / "image.tar")})
    plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "4096"}}))).delete()
    pods = plugin.create_together([pod_request(each) for each in (pulled, shell("true"), shell("exit 3"))])
    assert [pod.end()["exitCode"] for pod in pods] == [0, 0, 3]

    def counts():
        results = [f'pod_results_total{{reason="{reason}"}}' for reason in ("Succeeded", "Error", "Deleted")]
        names = ["queue_duration_seconds_count", "image_pull_duration_seconds_count", *results]
        return [plugin.metric("interlink_" + name) for name in names]

    pods[0].delete()
    seen = {}
    eventually(lambda: seen.update(counts=counts()) or seen["counts"] == [3, 1, 2, 1, 1], seen=seen)
    assert plugin.metric("interlink_queue_duration_seconds_sum") > 0
    plugin.stop()
    plugin.start()
    pods[1].delete()
    assert pods[2].end()["exitCode"] == 3 and counts() == [0] * 5
