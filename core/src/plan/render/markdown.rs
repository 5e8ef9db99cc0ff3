//! The review as CommonMark, with GitHub's tables.

use super::{Entry, Page, Row, Tone, first_few};
use crate::plan::Finding;
use crate::text::printable;

#[derive(Default)]
pub(super) struct Markdown(pub String);

/// Text that stays text, at the start of a line too.
fn escaped(text: &str) -> String {
    let text = printable(text.trim());
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let ends_number = at == digits
            && matches!(c, '.' | ')')
            && matches!(text.as_bytes().get(at + 1), None | Some(b' '));
        if "\\`*_[]<>&|~#$".contains(c) || (at == 0 && "-+=".contains(c)) || ends_number {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// A run of backticks longer than any in the text.
fn fence(text: &str, shortest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}

fn code(text: &str) -> String {
    let (text, fence) = (printable(text), fence(text, 1));
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

impl Markdown {
    fn block(&mut self, indent: &str, text: &str) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        text.lines()
            .for_each(|line| self.0 += &format!("{indent}{line}\n"));
    }

    fn fenced(&mut self, indent: &str, language: &str, lines: impl IntoIterator<Item = String>) {
        let body: String = lines
            .into_iter()
            .map(|line| printable(line.trim_end()) + "\n")
            .collect();
        if !body.is_empty() {
            let fence = fence(&body, 3);
            self.block(indent, &format!("{fence}{language}\n{body}{fence}"));
        }
    }
}

impl Page for Markdown {
    fn title(&mut self, text: &str) {
        self.block("", &format!("# {}", escaped(text)));
    }

    fn heading(&mut self, text: &str) {
        self.block("", &format!("## {}", escaped(text)));
    }

    fn paragraph(&mut self, tone: Tone, text: &str) {
        let stress = if tone == Tone::Plain { "" } else { "**" };
        self.block("", &format!("{stress}{}{stress}", escaped(text)));
    }

    fn bullets(&mut self, items: &[String]) {
        self.block(
            "",
            &items
                .iter()
                .map(|item| format!("- {}\n", escaped(item)))
                .collect::<String>(),
        );
    }

    fn picture(&mut self, rows: &[Row]) {
        self.fenced(
            "",
            "text",
            rows.iter()
                .map(|row| row.iter().map(|(_, cell)| cell.as_str()).collect()),
        );
    }

    fn table<const N: usize>(&mut self, rows: &[[String; N]]) {
        let mut lines: Vec<String> = rows
            .iter()
            .map(|row| {
                format!(
                    "| {} |",
                    row.each_ref().map(|cell| escaped(cell)).join(" | ")
                )
            })
            .collect();
        lines.insert(1, "|---".repeat(N) + "|");
        self.block("", &lines.join("\n"));
    }

    fn finding(&mut self, _: Tone, label: &str, finding: &Finding) {
        self.block("", &format!("### {label}: {}", code(&finding.code)));
        self.paragraph(Tone::Plain, &finding.message);
        self.fenced(
            "",
            "text",
            first_few(finding.places.iter().map(ToString::to_string)),
        );
        self.block("", &format!("**Remedy:** {}", escaped(&finding.remedy)));
        self.fenced(
            "",
            "yaml",
            finding
                .snippet
                .iter()
                .flat_map(|yaml| yaml.lines())
                .map(str::to_owned),
        );
        self.fenced("", "sh", first_few(finding.commands.iter().cloned()));
    }

    fn nodes(&mut self, text: &str) {
        self.block("", &format!("*{}*", escaped(text)));
    }

    fn step(&mut self, number: usize, entry: &Entry) {
        let lead = format!("{number}. ");
        let indent = " ".repeat(lead.len());
        let id = entry
            .id
            .as_ref()
            .map_or(String::new(), |id| format!(" ({})", code(id)));
        self.block("", &format!("{lead}{}{id}", escaped(&entry.title)));
        if let Some(reason) = &entry.reason {
            self.block(&indent, &escaped(reason));
        }
        let line = |(sign, text): &(char, String)| {
            if *sign == '@' {
                format!("@@ {text} @@")
            } else {
                format!("{sign} {text}")
            }
        };
        self.fenced(&indent, "diff", entry.diff.iter().map(line));
    }
}
