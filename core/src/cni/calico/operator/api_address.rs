//! Gives Calico the API's new cluster IP in a move of the Services.
//!
//! The operator copies the address that its own pod has started with into calico-node, Typha and the
//! CNI's configuration. So their new pods have the old address until the operator has restarted.

use std::net::IpAddr;

use serde_json::Value;

use super::daemon_set;
use crate::action::wait::{FieldsChanged, RolledOut, Wait};
use crate::action::{Effect, RestartDeployment};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::manifest::FieldPath;
use crate::plan::{Change, Step};
use crate::snapshot::views::{DEPLOYMENT, NODE};
use crate::snapshot::{ObjectRef, Snapshot};

const OPERATOR: &str = "tigera-operator";
const RENDERED: &str = "Calico's operator writes the API's address into all of its own objects.";
const TIMEOUT_MINUTES: u64 = 10;

fn operator(snapshot: &Snapshot) -> ObjectRef {
    let mut deployments = snapshot.all(DEPLOYMENT).map(|object| &object.id);
    let found = deployments.find(|id| id.name == OPERATOR).cloned();
    found.unwrap_or_else(|| DEPLOYMENT.named(OPERATOR, OPERATOR))
}

/// It is `None` if calico-node has another address, such as one from the ConfigMap
/// kubernetes-services-endpoint. The rollback steps have no triggers yet.
pub(super) fn follow(snapshot: &Snapshot, old: IpAddr, new: IpAddr) -> Result<Option<Change>> {
    let Some(object) = snapshot.get(&daemon_set()) else {
        return Ok(None);
    };
    let variable = FieldPath::of("spec.template.spec.containers")
        .named("calico-node")
        .key("env")
        .named("KUBERNETES_SERVICE_HOST")
        .key("value");
    let manifest: Value = object.read()?;
    if variable.get(&manifest).and_then(Value::as_str) != Some(&old.to_string()) {
        return Ok(None);
    }
    let edits = FieldEdits {
        within: None,
        fields: vec![FieldEdit::set(variable, &manifest, new.to_string().into())],
    };
    let undo = steps(snapshot, edits.reversed());
    Ok(Some(Change {
        steps: steps(snapshot, edits),
        undo: undo
            .into_iter()
            .map(|step| step.for_rollback().triggered_by(&[] as &[String]))
            .collect(),
        ..Change::default()
    }))
}

fn steps(snapshot: &Snapshot, edits: FieldEdits) -> Vec<Step> {
    let restart = RestartDeployment {
        deployment: operator(snapshot),
    };
    let why_restart =
        "The operator gives Calico the address of the API that its own pod has started with.";
    let changed = FieldsChanged {
        object: daemon_set(),
        edits,
    };
    let why_wait = "The operator acts once it has become the leader again.";
    let mut steps = vec![
        Step::new("restart-operator", why_restart, restart)
            .with_effects([Effect::not_shown(RENDERED)]),
        Step::new(
            "await-api-address",
            why_wait,
            Wait::new(changed, TIMEOUT_MINUTES),
        ),
    ];
    // By default, calico-node rolls out on one node at a time.
    let minutes = TIMEOUT_MINUTES + snapshot.all(NODE).count() as u64;
    let typha = DEPLOYMENT.named(&daemon_set().namespace, "calico-typha");
    for workload in [typha, daemon_set()] {
        if snapshot.get(&workload).is_some() {
            let name = format!("await-{}", workload.name);
            let why = "A node whose Calico has lost the API cannot start or delete a pod.";
            steps.push(Step::new(
                &name,
                why,
                Wait::new(RolledOut { workload }, minutes),
            ));
        }
    }
    steps
}
