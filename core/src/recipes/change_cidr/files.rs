//! The edits that write the new range into each node's files.

use std::collections::BTreeSet;
use std::ops::Range;

use ipnet::IpNet;

use super::survey::Survey;
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::hostfile::{env, flags};
use crate::plan::{Action, Draft, Step, Undo};
use crate::platform::microk8s::{self, Form, Holder, Host};
use crate::{cidr, manifest};

type Changes = Vec<(Range<usize>, String)>;

const NO_PROXY: &str = "NO_PROXY";

/// Adds the edits, and gives the entries that take them back, in the order of the edits.
pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let mut undo = Vec::new();
    for holder in &microk8s::HOLDERS {
        for host in survey.nodes.iter().map(|node| &node.host) {
            let grepped = matches!(holder.form, Form::Flag(_)) && host.greps(survey.snapshot, holder.path)?;
            let edit = draft
                .state()
                .read_node_file(host.name, holder.path, |text| edit(survey, host, holder, grepped, text))?;
            if let Some(action) = edit.flatten() {
                undo.push(draft.edit(Step::new(&format!("edit-{}", holder.name), holder.why, action))?);
            }
            if let (Form::Flag(name), true) = (holder.form, grepped)
                && let Some(Some(edit)) =
                    draft.state().read_node_file(host.name, holder.path, |text| reword(text, name))?
            {
                let why = format!(
                    "MicroK8s takes any line that says \"{name}\" for the flag, a comment too, and then adds no FORWARD rule."
                );
                let action = Action::EditFile { node: host.name.into(), path: holder.path.into(), edit };
                undo.push(draft.edit(Step::new(&format!("reword-{}", holder.name), why, action))?);
            }
        }
    }
    Ok(undo)
}

fn edit(survey: &Survey<'_>, host: &Host<'_>, holder: &Holder, grepped: bool, text: &str) -> Result<Option<Action>> {
    let (node, path, new) = (host.name.to_owned(), holder.path.to_owned(), survey.new);
    let (setting, changes) = match holder.form {
        Form::Flag(name) => {
            (Setting::Flag { name: name.into(), commented_out: grepped }, flag(text, name, new, grepped)?)
        }
        Form::Variable(name) => {
            let entries = env::lists(text, name)?.concat().into_iter();
            (
                Setting::ListEntry { variable: name.into() },
                entries.map(|entry| (entry.clone(), moved(&text[entry], new))).collect(),
            )
        }
        Form::NoProxy => {
            let lists = env::lists(text, NO_PROXY)?;
            (
                Setting::ListEntry { variable: NO_PROXY.into() },
                lists.iter().flat_map(|list| no_proxy(survey, text, list)).collect(),
            )
        }
        Form::FlannelNetwork | Form::CalicoManifest => {
            let Some((document, field)) = holder.field() else { return Ok(None) };
            let Some((before, line)) = manifest::find_string(text, document.as_ref(), &field)? else { return Ok(None) };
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

/// A setting's value with `new` in place of the range of its family.
fn moved(value: &str, new: IpNet) -> String {
    let own_family = cidr::scan(value).filter(|mention| mention.is_range && cidr::same_family(mention.range, new));
    crate::text::splice(value, own_family.map(|mention| (mention.span, new.to_string())))
}

/// Leaves one `--name=value` on a line of its own, where the use that counted was.
fn flag(text: &str, name: &str, new: IpNet, grepped: bool) -> Result<Changes> {
    let mut uses = flags::find(text, name);
    let mut changes = Changes::new();
    if let Some(last) = uses.pop().filter(|last| !last.value.is_empty()) {
        let wanted = format!("--{name}={}", moved(&last.value, new));
        for earlier in uses {
            if !text[earlier.span.end..last.span.start].contains('\n') {
                let message = format!("--{name} is given twice on this line; keep one, on the node too");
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
        let lines = flags::commented_out(text, name).into_iter().filter_map(|span| flags::whole_line(text, &span));
        changes.extend(lines.map(|line| (line, String::new())));
    }
    Ok(changes)
}

/// A comment with prose in it stays, and stays out of the plan: only the word that misleads changes.
fn reword(text: &str, name: &str) -> Result<Option<TextEdit>> {
    let changes = flags::in_comments(text, &[name]).into_iter().map(|span| (span, name.replace('-', "_")));
    TextEdit::new(Setting::CommentWord, text, changes.collect())
}

/// Makes a list that exempts the old pods from the proxy exempt the new ones.
fn no_proxy(survey: &Survey<'_>, text: &str, list: &[Range<usize>]) -> Changes {
    let new = survey.new;
    let parsed =
        list.iter().map(|entry| cidr::parse_with_host_bits(&text[entry.clone()]).ok().map(|range| range.trunc()));
    let ranges: Vec<(usize, IpNet)> = parsed.enumerate().filter_map(|(index, range)| Some((index, range?))).collect();
    let covered = ranges.iter().any(|(_, range)| range.contains(&new));
    // If the old range is also a network outside, its entry is still wanted.
    let is_own =
        |range: &IpNet| !range.contains(&new) && !survey.outside.iter().any(|outside| cidr::overlaps(*outside, *range));
    let among = |known: &BTreeSet<IpNet>| -> Vec<usize> {
        ranges.iter().filter(|(_, range)| known.contains(range) && is_own(range)).map(|(index, _)| *index).collect()
    };
    let mut old = among(&survey.old);
    if old.is_empty() && !covered {
        old = among(&survey.stale);
    }
    if old.is_empty() {
        let wider = ranges.iter().find(|(_, range)| !covered && survey.former().iter().any(|old| range.contains(old)));
        return wider.map(|(index, _)| (list[*index].end..list[*index].end, format!(",{new}"))).into_iter().collect();
    }
    let listed = ranges.iter().any(|(_, range)| *range == new);
    let mut changes = Changes::new();
    for (rank, &index) in old.iter().enumerate() {
        // While nothing stays ahead of it, an entry takes the comma that follows it.
        let is_leading = listed && index == rank;
        let cut = env::with_comma(text, list, index, !is_leading).filter(|_| listed || rank > 0);
        changes.push(cut.map_or((list[index].clone(), new.to_string()), |span| (span, String::new())));
    }
    changes
}

/// Whether a `NO_PROXY` list in the text has the new range.
pub(super) fn exempts(text: &str, new: IpNet) -> Result<bool> {
    Ok(env::lists(text, NO_PROXY)?.concat().into_iter().any(|entry| cidr::parse(&text[entry]) == Ok(new)))
}
