"""The dictionaries that kuberefit takes and gives. `make types` writes this from the Rust types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from typing_extensions import NotRequired

from kuberefit._convert import FilePath, Range

CountOrShare: TypeAlias = int | str
"""
A number of nodes, or a share of them such as `10%`.
"""


class AcceptedForObject(TypedDict):
    """
    A risk that is accepted for one object.
    """

    code: Literal[
        "not-checked",
        "unmanaged-pods",
        "running-jobs",
        "unknown-controller",
        "containers-restart",
        "eviction-refused",
        "pool-pinned",
        "pool-settings-differ",
        "old-range-mentioned",
        "new-range-excluded",
        "forward-blocked",
        "node-not-ready",
        "node-cordoned",
        "public-range",
        "unknown-version",
        "network-outage",
        "policies-lack-ipv6",
        "policies-drop-calls",
        "bgp-peers",
        "service-outage",
        "budgets-bypassed",
        "pods-stale",
        "address-pinned",
        "dependents-deleted",
        "secret-copied",
        "stray-dns",
        "node-finalizers",
        "taint-evicts",
        "taint-managed",
        "last-node-lost",
        "replicas-pending",
        "rollout-stuck",
        "rollout-outage",
        "daemons-removed",
        "owner-reverts",
        "secret-values",
        "values-not-rendered",
        "shared-overrides",
        "empty-dir",
        "pods-stranded",
        "tied-to-name",
        "local-volumes",
        "own-static-pods",
        "etcd-data",
        "kubelet-config-differs",
        "cloud-provider",
        "host-reset",
        "connections-cut",
        "balancer-recreated",
        "security-groups-replaced",
        "untried-path",
        "overlap-remains",
        "dns-outage",
        "owner-recreates",
        "balancer-class-added",
        "csr-needs-approval",
        "endpoint-stale",
        "no-pod-cidr",
        "node-taken-over",
        "name-unresolved",
        "address-is-identity",
        "name-server-in-range",
        "other-cni-first",
        "excluded-from-balancers",
        "pods-misplaced",
        "scheme-ignored",
        "balancer-elsewhere",
        "firewall-bypassed",
        "host-in-pod-range",
        "network-unhealthy",
        "two-members",
        "host-not-reset",
        "files-not-copied",
        "masquerading-exemption-widened",
        "manifest-reapplied",
    ]
    """
    The risk's code.
    """
    object: str
    """
    The `object` of one of the risk's places, such as `Pod shop/debug`, or else its `file`.
    """


Spread: TypeAlias = Literal["node", "zone"]
"""
What a pinned workload's replicas are spread over.
"""


NodeRole: TypeAlias = Literal["worker", "control-plane"]
"""
What a joining host becomes.
"""


Severity: TypeAlias = Literal["blocker", "risk", "note"]
"""
How much a finding matters.
"""


class Place(TypedDict):
    """
    The file of the snapshot, or the object, that a finding is about.
    """

    file: NotRequired[str | None]
    """
    A path in the snapshot folder.
    """
    line: NotRequired[int | None]
    """
    A line of that file, from 1.
    """
    object: NotRequired[str | None]
    """
    An object's kind and name, such as `Pod shop/web-0`.
    """
    kind: NotRequired[str | None]
    """
    That object's kind. A plan that the first release stored has only `object`.
    """
    namespace: NotRequired[str | None]
    """
    That object's namespace, if it has one.
    """
    name: NotRequired[str | None]
    """
    That object's name.
    """
    field: NotRequired[str | None]
    """
    The path of a field of that object, such as `spec.ingress[0].from[0].ipBlock.cidr`.
    """
    detail: NotRequired[str | None]
    """
    What is there, in a few words.
    """


class Step(TypedDict):
    """
    One action of a plan, with an id, a reason, and a guard that checks whether it is still to do.
    """

    id: str
    """
    The step's id, which is unique in its plan. The same work has the same id in a later plan.
    """
    reason: str
    """
    Why the step is needed.
    """
    action: Mapping[str, Any]
    """
    What the step does, in the form that a plan stores. Its `type` names the kind of action.
    """
    effects: NotRequired[Sequence[Mapping[str, Any]]]
    """
    The changes that the cluster makes in response to the step.
    """
    batch: NotRequired[Mapping[str, Any] | None]
    """
    The batch that the step is in, and its lane there. The lanes of a batch run side by side.
    """


Stage: TypeAlias = Literal["notStarted", "applying", "applied", "rollingBack", "rolledBack"]
"""
How far a journal's plan has come.
"""


class CurrentPhase(TypedDict):
    """
    The phase that a run is in.
    """

    number: int
    """
    Its number in the plan, from 1.
    """
    title: str
    """
    What it achieves.
    """


class PlanSummary(TypedDict):
    """
    The top of a plan's review.
    """

    title: str
    """
    What the plan does, in one line.
    """
    subject: str
    """
    The platform and the cluster's size.
    """
    verdict: str
    """
    Whether the plan is blocked or empty, or else its size and its open risks.
    """
    changes: Sequence[str]
    """
    What changes.
    """
    restarts: Sequence[str]
    """
    What restarts.
    """
    disruption: Sequence[str]
    """
    The expected disruption.
    """
    survives: Sequence[str]
    """
    The later events, such as an upgrade, that leave the change in place.
    """
    undoneBy: Sequence[str]
    """
    The later events that would undo the change.
    """
    notRestored: Sequence[str]
    """
    What a rollback does not bring back.
    """


class StepDetails(TypedDict):
    """
    One step, as a reviewer sees it.
    """

    id: str
    """
    The step's id, which is unique in its plan.
    """
    phase: int | None
    """
    The number of the step's phase, from 1. A step of the rollback has none.
    """
    title: str
    """
    What the step does, in one line.
    """
    reason: str
    """
    Why the step is needed.
    """
    action: str
    """
    The kind of action, by the name that a stored plan gives it, such as `editFile`.
    """
    node: str | None
    """
    The node that the step is about, if it is about one.
    """
    object: str | None
    """
    The object that the step is about, such as `Service shop/web`.
    """
    path: str | None
    """
    The file that the step edits on its node.
    """
    estimatedSeconds: int
    """
    How long such a step usually takes on a small, healthy cluster.
    """


Moved: TypeAlias = Literal["pods", "services"]
"""
What has its addresses in a range.
"""


class RbacRule(TypedDict):
    """
    One rule of a Role or a ClusterRole.
    """

    apiGroups: Sequence[str]
    """
    The one API group of the resources. That of the core API is the empty string.
    """
    resources: Sequence[str]
    """
    The one resource, such as `pods` or `pods/eviction`.
    """
    verbs: Sequence[str]
    """
    What must be allowed, such as `get` and `patch`.
    """


class NotRewritten(TypedDict):
    """
    A mention of an old range that a rewrite has left as it was.
    """

    line: int
    """
    The line in the new text, from 1.
    """
    mention: str
    """
    The range or address, as it is written.
    """
    reason: str
    """
    Why it was left, as words that follow the mention in a sentence.
    """


class RangeInUse(TypedDict):
    """
    A range that is in use.
    """

    range: str
    """
    The range.
    """
    usedFor: Literal["pods", "services", "nodes", "routed"]
    """
    `pods`, `services`, `nodes` for a network that a node is on, or `routed` for one that it has
    a route to.
    """
    description: str
    """
    What the range is, such as "the network of eth0 on w1".
    """
    addressesUsed: int | None
    """
    How many of its addresses pods or Services have. The other ranges are not counted.
    """
    podCidrsUsed: int | None
    """
    How many podCIDRs the Nodes have in it, if the pod network uses podCIDRs.
    """
    podCidrsPossible: int | None
    """
    How many podCIDRs of that size it has room for, up to 65,536.
    """


class CertificateExpiry(TypedDict):
    """
    When a certificate expires.
    """

    expires: str
    """
    The end of its validity, in RFC 3339 format.
    """
    node: str
    """
    The node that has it.
    """
    path: str
    """
    Its file on that node.
    """


class RunInProgress(TypedDict):
    """
    A run that holds the cluster's Lease. A run that was killed still holds it.
    """

    journal: str
    """
    The id in the first line of the run's journal.
    """
    plan: str | None
    """
    The title of its plan.
    """
    startedBy: str | None
    """
    The user and the machine, such as `ana@laptop`, as the run itself reports them.
    """
    lastSeen: str | None
    """
    When it last renewed the Lease, in RFC 3339 format. A live run does so about every ten seconds.
    """


class Explanation(TypedDict):
    """
    What the code of a finding or an error means.
    """

    code: str
    """
    The code, such as `range-overlap`.
    """
    category: Literal["blocker", "risk", "note", "error"]
    """
    `blocker`, `risk`, `note` or `error`.
    """
    meaning: str
    """
    When the code is reported.
    """
    remedy: str | None
    """
    What to do. A note's remedy is in the plan, and some errors give theirs in the message.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class Taint(TypedDict):
    """
    An entry of a Node's `spec.taints`.
    """

    key: str
    """
    The taint's key, which follows the rules for label keys.
    """
    value: NotRequired[str]
    """
    The taint's value, which follows the rules for label values.
    """
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """
    `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    """
    timeAdded: NotRequired[str]
    """
    When the taint was added, in RFC 3339 format.
    """


class Toleration(TypedDict):
    """
    An entry of a pod's `spec.tolerations`.
    """

    key: NotRequired[str]
    """
    The taint key to match. If it is empty, every key matches.
    """
    operator: NotRequired[str]
    """
    `Equal` (the default) or `Exists`. A feature gate also allows `Lt` and `Gt`.
    """
    value: NotRequired[str]
    """
    The taint value to match. With `Equal`, an empty value matches only a taint without one.
    """
    effect: NotRequired[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]
    """
    The taint effect to match. If it is empty, every effect matches.
    """
    tolerationSeconds: NotRequired[int]
    """
    How many seconds the pod may stay on a node with a `NoExecute` taint before it is evicted.
    """


AwsController: TypeAlias = Literal[
    "cloud-provider-aws", "aws-load-balancer-controller", "eks-auto-mode", "other", "nobody"
]
"""
The controller that creates an object's load balancer.
"""


class AwsRow(TypedDict):
    """
    What the controller does with one subnet.
    """

    subnet: str
    """
    The subnet's id.
    """
    zone: str
    """
    The name of its zone.
    """
    free: int
    """
    The number of free addresses in it.
    """
    lacks: int
    """
    How many more addresses must be freed to reach the 8 that AWS requires.
    """
    chosen: bool
    """
    Whether it is among the selection's subnets.
    """
    reason: str
    """
    Why it was chosen or passed over, in a few words.
    """


AwsFailureKind: TypeAlias = Literal[
    "not-enough-ips",
    "no-subnets",
    "empty-annotation",
    "unresolved",
    "same-zone",
    "detach-all",
    "eip-count",
    "address-count",
    "mixed-locales",
    "same-zone-swap",
    "too-few",
    "no-ipv6",
    "other-vpc",
    "no-route-table",
    "invalid-scheme",
]
"""
What stops a load balancer from getting its subnets.
"""


class Management(TypedDict):
    """
    How to reach a management plane. It takes one of these fields, or both.
    """

    kubeconfig: NotRequired[FilePath | None]
    """
    Without one, the cluster's own kubeconfig.
    """
    context: NotRequired[str | None]
    """
    A context of that kubeconfig, in place of its current one.
    """


class SshHost(TypedDict):
    """
    A node that is reached with your `ssh` command.
    """

    ssh: str
    """
    The SSH destination, such as `ubuntu@{address}`.
    """
    sshConfig: NotRequired[FilePath | None]
    """
    An SSH configuration file to use instead of the default one.
    """
    sudo: NotRequired[bool | None]
    """
    Whether to run commands with `sudo -n`.
    """


class ExecHost(TypedDict):
    """
    A node that is reached through another program.
    """

    exec: Sequence[str]
    """
    The program and its arguments. It must run the command that it is given, and pass standard
    input to it.
    """
    sudo: NotRequired[bool | None]
    """
    Whether to run commands with `sudo -n`.
    """


class CheckingEvent(TypedDict):
    """
    One of the checks before the first change begins.
    """

    type: Literal["checking"]
    what: str
    """
    What is checked.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class PhaseEvent(TypedDict):
    """
    A phase begins, or goes on after a resume. A rollback has a single phase.
    """

    type: Literal["phase"]
    number: int
    """
    Its number in the plan, from 1.
    """
    title: str
    """
    What it achieves.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class StartedEvent(TypedDict):
    """
    A step is about to act. The journal already says so.
    """

    type: Literal["started"]
    step: str
    """
    The step's id.
    """
    title: str
    """
    What it does.
    """
    done: int
    """
    How many steps are finished or skipped.
    """
    total: int
    """
    How many steps the plan has, or the rollback.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class WaitingEvent(TypedDict):
    """
    A step is held up. This comes again only when the reason changes.
    """

    type: Literal["waiting"]
    step: str
    """
    The step's id.
    """
    seen: str
    """
    What was last seen.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class FinishedEvent(TypedDict):
    """
    A step is finished. The journal already says so.
    """

    type: Literal["finished"]
    step: str
    """
    The step's id.
    """
    acted: bool
    """
    False if it found nothing to do.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class SkippedEvent(TypedDict):
    """
    A step was skipped, as the caller asked.
    """

    type: Literal["skipped"]
    step: str
    """
    The step's id.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class ObjectsNeed(TypedDict):
    """
    Every object of a kind, from all namespaces.
    """

    type: Literal["objects"]
    resource: str
    """
    The resource's name for `kubectl get`, such as `daemonsets.apps`.
    """
    text: str
    """
    The command that collects it.
    """


class ManagementNeed(TypedDict):
    """
    Every object of a kind in one namespace of the management plane. That is the API server of a
    service that manages the cluster, such as Platform9.
    """

    type: Literal["management"]
    resource: str
    """
    The resource's name for `kubectl get`.
    """
    apiVersion: str
    """
    The group and version.
    """
    namespace: str
    """
    The namespace.
    """
    text: str
    """
    The command that collects it.
    """


class FilesNeed(TypedDict):
    """
    Some files of a node. The node need not have all of them.
    """

    type: Literal["files"]
    node: str
    """
    The Node's name.
    """
    paths: Sequence[str]
    """
    The files' absolute paths on the node.
    """
    text: str
    """
    The command that collects it.
    """


class OutputNeed(TypedDict):
    """
    What a command prints on a node.
    """

    type: Literal["output"]
    node: str
    """
    The Node's name.
    """
    file: str
    """
    The file's name in the node's folder.
    """
    command: Sequence[str]
    """
    The program and its arguments, to run as root.
    """
    text: str
    """
    The command that collects it.
    """


Accepted: TypeAlias = str | AcceptedForObject
"""
A risk that an intent accepts: its code, or its code and one object.
"""


class ChangeCidr(TypedDict):
    """
    Move the pods, the Services or both to other address ranges.
    """

    kind: Literal["ChangeCidr"]
    pods: NotRequired[Sequence[Range] | Range]
    """
    The pods' new range, at most one for each IP family. An IPv6 range is added if there is none.
    """
    services: NotRequired[Sequence[Range] | Range]
    """
    The Services' new range, at most one for each IP family. An IPv6 range is added if there is none.
    """
    avoid: NotRequired[Sequence[Range] | Range]
    """
    Networks outside the cluster that pods must reach. A new range must not overlap them.
    """
    previous: NotRequired[Sequence[Range] | Range]
    """
    Old ranges that no longer appear in the cluster's settings, as after an unfinished move by
    hand. The plan treats them like the current range.
    """
    nodeBlockSize: NotRequired[int | None]
    """
    The prefix length of each Node's IPv4 podCIDR, such as 23. It needs no new range.
    """
    nodeBlockSizeV6: NotRequired[int | None]
    """
    The same for each Node's IPv6 podCIDR.
    """
    maxUnavailable: NotRequired[CountOrShare | None]
    """
    How many nodes may move at once. The default is one.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class EditTaints(TypedDict):
    """
    Add taints to nodes, or remove them. A node that needs no change is left alone.
    """

    kind: Literal["EditTaints"]
    nodes: NotRequired[Sequence[str] | str]
    """
    The names of the Nodes. Give either `nodes` or `selector`.
    """
    selector: NotRequired[str | None]
    """
    A label selector for the Nodes, written as for `kubectl get -l`.
    """
    taints: Sequence[str] | str
    """
    The edits, written as for `kubectl taint`. `key=value:Effect` adds a taint, and
    `key:Effect-` or `key-` removes one.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class PinWorkload(TypedDict):
    """
    Run a workload's pods only on certain nodes, and let them tolerate those nodes' taints.
    """

    kind: Literal["PinWorkload"]
    workload: str
    """
    The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
    `daemonset`.
    """
    role: NotRequired[str | None]
    """
    The Nodes' role, such as `control-plane`. Give either `role` or `selector`.
    """
    selector: NotRequired[str | None]
    """
    A label selector for the Nodes, written as for `kubectl get -l`.
    """
    enforce: NotRequired[bool]
    """
    Whether to also pin each pod as it is created. That is done by a MutatingAdmissionPolicy,
    which no upgrade reverts.
    """
    spread: NotRequired[Spread | None]
    """
    Keeps the replicas apart, on different nodes or in different zones.
    """
    valuesPath: NotRequired[str | None]
    """
    The path in the Helm chart's values that holds `nodeSelector` and `tolerations`, such as
    `controller`. Write `.` for the top level.
    """
    patchDirectory: NotRequired[str | None]
    """
    The directory that you give kubeadm as `--patches`. The default is
    `/etc/kubernetes/patches`.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class EditTolerations(TypedDict):
    """
    Add tolerations to a workload's pods, or remove them. A workload that needs no change is left
    alone.
    """

    kind: Literal["EditTolerations"]
    workload: str
    """
    The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
    `daemonset`.
    """
    add: NotRequired[Sequence[str] | str]
    """
    The tolerations to add, each written as `key=value:Effect`. Without `=value` a toleration
    matches any value, and without `:Effect` it matches any effect.
    """
    remove: NotRequired[Sequence[str] | str]
    """
    The tolerations to remove, in the same form. A `key` alone removes every toleration that has
    that key.
    """
    valuesPath: NotRequired[str | None]
    """
    The path in the Helm chart's values that holds `tolerations`, such as `controller`. Write
    `.` for the top level.
    """
    patchDirectory: NotRequired[str | None]
    """
    The directory that you give kubeadm as `--patches`. The default is
    `/etc/kubernetes/patches`.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class RenameNode(TypedDict):
    """
    Rename a node, and keep everything else about it.
    """

    kind: Literal["RenameNode"]
    node: str
    """
    The Node's current name.
    """
    newName: str
    """
    The Node's new name, which also becomes the hostname.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class JoinNode(TypedDict):
    """
    Join a host to a kubeadm or MicroK8s cluster. If a worker's Node of this name exists and is
    not Ready, as after a reinstall, the host joins as that Node.
    """

    kind: Literal["JoinNode"]
    name: str
    """
    The new Node's name, which also becomes the hostname. The targets must say how to reach the
    host under this name.
    """
    role: NotRequired[NodeRole | None]
    """
    Whether the host joins as a worker, which is the default, or as a control plane.
    """
    labels: NotRequired[Mapping[str, str]]
    """
    The new Node's labels, which may include role labels.
    """
    taints: NotRequired[Sequence[str] | str]
    """
    The new Node's taints, each written as `key=value:Effect` or `key:Effect`.
    """
    address: NotRequired[str | None]
    """
    The host's IP address by which the other nodes reach it. Without this, a host with several
    networks joins by the one that the cluster is on.
    """
    criSocket: NotRequired[str | None]
    """
    The container runtime's socket. kubeadm needs it if the host has several runtimes.
    """
    ignorePreflightErrors: NotRequired[Sequence[str] | str]
    """
    The preflight checks of `kubeadm join` whose errors are only warnings, such as `Swap`.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class SetLoadBalancerSubnets(TypedDict):
    """
    Put the AWS load balancer of a Service or an Ingress in subnets that work, and keep it there.
    """

    kind: Literal["SetLoadBalancerSubnets"]
    service: NotRequired[str]
    """
    The Service, as `NAMESPACE/NAME`. Give either `service` or `ingress`.
    """
    ingress: NotRequired[str | None]
    """
    The Ingress, as `NAMESPACE/NAME`.
    """
    subnets: NotRequired[Sequence[str] | str]
    """
    The subnets, by id or `Name` tag. If you give none, the plan chooses them.
    """
    securityGroups: NotRequired[Sequence[str] | str]
    """
    Security groups to use instead of the one that the controller manages. They do not affect
    the choice of subnets.
    """
    clusterName: NotRequired[str | None]
    """
    The cluster's name in the subnets' `kubernetes.io/cluster/NAME` tags. Give it if the tags
    name several clusters.
    """
    controllerVersion: NotRequired[str | None]
    """
    The load balancer controller's version, to use instead of the one that the cluster shows.
    """
    valuesPath: NotRequired[str | None]
    """
    The path in the Helm chart's values that holds the Service's annotations, such as
    `service.annotations`.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class RemoveNode(TypedDict):
    """
    Take a worker or a control plane out of a kubeadm cluster. Its host may be dead.
    """

    kind: Literal["RemoveNode"]
    node: str
    """
    The Node's name.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class ChangeNodeAddress(TypedDict):
    """
    Make a node use another IP address. Its host must have that address already.
    """

    kind: Literal["ChangeNodeAddress"]
    node: str
    """
    The Node's name.
    """
    address: str
    """
    The new address, which the host has beside the old one or in its place.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class SetApiEndpoint(TypedDict):
    """
    Introduce or change the `controlPlaneEndpoint` of a kubeadm cluster.
    """

    kind: Literal["SetApiEndpoint"]
    endpoint: str
    """
    The name or address at which every node reaches the API, with its port. The default port is 6443.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class EditCertificateNames(TypedDict):
    """
    Add DNS names or IP addresses to the SANs of the API server's certificate, or remove them.
    """

    kind: Literal["EditCertificateNames"]
    add: NotRequired[Sequence[str] | str]
    """
    The names and addresses to add. A name may start with `*.`.
    """
    remove: NotRequired[Sequence[str] | str]
    """
    The names and addresses to remove.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class RenewCertificates(TypedDict):
    """
    Renew the certificates of a kubeadm cluster that have expired, or soon will.
    """

    kind: Literal["RenewCertificates"]
    expiringWithinDays: NotRequired[int | None]
    """
    A certificate is renewed if it expires within this many days. The default is 30.
    """
    accept: NotRequired[Sequence[Accepted] | Accepted]
    """
    The codes of the risks that you accept.
    """


class Finding(TypedDict):
    """
    Something found while planning, with what to do about it.
    """

    code: Literal[
        "input-missing",
        "unsupported",
        "range-overlap",
        "range-reserved",
        "range-too-small",
        "range-too-large",
        "two-moves",
        "pool-unclear",
        "pods-pinned",
        "static-pods",
        "no-schedulable-node",
        "webhook-deadlock",
        "no-such-node",
        "no-such-workload",
        "no-eligible-node",
        "cannot-enforce",
        "name-taken",
        "name-fixed",
        "control-plane",
        "version-skew",
        "host-in-use",
        "data-at-stake",
        "no-such-service",
        "cluster-unclear",
        "subnet-unusable",
        "no-usable-subnet",
        "addresses-mismatch",
        "list-needed",
        "values-path-needed",
        "annotation-malformed",
        "journal-needed",
        "second-manifest",
        "machine-managed",
        "node-gone",
        "node-added",
        "services-added",
        "journal-behind",
        "rollback-conflict",
        "ipv6-not-ready",
        "move-unfinished",
        "address-unusable",
        "quorum-at-stake",
        "etcd-unreachable",
        "external-ca",
        "ca-expired",
        "name-in-use",
        "no-endpoint",
        "endpoint-unreachable",
        "servers-disagree",
        "set-twice",
        "version-unsupported",
        "no-calico-api",
        "not-checked",
        "unmanaged-pods",
        "running-jobs",
        "unknown-controller",
        "containers-restart",
        "eviction-refused",
        "pool-pinned",
        "pool-settings-differ",
        "old-range-mentioned",
        "new-range-excluded",
        "forward-blocked",
        "node-not-ready",
        "node-cordoned",
        "public-range",
        "unknown-version",
        "network-outage",
        "policies-lack-ipv6",
        "policies-drop-calls",
        "bgp-peers",
        "service-outage",
        "budgets-bypassed",
        "pods-stale",
        "address-pinned",
        "dependents-deleted",
        "secret-copied",
        "stray-dns",
        "node-finalizers",
        "taint-evicts",
        "taint-managed",
        "last-node-lost",
        "replicas-pending",
        "rollout-stuck",
        "rollout-outage",
        "daemons-removed",
        "owner-reverts",
        "secret-values",
        "values-not-rendered",
        "shared-overrides",
        "empty-dir",
        "pods-stranded",
        "tied-to-name",
        "local-volumes",
        "own-static-pods",
        "etcd-data",
        "kubelet-config-differs",
        "cloud-provider",
        "host-reset",
        "connections-cut",
        "balancer-recreated",
        "security-groups-replaced",
        "untried-path",
        "overlap-remains",
        "dns-outage",
        "owner-recreates",
        "balancer-class-added",
        "csr-needs-approval",
        "endpoint-stale",
        "no-pod-cidr",
        "node-taken-over",
        "name-unresolved",
        "address-is-identity",
        "name-server-in-range",
        "other-cni-first",
        "excluded-from-balancers",
        "pods-misplaced",
        "scheme-ignored",
        "balancer-elsewhere",
        "firewall-bypassed",
        "host-in-pod-range",
        "network-unhealthy",
        "two-members",
        "host-not-reset",
        "files-not-copied",
        "masquerading-exemption-widened",
        "manifest-reapplied",
        "minor-mention",
        "other-pool",
        "range-tight",
        "rules-not-restored",
        "refresh-resets-manifest",
        "pod-cidrs-unused",
        "feature-gate-added",
        "extra-range",
        "taint-replaced",
        "selector-replaced",
        "rollout-manual",
        "upgrade-reverts",
        "upgrade-needs-patches",
        "addon-frozen",
        "template-reverts",
        "hosts-managed",
        "balancer-fails",
        "failure-reported",
        "zone-left-out",
        "subnet-tight",
        "subnet-public",
        "not-a-risk",
        "former-range-mentioned",
        "workloads-down",
        "etcd-backup",
        "no-backup",
        "manifest-outdated",
        "network-repaired",
        "pods-without-ipv6",
        "address-chosen",
        "kubelet-flag-changed",
        "nothing-matched",
        "dns-on-one-node",
        "owner-unchecked",
        "annotation-ignored",
        "balancer-unchecked",
        "not-spread",
        "update-kubeconfig",
        "update-balancer",
        "old-address-mentioned",
        "ca-expires-soon",
        "plan-again",
        "max-unavailable-lowered",
    ]
    """
    A stable name, such as `range-overlap`.
    """
    severity: Severity
    """
    How much it matters.
    """
    message: str
    """
    What was found.
    """
    remedy: str
    """
    What to do.
    """
    places: NotRequired[Sequence[Place]]
    """
    Where it was found.
    """
    snippet: NotRequired[str | None]
    """
    YAML that the remedy says to put somewhere.
    """
    commands: NotRequired[Sequence[str]]
    """
    Commands that the remedy calls for. They are only ever shown, never run.
    """


class Phase(TypedDict):
    """
    A titled group of steps, such as an edit of a setting, a restart that applies it, and a check.
    """

    title: str
    """
    What the phase achieves.
    """
    noWayBack: NotRequired[str | None]
    """
    If this is set, a rollback is refused once a step of this phase has acted. It says why.
    """
    steps: Sequence[Step]
    """
    The steps, in the order in which they run.
    """


Event: TypeAlias = CheckingEvent | PhaseEvent | StartedEvent | WaitingEvent | FinishedEvent | SkippedEvent
"""
Something that happens during a run.
"""


class Status(TypedDict):
    """
    Where a journal stands. During a rollback, the steps are the rollback's.
    """

    stage: Stage
    """
    How far it has come.
    """
    done: int
    """
    How many steps are finished or skipped.
    """
    total: int
    """
    How many there are.
    """
    next: str | None
    """
    The id of the first step that remains.
    """
    nextTitle: str | None
    """
    What that step does.
    """
    phase: CurrentPhase | None
    """
    That step's phase. A rollback has none.
    """
    skipped: Sequence[str]
    """
    The ids of the steps that were skipped.
    """
    failure: str | None
    """
    The error that ended the last run, if one did.
    """
    todo: Sequence[str]
    """
    What you must still do by hand. It is empty until the plan has been applied.
    """
    estimatedSecondsLeft: int
    """
    How long the remaining steps usually take on a small, healthy cluster.
    """
    cordonedNodes: Sequence[str]
    """
    The nodes that the run has cordoned, and has yet to uncordon.
    """
    canRollBack: bool
    """
    Whether the run has begun, and has not reached a phase with no way back.
    """
    isRunning: bool | None
    """
    Whether a process is running the plan now. A journal in a store cannot show that.
    """
    waitingFor: str | None
    """
    What the running process last said that it waits for.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class Move(TypedDict):
    """
    A new range, and the ranges that it replaces.
    """

    what: Moved
    """
    What moves.
    """
    old: Sequence[str]
    """
    The ranges that are left. There are none if the cluster has already moved.
    """
    new: str
    """
    The new range.
    """


class Rewritten(TypedDict):
    """
    A text after a rewrite.
    """

    text: str
    """
    The new text. Only the bytes that must change differ from the old one.
    """
    left: Sequence[NotRewritten]
    """
    What you must change by hand.
    """


class Inspection(TypedDict):
    """
    What a snapshot shows of its cluster.
    """

    distribution: str | None
    """
    The distribution, such as `kubeadm`, if it is recognised.
    """
    version: str | None
    """
    The version of Kubernetes, such as `v1.34.3`.
    """
    network: str | None
    """
    The pod network, such as `Flannel`, if it is recognised.
    """
    nodes: int
    """
    How many Nodes there are.
    """
    ranges: Sequence[RangeInUse]
    """
    The ranges that are in use, with those of the pods and the Services first.
    """
    certificates: Sequence[CertificateExpiry]
    """
    The control planes' certificates, with the one that expires first at the top.
    """
    run: RunInProgress | None
    """
    The run that holds the cluster's Lease, if one does.
    """
    unfinishedNodes: Sequence[str]
    """
    The Nodes whose change a run has begun, and has not finished.
    """
    notRead: Sequence[str]
    """
    The inputs that the snapshot lacks. A range or a certificate may be missing because of them.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


Need: TypeAlias = ObjectsNeed | ManagementNeed | FilesNeed | OutputNeed
"""
An input that a plan needs and the snapshot does not have.
"""


class AwsFailure(TypedDict):
    """
    A failure that is predicted, or that was found in a log or an Event.
    """

    kind: AwsFailureKind
    """
    What went wrong.
    """
    message: str
    """
    For a predicted failure, this is what the controller or AWS would say. For one that was
    found, it is a fixed sentence, because a log may hold secrets.
    """
    subnet: str | None
    """
    The subnet that causes the failure. Other subnets may have the same problem.
    """
    zone: str | None
    """
    The zone where the problem is.
    """
    service: str | None
    """
    The Service, as `namespace/name`. It is not set for an Ingress.
    """
    line: int | None
    """
    The last line of the log that reports the failure, counted from 1.
    """


Host: TypeAlias = Literal["local"] | SshHost | ExecHost
"""
How to run a command as root on a node. `{name}` and `{address}` are replaced with the Node's
name and address.
"""


Intent: TypeAlias = (
    ChangeCidr
    | EditTaints
    | PinWorkload
    | EditTolerations
    | RenameNode
    | JoinNode
    | SetLoadBalancerSubnets
    | RemoveNode
    | ChangeNodeAddress
    | SetApiEndpoint
    | EditCertificateNames
    | RenewCertificates
)
"""
A change to plan. In YAML or JSON, the field `kind` says which change it is.
"""


class AwsSelection(TypedDict):
    """
    The subnets that a controller chooses, and whether the load balancer works in them.
    """

    controller: AwsController
    """
    The controller that makes the choice.
    """
    internal: bool
    """
    Whether the controller treats the load balancer as internal rather than internet-facing.
    """
    subnets: Sequence[str]
    """
    The sorted ids of the subnets that the load balancer gets, or that the controller asks AWS
    for. The list is empty if the controller fails before it has chosen.
    """
    table: Sequence[AwsRow]
    """
    Every subnet of the VPC, sorted by zone and then by id.
    """
    failure: AwsFailure | None
    """
    The first error that the controller or AWS would report.
    """
    text: str
    """
    The same information as text that is safe to print in a terminal.
    """


class Targets(TypedDict):
    """
    How to reach a cluster and its nodes: the content of a `targets.yaml`.
    """

    kubeconfig: NotRequired[FilePath | None]
    """
    Without one, kubectl's choice, or else the service account of the pod that this runs in.
    """
    context: NotRequired[str | None]
    """
    A context of the kubeconfig, in place of its current one.
    """
    management: NotRequired[Management | None]
    """
    The API of a service that manages the cluster, such as Platform9.
    """
    probeImage: NotRequired[str | None]
    """
    The image of the pods that try the network. The default is `busybox:1.37`.
    """
    nodes: NotRequired[Mapping[str, Host]]
    """
    By Node name. `"*"` is for any other.
    """


__all__ = [
    "Accepted",
    "AcceptedForObject",
    "AwsController",
    "AwsFailure",
    "AwsFailureKind",
    "AwsRow",
    "AwsSelection",
    "CertificateExpiry",
    "ChangeCidr",
    "ChangeNodeAddress",
    "CheckingEvent",
    "CountOrShare",
    "CurrentPhase",
    "EditCertificateNames",
    "EditTaints",
    "EditTolerations",
    "Event",
    "ExecHost",
    "Explanation",
    "FilePath",
    "FilesNeed",
    "Finding",
    "FinishedEvent",
    "Host",
    "Inspection",
    "Intent",
    "JoinNode",
    "Management",
    "ManagementNeed",
    "Move",
    "Moved",
    "Need",
    "NodeRole",
    "NotRewritten",
    "ObjectsNeed",
    "OutputNeed",
    "Phase",
    "PhaseEvent",
    "PinWorkload",
    "Place",
    "PlanSummary",
    "Range",
    "RangeInUse",
    "RbacRule",
    "RemoveNode",
    "RenameNode",
    "RenewCertificates",
    "Rewritten",
    "RunInProgress",
    "SetApiEndpoint",
    "SetLoadBalancerSubnets",
    "Severity",
    "SkippedEvent",
    "Spread",
    "SshHost",
    "Stage",
    "StartedEvent",
    "Status",
    "Step",
    "StepDetails",
    "Taint",
    "Targets",
    "Toleration",
    "WaitingEvent",
]
