"""The command takes the lab's kubeadm cluster through a move, a wait, a Ctrl-C, a resume and a rollback."""

import json
import subprocess
import sys
import time
from pathlib import Path

LAB = Path(__file__).parents[2] / "lab"
sys.path.insert(0, str(LAB))

from terminal import Terminal  # noqa: E402


def run(line, code=0):
    done = subprocess.run(line.split(), capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == code, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr if code else done.stdout


def data(line):
    return json.loads(run(f"kuberefit {line} --json"))


def pod_cidrs():
    return run("kubectl get nodes -o jsonpath={.items[*].spec.podCIDR}").split()


def set_budget(least):
    run(f'kubectl patch pdb web --type merge -p {{"spec":{{"minAvailable":{least}}}}}')


def test_a_move_waits_is_stopped_resumed_and_rolled_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(f"kubectl apply -f {LAB}/web.yaml")
    run("kubectl rollout status deployment/web --timeout 180s")
    before = pod_cidrs()

    inspection = data("inspect --ssh ubuntu")
    assert (inspection["network"], inspection["run"], inspection["notRead"]) == ("Flannel", None, [])
    assert (inspection["ranges"][0]["podCidrsUsed"], len(inspection["certificates"])) == (3, 7)
    free = run("kubectl refit inspect --ssh ubuntu --free 16").strip()
    Path("intent.yaml").write_text(f"kind: ChangeCidr\npods: {free}\naccept: network-outage")
    assert "Move the pods from 10.244.0.0/16" in run("kuberefit plan intent.yaml --ssh ubuntu --out plan.json")

    declined = Terminal(["kuberefit", "apply", "plan.json"])
    declined.wait_for("Apply this plan on the cluster kubernetes-admin@kubernetes at 172.30.0.10? [y/N]")
    declined.type("\n")
    assert declined.wait_for_exit() == 1 and not Path("plan.journal").exists()

    terminal = Terminal(["kuberefit", "apply", "plan.json"])
    terminal.wait_for("Expected disruption")
    terminal.wait_for("[y/N]")
    terminal.type("y\n")
    # The checks have passed by now, so the run meets this budget only at its first drain.
    terminal.wait_for("Phase 1")
    set_budget(2)
    terminal.wait_for("Cannot evict pod")
    terminal.wait_for("min left")
    status = data("status plan.json")
    [node] = status["cordonedNodes"]
    assert f"phase 3, node {node}" in terminal.text()
    assert (status["isRunning"], status["canRollBack"], status["phase"]["number"]) == (True, True, 3)
    assert "disruption budget" in status["waitingFor"]
    seen_by_colleague = data("inspect")
    assert seen_by_colleague["run"]["plan"].startswith("Move the pods") and "@" in seen_by_colleague["run"]["startedBy"]
    assert seen_by_colleague["unfinishedNodes"] == [node]

    terminal.type("\x03")
    assert terminal.wait_for_exit() == 1
    assert "To resume, run: kuberefit apply plan.json" in terminal.text()
    assert f"No process is running this plan now.\nCordoned: {node}" in run("kuberefit status plan.json")
    assert "choose another --out" in run("kuberefit plan intent.yaml --ssh ubuntu --out plan.json", code=1)

    set_budget(1)
    estimate, started = data("status plan.json")["estimatedSecondsLeft"], time.monotonic()
    *events, end = map(json.loads, run("kuberefit apply plan.json --yes --json").splitlines())
    print(f"The rest of the move was estimated at {estimate} s, and took {time.monotonic() - started:.0f} s.")
    assert {event["type"] for event in events} >= {"phase", "started", "waiting", "finished"}
    assert (end["stage"], end["cordonedNodes"]) == ("applied", [])
    assert all(pod_cidr.startswith(free[:7]) for pod_cidr in pod_cidrs())
    assert "Nothing to do" in run("kuberefit plan intent.yaml --ssh ubuntu --check")

    assert "pass --yes" in run("kuberefit rollback plan.json", code=1)
    assert "undo-" in run("kuberefit rollback plan.json --check")
    assert "Rolled back" in run("kuberefit rollback plan.json --yes")
    assert pod_cidrs() == before
