//! Renders a plan as text for a terminal: plain for `Display`, and coloured for `Plan::to_ansi`.

use crate::action::DiffLine;
use crate::finding::Finding;
use anstyle::{AnsiColor, Style};

use super::{Entry, Page, Row, Tone, first_few};
use crate::text::printable;

const PAGE_WIDTH: usize = 96;
/// A table's cell that is longer than this takes several lines.
const CELL_WIDTH: usize = 36;
const COLUMN_GAP: usize = 3;

pub(super) struct Terminal {
    pub out: String,
    has_colour: bool,
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

/// Breaks lines only at spaces, so that paths and names can be copied.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    let text = printable(text);
    textwrap::wrap(&text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

impl Terminal {
    pub(super) fn plain() -> Self {
        Self {
            out: String::new(),
            has_colour: false,
        }
    }

    pub(super) fn with_colour() -> Self {
        Self {
            has_colour: true,
            ..Self::plain()
        }
    }

    fn write(&mut self, style: Style, text: &str) {
        let style = if self.has_colour { style } else { Style::new() };
        self.out += &format!("{style}{}{style:#}", printable(text));
    }

    /// Writes one line. It is never broken, so that it can be copied.
    fn line(&mut self, style: Style, indent: &str, text: &str) {
        self.out += indent;
        self.write(style, text);
        self.out.push('\n');
    }

    /// Writes prose after a prefix. Further lines are indented to the width of the prefix.
    fn wrapped(&mut self, style: Style, prefix: &str, text: &str) {
        let indent = " ".repeat(prefix.len());
        for (index, line) in wrap(text, PAGE_WIDTH - prefix.len()).iter().enumerate() {
            let start = if index == 0 { prefix } else { &indent };
            self.line(style, start, line);
        }
    }

    /// Writes a table's row. Each of its cells is a list of lines.
    fn table_row(&mut self, style: Style, cells: &[Vec<String>], widths: &[usize]) {
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);
        for index in 0..height {
            let mut line = String::new();
            for (cell, &width) in cells.iter().zip(widths) {
                let text = cell.get(index).map_or("", String::as_str);
                line += &format!("{text:width$}");
            }
            self.line(style, "  ", line.trim_end());
        }
    }
}

impl Page for Terminal {
    fn title(&mut self, text: &str) {
        self.wrapped(Style::new().bold(), "", text);
    }

    fn heading(&mut self, text: &str) {
        self.out.push('\n');
        self.title(text);
    }

    fn paragraph(&mut self, tone: Tone, text: &str) {
        self.wrapped(style(tone), "  ", text);
    }

    fn bullets(&mut self, items: &[String]) {
        for item in items {
            self.wrapped(Style::new(), "  * ", item);
        }
    }

    fn picture(&mut self, rows: &[Row]) {
        for row in rows {
            self.out += "  ";
            for (tone, cell) in row {
                self.write(style(*tone), cell);
            }
            self.out.truncate(self.out.trim_end().len());
            self.out.push('\n');
        }
    }

    fn table<const N: usize>(&mut self, rows: &[[String; N]]) {
        let wrap_cells = |row: &[String; N]| row.each_ref().map(|cell| wrap(cell, CELL_WIDTH));
        let rows: Vec<[Vec<String>; N]> = rows.iter().map(wrap_cells).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            let lines = rows.iter().flat_map(|row| &row[column]);
            let longest = lines.map(|line| line.chars().count()).max();
            longest.unwrap_or(0) + COLUMN_GAP
        });
        for (index, row) in rows.iter().enumerate() {
            let is_heading = index == 0;
            let style = if is_heading {
                Style::new().dimmed()
            } else {
                Style::new()
            };
            self.table_row(style, row, &widths);
        }
    }

    fn finding(&mut self, tone: Tone, label: &str, finding: &Finding) {
        let heading = format!("{label}: {}", finding.code);
        self.line(style(tone).bold(), "  ", &heading);
        self.wrapped(Style::new(), "    ", &finding.message);
        for place in first_few(&finding.places) {
            self.line(Style::new(), "      ", &place);
        }
        self.wrapped(Style::new(), "    Remedy: ", &finding.remedy);
        let code_style = AnsiColor::Cyan.on_default();
        for line in finding.snippet.iter().flat_map(|yaml| yaml.lines()) {
            self.line(code_style, "      ", line);
        }
        for command in first_few(&finding.commands) {
            self.line(code_style, "      ", &command);
        }
    }

    fn nodes(&mut self, text: &str) {
        self.wrapped(Style::new().underline(), "  ", text);
    }

    fn step(&mut self, number: usize, entry: &Entry) {
        let indent = "      ";
        let dimmed = Style::new().dimmed();
        self.out += &format!("{number:>4}. ");
        self.write(Style::new(), &entry.title);
        if let Some(id) = &entry.id {
            self.write(dimmed, &format!("  [{id}]"));
        }
        self.out.push('\n');
        if let Some(reason) = &entry.reason {
            self.wrapped(dimmed, indent, reason);
        }
        for DiffLine { sign, text } in &entry.diff {
            let colour = match sign {
                '-' => AnsiColor::Red,
                '+' => AnsiColor::Green,
                _ => AnsiColor::Cyan,
            };
            self.line(colour.on_default(), indent, &format!("{sign} {text}"));
        }
    }
}
