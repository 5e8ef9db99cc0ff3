"""Moves the pods of up to a thousand simulated nodes on a real API server. See `make bench-many-nodes`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lab import kubectl, lab
from release import BUILT, Release
from simulated import hosts, objects
from simulated.api import Api
from simulated.kubelets import Kubelets

NEW_RANGE = "10.128.0.0/14"
INTENT = {"kind": "ChangeCidr", "pods": NEW_RANGE, "maxUnavailable": "10%", "accept": ["network-outage"]}
MOST_MEGABYTES = 500
# Requests and journal count as linear if their amount for each node grows by less than this.
MOST_GROWTH = 1.25


@dataclass
class Figures:
    requests_per_node: float
    journal_bytes_per_node: float
    megabytes: float


def create_cluster(api: Api, node_count: int) -> list[str]:
    """Returns the command by which the targets reach a host."""
    kubectl("delete nodes --all")
    kubelets = Kubelets(api)
    all_hosts = {}
    nodes = []
    for number, pod_cidr in zip(range(node_count), objects.POD_RANGE.subnets(new_prefix=24), strict=False):
        name, address = f"node-{number}", str(objects.HOST_RANGE[number + 1])
        all_hosts[name] = hosts.Host(name, address, kubelets.report)
        nodes.append(objects.node(name, address, str(pod_cidr)))
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda node: api.send("POST", "/api/v1/nodes", node), nodes))
    while "not-ready" in kubectl("get nodes -o jsonpath={..taints[*].key}"):
        time.sleep(2)
    for path, manifest in objects.settings_and_workloads(node_count):
        api.send("POST", path, manifest)
    while kubectl("get pods --all-namespaces --no-headers").count("Running") < 4 * node_count:
        time.sleep(2)
    return hosts.serve(all_hosts)


def write_own_kubeconfig(api: Api, administrator: Path, folder: Path) -> None:
    """Gives kuberefit an account and a FlowSchema of its own, for which the server counts the requests."""
    kubectl("create serviceaccount kuberefit")
    kubectl("create clusterrolebinding kuberefit --clusterrole cluster-admin --serviceaccount default:kuberefit")
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "kuberefit"}}],
        "resourceRules": [
            {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": True}
        ],
    }
    spec = {"matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "global-default"}, "rules": [rule]}
    api.send(
        "POST", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas", {"metadata": {"name": "kuberefit"}, "spec": spec}
    )
    kubeconfig = json.loads(administrator.read_text())
    kubeconfig["users"][0]["user"] = {"token": kubectl("create token kuberefit --duration 6h").strip()}
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))


def request_count(api: Api) -> int:
    metric = 'apiserver_flowcontrol_dispatched_requests_total{flow_schema="kuberefit"'
    lines = api.send("GET", "/metrics").decode().splitlines()
    return sum(int(float(line.split()[-1])) for line in lines if line.startswith(metric))


def measure(node_count: int) -> Figures:
    folder = BUILT / f"bench-live/runs/{node_count}-nodes"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    lab("up", "api")
    administrator = Path(lab("kubeconfig", "api").strip())
    api = Api(administrator)
    targets = {"kubeconfig": "kubeconfig", "nodes": {"*": {"exec": create_cluster(api, node_count)}}}
    write_own_kubeconfig(api, administrator, folder)
    (folder / "targets.yaml").write_text(json.dumps(targets))
    (folder / "intent.yaml").write_text(json.dumps(INTENT))
    examples = Release.of_checkout().examples
    subprocess.run([examples / "capture", "targets.yaml", "intent.yaml", "snapshot"], cwd=folder, check=True)
    with (folder / "plan.json").open("w") as plan:
        subprocess.run([examples / "plan", "snapshot", "intent.yaml", "--json"], cwd=folder, stdout=plan, check=True)

    earlier_requests = request_count(api)
    start = time.monotonic()
    with (folder / "progress").open("w") as progress:
        command = [str(examples / "apply"), "targets.yaml", "plan.json", "journal"]
        run = subprocess.Popen(command, cwd=folder, stdout=progress, stderr=progress)
        _, status, usage = os.wait4(run.pid, 0)
    seconds = time.monotonic() - start
    requests = request_count(api) - earlier_requests
    if status != 0 or "10.64." in kubectl("get nodes,pods -A -o jsonpath={..podCIDR}{..podIP}"):
        raise SystemExit(f"The move failed. Its progress is in {folder}/progress.")
    journal_bytes = (folder / "journal").stat().st_size
    figures = Figures(requests / node_count, journal_bytes / node_count, usage.ru_maxrss * 1024 / 1e6)
    print(
        f"{node_count} nodes: {seconds:.0f} s, {requests} requests ({figures.requests_per_node:.0f} for each node), "
        f"a journal of {journal_bytes} bytes ({figures.journal_bytes_per_node:.0f} for each node), "
        f"{figures.megabytes:.0f} MB of memory"
    )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[250, 1000], help="numbers of nodes, smallest first")
    counts = parser.parse_args().counts
    results = []
    for count in counts:
        # The simulation's threads end with their process, before the API server stops.
        try:
            with ProcessPoolExecutor(1) as process:
                results.append(process.submit(measure, count).result())
        finally:
            lab("down", "api")
    small, large = results[0], results[-1]
    growth = max(
        large.requests_per_node / small.requests_per_node, large.journal_bytes_per_node / small.journal_bytes_per_node
    )
    is_met = growth < MOST_GROWTH and large.megabytes < MOST_MEGABYTES
    print(f"The targets are {'met' if is_met else 'MISSED'}.")
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
