//! Makes the pod network and the node's other DaemonSets follow a change of address, and checks that
//! pods there work.

use serde_json::{Value, json};

use super::steps::Job;
use crate::action::wait::{FieldsChanged, NodeNetworkWorks, Wait};
use crate::action::{RestartDaemonSet, Target};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::jobs::blocks::probe;
use crate::jobs::nodes::existing_node::{self, NodeSettings};
use crate::jobs::nodes::new_node::JoinedNode;
use crate::plan::{Draft, RollbackStep, Sequence, Step};
use crate::snapshot::Object;
use crate::snapshot::views::{DAEMON_SET, Pod};

const TIMEOUT_MINUTES: u64 = 5;

impl Job<'_> {
    /// The step that waits until something else has made this change to the Node.
    fn await_node(
        &self,
        name: &str,
        reason: &str,
        before: &Value,
        after: &Value,
        sequence: &mut Sequence,
        draft: &mut Draft,
    ) -> Result<()> {
        let edits = FieldEdits::between(before, after);
        if edits.is_empty() {
            return Ok(());
        }
        let step = |edits| {
            let changed = FieldsChanged {
                object: self.object.id.clone(),
                edits,
            };
            Step::new(name, reason, Wait::new(changed, TIMEOUT_MINUTES))
        };
        sequence.then_or_in_rollback(step(edits.clone()), step(edits.reversed()), draft)
    }

    /// Restarts the node's DaemonSet pods, which learn the node's address only when they start.
    pub(super) fn restart_network(
        &self,
        undo_switch: &[RollbackStep],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut sequence = Sequence::following(undo_switch);
        let before =
            json!({"status": {"addresses": self.object.read::<Value>()?["status"]["addresses"]}});
        let mut after = before.clone();
        for entry in after["status"]["addresses"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            let is_old = self
                .old_addresses
                .iter()
                .any(|old| entry["address"] == old.to_string());
            if is_old && entry["type"] == "InternalIP" {
                entry["address"] = json!(self.address);
            }
        }
        self.await_node(
            "await-address",
            "New pods learn the node's address from its status.",
            &before,
            &after,
            &mut sequence,
            draft,
        )?;

        if let Some(key) = self
            .network
            .and_then(|network| network.address_annotation(self.address))
        {
            let annotations = [(key.to_owned(), self.address.to_string())].into();
            let cordoned = draft.state().get(&self.object.id).unwrap_or(self.object);
            if let Some(edit) = existing_node::metadata_edit(
                cordoned,
                &NodeSettings {
                    annotations,
                    ..NodeSettings::default()
                },
            )? {
                let why = "Without this, the pod network takes the first address of the host's \
                    interface.";
                sequence.edit(Step::new("annotate-node", why, edit), draft)?;
            }
        }
        sequence.then(self.restart_daemon_pods()?, draft)?;
        if let Some(key) = self
            .network
            .and_then(|network| network.reported_address_annotation(&self.node, self.address))
        {
            let reporting = |address: &str| json!({"metadata": {"annotations": {key: address}}});
            let before = reporting(&self.node.metadata.annotations[key]);
            let why = "The other nodes send this node's pod traffic to that address.";
            self.await_node(
                "await-network",
                why,
                &before,
                &reporting(&self.address.to_string()),
                &mut sequence,
                draft,
            )?;
        }
        draft
            .summary()
            .restarts
            .push(format!("Each DaemonSet's pod restarts on {}.", self.name()));
        Ok(sequence.into_rollback())
    }

    /// kube-proxy goes first, since the others reach the API through it. Then come the pods on the
    /// host's network, among which is the pod network's agent.
    fn restart_daemon_pods(&self) -> Result<Vec<Step>> {
        let mut daemon_sets = Vec::new();
        for object in self.snapshot.pods_on(self.name()) {
            let pod: Pod = object.view()?;
            let owner = pod.metadata.controller(&object.id.namespace);
            if let Some(owner) = owner.filter(|owner| owner.is(DAEMON_SET)) {
                let order = if owner.name == "kube-proxy" {
                    0
                } else if pod.spec.host_network {
                    1
                } else {
                    2
                };
                daemon_sets.push((order, owner.full_name(), owner));
            }
        }
        daemon_sets.sort_by(|first, second| (first.0, &first.1).cmp(&(second.0, &second.1)));
        daemon_sets.dedup_by(|first, second| first.1 == second.1);
        let restart = |(_, full_name, daemon_set): (u8, String, _)| {
            let action = RestartDaemonSet::new(daemon_set, Some(self.name()));
            let why = "The pod learned the node's address when it started.";
            Step::new(
                &format!("restart-{}", full_name.replace('/', ".")),
                why,
                action,
            )
        };
        Ok(daemon_sets.into_iter().map(restart).collect())
    }

    pub(super) fn check_network(&self, stranded_pods: &[&Object]) -> Result<Step> {
        if self.is_repair {
            // No node is known to work before a repair, so none is tried then.
            let works = NodeNetworkWorks {
                keeps_servers: false,
                nodes: vec![self.name().into()],
                dns: false,
                is_down_before_run: true,
            };
            return Ok(probe::nodes(
                "check-network",
                "A node can be Ready even though its pods get no network.",
                works,
            ));
        }
        let node = JoinedNode {
            target: Target::of(self.object),
            cordon_annotation: String::new(),
            old_name: None,
            stranded_pods,
            is_down_before_run: !self.node.is_ready(),
            await_agent: Vec::new(),
        };
        node.check_network(self.snapshot)
    }
}
