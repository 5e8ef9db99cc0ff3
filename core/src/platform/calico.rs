//! Calico installed from its manifest: pools, their blocks, and what ties a pod to one.
//!
//! MicroK8s serves only the raw CRDs, which accept overlaps and skip the
//! clean-up that `calicoctl` does. Both are therefore the planner's job.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use crate::cidr;
use crate::error::Result;
use crate::hostfile::network::Route;
use crate::manifest::FieldPath;
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, Labels};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};

const API: &str = "crd.projectcalico.org/v1";
pub(crate) const POOL: Kind = Kind::new(API, "IPPool");
/// The records of address allocation, each with the field that names its block, in the order of deletion.
pub(crate) const ALLOCATIONS: [(Kind, &str); 3] = [
    (Kind::new(API, "IPAMHandle"), "spec.block"),
    (Kind::new(API, "IPAMBlock"), "spec.cidr"),
    (Kind::new(API, "BlockAffinity"), "spec.cidr"),
];
/// Kinds whose rules can name address ranges.
pub(crate) const POLICIES: [Kind; 4] = [
    Kind::new(API, "NetworkPolicy"),
    Kind::new(API, "GlobalNetworkPolicy"),
    Kind::new(API, "NetworkSet"),
    Kind::new(API, "GlobalNetworkSet"),
];

pub(crate) const RESERVATION: Kind = Kind::new(API, "IPReservation");
pub(crate) const BGP_PEER: Kind = Kind::new(API, "BGPPeer");
/// The other kinds that can name a range, or say where it is announced.
pub(crate) const OTHER_KINDS: [Kind; 7] = [
    RESERVATION,
    BGP_PEER,
    Kind::new(API, "BGPConfiguration"),
    Kind::new(API, "BGPFilter"),
    Kind::new(API, "StagedNetworkPolicy"),
    Kind::new(API, "StagedGlobalNetworkPolicy"),
    Kind::new(API, "StagedKubernetesNetworkPolicy"),
];
/// From 3.32, Calico can keep its objects in this group instead, with controllers that act on a pool's deletion.
const V3_POOL: Kind = Kind::new("projectcalico.org/v3", "IPPool");

/// A Node's annotations that hold an address from a pool.
pub(crate) const TUNNEL_ANNOTATIONS: [&str; 5] = [
    "projectcalico.org/IPv4VXLANTunnelAddr",
    "projectcalico.org/IPv4IPIPTunnelAddr",
    "projectcalico.org/IPv4WireguardInterfaceAddr",
    "projectcalico.org/IPv6VXLANTunnelAddr",
    "projectcalico.org/IPv6WireguardInterfaceAddr",
];
/// Annotations with which a pod or its namespace asks for certain pools or addresses.
pub(crate) const PIN_ANNOTATIONS: [&str; 4] = [
    "cni.projectcalico.org/ipv6pools",
    "cni.projectcalico.org/ipv4pools",
    "cni.projectcalico.org/ipAddrs",
    "cni.projectcalico.org/ipAddrsNoIpam",
];
/// On the new pool: the names of the pools that it replaces, so that a later plan knows them.
const REPLACES: &str = "kuberefit/replaces";
/// Where Calico keeps the labels and annotations that an object was given through its own API, as JSON.
const OWN_METADATA: &str = "projectcalico.org/metadata";

/// The DaemonSet that runs on each node.
pub(crate) fn agent() -> ObjectRef {
    DAEMON_SET.named("kube-system", "calico-node")
}

/// The agent's setting from which it makes a pool when there is none.
pub(crate) fn pool_variable(family: IpNet) -> FieldPath {
    FieldPath::of("spec.template.spec.containers")
        .named("calico-node")
        .keys("env")
        .named(if family.addr().is_ipv4() {
            "CALICO_IPV4POOL_CIDR"
        } else {
            "CALICO_IPV6POOL_CIDR"
        })
        .keys("value")
}

/// Those of the [`TUNNEL_ANNOTATIONS`] that are of this range's family.
pub(crate) fn tunnel_annotations(family: IpNet) -> Vec<String> {
    TUNNEL_ANNOTATIONS
        .iter()
        .filter(|key| key.contains("IPv4") == family.addr().is_ipv4())
        .map(|&key| key.into())
        .collect()
}

pub(crate) fn has_operator(snapshot: &Snapshot) -> bool {
    snapshot
        .get(&DAEMON_SET.named("calico-system", "calico-node"))
        .is_some()
}

/// Calico's API server serves that group too, but then beside the usual CRDs.
pub(crate) fn has_only_v3_crds(snapshot: &Snapshot) -> bool {
    match snapshot.serves(API) {
        Some(has_usual_crds) => {
            !has_usual_crds && snapshot.serves(V3_POOL.api_version) == Some(true)
        }
        None => snapshot.all(POOL).next().is_none() && snapshot.all(V3_POOL).next().is_some(),
    }
}

/// The ConfigMap of the CNI's configuration, and that configuration. It is a template, not yet JSON.
pub(crate) fn cni_config(snapshot: &Snapshot) -> Result<Option<(&Object, String)>> {
    let Some(object) = snapshot.get(&CONFIG_MAP.named("kube-system", "calico-config")) else {
        return Ok(None);
    };
    Ok(object.read::<Value>()?["data"]["cni_network_config"]
        .as_str()
        .map(|config| (object, config.to_owned())))
}

/// Whether Calico writes this annotation itself.
pub(crate) fn is_status_annotation(key: &str) -> bool {
    key.starts_with("projectcalico.org/") || key.starts_with("cni.projectcalico.org/podIP")
}

/// Whether a pod's address comes from somewhere other than Calico's pools.
pub(crate) fn bypasses_pools(annotations: &Labels) -> bool {
    [
        "cni.projectcalico.org/ipAddrsNoIpam",
        "v1.multus-cni.io/default-network",
    ]
    .iter()
    .any(|key| annotations.contains_key(*key))
}

/// Whether a Node has a tunnel of IPIP or WireGuard.
pub(crate) fn has_other_tunnel(annotations: &Labels) -> bool {
    TUNNEL_ANNOTATIONS
        .iter()
        .any(|key| !key.contains("VXLAN") && annotations.contains_key(*key))
}

pub(crate) fn owns_device(device: &str) -> bool {
    device.starts_with("cali")
        || ["vxlan.calico", "vxlan-v6.calico", "tunl0", "wireguard.cali"].contains(&device)
}

pub(crate) fn owns_route(route: &Route, pools: &[Pool<'_>]) -> bool {
    // 80 is Felix. BIRD also installs what outside routers announce, so its routes are Calico's only within a pool.
    let in_pool = || {
        pools
            .iter()
            .any(|pool| pool.range.contains(&route.destination))
    };
    owns_device(&route.device)
        || route.protocol == "80"
        || (route.protocol == "bird" && (route.is_blackhole || in_pool()))
}

/// Whether Calico or its port-mapping plugin writes the chain from the cluster's state.
pub(crate) fn owns_chain(chain: &str) -> bool {
    chain.starts_with("cali-") || chain.starts_with("CNI-")
}

pub(crate) struct Pool<'s> {
    pub object: &'s Object,
    pub range: IpNet,
    value: Value,
}

/// The pools that pods can get addresses from.
pub(crate) fn pools(snapshot: &Snapshot) -> Result<Vec<Pool<'_>>> {
    let read = |object| {
        let value: Value = Object::read(object)?;
        let range = cidr::parse_with_host_bits(value["spec"]["cidr"].as_str().unwrap_or_default());
        Ok(Pool {
            object,
            range: range
                .map_err(|error| object.fault(&format!("spec.cidr: {error}")))?
                .trunc(),
            value,
        })
    };
    snapshot.all(POOL).map(read).collect()
}

impl Pool<'_> {
    pub(crate) fn name(&self) -> &str {
        &self.object.id.name
    }

    /// Whether the agent made it from [`pool_variable`].
    pub(crate) fn is_default(&self) -> bool {
        ["default-ipv4-ippool", "default-ipv6-ippool"].contains(&self.name())
    }

    pub(crate) fn is_for_load_balancers(&self) -> bool {
        self.value["spec"]["allowedUses"] == json!(["LoadBalancer"])
    }

    /// `spec.disabled` as it is written.
    pub(crate) fn disabled(&self) -> Option<bool> {
        self.value["spec"]["disabled"].as_bool()
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.disabled() != Some(true)
    }

    /// The settings with which someone has taken it out of use short of disabling it, each with its default.
    pub(crate) fn brakes(&self) -> impl Iterator<Item = (&'static str, &str, &'static str)> {
        let brakes = [
            ("nodeSelector", "!all()", "all()"),
            ("assignmentMode", "Manual", "Automatic"),
        ];
        brakes.into_iter().filter_map(|(key, stop, default)| {
            let value = self.value["spec"][key]
                .as_str()
                .filter(|value| value.replace(' ', "") == stop)?;
            Some((key, value, default))
        })
    }

    /// Whether a pod that asks for no pool in particular can get an address from it.
    pub(crate) fn is_in_use(&self) -> bool {
        self.is_enabled() && self.brakes().next().is_none()
    }

    pub(crate) fn uses_ipip(&self) -> bool {
        self.settings().contains_key("ipipMode")
    }

    pub(crate) fn uses_vxlan(&self) -> bool {
        self.settings().contains_key("vxlanMode")
    }

    /// The prefix length of the blocks that it hands to nodes.
    pub(crate) fn block_size(&self) -> u8 {
        self.value["spec"]["blockSize"]
            .as_u64()
            .and_then(|size| u8::try_from(size).ok())
            .filter(|size| (1..=self.range.max_prefix_len()).contains(size))
            .unwrap_or(self.default_block_size())
    }

    fn default_block_size(&self) -> u8 {
        self.range.max_prefix_len() - 6
    }

    pub(crate) fn replaces(&self, other: &Pool<'_>) -> bool {
        self.value["metadata"]["annotations"][REPLACES]
            .as_str()
            .is_some_and(|names| names.split(',').any(|name| name == other.name()))
    }

    /// Its settings, without its brakes and those that are at their default.
    fn settings(&self) -> Map<String, Value> {
        let defaults = json!({
            "blockSize": self.default_block_size(), "ipipMode": "Never", "vxlanMode": "Never", "nodeSelector": "all()",
            "allowedUses": ["Workload", "Tunnel"], "assignmentMode": "Automatic",
        });
        let unset = [Value::Null, false.into(), "".into(), 0.into()];
        let mut spec = self.value["spec"].as_object().cloned().unwrap_or_default();
        spec.retain(|key, value| {
            !["cidr", "disabled"].contains(&key.as_str())
                && !unset.contains(value)
                && defaults[key] != *value
        });
        self.brakes()
            .for_each(|(key, ..)| _ = spec.shift_remove(key));
        spec
    }

    /// The names of the settings in which two pools differ.
    pub(crate) fn differences(&self, other: &Pool<'_>) -> BTreeSet<String> {
        let (own, other) = (self.settings(), other.settings());
        own.keys()
            .chain(other.keys())
            .filter(|key| own.get(*key) != other.get(*key))
            .cloned()
            .collect()
    }

    /// A pool like this one for another range, to take the place of `replaced`.
    pub(crate) fn successor(&self, name: &str, range: IpNet, replaced: &[&str]) -> Value {
        let mut manifest = self.manifest(name, false);
        manifest["spec"]["cidr"] = range.to_string().into();
        self.brakes()
            .for_each(|(key, _, default)| manifest["spec"][key] = default.into());
        manifest["metadata"]["annotations"] = json!({ REPLACES: replaced.join(",") });
        let own_metadata = self.value["metadata"]["annotations"][OWN_METADATA]
            .as_str()
            .and_then(|text| text.parse::<Value>().ok());
        if let Some(labels) = own_metadata
            .as_ref()
            .and_then(|metadata| metadata.get("labels"))
        {
            manifest["metadata"]["annotations"][OWN_METADATA] =
                json!({"labels": labels}).to_string().into();
        }
        manifest.sort_all_objects();
        manifest
    }

    /// The field, and its value before and after, that records which pools this one replaces.
    pub(crate) fn marking(&self, replaced: &[&str]) -> (FieldPath, Option<Value>, Value) {
        let (annotations, names) = (FieldPath::of("metadata.annotations"), replaced.join(","));
        match annotations.get(&self.value).and_then(Value::as_object) {
            Some(present) => (
                annotations.keys(REPLACES),
                present.get(REPLACES).cloned(),
                names.into(),
            ),
            None => (annotations, None, json!({ REPLACES: names })),
        }
    }

    /// This pool as it is just before it is deleted.
    pub(crate) fn retired(&self) -> Value {
        let mut manifest = self.manifest(self.name(), true);
        if let Some(annotations) = self.value["metadata"].get("annotations") {
            manifest["metadata"]["annotations"] = annotations.clone();
        }
        manifest.sort_all_objects();
        manifest
    }

    fn manifest(&self, name: &str, disabled: bool) -> Value {
        let mut spec = self.value["spec"].as_object().cloned().unwrap_or_default();
        spec.shift_remove("disabled");
        spec.extend(disabled.then(|| ("disabled".to_owned(), true.into())));
        let mut manifest =
            json!({"apiVersion": API, "kind": POOL.name, "metadata": {"name": name}, "spec": spec});
        if let Some(labels) = self.value["metadata"].get("labels") {
            manifest["metadata"]["labels"] = labels.clone();
        }
        manifest
    }
}
