//! Calico under its operator.
//!
//! The operator matches pools to the Installation's entries by their range, and at once deletes a
//! pool whose range has left the list. So a plan never edits a range. It adds an entry, and gives
//! the two pools opposite node selectors. Each node is then drained and labelled in turn, so that
//! only its own tunnel address moves.

mod api_address;
mod checks;
mod installation;
mod label;
mod pool_edits;
mod survey;

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::pool::{METADATA_ANNOTATION, Pool};
use super::{Calico, HAS_OTHER_IPAM, HAS_V3_CRDS, kinds, restart_calico_node};
use crate::cni::{
    AgentRestart, Cni, Footprint, Ipv6Requirements, NodeSubnets, Strategy, SubnetNetwork,
};
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::{Importance, Inputs};
use crate::plan::{Change, Draft};
use crate::ranges::{RangeMove, RangeSetting};
use crate::snapshot::views::{DAEMON_SET, Node};
use crate::snapshot::{Object, ObjectRef, Snapshot};
use installation::{API_SERVER, INSTALLATION, Installation};
pub(super) use label::PoolLabel;

/// The release of Calico, and so of its operator, with which the moves have run.
const TRIED_RELEASE: (u32, u32) = (3, 32);

pub(in crate::cni) struct CalicoOperator;

fn daemon_set() -> ObjectRef {
    DAEMON_SET.named("calico-system", "calico-node")
}

/// Whether one of the operator's own kinds owns an object. Calico's API server keeps the owners of its
/// kinds in an annotation.
pub(super) fn generates(object: &Object) -> bool {
    if !object.id.namespace.starts_with("calico-") {
        return false;
    }
    object.read::<Value>().is_ok_and(|value| {
        let metadata = &value["metadata"];
        let owners = [
            &metadata["ownerReferences"],
            &metadata["annotations"][METADATA_ANNOTATION],
        ];
        owners
            .iter()
            .any(|owners| owners.to_string().contains("operator.tigera.io/"))
    })
}

impl Cni for CalicoOperator {
    fn name(&self) -> &'static str {
        "Calico"
    }

    fn recognises(&self, snapshot: &Snapshot) -> bool {
        snapshot.get(&daemon_set()).is_some()
    }

    fn unsupported_setup(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        if kinds::has_only_v3_crds(snapshot) {
            return Ok(Some(HAS_V3_CRDS.into()));
        }
        let installation = Installation::read(snapshot)?;
        let spec = &installation.value["spec"];
        let is_other = |value: &Value| value.as_str().is_some_and(|name| name != "Calico");
        Ok(if is_other(&spec["variant"]) {
            Some("The operator runs Calico Enterprise here.".into())
        } else if is_other(&spec["cni"]["type"]) {
            Some("Calico only enforces policies here, and another plugin gives the pods their addresses.".into())
        } else if is_other(&spec["cni"]["ipam"]["type"]) {
            Some(HAS_OTHER_IPAM.into())
        } else {
            None
        })
    }

    fn strategy(&self) -> Strategy<'_> {
        Strategy::NodeByNode(self)
    }

    fn uses_pod_cidrs(&self) -> bool {
        false
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>) {
        Calico.request_inputs(inputs);
        inputs.request_objects(Importance::Required, &[INSTALLATION]);
        inputs.request_objects(Importance::ForChecks, &[API_SERVER]);
    }

    fn range_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        Calico.range_settings(snapshot)
    }

    fn untried_feature(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        if let Some(feature) = self.untried_feature_for_services(snapshot)? {
            return Ok(Some(feature));
        }
        if !Pool::all(snapshot)?.iter().any(Pool::is_owned_by_operator) {
            return Ok(Some("a pool that Calico's operator does not manage".into()));
        }
        Calico.untried_feature(snapshot)
    }

    fn untried_feature_for_services(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        let installation = Installation::read(snapshot)?;
        if installation.release != Some(TRIED_RELEASE) {
            return Ok(Some("this version of Calico's operator".into()));
        }
        let dataplane = installation.value["spec"]["calicoNetwork"]["linuxDataplane"].as_str();
        let untried = dataplane.filter(|&name| name != "Iptables");
        Ok(untried.map(|name| format!("Calico's {name} data plane")))
    }

    fn ipv6_requirements(&self, _: &Snapshot) -> Result<Ipv6Requirements> {
        let cause = "A plan cannot add IPv6 under Calico's operator.".to_owned();
        let remedy =
            "Add an IPv6 pool to the Installation, and both ranges to the control plane, by hand.";
        Ok(Ipv6Requirements {
            obstacle: Some((cause, remedy)),
            ..Ipv6Requirements::default()
        })
    }

    fn restart_agent(&self, _: &Snapshot, node: &str, _: &[RangeMove]) -> AgentRestart {
        restart_calico_node(daemon_set(), node)
    }

    fn follow_api_address(
        &self,
        snapshot: &Snapshot,
        old: IpAddr,
        new: IpAddr,
    ) -> Result<Option<Change>> {
        api_address::follow(snapshot, old, new)
    }

    // Nothing to add: the nodes are drained anyway.
    fn report_recreated_nodes(&self, _: &mut Draft) {}

    fn address_annotation(&self, address: IpAddr) -> Option<&'static str> {
        Calico.address_annotation(address)
    }

    fn check_reads_address_annotation(&self, snapshot: &Snapshot) -> Result<Option<Finding>> {
        Calico.check_reads_address_annotation(snapshot)
    }

    fn reported_address_annotation(&self, node: &Node, address: IpAddr) -> Option<&'static str> {
        Calico.reported_address_annotation(node, address)
    }

    fn footprint(&self) -> &dyn Footprint {
        &Calico
    }
}

impl SubnetNetwork for CalicoOperator {
    fn survey<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn NodeSubnets + 's>> {
        Ok(Box::new(survey::Survey::take(snapshot, new)?))
    }
}
