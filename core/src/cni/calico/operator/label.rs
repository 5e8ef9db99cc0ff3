//! The Node label that decides which of two pools a node uses while the pods move.

use ipnet::IpNet;

use crate::action::{SetField, Target};
use crate::manifest::FieldPath;
use crate::snapshot::views::NODE;

const KEY_START: &str = "kuberefit/ipv";
const EVERY_NODE: &str = "all()";

pub(in crate::cni::calico) struct PoolLabel {
    pub key: &'static str,
    pub value: String,
}

impl PoolLabel {
    /// The label of the nodes that have moved to this range.
    pub(super) fn for_range(range: IpNet) -> Self {
        Self {
            key: match range {
                IpNet::V4(_) => "kuberefit/ipv4-pool",
                IpNet::V6(_) => "kuberefit/ipv6-pool",
            },
            value: range.to_string().replace(['.', ':', '/'], "-"),
        }
    }

    /// A pool's node selector, narrowed to the nodes that have the label.
    pub(super) fn select_moved(&self, selector: &str) -> String {
        self.with_condition(selector, "==")
    }

    pub(super) fn select_unmoved(&self, selector: &str) -> String {
        self.with_condition(selector, "!=")
    }

    fn with_condition(&self, selector: &str, operator: &str) -> String {
        let condition = format!("{} {operator} '{}'", self.key, self.value);
        match Self::without_condition(selector).as_str() {
            "" | EVERY_NODE => condition,
            own => format!("({own}) && {condition}"),
        }
    }

    /// A pool's node selector as it was before a plan narrowed it.
    pub(in crate::cni::calico) fn without_condition(selector: &str) -> String {
        if selector.starts_with(KEY_START) {
            return EVERY_NODE.into();
        }
        let narrowed = selector.rsplit_once(&format!(") && {KEY_START}"));
        let own = narrowed.and_then(|(start, _)| start.strip_prefix('('));
        own.unwrap_or(selector).into()
    }

    /// The action that changes the label on a Node. `None` means that the Node has no such label.
    pub(super) fn set_on(&self, node: &str, before: Option<&str>, after: Option<&str>) -> SetField {
        SetField {
            // The same plan may recreate the Node.
            target: Target::named(NODE.named("", node)),
            field: FieldPath::of("metadata.labels").key(self.key),
            before: before.map(Into::into),
            after: after.map(Into::into),
            default: None,
        }
    }
}
