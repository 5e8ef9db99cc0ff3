//! The address space before and after, as rows of bars.

use super::Tone;
use crate::plan::{Usage, Use};

const MOST_ROWS: usize = 12;

/// Cells of equal width from row to row, each with its tone.
pub(super) type Row = [(Tone, String); 3];

pub(super) fn rows(usages: &[Usage]) -> Vec<Row> {
    // A cluster may have a route for every node, so the rows that matter least give way.
    let mut shown = usages.to_vec();
    shown.sort_by_key(|usage| usage.before.min(usage.after));
    shown.truncate(MOST_ROWS);
    shown.sort();

    let plain = |text: &str| (Tone::Plain, text.to_owned());
    let mut rows = vec![["", "before", "after"].map(plain)];
    for usage in &shown {
        let tone = |used: Use, changed| {
            if usage.before != usage.after && used != Use::Free {
                changed
            } else {
                Tone::Plain
            }
        };
        let before = (tone(usage.before, Tone::Bad), bar(usage, usage.before));
        rows.push([
            plain(&usage.range.to_string()),
            before,
            (tone(usage.after, Tone::Good), bar(usage, usage.after)),
        ]);
    }
    if usages.len() > shown.len() {
        rows.push([&format!("{} more", usages.len() - shown.len()), "", ""].map(plain));
    }
    for column in 0..2 {
        let width = rows
            .iter()
            .map(|row| row[column].1.chars().count())
            .max()
            .unwrap_or(0);
        rows.iter_mut()
            .for_each(|row| row[column].1 = format!("{:width$}   ", row[column].1));
    }
    rows
}

/// One cell for every two bits of the range's size.
fn bar(usage: &Usage, used: Use) -> String {
    let (cell, label) = match used {
        Use::Free => ("·", "free"),
        Use::Pods => ("█", "pods"),
        Use::OtherPool => ("█", "other pool"),
        Use::Services => ("▓", "services"),
        Use::Nodes => ("░", "nodes"),
        Use::Routed => ("░", "routed"),
        Use::Avoided => ("░", "avoid"),
    };
    let bits = usage.range.max_prefix_len() - usage.range.prefix_len();
    format!(
        "{} {label}",
        cell.repeat(usize::from(bits / 2).clamp(1, 12))
    )
}
