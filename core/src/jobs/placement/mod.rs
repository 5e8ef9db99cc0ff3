//! Pins a workload to nodes, or edits its tolerations, and makes that last.
//!
//! The selector and the tolerations change in one request, so that the pods roll once and never ask for a node
//! that they may not have. A merge patch would replace the whole `tolerations` list; these plans extend the list
//! that the snapshot has, and apply stops if it has since changed.

mod change;
mod pin;
mod policy;
mod review;
mod steps;

use change::Change;
use serde_json::Value;

use crate::error::Result;
use crate::intent::{EditTolerations, PinWorkload, workload_id};
use crate::manifest::FieldPath;
use crate::owner::{self, Custody, Wish};
use crate::plan::{Code, Draft, FieldEdits, Finding};
use crate::schedule::{Room, TEMPLATE, WORKLOADS, Workload};
use crate::snapshot::views::{CLAIM, Described, NAMESPACE, NODE, POD, VOLUME};
use crate::snapshot::{Kind, Need, Object, ObjectRef, Snapshot};
use crate::taint::TolerationEdits;
use crate::text::{self, short_list};

pub(super) enum Request<'i> {
    Pin(&'i PinWorkload),
    Tolerate(&'i EditTolerations),
}

impl Request<'_> {
    /// The workload, the values path and the patch directory.
    fn common(&self) -> (&str, Option<&str>, Option<&str>) {
        let (Self::Pin(PinWorkload {
            workload,
            values_path,
            patch_directory,
            ..
        })
        | Self::Tolerate(EditTolerations {
            workload,
            values_path,
            patch_directory,
            ..
        })) = self;
        (workload, values_path.as_deref(), patch_directory.as_deref())
    }

    fn pin(&self) -> Option<&PinWorkload> {
        if let Self::Pin(pin) = self {
            Some(pin)
        } else {
            None
        }
    }
}

/// All that a plan rests on, but for the pods.
struct Survey<'s> {
    snapshot: &'s Snapshot,
    object: &'s Object,
    before: Workload,
    after: Workload,
    change: Change,
    /// What the workload's own fields lack.
    live: FieldEdits,
    custody: Custody,
}

fn kind_of(id: &ObjectRef) -> Option<Kind> {
    WORKLOADS.into_iter().find(|kind| id.is(*kind))
}

fn unknown(snapshot: &Snapshot, kinds: impl IntoIterator<Item = Kind>) -> Vec<Need> {
    kinds
        .into_iter()
        .filter(|kind| !snapshot.knows(*kind))
        .map(Need::objects)
        .collect()
}

pub(super) fn needs(snapshot: &Snapshot, request: &Request<'_>) -> Result<Vec<Need>> {
    let id = workload_id(request.common().0)?;
    let mut needs = unknown(snapshot, [NODE, NAMESPACE].into_iter().chain(kind_of(&id)));
    match Survey::take(snapshot, request)? {
        Ok(survey) => needs.extend(survey.needs(request)?),
        // So that the blocker can say what was meant.
        Err(_) if needs.is_empty() && snapshot.get(&id).is_none() => {
            needs = unknown(snapshot, WORKLOADS)
        }
        Err(_) => {}
    }
    Ok(needs)
}

pub(super) fn plan(snapshot: &Snapshot, request: &Request<'_>, draft: &mut Draft) -> Result<()> {
    let id = workload_id(request.common().0)?;
    draft.summary().title = match request.pin() {
        Some(PinWorkload {
            role: Some(role), ..
        }) => format!("Pin {id} to the {role} nodes"),
        Some(PinWorkload { selector, .. }) => {
            format!(
                "Pin {id} to the nodes with {}",
                selector.as_deref().unwrap_or_default()
            )
        }
        None => format!("Edit the tolerations of {id}"),
    };
    let survey = match Survey::take(snapshot, request)? {
        Ok(survey) => survey,
        Err(blocker) => {
            draft.raise([blocker]);
            return Ok(());
        }
    };
    let policy = request
        .pin()
        .map(|pin| policy::steps(&survey, pin.enforce, draft))
        .transpose()?
        .flatten();
    draft.raise(policy::restores(&survey)?);
    let finishes = review::placement(&survey, request, draft)?;
    review::custody(&survey, request, policy.as_deref(), draft)?;
    if draft.is_blocked() {
        return Ok(());
    }
    steps::write(survey, policy.unwrap_or_default(), finishes, draft)
}

impl<'s> Survey<'s> {
    fn take(snapshot: &'s Snapshot, request: &Request<'_>) -> Result<Result<Self, Finding>> {
        let (workload, values_path, patch_directory) = request.common();
        let id = workload_id(workload)?;
        let lacking = unknown(snapshot, [NODE].into_iter().chain(kind_of(&id)));
        if !lacking.is_empty() {
            let message = format!(
                "There is no plan without {}.",
                text::listed(lacking.iter().map(Need::name))
            );
            let remedy = "Run this in the snapshot folder, and plan again.";
            return Ok(Err(
                Finding::new(Code::InputMissing, message, remedy).with_commands_for(&lacking)
            ));
        }
        let Some(object) = snapshot.get(&id) else {
            return Ok(Err(not_found(snapshot, &id)));
        };
        let change = match request {
            Request::Pin(pin) => match pin::derive(object, pin, &Room::empty(snapshot)?)? {
                Ok(change) => change,
                Err(blocker) => return Ok(Err(blocker)),
            },
            Request::Tolerate(edit) => Change::of_tolerations(
                TolerationEdits::parse(&edit.add, &edit.remove).map_err(|(_, error)| error)?,
            ),
        };
        let (before, edited) = (Workload::read(object)?, change.applied_to(object)?);
        let mut live = FieldEdits::between(&object.read()?, &edited);
        // The API server leaves an empty list out.
        live.fields.iter_mut().for_each(|edit| {
            _ = edit
                .after
                .take_if(|after| *after == Value::Array(Vec::new()))
        });

        let labels = object.view::<Described>()?.metadata.labels;
        let component = labels
            .get("app.kubernetes.io/component")
            .map_or("", String::as_str);
        let wish = Wish {
            object,
            part: FieldPath::of(TEMPLATE),
            change: &|spec| change.apply(spec),
            live: &live,
            lists: change.lists(&before.pod.spec),
            values_path: &|chart, _| {
                values_path
                    .or_else(|| known_path(chart, component, &id.name))
                    .map(FieldPath::typed)
            },
            patch_directory,
        };
        let custody = owner::custody(snapshot, &wish)?;
        Ok(Ok(Self {
            snapshot,
            object,
            before,
            after: Workload::edited(object, &edited)?,
            change,
            live,
            custody,
        }))
    }

    /// What the checks and the owner have had to do without.
    fn needs(&self, request: &Request<'_>) -> Result<Vec<Need>> {
        let volumes = [CLAIM, VOLUME]
            .into_iter()
            .filter(|_| self.after.has_claims());
        let policies = policy::kinds(self.snapshot, request.pin().is_some_and(|pin| pin.enforce))?;
        Ok([
            unknown(
                self.snapshot,
                [POD].into_iter().chain(volumes).chain(policies),
            ),
            self.custody.needs.clone(),
        ]
        .concat())
    }
}

/// Where the charts whose values were read take a workload's placement.
fn known_path(chart: &str, component: &str, name: &str) -> Option<&'static str> {
    match (chart.trim_start_matches("rke2-"), component) {
        ("coredns", _) if name.ends_with("-autoscaler") => Some("autoscaler"),
        ("coredns" | "traefik" | "gateway", _) => Some("."),
        ("ingress-nginx", "controller") => Some("controller"),
        ("ingress-nginx", "default-backend") => Some("defaultBackend"),
        _ => None,
    }
}

fn not_found(snapshot: &Snapshot, id: &ObjectRef) -> Finding {
    let all: Vec<&ObjectRef> = WORKLOADS
        .iter()
        .flat_map(|kind| snapshot.all(*kind))
        .map(|object| &object.id)
        .collect();
    let typed = |id: &ObjectRef| {
        format!(
            "{}/{}/{}",
            id.namespace,
            id.kind.to_ascii_lowercase(),
            id.name
        )
    };
    let neighbours = || all.iter().filter(|other| other.namespace == id.namespace);
    let name = text::near_miss(&id.name, neighbours().map(|other| &*other.name));
    let meant = neighbours()
        .find(|other| Some(&*other.name) == name)
        .or(all.iter().find(|other| other.name == id.name));
    let remedy = match meant {
        Some(other) => format!("Did you mean {}?", typed(other)),
        None if neighbours().next().is_none() => {
            format!("The namespace {} has no workloads.", id.namespace)
        }
        None => format!(
            "That namespace has {}.",
            short_list(neighbours().map(|other| typed(other)))
        ),
    };
    Finding::new(Code::NoSuchWorkload, format!("There is no {id}."), remedy)
}
