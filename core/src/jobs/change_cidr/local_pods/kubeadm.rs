//! How kube-proxy knows local pods on kubeadm: two fields of its ConfigMap.

use serde_json::{Value, json};

use super::{MODE, Masquerading, PREFIX, WHY_PUT_BACK, WHY_SWITCH};
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::jobs::change_cidr::kube_proxy;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};
use crate::platform::kubeadm::Home;
use crate::snapshot::Snapshot;

const FIELDS: [&str; 2] = ["detectLocalMode", "detectLocal"];

pub(super) fn assess(snapshot: &Snapshot) -> Result<Masquerading> {
    if snapshot.get(&kube_proxy::daemon_set()).is_none() {
        return Ok(Masquerading::Unchanged);
    }
    let settings = Home::proxy().read(snapshot)?;
    if settings.is_null() {
        return Ok(Masquerading::Unavoidable(
            "its settings are not in the ConfigMap kube-system/kube-proxy".into(),
        ));
    }
    let goes_by_range = match settings["detectLocalMode"].as_str().unwrap_or_default() {
        "" | "ClusterCIDR" => settings["clusterCIDR"]
            .as_str()
            .is_some_and(|ranges| !ranges.is_empty()),
        "NodeCIDR" => true,
        _ => false,
    };
    if !goes_by_range {
        return Ok(Masquerading::Unchanged);
    }
    let present = FIELDS
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), settings.get(key)?.clone())));
    Ok(Masquerading::Avoidable(Value::Object(present.collect())))
}

pub(super) fn switch(draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let mut settings = Home::proxy().read(draft.state())?;
    json_patch::merge(
        &mut settings,
        &json!({"detectLocalMode": MODE, "detectLocal": {"interfaceNamePrefix": PREFIX}}),
    );
    let undo = edit("detect-by-interface", WHY_SWITCH, &settings, draft)?;
    // Nothing shows whether it has read the edit of an earlier plan.
    kube_proxy::restart("restart-kube-proxy-by-interface", undo, &[], draft)
}

pub(super) fn put_back(
    change: &ChangeCidr,
    former: &Value,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut settings = Home::proxy().read(draft.state())?;
    for key in FIELDS {
        FieldPath::of(key).set(&mut settings, former.get(key).cloned());
    }
    let undo = edit("detect-by-range", WHY_PUT_BACK, &settings, draft)?;
    let rewrites = kube_proxy::rewrites(draft.state(), &change.pods)?;
    kube_proxy::restart("restart-kube-proxy-by-range", undo, &rewrites, draft)
}

fn edit(
    name: &str,
    why: &str,
    settings: &Value,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let action = Home::proxy().edit_to(draft.state(), settings)?;
    action
        .map(|action| draft.edit(Step::new(name, why, action)))
        .transpose()
}
