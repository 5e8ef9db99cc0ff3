"""Against the lab's API server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time

import jsonschema
import pytest
from conftest import ROOT, manual
from kubernetes import client, config

import kuberefit

KUBECONFIG = os.environ.get("LAB_KUBECONFIG")
TAINT = {"kind": "EditTaints", "nodes": ["w1", "w2"], "taints": "python:NoSchedule"}

pytestmark = pytest.mark.skipif(not KUBECONFIG, reason="needs the lab; run `make test-live`")


@pytest.fixture
def api():
    api = client.CoreV1Api(config.new_client_from_config(KUBECONFIG))
    yield api
    for node in TAINT["nodes"]:
        api.patch_node(node, {"spec": {"taints": []}})


def tainted(api):
    return [name for name in TAINT["nodes"] if api.read_node(name).spec.taints]


@pytest.fixture
def cluster():
    return kuberefit.Cluster({"kubeconfig": KUBECONFIG})


def test_a_plan_is_checked_applied_and_rolled_back(api, cluster, tmp_path):
    snapshot = cluster.capture(TAINT, into=tmp_path / "snapshot")
    assert snapshot.captured_at and (tmp_path / "snapshot/cluster/nodes.json").exists()
    plan, journal, events = kuberefit.plan(snapshot, TAINT), tmp_path / "journal", []
    assert cluster.check(plan) is None
    status = cluster.apply(plan, journal, on_event=events.append, until=1, skip=["taint-python:NoSchedule@w2"])
    assert (status["stage"], tainted(api)) == ("applied", ["w1"])
    assert [event["type"] for event in events[-4:]] == ["phase", "started", "finished", "skipped"]
    types = json.loads((ROOT / "core/schema/types.json").read_text())
    for name, value in [("Status", status), *(("Event", event) for event in events)]:
        jsonschema.validate(value, {**types, "$ref": f"#/$defs/{name}"})
    preview = cluster.preview_rollback(plan, journal)
    assert [step["id"] for step in preview.phases[0]["steps"]] == ["undo-taint-python:NoSchedule@w1"]
    assert cluster.rollback(plan, journal, accept="unmanaged-pods") == kuberefit.status(plan, journal)
    assert tainted(api) == []


def test_the_official_clients_lists_give_the_same_plan_as_a_capture(api, cluster):
    snapshot = kuberefit.Snapshot()
    apps = client.AppsV1Api(api.api_client)
    workloads = [
        getattr(apps, f"list_{kind}_for_all_namespaces")() for kind in ("deployment", "stateful_set", "daemon_set")
    ]
    for listed in [api.list_node(), api.list_namespace(), *workloads]:
        snapshot.insert(api.api_client.sanitize_for_serialization(listed))
    assert kuberefit.plan(snapshot, TAINT) == kuberefit.plan(cluster.capture(TAINT), TAINT)


def fail():
    raise LookupError


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(5)


@pytest.mark.parametrize(("disturb", "error"), [(fail, LookupError), (press_ctrl_c, KeyboardInterrupt)])
def test_an_exception_or_ctrl_c_stops_after_the_current_step_and_the_run_resumes(
    disturb, error, api, cluster, tmp_path
):
    plan, journal = kuberefit.plan(cluster.capture(TAINT), TAINT), tmp_path / "journal"
    with pytest.raises(error):
        cluster.apply(plan, journal, on_event=lambda event: event["type"] == "started" and disturb())
    assert (kuberefit.status(plan, journal)["done"], tainted(api)) == (1, ["w1"])
    leases = client.CoordinationV1Api(api.api_client).list_namespaced_lease("kube-system").items
    assert "kuberefit" not in [lease.metadata.name for lease in leases]
    assert (cluster.apply(plan, journal)["stage"], tainted(api)) == ("applied", ["w1", "w2"])


def test_the_examples_find_drift_and_mend_it(api, tmp_path):
    (tmp_path / "targets.yaml").write_text(f"kubeconfig: {KUBECONFIG}")
    (tmp_path / "intent.yaml").write_text(json.dumps(TAINT))

    def example(name, *arguments, answer=""):
        command = [sys.executable, ROOT / "examples/python" / name, "targets.yaml", "intent.yaml", *arguments]
        done = subprocess.run(command, cwd=tmp_path, input=answer, capture_output=True, text=True)
        return done.returncode, done.stdout.strip().rpartition("\n")[2]

    assert example("drift.py")[0] == 4
    assert (example("change.py", "run", answer="n\n")[0], tainted(api)) == (1, [])
    for _ in ("apply", "resume"):
        assert example("change.py", "run", answer="y\n") == (0, "Apply this plan? [y/N] Applied: 2 of 2 steps.")
    assert example("drift.py") == (0, "")


def test_the_manuals_program_takes_the_official_clients_nodes():
    command = [sys.executable, "-c", manual("python-and-node")]
    done = subprocess.run(command, env={**os.environ, "KUBECONFIG": KUBECONFIG}, capture_output=True, text=True)
    assert "Snapshot" in done.stdout, done.stderr


def test_an_event_from_another_thread_stops_a_run_after_its_current_step(api, cluster, tmp_path):
    plan, stop = kuberefit.plan(cluster.capture(TAINT), TAINT), threading.Event()

    def stop_from_thread(event):
        if event["type"] == "started":
            setter = threading.Thread(target=stop.set)
            setter.start()
            setter.join()

    with pytest.raises(kuberefit.ClusterError) as raised:
        cluster.apply(plan, tmp_path / "journal", on_event=stop_from_thread, stop=stop)
    assert raised.value.code == "stopped" and "w2" not in tainted(api)


def test_a_cancelled_task_ends_only_once_its_run_has_stopped(api, tmp_path):
    async def main():
        cluster = kuberefit.AsyncCluster({"kubeconfig": KUBECONFIG})
        plan = kuberefit.plan(await cluster.capture(TAINT), TAINT)

        async def cancel_after_first_step(event):
            if event["type"] == "finished":
                task.cancel()
                await asyncio.sleep(0.1)

        task = asyncio.create_task(cluster.apply(plan, tmp_path / "journal", on_event=cancel_after_first_step))
        with pytest.raises(asyncio.CancelledError):
            await task
        status = kuberefit.status(plan, tmp_path / "journal")
        assert (status["isRunning"], status["done"], tainted(api)) == (False, 1, ["w1"])
        assert (await cluster.apply(plan, tmp_path / "journal"))["stage"] == "applied"

    asyncio.run(main())
