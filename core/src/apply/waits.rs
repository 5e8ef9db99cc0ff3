//! Waits for a node, flanneld, a rollout, a controller or admission.

use ipnet::IpNet;
use serde_json::Value;

use super::attempt::{Verdict, existing};
use crate::error::Result;
use crate::hostfile::flannel;
use crate::plan::{FieldEdits, Step, contains};
use crate::snapshot::views::{
    Conditioned, LEASE, Lease, NODE, Node, POD, SERVICE_CIDR, Workload, is_ready,
};
use crate::snapshot::{Object, ObjectRef, Snapshot};
use crate::text::counted;

/// The namespace of the Leases that kubelets renew.
pub(super) const HEARTBEATS: &str = "kube-node-lease";

/// When a kubelet last renewed its Lease, and last reported its status.
pub(super) type Heartbeat = (String, String);

/// Ready can be left over from before a restart, so the kubelet must be heard from as well.
pub(super) fn node_ready(
    step: &Step,
    name: &str,
    seen: &Snapshot,
    first: &mut Option<Heartbeat>,
) -> Result<Verdict> {
    let node: Node = existing(step, &NODE.named("", name), seen)?.read()?;
    let lease = seen
        .get(&LEASE.named(HEARTBEATS, name))
        .map(Object::read::<Lease>)
        .transpose()?
        .unwrap_or_default();
    let ready = node
        .status
        .conditions
        .iter()
        .find(|condition| condition.r#type == "Ready");
    let heartbeat = (
        lease.spec.renew_time,
        ready
            .map(|ready| ready.last_heartbeat_time.clone())
            .unwrap_or_default(),
    );
    Ok(
        match *first.get_or_insert_with(|| heartbeat.clone()) == heartbeat {
            _ if !node.is_ready() => Verdict::Wait(format!(
                "{name} is not Ready: {}",
                ready.map_or("", |ready| &ready.message)
            )),
            true => Verdict::Wait(format!(
                "the kubelet of {name} has not reported since the step began"
            )),
            false => Verdict::Done(None),
        },
    )
}

/// flanneld writes the file once it has its lease, its tunnel and its firewall rules.
pub(super) fn flannel_started(
    node: &str,
    subnet_file: &str,
    network: IpNet,
    seen: &Snapshot,
) -> Result<Verdict> {
    let written = seen
        .read_node_file(node, subnet_file, flannel::written_network)?
        .flatten();
    if written == Some(network) {
        return Ok(Verdict::Done(None));
    }
    Ok(Verdict::Wait(format!(
        "flanneld on {node} has yet to write {network} to {subnet_file}; its log may say why"
    )))
}

/// Unlike `kubectl rollout status`, this wants every replica available.
pub(super) fn rolled_out(object: &Object) -> Result<Verdict> {
    let Workload {
        metadata,
        spec,
        status,
    } = object.read()?;
    let (wanted, new, available) = match object.id.kind.as_str() {
        "DaemonSet" => (
            status.desired_number_scheduled,
            status.updated_number_scheduled,
            status.number_available,
        ),
        "StatefulSet" => {
            let held_back = spec.update_strategy.rolling_update.partition;
            (
                spec.replicas.unwrap_or(1),
                status.updated_replicas.saturating_add(held_back),
                status.ready_replicas,
            )
        }
        _ => (
            spec.replicas.unwrap_or(1),
            status.updated_replicas,
            status.available_replicas,
        ),
    };
    let id = &object.id;
    Ok(match () {
        () if status.observed_generation < metadata.generation => {
            Verdict::Wait(format!("the controller has yet to see {id}"))
        }
        () if new.min(available) < wanted => Verdict::Wait(format!(
            "{id} wants {}: {new} updated, {available} available",
            counted(wanted, "pod")
        )),
        () if new < status.replicas => Verdict::Wait(format!(
            "{id} still has {}",
            counted(status.replicas - new, "old pod")
        )),
        () => Verdict::Done(None),
    })
}

/// The object may be gone for a while, if its owner installs it anew.
pub(super) fn changed(id: &ObjectRef, edits: &FieldEdits, seen: &Snapshot) -> Result<Verdict> {
    let Some(object) = seen.get(id) else {
        return Ok(Verdict::Wait(format!("there is no {id}")));
    };
    let value: Value = object.read()?;
    let generations = value["status"]["observedGeneration"]
        .as_i64()
        .zip(value["metadata"]["generation"].as_i64());
    Ok(
        match edits
            .fields
            .iter()
            .find(|edit| !edit.has_come_about(edit.field.get(&value)))
        {
            Some(edit) => Verdict::Wait(format!(
                "{} of {id} has not changed; its controller's log may say why",
                edit.field
            )),
            None if (id.is(POD) || id.is(SERVICE_CIDR))
                && !is_ready(&object.read::<Conditioned>()?.status.conditions) =>
            {
                Verdict::Wait(format!("{id} is not ready"))
            }
            None if generations.is_some_and(|(observed, own)| observed < own) => {
                Verdict::Wait(format!("the controller has yet to see {id}"))
            }
            None => Verdict::Done(None),
        },
    )
}

pub(super) fn dropped(
    id: &ObjectRef,
    annotation: &str,
    value: &str,
    seen: &Snapshot,
) -> Result<Verdict> {
    Ok(match seen.get(id).map(Object::read::<Value>).transpose()? {
        Some(object) if object["metadata"]["annotations"][annotation] != value => {
            Verdict::Done(None)
        }
        _ => Verdict::Wait(format!("{id} has not been rendered anew")),
    })
}

pub(super) fn admitted(spec: &Value, given: bool, seen: &Snapshot) -> Result<Verdict> {
    let pod: Value = seen
        .all(POD)
        .next()
        .map(Object::read)
        .transpose()?
        .unwrap_or_default();
    Ok(match (contains(&pod["spec"], spec), given) {
        (false, true) => Verdict::Wait(
            "a new pod is not pinned; see that the feature gate MutatingAdmissionPolicy is on"
                .into(),
        ),
        (true, false) => Verdict::Wait("a new pod is still pinned".into()),
        _ => Verdict::Done(None),
    })
}
