//! Renders a plan as text for its reviewer, which is called the review. It uses only what the plan
//! stores, so a plan that is read back from JSON gives the same text.
//!
//! This module decides what is said and in which order. A [`Page`] decides how it looks.

mod group;
mod lists;
mod markdown;
mod picture;
mod short;
mod steps;
mod tables;
mod terminal;

use std::collections::BTreeSet;
use std::fmt;

use super::CA_ID_PREFIX;
use crate::finding::{Finding, Severity};
use crate::plan::Plan;
use crate::text;
use crate::text::counted;
use group::Entry;
use markdown::Markdown;
use picture::Row;
use terminal::Terminal;

/// The most entries that are shown in one place: a finding's places or commands, the rows of the
/// placement table, or the nodes or objects of a step.
const MOST_SHOWN: usize = 20;

/// How text is emphasised. A terminal shows it as a colour, and Markdown as bold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

/// An output format. It gets raw text, and must keep that from being read as markup or as terminal
/// control codes.
trait Page {
    fn title(&mut self, text: &str);
    fn heading(&mut self, text: &str);
    fn paragraph(&mut self, tone: Tone, text: &str);
    fn bullets(&mut self, items: &[String]);
    /// Draws the bar chart of the address space.
    fn picture(&mut self, rows: &[Row]);
    /// The first row has the headings.
    fn table<const N: usize>(&mut self, rows: &[[String; N]]);
    fn finding(&mut self, tone: Tone, label: &str, finding: &Finding);
    /// Says which nodes the next steps are for.
    fn nodes(&mut self, text: &str);
    fn step(&mut self, number: usize, entry: &Entry);
}

impl Plan {
    /// The review as Markdown, for a change ticket.
    pub fn to_markdown(&self) -> String {
        self.write(Markdown::default()).out
    }

    /// The review as `Display` gives it, with colours for a terminal.
    pub fn to_ansi(&self) -> String {
        self.write(Terminal::with_colour()).out
    }

    /// The title and the verdict, in one line.
    pub(crate) fn outline(&self) -> String {
        let (_, verdict) = self.verdict();
        text::printable(&format!("{}. {verdict}", self.0.summary.title))
    }

    pub(super) fn verdict_text(&self) -> String {
        let (_, verdict) = self.verdict();
        verdict
    }

    fn write<P: Page>(&self, mut page: P) -> P {
        self.write_introduction(&mut page);
        if self.is_rollback_preview() {
            self.write_rollback_consequences(&mut page);
        } else if !self.phases().is_empty() {
            self.write_consequences(&mut page);
        }
        tables::write(&self.0.summary, &mut page);
        self.write_findings(&mut page);
        if !self.phases().is_empty() && !self.0.summary.searched.is_empty() {
            page.heading("The search for the old range");
            page.bullets(&self.0.summary.searched);
        }
        steps::write(self, &mut page);
        page
    }

    fn write_introduction(&self, page: &mut impl Page) {
        let summary = &self.0.summary;
        page.title(&summary.title);
        if !summary.subject.is_empty() {
            page.paragraph(Tone::Plain, &summary.subject);
        }
        if let Some(id) = self.cluster() {
            let identity = match id.strip_prefix(CA_ID_PREFIX) {
                Some(hash) => format!("CA has the hash {hash}"),
                None => format!("kube-system namespace has the UID {id}"),
            };
            page.paragraph(
                Tone::Plain,
                &format!("The plan is for the cluster whose {identity}."),
            );
        }
        let (tone, verdict) = self.verdict();
        page.paragraph(tone, &verdict);
        if self.is_predicted() {
            page.paragraph(
                Tone::Warning,
                "The plan was made from a simulated snapshot, so it cannot be applied.",
            );
        }
    }

    fn write_consequences(&self, page: &mut impl Page) {
        let summary = &self.0.summary;
        let mut rollback_limits = vec![self.rollback_limit()];
        rollback_limits.extend_from_slice(&summary.not_restored);
        let sections = [
            ("What changes", &summary.changes),
            ("What restarts", &summary.restarts),
            ("Expected disruption", &summary.disruption),
            ("What the change survives", &summary.survives),
            ("What can undo the change", &summary.undone_by),
            ("Can it be rolled back?", &rollback_limits),
        ];
        for (heading, items) in sections {
            page.heading(heading);
            if items.is_empty() {
                page.bullets(&["Nothing.".to_owned()]);
            } else {
                page.bullets(items);
            }
        }
    }

    fn write_rollback_consequences(&self, page: &mut impl Page) {
        let summary = &self.0.summary;
        let sections = [
            ("Expected disruption", &summary.disruption),
            ("What does not come back", &summary.not_restored),
        ];
        for (heading, items) in sections {
            if !items.is_empty() {
                page.heading(heading);
                page.bullets(items);
            }
        }
    }

    /// Says whether the plan is blocked or empty, or else gives its size and its risks.
    fn verdict(&self) -> (Tone, String) {
        if self.is_blocked() {
            let blockers = counted(self.findings_of(Severity::Blocker).count(), "finding");
            return (
                Tone::Bad,
                format!("Blocked: {blockers} must be cleared before there are steps."),
            );
        }
        if self.is_empty() && self.is_rollback_preview() {
            return (Tone::Good, "Nothing to do: no step is left to undo.".into());
        }
        if self.is_empty() {
            return self.verdict_without_steps();
        }

        let steps = counted(self.steps().count(), "step");
        let phases = counted(self.phases().len(), "phase");
        let size = format!("{steps} in {phases}");
        let open_codes: BTreeSet<&str> = self.open_risks().map(|risk| risk.code.as_str()).collect();
        if !open_codes.is_empty() {
            let codes = Vec::from_iter(open_codes).join(", ");
            let how_to_accept = if self.is_rollback_preview() {
                "to accept in the rollback's options"
            } else {
                "to list under accept in the intent"
            };
            return (
                Tone::Warning,
                format!("{size}. Risks to clear, or {how_to_accept}: {codes}."),
            );
        }
        match self.findings_of(Severity::Risk).count() {
            0 => (Tone::Good, format!("{size}. No risk was found.")),
            _ if self.is_rollback_preview() => {
                (Tone::Good, format!("{size}. Every risk is accepted."))
            }
            risks => (
                Tone::Good,
                format!("{size}. The intent accepts {}.", counted(risks, "risk")),
            ),
        }
    }

    /// "Nothing to do" promises that all is well, so a plan with an open risk does not say it.
    fn verdict_without_steps(&self) -> (Tone, String) {
        let risks = self.open_risks().count();
        if risks > 0 {
            let risks = counted(risks, "risk");
            let verdict =
                format!("The plan has no steps, but it has found {risks} that you must look at.");
            return (Tone::Warning, verdict);
        }
        let mut verdict = "Nothing to do: the snapshot already matches the intent.".to_owned();
        let notes = self.findings_of(Severity::Note).count();
        if notes > 0 {
            verdict += &format!(" See the {} below.", counted(notes, "note"));
        }
        (Tone::Good, verdict)
    }

    /// Says up to which point the plan can be rolled back.
    fn rollback_limit(&self) -> String {
        for (phase, number) in self.phases().iter().zip(1..) {
            if let Some(why) = &phase.no_way_back {
                return format!(
                    "The plan can be rolled back until phase {number} begins, and not after. {why}"
                );
            }
        }
        "The plan can be rolled back from any point. The last section says how.".to_owned()
    }

    fn write_findings(&self, page: &mut impl Page) {
        if !self.findings().is_empty() {
            page.heading("Findings");
        }
        for finding in self.findings() {
            self.write_finding(finding, page);
        }
    }

    fn write_finding(&self, finding: &Finding, page: &mut impl Page) {
        let (tone, label) = match finding.severity {
            Severity::Blocker => (Tone::Bad, "Blocker"),
            Severity::Risk if self.intent().accepts(finding) => (Tone::Warning, "Accepted risk"),
            Severity::Risk => (Tone::Warning, "Risk"),
            Severity::Note => (Tone::Plain, "Note"),
        };
        page.finding(tone, label, finding);
    }
}

/// One line for each of the first [`MOST_SHOWN`] items, and a line that counts any others.
fn first_few(items: &[impl ToString]) -> Vec<String> {
    let mut lines: Vec<String> = items
        .iter()
        .take(MOST_SHOWN)
        .map(ToString::to_string)
        .collect();
    let more = items.len() - lines.len();
    if more > 0 {
        lines.push(format!("# {more} more are in the plan's JSON"));
    }
    lines
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.write(Terminal::plain()).out)
    }
}
