//! Reads one of Calico's IPPools, and builds the manifests with which a move replaces or restores
//! it.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::kinds::POOL;
use super::operator::PoolLabel;
use crate::action::{SetField, Target};
use crate::cidr;
use crate::error::Result;
use crate::finding::Place;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Snapshot};

/// On the new pool: the names of the pools that it replaces, so that a later plan recognises them.
const REPLACES_ANNOTATION: &str = "kuberefit/replaces";
/// In this annotation Calico stores, as JSON, the labels and annotations that were set through
/// Calico's API.
pub(super) const METADATA_ANNOTATION: &str = "projectcalico.org/metadata";

/// A setting that keeps an enabled pool from giving out addresses, such as `nodeSelector: !all()`.
pub(super) struct Restriction<'p> {
    pub key: &'static str,
    pub value: &'p str,
    pub default: &'static str,
}

pub(super) struct Pool<'s> {
    pub object: &'s Object,
    pub range: IpNet,
    value: Value,
}

impl<'s> Pool<'s> {
    pub(super) fn all(snapshot: &'s Snapshot) -> Result<Vec<Self>> {
        let mut pools = Vec::new();
        for object in snapshot.all(POOL) {
            let value: Value = object.read()?;
            let range =
                cidr::parse_with_host_bits(value["spec"]["cidr"].as_str().unwrap_or_default())
                    .map_err(|error| object.unreadable_error(&format!("spec.cidr: {error}")))?;
            pools.push(Self {
                object,
                range: range.trunc(),
                value,
            });
        }
        Ok(pools)
    }

    pub(super) fn name(&self) -> &str {
        &self.object.id.name
    }

    pub(super) fn place(&self) -> Place {
        Place::object(&self.object.id)
    }

    /// Whether Calico's operator keeps it equal to an entry of the Installation.
    pub(super) fn is_owned_by_operator(&self) -> bool {
        let is_owner_in = |metadata: &Value| {
            metadata["labels"]["app.kubernetes.io/managed-by"] == "tigera-operator"
        };
        is_owner_in(&self.value["metadata"])
            || self
                .calico_metadata()
                .is_some_and(|metadata| is_owner_in(&metadata))
    }

    fn calico_metadata(&self) -> Option<Value> {
        let text = self.value["metadata"]["annotations"][METADATA_ANNOTATION].as_str()?;
        text.parse().ok()
    }

    /// Whether calico-node created it from the range in its DaemonSet.
    pub(super) fn is_default(&self) -> bool {
        ["default-ipv4-ippool", "default-ipv6-ippool"].contains(&self.name())
    }

    pub(super) fn is_for_load_balancers(&self) -> bool {
        self.value["spec"]["allowedUses"] == json!(["LoadBalancer"])
    }

    /// `spec.disabled`, as it is written.
    pub(super) fn disabled_field(&self) -> Option<bool> {
        self.value["spec"]["disabled"].as_bool()
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.disabled_field() != Some(true)
    }

    /// The settings with which someone has taken the pool out of use, short of disabling it.
    pub(super) fn restrictions(&self) -> Vec<Restriction<'_>> {
        let mut restrictions = Vec::new();
        for (key, restricting, default) in [
            ("nodeSelector", "!all()", "all()"),
            ("assignmentMode", "Manual", "Automatic"),
        ] {
            if let Some(value) = self.value["spec"][key].as_str()
                && value.replace(' ', "") == restricting
            {
                restrictions.push(Restriction {
                    key,
                    value,
                    default,
                });
            }
        }
        restrictions
    }

    /// Whether a pod that asks for no pool in particular can get an address from it.
    pub(super) fn gives_out_addresses(&self) -> bool {
        self.is_enabled() && self.restrictions().is_empty()
    }

    pub(super) fn uses_ipip(&self) -> bool {
        self.non_default_settings().contains_key("ipipMode")
    }

    pub(super) fn uses_vxlan(&self) -> bool {
        self.non_default_settings().contains_key("vxlanMode")
    }

    /// The prefix length of the blocks that it hands to nodes.
    pub(super) fn block_size(&self) -> u8 {
        let written = self.value["spec"]["blockSize"]
            .as_u64()
            .and_then(|size| u8::try_from(size).ok());
        written
            .filter(|size| (1..=self.range.max_prefix_len()).contains(size))
            .unwrap_or(self.default_block_size())
    }

    /// Calico's default is a block of 64 addresses: /26 for IPv4, and /122 for IPv6.
    fn default_block_size(&self) -> u8 {
        self.range.max_prefix_len() - 6
    }

    /// Whether a plan has recorded on this pool that it replaces another.
    pub(super) fn replaces(&self, other: &Pool<'_>) -> bool {
        let names = self.value["metadata"]["annotations"][REPLACES_ANNOTATION].as_str();
        names.is_some_and(|names| names.split(',').any(|name| name == other.name()))
    }

    /// Its settings, without its range, its restrictions and whatever is at its default.
    fn non_default_settings(&self) -> Map<String, Value> {
        let defaults = json!({
            "blockSize": self.default_block_size(),
            "ipipMode": "Never",
            "vxlanMode": "Never",
            "nodeSelector": "all()",
            "allowedUses": ["Workload", "Tunnel"],
            "assignmentMode": "Automatic",
        });
        let unset = [Value::Null, false.into(), "".into(), 0.into()];
        let mut spec = self.spec();
        if let Some(Value::String(selector)) = spec.get_mut("nodeSelector") {
            *selector = PoolLabel::without_condition(selector);
        }
        spec.retain(|key, value| {
            !["cidr", "disabled"].contains(&key.as_str())
                && !unset.contains(value)
                && defaults[key] != *value
        });
        for restriction in self.restrictions() {
            spec.shift_remove(restriction.key);
        }
        spec
    }

    pub(super) fn spec(&self) -> Map<String, Value> {
        self.value["spec"].as_object().cloned().unwrap_or_default()
    }

    /// The names of the settings in which two pools differ.
    pub(super) fn differences(&self, other: &Pool<'_>) -> BTreeSet<String> {
        let own_settings = self.non_default_settings();
        let other_settings = other.non_default_settings();
        own_settings
            .keys()
            .chain(other_settings.keys())
            .filter(|key| own_settings.get(*key) != other_settings.get(*key))
            .cloned()
            .collect()
    }

    /// The manifest of a new pool that has this pool's settings, but another name and range. Its
    /// annotation records that it replaces the pools in `replaced`.
    pub(super) fn successor(&self, name: &str, range: IpNet, replaced: &[&str]) -> Value {
        let mut manifest = self.enabled_manifest(name);
        manifest["spec"]["cidr"] = range.to_string().into();
        for restriction in self.restrictions() {
            manifest["spec"][restriction.key] = restriction.default.into();
        }
        manifest["metadata"]["annotations"] = json!({ REPLACES_ANNOTATION: replaced.join(",") });
        let calico_metadata = self.calico_metadata();
        if let Some(labels) = calico_metadata
            .as_ref()
            .and_then(|metadata| metadata.get("labels"))
        {
            manifest["metadata"]["annotations"][METADATA_ANNOTATION] =
                json!({"labels": labels}).to_string().into();
        }
        manifest.sort_all_objects();
        manifest
    }

    /// The action that records on this pool which others it replaces.
    pub(super) fn record_replaced(&self, replaced: &[&str]) -> SetField {
        let target = Target::of(self.object);
        let annotations = FieldPath::of("metadata.annotations");
        let names = replaced.join(",");
        match annotations.get(&self.value).and_then(Value::as_object) {
            Some(present) => SetField {
                target,
                before: present.get(REPLACES_ANNOTATION).cloned(),
                field: annotations.key(REPLACES_ANNOTATION),
                after: Some(names.into()),
                default: None,
            },
            None => SetField {
                target,
                field: annotations,
                before: None,
                after: Some(json!({ REPLACES_ANNOTATION: names })),
                default: None,
            },
        }
    }

    /// The manifest of this pool with `disabled: true`, as the pool is just before its deletion.
    pub(super) fn disabled_manifest(&self) -> Value {
        let mut manifest = self.manifest();
        manifest["spec"]["disabled"] = true.into();
        manifest.sort_all_objects();
        manifest
    }

    /// The manifest with which this pool can be created again.
    pub(super) fn manifest(&self) -> Value {
        let mut manifest = self.enabled_manifest(self.name());
        manifest["spec"] = self.spec().into();
        if let Some(annotations) = self.value["metadata"].get("annotations") {
            manifest["metadata"]["annotations"] = annotations.clone();
        }
        manifest.sort_all_objects();
        manifest
    }

    fn enabled_manifest(&self, name: &str) -> Value {
        let mut spec = self.spec();
        spec.shift_remove("disabled");
        let mut manifest = json!({
            "apiVersion": POOL.api_version,
            "kind": POOL.name,
            "metadata": {"name": name},
            "spec": spec,
        });
        if let Some(labels) = self.value["metadata"].get("labels") {
            manifest["metadata"]["labels"] = labels.clone();
        }
        manifest
    }
}
