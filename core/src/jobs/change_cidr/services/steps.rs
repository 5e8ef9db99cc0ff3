//! The order of the move, and of the way back.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::addresses::Held;
use super::survey::{DEFAULT, FORMER, STALE_PODS, Survey, TEMPORARY};
use super::{kubeadm, microk8s, microk8s_certificate, proof};
use crate::error::Result;
use crate::jobs::change_cidr::{Distribution, marks, shift, steps};
use crate::manifest::FieldPath;
use crate::plan::{
    self, Action, Condition, Draft, FieldEdits, RollbackStep, Step, Target, readdress,
};
use crate::snapshot::views::{ENDPOINTS, NAMESPACE, SERVICE_CIDR};
use crate::snapshot::{Object, ObjectRef};

type Part = fn(&Survey<'_>, &mut Draft) -> Result<Vec<RollbackStep>>;

/// Gives whether the pods are replaced.
pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<bool> {
    let [certify, reflag, redirect, store]: [Part; 4] = match survey.distribution {
        Distribution::Kubeadm => [
            kubeadm::certify,
            kubeadm::reflag,
            kubeadm::redirect,
            kubeadm::store,
        ],
        Distribution::MicroK8s => [
            microk8s_certificate::certify,
            microk8s::reflag,
            microk8s::redirect,
            |_, _| Ok(Vec::new()),
        ],
    };
    let moves = survey.addresses.moving().next().is_some();
    let mut trial = draft.part();
    trial.phase("", None);
    let renews =
        moves || survey.marks.contains_key(STALE_PODS) || !redirect(survey, &mut trial)?.is_empty();

    draft.phase("Give the API's certificate the new address", None);
    let former: Vec<String> = survey
        .shifts
        .iter()
        .flat_map(|shift| &shift.old)
        .map(ToString::to_string)
        .collect();
    let former = survey
        .marks
        .get(FORMER)
        .cloned()
        .unwrap_or(former.join(","));
    let marks = (renews || survey.is_underway)
        .then(|| json!({FORMER: former, STALE_PODS: renews.then_some("true")}));
    let unmark = mark(
        "mark-move",
        "If the move is interrupted, a new plan still knows what is left of it.",
        marks,
        draft,
    )?;
    let uncertify = certify(survey, draft)?;

    draft.phase("Open the new range", None);
    let (temporary, default) = (SERVICE_CIDR.named("", TEMPORARY), default_range(survey)?);
    let mut opened = Vec::new();
    // With a family that stays too: the default one cannot be deleted while it alone has a Service's address.
    let ranges = match &default {
        Some(Action::Readdress { after, .. }) => after.clone(),
        _ => survey
            .shifts
            .iter()
            .map(|shift| shift.new.to_string())
            .collect(),
    };
    let open = |name: &str| {
        let manifest = json!({"apiVersion": SERVICE_CIDR.api_version, "kind": SERVICE_CIDR.name, "metadata": {"name": TEMPORARY}, "spec": {"cidrs": ranges}});
        [
            Step::new(
                name,
                "From 1.33 the flag alone moves nothing. A ServiceCIDR must have the range.",
                Action::Create { manifest },
            ),
            ready(name, &temporary),
        ]
    };
    if survey.has_cidrs && (moves || default.is_some()) && survey.snapshot.get(&temporary).is_none()
    {
        opened = open("open-range")
            .into_iter()
            .map(|step| draft.push(step))
            .collect::<Result<_>>()?;
    }
    let unflag = reflag(survey, draft)?;
    let disprove = proof::prove(survey, draft)?;

    let is_served = |address: &IpAddr| survey.serving.iter().any(|range| range.contains(address));
    let is_lost = survey
        .addresses
        .moving()
        .any(|own| !own.before.iter().all(is_served));
    draft.phase(
        "Make the Services again",
        is_lost.then_some("The API no longer gives out the addresses that these Services have."),
    );
    // Whichever has the API's new address must leave it first.
    let mut moving: Vec<&Held<'_>> = survey.addresses.moving().collect();
    moving.sort_by_key(|own| !survey.api.is_some_and(|api| own.before.contains(&api)));
    let mut returns = moving
        .into_iter()
        .map(|own| recreate(survey, own, draft))
        .collect::<Result<Vec<_>>>()?;
    returns.reverse();

    draft.phase("Give the kubelets the new DNS address", None);
    let undirect = redirect(survey, draft)?;
    let mut causes: Vec<String> = returns
        .iter()
        .chain(&undirect)
        .flat_map(|undo| undo.triggers.clone())
        .collect();
    causes.sort();
    causes.dedup();

    draft.phase("Replace the pods", None);
    let is_bridged = (moves && survey.bridges) || !plan::bridged(survey.snapshot)?.is_empty();
    let settle = |prefix: &str| {
        let nodes = Vec::from_iter(
            survey
                .snapshot
                .all(crate::snapshot::views::NODE)
                .map(|node| node.id.name.clone()),
        );
        let probe = Condition::NodeNetwork {
            nodes,
            dns: survey.addresses.0.iter().any(Held::is_dns),
        };
        let why =
            "A pod keeps for life the addresses of DNS and of the Services that it started with.";
        let steps = [
            renews.then(|| {
                Step::new(
                    &format!("{prefix}renew-pods"),
                    why,
                    Action::RenewPods {
                        at_once: !survey.bridges,
                    },
                )
            }),
            is_bridged.then(|| {
                Step::new(
                    &format!("{prefix}drop-old-addresses"),
                    "No pod has them now.",
                    Action::Unbridge {},
                )
            }),
            renews.then(|| {
                Step::new(
                    &format!("{prefix}probe"),
                    "All must work without the old addresses.",
                    Action::wait(probe, steps::PROBE_MINUTES),
                )
            }),
        ];
        steps.into_iter().flatten()
    };
    settle("").try_for_each(|step| draft.push(step).map(drop))?;

    draft.phase("Remove the old range", None);
    let mut restore_default = Vec::new();
    if let Some(action) = default {
        let undo = draft.edit(Step::new(
            "replace-default",
            "Its range cannot change. It goes once no Service depends on it.",
            action,
        ))?;
        draft.push(ready("replace-default", &SERVICE_CIDR.named("", DEFAULT)))?;
        restore_default = vec![
            undo.clone(),
            ready("undo-replace-default", &SERVICE_CIDR.named("", DEFAULT))
                .triggered_by(&undo.triggers),
        ];
    }
    let close = |name: &str| {
        Step::new(
            name,
            "The default one has the range in use.",
            Action::Delete {
                target: Target::named(temporary.clone()),
            },
        )
    };
    let closed = draft
        .state()
        .get(&temporary)
        .is_some()
        .then(|| draft.push(close("close-range")))
        .transpose()?;
    let restore_config = store(survey, draft)?;
    let remark = mark(
        "unmark-move",
        "The move is done.",
        Some(json!({FORMER: null, STALE_PODS: null})),
        draft,
    )?;

    draft.add_rollback(
        remark
            .into_iter()
            .chain(restore_config)
            .chain(open("reopen-range").map(|step| step.triggered_by(&closed))),
    );
    draft.add_rollback(
        disprove
            .into_iter()
            .chain(unflag)
            .chain(restore_default)
            .chain(returns)
            .chain(undirect),
    );
    draft.add_rollback(settle("undo-").map(|step| step.triggered_by(&causes)));
    draft.add_rollback(
        [close("undo-open-range").triggered_by(&opened)]
            .into_iter()
            .chain(uncertify)
            .chain(unmark),
    );
    Ok(renews)
}

fn ready(name: &str, id: &ObjectRef) -> Step {
    let ready = Condition::Changed {
        object: id.clone(),
        edits: FieldEdits::default(),
    };
    Step::new(
        &format!("await-{name}"),
        "Only then does it give out addresses.",
        Action::wait(ready, 5),
    )
}

/// Merges these into the annotations of `kube-system`.
fn mark(
    name: &str,
    why: &str,
    annotations: Option<Value>,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let Some(annotations) = annotations else {
        return Ok(None);
    };
    marks::write(
        name,
        why,
        &NAMESPACE.named("", "kube-system"),
        &annotations,
        draft,
    )
}

fn default_range(survey: &Survey<'_>) -> Result<Option<Action>> {
    let Some(object) = survey.snapshot.get(&SERVICE_CIDR.named("", DEFAULT)) else {
        return Ok(None);
    };
    let before = readdress::addresses(&object.read()?);
    let after: Vec<String> = before
        .iter()
        .map(|old| {
            survey
                .shifts
                .iter()
                .fold(old.clone(), |own, each| shift::moved(&own, each.new))
        })
        .collect();
    Ok((before != after).then(|| Action::Readdress {
        object: object.id.clone(),
        before,
        after,
        bridge: false,
        saved: None,
        endpoints: None,
    }))
}

/// Adds one Service's steps, and gives the rollback's entry for it.
fn recreate(survey: &Survey<'_>, own: &Held<'_>, draft: &mut Draft) -> Result<RollbackStep> {
    let (id, name) = (&own.object.id, own.object.id.full_name());
    // The API server keeps its own endpoints, and a controller those of a selector.
    let is_manual = !own.is_api()
        && own.value["spec"]["selector"]
            .as_object()
            .is_none_or(|labels| labels.is_empty());
    for slice in survey
        .slices
        .get(&name)
        .filter(|_| is_manual)
        .into_iter()
        .flatten()
    {
        let (field, value) = (
            FieldPath::of("metadata.ownerReferences"),
            slice.read::<Value>()?,
        );
        let (before, target) = (field.get(&value).cloned(), Target::of(slice));
        let action = Action::SetField {
            target,
            field,
            before,
            after: None,
            default: None,
        };
        let name = format!("keep-slice-{}", slice.id.full_name());
        draft.push(Step::new(
            &name,
            "It would be deleted with its owner.",
            action,
        ))?;
    }
    let [before, after] =
        [&own.before, &own.after].map(|all| all.iter().map(ToString::to_string).collect());
    let endpoints = survey
        .snapshot
        .get(&ENDPOINTS.named(&id.namespace, &id.name))
        .filter(|_| is_manual);
    let action = Action::Readdress {
        object: id.clone(),
        before,
        after,
        bridge: survey.bridges,
        saved: Some(readdress::copy(&own.value).into()),
        endpoints: endpoints
            .map(Object::read)
            .transpose()?
            .map(|value| readdress::copy(&value).into()),
    };
    draft.edit(Step::new(
        &format!("recreate-{name}"),
        "A cluster address cannot change.",
        action,
    ))
}
