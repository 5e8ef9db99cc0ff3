//! Reads the command line and the environment that systemd gives a service.
//!
//! Each word remembers where it is written, so that a plan can edit it there. A unit's other words
//! may be secrets, so no error quotes any.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::text;

/// A stretch of one of a service's files.
#[derive(Clone)]
pub(crate) struct Source {
    pub path: String,
    pub span: Range<usize>,
    pub line: usize,
}

/// An argument or a variable's value, without its quotes.
#[derive(Clone)]
pub(crate) struct Word {
    pub text: String,
    /// Where it is written, followed by where any variables in it are.
    pub sources: Vec<Source>,
}

/// A service's settings, as far as its files have been read.
#[derive(Default)]
pub(crate) struct Service {
    exec_start: Vec<Word>,
    environment: BTreeMap<String, Word>,
}

impl Service {
    /// Reads the unit's own file, or one of its drop-ins. They must come in systemd's order.
    pub(crate) fn read_unit_file(&mut self, path: &str, text: &str) -> Result<()> {
        let mut entry_end = 0;
        for line in text::lines(text) {
            let entry = line.text.trim_start_matches('\u{feff}').trim_start();
            let Some((key, value)) = entry.split_once('=') else {
                continue;
            };
            if line.start < entry_end || is_comment(entry) {
                continue;
            }
            let start = text::span_of(text, value).start;
            entry_end = end_of_entry(text, start);
            match key.trim_end() {
                "ExecStart" => self.exec_start = split_words(path, text, start..entry_end)?,
                "Environment" => {
                    let assignments = split_words(path, text, start..entry_end)?;
                    if assignments.is_empty() {
                        self.environment.clear();
                    }
                    assignments.into_iter().for_each(|word| self.assign(word));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads an `EnvironmentFile`. These come after the unit's files, whose variables they override.
    pub(crate) fn read_environment_file(&mut self, path: &str, text: &str) -> Result<()> {
        let mut value_end = 0;
        for line in text::lines(text) {
            let entry = line.text.trim_start_matches('\u{feff}').trim_start();
            let Some((name, rest)) = entry.split_once('=') else {
                continue;
            };
            if line.start < value_end || is_comment(entry) {
                continue;
            }
            let start = text::span_of(text, rest.trim_start()).start;
            let span = match text[start..].chars().next() {
                Some(quote @ ('"' | '\'')) => {
                    let Some(end) = closing_quote(text, start + 1, quote) else {
                        return Err(open_quote_error(line.number));
                    };
                    start + 1..end
                }
                _ => start..end_of_entry(text, start),
            };
            value_end = span.end;
            let value = text[span.clone()].replace("\\\r\n", "").replace("\\\n", "");
            let source = Source {
                path: path.into(),
                span,
                line: line.number,
            };
            let word = Word {
                text: value.trim().into(),
                sources: vec![source],
            };
            self.environment.insert(name.trim_end().into(), word);
        }
        Ok(())
    }

    fn assign(&mut self, assignment: Word) {
        if let Some((name, value)) = assignment.text.split_once('=') {
            let word = Word {
                text: value.into(),
                sources: assignment.sources,
            };
            self.environment.insert(name.into(), word);
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&Word> {
        self.environment.get(name)
    }

    /// The command line. `$NAME` alone becomes the words of that variable, and `${NAME}` becomes its
    /// whole value.
    pub(crate) fn command_line(&self) -> Vec<Word> {
        let mut words = Vec::new();
        for word in &self.exec_start {
            match word.text.strip_prefix('$') {
                Some(name) if !name.starts_with(['{', '$']) => words.extend(self.words_of(name)),
                _ => words.push(self.with_variables(word)),
            }
        }
        words
    }

    fn words_of(&self, name: &str) -> Vec<Word> {
        let Some(value) = self.variable(name) else {
            return Vec::new();
        };
        let words = value.text.split_whitespace().map(|word| Word {
            text: word.replace(['"', '\''], ""),
            sources: value.sources.clone(),
        });
        words.collect()
    }

    fn with_variables(&self, word: &Word) -> Word {
        let mut expanded = Word {
            text: String::new(),
            sources: word.sources.clone(),
        };
        let mut rest = word.text.as_str();
        while let Some((before, reference)) = rest.split_once("${")
            && let Some((name, after)) = reference.split_once('}')
        {
            expanded.text += before;
            if let Some(value) = self.variable(name) {
                expanded.text += &value.text;
                expanded.sources.extend(value.sources.clone());
            }
            rest = after;
        }
        expanded.text += rest;
        expanded
    }
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

fn open_quote_error(line: usize) -> Error {
    let message = "a quote is never closed; close it, both here and on the node";
    Error::new("env-syntax", message).on_line(line)
}

/// Where the entry ends whose value starts at `start`. A backslash continues a line, even past a
/// line of comment.
fn end_of_entry(text: &str, start: usize) -> usize {
    let mut lines = text::lines(&text[start..]).enumerate();
    let last = lines.find(|(index, line)| {
        let is_skipped = *index > 0 && is_comment(line.text);
        !is_skipped && !line.text.ends_with('\\')
    });
    last.map_or(text.len(), |(_, line)| text::span_of(text, line.text).end)
}

fn closing_quote(text: &str, start: usize, quote: char) -> Option<usize> {
    let mut characters = text[start..].char_indices();
    while let Some((index, character)) = characters.next() {
        if character == quote {
            return Some(start + index);
        }
        if character == '\\' && quote == '"' {
            characters.next();
        }
    }
    None
}

/// Splits an entry's value at the spaces that are not quoted.
fn split_words(path: &str, text: &str, value: Range<usize>) -> Result<Vec<Word>> {
    let first_line = text::line_at(text, value.start);
    let mut words: Vec<Word> = Vec::new();
    let mut is_in_word = false;
    let mut open_quote = None;
    for (index, line) in text::lines(&text[value]).enumerate() {
        if index > 0 && is_comment(line.text) {
            continue;
        }
        let content = line.text.strip_suffix('\\').unwrap_or(line.text);
        let start = text::span_of(text, content).start;
        // systemd joins the lines with a space.
        let mut characters = content.char_indices().chain([(content.len(), ' ')]);
        while let Some((offset, character)) = characters.next() {
            let position = start + offset;
            if character.is_whitespace() && open_quote.is_none() {
                if let Some(word) = words.last_mut().filter(|_| is_in_word) {
                    word.sources[0].span.end = position;
                }
                is_in_word = false;
                continue;
            }
            if !is_in_word {
                is_in_word = true;
                let source = Source {
                    path: path.into(),
                    span: position..position,
                    line: first_line + index,
                };
                words.push(Word {
                    text: String::new(),
                    sources: vec![source],
                });
            }
            let word = &mut words.last_mut().expect("a word has been started").text;
            match character {
                '\\' => word.extend(characters.next().map(|(_, escaped)| escaped)),
                '"' | '\'' if open_quote.is_none() => open_quote = Some(character),
                _ if open_quote == Some(character) => open_quote = None,
                _ => word.push(character),
            }
        }
    }
    match open_quote {
        Some(_) => Err(open_quote_error(first_line)),
        None => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command_line(unit: &str, environment_file: &str) -> Vec<String> {
        let mut service = Service::default();
        service.read_unit_file("unit", unit).unwrap();
        service
            .read_environment_file("env", environment_file)
            .unwrap();
        let words = service.command_line().into_iter();
        words.map(|word| word.text).collect()
    }

    #[test]
    fn a_command_line_is_read_however_it_was_typed() {
        for (unit, environment_file) in [
            ("ExecStart=k3s server --a=b", ""),
            ("\u{feff}ExecStart = k3s  server \"--a=b\"\r\n", ""),
            ("ExecStart=k3s \\\n    server \\\n\t'--a=b' \\\n\n", ""),
            (
                "ExecStart=k3s \\\r\n# --x \\\r\n; --y\r\n server --a='b'\r\n",
                "",
            ),
            ("ExecStart=old\nExecStart=\nExecStart=k3s server --a=b", ""),
            (
                "#ExecStart=old\nExecStart=k3s server --a=b\nExecStartPre=x",
                "",
            ),
            ("Environment=\"A=server --a=b\" B=c\nExecStart=k3s $A", ""),
            ("Environment=A=x\nExecStart=k3s server --a=${A} $B", "A=b\n"),
            (
                "ExecStart=k3s $A",
                "# A=x\r\n A = \"server\r\n--a=b\"\r\nB='c'",
            ),
            ("ExecStart=k3s $A", "A=server \\\n --a=b\n"),
        ] {
            let words = command_line(unit, environment_file);
            assert_eq!(words, ["k3s", "server", "--a=b"], "{unit}");
        }
    }

    #[test]
    fn an_open_quote_is_an_error_with_its_line_and_without_the_text() {
        let mut service = Service::default();
        let errors = [
            service.read_unit_file("unit", "[Service]\nExecStart=k3s 'hunter2\n"),
            service.read_environment_file("env", "A=b\nTOKEN=\"hunter2\n"),
        ];
        for error in errors.map(Result::unwrap_err) {
            assert_eq!((error.code(), error.line()), ("env-syntax", Some(2)));
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
