//! Waits until a node's CiliumNode has its block of addresses from the expected pod range.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::cidr;
use crate::error::Result;
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};

pub(crate) const CILIUM_NODE: Kind = Kind::new("cilium.io/v2", "CiliumNode");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CiliumNodeMoved {
    pub node: String,
    pub range: IpNet,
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
        let range = self.range;
        Description::new(format!(
            "Wait until the node's CiliumNode has a block in {range}"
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
        let mut blocks = CiliumNodeMoved::blocks_of(object)?.into_iter();
        Ok(
            match blocks.find(|&block| cidr::same_family(block, self.range)) {
                Some(block) if self.range.contains(&block) => Decision::Done,
                Some(block) => Decision::Wait(format!("{id} has the block {block}")),
                None => Decision::Wait(format!("{id} has no block yet")),
            },
        )
    }
}
