"""Plays every node's kubelet: a pod runs as soon as it has a node, and goes as soon as it is deleted."""

import ipaddress
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

from .api import Api, Json

PARALLEL_REQUESTS = 8
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


class Kubelets:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._workers = ThreadPoolExecutor(PARALLEL_REQUESTS)
        self._handled: set[tuple[str, bool]] = set()
        self._numbers = itertools.count()
        threading.Thread(target=self._follow_pods, daemon=True).start()

    def _follow_pods(self) -> None:
        for pod in self._api.watch("/api/v1/pods"):
            is_deleted = "deletionTimestamp" in pod["metadata"]
            event = (pod["metadata"]["uid"], is_deleted)
            if "nodeName" in pod["spec"] and event not in self._handled:
                self._handled.add(event)
                done = self._workers.submit(self._remove if is_deleted else self._start, pod)
                done.add_done_callback(lambda work: work.result())

    def _remove(self, pod: Json) -> None:
        self._api.send("DELETE", f"{_path_of(pod)}?gracePeriodSeconds=0")

    def _start(self, pod: Json) -> None:
        is_client = pod["metadata"].get("labels", {}).get("kuberefit/role") == "client"
        status: Json = {"phase": "Succeeded" if is_client else "Running"}
        if not is_client:
            status["conditions"] = [{"type": "Ready", "status": "True"}]
        if not is_client and not pod["spec"].get("hostNetwork"):
            node = self._api.get(f"/api/v1/nodes/{pod['spec']['nodeName']}")
            address = str(ipaddress.ip_network(node["spec"]["podCIDR"])[2 + next(self._numbers) % 250])
            status |= {"podIP": address, "podIPs": [{"ip": address}]}
        self._api.send("PATCH", f"{_path_of(pod)}/status", {"status": status})

    def report(self, node: str) -> None:
        """Sends the two heartbeats of a kubelet that has just started."""
        now = datetime.now(timezone.utc)
        lease = {"metadata": {"name": node}, "spec": {"renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"}}
        self._api.send("POST", LEASES, lease)
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{now:%Y-%m-%dT%H:%M:%SZ}"}
        self._api.send("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"conditions": [ready]}})


def _path_of(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
