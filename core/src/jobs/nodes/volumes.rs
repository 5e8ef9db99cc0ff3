//! Carries local volumes to a node's new name.
//!
//! A PersistentVolume's node affinity cannot change. So it is deleted while `Retain` guards its data, and made again
//! with the same claim, which is Lost for a moment and then binds to it.

use serde_json::{Value, json};

use super::drain::selects_by_name;
use super::kubeadm::is_emptied;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Condition, Draft, FieldEdits, Finding, Place, Step, Target};
use crate::schedule;
use crate::snapshot::views::{CLAIM, Described, Labels, POD, VOLUME};
use crate::snapshot::{Object, Snapshot};

const POLICY: &str = "persistentVolumeReclaimPolicy";
/// On a volume that a plan has set to `Retain`, the policy that it had.
const FORMER_POLICY: &str = "kuberefit/reclaim-policy";

pub(super) struct Volume<'s> {
    object: &'s Object,
    value: Value,
}

/// `names` are the Node's name, and its hostname label. `sides` are its name and labels before and after.
pub(super) fn find<'s>(
    snapshot: &'s Snapshot,
    names: &[&str],
    sides: [(&str, &Labels); 2],
    draft: &mut Draft,
) -> Result<Vec<Volume<'s>>> {
    let (mut volumes, mut lost) = (Vec::new(), Vec::new());
    for object in snapshot.all(VOLUME) {
        let Some(nodes) = object
            .read::<schedule::Volume>()?
            .spec
            .node_affinity
            .required
        else {
            continue;
        };
        let [was_usable, is_usable] = sides.map(|(name, labels)| nodes.admit(name, labels));
        let value: Value = object.read()?;
        if !was_usable || is_passing(snapshot, &value)? {
            continue;
        }
        let (spec, place) = (&value["spec"], Place::object(&object.id));
        match spec["local"]["path"]
            .as_str()
            .or(spec["hostPath"]["path"].as_str())
        {
            Some(path) if is_emptied(path) => {
                lost.push(place.with(format!("a reset empties {path}")))
            }
            _ if is_usable => {}
            Some(_) if selects_by_name(&spec["nodeAffinity"], names) => {
                volumes.push(Volume { object, value })
            }
            _ => lost.push(place.with("its driver knows the node by name")),
        }
    }
    let places = volumes.iter().map(|Volume { object, value }| {
        let claim = ["namespace", "name"]
            .map(|key| value["spec"]["claimRef"][key].as_str().unwrap_or_default());
        Place::object(&object.id).with(if claim[1].is_empty() {
            "unclaimed".into()
        } else {
            format!("of the claim {}", claim.join("/"))
        })
    });
    let message = "These volumes are tied to the old name. Each is set to Retain, deleted, and made again for the new name with its data and claim.";
    draft.raise(
        Finding::new(Code::LocalVolumes, message, "Have a backup of their data.")
            .if_found_at(places),
    );
    let message = "These volumes cannot be carried to the new name.";
    draft.raise(
        Finding::new(
            Code::DataAtStake,
            message,
            "Move their data elsewhere and delete them, and plan again.",
        )
        .if_found_at(lost),
    );
    Ok(volumes)
}

/// Whether a volume is on its way out, or will be with its pod.
fn is_passing(snapshot: &Snapshot, volume: &Value) -> Result<bool> {
    let claim = ["namespace", "name"]
        .map(|key| volume["spec"]["claimRef"][key].as_str().unwrap_or_default());
    let claim = snapshot
        .get(&CLAIM.named(claim[0], claim[1]))
        .map(Object::view::<Described>)
        .transpose()?
        .unwrap_or_default()
        .metadata;
    let is_released = ["Released", "Failed"]
        .iter()
        .any(|phase| volume["status"]["phase"] == *phase);
    Ok(claim.deletion_timestamp.is_some()
        || claim.controller("").is_some_and(|owner| owner.is(POD))
        || (is_released && volume["spec"][POLICY] == "Delete"))
}

fn replace(value: &mut Value, names: &[&str], new: &str) {
    match value {
        Value::String(text) if names.contains(&text.as_str()) => *text = new.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, names, new)),
        _ => {}
    }
}

impl Volume<'_> {
    fn id(&self, verb: &str) -> String {
        format!("{verb}-volume-{}", self.object.id.name)
    }

    fn former_policy(&self) -> &str {
        let marked = self.value["metadata"]["annotations"][FORMER_POLICY].as_str();
        marked
            .or(self.value["spec"][POLICY].as_str())
            .unwrap_or("Retain")
    }

    /// Unless it already has that policy.
    pub(super) fn retain(&self) -> Option<Step> {
        let mut after = self.value.clone();
        let mark = Some(self.former_policy()).filter(|policy| *policy != "Retain");
        let mark = mark.map_or(
            json!({}),
            |policy| json!({"annotations": {FORMER_POLICY: policy}}),
        );
        json_patch::merge(
            &mut after,
            &json!({"metadata": mark, "spec": {POLICY: "Retain"}}),
        );
        let edits = FieldEdits::between(&self.value, &after);
        let why = "With another policy, the data could go with the object.";
        (!edits.is_empty()).then(|| {
            Step::new(
                &self.id("retain"),
                why,
                Action::SetFields {
                    target: Target::of(self.object),
                    edits,
                },
            )
        })
    }

    fn successor(&self, names: &[&str], new: &str) -> Value {
        let mut manifest = json!({"apiVersion": "v1", "kind": VOLUME.name, "metadata": {"name": self.object.id.name}, "spec": self.value["spec"]});
        for key in ["labels", "annotations"] {
            let mut entries = self.value["metadata"][key]
                .as_object()
                .cloned()
                .unwrap_or_default();
            entries.retain(|key, _| {
                ![
                    FORMER_POLICY,
                    "kubectl.kubernetes.io/last-applied-configuration",
                ]
                .contains(&&**key)
            });
            // Provisioners note the node here, to know where to clean up.
            entries
                .iter_mut()
                .filter(|(key, _)| key.ends_with("hostname") || key.ends_with("node"))
                .for_each(|(_, value)| replace(value, names, new));
            if !entries.is_empty() {
                manifest["metadata"][key] = entries.into();
            }
        }
        manifest["spec"][POLICY] = "Retain".into();
        FieldPath::of("spec.claimRef.resourceVersion").remove(&mut manifest, 0);
        let terms = manifest
            .pointer_mut("/spec/nodeAffinity/required/nodeSelectorTerms")
            .and_then(Value::as_array_mut);
        let lists = terms
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .flat_map(|term| term.values_mut());
        for expression in lists
            .filter_map(Value::as_array_mut)
            .flatten()
            .filter(|expression| selects_by_name(expression, names))
        {
            replace(&mut expression["values"], names, new);
        }
        manifest
    }

    pub(super) fn carry(&self, names: &[&str], new: &str, draft: &mut Draft) -> Result<()> {
        let id = &self.object.id;
        draft.push(Step::new(
            &self.id("delete"),
            "Its node affinity cannot change.",
            Action::DeleteVolume {
                target: Target::of(self.object),
            },
        ))?;
        let create = Action::Create {
            manifest: self.successor(names, new),
        };
        let created = draft.push(Step::new(
            &self.id("create"),
            "It has the same path and the same claim.",
            create,
        ))?;
        if self.value["status"]["phase"] == "Bound" {
            let claim =
                ["namespace", "name"].map(|key| self.value["spec"]["claimRef"][key].as_str());
            let claim = claim[0]
                .zip(claim[1])
                .map(|(namespace, name)| ("await-claim-of", CLAIM.named(namespace, name)));
            for (verb, object) in [("await", id.clone())].into_iter().chain(claim) {
                let edits = FieldEdits::between(
                    &json!({"status": {"phase": "Pending"}}),
                    &json!({"status": {"phase": "Bound"}}),
                );
                let why = "The policy goes back only once the two are bound again.";
                draft.push(Step::new(
                    &self.id(verb),
                    why,
                    Action::wait(Condition::Changed { object, edits }, 5),
                ))?;
            }
        }
        let edits = FieldEdits::between(
            &json!({"spec": {POLICY: "Retain"}}),
            &json!({"spec": {POLICY: self.former_policy()}}),
        );
        if !edits.is_empty() {
            let action = Action::SetFields {
                target: Target::created(id.clone(), &created),
                edits,
            };
            draft.push(Step::new(
                &self.id("restore"),
                "It gets the policy that it had.",
                action,
            ))?;
        }
        Ok(())
    }
}
