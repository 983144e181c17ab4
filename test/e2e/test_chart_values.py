"""What helm says to values that the chart would otherwise ignore."""

import json
import subprocess

import pytest
import yaml
from plugin import CHECKOUT

CHART = CHECKOUT / "conf/chart"


def render(*values):
    command = ["helm", "template", CHART, *(f"--set={each}" for each in values)]
    return subprocess.run(command, text=True, capture_output=True, timeout=120)


def test_the_schema_names_each_value_and_closes_each_section():
    def compare(values, schema):
        assert schema["additionalProperties"] is False
        assert values.keys() == schema["properties"].keys() - ({"global", "enabled"} - values.keys())
        for key, below in schema["properties"].items():
            if "properties" in below:
                compare(values[key], below)

    compare(yaml.safe_load((CHART / "values.yaml").read_text()), json.loads((CHART / "values.schema.json").read_text()))


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("htcondor.colector=cm.example.org", "colector"),
        ("nodename=pool", "nodename"),
        ("resources.limit.memory=1Gi", "limit"),
        ("link.enabled=no", "enabled"),
        ("link.service.type=LoadBalancer", "link.url"),
        ("link.service.type=NodePort", "link.url"),
    ],
)
def test_a_value_that_would_have_no_effect_is_refused(value, named):
    done = render(value)
    assert done.returncode != 0 and named in done.stderr


@pytest.mark.parametrize(
    "address", ["link.url=wss://link.test", "link.ingress.enabled=true,link.ingress.host=link.test"]
)
def test_an_exposed_link_takes_its_address_from_the_url_or_the_ingress(address):
    done = render("link.service.type=NodePort", address, "image.tag=2", "resources.limits.cpu=2", "global.site=a")
    assert "URL: wss://link.test" in done.stdout, done.stderr
