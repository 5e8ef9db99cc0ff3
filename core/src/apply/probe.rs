//! Tries the pod network with real pods, and removes them again.
//!
//! Each node gets a server. Once all have addresses, each gets a client that is told some of them.
//! A client reports through its exit status, so no right to exec or to read logs is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value, json};

use super::attempt::{Verdict, conflict};
use super::pods::trouble;
use super::request::{Filter, Location, Operation, Query};
use super::schedule::Settings;
use crate::cidr;
use crate::error::Result;
use crate::plan::{Action, Condition, Move, Plan, Step};
use crate::snapshot::views::{NODE, Node, POD, Pod};
use crate::snapshot::{Object, Snapshot};

/// It always exists, and users' network policies and quotas seldom reach into it.
pub(super) const NAMESPACE: &str = "kube-system";
/// The id under which the check that probes can start is reported, and can be skipped.
pub(super) const CHECK: &str = "check-probe";
const TAG: &str = "kuberefit/probe";
const ROLE: &str = "kuberefit/role";
/// How many servers a client tries, counted on from its own node's.
const PEERS: usize = 8;

const SERVER: &str = "trap exit TERM; httpd -f -p 8080 -h /dev/shm & wait $!";
/// Takes triples of a name, a host and a port. The API server answers plain HTTP too, with an error.
const CLIENT: &str = r#"trap exit TERM
while [ $# -gt 0 ]; do
  tries=0
  until printf 'GET / HTTP/1.0\r\n\r\n' | timeout 3 nc "$2" "$3" 2>/dev/null | grep -q HTTP/; do
    tries=$((tries + 1))
    [ $tries -lt 4 ] || { echo "cannot reach $1 at $2"; exit 1; }
    sleep 1
  done
  shift 3
done"#;

/// Whether the plan or its rollback starts probe pods.
pub fn has_probes(plan: &Plan, settings: &Settings) -> bool {
    plan.every_step()
        .any(|step| is_probe(step) && !settings.skip.contains(&step.id))
}

fn is_probe(step: &Step) -> bool {
    matches!(
        step.action,
        Action::Wait {
            condition: Condition::PodNetwork { .. } | Condition::NodeNetwork { .. },
            ..
        }
    )
}

/// The step that only starts a probe on each node on which the plan will need one.
pub(super) fn trial(plan: &Plan, settings: &Settings) -> Option<Step> {
    if settings.skip.contains(CHECK) {
        return None;
    }
    let mut all_nodes = BTreeSet::new();
    for step in plan
        .steps()
        .filter(|step| is_probe(step) && !settings.skip.contains(&step.id))
    {
        match &step.action {
            Action::Wait {
                condition: Condition::NodeNetwork { nodes, .. },
                ..
            } => all_nodes.extend(nodes.clone()),
            _ => {
                return Some(Step {
                    id: CHECK.into(),
                    ..step.clone()
                });
            }
        }
    }
    if all_nodes.is_empty() {
        return None;
    }
    let condition = Condition::NodeNetwork {
        nodes: all_nodes.into_iter().collect(),
        dns: false,
    };
    Some(Step::new(
        CHECK,
        "A node that cannot start one would stop the run halfway.",
        Action::wait(condition, 5),
    ))
}

/// The probe pods with this tag, or those of every run.
pub fn all_probes(tag: Option<&str>) -> Query {
    let label_selector = tag.map_or(TAG.to_owned(), |tag| format!("{TAG}={tag}"));
    Query::List(
        Location::all(POD, NAMESPACE),
        Filter {
            label_selector,
            ..Filter::default()
        },
    )
}

/// What removes the pods that [`all_probes`] found, if it found any.
pub fn probe_removals(seen: &Snapshot) -> Result<Option<Vec<Operation>>> {
    let mut ops = Vec::new();
    for object in seen.all(POD) {
        ops.extend(
            object
                .view::<Pod>()?
                .metadata
                .deletion_timestamp
                .is_none()
                .then(|| Operation::delete(object)),
        );
    }
    Ok(seen.all(POD).next().map(|_| ops))
}

#[derive(Default)]
pub(super) struct Probes {
    passed: bool,
    /// Why the last probe failed. Its successor will most likely fail likewise.
    complaint: Option<String>,
}

/// Where probes run.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// On every node, with no address that is to be left.
    Moved(&'a Move),
    Nodes(&'a [String]),
}

type ByNode<'s> = BTreeMap<String, (&'s Object, Pod)>;

impl Probes {
    pub(super) fn queries(settings: &Settings) -> Vec<Query> {
        vec![Query::list(NODE, ""), all_probes(Some(&settings.probe_tag))]
    }

    pub(super) fn decide(
        &mut self,
        step: &Step,
        (scope, dns): (Scope<'_>, bool),
        seen: &Snapshot,
        settings: &Settings,
    ) -> Result<Verdict> {
        if self.passed {
            return Ok(match probe_removals(seen)? {
                None => Verdict::Done(None),
                Some(ops) if ops.is_empty() => {
                    Verdict::Wait("the probes passed, and are being removed".into())
                }
                Some(ops) => Verdict::Act(ops, None),
            });
        }
        let (mut servers, mut clients, mut failed) = (ByNode::new(), ByNode::new(), Vec::new());
        for object in seen.all(POD) {
            let pod: Pod = object.view()?;
            let is_server = pod
                .metadata
                .labels
                .get(ROLE)
                .is_some_and(|role| role == "server");
            if pod.metadata.deletion_timestamp.is_some() {
                continue;
            } else if pod.status.phase == "Failed" || (is_server && pod.is_ending()) {
                self.complaint = Some(complaint(&pod));
                failed.push(Operation::delete(object));
            } else {
                if is_server {
                    &mut servers
                } else {
                    &mut clients
                }
                .insert(pod.spec.node_name.clone(), (object, pod));
            }
        }
        if !failed.is_empty() {
            return Ok(Verdict::Act(failed, None));
        }
        let mut nodes = Vec::new();
        for object in seen.all(NODE) {
            let is_windows = object
                .view::<Node>()?
                .metadata
                .labels
                .get("kubernetes.io/os")
                .is_some_and(|os| os == "windows");
            let is_wanted =
                !matches!(scope, Scope::Nodes(names) if !names.contains(&object.id.name));
            nodes.extend((is_wanted && !is_windows).then_some(object.id.name.as_str()));
        }

        let serve = |index: usize| create(settings, nodes[index], "server", vec![SERVER.into()]);
        if let Some(verdict) = self.gather(&nodes, &servers, "Running", serve) {
            return Ok(verdict);
        }
        if step.id != CHECK {
            let mut addresses = Vec::new();
            for (object, pod) in nodes.iter().map(|node| &servers[*node]) {
                let Scope::Moved(ranges) = scope else {
                    addresses.extend(pod.addresses().first());
                    continue;
                };
                let own = pod
                    .addresses()
                    .into_iter()
                    .find(|&address| cidr::same_family(address.into(), ranges.new));
                let Some(address) = own.filter(|&address| !ranges.leaves(address)) else {
                    let found = format!(
                        "{} on {} at {}",
                        object.id, pod.spec.node_name, pod.status.pod_ip
                    );
                    return Err(conflict(
                        step,
                        &format!("a new pod outside {}", ranges.left()),
                        &found,
                    ));
                };
                addresses.push(address);
            }
            let call = |index| {
                create(
                    settings,
                    nodes[index],
                    "client",
                    client(index, &nodes, &addresses, dns),
                )
            };
            if let Some(verdict) = self.gather(&nodes, &clients, "Succeeded", call) {
                return Ok(verdict);
            }
        }
        self.passed = true;
        Ok(Verdict::Again)
    }

    /// What it takes to have a pod in this phase on each node, if anything.
    fn gather(
        &self,
        nodes: &[&str],
        pods: &ByNode<'_>,
        phase: &str,
        create: impl Fn(usize) -> Operation,
    ) -> Option<Verdict> {
        let missing: Vec<Operation> = (0..nodes.len())
            .filter(|&index| !pods.contains_key(nodes[index]))
            .map(create)
            .collect();
        if !missing.is_empty() {
            return Some(Verdict::Act(missing, None));
        }
        let is_late = |(_, pod): &&(&Object, Pod)| {
            pod.status.phase != phase || (phase == "Running" && pod.addresses().is_empty())
        };
        let (object, pod) = nodes.iter().map(|node| &pods[*node]).find(is_late)?;
        let waiting = pod
            .status
            .container_statuses
            .iter()
            .find_map(|container| container.state.waiting.as_ref());
        Some(Verdict::Wait(match (&self.complaint, waiting) {
            (_, Some(cause)) if cause.reason.contains("Image") => {
                format!(
                    "{}; name an image that the nodes can pull as probeImage in the targets",
                    trouble(object, pod)
                )
            }
            (Some(complaint), _) => complaint.clone(),
            _ => format!(
                "the probe on {} has yet to {}",
                pod.spec.node_name,
                if pod.status.phase == "Running" {
                    "end"
                } else {
                    "start"
                }
            ),
        }))
    }
}

fn complaint(pod: &Pod) -> String {
    let ended = pod
        .status
        .container_statuses
        .iter()
        .find_map(|container| container.state.terminated.as_ref());
    let causes = ended
        .into_iter()
        .flat_map(|cause| [cause.message.trim(), &cause.reason])
        .chain([&*pod.status.reason]);
    let cause = causes
        .into_iter()
        .find(|cause| !cause.is_empty())
        .unwrap_or("it ended");
    format!("the probe on {} failed: {cause}", pod.spec.node_name)
}

fn client(index: usize, nodes: &[&str], addresses: &[IpAddr], dns: bool) -> Vec<String> {
    let peers = (index..index + nodes.len().min(PEERS)).map(|peer| peer % nodes.len());
    let peers = peers.map(|peer| {
        [
            format!("a pod on {}", nodes[peer]),
            addresses[peer].to_string(),
            "8080".into(),
        ]
    });
    // The kubelet fills these in.
    let port = "$(KUBERNETES_SERVICE_PORT)";
    let api = [
        Some(["the API", "$(KUBERNETES_SERVICE_HOST)", port]),
        dns.then_some(["the API by DNS", "kubernetes.default.svc", port]),
    ];
    let targets = peers.chain(
        api.into_iter()
            .flatten()
            .map(|target| target.map(str::to_owned)),
    );
    [CLIENT.to_owned(), "probe".to_owned()]
        .into_iter()
        .chain(targets.flatten())
        .collect()
}

/// A pod with this metadata, for admission alone to see.
pub(super) fn dry_run(settings: &Settings, metadata: &Value) -> Query {
    let mut pod = restricted(settings, metadata, Vec::new());
    // A namespace with a quota admits no pod without these.
    pod["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": "100m", "memory": "64Mi"}});
    Query::DryRun(
        Location::all(POD, metadata["namespace"].as_str().unwrap_or_default()),
        pod,
    )
}

/// A pod that runs whatever its node's taints.
fn create(settings: &Settings, node: &str, role: &str, arguments: Vec<String>) -> Operation {
    let labels = json!({TAG: settings.probe_tag, ROLE: role});
    let metadata =
        json!({"generateName": "kuberefit-probe-", "namespace": NAMESPACE, "labels": labels});
    let mut pod = restricted(settings, &metadata, arguments);
    (pod["spec"]["nodeName"], pod["spec"]["tolerations"]) =
        (node.into(), json!([{"operator": "Exists"}]));
    Operation::create(&POD.named(NAMESPACE, ""), pod)
}

/// A pod that passes restricted Pod Security, and ends by itself.
fn restricted(settings: &Settings, metadata: &Value, arguments: Vec<String>) -> Value {
    let container = json!({
        "name": "probe",
        "image": settings.probe_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c"],
        "args": arguments,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": 1800,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        },
    })
}
