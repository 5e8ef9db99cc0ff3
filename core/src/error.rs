//! The error for input that cannot be read.

use std::fmt;

use crate::text;

/// Input that cannot be read, or a step that cannot be taken.
///
/// The message says where the fault is and what to do. It never quotes the
/// text around the fault, which may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}", text::printable(message))]
pub struct Error {
    code: &'static str,
    message: String,
    place: Place,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Place {
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.file.as_deref().map(text::printable),
            self.line.map(|line| format!("line {line}")),
            self.column.map(|column| format!("column {column}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() {
            Ok(())
        } else {
            write!(f, "{}: ", parts.join(", "))
        }
    }
}

impl Error {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            place: Place::default(),
        }
    }

    /// A JSON error, with its position moved out of its message.
    pub(crate) fn json(code: &'static str, error: &serde_json::Error, advice: &str) -> Self {
        Self::new(code, format!("{}; {advice}", json_cause(error))).at(error.line(), error.column())
    }

    /// Like [`Self::json`], for a file that holds a command's output.
    pub(crate) fn json_file(
        code: &'static str,
        text: &str,
        error: &serde_json::Error,
        advice: &str,
    ) -> Self {
        match crate::text::json_mishap(text, 0, error) {
            Some((cause, line)) => Self::new(code, format!("{cause}; {advice}")).on_line(line),
            None => Self::json(code, error, advice),
        }
    }

    pub(crate) fn on_line(mut self, line: usize) -> Self {
        self.place.line = Some(line);
        self
    }

    pub(crate) fn at(mut self, line: usize, column: usize) -> Self {
        // Parsers report line 0 when they have no position.
        if line > 0 {
            (self.place.line, self.place.column) = (Some(line), Some(column));
        }
        self
    }

    /// For a fault in text that the user never saw.
    pub(crate) fn unplaced(self) -> Self {
        Self {
            place: Place::default(),
            ..self
        }
    }

    /// Names the file that was being read, unless the error already names one.
    #[must_use]
    pub fn in_file(mut self, file: impl Into<String>) -> Self {
        self.place.file.get_or_insert_with(|| file.into());
        self
    }

    /// A stable name for this kind of failure, such as `cidr-host-bits`.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// The file at fault. In a snapshot, its path inside the folder.
    pub fn file(&self) -> Option<&str> {
        self.place.file.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.line
    }
}

/// What serde_json says went wrong, without the position that it appends or a string that it quotes.
pub(crate) fn json_cause(error: &serde_json::Error) -> String {
    let said = error.to_string();
    let said = said
        .rsplit_once(" at line ")
        .map_or(said.as_str(), |(cause, _)| cause);
    match said
        .split_once(": string \"")
        .zip(said.rsplit_once("\", expected"))
    {
        Some(((start, _), (_, end))) => format!("{start}: a string, expected{end}"),
        None => said.to_owned(),
    }
}
