"""The daemon as a node: which pods get no job, and what mends them."""

from direct_node import state_of
from specs import shell


def test_what_a_kubelet_rejects_fails_and_what_it_waits_for_can_be_mended(direct):
    node = direct()
    part = {"name": "PART", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['part']"}}}
    main = shell("true", env=[part], volumeMounts=[{"name": "v", "mountPath": "/v", "subPathExpr": "$(PART)"}])
    mended = node.create(main, volumes=[{"name": "v", "emptyDir": {}}])
    misplaced = node.create(shell("true"), nodeName=node.name, nodeSelector={"tier": "silver"})
    node.cluster.ask("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": {"labels": {"tier": "gold"}}})
    just_labelled = node.create(shell("true"), nodeSelector={"tier": "gold", "kubernetes.io/hostname": node.name})

    assert state_of(mended.when(state_of))["waiting"]["reason"] == "CreateContainerConfigError"
    node.cluster.ask("PATCH", mended.path, {"metadata": {"annotations": {"part": "here"}}})
    assert misplaced.end()["reason"] == "NodeAffinity"
    assert mended.end()["phase"] == just_labelled.end()["phase"] == "Succeeded"
