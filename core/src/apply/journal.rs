//! What a run has done, as JSON lines that are only ever appended.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::machine::Machine;
use super::progress::{Stage, Status};
use crate::error::{Error, Result, json_cause};
use crate::format::{Format, Versioned};
use crate::plan::{Plan, Step, described};
use crate::snapshot::ObjectRef;
use crate::text;

/// How every journal starts, which tells one that was torn in its first line from another file.
const OPENING: &[u8] = br#"{"format":1,"journal":""#;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: Format,
    journal: String,
    /// The SHA-256 of the plan's stored form.
    plan: String,
}

/// One line after the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", deny_unknown_fields)]
pub enum Record {
    /// The checks passed, with these hosts.
    Checked {
        hosts: BTreeMap<String, Machine>,
    },
    /// From here on, the step may have acted.
    Started {
        step: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        witness: Option<Witness>,
    },
    Finished {
        step: String,
        /// Of the object that the step created.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
    },
    Skipped {
        step: String,
    },
    RollingBack {},
    Failed {
        code: String,
        message: String,
    },
}

/// How things were before a step that leaves no other trace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Witness {
    /// When the unit had last started.
    UnitStart(String),
    /// The UIDs of the pods to replace.
    Pods(BTreeSet<String>),
    Eviction(Box<Eviction>),
    Copy(Box<Copy>),
    /// The pods that were ready before their kubelet's restart.
    ReadyPods {
        node: String,
        uids: BTreeSet<String>,
    },
}

/// An object that is being made again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Copy {
    pub(super) object: Value,
    /// Those of a Service without a selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) endpoints: Option<Value>,
}

/// A pod that is being evicted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Eviction {
    pub(super) uid: Option<String>,
    pub(super) owner: ObjectRef,
    pub(super) owner_uid: String,
    /// How many of the owner's pods were ready.
    pub(super) ready: usize,
    /// Where all pods are replaced, when the newest of them was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) newest: Option<String>,
}

#[derive(Default)]
pub(super) struct Progress {
    pub started: bool,
    pub witness: Option<Witness>,
    /// Whether a run has given up on it since its last witness.
    pub timed_out: bool,
    pub finished: bool,
    pub skipped: bool,
    pub uid: Option<String>,
}

/// A journal's records, summed up.
#[derive(Default)]
pub struct Journal {
    id: String,
    plan: String,
    hosts: BTreeMap<String, Machine>,
    steps: HashMap<String, Progress>,
    /// The steps that have started, in that order.
    order: Vec<String>,
    /// For each object, the last step that took a copy of it.
    copies: HashMap<String, String>,
    /// For each node, the UIDs of the pods that were last noted as ready.
    ready_pods: HashMap<String, BTreeSet<String>>,
    rolling_back: bool,
    failure: Option<String>,
}

fn digest(plan: &Plan) -> String {
    crate::text::sha256(plan.to_json().as_bytes())
}

impl Journal {
    /// The most bytes that a journal may have: 1 GiB.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// An empty journal. The id is how its run knows its own Lease.
    pub fn new(plan: &Plan, id: String) -> Self {
        Self::of(Header {
            format: Format,
            journal: id,
            plan: digest(plan),
        })
    }

    fn of(header: Header) -> Self {
        Self {
            id: header.journal,
            plan: header.plan,
            ..Self::default()
        }
    }

    /// Reads a plan's journal, and gives the length of its whole records: what follows them was torn.
    /// If that is 0, nothing in the file counts and it is to be written anew, under its old id if it has one.
    pub fn read(plan: &Plan, bytes: &[u8], new_id: String) -> Result<(Self, usize)> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "a journal")?;
        // After a power cut, a file can end in zeros where its last write should be.
        let end = bytes
            .iter()
            .rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace())
            .map_or(0, |last| last + 1);
        let body = bytes[..end]
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes[..end]);
        let known: BTreeSet<&str> = plan.every_step().map(|step| step.id.as_str()).collect();
        let (mut journal, mut whole, mut read) = (None::<Self>, 0, end - body.len());
        let own = digest(plan);
        for (line, number) in body.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            read += line.len();
            let line = line.trim_ascii();
            let broken = |cause: String| {
                let message = format!(
                    "this is not a record of a journal: {cause}; name the right file, or mend the line"
                );
                Error::new("journal-invalid", message).on_line(number)
            };
            // serde would quote a value, and this may be any file.
            let cause = |error: serde_json::Error| match error.is_data() {
                true => broken("it has other fields".into()),
                false => broken(json_cause(&error)),
            };
            let could_be_ours =
                journal.is_some() || OPENING.iter().zip(line).all(|(ours, byte)| ours == byte);
            let mut fields: Map<String, Value> = match serde_json::from_slice(line) {
                _ if line.is_empty() => continue,
                Err(error) if error.is_eof() && read == end && could_be_ours => break,
                Err(_) if str::from_utf8(line).is_err() => {
                    return Err(broken("it is not UTF-8".into()));
                }
                fields => fields.map_err(cause)?,
            };
            whole = read - usize::from(read < end);
            let Some(journal) = &mut journal else {
                let version = serde_json::from_slice::<Versioned>(line).map_err(cause)?;
                Format::try_from(version.format).map_err(|error| error.on_line(number))?;
                journal = Some(Self::of(serde_json::from_slice(line).map_err(cause)?));
                continue;
            };
            fields.shift_remove("at");
            let record: Record = serde_json::from_value(fields.into()).map_err(cause)?;
            if record
                .step()
                .is_some_and(|step| journal.plan == own && !known.contains(step))
            {
                return Err(broken("the plan has no such step".into()));
            }
            journal.note(&record);
        }
        match journal {
            Some(journal) if journal.plan == own => Ok((journal, whole)),
            Some(journal) if journal.has_begun() => {
                let message =
                    "this is the journal of another plan; give that plan, or name a new journal";
                Err(Error::new("journal-mismatch", message))
            }
            other => Ok((
                Self::new(plan, other.map_or(new_id, |journal| journal.id)),
                0,
            )),
        }
    }

    /// The first line.
    pub fn header(&self) -> String {
        let header = Header {
            format: Format,
            journal: self.id.clone(),
            plan: self.plan.clone(),
        };
        serde_json::to_string(&header).expect("strings serialise") + "\n"
    }

    /// Takes in a record that has been written.
    pub fn note(&mut self, record: &Record) {
        self.failure = None;
        let step = record
            .step()
            .map(|step| self.steps.entry(step.to_owned()).or_default());
        match (record, step) {
            (Record::Checked { hosts }, _) => self.hosts.clone_from(hosts),
            (Record::RollingBack {}, _) => self.rolling_back = true,
            (Record::Failed { code, message }, _) => {
                self.failure = Some(message.clone());
                let last = self.order.last().and_then(|step| self.steps.get_mut(step));
                last.into_iter()
                    .for_each(|progress| progress.timed_out |= code == "timeout");
            }
            (Record::Started { step, witness }, Some(progress)) => {
                match witness {
                    Some(Witness::Copy(copy)) => {
                        _ = self
                            .copies
                            .insert(described(&copy.object).to_string(), step.clone())
                    }
                    Some(Witness::ReadyPods { node, uids }) => {
                        _ = self.ready_pods.insert(node.clone(), uids.clone())
                    }
                    _ => {}
                }
                self.order.extend((!progress.started).then(|| step.clone()));
                (progress.started, progress.timed_out, progress.witness) =
                    (true, false, witness.clone());
            }
            (Record::Finished { uid, .. }, Some(progress)) => {
                (progress.finished, progress.uid) = (true, uid.clone())
            }
            (_, progress) => progress
                .into_iter()
                .for_each(|progress| progress.skipped = true),
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The machines that the checks saw.
    pub fn hosts(&self) -> &BTreeMap<String, Machine> {
        &self.hosts
    }

    /// Whether the run got past its checks.
    pub fn has_begun(&self) -> bool {
        !self.steps.is_empty() || self.rolling_back
    }

    pub(super) fn is_rolling_back(&self) -> bool {
        self.rolling_back
    }

    pub(super) fn progress(&self, step: &str) -> Option<&Progress> {
        self.steps.get(step)
    }

    /// The copy of an object that a step has begun to make again, and that no step has finished since.
    pub(super) fn copy_in_hand(&self, id: &ObjectRef) -> Option<&Copy> {
        match &self.steps[self.copies.get(&id.to_string())?] {
            Progress {
                witness: Some(Witness::Copy(copy)),
                finished: false,
                ..
            } => Some(copy),
            _ => None,
        }
    }

    pub(super) fn was_ready(&self, node: &str, pod_uid: &str) -> bool {
        self.ready_pods
            .get(node)
            .is_some_and(|uids| uids.contains(pod_uid))
    }

    pub(super) fn has_started(&self, step: &Step) -> bool {
        self.progress(&step.id)
            .is_some_and(|progress| progress.started)
    }

    pub(super) fn was_skipped(&self, step: &Step) -> bool {
        self.progress(&step.id)
            .is_some_and(|progress| progress.skipped)
    }

    pub(super) fn is_behind(&self, step: &Step) -> bool {
        self.progress(&step.id)
            .is_some_and(|progress| progress.finished || progress.skipped)
    }

    /// The ids of the steps that may have acted, in that order.
    pub(super) fn started(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.order.iter().map(String::as_str)
    }

    pub fn status(&self, plan: &Plan) -> Result<Status> {
        let steps = if self.rolling_back {
            plan.rollback(self.started())?
        } else {
            plan.steps().collect()
        };
        let next = steps
            .iter()
            .find(|step| !self.is_behind(step))
            .map(|step| step.id.clone());
        let skipped = plan.every_step().filter(|step| self.was_skipped(step));
        Ok(Status {
            stage: match (self.rolling_back, &next) {
                (true, None) => Stage::RolledBack,
                (true, _) => Stage::RollingBack,
                (_, None) if !plan.is_blocked() => Stage::Applied,
                _ if self.has_begun() => Stage::Applying,
                _ => Stage::NotStarted,
            },
            done: steps.iter().filter(|step| self.is_behind(step)).count(),
            total: steps.len(),
            next,
            skipped: skipped.map(|step| step.id.clone()).collect(),
            failure: self.failure.clone(),
        })
    }
}

impl Record {
    pub(super) fn step(&self) -> Option<&str> {
        match self {
            Self::Started { step, .. } | Self::Finished { step, .. } | Self::Skipped { step } => {
                Some(step)
            }
            _ => None,
        }
    }

    /// The record as a line, with the time for whoever reads it later.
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
