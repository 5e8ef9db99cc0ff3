//! Waits until a node's CiliumNode has its block of addresses from the expected pod range.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::error::Result;
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use crate::text::listed;

pub(crate) const CILIUM_NODE: Kind = Kind::new("cilium.io/v2", "CiliumNode");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CiliumNodeMoved {
    pub node: String,
    /// The block must be in one of these. They are of one address family.
    pub ranges: Vec<IpNet>,
}

impl CiliumNodeMoved {
    /// The blocks from which a CiliumNode's pods get their addresses.
    pub(crate) fn blocks_of(cilium_node: &Object) -> Result<Vec<IpNet>> {
        let value: Value = cilium_node.view()?;
        let blocks = value["spec"]["ipam"]["podCIDRs"].as_array().into_iter();
        let texts = blocks.flatten().filter_map(Value::as_str);
        Ok(texts.filter_map(|text| text.parse().ok()).collect())
    }

    fn id(&self) -> ObjectRef {
        CILIUM_NODE.named("", &self.node)
    }
}

impl ConditionKind for CiliumNodeMoved {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn describe(&self) -> Description {
        let ranges = Vec::from_iter(self.ranges.iter().map(IpNet::to_string)).join(" or ");
        Description::new(format!(
            "Wait until the node's CiliumNode has a block in {ranges}"
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["get"], ApiPath::all(CILIUM_NODE, ""))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &CiliumNodeMoved {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.id())]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let id = self.id();
        let Some(object) = observed.get(&id) else {
            return Ok(Decision::Wait(format!("{id} does not exist yet")));
        };
        let blocks = CiliumNodeMoved::blocks_of(object)?;
        let is_wanted = |block| self.ranges.iter().any(|range| range.contains(block));
        Ok(if blocks.iter().any(is_wanted) {
            Decision::Done
        } else if blocks.is_empty() {
            Decision::Wait(format!("{id} has no block yet"))
        } else {
            Decision::Wait(format!("{id} has {}", listed(blocks)))
        })
    }
}
