"""The objects of a kubeadm cluster with Flannel, as far as a move of the pods reads them."""

import ipaddress
import json

from .api import Json

POD_RANGE = ipaddress.ip_network("10.64.0.0/14")
SERVICE_RANGE = "10.96.0.0/16"
HOST_RANGE = ipaddress.ip_network("172.31.0.0/16")
VERSION = "v1.34.3"
CONTROL_PLANE = "node-0"
REPLICAS = 20


def node(name: str, address: str, pod_cidr: str) -> Json:
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    if name == CONTROL_PLANE:
        labels["node-role.kubernetes.io/control-plane"] = ""
    size = {"cpu": "4", "memory": "8Gi", "pods": "110"}
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"podCIDR": pod_cidr, "podCIDRs": [pod_cidr]},
        "status": {
            "capacity": size,
            "allocatable": size,
            "nodeInfo": {"kubeletVersion": VERSION, "machineID": name},
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _workload(name: str, pod_spec: Json, **spec: int) -> Json:
    container = {"name": name, "image": "none", "resources": {"requests": {"cpu": "100m"}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **pod_spec}}
    return {
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }


def settings_and_workloads(node_count: int) -> list[tuple[str, Json]]:
    """Each object with the path at which it is created. A node gets two pods besides those of two DaemonSets."""
    networking = {"podSubnet": str(POD_RANGE), "serviceSubnet": SERVICE_RANGE}
    settings = [
        ("kubeadm-config", "ClusterConfiguration", {"networking": networking}),
        ("kube-proxy", "config.conf", {"clusterCIDR": str(POD_RANGE)}),
        ("kube-flannel-cfg", "net-conf.json", {"Network": str(POD_RANGE), "Backend": {"Type": "vxlan"}}),
    ]
    objects: list[tuple[str, Json]] = [
        ("/api/v1/namespaces/kube-system/configmaps", {"metadata": {"name": name}, "data": {key: json.dumps(content)}})
        for name, key, content in settings
    ]
    on_every_host = {"hostNetwork": True, "tolerations": [{"operator": "Exists"}]}
    for name in ("kube-flannel-ds", "kube-proxy"):
        objects.append(("/apis/apps/v1/namespaces/kube-system/daemonsets", _workload(name, on_every_host)))
    for number in range(2 * node_count // REPLICAS):
        objects.append(
            ("/apis/apps/v1/namespaces/default/deployments", _workload(f"app-{number}", {}, replicas=REPLICAS))
        )
    return objects


def static_pod(name: str, *flags: str) -> str:
    container = {"name": name, "command": [name, *flags], "livenessProbe": {"httpGet": {"path": "/healthz", "port": 1}}}
    return json.dumps({"kind": "Pod", "metadata": {"labels": {"component": name}}, "spec": {"containers": [container]}})
