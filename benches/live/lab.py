"""Starts the lab, and reads what it has counted."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "runner/lab"


def lab(*arguments: str, **settings: str) -> str:
    """Runs a command of the lab that must succeed, and returns what it prints."""
    command = [str(FOLDER / "lab"), *arguments]
    return subprocess.run(command, env={**os.environ, **settings}, check=True, stdout=subprocess.PIPE, text=True).stdout


def kubectl(arguments: str) -> str:
    return lab("kubectl", *arguments.split())


@dataclass
class Call:
    #: When the call began, counted from the start of the run.
    second: int
    has_failed: bool


class Cluster:
    """A kubeadm cluster with Flannel, in which a pod calls a Service of two replicas five times a second."""

    def __init__(self, workers: int) -> None:
        self.hosts = ["cp1", *(f"w{number + 1}" for number in range(workers))]
        lab("up", "cluster", LAB_WORKERS=str(workers), LAB_AUDIT="1")
        lab("kubectl", "apply", "-f", str(FOLDER / "web.yaml"), "-f", str(FOLDER / "caller.yaml"))

    def settle(self) -> None:
        """Puts the pods on the same nodes before each run, since their places decide how many are evicted."""
        nodes = json.loads(kubectl("get nodes -o json"))["items"]
        # A node's address stays the same when it is renamed.
        nodes.sort(key=lambda node: node["status"]["addresses"][0]["address"])
        names = [node["metadata"]["name"] for node in nodes]
        for namespace, label, places in [
            ("kube-system", "k8s-app=kube-dns", [names[0], names[-1]]),
            ("default", "app=web", names[1:3]),
            ("default", "app=caller", names[-1:]),
        ]:
            self._place(namespace, label, places, names)
        kubectl("wait --for condition=Ready pods --all --all-namespaces --timeout 120s")

    def _place(self, namespace: str, label: str, places: list[str], nodes: list[str]) -> None:
        selection = f"--namespace {namespace} --selector {label}"
        pods = json.loads(kubectl(f"get pods {selection} -o json"))["items"]
        free = list(places)
        misplaced = []
        for pod in pods:
            if pod["spec"]["nodeName"] in free:
                free.remove(pod["spec"]["nodeName"])
            else:
                misplaced.append(pod["metadata"]["name"])
        for name, node in zip(misplaced, free, strict=True):
            kubectl(f"cordon {' '.join(other for other in nodes if other != node)}")
            kubectl(f"delete pod --namespace {namespace} {name}")
            kubectl(f"wait --for condition=Ready pods {selection} --timeout 120s")
            kubectl(f"uncordon {' '.join(nodes)}")

    def request_count(self) -> int:
        """How many requests kuberefit has sent to the API server so far."""
        count = lab("exec", "cp1", "sh", "-c", """grep -c '"userAgent":"kuberefit' /var/log/audit/log || true""")
        return int(count)

    def calls_since(self, start: int) -> list[Call]:
        """The calls that have ended, and that began at this Unix time or later."""
        script = "cat /var/caller/* 2>/dev/null || true"
        lines = "".join(lab("exec", host, "sh", "-c", script) for host in self.hosts).splitlines()
        calls = [Call(int(began) - start, outcome == "failed") for began, outcome in map(str.split, lines)]
        return [call for call in calls if call.second >= 0]
