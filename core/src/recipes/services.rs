//! A Service as it must be sent to be made again.

use serde_json::{Value, json};

use crate::error::Result;
use crate::snapshot::Object;

/// It keeps its addresses and node ports. Finalizers are left to the controllers that put them there.
pub(super) fn copy(object: &Object) -> Result<Value> {
    let mut old: Value = object.read()?;
    let mut metadata = json!({"name": object.id.name, "namespace": object.id.namespace});
    for key in ["labels", "annotations", "ownerReferences"] {
        match old["metadata"][key].take() {
            Value::Null => {}
            Value::Object(map) if map.is_empty() => {}
            kept => metadata[key] = kept,
        }
    }
    let mut manifest = json!({"apiVersion": object.id.api_version, "kind": object.id.kind, "metadata": metadata});
    for key in ["spec", "subsets", "addressType", "endpoints", "ports"] {
        old.get_mut(key).filter(|kept| !kept.is_null()).into_iter().for_each(|kept| manifest[key] = kept.take());
    }
    Ok(manifest)
}
