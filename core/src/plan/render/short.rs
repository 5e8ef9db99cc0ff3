//! The short forms of a review, which leave out the steps.

use super::markdown::Markdown;
use super::terminal::Terminal;
use super::{Page, Tone};
use crate::finding::Severity;
use crate::plan::Plan;
use crate::text::counted;

/// GitHub refuses a comment of more than 65,536 characters. This leaves room for a program's own text.
const MAX_COMMENT_BYTES: usize = 60_000;

impl Plan {
    /// What changes, what is disrupted, and the blockers and risks, as plain text.
    pub fn to_short_text(&self) -> String {
        let mut page = Terminal::plain();
        self.write_introduction(&mut page);
        self.write_short_consequences(&mut page);
        let mut findings = self.findings().to_vec();
        findings.retain(|finding| finding.severity != Severity::Note);
        if !findings.is_empty() {
            page.heading("Findings");
        }
        for finding in &findings {
            self.write_finding(finding, &mut page);
        }
        page.out
    }

    /// The summary and the findings as Markdown, for a comment on a pull request. The findings are
    /// folded away, and the text never has more than 60,000 bytes.
    pub fn to_short_markdown(&self) -> String {
        let mut page = Markdown::for_comment();
        self.write_introduction(&mut page);
        self.write_short_consequences(&mut page);
        if page.out.len() > MAX_COMMENT_BYTES / 2 {
            page = Markdown::for_comment();
            page.paragraph(Tone::Plain, &self.verdict_text());
        }
        if self.findings().is_empty() {
            return page.out;
        }

        let count = counted(self.findings().len(), "finding");
        let is_urgent = self.is_blocked() || self.open_risks().next().is_some();
        let open = if is_urgent { " open" } else { "" };
        page.out += &format!("\n<details{open}><summary>{count}</summary>\n");
        for (index, finding) in self.findings().iter().enumerate() {
            let length_before = page.out.len();
            self.write_finding(finding, &mut page);
            // The closing lines need a little room too.
            if page.out.len() > MAX_COMMENT_BYTES - 100 {
                page.out.truncate(length_before);
                let left_out = self.findings().len() - index;
                page.paragraph(Tone::Plain, &format!("The full plan has {left_out} more."));
                break;
            }
        }
        page.out + "\n</details>\n"
    }

    fn write_short_consequences(&self, page: &mut impl Page) {
        if self.is_rollback_preview() {
            return self.write_rollback_consequences(page);
        }
        if self.phases().is_empty() {
            return;
        }
        let summary = self.stored_summary();
        for (heading, items) in [
            ("What changes", &summary.changes),
            ("Expected disruption", &summary.disruption),
            ("Can it be rolled back?", &vec![self.short_rollback_limit()]),
        ] {
            if !items.is_empty() {
                page.heading(heading);
                page.bullets(items);
            }
        }
    }

    fn short_rollback_limit(&self) -> String {
        if self
            .phases()
            .iter()
            .all(|phase| phase.no_way_back.is_none())
        {
            return "The plan can be rolled back from any point.".to_owned();
        }
        self.rollback_limit()
    }
}
