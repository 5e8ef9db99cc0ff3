"""The dictionaries that kuberefit takes and gives. `make types` writes this from the Rust types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from typing_extensions import NotRequired

from kuberefit._convert import FilePath, Range


class ChangeCidr(TypedDict):
    """
    Move the pods, the Services or both to other address ranges.
    """

    kind: Literal["ChangeCidr"]
    pods: NotRequired[Sequence[Range] | Range]
    """
    The pods' new range, at most one for each family.
    """
    services: NotRequired[Sequence[Range] | Range]
    """
    The Services' new range, at most one for each family.
    """
    avoid: NotRequired[Sequence[Range] | Range]
    """
    Networks outside the cluster that pods must reach.
    """
    previous: NotRequired[Sequence[Range] | Range]
    """
    Old ranges that the cluster no longer shows.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class EditTaints(TypedDict):
    """
    Add taints to nodes, or remove them. What is already so is left alone.
    """

    kind: Literal["EditTaints"]
    nodes: NotRequired[Sequence[str] | str]
    """
    The Nodes' names. Give these or a selector.
    """
    selector: NotRequired[str | None]
    """
    The Nodes' labels, as `kubectl get -l` takes them.
    """
    taints: Sequence[str] | str
    """
    As `kubectl taint` takes them: `key=value:Effect` adds, `key:Effect-` and `key-` remove.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class PinWorkload(TypedDict):
    """
    Keep a workload's pods to some nodes, and let them tolerate those nodes' taints.
    """

    kind: Literal["PinWorkload"]
    workload: str
    """
    `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
    """
    role: NotRequired[str | None]
    """
    The Nodes' role, such as `control-plane`. Give this or a selector.
    """
    selector: NotRequired[str | None]
    """
    The Nodes' labels, as `kubectl get -l` takes them.
    """
    enforce: NotRequired[bool]
    """
    Also pin each pod as it is created, by a MutatingAdmissionPolicy, which no upgrade reverts.
    """
    valuesPath: NotRequired[str | None]
    """
    Where the workload's chart takes `nodeSelector` and `tolerations`, such as `controller`. The top is `.`.
    """
    patchDirectory: NotRequired[str | None]
    """
    What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class EditTolerations(TypedDict):
    """
    Add tolerations to a workload's pods, or remove them. What is already so is left alone.
    """

    kind: Literal["EditTolerations"]
    workload: str
    """
    `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
    """
    add: NotRequired[Sequence[str] | str]
    """
    Each as `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect.
    """
    remove: NotRequired[Sequence[str] | str]
    """
    In the same form. `key` alone removes every toleration of that key.
    """
    valuesPath: NotRequired[str | None]
    """
    Where the workload's chart takes `tolerations`, such as `controller`. The top is `.`.
    """
    patchDirectory: NotRequired[str | None]
    """
    What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class RenameNode(TypedDict):
    """
    Give a worker another name, and keep all else.
    """

    kind: Literal["RenameNode"]
    node: str
    """
    The Node's name now.
    """
    newName: str
    """
    Its name afterwards, which becomes the hostname too.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class JoinNode(TypedDict):
    """
    Join a host to a kubeadm cluster as a worker.
    """

    kind: Literal["JoinNode"]
    name: str
    """
    The new Node's name, under which the targets have the host. It becomes the hostname too.
    """
    labels: NotRequired[Mapping[str, str]]
    """
    The new Node's labels, which may be roles.
    """
    taints: NotRequired[Sequence[str] | str]
    """
    Each as `key=value:Effect` or `key:Effect`.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


class SetLoadBalancerSubnets(TypedDict):
    """
    Put a Service's AWS load balancer in subnets that work, and keep it there.
    """

    kind: Literal["SetLoadBalancerSubnets"]
    service: str
    """
    `NAMESPACE/NAME`.
    """
    subnets: NotRequired[Sequence[str] | str]
    """
    Ids or `Name` tags. With none, they are chosen.
    """
    securityGroups: NotRequired[Sequence[str] | str]
    """
    Groups in place of the one that the controller manages. They have no bearing on subnets.
    """
    clusterName: NotRequired[str | None]
    """
    The name in the subnets' tags `kubernetes.io/cluster/NAME`, if they have several.
    """
    controllerVersion: NotRequired[str | None]
    """
    The controller's version, in place of the one that the cluster shows.
    """
    valuesPath: NotRequired[str | None]
    """
    Where the Service's chart takes its annotations, such as `service.annotations`.
    """
    accept: NotRequired[Sequence[str] | str]
    """
    The codes of the risks that are accepted.
    """


Severity: TypeAlias = Literal["blocker", "risk", "note"]
"""
How much a finding matters.
"""


class Place(TypedDict):
    """
    A file of the snapshot, or an object.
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
    detail: NotRequired[str | None]
    """
    What is there, in a few words.
    """


class Step(TypedDict):
    """
    One action, with its guard.
    """

    id: str
    """
    Unique in its plan. The same work has the same id in a later plan.
    """
    reason: str
    """
    Why the step is needed.
    """
    action: Mapping[str, Any]
    """
    What it does, as a stored plan has it. `type` says which kind of action.
    """
    effects: NotRequired[Sequence[Mapping[str, Any]]]
    """
    What the cluster then does by itself.
    """


Stage: TypeAlias = Literal["notStarted", "applying", "applied", "rollingBack", "rolledBack"]
"""
How far a journal's plan has come.
"""


class Taint(TypedDict):
    """
    An entry of a Node's `spec.taints`.
    """

    key: str
    """
    A label key.
    """
    value: NotRequired[str]
    """
    A label value.
    """
    effect: str
    """
    `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    """
    timeAdded: NotRequired[str | None]
    """
    When it was added, in RFC 3339.
    """


class Toleration(TypedDict):
    """
    An entry of a pod's `spec.tolerations`.
    """

    key: NotRequired[str]
    """
    Without one, it matches every key.
    """
    operator: NotRequired[str]
    """
    `Exists` or `Equal`, which is the default. Behind a feature gate, also `Lt` or `Gt`.
    """
    value: NotRequired[str]
    """
    With `Equal`, an absent value matches only a taint that has none.
    """
    effect: NotRequired[str]
    """
    Without one, it matches every effect.
    """
    tolerationSeconds: NotRequired[int | None]
    """
    After this long, a `NoExecute` taint evicts the pod all the same.
    """


AwsController: TypeAlias = Literal[
    "cloud-provider-aws", "aws-load-balancer-controller", "eks-auto-mode", "other", "nobody"
]
"""
The controller that makes an object's load balancer.
"""


class AwsRow(TypedDict):
    """
    What became of one subnet.
    """

    subnet: str
    """
    Its id.
    """
    zone: str
    """
    The name of its zone.
    """
    free: int
    """
    Its free addresses.
    """
    lacks: int
    """
    How many addresses must be freed for it to have 8.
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
    A node that your own `ssh` reaches.
    """

    ssh: str
    """
    A destination, such as `ubuntu@{address}`.
    """
    sshConfig: NotRequired[FilePath | None]
    """
    A configuration file, in place of ssh's own.
    """
    sudo: NotRequired[bool | None]
    """
    Whether commands go through `sudo -n`.
    """


class ExecHost(TypedDict):
    """
    A node that another program reaches.
    """

    exec: Sequence[str]
    """
    A program and its arguments. It must run a command and pass standard input to it.
    """
    sudo: NotRequired[bool | None]
    """
    Whether commands go through `sudo -n`.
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
    All this in words, safe for a terminal.
    """


class PhaseEvent(TypedDict):
    """
    A phase begins, or goes on after a resume. A rollback has one.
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
    All this in words, safe for a terminal.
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
    How many steps are behind.
    """
    total: int
    """
    How many the plan has, or the rollback.
    """
    text: str
    """
    All this in words, safe for a terminal.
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
    All this in words, safe for a terminal.
    """


class FinishedEvent(TypedDict):
    """
    A step is behind. The journal already says so.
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
    All this in words, safe for a terminal.
    """


class SkippedEvent(TypedDict):
    """
    A step was passed, as the caller asked.
    """

    type: Literal["skipped"]
    step: str
    """
    The step's id.
    """
    text: str
    """
    All this in words, safe for a terminal.
    """


Intent: TypeAlias = (
    ChangeCidr | EditTaints | PinWorkload | EditTolerations | RenameNode | JoinNode | SetLoadBalancerSubnets
)
"""
A change to plan. In YAML or JSON, `kind` says which.
"""


class Finding(TypedDict):
    """
    Something found while planning, with what to do about it.
    """

    code: str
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
    Steps that belong together: they change things, activate the change, then check it.
    """

    title: str
    """
    What the phase achieves.
    """
    noWayBack: NotRequired[str | None]
    """
    Why a rollback is refused once a step of this phase has acted, if it is.
    """
    steps: Sequence[Step]
    """
    In order.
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
    skipped: Sequence[str]
    """
    The ids of the steps that were skipped.
    """
    failure: str | None
    """
    The error that ended the last run, if one did.
    """
    text: str
    """
    All this in words, safe for a terminal.
    """


class AwsFailure(TypedDict):
    """
    A failure that is predicted, or was found in a log or an Event.
    """

    kind: AwsFailureKind
    """
    What went wrong.
    """
    message: str
    """
    If predicted, what the controller or AWS would say. If found, a fixed sentence, as a log may hold secrets.
    """
    subnet: str | None
    """
    The subnet at fault. Others may have the same fault.
    """
    zone: str | None
    """
    The zone at fault.
    """
    service: str | None
    """
    The Service, as `namespace/name`. Never an Ingress.
    """
    line: int | None
    """
    The last line of the log that reports it, counted from 1.
    """


Host: TypeAlias = Literal["local"] | SshHost | ExecHost
"""
How to run a command as root on a node. `{name}` and `{address}` stand for the Node's own.
"""


class AwsSelection(TypedDict):
    """
    The subnets that a controller chooses, and what comes of it.
    """

    controller: AwsController
    """
    The controller that chooses.
    """
    internal: bool
    """
    Whether the controller takes the balancer to be internal, and not internet-facing.
    """
    subnets: Sequence[str]
    """
    Where the balancer ends up, or what is attempted. Sorted, and empty if the controller settles on nothing.
    """
    table: Sequence[AwsRow]
    """
    Every subnet of the VPC, by zone and then by id.
    """
    failure: AwsFailure | None
    """
    The first thing that the controller or AWS objects to.
    """
    text: str
    """
    All this in words, safe for a terminal.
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
    "AwsController",
    "AwsFailure",
    "AwsFailureKind",
    "AwsRow",
    "AwsSelection",
    "ChangeCidr",
    "CheckingEvent",
    "EditTaints",
    "EditTolerations",
    "Event",
    "ExecHost",
    "FilePath",
    "Finding",
    "FinishedEvent",
    "Host",
    "Intent",
    "JoinNode",
    "Management",
    "Phase",
    "PhaseEvent",
    "PinWorkload",
    "Place",
    "Range",
    "RenameNode",
    "SetLoadBalancerSubnets",
    "Severity",
    "SkippedEvent",
    "SshHost",
    "Stage",
    "StartedEvent",
    "Status",
    "Step",
    "Taint",
    "Targets",
    "Toleration",
    "WaitingEvent",
]
