//! Parses the arguments of `kubectl taint`, and applies them to a Node's taints.

use std::str::FromStr;

use super::node_taint::{Taint, invalid_taint};
use super::rules::{MAX_ENTRIES, check_edit_count};
use crate::error::{Error, Result};

/// One argument of `kubectl taint`.
pub(crate) struct Edit {
    /// In a removal, the value is ignored, and an empty effect means every effect.
    pub taint: Taint,
    pub removes: bool,
}

/// An addition, replacement or removal at one position of a Node's `spec.taints`.
pub(crate) struct Change {
    pub position: usize,
    pub before: Option<Taint>,
    pub after: Option<Taint>,
}

impl Edit {
    pub(crate) fn parse(argument: &str) -> Result<Self> {
        let argument = argument.trim();
        let invalid = |problem: String| invalid_taint(argument, &problem);
        let removes = argument.ends_with('-');
        let spec = argument.strip_suffix('-').unwrap_or(argument);

        if let Some((key_and_value, effect)) = spec.split_once(':') {
            let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
            let taint = Taint::new(key, value, effect);
            taint.check().map_err(invalid)?;
            return Ok(Self { taint, removes });
        }
        // Only the form `key-` may omit the effect.
        if !removes || spec.contains('=') {
            let advice = "write `key=value:Effect` to add a taint, or `key:Effect-` or `key-` \
                          to remove one";
            return Err(invalid_taint(argument, advice));
        }
        let taint = Taint::new(spec, "", "");
        taint.check_key_and_value().map_err(invalid)?;
        Ok(Self { taint, removes })
    }

    /// Parses several arguments. An error comes with the index of the argument that caused it.
    pub(crate) fn parse_all(arguments: &[impl AsRef<str>]) -> Result<Vec<Self>, (usize, Error)> {
        // If there are too many arguments, the error is for the first one over the limit.
        check_edit_count(arguments.len()).map_err(|error| (MAX_ENTRIES, error))?;
        let mut edits: Vec<Self> = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let argument = argument.as_ref();
            let edit = Self::parse(argument).map_err(|error| (index, error))?;
            if let Some(conflict) = edits
                .iter()
                .position(|earlier| earlier.conflicts_with(&edit))
            {
                let earlier = arguments[conflict].as_ref();
                let message = format!(
                    "\"{earlier}\" and \"{argument}\" change the same taint; keep one of \
                     them"
                );
                return Err((index, Error::new("taint-invalid", message)));
            }
            edits.push(edit);
        }
        Ok(edits)
    }

    /// Whether this edit removes or replaces the given taint.
    fn affects(&self, taint: &Taint) -> bool {
        let effect_matches = self.taint.effect.is_empty() || self.taint.effect == taint.effect;
        self.taint.key == taint.key && effect_matches
    }

    /// Whether kubectl refuses to make both edits in one command.
    fn conflicts_with(&self, other: &Self) -> bool {
        if self.removes && other.removes {
            return false;
        }
        self.affects(&other.taint) || other.affects(&self.taint)
    }
}

impl FromStr for Taint {
    type Err = Error;

    fn from_str(taint_text: &str) -> Result<Self> {
        let edit = Edit::parse(taint_text)?;
        if edit.removes {
            return Err(invalid_taint(
                taint_text,
                "a '-' at the end means that the taint is to be removed",
            ));
        }
        Ok(edit.taint)
    }
}

/// The changes that the edits make to a list of taints.
///
/// Additions and replacements come first, and then removals from the end of the list backward. So
/// if the changes are applied in order, no removal shifts the position of a later change.
pub(crate) fn changes(taints: &[Taint], edits: &[Edit]) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut length = taints.len();
    for edit in edits.iter().filter(|edit| !edit.removes) {
        match taints.iter().position(|taint| edit.affects(taint)) {
            Some(position) if taints[position].value == edit.taint.value => {}
            Some(position) => changes.push(Change {
                position,
                before: Some(taints[position].clone()),
                after: Some(edit.taint.clone()),
            }),
            None => {
                changes.push(Change {
                    position: length,
                    before: None,
                    after: Some(edit.taint.clone()),
                });
                length += 1;
            }
        }
    }
    for (position, taint) in taints.iter().enumerate().rev() {
        let is_removed = edits.iter().any(|edit| edit.removes && edit.affects(taint));
        if is_removed {
            changes.push(Change {
                position,
                before: Some(taint.clone()),
                after: None,
            });
        }
    }
    changes
}

/// A node's taints after `kubectl taint --overwrite` with these arguments.
///
/// `key=value:Effect` adds a taint, and `key:Effect-` or `key-` removes one. Unlike kubectl, this
/// keeps the order of the list, and does not fail when a taint to remove is already absent.
///
/// # Errors
///
/// Fails if an argument is malformed, or if two arguments change the same taint.
pub fn edit(taints: &[Taint], edits: &[&str]) -> Result<Vec<Taint>> {
    let edits = Edit::parse_all(edits).map_err(|(_, error)| error)?;
    let mut edited = taints.to_vec();
    for change in changes(taints, &edits) {
        if change.before.is_some() {
            edited.remove(change.position);
        }
        if let Some(taint) = change.after {
            edited.insert(change.position, taint);
        }
    }
    Ok(edited)
}
