//! The review as text, with or without colour.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::{Entry, Page, Row, Tone, first_few};
use crate::plan::Finding;
use crate::text::printable;

const WIDTH: usize = 96;

pub(super) struct Terminal {
    pub out: String,
    colour: bool,
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::wrap(&printable(text), options)
        .into_iter()
        .map(Into::into)
        .collect()
}

impl Terminal {
    pub(super) fn new(colour: bool) -> Self {
        Self {
            out: String::new(),
            colour,
        }
    }

    fn write(&mut self, style: Style, text: &str) {
        let style = if self.colour { style } else { Style::new() };
        _ = write!(self.out, "{style}{}{style:#}", printable(text));
    }

    /// One line, never broken, so that it can be copied.
    fn line(&mut self, style: Style, indent: &str, text: &str) {
        self.out += indent;
        self.write(style, text);
        self.out.push('\n');
    }

    /// Prose. Lines after the first are indented to the width of `lead`.
    fn wrapped(&mut self, style: Style, lead: &str, text: &str) {
        let indent = " ".repeat(lead.len());
        for (index, line) in wrap(text, WIDTH - lead.len()).iter().enumerate() {
            self.line(style, if index == 0 { lead } else { &indent }, line);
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
        items
            .iter()
            .for_each(|item| self.wrapped(Style::new(), "  * ", item));
    }

    fn picture(&mut self, rows: &[Row]) {
        for row in rows {
            self.out += "  ";
            row.iter()
                .for_each(|(tone, cell)| self.write(style(*tone), cell));
            self.out.truncate(self.out.trim_end().len());
            self.out.push('\n');
        }
    }

    fn table<const N: usize>(&mut self, rows: &[[String; N]]) {
        /// A longer cell takes more lines.
        const WIDEST: usize = 36;
        let rows: Vec<[Vec<String>; N]> = rows
            .iter()
            .map(|row| row.each_ref().map(|cell| wrap(cell, WIDEST)))
            .collect();
        let width = |column: usize| {
            rows.iter()
                .flat_map(|row| &row[column])
                .map(|line| line.chars().count())
                .max()
        };
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0) + 3);
        for (index, row) in rows.iter().enumerate() {
            for line in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
                let cells = row.iter().zip(widths).map(|(cell, width)| {
                    format!("{:width$}", cell.get(line).map_or("", String::as_str))
                });
                let style = if index == 0 {
                    Style::new().dimmed()
                } else {
                    Style::new()
                };
                self.line(style, "  ", cells.collect::<String>().trim_end());
            }
        }
    }

    fn finding(&mut self, tone: Tone, label: &str, finding: &Finding) {
        self.line(
            style(tone).bold(),
            "  ",
            &format!("{label}: {}", finding.code),
        );
        self.wrapped(Style::new(), "    ", &finding.message);
        for place in first_few(finding.places.iter().map(ToString::to_string)) {
            self.line(Style::new(), "      ", &place);
        }
        self.wrapped(Style::new(), "    Remedy: ", &finding.remedy);
        let snippet = finding
            .snippet
            .iter()
            .flat_map(|yaml| yaml.lines())
            .map(str::to_owned);
        for command in snippet.chain(first_few(finding.commands.iter().cloned())) {
            self.line(AnsiColor::Cyan.on_default(), "      ", &command);
        }
    }

    fn nodes(&mut self, text: &str) {
        self.wrapped(Style::new().underline(), "  ", text);
    }

    fn step(&mut self, number: usize, entry: &Entry) {
        let (indent, dim) = ("      ", Style::new().dimmed());
        self.out += &format!("{number:>4}. ");
        self.write(Style::new(), &entry.title);
        if let Some(id) = &entry.id {
            self.write(dim, &format!("  [{id}]"));
        }
        self.out.push('\n');
        if let Some(reason) = &entry.reason {
            self.wrapped(dim, indent, reason);
        }
        for (sign, text) in &entry.diff {
            let colour = match sign {
                '-' => AnsiColor::Red,
                '+' => AnsiColor::Green,
                _ => AnsiColor::Cyan,
            };
            self.line(colour.on_default(), indent, &format!("{sign} {text}"));
        }
    }
}
