"""The pod of conf/kubernetes, read from its manifests."""

import re

import yaml
from plugin import CHECKOUT

MANIFESTS = CHECKOUT / "conf/kubernetes"


class VirtualNode:
    """Applies the manifests to `cluster`."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.kubectl("apply", "--kustomize", MANIFESTS)
        self.template = self.get("deployment/interlink-htcondor")["spec"]["template"]
        self.containers = {each["name"]: each for each in self.template["spec"]["containers"]}

    def get(self, reference):
        return self.cluster.get(reference, "--namespace=interlink")

    def config(self, file):
        (volume,) = (each for each in self.template["spec"]["volumes"] if each["name"] == "config")
        return yaml.safe_load(self.get(f"configmap/{volume['configMap']['name']}")["data"][file])

    def variables(self, name):
        found = {each["name"]: each.get("value") for each in self.containers[name].get("env", [])}
        for source in self.containers[name].get("envFrom", []):
            found |= self.get(f"configmap/{source['configMapRef']['name']}")["data"]
        return found

    def arguments(self, name):
        variables = self.variables(name)
        return [re.sub(r"\$\((\w+)\)", lambda use: variables[use[1]], word) for word in self.containers[name]["args"]]
