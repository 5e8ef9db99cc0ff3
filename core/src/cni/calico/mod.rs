//! Calico, installed from its manifest. `operator/` has Calico under its operator.
//!
//! Changing the range in the manifest moves nothing: Calico reads it only when it has no IPPool. So
//! a plan creates a new pool beside the old one. The plan uses the raw CRDs, which accept
//! overlapping pools and skip the clean-up that `calicoctl` does. So the plan itself must check for
//! overlaps and clean up.

mod checks;
mod ipv6;
mod kinds;
mod operator;
mod pins;
mod pool;
mod steps;
mod survey;

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::action::RestartDaemonSet;
use crate::cni::Cni;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::firewall::Rule;
use crate::inputs::{Importance, Inputs};
use crate::manifest::FieldPath;
use crate::plan::{Draft, Step};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement};
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, Node};
use crate::snapshot::{Object, ObjectRef, Snapshot};
pub(crate) use ipv6::Ipv6Pool;
pub(crate) use kinds::{POLICIES, POOL};
pub(super) use operator::CalicoOperator;

use self::pool::Pool;
use super::{
    AgentRestart, Footprint, Ipv6Requirements, PoolAddition, PoolMove, PoolNetwork, RouteFilter,
    Strategy,
};
use crate::ranges::RangeSetting;

const INTERFACE_PREFIX: &str = "cali";
/// The protocol number of the routes that Felix, Calico's daemon on each node, writes.
const FELIX_PROTOCOL: &str = "80";
const HAS_V3_CRDS: &str = "Calico keeps its pools in the CRDs of projectcalico.org/v3 here, not in \
    crd.projectcalico.org.";
const HAS_OTHER_IPAM: &str = "Calico takes addresses from host-local here, not from its pools.";

pub(super) struct Calico;

pub(crate) fn daemon_set() -> ObjectRef {
    DAEMON_SET.named("kube-system", "calico-node")
}

fn config_map() -> ObjectRef {
    CONFIG_MAP.named("kube-system", "calico-config")
}

/// The path of an environment variable in the DaemonSet calico-node.
fn variable_field(name: &str) -> FieldPath {
    FieldPath::of("spec.template.spec.containers")
        .named("calico-node")
        .key("env")
        .named(name)
}

/// The DaemonSet's setting from which Calico creates a pool if it finds none.
pub(crate) fn default_pool_field(family: IpNet) -> FieldPath {
    let name = if family.addr().is_ipv4() {
        "CALICO_IPV4POOL_CIDR"
    } else {
        "CALICO_IPV6POOL_CIDR"
    };
    variable_field(name).key("value")
}

/// The ConfigMap `calico-config`, and the CNI plugin's configuration in it. That is returned as
/// text, because it is a template and not yet valid JSON.
fn cni_config(snapshot: &Snapshot) -> Result<Option<(&Object, String)>> {
    let Some(object) = snapshot.get(&config_map()) else {
        return Ok(None);
    };
    let config_map: Value = object.read()?;
    Ok(config_map["data"]["cni_network_config"]
        .as_str()
        .map(|config| (object, config.to_owned())))
}

fn restart_calico_node(daemon_set: ObjectRef, node: &str) -> AgentRestart {
    let why = "calico-node checks its tunnel address against Calico's records when it starts.";
    let restart = RestartDaemonSet::new(daemon_set, Some(node));
    AgentRestart {
        restart: vec![Step::new("restart-calico-node", why, restart)],
        ..AgentRestart::default()
    }
}

impl Cni for Calico {
    fn name(&self) -> &'static str {
        "Calico"
    }

    fn recognises(&self, snapshot: &Snapshot) -> bool {
        snapshot.get(&daemon_set()).is_some() && !CalicoOperator.recognises(snapshot)
    }

    fn unsupported_setup(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        if kinds::has_only_v3_crds(snapshot) {
            return Ok(Some(HAS_V3_CRDS.into()));
        }
        if cni_config(snapshot)?.is_some_and(|(_, config)| config.contains("\"host-local\"")) {
            return Ok(Some(HAS_OTHER_IPAM.into()));
        }
        Ok(None)
    }

    fn strategy(&self) -> Strategy<'_> {
        Strategy::SideBySide(self)
    }

    fn uses_pod_cidrs(&self) -> bool {
        false
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>) {
        inputs.request_objects(Importance::Required, &[POOL]);
        inputs.request_objects(Importance::ForChecks, &POLICIES);
        inputs.request_objects(Importance::ForChecks, &kinds::OTHER_KINDS_WITH_RANGES);
        inputs.request_objects(
            Importance::Optional,
            &kinds::ALLOCATION_RECORDS.map(|record| record.kind),
        );
    }

    fn range_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        let pools = Pool::all(snapshot)?;
        Ok(pools
            .iter()
            .map(|pool| RangeSetting {
                range: pool.range,
                place: pool.place(),
            })
            .collect())
    }

    fn untried_feature(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        let uses_bgp = Pool::all(snapshot)?
            .iter()
            .any(|pool| !pool.is_for_load_balancers() && !pool.uses_vxlan());
        Ok(uses_bgp.then(|| "Calico on BGP or IPIP".into()))
    }

    fn ipv6_requirements(&self, snapshot: &Snapshot) -> Result<Ipv6Requirements> {
        ipv6::requirements(snapshot)
    }

    fn restart_agent(&self, _: &Snapshot, node: &str, _: &[RangeMove]) -> AgentRestart {
        restart_calico_node(daemon_set(), node)
    }

    // Calico does not use the podCIDR, but the Node is its record of the host. While the Node is
    // gone, peers drop their routes to its pods, and its tunnel address may be freed.
    fn report_recreated_nodes(&self, draft: &mut Draft) {
        draft.summary().disruption.push(
            "Each node's pods are cut off from other nodes for a \
            moment, while its Node is recreated. If the run is killed just then, that lasts \
            until it is resumed."
                .into(),
        );
        draft.add_findings([Finding::new(
            Code::PodCidrsUnused,
            "The Nodes are recreated only because \
            the controller manager gives each a podCIDR, which Calico does not use.",
            "If nothing else uses it, set --allocate-node-cidrs=false in each controller \
            manager's manifest and under controllerManager.extraArgs in kubeadm-config. A new \
            plan then leaves the Nodes alone.",
        )]);
    }

    // calico-node overwrites its own annotation when it detects an address.
    fn address_annotation(&self, _: IpAddr) -> Option<&'static str> {
        None
    }

    fn check_reads_address_annotation(&self, _: &Snapshot) -> Result<Option<Finding>> {
        Ok(None)
    }

    // calico-node detects an address by its own rules, so it need not be the Node's.
    fn reported_address_annotation(&self, _: &Node, _: IpAddr) -> Option<&'static str> {
        None
    }

    fn footprint(&self) -> &dyn Footprint {
        self
    }
}

impl PoolNetwork for Calico {
    fn daemon_set(&self) -> ObjectRef {
        daemon_set()
    }

    fn interface_prefix(&self) -> &'static str {
        INTERFACE_PREFIX
    }

    fn has_other_interface_prefix(&self, snapshot: &Snapshot) -> Result<bool> {
        let Some(object) = snapshot.get(&daemon_set()) else {
            return Ok(false);
        };
        let value = object.view()?;
        let variable = variable_field("FELIX_INTERFACEPREFIX").get(&value);
        Ok(variable.is_some_and(|variable| variable["value"] != INTERFACE_PREFIX))
    }

    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        replacement: &mut RangeReplacement,
        previous: &[IpNet],
    ) -> Result<Box<dyn PoolMove + 's>> {
        Ok(Box::new(survey::Survey::take(
            snapshot,
            replacement,
            previous,
        )?))
    }

    fn has_ipv6_turned_off(&self, snapshot: &Snapshot) -> Result<bool> {
        ipv6::is_turned_off(snapshot)
    }

    fn ipv6_interfaces(&self, snapshot: &Snapshot) -> Result<Vec<&'static str>> {
        ipv6::interfaces(snapshot)
    }

    fn check_ipv6_pool(
        &self,
        snapshot: &Snapshot,
        range: IpNet,
        space: &AddressSpace,
    ) -> Option<Finding> {
        ipv6::check_size(snapshot, range, space)
    }

    fn add_ipv6_pool(
        &self,
        range: IpNet,
        reverse_move: &RangeMove,
        draft: &mut Draft,
    ) -> Result<PoolAddition> {
        ipv6::add_pool(range, reverse_move, draft)
    }
}

impl Footprint for Calico {
    fn owns_interface(&self, name: &str) -> bool {
        name.starts_with(INTERFACE_PREFIX)
            || survey::TUNNELS
                .iter()
                .any(|(_, interface)| *interface == name)
    }

    // Felix's routes are all Calico's. Those of BIRD, Calico's BGP daemon, count only if they are
    // blackholes or lead into a pool, because BIRD also installs what outside routers announce.
    fn routes<'s>(&self, snapshot: &'s Snapshot) -> Result<RouteFilter<'s>> {
        let pools = Pool::all(snapshot)?;
        Ok(Box::new(move |route| {
            let is_in_pool = pools
                .iter()
                .any(|pool| pool.range.contains(&route.destination));
            route.protocol == FELIX_PROTOCOL
                || (route.protocol == "bird" && (route.is_blackhole || is_in_pool))
        }))
    }

    // The second prefix is that of the port-mapping plugin that comes with Calico.
    fn owns_chain(&self, chain: &str) -> bool {
        chain.starts_with("cali-") || chain.starts_with("CNI-")
    }

    fn owns_rule(&self, _: &Rule<'_>) -> bool {
        false
    }

    fn owns_file(&self, _: &str) -> bool {
        false
    }

    fn generates(&self, object: &Object) -> bool {
        operator::generates(object)
    }

    fn owns_object(&self, id: &ObjectRef) -> bool {
        kinds::ALLOCATION_RECORDS
            .iter()
            .any(|record| id.is(record.kind))
    }

    fn handles_annotation(&self, key: &str) -> bool {
        key.starts_with("projectcalico.org/")
            || key.starts_with("cni.projectcalico.org/podIP")
            || pins::ANNOTATIONS.contains(&key)
    }
}
