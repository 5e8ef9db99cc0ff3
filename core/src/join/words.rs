//! Splits a pasted command into words, as a shell would.
//!
//! Anything that only a running shell could resolve, such as a variable, is an error.

use std::iter::Peekable;
use std::str::Chars;

use super::validate::invalid;
use crate::error::Result;
use crate::text;

pub(super) struct Word {
    pub text: String,
    /// The line on which the word starts.
    pub line: usize,
}

pub(super) fn split(pasted: &str) -> Result<Vec<Word>> {
    let mut splitter = Splitter::default();
    for line in text::lines(pasted) {
        splitter.line_number = line.number;
        splitter
            .read_line(line.text)
            .map_err(|error| error.on_line(line.number))?;
    }
    if splitter.continues_on_next_line {
        return Err(invalid("the command ends in \\; copy its next line too"));
    }
    for word in &splitter.words {
        if text::printable(&word.text) != word.text {
            let message = "there is a control character here; copy the command as plain text";
            return Err(invalid(message).on_line(word.line));
        }
    }
    Ok(splitter.words)
}

#[derive(Default)]
struct Splitter {
    words: Vec<Word>,
    current_word: Option<Word>,
    open_quote: Option<char>,
    continues_on_next_line: bool,
    line_number: usize,
}

impl Splitter {
    fn read_line(&mut self, line: &str) -> Result<()> {
        let is_first_line = self.words.is_empty() && self.current_word.is_none();
        let mut line = line.trim_end();
        if is_first_line {
            line = strip_prompt(line.trim_start());
        }
        // Pasting sometimes puts a blank line after every line.
        if line.is_empty() {
            return Ok(());
        }
        let is_comment = line.trim_start().starts_with('#');
        if !is_first_line && !self.continues_on_next_line && !is_comment {
            return Err(invalid(
                "the command ended on an earlier line; end that line with \\, or remove this one",
            ));
        }

        self.continues_on_next_line = false;
        self.read_characters(line)?;
        if !self.continues_on_next_line {
            if self.open_quote.is_some() {
                return Err(invalid("a quote is not closed on this line"));
            }
            self.end_word();
        }
        Ok(())
    }

    fn read_characters(&mut self, line: &str) -> Result<()> {
        let mut chars = line.chars().peekable();
        while let Some(c) = chars.next() {
            let is_quoted = self.open_quote.is_some();
            match c {
                _ if self.open_quote == Some(c) => self.open_quote = None,
                _ if self.open_quote == Some('\'') => self.push(c),
                '\\' => self.read_backslash(&mut chars),
                _ if self.needs_shell(c) => {
                    return Err(invalid(format!(
                        "only a shell can resolve '{c}'; give one command, with its values \
                         written out"
                    )));
                }
                _ if is_quoted => self.push(c),
                '\'' | '"' => {
                    self.open_quote = Some(c);
                    // Even an empty pair of quotes is a word.
                    self.start_word();
                }
                '#' if self.current_word.is_none() => break,
                _ if c.is_whitespace() => self.end_word(),
                _ => self.push(c),
            }
        }
        Ok(())
    }

    fn read_backslash(&mut self, chars: &mut Peekable<Chars<'_>>) {
        let Some(&next) = chars.peek() else {
            self.continues_on_next_line = true;
            return;
        };
        if self.current_word.is_none() && next.is_whitespace() {
            // A backslash and a space between words are a line continuation whose line break was
            // lost in copying, so the backslash is dropped.
            return;
        }
        // Within double quotes, a backslash escapes only these characters.
        if self.open_quote.is_some() && !matches!(next, '$' | '`' | '"' | '\\') {
            self.push('\\');
            return;
        }
        chars.next();
        self.push(next);
    }

    /// Whether a shell would give this character a special meaning, outside single quotes.
    fn needs_shell(&self, c: char) -> bool {
        match c {
            '$' | '`' => true,
            ';' | '&' | '|' | '<' | '>' | '(' | ')' | '{' | '}' | '*' => self.open_quote.is_none(),
            '~' => self.current_word.is_none(),
            _ => false,
        }
    }

    /// Returns the current word, after starting one if there is none.
    fn start_word(&mut self) -> &mut Word {
        self.current_word.get_or_insert(Word {
            text: String::new(),
            line: self.line_number,
        })
    }

    fn push(&mut self, c: char) {
        self.start_word().text.push(c);
    }

    fn end_word(&mut self) {
        if let Some(word) = self.current_word.take() {
            self.words.push(word);
        }
    }
}

/// Removes a shell prompt (`$ ` or `# `) that was copied along with the command.
fn strip_prompt(line: &str) -> &str {
    match line.strip_prefix(['$', '#']) {
        Some(rest) if rest.starts_with(char::is_whitespace) => rest,
        _ => line,
    }
}
