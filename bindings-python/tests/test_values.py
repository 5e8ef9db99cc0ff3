"""Python's own types going in, and coming out."""

import copy
import json
import pickle
from ipaddress import ip_address, ip_network
from pathlib import PurePosixPath
from types import MappingProxyType

import pytest
from kubernetes import client

import kuberefit
from kuberefit import Plan, Snapshot, _native, cidr, taint

MOVE = {"kind": "ChangeCidr", "pods": "10.2.0.0/16"}


def test_an_intent_takes_networks_tuples_and_any_mapping(snapshot):
    rich = MappingProxyType({"kind": "ChangeCidr", "pods": (ip_network("10.2.0.0/16"),)})
    assert kuberefit.plan(snapshot, rich) == kuberefit.plan(snapshot, MOVE)
    assert kuberefit.parse_intent("kind: changecidr\r\npods: 10.2.0.0/16".encode("utf-16"))["pods"] == ["10.2.0.0/16"]
    with pytest.raises(TypeError, match="a sorted list"):
        kuberefit.plan(snapshot, {**MOVE, "avoid": {"10.8.0.0/16"}})


def test_a_plan_says_where_it_stands_and_simulates(snapshot, tmp_path):
    plan = kuberefit.plan(snapshot, MOVE)
    assert (plan.is_empty, plan.is_blocked) == (False, False)
    assert [risk["code"] for risk in plan.open_risks] == ["untried-path", "old-range-mentioned"]
    plan.simulate(snapshot).save(tmp_path / "after")
    assert kuberefit.plan(Snapshot.load(str(tmp_path / "after")), MOVE).is_empty
    assert kuberefit.plan(Snapshot(), MOVE).is_blocked


def test_a_plan_is_stored_pickled_and_shown(snapshot):
    plan = kuberefit.plan(snapshot, MOVE)
    assert {Plan.from_json(plan.to_json().encode("utf-16")), pickle.loads(pickle.dumps(plan))} == {plan}
    assert plan != kuberefit.plan(Snapshot(), MOVE)
    assert repr(plan).startswith(
        "<kuberefit.Plan: Move the pods from 10.1.0.0/16 to 10.2.0.0/16. 62 steps in 10 phases."
    )
    assert plan._repr_markdown_().startswith("# Move the pods")
    assert "objects: " in repr(snapshot) and "sample-password" not in repr(snapshot)


def test_a_snapshot_goes_to_files_and_back(snapshot):
    files = snapshot.to_files()
    assert Snapshot.from_files({PurePosixPath(path): content for path, content in files.items()}).to_files() == files
    header = Snapshot.from_files({"snapshot.yaml": "format: 1\ncapturedAt: then\ngaps: {pods: forbidden}"})
    assert (header.captured_at, header.gaps, snapshot.captured_at) == ("then", ["pods: forbidden"], None)


def test_a_copy_of_a_snapshot_is_its_own_and_takes_a_plain_list(snapshot):
    files, other = snapshot.to_files(), copy.copy(snapshot)
    other.insert([{"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in ("elm", "oak")])
    assert snapshot.to_files() == files and other.to_files()["cluster/nodes.json"].count(b'"kind":"Node"') == 4
    for call in (lambda: kuberefit.plan(MOVE, snapshot), lambda: Plan("{}")):
        with pytest.raises(TypeError):
            call()


def test_objects_of_the_official_client_go_in_under_their_real_field_names():
    node = client.V1Node(metadata=client.V1ObjectMeta(name="a"), spec=client.V1NodeSpec(pod_cidr="10.1.0.0/24"))
    nodes, snapshot = client.V1NodeList(api_version="v1", kind="NodeList", items=[node]), Snapshot()
    snapshot.insert(client.ApiClient().sanitize_for_serialization(nodes))
    assert b'"podCIDR":"10.1.0.0/24"' in snapshot.to_files()["cluster/nodes.json"]
    direct = Snapshot()
    direct.insert(nodes)
    assert json.loads(direct.to_files()["cluster/nodes.json"]) == json.loads(snapshot.to_files()["cluster/nodes.json"])


def test_ranges_are_given_and_returned_as_ipaddress_values():
    old, new = cidr.parse(" 10.1.0.0/16 "), ip_network("10.2.0.0/16")
    assert (cidr.overlaps(old, new), cidr.overlaps(old, "10.0.0.0/8")) == (False, True)
    assert cidr.next_free(old, (each for each in (old, new))) == ip_network("10.3.0.0/16")
    assert cidr.next_free("10.0.0.0/8", ["0.0.0.0/0"]) is None
    assert cidr.move_address(ip_address("10.1.0.7"), old, new) == ip_address("10.2.0.7")
    assert cidr.rewrite("110.1.0.0/16,10.1.0.0/16", old, new) == "110.1.0.0/16,10.2.0.0/16"


def test_a_patch_is_data_or_text_of_any_type():
    text = "kind: A\r\nmetadata: {name: é}\r\nn: 1 # kept\r\n---\r\nkind: B\r\n".replace("n: 1", "size: 1")
    wanted = text.replace("size: 1", "size: 9007199254740993")
    assert kuberefit.patch(text, {"size": 2**53 + 1}, kind="A") == wanted
    assert kuberefit.patch(text, [{"op": "add", "path": "/size", "value": 2**53 + 1}], "json", name="é") == wanted


def test_a_patch_takes_a_selector_crds_and_tolerations():
    text = "kind: Pod\nmetadata: {name: a, labels: {app: a}}\nspec: {}\n---\nkind: Pod\nmetadata: {name: b}\nspec: {}\n"
    assert kuberefit.patch(text, {"add": ["gpu"]}, "tolerations", selector="app=a").count("gpu") == 1
    with pytest.raises(ValueError, match="CustomResourceDefinition"):
        kuberefit.patch(text, {}, crds=text)


def test_errors_share_a_base_and_survive_pickling():
    with pytest.raises(ValueError, match=r"^line 1: unknown kind") as raised:
        kuberefit.parse_intent("kind: Other")
    again = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(again, kuberefit.Error) and (again.code, again.line) == ("intent-unknown-kind", 1)


def test_a_panic_is_an_ordinary_error():
    with pytest.raises(kuberefit.InternalError, match="no transform nonsense") as raised:
        _native.transform("nonsense", "[]")
    assert raised.value.code == "internal"


def test_taints_and_tolerations_are_dictionaries():
    gpu = taint.parse("gpu=on:NoSchedule")
    assert taint.edit([gpu], ("a:NoExecute", "gpu-")) == [{"key": "a", "effect": "NoExecute"}]
    tolerations = taint.edit_tolerations([{"key": "old", "value": None}], add=["gpu"], remove=["old"])
    assert tolerations == [taint.parse_toleration("gpu")]
    assert (taint.tolerates(tolerations, gpu), taint.tolerates([], gpu)) == (True, False)
    for call, code in [
        (lambda: taint.validate([gpu, gpu]), "taint-invalid"),
        (lambda: taint.validate_tolerations([{"value": "on"}]), "toleration-invalid"),
        (lambda: taint.edit_tolerations([{"key": "k", "toleration_seconds": 5}]), "argument-invalid"),
        (lambda: taint.edit_tolerations([], add=[7]), "argument-invalid"),
    ]:
        with pytest.raises(kuberefit.InputError) as raised:
            call()
        assert raised.value.code == code
