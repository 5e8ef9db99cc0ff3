//! Shows like steps once: those on many nodes, and those on many Services.

use super::SHOWN;
use super::describe::{Change, describe};
use crate::plan::{Action, Condition, Step};
use crate::snapshot::Plane;
use crate::snapshot::views::{NODE, SERVICE};

/// A step as it is shown, apart from its node.
#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub title: String,
    pub reason: Option<String>,
    pub diff: Vec<Change>,
    pub id: Option<String>,
}

/// An entry, and a line for each of its steps, if they differ in more than their node.
pub(super) struct Shared {
    pub entry: Entry,
    pub each: Vec<String>,
}

/// Entries that each of some nodes goes through in turn. With no nodes, they act on the cluster.
pub(super) struct Group<'p> {
    pub nodes: Vec<&'p str>,
    pub entries: Vec<Shared>,
}

/// A step, and how it is shown.
#[derive(Clone, Copy)]
pub(super) enum Shown<'p> {
    Full(&'p Step),
    /// In the rollback, with the step that it is the exact reverse of, if there is one. That needs no diff of its own.
    Brief(&'p Step, Option<&'p Step>),
}

/// The node that a step is shown under: its host, or the Node that it is about if its id says so.
fn scope(step: &Step) -> Option<&str> {
    let about = match &step.action {
        Action::SetFields { target, .. } if target.object.is(NODE) => Some(&target.object.name),
        Action::Readdress { object, .. } if object.is(NODE) => Some(&object.name),
        Action::Wait {
            condition: Condition::NodeNetwork { nodes, .. },
            ..
        } => nodes.first(),
        _ => None,
    };
    let is_named = |node: &&str| {
        step.id
            .strip_suffix(node)
            .is_some_and(|rest| rest.ends_with('@'))
    };
    step.action
        .node()
        .or(about.map(String::as_str).filter(is_named))
}

/// A step's id without its node.
fn name(step: &Step) -> &str {
    let bare = scope(step).and_then(|node| step.id.strip_suffix(node)?.strip_suffix('@'));
    bare.unwrap_or(&step.id)
}

/// The addresses of an object that is made again.
fn change(step: &Step) -> Option<String> {
    let Action::Readdress {
        object,
        before,
        after,
        endpoints,
        ..
    } = &step.action
    else {
        return None;
    };
    let with = if endpoints.is_some() {
        ", with its Endpoints"
    } else {
        ""
    };
    Some(format!(
        "{}: {} to {}{with}",
        object.full_name(),
        before.join(","),
        after.join(",")
    ))
}

impl Step {
    /// What the step does, in one line.
    pub(crate) fn title(&self) -> String {
        let (title, _) = describe(&self.action);
        self.action
            .node()
            .map_or_else(|| title.clone(), |node| format!("{node}: {title}"))
    }
}

impl<'p> Shown<'p> {
    fn step(self) -> &'p Step {
        let (Self::Full(step) | Self::Brief(step, _)) = self;
        step
    }

    fn alone(self) -> Shared {
        let (step, is_full) = (self.step(), matches!(self, Self::Full(_)));
        if let Self::Brief(_, Some(reversed)) = self {
            let entry = Entry {
                title: format!("Reverse {}", name(reversed)),
                reason: None,
                diff: Vec::new(),
                id: None,
            };
            return Shared {
                entry,
                each: Vec::new(),
            };
        }
        let (mut title, diff) = describe(&step.action);
        if let Some(node) = scope(step).filter(|_| step.action.node().is_none()) {
            title = title.replacen(&format!("Node {node}"), "the Node", 1);
        }
        let each = Vec::from_iter(change(step).filter(|_| diff.is_empty()));
        let (reason, id) = is_full
            .then(|| (step.reason.clone(), name(step).to_owned()))
            .unzip();
        Shared {
            entry: Entry {
                title,
                reason,
                diff,
                id,
            },
            each,
        }
    }

    /// The entry for a long run of Services that are made again, and this one's line in it.
    fn among_many(self) -> Option<(Entry, String)> {
        let step = if let Self::Brief(_, reversed) = self {
            reversed?
        } else {
            self.step()
        };
        let Action::Readdress { object, bridge, .. } = &step.action else {
            return None;
        };
        let start = step.id.strip_suffix(&object.full_name())?;
        let (id, kept) = (
            format!("{start}NAMESPACE/NAME"),
            ", which keep answering at the old address",
        );
        let (title, reason, id) = match self {
            Self::Full(_) => {
                let title = format!(
                    "Delete and make again these Services{}",
                    if *bridge { kept } else { "" }
                );
                (title, Some(step.reason.clone()), Some(id))
            }
            Self::Brief(..) => (format!("Reverse {id}"), None, None),
        };
        let is_plain = object.is(SERVICE) && object.plane == Plane::Cluster;
        Some(Entry {
            title,
            reason,
            diff: Vec::new(),
            id,
        })
        .zip(change(step))
        .filter(|_| is_plain)
    }
}

impl Entry {
    pub(super) fn for_nodes(&self, nodes: &[&str]) -> Self {
        let id = self.id.as_ref().map(|name| match nodes {
            [] => name.clone(),
            [node] => format!("{name}@{node}"),
            _ => format!("{name}@NODE"),
        });
        Self { id, ..self.clone() }
    }
}

fn entries(steps: &[Shown<'_>]) -> Vec<Shared> {
    let folds: Vec<_> = steps
        .iter()
        .map(|step| (*step, step.among_many()))
        .collect();
    let are_alike = |[one, next]: [&Option<(Entry, String)>; 2]| {
        one.as_ref()
            .zip(next.as_ref())
            .is_some_and(|(one, next)| one.0 == next.0)
    };
    let mut entries = Vec::new();
    for run in folds.chunk_by(|one, next| are_alike([&one.1, &next.1])) {
        match &run[0].1 {
            Some((entry, _)) if run.len() > SHOWN => {
                let each = run
                    .iter()
                    .filter_map(|(_, fold)| Some(fold.as_ref()?.1.clone()))
                    .collect();
                entries.push(Shared {
                    entry: entry.clone(),
                    each,
                });
            }
            _ => entries.extend(run.iter().map(|(step, _)| step.alone())),
        }
    }
    entries
}

pub(super) fn groups<'p>(steps: &[Shown<'p>]) -> Vec<Group<'p>> {
    let mut groups: Vec<Group<'p>> = Vec::new();
    for run in steps.chunk_by(|one, next| scope(one.step()) == scope(next.step())) {
        let (node, entries) = (scope(run[0].step()), entries(run));
        let is_alike = |last: &&mut Group<'p>| {
            !last.nodes.is_empty()
                && last
                    .entries
                    .iter()
                    .map(|own| &own.entry)
                    .eq(entries.iter().map(|own| &own.entry))
        };
        match groups.last_mut().filter(is_alike).zip(node) {
            Some((last, node)) => {
                last.nodes.push(node);
                last.entries
                    .iter_mut()
                    .zip(entries)
                    .for_each(|(all, own)| all.each.extend(own.each));
            }
            None => groups.push(Group {
                nodes: Vec::from_iter(node),
                entries,
            }),
        }
    }
    groups
}
