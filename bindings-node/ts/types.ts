// The objects that kuberefit takes and gives. `make types` writes this from the Rust types.

/**
 * A change to plan. In YAML or JSON, `kind` says which.
 */
export type Intent =
  ChangeCidr | EditTaints | PinWorkload | EditTolerations | RenameNode | JoinNode | SetLoadBalancerSubnets;
/**
 * An address range, such as `10.2.0.0/16`.
 */
export type Range = string;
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
 * The controller that makes an object's load balancer.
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
 * How to run a command as root on a node. `{name}` and `{address}` stand for the Node's own.
 */
export type Host = "local" | SshHost | ExecHost;

/**
 * Move the pods, the Services or both to other address ranges.
 */
export interface ChangeCidr {
  kind: "ChangeCidr";
  /**
   * The pods' new range, at most one for each family.
   */
  pods?: readonly Range[] | Range;
  /**
   * The Services' new range, at most one for each family.
   */
  services?: readonly Range[] | Range;
  /**
   * Networks outside the cluster that pods must reach.
   */
  avoid?: readonly Range[] | Range;
  /**
   * Old ranges that the cluster no longer shows.
   */
  previous?: readonly Range[] | Range;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Add taints to nodes, or remove them. What is already so is left alone.
 */
export interface EditTaints {
  kind: "EditTaints";
  /**
   * The Nodes' names. Give these or a selector.
   */
  nodes?: readonly string[] | string;
  /**
   * The Nodes' labels, as `kubectl get -l` takes them.
   */
  selector?: string | null;
  /**
   * As `kubectl taint` takes them: `key=value:Effect` adds, `key:Effect-` and `key-` remove.
   */
  taints: readonly string[] | string;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Keep a workload's pods to some nodes, and let them tolerate those nodes' taints.
 */
export interface PinWorkload {
  kind: "PinWorkload";
  /**
   * `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
   */
  workload: string;
  /**
   * The Nodes' role, such as `control-plane`. Give this or a selector.
   */
  role?: string | null;
  /**
   * The Nodes' labels, as `kubectl get -l` takes them.
   */
  selector?: string | null;
  /**
   * Also pin each pod as it is created, by a MutatingAdmissionPolicy, which no upgrade reverts.
   */
  enforce?: boolean;
  /**
   * Where the workload's chart takes `nodeSelector` and `tolerations`, such as `controller`. The top is `.`.
   */
  valuesPath?: string | null;
  /**
   * What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
   */
  patchDirectory?: string | null;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Add tolerations to a workload's pods, or remove them. What is already so is left alone.
 */
export interface EditTolerations {
  kind: "EditTolerations";
  /**
   * `NAMESPACE/KIND/NAME`, where the kind is `deployment`, `statefulset` or `daemonset`.
   */
  workload: string;
  /**
   * Each as `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect.
   */
  add?: readonly string[] | string;
  /**
   * In the same form. `key` alone removes every toleration of that key.
   */
  remove?: readonly string[] | string;
  /**
   * Where the workload's chart takes `tolerations`, such as `controller`. The top is `.`.
   */
  valuesPath?: string | null;
  /**
   * What you give kubeadm as `--patches`. The default is `/etc/kubernetes/patches`.
   */
  patchDirectory?: string | null;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Give a worker another name, and keep all else.
 */
export interface RenameNode {
  kind: "RenameNode";
  /**
   * The Node's name now.
   */
  node: string;
  /**
   * Its name afterwards, which becomes the hostname too.
   */
  newName: string;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Join a host to a kubeadm cluster as a worker.
 */
export interface JoinNode {
  kind: "JoinNode";
  /**
   * The new Node's name, under which the targets have the host. It becomes the hostname too.
   */
  name: string;
  /**
   * The new Node's labels, which may be roles.
   */
  labels?: {
    [k: string]: string;
  };
  /**
   * Each as `key=value:Effect` or `key:Effect`.
   */
  taints?: readonly string[] | string;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Put a Service's AWS load balancer in subnets that work, and keep it there.
 */
export interface SetLoadBalancerSubnets {
  kind: "SetLoadBalancerSubnets";
  /**
   * `NAMESPACE/NAME`.
   */
  service: string;
  /**
   * Ids or `Name` tags. With none, they are chosen.
   */
  subnets?: readonly string[] | string;
  /**
   * Groups in place of the one that the controller manages. They have no bearing on subnets.
   */
  securityGroups?: readonly string[] | string;
  /**
   * The name in the subnets' tags `kubernetes.io/cluster/NAME`, if they have several.
   */
  clusterName?: string | null;
  /**
   * The controller's version, in place of the one that the cluster shows.
   */
  controllerVersion?: string | null;
  /**
   * Where the Service's chart takes its annotations, such as `service.annotations`.
   */
  valuesPath?: string | null;
  /**
   * The codes of the risks that are accepted.
   */
  accept?: readonly string[] | string;
}
/**
 * Something found while planning, with what to do about it.
 */
export interface Finding {
  /**
   * A stable name, such as `range-overlap`.
   */
  code: string;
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
 * A file of the snapshot, or an object.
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
   * What is there, in a few words.
   */
  detail?: string | null;
}
/**
 * Steps that belong together: they change things, activate the change, then check it.
 */
export interface Phase {
  /**
   * What the phase achieves.
   */
  title: string;
  /**
   * Why a rollback is refused once a step of this phase has acted, if it is.
   */
  noWayBack?: string | null;
  /**
   * In order.
   */
  steps: readonly Step[];
}
/**
 * One action, with its guard.
 */
export interface Step {
  /**
   * Unique in its plan. The same work has the same id in a later plan.
   */
  id: string;
  /**
   * Why the step is needed.
   */
  reason: string;
  /**
   * What it does, as a stored plan has it. `type` says which kind of action.
   */
  action: {
    [k: string]: unknown;
  };
  /**
   * What the cluster then does by itself.
   */
  effects?: {
    [k: string]: unknown;
  }[];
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
   * All this in words, safe for a terminal.
   */
  text: string;
}
/**
 * A phase begins, or goes on after a resume. A rollback has one.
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
   * All this in words, safe for a terminal.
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
   * How many steps are behind.
   */
  done: number;
  /**
   * How many the plan has, or the rollback.
   */
  total: number;
  /**
   * All this in words, safe for a terminal.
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
   * All this in words, safe for a terminal.
   */
  text: string;
}
/**
 * A step is behind. The journal already says so.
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
   * All this in words, safe for a terminal.
   */
  text: string;
}
/**
 * A step was passed, as the caller asked.
 */
export interface SkippedEvent {
  type: "skipped";
  /**
   * The step's id.
   */
  step: string;
  /**
   * All this in words, safe for a terminal.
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
   * The ids of the steps that were skipped.
   */
  skipped: readonly string[];
  /**
   * The error that ended the last run, if one did.
   */
  failure: string | null;
  /**
   * All this in words, safe for a terminal.
   */
  text: string;
}
/**
 * An entry of a Node's `spec.taints`.
 */
export interface Taint {
  /**
   * A label key.
   */
  key: string;
  /**
   * A label value.
   */
  value?: string;
  /**
   * `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
   */
  effect: string;
  /**
   * When it was added, in RFC 3339.
   */
  timeAdded?: string | null;
}
/**
 * An entry of a pod's `spec.tolerations`.
 */
export interface Toleration {
  /**
   * Without one, it matches every key.
   */
  key?: string;
  /**
   * `Exists` or `Equal`, which is the default. Behind a feature gate, also `Lt` or `Gt`.
   */
  operator?: string;
  /**
   * With `Equal`, an absent value matches only a taint that has none.
   */
  value?: string;
  /**
   * Without one, it matches every effect.
   */
  effect?: string;
  /**
   * After this long, a `NoExecute` taint evicts the pod all the same.
   */
  tolerationSeconds?: number | null;
}
/**
 * The subnets that a controller chooses, and what comes of it.
 */
export interface AwsSelection {
  /**
   * The controller that chooses.
   */
  controller: "cloud-provider-aws" | "aws-load-balancer-controller" | "eks-auto-mode" | "other" | "nobody";
  /**
   * Whether the controller takes the balancer to be internal, and not internet-facing.
   */
  internal: boolean;
  /**
   * Where the balancer ends up, or what is attempted. Sorted, and empty if the controller settles on nothing.
   */
  subnets: readonly string[];
  /**
   * Every subnet of the VPC, by zone and then by id.
   */
  table: readonly AwsRow[];
  /**
   * The first thing that the controller or AWS objects to.
   */
  failure: AwsFailure | null;
  /**
   * All this in words, safe for a terminal.
   */
  text: string;
}
/**
 * What became of one subnet.
 */
export interface AwsRow {
  /**
   * Its id.
   */
  subnet: string;
  /**
   * The name of its zone.
   */
  zone: string;
  /**
   * Its free addresses.
   */
  free: number;
  /**
   * How many addresses must be freed for it to have 8.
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
 * A failure that is predicted, or was found in a log or an Event.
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
   * If predicted, what the controller or AWS would say. If found, a fixed sentence, as a log may hold secrets.
   */
  message: string;
  /**
   * The subnet at fault. Others may have the same fault.
   */
  subnet: string | null;
  /**
   * The zone at fault.
   */
  zone: string | null;
  /**
   * The Service, as `namespace/name`. Never an Ingress.
   */
  service: string | null;
  /**
   * The last line of the log that reports it, counted from 1.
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
 * A node that your own `ssh` reaches.
 */
export interface SshHost {
  /**
   * A destination, such as `ubuntu@{address}`.
   */
  ssh: string;
  /**
   * A configuration file, in place of ssh's own.
   */
  sshConfig?: FilePath | null;
  /**
   * Whether commands go through `sudo -n`.
   */
  sudo?: boolean | null;
}
/**
 * A node that another program reaches.
 */
export interface ExecHost {
  /**
   * A program and its arguments. It must run a command and pass standard input to it.
   */
  exec: readonly string[];
  /**
   * Whether commands go through `sudo -n`.
   */
  sudo?: boolean | null;
}
