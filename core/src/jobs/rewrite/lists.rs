//! Adds new ranges to the lists of a manifest, and later removes the old ones from them.
//!
//! A list is a YAML list, or a string with commas such as `NO_PROXY`'s. An entry of it is one range or
//! address, or a NetworkPolicy's `ipBlock` together with its `except`.

use std::collections::HashSet;
use std::hash::Hash;

use serde_json::Value;

use super::NotRewritten;
use super::mapping::Mapping;
use crate::error::Result;
use crate::manifest::{Node, Reader, edit_each_document};
use crate::{cidr, text};

/// The fields whose lists say what a range is, or how to run a program. A second range there would be
/// refused. They are written as [`is_closed_list`] compares them.
const CLOSED_LISTS: [&str; 11] = [
    "args",
    "command",
    "clustercidr",
    "clusterdns",
    "clusterips",
    "extraargs",
    "podcidr",
    "podcidrs",
    "podsubnet",
    "servicecidr",
    "servicesubnet",
];

fn is_closed_list(key: &str) -> bool {
    let letters = key.replace(['-', '_'], "").to_ascii_lowercase();
    CLOSED_LISTS.contains(&letters.as_str())
}

/// What is done about a list's entry that has an old range.
#[derive(Clone, Copy)]
enum ListEdit {
    /// The moved entry is added after it, unless the list has that already.
    AddMoved,
    /// The moved entry is removed, if the list has it. The old entry, which has the comments, can then
    /// be rewritten in its place.
    RemoveMoved,
}

/// The text with each new range beside its old one. The mentions for which that is not possible are
/// added to `left`.
pub(super) fn add_beside(source: &str, mapping: &Mapping, left: &mut Vec<NotRewritten>) -> String {
    if let Some(edited) = edit_yaml(source, mapping, ListEdit::AddMoved)
        && let Ok(outside_lists) = find_outside_lists(&edited, mapping)
    {
        left.extend(outside_lists);
        return edited;
    }
    for line in text::lines(source) {
        let why = "is in a file that cannot be edited as YAML";
        left.extend(report_mentions(line.text, line.number, mapping, why));
    }
    source.to_owned()
}

/// The text without the entries that [`add_beside`] has added.
pub(super) fn remove_added(source: &str, mapping: &Mapping) -> String {
    // A file that is not YAML, such as a Helm template, has had nothing added.
    edit_yaml(source, mapping, ListEdit::RemoveMoved).unwrap_or_else(|| source.to_owned())
}

/// Returns `None` if the text cannot be edited as YAML.
fn edit_yaml(source: &str, mapping: &Mapping, edit: ListEdit) -> Option<String> {
    // A shell script or an env file is valid YAML too, as one long string.
    let mut is_plain_text = false;
    let edited = edit_each_document(source, |value| match value {
        Value::String(_) => is_plain_text = true,
        _ => edit_lists(value, mapping, edit),
    });
    edited.ok().filter(|_| !is_plain_text)
}

/// What a text becomes, if it is nothing but one old range or address.
fn moved_text(entry: &str, mapping: &Mapping) -> Option<String> {
    let mention = cidr::scan(entry).next()?;
    let is_whole_entry = mention.span.len() == entry.trim().len();
    is_whole_entry.then(|| mapping.new_text(entry, &mention))?
}

/// What an item of a YAML list becomes, if it is an entry with an old range.
fn moved_item(item: &Value, mapping: &Mapping) -> Option<Value> {
    if let Some(entry) = item.as_str() {
        return moved_text(entry, mapping).map(Value::from);
    }
    let mut moved = item.as_object()?.get("ipBlock")?.as_object()?.clone();
    moved["cidr"] = moved_text(moved.get("cidr")?.as_str()?, mapping)?.into();
    if let Some(Value::Array(exceptions)) = moved.get_mut("except") {
        for exception in exceptions {
            // Without one of its exceptions, the new block would allow more than the old one.
            *exception = mapping.moved_or_kept(exception.as_str()?)?.into();
        }
    }
    let mut item = item.clone();
    item["ipBlock"] = moved.into();
    Some(item)
}

/// Whether a string is single words with commas in between.
fn is_comma_list(text: &str) -> bool {
    let is_word = |entry: &str| !entry.trim().contains(char::is_whitespace);
    text.contains(',') && !text.trim_end().contains('\n') && text.split(',').all(is_word)
}

fn edit_lists(value: &mut Value, mapping: &Mapping, edit: ListEdit) {
    match value {
        Value::Array(items) => {
            for item in items.iter_mut() {
                if moved_item(item, mapping).is_none() {
                    edit_lists(item, mapping, edit);
                }
            }
            let edited = edit.apply(items, |item| moved_item(item, mapping));
            *items = edited.into_iter().map(|(_, item)| item).collect();
        }
        Value::Object(fields) => {
            for (_, field) in fields.iter_mut().filter(|(key, _)| !is_closed_list(key)) {
                edit_lists(field, mapping, edit);
            }
        }
        Value::String(text) if is_comma_list(text) => *text = edit_comma_list(text, mapping, edit),
        _ => {}
    }
}

fn edit_comma_list(text: &str, mapping: &Mapping, edit: ListEdit) -> String {
    let content = text.trim_end();
    let as_written = Vec::from_iter(content.split(','));
    let entries = Vec::from_iter(as_written.iter().map(|entry| entry.trim().to_owned()));
    let edited = edit.apply(&entries, |entry| moved_text(entry, mapping));
    // Each entry gets the spaces of the one that it is, or that it was made from.
    let with_spaces =
        |(index, entry): (usize, String)| as_written[index].replacen(&entries[index], &entry, 1);
    Vec::from_iter(edited.into_iter().map(with_spaces)).join(",") + &text[content.len()..]
}

impl ListEdit {
    /// The edited list. Each entry comes with the index of the one that it is, or that it was made from.
    fn apply<T: Clone + Eq + Hash>(
        self,
        entries: &[T],
        moved: impl Fn(&T) -> Option<T>,
    ) -> Vec<(usize, T)> {
        let present: HashSet<&T> = entries.iter().collect();
        let moved_entries: HashSet<T> = entries.iter().filter_map(&moved).collect();
        let mut edited = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            match self {
                Self::AddMoved => {
                    edited.push((index, entry.clone()));
                    let missing = moved(entry).filter(|new| !present.contains(new));
                    edited.extend(missing.map(|new| (index, new)));
                }
                Self::RemoveMoved if moved_entries.contains(entry) => {}
                Self::RemoveMoved => edited.push((index, entry.clone())),
            }
        }
        edited
    }
}

fn find_outside_lists(source: &str, mapping: &Mapping) -> Result<Vec<NotRewritten>> {
    let mut left = Vec::new();
    let mut reader = Reader::new(source);
    while let Some(document) = reader.next_document()? {
        collect_outside_lists(document.root(), mapping, &mut left)?;
    }
    Ok(left)
}

fn collect_outside_lists(
    node: Node<'_>,
    mapping: &Mapping,
    left: &mut Vec<NotRewritten>,
) -> Result<()> {
    for item in node.items().into_iter().flatten() {
        let may_be_entry = item.is_scalar() || item.get("ipBlock").is_some();
        if !may_be_entry || moved_item(&item.value()?, mapping).is_none() {
            collect_outside_lists(item, mapping, left)?;
        }
    }
    for (key, value) in node.pairs_or_empty() {
        collect_outside_lists(key, mapping, left)?;
        if key.text().is_some_and(is_closed_list) {
            let why = "is in a field that takes no second range";
            left.extend(report_mentions(
                &value.value()?.to_string(),
                value.line(),
                mapping,
                why,
            ));
        } else {
            collect_outside_lists(value, mapping, left)?;
        }
    }
    let scalar = node.text().unwrap_or_default();
    let why = "is not an entry of a list, so nothing can stand beside it";
    if is_comma_list(scalar) {
        for entry in scalar
            .split(',')
            .filter(|entry| moved_text(entry, mapping).is_none())
        {
            left.extend(report_mentions(entry, node.line(), mapping, why));
        }
    } else {
        for (index, line) in scalar.lines().enumerate() {
            left.extend(report_mentions(line, node.line() + index, mapping, why));
        }
    }
    Ok(())
}

fn report_mentions(text: &str, line: usize, mapping: &Mapping, why: &str) -> Vec<NotRewritten> {
    let reports = cidr::scan(text).filter_map(|mention| {
        let new_text = mapping.new_text(text, &mention)?;
        Some(NotRewritten {
            line,
            mention: text[mention.span].to_owned(),
            reason: format!("{why}; it becomes {new_text}"),
        })
    });
    reports.collect()
}
