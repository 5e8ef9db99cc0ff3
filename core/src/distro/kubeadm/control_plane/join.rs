//! Turns the join of a worker into the join of a control plane.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value;

use super::etcd::{Etcd, REPAIR_MEMBERS};
use super::host::CAS;
use super::servers;
use crate::action::host::{ControlPlaneJoin, JoinSettings};
use crate::action::wait::EtcdExpectation;
use crate::distro::kubeadm::config;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::labels::Labels;
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::minor;
use crate::taint::Taint;

/// From this version, a new member of etcd has no vote until it has caught up.
const FIRST_MINOR_WITH_LEARNERS: u32 = 29;
const ROLE: &str = "node-role.kubernetes.io/control-plane";
const EXCLUDED_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What the join of a control plane adds to that of a worker.
pub(in crate::distro::kubeadm) struct Additions {
    pub check_before: Step,
    pub check_after: Step,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

/// Completes the settings of a join. If the result is `None`, a blocker has been reported.
pub(in crate::distro::kubeadm) fn as_control_plane(
    snapshot: &Snapshot,
    join: &mut JoinSettings,
    address: IpAddr,
    draft: &mut Draft,
) -> Result<Option<Additions>> {
    if servers::stored_endpoint(snapshot)?.is_none() {
        let message =
            "The cluster has no controlPlaneEndpoint, so kubeadm refuses a second control plane.";
        let remedy = "Put a load balancer or a DNS name in front of the API server, and apply a \
            SetApiEndpoint intent first.";
        draft.add_findings([Finding::new(Code::NoEndpoint, message, remedy)]);
    }
    let Some(etcd) = Etcd::require(snapshot, &join.name, draft)? else {
        return Ok(None);
    };
    for ca in CAS {
        draft.add_findings(etcd.via.check_ca(ca)?);
    }
    draft.add_findings(check_members(&etcd));
    if etcd.status.members.len() == 1 {
        draft.add_findings(check_joins_as_learner(snapshot, &join.version)?);
    }
    draft.add_findings(check_extra_files(snapshot)?);

    // kubeadm would label and taint the Node only after it could have got pods. If the present
    // control planes run ordinary pods, the new one does too.
    let mut taints = etcd.via.node()?.unwrap_or_default().spec.taints;
    taints.retain(|taint| taint.key == ROLE && join.taints.iter().all(|own| own.key != ROLE));
    join.taints.extend(taints.iter().cloned());
    let advertised = SocketAddr::new(address, etcd.via.advertised()?.port());
    join.control_plane = Some(ControlPlaneJoin {
        advertised,
        via: etcd.via.name.into(),
        kubeadm: etcd.via.kubeadm_settings()?,
        etcd: etcd.access.clone(),
    });

    let message = format!(
        "The new API server listens at {advertised}, and the plan changes no load balancer or \
         DNS record."
    );
    draft.add_findings([Finding::new(
        Code::UpdateBalancer,
        message,
        "Add it to them after the plan.",
    )]);
    draft
        .summary()
        .changes
        .push(format!("etcd gets the member {}.", join.name));
    let why_before = "etcd takes a new member only while all are healthy.";
    let why_after = "A member that is still a learner has no vote.";
    Ok(Some(Additions {
        check_before: etcd.wait("check-etcd", why_before, EtcdExpectation::AllHealthy),
        check_after: etcd.wait(
            "await-member",
            why_after,
            EtcdExpectation::Healthy(join.name.clone()),
        ),
        labels: [ROLE, EXCLUDED_FROM_BALANCERS]
            .map(|key| (key.into(), String::new()))
            .into(),
        taints,
    }))
}

fn check_members(etcd: &Etcd<'_>) -> Option<Finding> {
    if !etcd.status.is_whole() {
        return Some(
            etcd.quorum_at_stake("if one more member failed during the join", REPAIR_MEMBERS),
        );
    }
    let message = "etcd will have two members, and it needs both. So the cluster then stops if \
        either control plane fails.";
    let remedy = "Join a third control plane straight afterwards.";
    (etcd.status.members.len() == 1).then(|| Finding::new(Code::TwoMembers, message, remedy))
}

/// The blocker for a second member that would count towards the quorum before it has started.
fn check_joins_as_learner(snapshot: &Snapshot, kubeadm_version: &str) -> Result<Option<Finding>> {
    let source = config::cluster_configuration();
    let is_default = minor(kubeadm_version).is_some_and(|minor| minor >= FIRST_MINOR_WITH_LEARNERS);
    let gate = source.read(snapshot)?["featureGates"]["EtcdLearnerMode"].as_bool();
    if gate.unwrap_or(is_default) {
        return Ok(None);
    }
    let message = "kubeadm would add the second member with a vote. etcd then stops until that member \
        runs, and for good if the join fails.";
    let remedy = "Set `featureGates: {EtcdLearnerMode: true}` in the ClusterConfiguration. That \
        needs kubeadm 1.27 or later.";
    Ok(Some(
        Finding::new(Code::QuorumAtStake, message, remedy).at([source.place()]),
    ))
}

/// The risk that the static pods mount files of the host which the join does not bring.
fn check_extra_files(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let source = config::cluster_configuration();
    let configuration = source.read(snapshot)?;
    let mut places = Vec::new();
    for component in ["apiServer", "controllerManager", "scheduler"] {
        let volumes = configuration[component]["extraVolumes"]
            .as_array()
            .into_iter()
            .flatten();
        let paths = volumes.filter_map(|volume| volume["hostPath"].as_str());
        places.extend(paths.map(|path| source.place().with_detail(path)));
    }
    for field in config::extra_arg("apiServer", "encryption-provider-config") {
        let path = field.get(&configuration).and_then(Value::as_str);
        places.extend(path.map(|path| source.place().with_detail(path)));
    }
    let message = "The control plane's pods need these files of their host, and a join copies \
        only the CAs and the service account key.";
    let remedy = "Copy them to the new host first.";
    Ok(Finding::new(Code::FilesNotCopied, message, remedy).if_found_at(places))
}
