"""What a program that embeds the library needs: the official client's objects, rewrites and the command."""

import subprocess
import sys
from datetime import datetime, timezone

import yaml
from conftest import ROOT, SAMPLE, rust
from kubernetes import client

import kuberefit

MOVE = {"kind": "ChangeCidr", "pods": "10.2.0.0/16"}


def test_the_official_clients_objects_and_pyyamls_documents_are_inserted_with_the_apis_names():
    metadata = client.V1ObjectMeta(
        name="a", namespace="b", creation_timestamp=datetime(2026, 1, 2, tzinfo=timezone.utc)
    )
    pod = client.V1Pod(metadata=metadata, spec=client.V1PodSpec(containers=[], node_name="w1"))
    snapshot = kuberefit.Snapshot()
    snapshot.insert(client.V1PodList(api_version="v1", kind="PodList", items=[pod]))
    snapshot.insert(yaml.safe_load_all("# none\n---\n---\n{apiVersion: v1, kind: Node, metadata: {name: w1}}"))
    assert b"2026-01-02T00:00:00Z" in snapshot.to_files()["cluster/pods.json"]
    plan = kuberefit.plan(snapshot, {"kind": "EditTaints", "nodes": "w1", "taints": "x:NoExecute"})
    [place] = next(risk for risk in plan.open_risks if risk["code"] == "taint-evicts")["places"]
    assert (place["kind"], place["namespace"], place["name"]) == ("Pod", "b", "a")
    assert kuberefit.taint.edit([client.V1Taint(key="a", effect="NoSchedule")], "a-") == []


def test_a_risk_is_located_and_accepted_for_its_object(snapshot):
    plan = kuberefit.plan(snapshot, MOVE)
    places = next(risk for risk in plan.open_risks if risk["code"] == "old-range-mentioned")["places"]
    policy = next(place for place in places if place.get("kind") == "NetworkPolicy")
    assert snapshot.locate(policy)["file"] == "cluster/networkpolicies.yaml"
    each = [{"code": "old-range-mentioned", "object": place.get("object") or place["file"]} for place in places]
    accepted = kuberefit.plan(snapshot, kuberefit.accepting(plan.intent, "untried-path", *each))
    assert (plan.can_apply, accepted.can_apply) == (False, True)


def test_a_folder_is_rewritten_as_its_files_are(snapshot):
    plan = kuberefit.plan(snapshot, MOVE)
    assert plan.moves == [{"what": "pods", "old": ["10.1.0.0/16"], "new": "10.2.0.0/16"}]
    [file] = plan.rewrite_folder(ROOT / "examples/samples/gitops", beside=True)
    assert file["after"] == plan.rewrite(file["before"], beside=True)["text"]
    assert "10.1.5.0/24" in file["after"] and "10.2.5.0/24" in file["after"]


def test_the_package_has_the_command():
    intent = SAMPLE.parent / "intent.yaml"
    command = [sys.executable, "-m", "kuberefit", "plan", intent, "--snapshot", SAMPLE, "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (4, rust("plan", SAMPLE, intent))
