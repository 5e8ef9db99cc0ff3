"""What type checkers and editors make of the package."""

import json
import subprocess
import sys

import jsonschema
import pytest
import yaml
from conftest import PARITY, ROOT

import kuberefit

PROGRAM = """\
from ipaddress import ip_network
from pathlib import Path
import kuberefit
cluster = kuberefit.Cluster({"kubeconfig": Path("config"), "nodes": {"a": "local", "*": {"ssh": "b"}}})
snapshot = cluster.capture({"kind": "ChangeCidr", "pods": [ip_network("10.2.0.0/16")]})
kuberefit.plan(snapshot, {"kind": "ChangeCidr", "pdos": "10.2.0.0/16"})
kuberefit.plan(snapshot, {"kind": "EditTaints", "pods": "10.2.0.0/16", "taints": []})
kuberefit.Cluster({"nodes": {"a": {"shh": "b"}}})
def show(event: kuberefit.Event) -> None:
    print(event["total"] if event["type"] == "started" else event["text"])
    print(event["seen"])
files = {Path("cluster/nodes.json"): b""}
kuberefit.Snapshot.from_files(files)
"""


def python(*arguments, cwd=ROOT):
    return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, cwd=cwd)


def test_mypy_rejects_just_the_misspelt_and_misplaced_fields(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    report = python("mypy", "--strict", tmp_path / "program.py").stdout
    assert {line.split(":")[1] for line in report.splitlines() if ": error:" in line} == {"6", "7", "8", "11"}, report


FLEET = """\
import asyncio, threading
import yaml
from kubernetes import client
import kuberefit
from kuberefit.types import Taint

def review(snapshot: kuberefit.Snapshot, nodes: client.V1NodeList, rendered: str) -> kuberefit.Plan:
    snapshot.insert(nodes)
    snapshot.insert(yaml.safe_load_all(rendered))
    made = kuberefit.plan(snapshot, {"kind": "ChangeCidr", "pods": kuberefit.free_range(snapshot, 16)})
    one = kuberefit.accepting(made.intent, {"code": "old-range-mentioned", "object": "NetworkPolicy shop/db"})
    made = kuberefit.plan(snapshot, one)
    print(made.summary["title"], made.estimated_seconds, [(step["title"], step["node"]) for step in made.steps])
    print(kuberefit.cidr.parse(made.moves[0]["old"][0]), made.to_short_markdown(), made.rbac_rules(snapshot))
    for risk in made.open_risks:
        print([snapshot.locate(place).get("line") for place in risk.get("places", []) if place.get("kind") == "Pod"])
    print([file["left"] for file in made.rewrite_folder("gitops", beside=True)], made.can_apply)
    return made

async def apply(made: kuberefit.Plan, taints: list[client.V1Taint]) -> list[Taint]:
    await asyncio.wait_for(kuberefit.AsyncCluster({}).apply(made, "journal"), 60)
    kuberefit.Cluster({}).apply(made, "journal", stop=threading.Event())
    return kuberefit.taint.edit(taints, "gpu:NoSchedule")

def misspelt(made: kuberefit.Plan) -> None:
    print(made.findings[0]["code"] == "old-range-mentiond")
    kuberefit.taint.validate([{"key": "a", "effect": "NoSchedul"}])
"""


def test_a_fleet_script_passes_mypy_with_the_official_client_apart_from_its_two_typos(tmp_path):
    (tmp_path / "program.py").write_text(FLEET)
    report = python("mypy", "--strict", tmp_path / "program.py").stdout
    assert {line.split(":")[1] for line in report.splitlines() if ": error:" in line} == {"26", "27"}, report


def test_the_stub_is_true_to_the_native_module():
    checked = python("mypy.stubtest", "kuberefit._native")
    assert checked.returncode == 0, checked.stdout


def validator(name):
    return jsonschema.Draft202012Validator(json.loads((ROOT / "core/schema" / name).read_text()))


def test_the_published_schemas_accept_the_samples_and_no_misspelt_field():
    samples = ROOT / "examples/samples"
    intents = [yaml.safe_load(path.read_text()) for path in samples.glob("*/intent.yaml")]
    assert len(intents) >= 2
    for intent in intents:
        validator("intent.json").validate(intent)
        assert not validator("intent.json").is_valid({**intent, "acept": []})
    validator("targets.json").validate(yaml.safe_load((samples / "targets.yaml").read_text()))


@pytest.mark.parametrize("intent", PARITY["intents"])
def test_what_a_plan_gives_has_the_declared_shape(intent, snapshot):
    plan, types = kuberefit.plan(snapshot, intent), validator("types.json")
    for name, values in [
        ("Intent", [plan.intent]),
        ("Finding", plan.findings),
        ("Phase", plan.phases),
        ("StepDetails", plan.steps + plan.rollback),
        ("Move", plan.moves),
        ("PlanSummary", [plan.summary]),
        ("RbacRule", plan.rbac_rules(snapshot)),
        ("Inspection", [kuberefit.inspect(snapshot)]),
        ("Need", kuberefit.needs(snapshot)),
    ]:
        for value in values:
            jsonschema.validate(value, {**types.schema, "$ref": f"#/$defs/{name}"})
