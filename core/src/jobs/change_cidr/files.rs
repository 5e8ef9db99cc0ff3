//! The edits that write the new range into each node's files.

use ipnet::IpNet;

use super::shift::{Changes, Shift, moved};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::hostfile::{env, flags};
use crate::plan::{Action, Draft, RollbackStep, Step};
use crate::platform::microk8s::{self, Form, Holder};
use crate::snapshot::views::NODE;
use crate::{cidr, manifest};

const NO_PROXY: &str = "NO_PROXY";

/// Adds the edits, and gives the entries that take them back, in the order of the edits.
pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let (mut undo, shift) = (Vec::new(), survey.shift());
    for holder in &microk8s::HOLDERS {
        for host in survey.nodes.iter().map(|node| &node.host) {
            let grepped =
                matches!(holder.form, Form::Flag(_)) && host.greps(survey.snapshot, holder.path)?;
            undo.extend(edit_one(
                &format!("edit-{}", holder.name),
                &shift,
                (host.name, holder, grepped),
                draft,
            )?);
            if let (Form::Flag(name), true) = (holder.form, grepped)
                && let Some(Some(edit)) =
                    draft
                        .state()
                        .read_node_file(host.name, holder.path, |text| reword(text, name))?
            {
                let why = format!(
                    "MicroK8s takes any line that says \"{name}\" for the flag, a comment too, and then adds no FORWARD rule."
                );
                let action = Action::EditFile {
                    node: host.name.into(),
                    path: holder.path.into(),
                    edit,
                };
                undo.push(draft.edit(Step::new(
                    &format!("reword-{}", holder.name),
                    why,
                    action,
                ))?);
            }
        }
    }
    Ok(undo)
}

/// Edits `NO_PROXY` in every node's `/etc/environment`. Gives the entries that take that back, in the order of the edits.
pub(super) fn environments(shifts: &[Shift], draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let (mut undo, state) = (Vec::new(), draft.state().clone());
    let holder = Holder {
        why: "Whatever starts from now on must reach the cluster without the proxy.",
        ..microk8s::ENVIRONMENT
    };
    for (node, shift) in state
        .all(NODE)
        .flat_map(|node| shifts.iter().map(move |shift| (&*node.id.name, shift)))
    {
        undo.extend(edit_one(
            &format!("edit-environment{}", shift.suffix()),
            shift,
            (node, &holder, false),
            draft,
        )?);
    }
    Ok(undo)
}

/// Adds the edit of one file, if it needs one. The flag says whether MicroK8s searches the file with `grep`.
pub(super) fn edit_one(
    name: &str,
    shift: &Shift,
    (node, holder, grepped): (&str, &Holder, bool),
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let action = draft.state().read_node_file(node, holder.path, |text| {
        edit(shift, node, holder, grepped, text)
    })?;
    action
        .flatten()
        .map(|action| draft.edit(Step::new(name, holder.why, action)))
        .transpose()
}

fn edit(
    shift: &Shift,
    node: &str,
    holder: &Holder,
    grepped: bool,
    text: &str,
) -> Result<Option<Action>> {
    let (node, path, new) = (node.to_owned(), holder.path.to_owned(), shift.new);
    let (setting, changes) = match holder.form {
        Form::Flag(name) => (
            Setting::Flag {
                name: name.into(),
                commented_out: grepped,
            },
            flag(text, name, &|value| moved(value, new), grepped)?,
        ),
        Form::Variable(end) => {
            let variable = microk8s::variable(end, new);
            let entries = env::lists(text, &variable)?.concat().into_iter();
            (
                Setting::ListEntry { variable },
                entries
                    .map(|entry| (entry.clone(), moved(&text[entry], new)))
                    .collect(),
            )
        }
        Form::NoProxy => {
            let lists = env::lists(text, NO_PROXY)?;
            (
                Setting::ListEntry {
                    variable: NO_PROXY.into(),
                },
                lists
                    .iter()
                    .flat_map(|list| shift.exempt(text, list))
                    .collect(),
            )
        }
        Form::FlannelNetwork | Form::CalicoManifest => {
            let Some((document, field)) = holder.field(new) else {
                return Ok(None);
            };
            let Some((before, line)) = manifest::find_string(text, document.as_ref(), &field)?
            else {
                return Ok(None);
            };
            let after = moved(&before, new);
            return Ok((after != before).then_some(Action::EditManifest {
                node,
                path,
                document,
                field,
                line,
                before,
                after,
            }));
        }
    };
    Ok(TextEdit::new(setting, text, changes)?.map(|edit| Action::EditFile { node, path, edit }))
}

/// Leaves one `--name=value` on a line of its own, where the use that counted was.
pub(super) fn flag(
    text: &str,
    name: &str,
    change: &dyn Fn(&str) -> String,
    grepped: bool,
) -> Result<Changes> {
    let mut uses = flags::find(text, name);
    let mut changes = Changes::new();
    if let Some(last) = uses.pop().filter(|last| !last.value.is_empty()) {
        let wanted = format!("--{name}={}", change(&last.value));
        for earlier in uses {
            if !text[earlier.span.end..last.span.start].contains('\n') {
                let message =
                    format!("--{name} is given twice on this line; keep one, on the node too");
                return Err(Error::new("flag-repeated", message).on_line(last.line));
            }
            // One that shares its line with other flags is made to agree instead.
            changes.push(
                flags::whole_line(text, &earlier.span)
                    .map_or((earlier.span, wanted.clone()), |line| (line, String::new())),
            );
        }
        changes.push(flags::on_own_line(text, &last.span, &wanted));
    }
    if grepped {
        let lines = flags::commented_out(text, name)
            .into_iter()
            .filter_map(|span| flags::whole_line(text, &span));
        changes.extend(lines.map(|line| (line, String::new())));
    }
    Ok(changes)
}

/// A comment with prose in it stays, and stays out of the plan: only the word that misleads changes.
fn reword(text: &str, name: &str) -> Result<Option<TextEdit>> {
    let changes = flags::in_comments(text, &[name])
        .into_iter()
        .map(|span| (span, name.replace('-', "_")));
    TextEdit::new(Setting::CommentWord, text, changes.collect())
}

/// Whether a `NO_PROXY` list in the text has the new range.
pub(super) fn exempts(text: &str, new: IpNet) -> Result<bool> {
    Ok(env::lists(text, NO_PROXY)?
        .concat()
        .into_iter()
        .any(|entry| cidr::parse(&text[entry]) == Ok(new)))
}
