//! The steps that put a new pool beside the old one, and that later remove the old one.
//!
//! Where the operator manages the pools, they edit the Installation and wait for the operator.
//! Otherwise they edit the pools themselves.

use serde_json::{Value, json};

use super::installation::{Installation, range_of};
use super::label::PoolLabel;
use super::survey::Family;
use crate::action::wait::{FieldsChanged, ObjectGone, Wait};
use crate::action::{Create, Delete, Effect, SetField, Target};
use crate::cidr;
use crate::cni::NetworkSettings;
use crate::cni::calico::kinds::POOL;
use crate::cni::calico::pool::{METADATA_ANNOTATION, Pool};
use crate::cni::calico::steps::{new_pool_target, release_blocks};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step, triggers_of};
use crate::ranges::{RangeMove, family_suffix};
use crate::snapshot::{ObjectRef, Snapshot};

const SELECTOR: &str = "nodeSelector";
const OPERATOR_TIMEOUT_MINUTES: u64 = 10;
const OPERATOR_ADVICE: &str =
    "`kubectl describe tigerastatus ippools` says what holds the operator up";

/// The pools of one family at some point of the move. A pool that does not exist then is `None`.
struct Pools {
    old: Option<Value>,
    new: Option<Value>,
}

impl Pools {
    fn in_state(family: &Family<'_>, state: &Snapshot) -> Result<Self> {
        let pools = Pool::all(state)?;
        let manifest_of = |range| {
            pools
                .iter()
                .find(|pool| pool.range == range)
                .map(Pool::manifest)
        };
        Ok(Self {
            old: family.old_pool().and_then(|pool| manifest_of(pool.range)),
            new: manifest_of(family.new_range()),
        })
    }
}

fn id_of(manifest: &Value) -> ObjectRef {
    POOL.named(
        "",
        manifest["metadata"]["name"].as_str().unwrap_or_default(),
    )
}

/// The node selector of a pool's spec, or of an entry.
fn selector_in(settings: &Value) -> &str {
    settings[SELECTOR].as_str().unwrap_or("all()")
}

fn with_selector(mut manifest: Value, change: impl Fn(&str) -> String) -> Value {
    let selector = change(selector_in(&manifest["spec"]));
    if selector != selector_in(&manifest["spec"]) {
        manifest["spec"][SELECTOR] = selector.into();
    }
    manifest
}

/// Makes sure that the new pool exists, and that each node's label chooses between the two pools.
pub(super) fn open_new_pool(family: &Family<'_>, draft: &mut Draft) -> Result<NetworkSettings> {
    let Some(old_pool) = family.old_pool() else {
        return Ok(NetworkSettings::default());
    };
    let before = Pools::in_state(family, draft.state())?;
    let name = new_pool_target(&family.pools).object.name;
    let mut new = match &before.new {
        Some(manifest) => manifest.clone(),
        None => old_pool.successor(&name, family.new_range(), &[old_pool.name()]),
    };
    let mut old = old_pool.manifest();
    if family.switches_by_label() {
        old = with_selector(old, |selector| family.label.select_unmoved(selector));
        new = with_selector(new, |selector| family.label.select_moved(selector));
    }
    let after = Pools {
        old: Some(old),
        new: Some(new),
    };
    let why = "Each node keeps the old pool until it gets the label that selects the new one.";
    let mut undo = change_pools(family, "open", why, &before, &after, draft)?;
    let mut step_ids = triggers_of(&undo);
    step_ids.dedup();
    if before.new.is_none() {
        let back = RangeMove {
            old: vec![family.new_range()],
            new: old_pool.range,
        };
        let release = release_steps(&back).map(|step| step.for_rollback().triggered_by(&step_ids));
        undo.splice(..0, release);
    }
    describe(family, old_pool, &name, draft);
    Ok(NetworkSettings {
        step_ids,
        undo_after_nodes_return: undo,
        ..NetworkSettings::default()
    })
}

/// Removes the old pool, and gives the new one to every node. Returns the rollback.
pub(super) fn retire_old_pool(family: &Family<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    if family.old_pool().is_some() {
        draft.add_steps(release_steps(&family.ranges()))?;
    }
    let before = Pools::in_state(family, draft.state())?;
    let after = Pools {
        old: None,
        new: before
            .new
            .clone()
            .map(|new| with_selector(new, PoolLabel::without_condition)),
    };
    let why = "The old pool is empty now, and a node that joins later must use the new one.";
    let mut undo = change_pools(family, "retire", why, &before, &after, draft)?;
    if !family.installation.has_pool_controller() {
        undo.splice(..0, set_first_pool_range(family, draft)?);
    }
    Ok(undo)
}

fn release_steps(ranges: &RangeMove) -> impl Iterator<Item = Step> {
    release_blocks(ranges).into_iter().map(|mut step| {
        step.id += family_suffix(ranges.new);
        step
    })
}

/// Before operator 1.34, an entry only says which pool calico-node creates if there is none. A later
/// operator would create the old pool again from it.
fn set_first_pool_range(family: &Family<'_>, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let new = family.new_range();
    let installation = Installation::read(draft.state())?;
    let mut entries = installation.entries();
    for entry in &mut entries {
        if range_of(entry).is_some_and(|range| cidr::same_family(range, new) && range != new) {
            entry["cidr"] = new.to_string().into();
        }
    }
    let name = format!("edit-installation{}", family_suffix(new));
    let why = "This operator leaves the pools alone, but after an upgrade it would create the old pool \
        again. It restarts calico-node for this edit.";
    draft.add_edit_if_any(&name, why, installation.set_entries(entries))
}

/// Adds the steps that turn the pools from `before` into `after`, and returns their rollback.
fn change_pools(
    family: &Family<'_>,
    name: &str,
    reason: &str,
    before: &Pools,
    after: &Pools,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let name = format!("{name}{}", family_suffix(family.new_range()));
    // The new pool comes first, so that no node is ever without one.
    let changes = [
        ("new", &before.new, &after.new),
        ("old", &before.old, &after.old),
    ];
    let changes = changes
        .into_iter()
        .filter(|(_, before, after)| before != after);
    let mut undo = Vec::new();
    if !family.is_managed() {
        for (which, before, after) in changes {
            let id = format!("{name}-{which}-pool");
            let undo_edit = edit_pool(&id, reason, after, before).for_rollback();
            undo.insert(0, undo_edit.triggered_by([&id]));
            draft.add_step(edit_pool(&id, reason, before, after))?;
        }
        return Ok(undo);
    }

    let installation = Installation::read(draft.state())?;
    let action = installation.set_entries(entries_for(family, &installation, after));
    undo.extend(draft.add_edit_if_any(&format!("{name}-pools"), reason, action)?);
    let triggers = triggers_of(&undo);
    for (which, before, after) in changes {
        let id = format!("{name}-await-{which}-pool");
        draft.add_step(await_pool(&id, before, after))?;
        undo.push(
            await_pool(&id, after, before)
                .for_rollback()
                .triggered_by(&triggers),
        );
    }
    Ok(undo)
}

/// The Installation's entries, with those of this family changed to match the pools.
fn entries_for(family: &Family<'_>, installation: &Installation, pools: &Pools) -> Vec<Value> {
    let mut entries = installation.entries();
    let new = family.new_range();
    let old = family.old_pool().map(|pool| pool.range);
    let is_old = |entry: &Value| old.is_some() && range_of(entry) == old;
    // A new entry inherits nothing, and its default encapsulation is IPIP. So it copies the old one.
    if !installation.lists(new)
        && let Some(manifest) = &pools.new
        && let Some(position) = entries.iter().position(is_old)
    {
        let mut entry = entries[position].clone();
        entry["name"] = manifest["metadata"]["name"].clone();
        entry["cidr"] = new.to_string().into();
        for (key, default) in [
            ("disableNewAllocations", json!(false)),
            ("assignmentMode", json!("Automatic")),
        ] {
            if let Some(value) = entry.get_mut(key) {
                *value = default;
            }
        }
        entries.insert(position + 1, entry);
    }
    entries.retain(|entry| pools.old.is_some() || !is_old(entry));
    for entry in &mut entries {
        let manifest = if is_old(entry) {
            &pools.old
        } else if range_of(entry) == Some(new) {
            &pools.new
        } else {
            continue;
        };
        if let Some(selector) = manifest
            .as_ref()
            .map(|manifest| selector_in(&manifest["spec"]))
            && selector != selector_in(entry)
        {
            entry[SELECTOR] = selector.into();
        }
    }
    entries
}

/// The step that creates a pool, deletes it, or changes its node selector.
fn edit_pool(id: &str, reason: &str, before: &Option<Value>, after: &Option<Value>) -> Step {
    match (before, after) {
        (Some(before), Some(after)) => {
            let set = SetField {
                target: Target::named(id_of(before)),
                field: FieldPath::of("spec").key(SELECTOR),
                before: before["spec"].get(SELECTOR).cloned(),
                after: after["spec"].get(SELECTOR).cloned(),
                default: Some(Box::new("all()".into())),
            };
            Step::new(id, reason, set)
        }
        (_, Some(manifest)) => Step::new(id, reason, Create::new(manifest.clone())),
        (manifest, None) => {
            let target = Target::named(id_of(manifest.as_ref().unwrap_or(&Value::Null)));
            Step::new(id, reason, Delete { target })
        }
    }
}

/// The step that waits until the operator has done what [`edit_pool`] would do.
fn await_pool(id: &str, before: &Option<Value>, after: &Option<Value>) -> Step {
    let why = "The operator makes the pools follow the Installation.";
    let Some(manifest) = after else {
        let object = id_of(before.as_ref().unwrap_or(&Value::Null));
        let wait = Wait::new(ObjectGone { object }, OPERATOR_TIMEOUT_MINUTES);
        return Step::new(id, why, wait.with_advice(OPERATOR_ADVICE));
    };
    let selector_of =
        |manifest: &Value| json!({"spec": {SELECTOR: selector_in(&manifest["spec"])}});
    let former = before.as_ref().map_or(json!({"spec": {}}), selector_of);
    let changed = FieldsChanged {
        object: id_of(manifest),
        edits: FieldEdits::between(&former, &selector_of(manifest)),
    };
    let wait = Wait::new(changed, OPERATOR_TIMEOUT_MINUTES).with_advice(OPERATOR_ADVICE);
    let creation = before.is_none().then(|| Effect::WriteObject {
        manifest: as_the_operator_creates_it(manifest),
    });
    Step::new(id, why, wait).with_effects(creation)
}

/// A pool with only the operator's label. Anyone else's annotations are lost, and may hold a secret.
fn as_the_operator_creates_it(pool: &Value) -> Value {
    let mut created = pool.clone();
    let calico_metadata = json!({"labels": {"app.kubernetes.io/managed-by": "tigera-operator"}});
    created["metadata"] = json!({
        "name": pool["metadata"]["name"],
        "annotations": {METADATA_ANNOTATION: calico_metadata.to_string()},
    });
    created
}

fn describe(family: &Family<'_>, old_pool: &Pool<'_>, new_name: &str, draft: &mut Draft) {
    let how = if family.is_managed() {
        "through the Installation"
    } else {
        "directly, since the operator does not manage it"
    };
    let summary = draft.summary();
    summary.changes.push(format!(
        "The IPPool {new_name} replaces {}, {how}. Meanwhile the Node label {} chooses between them.",
        old_pool.name(),
        family.label.key
    ));
    summary.undone_by.push(
        "Applying the Installation again with its old ipPools, as a Helm upgrade may. The operator \
         would then delete the new pool under its pods."
            .into(),
    );
}
