//! Edits of collections in brackets or braces, JSON's too.

use super::Editor;
use super::entries::{Addition, Entries, Fate};
use super::write::Parent;
use crate::manifest::tree::Node;

impl<'d> Editor<'d> {
    /// At least one entry stays.
    pub(super) fn edit_flow(&mut self, node: Node<'d>, entries: &Entries<'d, '_>) {
        let (layout, slots) = (self.layout, &entries.slots);
        let place = |index: usize| layout.at(slots[index].value);
        let comma = |index: usize| layout.past(place(index).end, b',');
        // The comma, if it is on the entry's own line.
        let own_comma = |index: usize| {
            comma(index).filter(|&past| layout.past_spaces(place(index).end) + 1 == past)
        };
        let is_alone = |index: usize| {
            layout.starts_line(place(index).lead)
                && layout.ends_line(own_comma(index).unwrap_or(place(index).end))
                && comma(index) == own_comma(index)
        };
        let parent = |index: usize| Parent::Flow {
            collection: node,
            entry: slots[index].value,
        };
        let space = self.writer.flow_style(Some(node)).comma;
        let separator = |index: usize| match layout.starts_line(place(index).lead) {
            true => format!(",{}{}", layout.newline, layout.margin(place(index).lead)),
            false => format!(",{space}"),
        };
        let comment_of = |addition: &Addition<'d, '_>| {
            let end = addition
                .source
                .map(|(node, _)| layout.at(node))
                .filter(|at| layout.starts_line(at.lead))
                .map(|at| at.end);
            end.map_or("", |end| {
                layout.comment_after(if layout.is(end, b',') { end + 1 } else { end })
            })
        };
        let last = slots.len() - 1;
        let last_kept = slots.iter().rposition(|slot| !slot.goes()).unwrap_or(last);
        let has_comment_at_end = layout.source[place(last_kept).end..place(last).end].contains('#');
        let has_final_comma = comma(last).is_some();

        let mut additions = entries.additions.iter().peekable();
        for (index, slot) in slots.iter().enumerate() {
            let at = place(index);
            match slot.fate {
                Fate::Removed | Fate::Moved if is_alone(index) => {
                    let lines = layout.line_start(at.lead)..layout.next_line(at.end);
                    if matches!(slot.fate, Fate::Moved) {
                        self.splice(lines, "")
                    } else {
                        self.remove_lines(lines, usize::MAX)
                    }
                }
                Fate::Removed | Fate::Moved => {
                    // Before the last entry that stays, one takes the spaces after it. After that, those before it.
                    let end = own_comma(index).unwrap_or(at.end);
                    // One that starts the line of the closing bracket takes the line break too.
                    let closes = index > last_kept && !has_comment_at_end;
                    let trails = closes
                        || ((index > last_kept || layout.ends_line(end))
                            && !layout.starts_line(at.lead));
                    let spaces: &[char] = if closes {
                        &[' ', '\t', '\n', '\r']
                    } else {
                        &[' ', '\t']
                    };
                    let start = layout.source[..at.lead].trim_end_matches(spaces).len();
                    let start = start.max(
                        self.splices
                            .last()
                            .map_or(0, |splice| splice.span.end)
                            .min(at.lead),
                    );
                    self.splice(
                        if trails {
                            start..end
                        } else {
                            at.lead..layout.past_spaces(end)
                        },
                        "",
                    );
                    if let (Some(past), None) = (comma(index), own_comma(index)) {
                        self.splice(past - 1..past, "");
                    }
                }
                Fate::Idle | Fate::Stays(..) => {
                    while let Some(addition) =
                        additions.next_if(|addition| addition.before <= index)
                    {
                        let text = self.flow_entry(addition, entries, index, parent(index));
                        let comment = if layout.starts_line(at.lead) {
                            comment_of(addition)
                        } else {
                            ""
                        };
                        self.splice(
                            at.lead..at.lead,
                            text + &separator(index).replacen(',', &format!(",{comment}"), 1),
                        );
                    }
                    if let Fate::Stays(old, new) = slot.fate {
                        self.edit(slot.value, old, new, parent(index));
                    }
                }
            }
        }

        let at = place(last_kept);
        let added: Vec<(String, &str)> = additions
            .map(|addition| {
                (
                    self.flow_entry(addition, entries, last_kept, parent(last_kept)),
                    comment_of(addition),
                )
            })
            .collect();
        // `a:,` is one word to kubectl.
        if !added.is_empty()
            && at.begin == at.end
            && !at.lacks_colon
            && matches!(slots[last_kept].fate, Fate::Stays(_, new) if new.is_null())
        {
            self.splice(at.end..at.end, " ");
        }
        let on_own_lines = is_alone(last_kept) && !added.is_empty();
        match comma(last_kept) {
            None if on_own_lines => self.splice(at.end..at.end, ","),
            Some(past) if !on_own_lines && !has_final_comma => self.splice(past - 1..past, ""),
            _ => {}
        }
        let separator = separator(last_kept);
        if on_own_lines {
            for (number, (text, comment)) in (1..).zip(&added) {
                let comma = if has_final_comma || number < added.len() {
                    ","
                } else {
                    ""
                };
                self.insert_lines(
                    layout.next_line(at.end),
                    [layout.margin(at.lead), text, comma, comment, layout.newline].concat(),
                );
            }
        } else {
            // On a line with several entries, new ones join that line.
            let separator = if last_kept > 0 || is_alone(0) {
                separator
            } else {
                format!(",{space}")
            };
            self.splice(
                at.end..at.end,
                added
                    .iter()
                    .map(|(text, _)| format!("{separator}{text}"))
                    .collect::<String>(),
            );
        }
    }

    fn flow_entry(
        &mut self,
        addition: &Addition<'d, '_>,
        entries: &Entries<'d, '_>,
        near: usize,
        parent: Parent<'d>,
    ) -> String {
        match addition.source {
            Some((node, old)) => self.moved(
                self.layout.at(node).lead..self.layout.at(node).end,
                node,
                (old, addition.value),
                parent,
            ),
            None => {
                self.writer
                    .flow_entry(addition.key, addition.value, &entries.slots[near], parent)
            }
        }
    }
}
