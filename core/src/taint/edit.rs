//! The arguments of `kubectl taint`, and what they make of a node's taints.

use super::{MAX_ENTRIES, Taint, check_count, effect_flaw, invalid};
use crate::error::{Error, Result};

/// One argument.
pub(crate) struct Edit {
    /// In a removal, the value is ignored and an empty effect stands for all.
    pub taint: Taint,
    pub removes: bool,
}

/// What becomes of one entry of the list.
pub(crate) struct Change {
    pub position: usize,
    pub before: Option<Taint>,
    pub after: Option<Taint>,
}

impl Edit {
    pub(crate) fn parse(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        let (spec, removes) = typed
            .strip_suffix('-')
            .map_or((typed, false), |spec| (spec, true));
        let (taint, flaw) = match spec.split_once(':') {
            Some((pair, effect)) => {
                let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
                (Taint::new(key, value, effect), effect_flaw(effect))
            }
            None if removes && !spec.contains('=') => (Taint::new(spec, "", ""), None),
            None => {
                return Err(invalid(
                    typed,
                    "write `key=value:Effect` to add one, and `key:Effect-` or `key-` to remove",
                ));
            }
        };
        match flaw.or_else(|| taint.label_flaw()) {
            Some(flaw) => Err(invalid(typed, &flaw)),
            None => Ok(Self { taint, removes }),
        }
    }

    /// An error comes with the index of the argument at fault.
    pub(crate) fn parse_all(arguments: &[impl AsRef<str>]) -> Result<Vec<Self>, (usize, Error)> {
        check_count(arguments.len()).map_err(|error| (MAX_ENTRIES, error))?;
        let mut edits: Vec<Self> = Vec::new();
        for (index, typed) in arguments.iter().map(AsRef::as_ref).enumerate() {
            let edit = Self::parse(typed).map_err(|error| (index, error))?;
            if let Some(earlier) = edits.iter().position(|earlier| earlier.contradicts(&edit)) {
                let earlier = arguments[earlier].as_ref();
                let message =
                    format!("\"{earlier}\" and \"{typed}\" are about the same taint; keep one");
                return Err((index, Error::new("taint-invalid", message)));
            }
            edits.push(edit);
        }
        Ok(edits)
    }

    /// Whether it removes this taint, or takes its place.
    fn concerns(&self, taint: &Taint) -> bool {
        self.taint.key == taint.key
            && (self.taint.effect.is_empty() || self.taint.effect == taint.effect)
    }

    /// Whether kubectl refuses the two together.
    fn contradicts(&self, other: &Self) -> bool {
        !(self.removes && other.removes)
            && (self.concerns(&other.taint) || other.concerns(&self.taint))
    }
}

/// Additions, and then removals. Each position is right when its turn comes.
pub(crate) fn changes(taints: &[Taint], edits: &[Edit]) -> Vec<Change> {
    let (mut changes, mut length) = (Vec::new(), taints.len());
    for edit in edits.iter().filter(|edit| !edit.removes) {
        let position = taints
            .iter()
            .position(|taint| edit.concerns(taint))
            .unwrap_or(length);
        let before = taints.get(position).cloned();
        if before
            .as_ref()
            .is_none_or(|before| before.value != edit.taint.value)
        {
            length += usize::from(before.is_none());
            changes.push(Change {
                position,
                before,
                after: Some(edit.taint.clone()),
            });
        }
    }
    for (position, taint) in taints.iter().enumerate().rev() {
        if edits
            .iter()
            .any(|edit| edit.removes && edit.concerns(taint))
        {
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
/// `key=value:Effect` adds one, and `key:Effect-` or `key-` removes. Unlike kubectl, this keeps the list's
/// order, and takes the removal of a taint that is not there for done.
///
/// # Errors
///
/// An argument is malformed, or two are about the same taint.
pub fn edit(taints: &[Taint], edits: &[&str]) -> Result<Vec<Taint>> {
    let mut edited = taints.to_vec();
    for Change {
        position,
        before,
        after,
    } in changes(taints, &Edit::parse_all(edits).map_err(|(_, error)| error)?)
    {
        edited.splice(position..position + usize::from(before.is_some()), after);
    }
    Ok(edited)
}
