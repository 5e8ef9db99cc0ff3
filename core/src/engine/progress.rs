//! What a run tells its caller: events as it goes, and where a journal stands.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{self, counted};

/// Something that happens during a run.
///
/// `Display` gives one line that is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// One of the checks before the first change begins.
    #[non_exhaustive]
    Checking {
        /// What is checked.
        what: String,
    },
    /// A phase begins, or goes on after a resume. A rollback has a single phase.
    #[non_exhaustive]
    Phase {
        /// Its number in the plan, from 1.
        number: usize,
        /// What it achieves.
        title: String,
    },
    /// A step is about to act. The journal already says so.
    #[non_exhaustive]
    Started {
        /// The step's id.
        step: String,
        /// What it does.
        title: String,
        /// How many steps are finished or skipped.
        done: usize,
        /// How many steps the plan has, or the rollback.
        total: usize,
    },
    /// A step is held up. This comes again only when the reason changes.
    #[non_exhaustive]
    Waiting {
        /// The step's id.
        step: String,
        /// What was last seen.
        seen: String,
    },
    /// A step is finished. The journal already says so.
    #[non_exhaustive]
    Finished {
        /// The step's id.
        step: String,
        /// False if it found nothing to do.
        acted: bool,
    },
    /// A step was skipped, as the caller asked.
    #[non_exhaustive]
    Skipped {
        /// The step's id.
        step: String,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::Checking { what } => format!("Checking {what}"),
            Self::Phase { number, title } => format!("Phase {number}: {title}"),
            Self::Started {
                step,
                title,
                done,
                total,
            } => format!("{}/{total} {title} [{step}]", done + 1),
            Self::Waiting { seen, .. } => format!("Waiting: {seen}"),
            Self::Finished { step, acted: true } => format!("Done: {step}"),
            Self::Finished { step, acted: false } => format!("Skipped (already done): {step}"),
            Self::Skipped { step } => format!("Skipped: {step}"),
        };
        formatter.write_str(&text::printable(&line))
    }
}

/// How far a journal's plan has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Stage {
    /// No step has begun.
    NotStarted,
    /// Some steps remain. The run may be going on, paused, failed or killed.
    Applying,
    /// Every step is finished or skipped.
    Applied,
    /// A rollback has begun, so the plan cannot go on.
    RollingBack,
    /// The rollback is complete.
    RolledBack,
}

/// The phase that a run is in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CurrentPhase {
    /// Its number in the plan, from 1.
    pub number: usize,
    /// What it achieves.
    pub title: String,
}

/// Where a journal stands. During a rollback, the steps are the rollback's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// How far it has come.
    pub stage: Stage,
    /// How many steps are finished or skipped.
    pub done: usize,
    /// How many there are.
    pub total: usize,
    /// The id of the first step that remains.
    pub next: Option<String>,
    /// What that step does.
    pub next_title: Option<String>,
    /// That step's phase. A rollback has none.
    pub phase: Option<CurrentPhase>,
    /// The ids of the steps that were skipped.
    pub skipped: Vec<String>,
    /// The error that ended the last run, if one did.
    pub failure: Option<String>,
    /// What you must still do by hand. It is empty until the plan has been applied.
    pub todo: Vec<String>,
    /// How long the remaining steps usually take on a small, healthy cluster.
    pub estimated_seconds_left: u64,
    /// The nodes that the run has cordoned, and has yet to uncordon.
    pub cordoned_nodes: Vec<String>,
    /// Whether the run has begun, and has not reached a phase with no way back.
    pub can_roll_back: bool,
    /// Whether a process is running the plan now. A journal in a store cannot show that.
    pub is_running: Option<bool>,
    /// What the running process last said that it waits for.
    pub waiting_for: Option<String>,
}

impl Status {
    /// The lines for a run that has begun and has not ended.
    fn lines_of_unfinished_run(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(title) = &self.next_title {
            lines.push(format!("  {title}"));
        }
        if let Some(CurrentPhase { number, title }) = &self.phase {
            lines.push(format!("Phase {number}: {title}"));
        }
        match self.is_running {
            Some(true) => lines.push("The run is going on.".into()),
            Some(false) => lines.push("No process is running this plan now.".into()),
            None => {}
        }
        if let Some(reason) = &self.waiting_for {
            lines.push(format!("Waiting: {reason}"));
        }
        if !self.cordoned_nodes.is_empty() {
            lines.push(format!(
                "Cordoned: {}",
                text::shortened_list(&self.cordoned_nodes)
            ));
        }
        if self.stage == Stage::Applying {
            let answer = if self.can_roll_back {
                "can still"
            } else {
                "can no longer"
            };
            lines.push(format!("The plan {answer} be rolled back."));
        }
        lines
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = match self.stage {
            Stage::NotStarted => "Not started",
            Stage::Applying => "Partly applied",
            Stage::Applied => "Applied",
            Stage::RollingBack => "Partly rolled back",
            Stage::RolledBack => "Rolled back",
        };
        let total = counted(self.total, "step");
        let mut lines = vec![format!("{stage}: {} of {total}.", self.done)];
        if let Some(step) = &self.next {
            lines.push(format!("Next: {step}"));
        }
        if matches!(self.stage, Stage::Applying | Stage::RollingBack) {
            lines.extend(self.lines_of_unfinished_run());
        }
        if !self.skipped.is_empty() {
            lines.push(format!("Skipped: {}", text::shortened_list(&self.skipped)));
        }
        if let Some(failure) = &self.failure {
            lines.push(format!("The last run failed: {failure}"));
        }
        if !self.todo.is_empty() {
            lines.push("Still to do:".into());
            lines.extend(self.todo.iter().map(|task| format!("  * {task}")));
        }
        for line in lines {
            writeln!(formatter, "{}", text::printable(&line))?;
        }
        Ok(())
    }
}
