//! Renders a plan as CommonMark, with GitHub's tables, for `Plan::to_markdown`.

use super::{Entry, Page, Row, Tone, first_few};
use crate::action::DiffLine;
use crate::finding::Finding;
use crate::text::printable;

const NO_INDENT: &str = "";

#[derive(Default)]
pub(super) struct Markdown {
    pub out: String,
    /// The `#` signs that are added to every heading, to make it smaller.
    extra_level: &'static str,
}

/// Escapes whatever Markdown would read as markup, including a leading `-` or `1.`.
fn escaped(text: &str) -> String {
    let text = printable(text.trim());
    let leading_digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        let ends_word = matches!(text.as_bytes().get(index + 1), None | Some(b' '));
        let starts_numbered_list = index == leading_digits && ".)".contains(character) && ends_word;
        let starts_block = index == 0 && "-+=".contains(character);
        if "\\`*_[]<>&|~#$".contains(character) || starts_block || starts_numbered_list {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// A run of backticks that is longer than any in the text.
fn fence(text: &str, shortest: usize) -> String {
    let runs = text.split(|character| character != '`');
    let longest = runs.map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}

fn inline_code(text: &str) -> String {
    let fence = fence(text, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

impl Markdown {
    /// A page with small headings.
    pub(super) fn for_comment() -> Self {
        Self {
            extra_level: "##",
            ..Self::default()
        }
    }

    fn heading_of_level(&mut self, signs: &str, markdown: &str) {
        self.block(
            NO_INDENT,
            &format!("{}{signs} {markdown}", self.extra_level),
        );
    }

    /// Appends a Markdown block, such as a paragraph, with a blank line between it and the last.
    fn block(&mut self, indent: &str, text: &str) {
        if !self.out.is_empty() {
            self.out.push('\n');
        }
        for line in text.lines() {
            self.out += &format!("{indent}{line}\n");
        }
    }

    fn code_block(
        &mut self,
        indent: &str,
        language: &str,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        let mut body = String::new();
        for line in lines {
            body += &printable(line.as_ref().trim_end());
            body.push('\n');
        }
        if !body.is_empty() {
            let fence = fence(&body, 3);
            self.block(indent, &format!("{fence}{language}\n{body}{fence}"));
        }
    }
}

impl Page for Markdown {
    fn title(&mut self, text: &str) {
        self.heading_of_level("#", &escaped(text));
    }

    fn heading(&mut self, text: &str) {
        self.heading_of_level("##", &escaped(text));
    }

    fn paragraph(&mut self, tone: Tone, text: &str) {
        let bold = if tone == Tone::Plain { "" } else { "**" };
        self.block(NO_INDENT, &format!("{bold}{}{bold}", escaped(text)));
    }

    fn bullets(&mut self, items: &[String]) {
        let lines = items.iter().map(|item| format!("- {}\n", escaped(item)));
        self.block(NO_INDENT, &String::from_iter(lines));
    }

    fn picture(&mut self, rows: &[Row]) {
        let line = |row: &Row| String::from_iter(row.iter().map(|(_, cell)| cell.as_str()));
        self.code_block(NO_INDENT, "text", rows.iter().map(line));
    }

    fn table<const N: usize>(&mut self, rows: &[[String; N]]) {
        let mut lines = Vec::new();
        for row in rows {
            let cells = row.each_ref().map(|cell| escaped(cell));
            lines.push(format!("| {} |", cells.join(" | ")));
        }
        lines.insert(1, "|---".repeat(N) + "|");
        self.block(NO_INDENT, &lines.join("\n"));
    }

    fn finding(&mut self, _: Tone, label: &str, finding: &Finding) {
        self.heading_of_level("###", &format!("{label}: {}", inline_code(&finding.code)));
        self.paragraph(Tone::Plain, &finding.message);
        self.code_block(NO_INDENT, "text", first_few(&finding.places));
        self.block(
            NO_INDENT,
            &format!("**Remedy:** {}", escaped(&finding.remedy)),
        );
        if let Some(yaml) = &finding.snippet {
            self.code_block(NO_INDENT, "yaml", yaml.lines());
        }
        self.code_block(NO_INDENT, "sh", first_few(&finding.commands));
    }

    fn nodes(&mut self, text: &str) {
        self.block(NO_INDENT, &format!("*{}*", escaped(text)));
    }

    fn step(&mut self, number: usize, entry: &Entry) {
        let marker = format!("{number}. ");
        let indent = " ".repeat(marker.len());
        let id = match &entry.id {
            Some(id) => format!(" ({})", inline_code(id)),
            None => String::new(),
        };
        self.block(NO_INDENT, &format!("{marker}{}{id}", escaped(&entry.title)));
        if let Some(reason) = &entry.reason {
            self.block(&indent, &escaped(reason));
        }
        let lines = entry.diff.iter().map(|DiffLine { sign, text }| match sign {
            '@' => format!("@@ {text} @@"),
            _ => format!("{sign} {text}"),
        });
        self.code_block(&indent, "diff", lines);
    }
}
