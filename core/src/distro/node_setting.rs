//! A setting that holds a range in a file on a node, and the edit that gives it a new one.

use ipnet::IpNet;

use crate::action::{Action, EditFile, EditManifest};
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::hostfile::{env, flags};
use crate::manifest::{FieldPath, Selector};
use crate::ranges::RangeReplacement;
use crate::ranges::{TextChanges, replace_range};
use crate::snapshot::Snapshot;
use crate::{cidr, manifest, text};

pub(super) const ENVIRONMENT_FILE: &str = "/etc/environment";
const NO_PROXY: &str = "NO_PROXY";

/// How a file holds a range.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// The value of a flag, in a file with one flag on each line.
    Flag(&'static str),
    /// A variable for each address family. `CLUSTER_CIDR` stands for `IPv4_CLUSTER_CIDR` and
    /// `IPv6_CLUSTER_CIDR`.
    FamilyVariable(&'static str),
    /// One entry of `NO_PROXY`, among the user's own.
    NoProxy,
    /// A string in a YAML or JSON file. Given a range, the function returns the document and the
    /// field that hold the range of the same address family.
    Field(fn(IpNet) -> (Option<Selector>, FieldPath)),
}

#[derive(Clone, Copy)]
pub(super) struct NodeSetting {
    pub path: &'static str,
    pub syntax: Syntax,
}

fn family_variable(suffix: &str, family: IpNet) -> String {
    let version = if family.addr().is_ipv4() { 4 } else { 6 };
    format!("IPv{version}_{suffix}")
}

impl NodeSetting {
    pub(super) const ENVIRONMENT: Self = Self {
        path: ENVIRONMENT_FILE,
        syntax: Syntax::NoProxy,
    };

    /// The ranges that this setting has in a node's file. `family` is any range of the wanted
    /// address family, but a flag also yields its ranges of the other family. A `NO_PROXY` list
    /// yields none, since nothing shows which of its entries is the cluster's.
    pub(super) fn ranges(
        &self,
        snapshot: &Snapshot,
        node: &str,
        family: IpNet,
    ) -> Result<Vec<IpNet>> {
        let ranges = snapshot.read_node_file(node, self.path, |text| match self.syntax {
            Syntax::Flag(name) => flag_ranges(text, name),
            Syntax::FamilyVariable(suffix) => {
                let name = family_variable(suffix, family);
                let entries = env::lists(text, &name)?.concat();
                entries
                    .into_iter()
                    .map(|entry| {
                        parse_range(
                            &text[entry.clone()],
                            &name,
                            text::line_at(text, entry.start),
                        )
                    })
                    .collect()
            }
            Syntax::NoProxy => Ok(Vec::new()),
            Syntax::Field(locate) => {
                let (document, field) = locate(family);
                match manifest::find_string(text, document.as_ref(), &field)? {
                    Some((value, line)) if !value.is_empty() => {
                        Ok(vec![parse_range(&value, &field.to_string(), line)?])
                    }
                    _ => Ok(Vec::new()),
                }
            }
        })?;
        Ok(ranges.unwrap_or_default())
    }

    /// Whether a node's file already names this range.
    pub(super) fn has_range(&self, snapshot: &Snapshot, node: &str, range: IpNet) -> Result<bool> {
        let Syntax::NoProxy = self.syntax else {
            return Ok(self.ranges(snapshot, node, range)?.contains(&range));
        };
        let is_listed = snapshot.read_node_file(node, self.path, |text| {
            let entries = env::lists(text, NO_PROXY)?.concat();
            Ok(entries
                .into_iter()
                .any(|entry| cidr::parse(&text[entry]) == Ok(range)))
        })?;
        Ok(is_listed == Some(true))
    }

    /// The action that writes the new range into a node's file, if one is needed. With
    /// `drops_comments`, it also deletes lines on which the flag is commented out, because MicroK8s
    /// finds some flags with `grep`, and would match those lines.
    pub(super) fn edit(
        &self,
        snapshot: &Snapshot,
        node: &str,
        replacement: &RangeReplacement,
        drops_comments: bool,
    ) -> Result<Option<Action>> {
        let new = replacement.new;
        let action = snapshot.read_node_file(node, self.path, |text| {
            let mut changes = TextChanges::new();
            let setting = match self.syntax {
                Syntax::Flag(name) => {
                    changes = flag_changes(text, name, |value| replacement.rewrite_list(value))?;
                    if drops_comments {
                        changes.extend(commented_out_flag_removals(text, name));
                    }
                    Setting::Flag {
                        name: name.into(),
                        commented_out: drops_comments,
                    }
                }
                Syntax::FamilyVariable(suffix) if replacement.is_added() => {
                    changes = ipv6_assignments(text, suffix, new)?;
                    Setting::Line
                }
                Syntax::FamilyVariable(suffix) => {
                    let variable = family_variable(suffix, new);
                    for entry in env::lists(text, &variable)?.concat() {
                        changes.push((entry.clone(), replace_range(&text[entry], new)));
                    }
                    Setting::ListEntry { variable }
                }
                Syntax::NoProxy => {
                    for list in env::lists(text, NO_PROXY)? {
                        changes.extend(replacement.no_proxy_changes(text, &list));
                    }
                    Setting::ListEntry {
                        variable: NO_PROXY.into(),
                    }
                }
                Syntax::Field(locate) => {
                    let (document, field) = locate(new);
                    return self.edit_field(node, text, document, field, new);
                }
            };
            let edit = TextEdit::new(setting, text, changes)?;
            Ok(edit.map(|edit| EditFile::new(node, self.path, edit).into()))
        })?;
        Ok(action.flatten())
    }

    fn edit_field(
        &self,
        node: &str,
        text: &str,
        document: Option<Selector>,
        field: FieldPath,
        new: IpNet,
    ) -> Result<Option<Action>> {
        let Some((before, line)) = manifest::find_string(text, document.as_ref(), &field)? else {
            return Ok(None);
        };
        let after = replace_range(&before, new);
        if after == before {
            return Ok(None);
        }
        Ok(Some(
            EditManifest {
                node: node.into(),
                path: self.path.into(),
                document,
                field,
                line,
                before,
                after,
            }
            .into(),
        ))
    }
}

/// The changes that turn IPv6 on in a file of variables, and that give it a range.
fn ipv6_assignments(text: &str, suffix: &str, range: IpNet) -> Result<TextChanges> {
    let mut changes = TextChanges::new();
    for (variable, value) in [
        (family_variable("SUPPORT", range), "true".to_owned()),
        (family_variable(suffix, range), range.to_string()),
    ] {
        let assignment = format!("{variable}={value}");
        let Some(last) = env::lists(text, &variable)?.concat().pop() else {
            changes.extend(flags::at_end(text, &[assignment]));
            continue;
        };
        if text[last.clone()] != value {
            let line = text::lines(text).find(|line| line.next >= last.end);
            let whole = line.map_or(last.clone(), |line| text::span_of(text, line.text.trim()));
            let edited = [
                &text[whole.start..last.start],
                &value,
                &text[last.end..whole.end],
            ];
            changes.push((whole, edited.concat()));
        }
    }
    Ok(changes)
}

/// The ranges in the last use of a flag, which is the one that counts.
pub(super) fn flag_ranges(text: &str, name: &str) -> Result<Vec<IpNet>> {
    match flags::value(text, name) {
        Some(flag) if !flag.value.is_empty() => flag
            .value
            .split(',')
            .map(|part| parse_range(part, &format!("--{name}"), flag.line))
            .collect(),
        _ => Ok(Vec::new()),
    }
}

fn parse_range(value: &str, setting: &str, line: usize) -> Result<IpNet> {
    match cidr::parse_with_host_bits(value) {
        Ok(range) => Ok(range.trunc()),
        Err(error) => {
            let message =
                format!("{setting}: {error}. Correct it on the node, and collect the file again");
            Err(Error::new(error.code(), message).on_line(line))
        }
    }
}

/// The text changes that pass a flag's value through `change`. The last use of the flag becomes
/// `--name=value` on a line of its own. An earlier use is deleted if it is alone on its line.
pub(super) fn flag_changes(
    text: &str,
    name: &str,
    change: impl Fn(&str) -> String,
) -> Result<TextChanges> {
    let mut uses = flags::find(text, name);
    let Some(last) = uses.pop().filter(|last| !last.value.is_empty()) else {
        return Ok(TextChanges::new());
    };
    let wanted = format!("--{name}={}", change(&last.value));
    let mut changes = TextChanges::new();
    for earlier in uses {
        if !text[earlier.span.end..last.span.start].contains('\n') {
            let message = format!(
                "--{name} is given twice on this line; remove one, both here and on the node"
            );
            return Err(Error::new("flag-repeated", message).on_line(last.line));
        }
        changes.push(match flags::whole_line(text, &earlier.span) {
            Some(line) => (line, String::new()),
            // This use shares its line with other flags, so it gets the new value and stays.
            None => (earlier.span, wanted.clone()),
        });
    }
    changes.push(flags::on_own_line(text, &last.span, &wanted));
    Ok(changes)
}

fn commented_out_flag_removals(text: &str, name: &str) -> TextChanges {
    let lines = flags::commented_out(text, name)
        .into_iter()
        .filter_map(|span| flags::whole_line(text, &span));
    lines.map(|line| (line, String::new())).collect()
}
