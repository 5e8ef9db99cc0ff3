//! The effects and limits that taints and tolerations share.

use crate::error::{Error, Result};
use crate::text;

pub(crate) const NO_EXECUTE: &str = "NoExecute";
pub(crate) const NO_SCHEDULE: &str = "NoSchedule";
const EFFECTS: [&str; 3] = [NO_SCHEDULE, "PreferNoSchedule", NO_EXECUTE];

/// The most edits in one call, which is more than any node or pod needs. There is a limit because
/// each edit is compared with every other.
pub(crate) const MAX_ENTRIES: usize = 1000;

/// Checks that an effect exists. An error suggests what to write instead.
pub(super) fn check_effect(effect: &str) -> Result<(), String> {
    if EFFECTS.contains(&effect) {
        return Ok(());
    }
    match text::closest_word(effect, EFFECTS) {
        Some(similar) => Err(format!("did you mean {similar}?")),
        None => Err(format!("the valid effects are {}", text::listed(EFFECTS))),
    }
}

pub(super) fn check_edit_count(count: usize) -> Result<()> {
    if count > MAX_ENTRIES {
        let message = format!("there may be at most {MAX_ENTRIES} edits at once");
        return Err(Error::new("too-large", message));
    }
    Ok(())
}
