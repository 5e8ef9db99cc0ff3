//! Splits one pasted command into words. What only a running shell could resolve is refused.

use crate::error::{Error, Result};
use crate::text;

pub(super) struct Word {
    pub text: String,
    pub line: usize,
}

pub(super) fn split(pasted: &str) -> Result<Vec<Word>> {
    let mut words = Vec::new();
    let mut word: Option<Word> = None;
    let mut quote = None;
    let mut continues = false;
    let fault = |why: &str, line| Error::new("join-invalid", why).on_line(line);

    for line in text::lines(pasted) {
        let (mut rest, line) = (line.text.trim_end(), line.number);
        let is_first = words.is_empty() && word.is_none();
        if is_first {
            rest = rest.trim_start();
            rest = rest
                .strip_prefix(['$', '#'])
                .filter(|rest| rest.starts_with(char::is_whitespace))
                .unwrap_or(rest);
        }
        // A paste may put a blank line after each line.
        if rest.is_empty() {
            continue;
        }
        if !is_first && !continues && !rest.trim_start().starts_with('#') {
            return Err(fault(
                "the command ended on an earlier line; end that with \\, or remove this one",
                line,
            ));
        }
        continues = false;
        let mut chars = rest.chars().peekable();
        while let Some(c) = chars.next() {
            let literal = match (quote, c) {
                (Some(open), _) if c == open => {
                    quote = None;
                    None
                }
                (Some('\''), _) => Some(c),
                (_, '\\') => match chars.peek() {
                    None => {
                        continues = true;
                        continue;
                    }
                    // A continuation whose line break was lost on the way.
                    Some(next) if word.is_none() && next.is_whitespace() => continue,
                    Some(next) if quote.is_some() && !"$`\"\\".contains(*next) => Some(c),
                    Some(_) => chars.next(),
                },
                (None, '\'' | '"') => {
                    quote = Some(c);
                    None
                }
                (None, '#') if word.is_none() => break,
                (None, _) if c.is_whitespace() => {
                    words.extend(word.take());
                    continue;
                }
                _ if "$`".contains(c)
                    || quote.is_none()
                        && (";&|<>(){}*".contains(c) || c == '~' && word.is_none()) =>
                {
                    let why = format!(
                        "only a shell can resolve '{c}'; give one command, with its values written out"
                    );
                    return Err(fault(&why, line));
                }
                _ => Some(c),
            };
            word.get_or_insert(Word {
                text: String::new(),
                line,
            })
            .text
            .extend(literal);
        }
        if !continues {
            if quote.is_some() {
                return Err(fault("a quote is not closed on this line", line));
            }
            words.extend(word.take());
        }
    }
    if continues {
        return Err(Error::new(
            "join-invalid",
            "the command ends in \\; copy its next line too",
        ));
    }
    match words
        .iter()
        .find(|word| text::printable(&word.text) != word.text)
    {
        Some(word) => Err(fault(
            "there is a control character here; copy the command as plain text",
            word.line,
        )),
        None => Ok(words),
    }
}
