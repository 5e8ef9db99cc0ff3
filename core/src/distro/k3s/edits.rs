//! Builds the actions that change k3s's settings on a host, each in the place where it takes effect.
//! They store only the setting's own text, because the same files hold the cluster's token.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::host::{Entry, Host, Origin, RangeKey};
use crate::action::{Action, EditFile, WriteFile};
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::hostfile::splice::{self, Setting, TextEdit};
use crate::hostfile::{env, flags};
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step, Summary};
use crate::ranges::{RangeReplacement, family_suffix};
use crate::text;

const NO_PROXY: &str = "NO_PROXY";

/// A drop-in that a plan writes as a whole.
#[derive(Clone, Copy)]
pub(super) struct DropIn {
    /// It starts with `zz-`, so that k3s reads it after the operator's own drop-ins.
    pub file_name: &'static str,
    /// The comment at its top.
    pub purpose: &'static str,
}

impl DropIn {
    pub(super) fn path(self, host: &Host<'_>) -> String {
        format!("{}/{}", host.drop_in_folder(), self.file_name)
    }

    pub(super) fn exists_on(self, host: &Host<'_>) -> bool {
        let path = self.path(host);
        host.config.iter().any(|(other, _)| *other == path)
    }

    /// Whether an entry is written in this drop-in.
    pub(super) fn holds(self, host: &Host<'_>, entry: &Entry) -> bool {
        matches!(&entry.origin, Origin::Key { path, .. } if *path == self.path(host))
    }

    /// The action that gives the drop-in these settings, unless it has them.
    pub(super) fn write(self, host: &Host<'_>, settings: &Value) -> Result<Option<WriteFile>> {
        self.set_content(host, Some(self.content(settings)))
    }

    pub(super) fn content(self, settings: &Value) -> String {
        let mut content = format!("# {}\n", self.purpose);
        for (key, value) in settings.as_object().into_iter().flatten() {
            content += &format!("{key}: {value}\n");
        }
        content
    }

    pub(super) fn remove(self, host: &Host<'_>) -> Result<Option<WriteFile>> {
        self.set_content(host, None)
    }

    fn set_content(self, host: &Host<'_>, after: Option<String>) -> Result<Option<WriteFile>> {
        let path = self.path(host);
        let before = host
            .snapshot
            .read_node_file(host.name, &path, |text| Ok(text.to_owned()))?;
        Ok((before != after).then(|| WriteFile {
            node: host.name.into(),
            path,
            before,
            after,
        }))
    }
}

/// One step for each action. Where there are several, their names are numbered.
pub(super) fn as_steps(name: &str, reason: &str, actions: Vec<Action>) -> Vec<Step> {
    let steps = actions
        .into_iter()
        .enumerate()
        .map(|(index, action)| match index {
            0 => Step::new(name, reason, action),
            _ => Step::new(&format!("{name}-{}", index + 1), reason, action),
        });
    steps.collect()
}

/// Adds these edits, and returns their rollback.
pub(super) fn add_all(steps: Vec<Step>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    for step in steps {
        undo.insert(0, draft.add_edit(step)?);
    }
    Ok(undo)
}

impl Host<'_> {
    /// The actions that put the new ranges in a setting.
    pub(super) fn set_ranges(
        &self,
        key: RangeKey,
        replacements: &[RangeReplacement],
    ) -> Result<Vec<Action>> {
        let with_new_ranges = |text: &str| {
            let rewritten = RangeReplacement::rewrite_field(replacements, &text.into());
            rewritten.as_str().unwrap_or(text).to_owned()
        };
        let entries = self.list(key.name);
        if !entries.is_empty() {
            return self.edit(&entries, &with_new_ranges);
        }
        let default = self.ranges(key)?[0].range.to_string();
        let wanted = with_new_ranges(&default);
        if wanted == default {
            return Ok(Vec::new());
        }
        Ok(Vec::from_iter(self.add_key(key.name, json!(wanted))?))
    }

    /// The actions that pass these entries through `change`. In the unit's files, `change` is given
    /// one [word](splice::words) at a time.
    pub(super) fn edit(
        &self,
        entries: &[Entry],
        change: &dyn Fn(&str) -> String,
    ) -> Result<Vec<Action>> {
        let mut keys_by_file: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        let mut spans_by_file: BTreeMap<&str, BTreeSet<(usize, usize)>> = BTreeMap::new();
        for entry in entries {
            match &entry.origin {
                Origin::Key { path, key } => {
                    keys_by_file.entry(path).or_default().insert(key);
                }
                Origin::Unit(sources) => {
                    for source in sources {
                        let span = (source.span.start, source.span.end);
                        spans_by_file.entry(&source.path).or_default().insert(span);
                    }
                }
            }
        }

        let mut actions = Vec::new();
        let change_entry = |text: &str| {
            let is_wanted = entries.iter().any(|entry| entry.text == text.trim());
            if is_wanted { change(text) } else { text.into() }
        };
        for (path, keys) in keys_by_file {
            let fields = keys
                .iter()
                .map(|key| FieldPath::default().key(key))
                .collect();
            let source = ConfigSource::file(self.name, path);
            actions.extend(source.edit(self.snapshot, fields, |value| {
                edit_strings(value, &change_entry)
            })?);
        }
        // One variable may hold many flags, so only the entries' own words may change.
        let own_words =
            BTreeSet::from_iter(entries.iter().flat_map(|entry| splice::words(&entry.text)));
        for (path, spans) in spans_by_file {
            let edit = self.snapshot.read_node_file(self.name, path, |text| {
                let words = spans
                    .iter()
                    .flat_map(|&(start, end)| splice::words(&text[start..end]));
                let changes = words
                    .filter(|word| own_words.contains(word))
                    .map(|word| (text::span_of(text, word), change(word)));
                TextEdit::new(Setting::Word, text, changes.collect())
            })?;
            actions.extend(
                edit.flatten()
                    .map(|edit| EditFile::new(self.name, path, edit).into()),
            );
        }
        Ok(actions)
    }

    /// The action that adds a key to the configuration file, which is created if need be.
    pub(super) fn add_key(&self, key: &str, value: Value) -> Result<Option<Action>> {
        let path = &self.config_file;
        let line = format!("{key}: {value}");
        let Some((_, mapping)) = self.config.iter().find(|(other, _)| other == path) else {
            let create = WriteFile {
                node: self.name.into(),
                path: path.clone(),
                before: None,
                after: Some(line + "\n"),
            };
            return Ok(Some(create.into()));
        };
        if mapping.is_object() {
            let edit = FieldEdit::set(FieldPath::default().key(key), mapping, value);
            return Ok(ConfigSource::file(self.name, path).action(self.snapshot, vec![edit]));
        }
        // The file has only comments. Removing a field again would leave `{}` in it.
        let edit = self.snapshot.read_node_file(self.name, path, |text| {
            TextEdit::new(Setting::Line, text, flags::at_end(text, &[line]))
        })?;
        Ok(edit
            .flatten()
            .map(|edit| EditFile::new(self.name, path, edit).into()))
    }

    /// The actions that make any `NO_PROXY` in the unit's files follow a range.
    pub(super) fn edit_no_proxy(&self, replacement: &RangeReplacement) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        for path in self.unit.files() {
            let edit = self.snapshot.read_node_file(self.name, path, |text| {
                let lists = env::lists(text, NO_PROXY)?;
                let changes = lists
                    .iter()
                    .flat_map(|list| replacement.no_proxy_changes(text, list));
                let setting = Setting::ListEntry {
                    variable: NO_PROXY.into(),
                };
                TextEdit::new(setting, text, changes.collect())
            })?;
            actions.extend(
                edit.flatten()
                    .map(|edit| EditFile::new(self.name, path, edit).into()),
            );
        }
        Ok(actions)
    }
}

/// Makes each `NO_PROXY` of a node follow the ranges, and returns the rollback.
pub(super) fn add_no_proxy_edits(
    node: &str,
    replacements: &[RangeReplacement],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    for replacement in replacements {
        let actions = Host::require(draft.state(), node)?.edit_no_proxy(replacement)?;
        let name = format!("edit-no-proxy{}", family_suffix(replacement.new));
        let why = "Calls within the cluster must not go through the HTTP proxy.";
        undo.splice(..0, add_all(as_steps(&name, why, actions), draft)?);
    }
    Ok(undo)
}

/// Tells the reviewer which later events keep the change of a range, and which undo it.
pub(super) fn describe_lasting(key: RangeKey, summary: &mut Summary) {
    summary
        .survives
        .push("Restarts, reboots and upgrades of k3s.".into());
    summary.undone_by.push(format!(
        "k3s's installer rewrites the unit, so give it the new {} if you pass that flag. A server \
         that joins later needs the new range too.",
        key.name
    ));
}

fn edit_strings(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items
            .iter()
            .map(|item| edit_strings(item, change))
            .collect(),
        other => other.clone(),
    }
}
