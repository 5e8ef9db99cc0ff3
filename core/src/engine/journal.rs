//! The journal: what a run has done, as JSON lines that are only ever appended. A resume or a
//! rollback reads it to learn which steps have started or finished.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::machine::Machine;
use crate::action::{Checkpoint, History};
use crate::error::{Error, Result, json_cause};
use crate::format::{Format, WorkloadMetadata};
use crate::plan::Plan;
use crate::text;

/// How every journal starts. This distinguishes a journal whose first line was cut off from a file
/// that is not a journal.
const OPENING: &[u8] = br#"{"format":1,"journal":""#;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The first line.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: Format,
    #[serde(rename = "journal")]
    journal_id: String,
    /// The SHA-256 of the plan's stored form.
    #[serde(rename = "plan")]
    plan_digest: String,
}

/// Any line after the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", deny_unknown_fields)]
pub enum Record {
    /// The checks before the run have passed. `hosts` identifies each node's machine.
    Checked {
        hosts: BTreeMap<String, Machine>,
    },
    /// From here on, the step may have acted.
    Started {
        step: String,
        #[serde(rename = "witness", default, skip_serializing_if = "Option::is_none")]
        checkpoint: Option<Checkpoint>,
    },
    Finished {
        step: String,
        /// The UID of the object that the step created.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
    },
    Skipped {
        step: String,
    },
    RollingBack {},
    /// The run ended with this error.
    Failed {
        code: String,
        message: String,
    },
}

impl Record {
    /// The id of the step that the record is about.
    pub(super) fn step(&self) -> Option<&str> {
        match self {
            Self::Started { step, .. } | Self::Finished { step, .. } | Self::Skipped { step } => {
                Some(step)
            }
            Self::Checked { .. } | Self::RollingBack {} | Self::Failed { .. } => None,
        }
    }

    /// The record as a line. The time `at` is only for a person who reads the journal.
    pub fn line(&self, at: &str) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            at: &'a str,
            #[serde(flatten)]
            record: &'a Record,
        }
        serde_json::to_string(&Line { at, record: self }).expect("a record has only string keys")
            + "\n"
    }
}

/// The state of a run, built from its journal's records.
#[derive(Clone, Default)]
pub struct Journal {
    id: String,
    plan_digest: String,
    hosts: BTreeMap<String, Machine>,
    history: History,
    is_rolling_back: bool,
    /// The message of the last record, if that is a failure.
    failure: Option<String>,
}

fn digest(plan: &Plan) -> String {
    text::sha256(plan.to_json().as_bytes())
}

impl Journal {
    /// The most bytes that a journal may have: 1 GiB.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// An empty journal. The id also goes into the Lease that locks the cluster, so that a resumed
    /// run can recognise that Lease as its own.
    pub fn new(plan: &Plan, id: String) -> Self {
        Self {
            id,
            plan_digest: digest(plan),
            ..Self::default()
        }
    }

    /// Reads a plan's journal. It also returns how many bytes the complete records take; whatever
    /// follows them was cut off by a kill. If the count is 0, the file must be written again from
    /// the start.
    pub fn read(plan: &Plan, bytes: &[u8], new_id: String) -> Result<(Self, usize)> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "a journal")?;
        let plan_digest = digest(plan);
        let step_ids: BTreeSet<&str> = plan
            .steps_including_rollback()
            .map(|step| step.id.as_str())
            .collect();
        let content = without_padding(bytes);
        let body = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);

        let mut journal: Option<Self> = None;
        let mut position = content.len() - body.len();
        let mut complete_length = 0;
        for (raw_line, number) in body.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            position += raw_line.len();
            let is_last = position == content.len();
            let line = raw_line.trim_ascii();
            if line.is_empty() {
                continue;
            }
            let is_header = journal.is_none();
            if is_last && is_cut_off(line, is_header) {
                break;
            }
            // The length excludes the last complete record's line ending, which the writer adds
            // again.
            complete_length = if is_last { position } else { position - 1 };
            let Some(journal) = &mut journal else {
                journal = Some(Self::from_header(line).map_err(|error| error.on_line(number))?);
                continue;
            };
            let record = parse_record(line).map_err(|error| error.on_line(number))?;
            let is_unknown_step = record.step().is_some_and(|step| !step_ids.contains(step));
            if is_unknown_step && journal.plan_digest == plan_digest {
                return Err(invalid_line("the plan has no such step").on_line(number));
            }
            journal.note(&record);
        }

        match journal {
            Some(journal) if journal.plan_digest == plan_digest => Ok((journal, complete_length)),
            Some(journal) if journal.has_begun() => {
                let message =
                    "this is the journal of another plan; give that plan, or name a new journal";
                Err(Error::new("journal-mismatch", message))
            }
            // The journal is for another plan, but none of its steps began, so the file can be
            // reused. The journal's id is kept, since the Lease may still name it.
            Some(journal) => Ok((Self::new(plan, journal.id), 0)),
            None => Ok((Self::new(plan, new_id), 0)),
        }
    }

    fn from_header(line: &[u8]) -> Result<Self> {
        parse_line::<Map<String, Value>>(line)?;
        // Check the format's version first, since a later version may have other fields.
        Format::try_from(parse_line::<WorkloadMetadata>(line)?.format)?;
        let header: Header = parse_line(line)?;
        Ok(Self {
            id: header.journal_id,
            plan_digest: header.plan_digest,
            ..Self::default()
        })
    }

    /// The first line.
    pub fn header(&self) -> String {
        let header = Header {
            format: Format,
            journal_id: self.id.clone(),
            plan_digest: self.plan_digest.clone(),
        };
        serde_json::to_string(&header).expect("a header has only strings") + "\n"
    }

    /// Updates the state with a record that has been written.
    pub fn note(&mut self, record: &Record) {
        self.failure = None;
        match record {
            Record::Checked { hosts } => self.hosts.clone_from(hosts),
            Record::Started { step, checkpoint } => {
                self.history.note_start(step, checkpoint.as_ref())
            }
            Record::Finished { step, uid } => self.history.note_finish(step, uid.clone()),
            Record::Skipped { step } => self.history.note_skip(step),
            Record::RollingBack {} => self.is_rolling_back = true,
            Record::Failed { code, message } => {
                self.failure = Some(message.clone());
                if code == "timeout" {
                    self.history.note_timeout();
                }
            }
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The machines that the checks found.
    pub fn hosts(&self) -> &BTreeMap<String, Machine> {
        &self.hosts
    }

    /// Whether any step or a rollback has been recorded, which means that the run passed its
    /// checks.
    pub fn has_begun(&self) -> bool {
        !self.history.is_empty() || self.is_rolling_back
    }

    pub(crate) fn is_rolling_back(&self) -> bool {
        self.is_rolling_back
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// The message of the last record, if that is a failure.
    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

/// Trims trailing zeros and whitespace. After a power cut, a file can end in zeros where its last
/// write should be.
fn without_padding(bytes: &[u8]) -> &[u8] {
    let last_content = bytes
        .iter()
        .rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace());
    &bytes[..last_content.map_or(0, |last| last + 1)]
}

/// Whether a line is the start of a record that was never finished.
fn is_cut_off(line: &[u8], is_header: bool) -> bool {
    let could_be_ours = !is_header
        || OPENING
            .iter()
            .zip(line)
            .all(|(expected, byte)| expected == byte);
    let parsed = serde_json::from_slice::<Map<String, Value>>(line);
    could_be_ours && parsed.is_err_and(|error| error.is_eof())
}

fn parse_record(line: &[u8]) -> Result<Record> {
    let mut fields: Map<String, Value> = parse_line(line)?;
    fields.shift_remove("at");
    serde_json::from_value(fields.into()).map_err(|error| invalid_json(&error))
}

fn parse_line<T: serde::de::DeserializeOwned>(line: &[u8]) -> Result<T> {
    let text = str::from_utf8(line).map_err(|_| invalid_line("it is not UTF-8"))?;
    serde_json::from_str(text).map_err(|error| invalid_json(&error))
}

fn invalid_json(error: &serde_json::Error) -> Error {
    // serde's message would quote a value. The user may have named the wrong file, such as one that
    // holds secrets.
    if error.is_data() {
        invalid_line("it has other fields")
    } else {
        invalid_line(&json_cause(error))
    }
}

fn invalid_line(cause: &str) -> Error {
    let message = format!(
        "this is not a record of a journal: {cause}; name the right file, or correct the line"
    );
    Error::new("journal-invalid", message)
}
