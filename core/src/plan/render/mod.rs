//! A plan as a person reads it. It is made from the stored plan alone.
//!
//! This module decides what is said and in which order; a [`Page`] decides how it looks.

mod describe;
mod group;
mod lists;
mod markdown;
mod picture;
mod terminal;

use std::collections::HashMap;
use std::fmt;

use group::{Entry, Shown};
use lists::Lists;
use picture::Row;

use super::{Finding, Placement, Plan, Severity, Step, SubnetRow};
use crate::text::{counted, listed, short_list};

/// The most places or commands that one finding shows, the most rows of a table, and the most names in a step.
const SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

/// Text arrives raw. A page must keep it from being read as markup or terminal control.
trait Page {
    fn title(&mut self, text: &str);
    fn heading(&mut self, text: &str);
    fn paragraph(&mut self, tone: Tone, text: &str);
    fn bullets(&mut self, items: &[String]);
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
        self.write(markdown::Markdown::default()).0
    }

    /// The review as `Display` gives it, with colours for a terminal.
    pub fn to_ansi(&self) -> String {
        self.write(terminal::Terminal::new(true)).out
    }

    pub(crate) fn outline(&self) -> String {
        crate::text::printable(&format!("{}. {}", self.0.summary.title, self.verdict().1))
    }

    fn write<P: Page>(&self, mut page: P) -> P {
        let summary = &self.0.summary;
        page.title(&summary.title);
        if !summary.subject.is_empty() {
            page.paragraph(Tone::Plain, &summary.subject);
        }
        if let Some(uid) = &self.0.cluster {
            page.paragraph(
                Tone::Plain,
                &format!("For the cluster whose kube-system has the UID {uid}."),
            );
        }
        let (tone, verdict) = self.verdict();
        page.paragraph(tone, &verdict);
        if self.0.predicted {
            page.paragraph(
                Tone::Warning,
                "Made from a simulated snapshot, so it cannot be applied.",
            );
        }
        let lists = [
            ("What changes", &summary.changes),
            ("What restarts", &summary.restarts),
            ("Expected disruption", &summary.disruption),
            ("What the change survives", &summary.survives),
            ("What it does not survive", &summary.lost_to),
            ("The way back", &self.way_back()),
        ];
        let nothing = ["Nothing.".to_owned()];
        for (heading, items) in lists.into_iter().filter(|_| !self.0.phases.is_empty()) {
            page.heading(heading);
            page.bullets(if items.is_empty() { &nothing } else { items });
        }
        if !summary.address_space.is_empty() {
            page.heading("Address space");
            page.picture(&picture::rows(&summary.address_space));
        }
        if !summary.placement.is_empty() {
            page.heading("Where the pods can run");
            page.table(&placement_rows(&summary.placement));
        }
        if !summary.subnets.is_empty() {
            page.heading("Subnets");
            page.table(&subnet_rows(&summary.subnets));
        }
        self.write_findings(&mut page);
        let mut lists = Lists::default();
        self.write_steps(&mut page, &mut lists);
        lists.write(&mut page);
        page
    }

    fn verdict(&self) -> (Tone, String) {
        let count = |severity| {
            self.0
                .findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let mut open: Vec<&str> = self.open_risks().map(|risk| risk.code.as_str()).collect();
        open.sort_unstable();
        open.dedup();
        let size = format!(
            "{} in {}",
            counted(self.steps().count(), "step"),
            counted(self.0.phases.len(), "phase")
        );
        match count(Severity::Risk) {
            _ if self.is_blocked() => (
                Tone::Bad,
                format!(
                    "Blocked: {} must be cleared before there are steps.",
                    counted(count(Severity::Blocker), "finding")
                ),
            ),
            _ if self.is_empty() => (
                Tone::Good,
                "Nothing to do: the snapshot already matches the intent.".into(),
            ),
            0 => (Tone::Good, format!("{size}. No risk was found.")),
            risks if open.is_empty() => (
                Tone::Good,
                format!("{size}. The intent accepts {}.", counted(risks, "risk")),
            ),
            _ => (
                Tone::Warning,
                format!(
                    "{size}. Risks to clear, or to list under accept in the intent: {}.",
                    open.join(", ")
                ),
            ),
        }
    }

    fn way_back(&self) -> Vec<String> {
        let first = self
            .0
            .phases
            .iter()
            .zip(1..)
            .find_map(|(phase, number)| Some((number, phase.no_way_back.as_ref()?)));
        vec![match first {
            None => {
                "The plan can be rolled back from any point. The last section says how.".to_owned()
            }
            Some((number, why)) => {
                format!(
                    "The plan can be rolled back until phase {number} begins, and not after. {why}"
                )
            }
        }]
    }

    fn write_findings(&self, page: &mut impl Page) {
        if !self.0.findings.is_empty() {
            page.heading("Findings");
        }
        for finding in &self.0.findings {
            let (tone, label) = match finding.severity {
                Severity::Blocker => (Tone::Bad, "Blocker"),
                Severity::Risk if self.0.intent.accepted().contains(&finding.code) => {
                    (Tone::Warning, "Accepted risk")
                }
                Severity::Risk => (Tone::Warning, "Risk"),
                Severity::Note => (Tone::Plain, "Note"),
            };
            page.finding(tone, label, finding);
        }
    }

    fn write_steps(&self, page: &mut impl Page, lists: &mut Lists) {
        for (phase, number) in self.0.phases.iter().zip(1..) {
            page.heading(&format!("Phase {number}: {}", phase.title));
            if let Some(why) = &phase.no_way_back {
                page.paragraph(Tone::Bad, &format!("No way back. {why}"));
            }
            write_groups(page, phase.steps.iter().map(Shown::Full), lists);
        }
        if self.0.rollback.is_empty() {
            return;
        }
        page.heading("Rollback");
        page.paragraph(
            Tone::Plain,
            "In this order. Each entry runs only if a step that it answers has acted.",
        );
        let by_id: HashMap<&String, &Step> = self.steps().map(|step| (&step.id, step)).collect();
        let entries = self.0.rollback.iter().map(|undo| {
            let mut answered = undo.triggers.iter().filter_map(|id| by_id.get(id));
            let mirrored =
                answered.find(|step| step.action.reversed().as_ref() == Some(&undo.step.action));
            Shown::Brief(&undo.step, mirrored.copied())
        });
        write_groups(page, entries, lists);
    }
}

fn placement_rows(placement: &[Placement]) -> Vec<[String; 4]> {
    let verdict = |obstacle: &Option<String>| {
        obstacle
            .as_ref()
            .map_or("yes".into(), |why| format!("no: {why}"))
    };
    let rows = placement.iter().take(SHOWN);
    let rows = rows.map(|row| {
        [
            short_list(&row.nodes),
            row.pods.to_string(),
            verdict(&row.before),
            verdict(&row.after),
        ]
    });
    let more: usize = placement
        .iter()
        .skip(SHOWN)
        .map(|row| row.nodes.len())
        .sum();
    let more = (more > 0).then(|| {
        [
            format!("{more} more"),
            String::new(),
            "in the plan's JSON".into(),
            String::new(),
        ]
    });
    [["Nodes", "Pods now", "Before", "After"].map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .chain(more)
        .collect()
}

fn subnet_rows(subnets: &[SubnetRow]) -> Vec<[String; 5]> {
    let rows = subnets.iter().map(|row| {
        let after = row
            .after
            .map_or("", |is_named| if is_named { "chosen" } else { "no" });
        [
            row.zone.clone(),
            row.subnet.clone(),
            row.free.to_string(),
            row.before.clone(),
            after.into(),
        ]
    });
    let after = if subnets.iter().any(|row| row.after.is_some()) {
        "After"
    } else {
        ""
    };
    [["Zone", "Subnet", "Free", "As it is", after].map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect()
}

fn write_groups<'p>(
    page: &mut impl Page,
    steps: impl Iterator<Item = Shown<'p>>,
    lists: &mut Lists,
) {
    const CLUSTER: &str = "In the cluster:";
    let mut number = 0;
    let (mut scope, mut reason) = (CLUSTER.to_owned(), None);
    for group in group::groups(&Vec::from_iter(steps)) {
        let in_turn = if group.nodes.len() > 1 && group.entries.len() > 1 {
            ", one node after another"
        } else {
            ""
        };
        let own_scope = match &group.nodes[..] {
            [] => CLUSTER.to_owned(),
            nodes if nodes.len() > SHOWN => {
                format!(
                    "On the {} nodes of list {}{in_turn}:",
                    nodes.len(),
                    lists.number(nodes)
                )
            }
            nodes => format!("On {}{in_turn}:", listed(nodes)),
        };
        if own_scope != scope {
            page.nodes(&own_scope);
            scope = own_scope;
        }
        for group::Shared { entry, each } in &group.entries {
            let mut shown = entry.for_nodes(&group.nodes);
            match each.len() {
                0..=SHOWN => shown
                    .diff
                    .extend(each.iter().map(|line| ('@', line.clone()))),
                count => shown
                    .diff
                    .push(('@', format!("the {count} of list {}", lists.number(each)))),
            }
            // A reason that several steps in a row share is given once.
            shown.reason.take_if(|own| reason.as_ref() == Some(own));
            reason.clone_from(&entry.reason);
            number += 1;
            page.step(number, &shown);
        }
    }
}

/// The first of many lines, and then how many are left out.
fn first_few(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().checked_sub(SHOWN).filter(|&more| more > 0);
    lines
        .take(SHOWN)
        .chain(more.map(|more| format!("# {more} more are in the plan's JSON")))
        .collect()
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.write(terminal::Terminal::new(false)).out)
    }
}
