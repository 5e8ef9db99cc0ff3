//! How a job about nodes or control planes begins and ends: it finds the distribution, and at last
//! reports the inputs that the snapshot lacks.

use std::collections::BTreeSet;

use crate::distro::{self, Distro, Platform};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::plan::Draft;
use crate::snapshot::views::{CONFIG_MAP, NODE};
use crate::snapshot::{Need, Snapshot, node_file};
use crate::text::counted;

const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";

/// Whether planning can go on: no required input is missing, and there is no other blocker.
pub(crate) fn has_inputs_and_no_blocker(inputs: &Inputs<'_>, draft: &Draft) -> bool {
    !inputs.lacks_required() && !draft.is_blocked()
}

/// Reports the missing inputs in a finding, and returns them.
pub(crate) fn report_missing(inputs: Inputs<'_>, draft: &mut Draft) -> Vec<Need> {
    if inputs.lacks_required() {
        draft.add_findings(inputs.blocker_with_all_commands());
    } else if draft.has_steps() {
        draft.add_findings(inputs.not_checked_risk(
            "Without them, the plan cannot list everything that the change would stop or delete.",
        ));
    }
    inputs.into_needs()
}

/// The cluster's distribution, which is also named in the summary. If the result is `None`, an input
/// is missing or a blocker has been reported. `what` completes the sentence "A plan can ...".
pub(crate) fn supported_distro(
    inputs: &mut Inputs<'_>,
    what: &str,
    remedy: &str,
    draft: &mut Draft,
) -> Result<Option<&'static dyn Distro>> {
    let snapshot = inputs.snapshot;
    let message = match distro::detect(snapshot)? {
        Platform::Supported(distro) => {
            let nodes = counted(snapshot.all(NODE).count(), "node");
            draft.summary().subject = format!("{}, {nodes}.", distro.name());
            return Ok(Some(distro));
        }
        Platform::Unknown if !snapshot.knows(CONFIG_MAP) => {
            inputs.request_objects(Importance::Required, &[CONFIG_MAP]);
            return Ok(None);
        }
        Platform::Unsupported(name) => format!("This cluster runs {name}, and a plan can {what}."),
        Platform::Unknown => {
            format!(
                "The cluster has no kubeadm-config and is not k3s or MicroK8s, and a plan can {what}."
            )
        }
    };
    draft.add_findings([Finding::new(Code::Unsupported, message, remedy)]);
    Ok(None)
}

/// Completes a plan that was made from the hosts alone. Their CA then identifies the cluster.
pub(crate) fn finish_without_api(snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
    let mut hashes = BTreeSet::new();
    let mut places = Vec::new();
    for host in snapshot.node_folders() {
        if let Some(hash) = snapshot.read_node_file(host, CA_FILE, crate::join::ca_hash)? {
            places.push(Place::whole_file(node_file(host, CA_FILE)).with_detail(&hash));
            hashes.insert(hash);
        }
    }
    if hashes.len() > 1 {
        let message = "These hosts have different CAs, so they are not of one cluster.";
        let remedy = "Name only the hosts of one cluster in the targets.";
        draft.add_findings([Finding::new(Code::ClusterUnclear, message, remedy).at(places)]);
    } else if let Some(hash) = hashes.first() {
        draft.identify_cluster_by_ca(hash);
    }
    let hosts = counted(snapshot.node_folders().len(), "host");
    draft.summary().subject = format!(
        "{}, {hosts} read without the API.",
        distro::REPAIRABLE_WITHOUT_API.name()
    );
    if draft.has_steps() {
        let message = "The plan saves no backup of the cluster's objects, because etcd may be \
            down. It changes none of them.";
        let remedy =
            "If you want one, copy /var/lib/etcd on a control plane before you apply the plan.";
        draft.add_findings([Finding::new(Code::NoBackup, message, remedy)]);
    }
    Ok(())
}
