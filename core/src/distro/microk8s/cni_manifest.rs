//! Turns IPv6 on in a node's copy of Calico's manifest.

use ipnet::IpNet;

use super::files::{CNI_MANIFEST, WHY_CNI_MANIFEST};
use crate::action::EditObjectInFile;
use crate::cni::calico::Ipv6Pool;
use crate::error::Result;
use crate::manifest::{self, Selector};
use crate::plan::{Draft, RollbackStep, Step};

pub(super) fn add_ipv6(node: &str, range: IpNet, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let pool = Ipv6Pool::of(draft.state(), range)?;
    let mut undo = Vec::new();
    for (name, id) in Ipv6Pool::objects_to_edit() {
        let document = Selector {
            kind: id.kind,
            name: id.name,
        };
        let read = |text: &str| manifest::read_object(text, &document);
        let object = draft.state().read_node_file(node, CNI_MANIFEST, read)?;
        let edits = object.flatten().map(|object| pool.edits_of(&object));
        if let Some(edits) = edits.filter(|edits| !edits.is_empty()) {
            let action = EditObjectInFile {
                node: node.into(),
                path: CNI_MANIFEST.into(),
                document,
                edits,
            };
            let step = Step::new(&format!("edit-{name}-manifest"), WHY_CNI_MANIFEST, action);
            undo.push(draft.add_edit(step)?);
        }
    }
    Ok(undo)
}
