// The objects that kuberefit takes and gives. `make types` writes this from the Rust types.

/**
 * A change to plan. In YAML or JSON, the field `kind` says which change it is.
 */
export type Intent =
  | ChangeCidr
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
  | RenewCertificates;
/**
 * An address range, such as `10.2.0.0/16`.
 */
export type Range = string;
/**
 * A number of nodes, or a share of them such as `10%`.
 */
export type CountOrShare = number | string;
/**
 * A risk that an intent accepts: its code, or its code and one object.
 */
export type Accepted = string | AcceptedForObject;
/**
 * What a pinned workload's replicas are spread over.
 */
export type Spread = "node" | "zone";
/**
 * What a joining host becomes.
 */
export type NodeRole = "worker" | "control-plane";
/**
 * How much a finding matters.
 */
export type Severity = "blocker" | "risk" | "note";
/**
 * Something that happens during a run.
 */
export type Event = CheckingEvent | PhaseEvent | StartedEvent | WaitingEvent | FinishedEvent | SkippedEvent;
/**
 * How far a journal's plan has come.
 */
export type Stage = "notStarted" | "applying" | "applied" | "rollingBack" | "rolledBack";
/**
 * What has its addresses in a range.
 */
export type Moved = "pods" | "services";
/**
 * An input that a plan needs and the snapshot does not have.
 */
export type Need = ObjectsNeed | ManagementNeed | FilesNeed | OutputNeed;
/**
 * The controller that creates an object's load balancer.
 */
export type AwsController =
  "cloud-provider-aws" | "aws-load-balancer-controller" | "eks-auto-mode" | "other" | "nobody";
/**
 * What stops a load balancer from getting its subnets.
 */
export type AwsFailureKind =
  | "not-enough-ips"
  | "no-subnets"
  | "empty-annotation"
  | "unresolved"
  | "same-zone"
  | "detach-all"
  | "eip-count"
  | "address-count"
  | "mixed-locales"
  | "same-zone-swap"
  | "too-few"
  | "no-ipv6"
  | "other-vpc"
  | "no-route-table"
  | "invalid-scheme";
/**
 * The path of a file.
 */
export type FilePath = string | URL;
/**
 * How to run a command as root on a node. `{name}` and `{address}` are replaced with the Node's
 * name and address.
 */
export type Host = "local" | SshHost | ExecHost;

/**
 * Move the pods, the Services or both to other address ranges.
 */
export interface ChangeCidr {
  kind: "ChangeCidr";
  /**
   * The pods' new range, at most one for each IP family. An IPv6 range is added if there is none.
   */
  pods?: readonly Range[] | Range;
  /**
   * The Services' new range, at most one for each IP family. An IPv6 range is added if there is none.
   */
  services?: readonly Range[] | Range;
  /**
   * Networks outside the cluster that pods must reach. A new range must not overlap them.
   */
  avoid?: readonly Range[] | Range;
  /**
   * Old ranges that no longer appear in the cluster's settings, as after an unfinished move by
   * hand. The plan treats them like the current range.
   */
  previous?: readonly Range[] | Range;
  /**
   * The prefix length of each Node's IPv4 podCIDR, such as 23. It needs no new range.
   */
  nodeBlockSize?: number | null;
  /**
   * The same for each Node's IPv6 podCIDR.
   */
  nodeBlockSizeV6?: number | null;
  /**
   * How many nodes may move at once. The default is one.
   */
  maxUnavailable?: CountOrShare | null;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * A risk that is accepted for one object.
 */
export interface AcceptedForObject {
  /**
   * The risk's code.
   */
  code:
    | "not-checked"
    | "unmanaged-pods"
    | "running-jobs"
    | "unknown-controller"
    | "containers-restart"
    | "eviction-refused"
    | "pool-pinned"
    | "pool-settings-differ"
    | "old-range-mentioned"
    | "new-range-excluded"
    | "forward-blocked"
    | "node-not-ready"
    | "node-cordoned"
    | "public-range"
    | "unknown-version"
    | "network-outage"
    | "policies-lack-ipv6"
    | "policies-drop-calls"
    | "bgp-peers"
    | "service-outage"
    | "budgets-bypassed"
    | "pods-stale"
    | "address-pinned"
    | "dependents-deleted"
    | "secret-copied"
    | "stray-dns"
    | "node-finalizers"
    | "taint-evicts"
    | "taint-managed"
    | "last-node-lost"
    | "replicas-pending"
    | "rollout-stuck"
    | "rollout-outage"
    | "daemons-removed"
    | "owner-reverts"
    | "secret-values"
    | "values-not-rendered"
    | "shared-overrides"
    | "empty-dir"
    | "pods-stranded"
    | "tied-to-name"
    | "local-volumes"
    | "own-static-pods"
    | "etcd-data"
    | "kubelet-config-differs"
    | "cloud-provider"
    | "host-reset"
    | "connections-cut"
    | "balancer-recreated"
    | "security-groups-replaced"
    | "untried-path"
    | "overlap-remains"
    | "dns-outage"
    | "owner-recreates"
    | "balancer-class-added"
    | "csr-needs-approval"
    | "endpoint-stale"
    | "no-pod-cidr"
    | "node-taken-over"
    | "name-unresolved"
    | "address-is-identity"
    | "name-server-in-range"
    | "other-cni-first"
    | "excluded-from-balancers"
    | "pods-misplaced"
    | "scheme-ignored"
    | "balancer-elsewhere"
    | "firewall-bypassed"
    | "host-in-pod-range"
    | "network-unhealthy"
    | "two-members"
    | "host-not-reset"
    | "files-not-copied"
    | "masquerading-exemption-widened"
    | "manifest-reapplied";
  /**
   * The `object` of one of the risk's places, such as `Pod shop/debug`, or else its `file`.
   */
  object: string;
}
/**
 * Add taints to nodes, or remove them. A node that needs no change is left alone.
 */
export interface EditTaints {
  kind: "EditTaints";
  /**
   * The names of the Nodes. Give either `nodes` or `selector`.
   */
  nodes?: readonly string[] | string;
  /**
   * A label selector for the Nodes, written as for `kubectl get -l`.
   */
  selector?: string | null;
  /**
   * The edits, written as for `kubectl taint`. `key=value:Effect` adds a taint, and
   * `key:Effect-` or `key-` removes one.
   */
  taints: readonly string[] | string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Run a workload's pods only on certain nodes, and let them tolerate those nodes' taints.
 */
export interface PinWorkload {
  kind: "PinWorkload";
  /**
   * The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
   * `daemonset`.
   */
  workload: string;
  /**
   * The Nodes' role, such as `control-plane`. Give either `role` or `selector`.
   */
  role?: string | null;
  /**
   * A label selector for the Nodes, written as for `kubectl get -l`.
   */
  selector?: string | null;
  /**
   * Whether to also pin each pod as it is created. That is done by a MutatingAdmissionPolicy,
   * which no upgrade reverts.
   */
  enforce?: boolean;
  /**
   * Keeps the replicas apart, on different nodes or in different zones.
   */
  spread?: Spread | null;
  /**
   * The path in the Helm chart's values that holds `nodeSelector` and `tolerations`, such as
   * `controller`. Write `.` for the top level.
   */
  valuesPath?: string | null;
  /**
   * The directory that you give kubeadm as `--patches`. The default is
   * `/etc/kubernetes/patches`.
   */
  patchDirectory?: string | null;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Add tolerations to a workload's pods, or remove them. A workload that needs no change is left
 * alone.
 */
export interface EditTolerations {
  kind: "EditTolerations";
  /**
   * The workload as `NAMESPACE/KIND/NAME`. The kind is `deployment`, `statefulset` or
   * `daemonset`.
   */
  workload: string;
  /**
   * The tolerations to add, each written as `key=value:Effect`. Without `=value` a toleration
   * matches any value, and without `:Effect` it matches any effect.
   */
  add?: readonly string[] | string;
  /**
   * The tolerations to remove, in the same form. A `key` alone removes every toleration that has
   * that key.
   */
  remove?: readonly string[] | string;
  /**
   * The path in the Helm chart's values that holds `tolerations`, such as `controller`. Write
   * `.` for the top level.
   */
  valuesPath?: string | null;
  /**
   * The directory that you give kubeadm as `--patches`. The default is
   * `/etc/kubernetes/patches`.
   */
  patchDirectory?: string | null;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Rename a node, and keep everything else about it.
 */
export interface RenameNode {
  kind: "RenameNode";
  /**
   * The Node's current name.
   */
  node: string;
  /**
   * The Node's new name, which also becomes the hostname.
   */
  newName: string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Join a host to a kubeadm or MicroK8s cluster. If a worker's Node of this name exists and is
 * not Ready, as after a reinstall, the host joins as that Node.
 */
export interface JoinNode {
  kind: "JoinNode";
  /**
   * The new Node's name, which also becomes the hostname. The targets must say how to reach the
   * host under this name.
   */
  name: string;
  /**
   * Whether the host joins as a worker, which is the default, or as a control plane.
   */
  role?: NodeRole | null;
  /**
   * The new Node's labels, which may include role labels.
   */
  labels?: {
    [k: string]: string;
  };
  /**
   * The new Node's taints, each written as `key=value:Effect` or `key:Effect`.
   */
  taints?: readonly string[] | string;
  /**
   * The host's IP address by which the other nodes reach it. Without this, a host with several
   * networks joins by the one that the cluster is on.
   */
  address?: string | null;
  /**
   * The container runtime's socket. kubeadm needs it if the host has several runtimes.
   */
  criSocket?: string | null;
  /**
   * The preflight checks of `kubeadm join` whose errors are only warnings, such as `Swap`.
   */
  ignorePreflightErrors?: readonly string[] | string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Put the AWS load balancer of a Service or an Ingress in subnets that work, and keep it there.
 */
export interface SetLoadBalancerSubnets {
  kind: "SetLoadBalancerSubnets";
  /**
   * The Service, as `NAMESPACE/NAME`. Give either `service` or `ingress`.
   */
  service?: string;
  /**
   * The Ingress, as `NAMESPACE/NAME`.
   */
  ingress?: string | null;
  /**
   * The subnets, by id or `Name` tag. If you give none, the plan chooses them.
   */
  subnets?: readonly string[] | string;
  /**
   * Security groups to use instead of the one that the controller manages. They do not affect
   * the choice of subnets.
   */
  securityGroups?: readonly string[] | string;
  /**
   * The cluster's name in the subnets' `kubernetes.io/cluster/NAME` tags. Give it if the tags
   * name several clusters.
   */
  clusterName?: string | null;
  /**
   * The load balancer controller's version, to use instead of the one that the cluster shows.
   */
  controllerVersion?: string | null;
  /**
   * The path in the Helm chart's values that holds the Service's annotations, such as
   * `service.annotations`.
   */
  valuesPath?: string | null;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Take a worker or a control plane out of a kubeadm cluster. Its host may be dead.
 */
export interface RemoveNode {
  kind: "RemoveNode";
  /**
   * The Node's name.
   */
  node: string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Make a node use another IP address. Its host must have that address already.
 */
export interface ChangeNodeAddress {
  kind: "ChangeNodeAddress";
  /**
   * The Node's name.
   */
  node: string;
  /**
   * The new address, which the host has beside the old one or in its place.
   */
  address: string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Introduce or change the `controlPlaneEndpoint` of a kubeadm cluster.
 */
export interface SetApiEndpoint {
  kind: "SetApiEndpoint";
  /**
   * The name or address at which every node reaches the API, with its port. The default port is 6443.
   */
  endpoint: string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Add DNS names or IP addresses to the SANs of the API server's certificate, or remove them.
 */
export interface EditCertificateNames {
  kind: "EditCertificateNames";
  /**
   * The names and addresses to add. A name may start with `*.`.
   */
  add?: readonly string[] | string;
  /**
   * The names and addresses to remove.
   */
  remove?: readonly string[] | string;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Renew the certificates of a kubeadm cluster that have expired, or soon will.
 */
export interface RenewCertificates {
  kind: "RenewCertificates";
  /**
   * A certificate is renewed if it expires within this many days. The default is 30.
   */
  expiringWithinDays?: number | null;
  /**
   * The codes of the risks that you accept.
   */
  accept?: readonly Accepted[] | Accepted;
}
/**
 * Something found while planning, with what to do about it.
 */
export interface Finding {
  /**
   * A stable name, such as `range-overlap`.
   */
  code:
    | "input-missing"
    | "unsupported"
    | "range-overlap"
    | "range-reserved"
    | "range-too-small"
    | "range-too-large"
    | "two-moves"
    | "pool-unclear"
    | "pods-pinned"
    | "static-pods"
    | "no-schedulable-node"
    | "webhook-deadlock"
    | "no-such-node"
    | "no-such-workload"
    | "no-eligible-node"
    | "cannot-enforce"
    | "name-taken"
    | "name-fixed"
    | "control-plane"
    | "version-skew"
    | "host-in-use"
    | "data-at-stake"
    | "no-such-service"
    | "cluster-unclear"
    | "subnet-unusable"
    | "no-usable-subnet"
    | "addresses-mismatch"
    | "list-needed"
    | "values-path-needed"
    | "annotation-malformed"
    | "journal-needed"
    | "second-manifest"
    | "machine-managed"
    | "node-gone"
    | "node-added"
    | "services-added"
    | "journal-behind"
    | "rollback-conflict"
    | "ipv6-not-ready"
    | "move-unfinished"
    | "address-unusable"
    | "quorum-at-stake"
    | "etcd-unreachable"
    | "external-ca"
    | "ca-expired"
    | "name-in-use"
    | "no-endpoint"
    | "endpoint-unreachable"
    | "servers-disagree"
    | "set-twice"
    | "version-unsupported"
    | "no-calico-api"
    | "not-checked"
    | "unmanaged-pods"
    | "running-jobs"
    | "unknown-controller"
    | "containers-restart"
    | "eviction-refused"
    | "pool-pinned"
    | "pool-settings-differ"
    | "old-range-mentioned"
    | "new-range-excluded"
    | "forward-blocked"
    | "node-not-ready"
    | "node-cordoned"
    | "public-range"
    | "unknown-version"
    | "network-outage"
    | "policies-lack-ipv6"
    | "policies-drop-calls"
    | "bgp-peers"
    | "service-outage"
    | "budgets-bypassed"
    | "pods-stale"
    | "address-pinned"
    | "dependents-deleted"
    | "secret-copied"
    | "stray-dns"
    | "node-finalizers"
    | "taint-evicts"
    | "taint-managed"
    | "last-node-lost"
    | "replicas-pending"
    | "rollout-stuck"
    | "rollout-outage"
    | "daemons-removed"
    | "owner-reverts"
    | "secret-values"
    | "values-not-rendered"
    | "shared-overrides"
    | "empty-dir"
    | "pods-stranded"
    | "tied-to-name"
    | "local-volumes"
    | "own-static-pods"
    | "etcd-data"
    | "kubelet-config-differs"
    | "cloud-provider"
    | "host-reset"
    | "connections-cut"
    | "balancer-recreated"
    | "security-groups-replaced"
    | "untried-path"
    | "overlap-remains"
    | "dns-outage"
    | "owner-recreates"
    | "balancer-class-added"
    | "csr-needs-approval"
    | "endpoint-stale"
    | "no-pod-cidr"
    | "node-taken-over"
    | "name-unresolved"
    | "address-is-identity"
    | "name-server-in-range"
    | "other-cni-first"
    | "excluded-from-balancers"
    | "pods-misplaced"
    | "scheme-ignored"
    | "balancer-elsewhere"
    | "firewall-bypassed"
    | "host-in-pod-range"
    | "network-unhealthy"
    | "two-members"
    | "host-not-reset"
    | "files-not-copied"
    | "masquerading-exemption-widened"
    | "manifest-reapplied"
    | "minor-mention"
    | "other-pool"
    | "range-tight"
    | "rules-not-restored"
    | "refresh-resets-manifest"
    | "pod-cidrs-unused"
    | "feature-gate-added"
    | "extra-range"
    | "taint-replaced"
    | "selector-replaced"
    | "rollout-manual"
    | "upgrade-reverts"
    | "upgrade-needs-patches"
    | "addon-frozen"
    | "template-reverts"
    | "hosts-managed"
    | "balancer-fails"
    | "failure-reported"
    | "zone-left-out"
    | "subnet-tight"
    | "subnet-public"
    | "not-a-risk"
    | "former-range-mentioned"
    | "workloads-down"
    | "etcd-backup"
    | "no-backup"
    | "manifest-outdated"
    | "network-repaired"
    | "pods-without-ipv6"
    | "address-chosen"
    | "kubelet-flag-changed"
    | "nothing-matched"
    | "dns-on-one-node"
    | "owner-unchecked"
    | "annotation-ignored"
    | "balancer-unchecked"
    | "not-spread"
    | "update-kubeconfig"
    | "update-balancer"
    | "old-address-mentioned"
    | "ca-expires-soon"
    | "plan-again"
    | "max-unavailable-lowered";
  /**
   * How much it matters.
   */
  severity: "blocker" | "risk" | "note";
  /**
   * What was found.
   */
  message: string;
  /**
   * What to do.
   */
  remedy: string;
  /**
   * Where it was found.
   */
  places?: readonly Place[];
  /**
   * YAML that the remedy says to put somewhere.
   */
  snippet?: string | null;
  /**
   * Commands that the remedy calls for. They are only ever shown, never run.
   */
  commands?: readonly string[];
}
/**
 * The file of the snapshot, or the object, that a finding is about.
 */
export interface Place {
  /**
   * A path in the snapshot folder.
   */
  file?: string | null;
  /**
   * A line of that file, from 1.
   */
  line?: number | null;
  /**
   * An object's kind and name, such as `Pod shop/web-0`.
   */
  object?: string | null;
  /**
   * That object's kind. A plan that the first release stored has only `object`.
   */
  kind?: string | null;
  /**
   * That object's namespace, if it has one.
   */
  namespace?: string | null;
  /**
   * That object's name.
   */
  name?: string | null;
  /**
   * The path of a field of that object, such as `spec.ingress[0].from[0].ipBlock.cidr`.
   */
  field?: string | null;
  /**
   * What is there, in a few words.
   */
  detail?: string | null;
}
/**
 * A titled group of steps, such as an edit of a setting, a restart that applies it, and a check.
 */
export interface Phase {
  /**
   * What the phase achieves.
   */
  title: string;
  /**
   * If this is set, a rollback is refused once a step of this phase has acted. It says why.
   */
  noWayBack?: string | null;
  /**
   * The steps, in the order in which they run.
   */
  steps: readonly Step[];
}
/**
 * One action of a plan, with an id, a reason, and a guard that checks whether it is still to do.
 */
export interface Step {
  /**
   * The step's id, which is unique in its plan. The same work has the same id in a later plan.
   */
  id: string;
  /**
   * Why the step is needed.
   */
  reason: string;
  /**
   * What the step does, in the form that a plan stores. Its `type` names the kind of action.
   */
  action: {
    [k: string]: unknown;
  };
  /**
   * The changes that the cluster makes in response to the step.
   */
  effects?: {
    [k: string]: unknown;
  }[];
  /**
   * The batch that the step is in, and its lane there. The lanes of a batch run side by side.
   */
  batch?: {
    [k: string]: unknown;
  } | null;
}
/**
 * One of the checks before the first change begins.
 */
export interface CheckingEvent {
  type: "checking";
  /**
   * What is checked.
   */
  what: string;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A phase begins, or goes on after a resume. A rollback has a single phase.
 */
export interface PhaseEvent {
  type: "phase";
  /**
   * Its number in the plan, from 1.
   */
  number: number;
  /**
   * What it achieves.
   */
  title: string;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A step is about to act. The journal already says so.
 */
export interface StartedEvent {
  type: "started";
  /**
   * The step's id.
   */
  step: string;
  /**
   * What it does.
   */
  title: string;
  /**
   * How many steps are finished or skipped.
   */
  done: number;
  /**
   * How many steps the plan has, or the rollback.
   */
  total: number;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A step is held up. This comes again only when the reason changes.
 */
export interface WaitingEvent {
  type: "waiting";
  /**
   * The step's id.
   */
  step: string;
  /**
   * What was last seen.
   */
  seen: string;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A step is finished. The journal already says so.
 */
export interface FinishedEvent {
  type: "finished";
  /**
   * The step's id.
   */
  step: string;
  /**
   * False if it found nothing to do.
   */
  acted: boolean;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A step was skipped, as the caller asked.
 */
export interface SkippedEvent {
  type: "skipped";
  /**
   * The step's id.
   */
  step: string;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * Where a journal stands. During a rollback, the steps are the rollback's.
 */
export interface Status {
  /**
   * How far it has come.
   */
  stage: "notStarted" | "applying" | "applied" | "rollingBack" | "rolledBack";
  /**
   * How many steps are finished or skipped.
   */
  done: number;
  /**
   * How many there are.
   */
  total: number;
  /**
   * The id of the first step that remains.
   */
  next: string | null;
  /**
   * What that step does.
   */
  nextTitle: string | null;
  /**
   * That step's phase. A rollback has none.
   */
  phase: CurrentPhase | null;
  /**
   * The ids of the steps that were skipped.
   */
  skipped: readonly string[];
  /**
   * The error that ended the last run, if one did.
   */
  failure: string | null;
  /**
   * What you must still do by hand. It is empty until the plan has been applied.
   */
  todo: readonly string[];
  /**
   * How long the remaining steps usually take on a small, healthy cluster.
   */
  estimatedSecondsLeft: number;
  /**
   * The nodes that the run has cordoned, and has yet to uncordon.
   */
  cordonedNodes: readonly string[];
  /**
   * Whether the run has begun, and has not reached a phase with no way back.
   */
  canRollBack: boolean;
  /**
   * Whether a process is running the plan now. A journal in a store cannot show that.
   */
  isRunning: boolean | null;
  /**
   * What the running process last said that it waits for.
   */
  waitingFor: string | null;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * The phase that a run is in.
 */
export interface CurrentPhase {
  /**
   * Its number in the plan, from 1.
   */
  number: number;
  /**
   * What it achieves.
   */
  title: string;
}
/**
 * The top of a plan's review.
 */
export interface PlanSummary {
  /**
   * What the plan does, in one line.
   */
  title: string;
  /**
   * The platform and the cluster's size.
   */
  subject: string;
  /**
   * Whether the plan is blocked or empty, or else its size and its open risks.
   */
  verdict: string;
  /**
   * What changes.
   */
  changes: readonly string[];
  /**
   * What restarts.
   */
  restarts: readonly string[];
  /**
   * The expected disruption.
   */
  disruption: readonly string[];
  /**
   * The later events, such as an upgrade, that leave the change in place.
   */
  survives: readonly string[];
  /**
   * The later events that would undo the change.
   */
  undoneBy: readonly string[];
  /**
   * What a rollback does not bring back.
   */
  notRestored: readonly string[];
}
/**
 * One step, as a reviewer sees it.
 */
export interface StepDetails {
  /**
   * The step's id, which is unique in its plan.
   */
  id: string;
  /**
   * The number of the step's phase, from 1. A step of the rollback has none.
   */
  phase: number | null;
  /**
   * What the step does, in one line.
   */
  title: string;
  /**
   * Why the step is needed.
   */
  reason: string;
  /**
   * The kind of action, by the name that a stored plan gives it, such as `editFile`.
   */
  action: string;
  /**
   * The node that the step is about, if it is about one.
   */
  node: string | null;
  /**
   * The object that the step is about, such as `Service shop/web`.
   */
  object: string | null;
  /**
   * The file that the step edits on its node.
   */
  path: string | null;
  /**
   * How long such a step usually takes on a small, healthy cluster.
   */
  estimatedSeconds: number;
}
/**
 * A new range, and the ranges that it replaces.
 */
export interface Move {
  /**
   * What moves.
   */
  what: "pods" | "services";
  /**
   * The ranges that are left. There are none if the cluster has already moved.
   */
  old: readonly string[];
  /**
   * The new range.
   */
  new: string;
}
/**
 * One rule of a Role or a ClusterRole.
 */
export interface RbacRule {
  /**
   * The one API group of the resources. That of the core API is the empty string.
   */
  apiGroups: readonly string[];
  /**
   * The one resource, such as `pods` or `pods/eviction`.
   */
  resources: readonly string[];
  /**
   * What must be allowed, such as `get` and `patch`.
   */
  verbs: readonly string[];
}
/**
 * A text after a rewrite.
 */
export interface Rewritten {
  /**
   * The new text. Only the bytes that must change differ from the old one.
   */
  text: string;
  /**
   * What you must change by hand.
   */
  left: readonly NotRewritten[];
}
/**
 * A mention of an old range that a rewrite has left as it was.
 */
export interface NotRewritten {
  /**
   * The line in the new text, from 1.
   */
  line: number;
  /**
   * The range or address, as it is written.
   */
  mention: string;
  /**
   * Why it was left, as words that follow the mention in a sentence.
   */
  reason: string;
}
/**
 * What a snapshot shows of its cluster.
 */
export interface Inspection {
  /**
   * The distribution, such as `kubeadm`, if it is recognised.
   */
  distribution: string | null;
  /**
   * The version of Kubernetes, such as `v1.34.3`.
   */
  version: string | null;
  /**
   * The pod network, such as `Flannel`, if it is recognised.
   */
  network: string | null;
  /**
   * How many Nodes there are.
   */
  nodes: number;
  /**
   * The ranges that are in use, with those of the pods and the Services first.
   */
  ranges: readonly RangeInUse[];
  /**
   * The control planes' certificates, with the one that expires first at the top.
   */
  certificates: readonly CertificateExpiry[];
  /**
   * The run that holds the cluster's Lease, if one does.
   */
  run: RunInProgress | null;
  /**
   * The Nodes whose change a run has begun, and has not finished.
   */
  unfinishedNodes: readonly string[];
  /**
   * The inputs that the snapshot lacks. A range or a certificate may be missing because of them.
   */
  notRead: readonly string[];
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * A range that is in use.
 */
export interface RangeInUse {
  /**
   * The range.
   */
  range: string;
  /**
   * `pods`, `services`, `nodes` for a network that a node is on, or `routed` for one that it has
   * a route to.
   */
  usedFor: "pods" | "services" | "nodes" | "routed";
  /**
   * What the range is, such as "the network of eth0 on w1".
   */
  description: string;
  /**
   * How many of its addresses pods or Services have. The other ranges are not counted.
   */
  addressesUsed: number | null;
  /**
   * How many podCIDRs the Nodes have in it, if the pod network uses podCIDRs.
   */
  podCidrsUsed: number | null;
  /**
   * How many podCIDRs of that size it has room for, up to 65,536.
   */
  podCidrsPossible: number | null;
}
/**
 * When a certificate expires.
 */
export interface CertificateExpiry {
  /**
   * The end of its validity, in RFC 3339 format.
   */
  expires: string;
  /**
   * The node that has it.
   */
  node: string;
  /**
   * Its file on that node.
   */
  path: string;
}
/**
 * A run that holds the cluster's Lease. A run that was killed still holds it.
 */
export interface RunInProgress {
  /**
   * The id in the first line of the run's journal.
   */
  journal: string;
  /**
   * The title of its plan.
   */
  plan: string | null;
  /**
   * The user and the machine, such as `ana@laptop`, as the run itself reports them.
   */
  startedBy: string | null;
  /**
   * When it last renewed the Lease, in RFC 3339 format. A live run does so about every ten seconds.
   */
  lastSeen: string | null;
}
/**
 * What the code of a finding or an error means.
 */
export interface Explanation {
  /**
   * The code, such as `range-overlap`.
   */
  code: string;
  /**
   * `blocker`, `risk`, `note` or `error`.
   */
  category: "blocker" | "risk" | "note" | "error";
  /**
   * When the code is reported.
   */
  meaning: string;
  /**
   * What to do. A note's remedy is in the plan, and some errors give theirs in the message.
   */
  remedy: string | null;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * Every object of a kind, from all namespaces.
 */
export interface ObjectsNeed {
  type: "objects";
  /**
   * The resource's name for `kubectl get`, such as `daemonsets.apps`.
   */
  resource: string;
  /**
   * The command that collects it.
   */
  text: string;
}
/**
 * Every object of a kind in one namespace of the management plane. That is the API server of a
 * service that manages the cluster, such as Platform9.
 */
export interface ManagementNeed {
  type: "management";
  /**
   * The resource's name for `kubectl get`.
   */
  resource: string;
  /**
   * The group and version.
   */
  apiVersion: string;
  /**
   * The namespace.
   */
  namespace: string;
  /**
   * The command that collects it.
   */
  text: string;
}
/**
 * Some files of a node. The node need not have all of them.
 */
export interface FilesNeed {
  type: "files";
  /**
   * The Node's name.
   */
  node: string;
  /**
   * The files' absolute paths on the node.
   */
  paths: readonly string[];
  /**
   * The command that collects it.
   */
  text: string;
}
/**
 * What a command prints on a node.
 */
export interface OutputNeed {
  type: "output";
  /**
   * The Node's name.
   */
  node: string;
  /**
   * The file's name in the node's folder.
   */
  file: string;
  /**
   * The program and its arguments, to run as root.
   */
  command: readonly string[];
  /**
   * The command that collects it.
   */
  text: string;
}
/**
 * An entry of a Node's `spec.taints`.
 */
export interface Taint {
  /**
   * The taint's key, which follows the rules for label keys.
   */
  key: string;
  /**
   * The taint's value, which follows the rules for label values.
   */
  value?: string;
  /**
   * `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
   */
  effect: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
  /**
   * When the taint was added, in RFC 3339 format.
   */
  timeAdded?: string;
}
/**
 * An entry of a pod's `spec.tolerations`.
 */
export interface Toleration {
  /**
   * The taint key to match. If it is empty, every key matches.
   */
  key?: string;
  /**
   * `Equal` (the default) or `Exists`. A feature gate also allows `Lt` and `Gt`.
   */
  operator?: string;
  /**
   * The taint value to match. With `Equal`, an empty value matches only a taint without one.
   */
  value?: string;
  /**
   * The taint effect to match. If it is empty, every effect matches.
   */
  effect?: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
  /**
   * How many seconds the pod may stay on a node with a `NoExecute` taint before it is evicted.
   */
  tolerationSeconds?: number;
}
/**
 * The subnets that a controller chooses, and whether the load balancer works in them.
 */
export interface AwsSelection {
  /**
   * The controller that makes the choice.
   */
  controller: "cloud-provider-aws" | "aws-load-balancer-controller" | "eks-auto-mode" | "other" | "nobody";
  /**
   * Whether the controller treats the load balancer as internal rather than internet-facing.
   */
  internal: boolean;
  /**
   * The sorted ids of the subnets that the load balancer gets, or that the controller asks AWS
   * for. The list is empty if the controller fails before it has chosen.
   */
  subnets: readonly string[];
  /**
   * Every subnet of the VPC, sorted by zone and then by id.
   */
  table: readonly AwsRow[];
  /**
   * The first error that the controller or AWS would report.
   */
  failure: AwsFailure | null;
  /**
   * The same information as text that is safe to print in a terminal.
   */
  text: string;
}
/**
 * What the controller does with one subnet.
 */
export interface AwsRow {
  /**
   * The subnet's id.
   */
  subnet: string;
  /**
   * The name of its zone.
   */
  zone: string;
  /**
   * The number of free addresses in it.
   */
  free: number;
  /**
   * How many more addresses must be freed to reach the 8 that AWS requires.
   */
  lacks: number;
  /**
   * Whether it is among the selection's subnets.
   */
  chosen: boolean;
  /**
   * Why it was chosen or passed over, in a few words.
   */
  reason: string;
}
/**
 * A failure that is predicted, or that was found in a log or an Event.
 */
export interface AwsFailure {
  /**
   * What went wrong.
   */
  kind:
    | "not-enough-ips"
    | "no-subnets"
    | "empty-annotation"
    | "unresolved"
    | "same-zone"
    | "detach-all"
    | "eip-count"
    | "address-count"
    | "mixed-locales"
    | "same-zone-swap"
    | "too-few"
    | "no-ipv6"
    | "other-vpc"
    | "no-route-table"
    | "invalid-scheme";
  /**
   * For a predicted failure, this is what the controller or AWS would say. For one that was
   * found, it is a fixed sentence, because a log may hold secrets.
   */
  message: string;
  /**
   * The subnet that causes the failure. Other subnets may have the same problem.
   */
  subnet: string | null;
  /**
   * The zone where the problem is.
   */
  zone: string | null;
  /**
   * The Service, as `namespace/name`. It is not set for an Ingress.
   */
  service: string | null;
  /**
   * The last line of the log that reports the failure, counted from 1.
   */
  line: number | null;
}
/**
 * How to reach a cluster and its nodes: the content of a `targets.yaml`.
 */
export interface Targets {
  /**
   * Without one, kubectl's choice, or else the service account of the pod that this runs in.
   */
  kubeconfig?: FilePath | null;
  /**
   * A context of the kubeconfig, in place of its current one.
   */
  context?: string | null;
  /**
   * The API of a service that manages the cluster, such as Platform9.
   */
  management?: Management | null;
  /**
   * The image of the pods that try the network. The default is `busybox:1.37`.
   */
  probeImage?: string | null;
  /**
   * By Node name. `"*"` is for any other.
   */
  nodes?: {
    [k: string]: Host;
  };
}
/**
 * How to reach a management plane. It takes one of these fields, or both.
 */
export interface Management {
  /**
   * Without one, the cluster's own kubeconfig.
   */
  kubeconfig?: FilePath | null;
  /**
   * A context of that kubeconfig, in place of its current one.
   */
  context?: string | null;
}
/**
 * A node that is reached with your `ssh` command.
 */
export interface SshHost {
  /**
   * The SSH destination, such as `ubuntu@{address}`.
   */
  ssh: string;
  /**
   * An SSH configuration file to use instead of the default one.
   */
  sshConfig?: FilePath | null;
  /**
   * Whether to run commands with `sudo -n`.
   */
  sudo?: boolean | null;
}
/**
 * A node that is reached through another program.
 */
export interface ExecHost {
  /**
   * The program and its arguments. It must run the command that it is given, and pass standard
   * input to it.
   */
  exec: readonly string[];
  /**
   * Whether to run commands with `sudo -n`.
   */
  sudo?: boolean | null;
}
