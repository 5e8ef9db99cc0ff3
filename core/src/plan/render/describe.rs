//! Puts an action into words and a diff. They must show every place where it writes, and all that it writes there.

use serde_json::Value;

use crate::hostfile::firewall;
use crate::hostfile::splice::{self, Splice};
use crate::plan::{Action, Condition, FieldEdits, fields};
use crate::snapshot::views::NODE;
use crate::snapshot::{ObjectRef, Plane};

/// A line of a diff: `-`, `+`, or `@` for where the next lines are.
pub(super) type Change = (char, String);

/// An object's name, with what tells it from another that has the same.
fn full(id: &ObjectRef) -> String {
    let plane = if id.plane == Plane::Cluster {
        ""
    } else {
        " on the management plane"
    };
    match &*id.api_version {
        "v1" | "apps/v1" => format!("{id}{plane}"),
        api => format!("{id} ({api}){plane}"),
    }
}

pub(super) fn describe(action: &Action) -> (String, Vec<Change>) {
    let object = action.object().as_ref().map_or(String::new(), full);
    let plain = |title: String| (title, Vec::new());
    match action {
        Action::EditFile { path, edit, .. } => {
            let within = match &edit.setting {
                splice::Setting::Flag { .. } | splice::Setting::Line => String::new(),
                splice::Setting::CommentWord => ", a word of a comment".to_owned(),
                splice::Setting::ListEntry { variable } => format!(", in {variable}"),
            };
            let changed = edit
                .splices
                .iter()
                .filter(|splice| splice.before != splice.after);
            (
                format!("Edit {path}"),
                changed
                    .flat_map(|splice| splice_diff(splice, &within))
                    .collect(),
            )
        }
        Action::EditManifest {
            path,
            document,
            field,
            line,
            before,
            after,
            ..
        } => {
            let within = document.as_ref().map_or(String::new(), |object| {
                format!(", {} {}", object.kind, object.name)
            });
            let diff = [
                ('@', format!("line {line}{within}")),
                ('@', field.to_string()),
                ('-', before.clone()),
                ('+', after.clone()),
            ];
            (format!("Edit {path}"), diff.into())
        }
        Action::WriteFile {
            path,
            before,
            after,
            ..
        } => {
            let verb = before
                .as_ref()
                .map_or("Create", |_| after.as_ref().map_or("Remove", |_| "Replace"));
            let sides = [('-', before), ('+', after)].into_iter();
            let lines = sides.flat_map(|(sign, text)| {
                text.iter()
                    .flat_map(|text| text.lines())
                    .map(move |line| (sign, line.to_owned()))
            });
            (format!("{verb} {path}"), lines.collect())
        }
        Action::EditHosts {
            path,
            before,
            after,
            ..
        } => (
            format!("Edit {path}"),
            before
                .iter()
                .map(|name| ('-', name.clone()))
                .chain([('+', after.clone())])
                .collect(),
        ),
        Action::EditFields { path, edits, .. } => (format!("Edit {path}"), fields_diff(edits)),
        Action::Upkeep { chore, .. } => chore.describe(),
        // The blocks are listed apart, so that the steps of all Nodes are alike.
        Action::Readdress {
            object: id,
            bridge: false,
            endpoints: None,
            ..
        } if id.is(NODE) => plain(format!(
            "Delete {object}, and make it again with its new block"
        )),
        Action::Readdress {
            before,
            after,
            bridge,
            endpoints,
            ..
        } => {
            let kept = if *bridge {
                ", which keeps answering at the old address"
            } else {
                ""
            };
            let with = if endpoints.is_some() {
                " with its Endpoints"
            } else {
                ""
            };
            (
                format!("Delete and make again {object}{with}{kept}"),
                vec![('-', before.join(",")), ('+', after.join(","))],
            )
        }
        Action::Unbridge {} => {
            plain("Take from each Service the old address that it has kept".into())
        }
        Action::RenewPods { at_once: true } => {
            plain("Delete every pod that has a controller, all at once".into())
        }
        Action::RenewPods { .. } => {
            plain("Evict each pod that has a controller, and wait for its replacement".into())
        }
        Action::Vacate { .. } => {
            plain("Evict each pod on the pod network but those of DaemonSets".into())
        }
        Action::Rewire { .. } => plain(
            "Evict each pod that is still on the pod network, and wait for its replacement".into(),
        ),
        Action::RestartPods { node: Some(_), .. } => plain(format!("Replace the pod of {object}")),
        Action::Host { task, .. } => task.describe(),
        Action::Drain { .. } => {
            plain("Evict each pod but those of DaemonSets, and wait for its replacement".into())
        }
        Action::DeleteVolume { .. } => plain(format!(
            "Delete {object} and its finalizers, if its policy is Retain"
        )),
        Action::SetForwardRules {
            backend,
            range,
            comment,
            before,
            after,
            ..
        } => {
            let lines = |sign, these, those| {
                firewall::surplus(these, those)
                    .into_iter()
                    .map(move |rule| (sign, rule.direction.rule(*range, comment)))
            };
            // No guard holds the chain to `before`, so the difference alone could hide a rule.
            let [from, to] = firewall::Direction::BOTH
                .map(|side| after.iter().filter(|rule| rule.direction == side).count());
            let end = format!(
                "ACCEPT rules afterwards: {from} from and {to} to {range}, marked {comment:?}"
            );
            (
                format!("Change the FORWARD chain of {backend}"),
                [('@', end)]
                    .into_iter()
                    .chain(lines('-', before, after))
                    .chain(lines('+', after, before))
                    .collect(),
            )
        }
        Action::Create { manifest } => {
            let yaml = serde_yaml::to_string(manifest).unwrap_or_else(|_| manifest.to_string());
            (
                format!("Create {object}"),
                yaml.lines().map(|line| ('+', line.to_owned())).collect(),
            )
        }
        Action::SetField {
            field,
            before,
            after,
            default,
            ..
        } => {
            let unset = default.as_ref().map_or("(not set)".into(), |default| {
                format!("(not set, so {default})")
            });
            let shown =
                |value: &Option<Value>| value.as_ref().map_or(unset.clone(), Value::to_string);
            (
                format!("Patch {object}"),
                vec![
                    ('@', field.to_string()),
                    ('-', shown(before)),
                    ('+', shown(after)),
                ],
            )
        }
        Action::SetEntry {
            field,
            before,
            after,
            ..
        } => {
            let sides = [('-', before), ('+', after)]
                .map(|(sign, entry)| Some((sign, entry.as_ref()?.to_string())));
            (
                format!("Patch {object}"),
                [Some(('@', field.to_string()))]
                    .into_iter()
                    .chain(sides)
                    .flatten()
                    .collect(),
            )
        }
        Action::SetFields { edits, .. } => (format!("Patch {object}"), fields_diff(edits)),
        Action::Annotate { key, value, .. } => (
            format!("Annotate {object}"),
            vec![('+', format!("{key}: {value}"))],
        ),
        Action::Delete { .. } => plain(format!("Delete {object}")),
        Action::DeleteInRange {
            api_version,
            kind,
            field,
            ranges,
        } => plain(format!(
            "Delete each {kind} of {}, by its {field} ({api_version})",
            ranges.left()
        )),
        Action::Restart { unit, .. } => plain(format!("Restart {unit}")),
        Action::RestartPods { .. } => {
            plain(format!("Replace the pods of {object}, one node at a time"))
        }
        Action::RecreatePods { ranges, .. } => plain(format!(
            "Evict each pod in {}, and wait for its replacement",
            ranges.left()
        )),
        Action::Wait {
            condition,
            timeout_seconds,
            ..
        } => {
            let title = match condition {
                Condition::NodeReady { .. } => "Wait until the node is Ready".to_owned(),
                Condition::NoteReadyPods { .. } => {
                    "Note which of the node's pods are ready".to_owned()
                }
                Condition::PodsReadyAgain { .. } => {
                    "Wait until those pods are ready again".to_owned()
                }
                Condition::TunnelsMoved(tunnels) => format!(
                    "Wait until every tunnel address has left {}, and replace the pod of {object} on a node that lags",
                    tunnels.ranges.left()
                ),
                Condition::FlannelStarted {
                    subnet_file,
                    network,
                    ..
                } => {
                    format!("Wait until flanneld has written {network} to {subnet_file}")
                }
                Condition::RolledOut { workload } => {
                    format!("Wait until {workload} has rolled out")
                }
                Condition::Changed { object, edits } if edits.is_empty() => {
                    format!("Wait until {object} is ready")
                }
                Condition::Changed { object, .. } => format!("Wait until {object} has followed"),
                Condition::Dropped {
                    object, annotation, ..
                } => {
                    format!("Wait until {object} has lost the plan's {annotation}")
                }
                Condition::Balancer {
                    service,
                    synced: false,
                } => format!("Wait until {service} has an address"),
                Condition::Balancer { service, .. } => {
                    format!("Wait until the controller reports success for {service}")
                }
                Condition::Admitted { given, .. } => {
                    format!(
                        "Check by a dry run that a new pod is {}pinned",
                        if *given { "" } else { "no longer " }
                    )
                }
                Condition::PodNetwork { dns, .. } => {
                    format!(
                        "Check that a new pod on each node reaches its peers{} and the API",
                        if *dns { ", DNS" } else { "" }
                    )
                }
                Condition::NodeNetwork { dns, .. } => {
                    format!(
                        "Check that a new pod on the node reaches a peer{} and the API",
                        if *dns { ", DNS" } else { "" }
                    )
                }
                Condition::RangeUnused { ranges, .. } => {
                    format!("Check that no pod or tunnel uses {}", ranges.left())
                }
            };
            let diff = if let Condition::Changed { edits, .. } = condition {
                fields_diff(edits)
            } else {
                Vec::new()
            };
            (
                format!("{title} (up to {} min)", timeout_seconds.div_ceil(60)),
                diff,
            )
        }
    }
}

/// Of a list, only the entries that come and go are shown.
fn fields_diff(edits: &FieldEdits) -> Vec<Change> {
    let within = edits
        .within
        .as_ref()
        .map_or(String::new(), |string| format!(", in {string}"));
    let mut diff = Vec::new();
    for edit in &edits.fields {
        diff.push(('@', format!("{}{within}", edit.field)));
        let (before, after) = (edit.before.as_ref(), edit.after.as_ref());
        for (sign, side, other) in [('-', before, after), ('+', after, before)] {
            let whole = side.filter(|side| side.as_array().is_none_or(Vec::is_empty));
            diff.extend(
                whole
                    .into_iter()
                    .chain(fields::surplus(side, other))
                    .map(|value| (sign, value.to_string())),
            );
        }
    }
    diff
}

fn splice_diff(splice: &Splice, within: &str) -> Vec<Change> {
    let side = |sign, piece: &str| {
        let lines = piece.lines().filter(|line| !line.trim().is_empty());
        lines
            .map(|line| (sign, line.to_owned()))
            .collect::<Vec<_>>()
    };
    [
        vec![('@', format!("line {}{within}", splice.line))],
        side('-', &splice.before),
        side('+', &splice.after),
    ]
    .concat()
}
