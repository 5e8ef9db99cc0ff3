//! Takes each stage's annotations to the place where they last, and writes the steps and their rollback.

use serde_json::Value;

use super::key;
use crate::aws::PREFIX;
use crate::error::Result;
use crate::intent::SetLoadBalancerSubnets;
use crate::labels::{self, Labels};
use crate::manifest::FieldPath;
use crate::owner::{self, Custody, Wish};
use crate::plan::{
    Action, Code, Condition, Course, Draft, Effect, FieldEdits, Finding, Place, RollbackStep,
    Stage, Step, Target, readdress,
};
use crate::snapshot::views::Service;
use crate::snapshot::{Need, Object, ObjectRef, Snapshot};
use crate::text::listed;

/// Where the charts whose templates were read take a Service's annotations, given the values that they have.
fn known_path(chart: &str, name: &str, values: &Value) -> Option<FieldPath> {
    let service = FieldPath::of("service");
    let mut others = values["service"]["additionalServices"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys());
    let sets = |list: &str| {
        ["subnets", "security-groups"]
            .iter()
            .any(|own| values["service"][list].get(key(own)).is_some())
    };
    Some(match chart.trim_start_matches("rke2-") {
        "traefik" => match others.find(|other| name.ends_with(&format!("-{other}"))) {
            Some(other) => service
                .key("additionalServices")
                .key(other)
                .key("annotations"),
            None if name.ends_with("-udp") => service.key("annotationsUDP"),
            None if sets("annotationsTCP") => service.key("annotationsTCP"),
            None => service.key("annotations"),
        },
        "ingress-nginx" if name.ends_with("-internal") => {
            FieldPath::of("controller.service.internal.annotations")
        }
        "ingress-nginx" => FieldPath::of("controller.service.annotations"),
        "gateway" => service.key("annotations"),
        _ => return None,
    })
}

/// What the owner makes of these annotations, and what they change in the Service.
pub(super) fn custody(
    snapshot: &Snapshot,
    object: &Object,
    annotations: &Labels,
    intent: &SetLoadBalancerSubnets,
) -> Result<(Custody, FieldEdits)> {
    let change = |part: &mut Value| {
        annotations.iter().try_for_each(|(key, value)| {
            FieldPath::default()
                .key(key)
                .force(part, value.as_str().into())
        })
    };
    let (before, mut after): (Value, Value) = (object.read()?, object.read()?);
    change(&mut after["metadata"]["annotations"])
        .ok_or_else(|| object.fault("its annotations are no mapping"))?;
    let live = FieldEdits::between(&before, &after);
    let wish = Wish {
        object,
        part: FieldPath::of("metadata.annotations"),
        change: &change,
        live: &live,
        lists: Vec::new(),
        values_path: &|chart, values| {
            intent
                .values_path
                .as_deref()
                .map(FieldPath::typed)
                .or_else(|| known_path(chart, &object.id.name, values))
        },
        patch_directory: None,
    };
    Ok((owner::custody(snapshot, &wish)?, live))
}

pub(super) fn write(
    snapshot: &Snapshot,
    object: &Object,
    intent: &SetLoadBalancerSubnets,
    course: &Course,
    draft: &mut Draft,
) -> Result<()> {
    let nothing = Labels::new();
    let last = course
        .stages
        .last()
        .map_or(&nothing, |stage| &stage.annotations);
    let (whole, live) = custody(snapshot, object, last, intent)?;
    draft.raise(malformed(&whole.values, &object.id));
    if course.stages.is_empty() {
        return Ok(());
    }
    review(whole, &live, &object.id, draft);
    if draft.is_blocked() {
        return Ok(());
    }
    let address = object.view::<Service>()?.address().map(str::to_owned);
    let mut rollback = Vec::new();
    for (index, stage) in course.stages.iter().enumerate() {
        let title = match &stage.moves {
            Some([from, to]) if from == to => "Name the subnets that the balancer has".to_owned(),
            Some([_, to]) => format!("Move the balancer to {}", listed(to)),
            None => format!("Annotate {}", object.id),
        };
        draft.phase(&title, None);
        let suffix = if index == 0 {
            String::new()
        } else {
            format!("-{}", index + 1)
        };
        let (mut steps, mut undo) =
            stage_steps(draft.state(), &object.id, intent, stage, address.as_deref())?;
        let made: Vec<String> = draft.steps().map(|step| step.id.clone()).collect();
        steps
            .iter_mut()
            .chain(undo.iter_mut().map(|undo| &mut undo.step))
            .for_each(|step| step.follow(&made, &suffix));
        undo.iter_mut()
            .flat_map(|undo| &mut undo.triggers)
            .for_each(|id| *id += &suffix);
        steps
            .into_iter()
            .try_for_each(|step| draft.push(step).map(drop))?;
        rollback.splice(..0, undo);
    }
    draft.add_rollback(rollback);
    if course.recreates {
        recreate(&object.id, draft)?;
    }
    if course.recreates || (address.is_none() && draft.steps().next().is_some()) {
        let wait = Action::wait(
            Condition::Balancer {
                service: object.id.clone(),
                synced: false,
            },
            15,
        );
        let effect = Effect::NotShown {
            what: "AWS makes the balancer, and the Service gets its DNS name.".into(),
        };
        draft.push(
            Step::new(
                "await-address",
                "It shows that AWS has taken the subnets.",
                wait,
            )
            .with_effects([effect]),
        )?;
    }
    Ok(())
}

fn malformed(values: &Value, id: &ObjectRef) -> Option<Finding> {
    let keys = values
        .as_object()?
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, _)| key);
    // Some charts run their annotations through the template engine.
    let keys: Vec<&String> = keys
        .filter(|key| labels::key_flaw(&key.to_lowercase()).is_some() && !key.contains("{{"))
        .collect();
    let message = format!(
        "The chart's values have an annotation whose key is malformed: {}. The API server refuses such a Service, so no upgrade of the release can succeed.",
        listed(&keys)
    );
    let finding = Finding::new(
        Code::AnnotationMalformed,
        message,
        "Mend or remove that key in the values, and plan again.",
    );
    (!keys.is_empty()).then(|| finding.at([Place::object(id)]))
}

fn review(custody: Custody, live: &FieldEdits, id: &ObjectRef, draft: &mut Draft) {
    if custody.wants_path && !live.is_empty() {
        let owner = custody.owner.unwrap_or_default();
        let message = format!(
            "{id} comes from {owner}, and where that chart takes its annotations is not known."
        );
        let remedy = "Look it up in the chart's values, and add it to the intent, as in `valuesPath: service.annotations`.";
        return draft.raise([Finding::new(Code::ValuesPathNeeded, message, remedy)]);
    }
    let summary = draft.summary();
    summary.subject += &custody
        .owner
        .map_or(" No owner was found.".into(), |owner| {
            format!(" It belongs to {owner}.")
        });
    let keys = live.fields.iter().filter_map(|edit| {
        Some(format!(
            "{} becomes {}.",
            edit.field.last()?,
            edit.after.as_ref()?
        ))
    });
    summary.changes.extend(keys.chain(custody.changes));
    (summary.survives, summary.lost_to) = (custody.survives, custody.lost_to);
    draft.raise(custody.loss.into_iter().chain(custody.findings));
    if !custody.needs.is_empty() {
        let message = format!(
            "The snapshot lacks {}, so the plan may have missed an owner.",
            listed(custody.needs.iter().map(Need::name))
        );
        let remedy = "Run this in the snapshot folder, and plan again.";
        draft.raise([
            Finding::new(Code::NotChecked, message, remedy).with_commands_for(&custody.needs)
        ]);
    }
}

fn stage_steps(
    state: &Snapshot,
    id: &ObjectRef,
    intent: &SetLoadBalancerSubnets,
    stage: &Stage,
    address: Option<&str>,
) -> Result<(Vec<Step>, Vec<RollbackStep>)> {
    let object = state.get(id).expect("no stage removes the Service");
    let (
        Custody {
            mut steps,
            mut undo,
            renders,
            values,
            ..
        },
        live,
    ) = custody(state, object, &stage.annotations, intent)?;
    let mut causes: Vec<String> = steps.iter().map(|step| step.id.clone()).collect();
    // Helm takes an annotation away with its value, also where that had replaced one made by hand.
    let mut by_hand = object.view::<Service>()?.metadata.annotations;
    by_hand.retain(|key, own| {
        renders
            && stage
                .annotations
                .get(key)
                .is_some_and(|new| values[key] != **new)
            && values[key] != **own
    });
    let restored = by_hand
        .iter()
        .flat_map(|(key, value)| restore(id, key, &stage.annotations[key], value));
    let restored: Vec<RollbackStep> = restored.map(|step| step.triggered_by(&causes)).collect();
    if live.is_empty() {
        return Ok((steps, [undo, restored].concat()));
    }
    if renders {
        let wait = Action::wait(Condition::Changed { object: id.clone(), edits: live }, 10).with_advice(
            "Look at the release's status. The last resort is to delete its HelmRelease or HelmChart, so that it is installed anew. That removes the Service and all else that it made, and the balancer's DNS name is lost for good",
        );
        let step = Step::new(
            "await-owner",
            "This shows that the chart has taken the values.",
            wait,
        );
        undo.extend(
            restored
                .into_iter()
                .chain(step.undo().map(|back| back.step.triggered_by(&causes))),
        );
        steps.push(step);
    } else {
        let action = Action::SetFields {
            target: Target::of(object),
            edits: live,
        };
        let step = Step::new(
            "annotate",
            "The controller then takes these subnets, and chooses none.",
            action,
        );
        undo.splice(..0, step.undo());
        causes = vec![step.id.clone()];
        steps.push(step);
    }
    if let Some(([from, to], dns_name)) = stage.moves.clone().zip(address) {
        let synced = |name: &str, subnets: Vec<String>| {
            let wait = Action::wait(Condition::Balancer { service: id.clone(), synced: true }, 15)
                .with_advice("Kubernetes may drop Events. If `describe-load-balancers` shows the subnets, skip this step");
            let effect = Effect::MoveBalancer {
                dns_name: dns_name.into(),
                subnets,
            };
            Step::new(
                name,
                "AWS must have made one change before it gets the next.",
                wait,
            )
            .with_effects([effect])
        };
        // Where the first stage only names the subnets, the annotation before it was absent, or one that fails.
        undo.extend(
            (!from.is_empty() && from != to)
                .then(|| synced("await-balancer-back", from).triggered_by(&causes)),
        );
        steps.push(synced("await-balancer", to));
    }
    Ok((steps, undo))
}

fn restore(id: &ObjectRef, key: &str, written: &str, value: &str) -> [Step; 2] {
    let name = key.trim_start_matches(PREFIX);
    let dropped = Condition::Dropped {
        object: id.clone(),
        annotation: key.into(),
        value: written.into(),
    };
    let wait =
        Action::wait(dropped, 10).with_advice("If the release does not reconcile, skip this step");
    let action = Action::Annotate {
        target: Target::named(id.clone()),
        key: key.into(),
        value: value.into(),
    };
    [
        Step::new(
            &format!("await-{name}-dropped"),
            "The release must let go of it first.",
            wait,
        ),
        Step::new(
            &format!("restore-{name}"),
            "It had been set by hand.",
            action,
        ),
    ]
}

fn recreate(id: &ObjectRef, draft: &mut Draft) -> Result<()> {
    let object = draft.state().get(id).expect("no stage removes the Service");
    let (target, manifest) = (Target::of(object), readdress::copy(&object.read()?));
    draft.summary().disruption.push(
        "The Service is down until its new balancer is up, and clients use that one's name.".into(),
    );
    draft.phase(
        "Make the balancer anew",
        Some("AWS never gives a deleted balancer's DNS name out again."),
    );
    draft.push(Step::new(
        "delete-service",
        "Its controller deletes the balancer first.",
        Action::Delete { target },
    ))?;
    draft
        .push(Step::new(
            "create-service",
            "With the same address and node ports.",
            Action::Create { manifest },
        ))
        .map(drop)
}
