//! Renders a bar chart of what each address range is used for, before and after the plan.

use super::Tone;
use crate::ranges::{RangeUsage, RangeUse};

const MOST_ROWS: usize = 12;
const LONGEST_BAR: usize = 12;
const RANGE_COLUMN: usize = 0;
const BEFORE_COLUMN: usize = 1;

/// A range, its use before, and its use after. The first two cells are padded to align the columns.
pub(super) type Row = [(Tone, String); 3];

fn plain(text: &str) -> (Tone, String) {
    (Tone::Plain, text.to_owned())
}

pub(super) fn rows(usages: &[RangeUsage]) -> Vec<Row> {
    // A cluster may have a route for every node, so the rows that matter least are left out.
    let mut shown = usages.to_vec();
    // `RangeUse` sorts free, pod and service ranges first.
    shown.sort_by_key(|usage| usage.before.min(usage.after));
    shown.truncate(MOST_ROWS);
    shown.sort();

    let mut rows = vec![["", "before", "after"].map(plain)];
    for usage in &shown {
        rows.push([
            plain(&usage.range.to_string()),
            bar(usage, usage.before, Tone::Bad),
            bar(usage, usage.after, Tone::Good),
        ]);
    }
    let more = usages.len() - shown.len();
    if more > 0 {
        rows.push([&format!("{more} more"), "", ""].map(plain));
    }
    pad_column(&mut rows, RANGE_COLUMN);
    pad_column(&mut rows, BEFORE_COLUMN);
    rows
}

fn pad_column(rows: &mut [Row], column: usize) {
    let widths = rows.iter().map(|row| row[column].1.chars().count());
    let width = widths.max().unwrap_or(0);
    for row in rows {
        let (_, cell) = &mut row[column];
        *cell = format!("{cell:width$}   ");
    }
}

/// A bar has one character for every two host bits of the range.
fn bar(usage: &RangeUsage, used_for: RangeUse, tone_if_changed: Tone) -> (Tone, String) {
    let (character, label) = match used_for {
        RangeUse::Free => ("·", "free"),
        RangeUse::Pods => ("█", "pods"),
        RangeUse::OtherPool => ("█", "other pool"),
        RangeUse::Services => ("▓", "services"),
        RangeUse::Nodes => ("░", "nodes"),
        RangeUse::Routed => ("░", "routed"),
        RangeUse::Avoided => ("░", "avoid"),
    };
    let host_bits = usage.range.max_prefix_len() - usage.range.prefix_len();
    let length = usize::from(host_bits / 2).clamp(1, LONGEST_BAR);
    let is_highlighted = usage.before != usage.after && used_for != RangeUse::Free;
    let tone = if is_highlighted {
        tone_if_changed
    } else {
        Tone::Plain
    };
    (tone, format!("{} {label}", character.repeat(length)))
}
