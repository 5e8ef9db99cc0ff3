//! A chart's values, in layers. Mappings merge, lists replace, and the last layer wins.

use serde_json::{Value, json};

use super::source::{Form, Source};
use super::{Case, Custody, upstream};
use crate::error::Result;
use crate::manifest::{self, FieldPath};
use crate::plan::{Action, Code, FieldEdits, Finding, Place, Step, Target};
use crate::snapshot::{Object, ObjectRef};

pub(super) enum Layer {
    Open(Slot),
    /// One that the snapshot cannot show, such as a Secret's.
    Hidden(ObjectRef),
    /// One value that is set over all others, by this object.
    Forced(FieldPath, ObjectRef),
}

/// A field of an object that holds values. The object need not exist yet.
pub(super) struct Slot {
    pub id: ObjectRef,
    field: FieldPath,
    is_text: bool,
    values: Value,
    /// Whether a plan may write there. Even so, it does not if something would revert that.
    pub is_ours: bool,
}

impl Layer {
    /// YAML in a string or, if not `is_text`, a mapping.
    pub(super) fn at(
        case: &Case<'_>,
        id: ObjectRef,
        field: FieldPath,
        is_text: bool,
        is_ours: bool,
    ) -> Result<Self> {
        let mut values = None;
        if let Some(object) = case.snapshot.get(&id) {
            values = match field.get(&object.read()?) {
                Some(Value::String(text)) => {
                    manifest::read_mapping(text).map_err(|error| object.about(&error))?
                }
                other => other.filter(|value| value.is_object()).cloned(),
            };
        }
        Ok(Self::Open(Slot {
            id,
            field,
            is_text,
            values: values.unwrap_or_else(|| json!({})),
            is_ours,
        }))
    }

    /// From a path as Helm's `--set` takes it.
    pub(super) fn forced(path: &str, by: ObjectRef) -> Self {
        let escaped = path
            .split('[')
            .next()
            .unwrap_or_default()
            .replace("\\.", "\0");
        Self::Forced(
            escaped.split('.').fold(FieldPath::default(), |path, key| {
                path.key(&key.replace('\0', "."))
            }),
            by,
        )
    }

    pub(super) fn slot(&self) -> Option<&Slot> {
        if let Self::Open(slot) = self {
            Some(slot)
        } else {
            None
        }
    }
}

/// A release that a controller keeps.
pub(super) struct Release {
    /// Such as "the HelmRelease shop/web".
    pub name: String,
    /// The name of its chart, if its own settings say.
    pub chart: Option<String>,
    /// From the lowest.
    pub layers: Vec<Layer>,
}

/// As Helm merges them, except that `null` stays, to drop the chart's default.
fn merge(lower: &mut Value, higher: &Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => {
            higher
                .iter()
                .for_each(|(key, value)| merge(lower.entry(key).or_insert(Value::Null), value));
        }
        (lower, _) => lower.clone_from(higher),
    }
}

/// A mapping in the place of a layer's `null` would let the lower layers' entries through again. This drops each anew.
fn keep_dropped(before: Option<&Value>, after: &mut Value, lower: &Value) {
    let (Some(after), Some(lower)) = (after.as_object_mut(), lower.as_object()) else {
        return;
    };
    let was_null = before.is_some_and(Value::is_null);
    for (key, below) in lower {
        match after.get_mut(key) {
            Some(own) => keep_dropped(
                if was_null {
                    before
                } else {
                    before.and_then(|own| own.get(key))
                },
                own,
                below,
            ),
            None if was_null => _ = after.insert(key.clone(), Value::Null),
            None => {}
        }
    }
}

impl Release {
    /// Writes the change into the layer that wins, and gives that layer's object. Otherwise, says why not.
    pub(super) fn write(
        &self,
        case: &mut Case<'_>,
    ) -> Result<Result<(Custody, Option<ObjectRef>), Source>> {
        let chart = match (case.chart(), self.chart.as_deref()) {
            // A subchart takes its values under a name that only its parent knows.
            (Some(own), Some(parent)) if own != parent => "",
            (own, parent) => own.or(parent).unwrap_or_default(),
        }
        .to_owned();
        let effective = self.effective();
        let path = (case.wish.values_path)(&chart, &effective);
        case.values = path
            .as_ref()
            .and_then(|path| path.get(&effective))
            .cloned()
            .unwrap_or_default();
        let refusal = |when: &str, place: String| {
            let when = format!("at a later upgrade, or sooner if it corrects drift: {when}");
            Source {
                name: self.name.clone(),
                when,
                place,
                form: Form::Values(path.clone()),
            }
        };
        let Some(path) = &path else {
            let place = "in its values, or give the intent a `valuesPath`: they go".to_owned();
            return Ok(Err(refusal(
                "where this chart takes the change is not known",
                place,
            )));
        };
        let Some(edits) = self.edits(case, path, &chart) else {
            return Ok(Err(refusal(
                "its values have these fields in a form of their own",
                "in its values".into(),
            )));
        };
        let doubt = self.unrendered(case, path, !edits.is_empty());
        let touches =
            |field: &FieldPath| edits.fields.iter().any(|edit| edit.field.overlaps(field));
        let mut hidden = Vec::new();
        for layer in self.layers.iter().rev().filter(|_| !edits.is_empty()) {
            let slot = match layer {
                Layer::Forced(field, by) if touches(field) => {
                    return Ok(Err(refusal(
                        &format!("{by} sets {field} over all other values"),
                        format!("in {by}"),
                    )));
                }
                Layer::Forced(..) => continue,
                Layer::Hidden(id) => {
                    hidden.push(Place::object(id));
                    continue;
                }
                Layer::Open(slot) => slot,
            };
            let object = case.snapshot.get(&slot.id);
            let source = object
                .map(|object| upstream(case, object))
                .transpose()?
                .flatten();
            let is_immutable = object
                .map(Object::read::<Value>)
                .transpose()?
                .is_some_and(|value| value["immutable"] == true);
            if slot.is_ours && source.is_none() && !is_immutable {
                let mut custody = self.write_to(case, slot, &edits, hidden)?;
                custody.findings.extend(doubt);
                return Ok(Ok((custody, Some(slot.id.clone()))));
            }
            let is_last = !self
                .layers
                .iter()
                .filter_map(Layer::slot)
                .take_while(|lower| !std::ptr::eq(*lower, slot))
                .any(|lower| lower.is_ours);
            if is_last
                || edits
                    .fields
                    .iter()
                    .any(|edit| edit.field.get(&slot.values).is_some())
            {
                let place = format!("in {} of {}", slot.field, slot.id);
                return Ok(Err(match source {
                    Some(source) => refusal(
                        &format!("its values come from {}", source.name),
                        format!("{place}, {}", source.place),
                    ),
                    None => refusal(
                        &format!(
                            "{} has the last word, and is not the plan's to edit",
                            slot.id
                        ),
                        place,
                    ),
                }));
            }
        }
        Ok(if edits.is_empty() {
            Ok((
                Custody {
                    findings: Vec::from_iter(doubt),
                    ..self.kept()
                },
                None,
            ))
        } else {
            Err(refusal(
                "it has no values to write to",
                "in its values".into(),
            ))
        })
    }

    fn effective(&self) -> Value {
        let mut effective = json!({});
        self.layers
            .iter()
            .filter_map(Layer::slot)
            .for_each(|slot| merge(&mut effective, &slot.values));
        effective
    }

    /// A risk if the object is not as its values already say, in the fields that the change is about.
    fn unrendered(&self, case: &Case<'_>, path: &FieldPath, has_edits: bool) -> Option<Finding> {
        let (mut said, patch) = (
            path.get(&self.effective()).cloned().unwrap_or_default(),
            case.as_patch(),
        );
        said.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| patch.get(key).is_some()));
        let strings = FieldEdits::between(&json!({}), &said)
            .fields
            .into_iter()
            .filter(|edit| edit.after.as_ref().is_some_and(Value::is_string));
        let is_behind = strings
            .into_iter()
            .any(|edit| edit.field.get(&case.part) != edit.after.as_ref());
        let message = format!(
            "{} is not as the values of {} say. The release lags or has failed, something that the plan cannot see wins over them, or the chart takes them elsewhere. So the outcome may differ from the plan's, or not last.",
            case.wish.object.id, self.name
        );
        let finding = Finding::new(
            Code::ValuesNotRendered,
            message,
            "Look at the release's status, its Secrets and any valuesPath.",
        );
        (is_behind || !(has_edits || case.wish.live.is_empty()))
            .then(|| finding.at([Place::object(&case.wish.object.id)]))
    }

    /// What must change in the values that the chart is given.
    fn edits(&self, case: &Case<'_>, path: &FieldPath, chart: &str) -> Option<FieldEdits> {
        let effective = self.effective();
        // A list that no layer shows is the chart's or a Secret's. What was rendered from it must do.
        let is_unsure = |list: &FieldPath| {
            let sets = |layer: &&Layer| {
                layer
                    .slot()
                    .is_some_and(|slot| path.join(list).get(&slot.values).is_some())
            };
            self.layers
                .iter()
                .rev()
                .take_while(|layer| !sets(layer))
                .any(|layer| matches!(layer, Layer::Hidden(_)))
        };
        let mut rendered = case.part.clone();
        // This chart adds that toleration to whichever it is given.
        if let Some(Value::Array(list)) = rendered
            .get_mut("tolerations")
            .filter(|_| chart == "rke2-coredns")
        {
            list.retain(|toleration| toleration["key"] != "CriticalAddonsOnly");
        }
        let part = case.changed(
            path.get(&effective).unwrap_or(&Value::Null),
            &rendered,
            is_unsure,
        )?;
        let mut wanted = effective.clone();
        path.force(&mut wanted, part)?;
        // What no layer shows is the chart's own default, or a Secret's.
        for field in case
            .removals()
            .iter()
            .map(|field| path.join(field))
            .filter(|field| field.get(&effective).is_none())
        {
            field.force(&mut wanted, Value::Null)?;
        }
        let mut edits = FieldEdits::between(&effective, &wanted);
        // A null has already dropped what it stands on.
        edits
            .fields
            .retain(|edit| edit.after.is_some() || edit.before != Some(Value::Null));
        Some(edits)
    }

    fn kept(&self) -> Custody {
        Custody {
            survives: vec![format!("Each reconcile and upgrade of {}.", self.name)],
            lost_to: vec!["A version of the chart that takes these values elsewhere.".into()],
            ..Custody::of(&self.name)
        }
    }

    fn write_to(
        &self,
        case: &Case<'_>,
        slot: &Slot,
        edits: &FieldEdits,
        hidden: Vec<Place>,
    ) -> Result<Custody> {
        let mut values = slot.values.clone();
        for edit in &edits.fields {
            let others = self
                .layers
                .iter()
                .filter_map(Layer::slot)
                .filter(|other| !std::ptr::eq(*other, slot));
            let is_inherited = others
                .into_iter()
                .any(|other| edit.field.get(&other.values).is_some());
            match edit.after.clone().or(is_inherited.then_some(Value::Null)) {
                Some(value) => _ = edit.field.force(&mut values, value),
                None => edit.field.remove(&mut values, 0),
            }
        }
        let (mut lower, slots) = (json!({}), self.layers.iter().filter_map(Layer::slot));
        slots
            .take_while(|other| !std::ptr::eq(*other, slot))
            .for_each(|other| merge(&mut lower, &other.values));
        keep_dropped(Some(&slot.values), &mut values, &lower);
        let action = match case.snapshot.get(&slot.id) {
            Some(object) => {
                let (before, mut after): (Value, Value) = (object.read()?, object.read()?);
                let edits = if slot.is_text {
                    FieldEdits::inside(&before, &slot.field, &values)?
                } else {
                    slot.field.force(&mut after, values);
                    FieldEdits::between(&before, &after)
                };
                Action::SetFields {
                    target: Target::of(object),
                    edits,
                }
            }
            None => {
                let metadata = json!({"name": slot.id.name, "namespace": slot.id.namespace});
                let mut manifest = json!({"apiVersion": slot.id.api_version, "kind": slot.id.kind, "metadata": metadata});
                slot.field
                    .force(&mut manifest, manifest::to_yaml(&values)?.into());
                Action::Create { manifest }
            }
        };
        let mut custody = Custody {
            renders: true,
            ..self.kept()
        };
        custody.push(Step::new(
            "write-values",
            format!(
                "These values win, and {} is rendered from them.",
                case.wish.object.id
            ),
            action,
        ));
        custody.changes.push(format!(
            "The values in {}, which {} is rendered from.",
            slot.id, self.name
        ));
        let message = "These hold values that the snapshot cannot show, and that win over those which the plan writes.";
        let remedy = format!(
            "Check that they do not set {}.",
            crate::text::short_list(edits.fields.iter().map(|edit| &edit.field))
        );
        custody
            .findings
            .extend(Finding::new(Code::SecretValues, message, remedy).if_found_at(hidden));
        Ok(custody)
    }
}
