"""The fields that `run` accepts, beside those of a real API server."""

import json
import subprocess

from plugin import DAEMON


def test_run_accepts_each_field_of_the_api_server_and_refuses_another_in_each_type(kubernetes, tmp_path):
    schemas = kubernetes.ask("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    places = {}

    def complete(schema, path):
        """An object with all of its fields, at every depth. Those without fields of their own are null."""
        if "items" in schema:
            return (item := complete(schema["items"], f"{path}[0]")) and [item]
        name = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
        if not (fields := schemas.get(name, {}).get("properties")) or path == ".status":
            return None
        made = {key: complete(each, f"{path}.{key}") for key, each in fields.items()}
        places.setdefault(name, (made, path))
        return made

    kinds = ("ConfigMap", "Secret", "Pod")
    objects = [complete({"$ref": f"io.k8s.api.core.v1.{kind}"}, "") for kind in kinds]
    for each, kind in zip(objects, kinds, strict=True):
        each["kind"], each["metadata"]["name"] = kind, "all"

    def refusal():
        text = json.dumps({"kind": "List", "items": [*objects, {"kind": "End"}]})
        options = {"cwd": tmp_path, "text": True, "capture_output": True, "timeout": 60}
        return subprocess.run([DAEMON, "run", "-"], input=text, **options).stderr

    assert '"End" is not one of' in refusal() and len(places) > 80
    for made, path in places.values():
        made["stray"] = 1
        assert f"{path}.stray: unknown field".lstrip(".") in refusal()
        del made["stray"]
