//! An inspection as text for a terminal.

use std::fmt;

use super::{Inspection, RangeInUse, RunInProgress};
use crate::cidr;
use crate::text::{counted, printable, shortened_list};

/// The most ranges or certificates that are listed.
const MOST_SHOWN: usize = 30;

fn describe_range(row: &RangeInUse) -> String {
    let mut line = format!("{:<20} {}", row.range.to_string(), row.description);
    if let Some(used) = row.addresses_used {
        let size = cidr::subnet_count(row.range, row.range.max_prefix_len());
        line += &match u32::try_from(size) {
            Ok(size) => format!(": {used} of {size} addresses"),
            Err(_) => format!(": addresses in use: {used}"),
        };
    }
    if let (Some(used), Some(possible)) = (row.pod_cidrs_used, row.pod_cidrs_possible) {
        line += &format!(", and {used} of {possible} podCIDRs");
    }
    line
}

fn describe_run(run: &RunInProgress) -> Vec<String> {
    let facts = [
        ("Plan", run.plan.as_ref()),
        ("Started by", run.started_by.as_ref()),
        ("Last seen", run.last_seen.as_ref()),
        ("Journal id", Some(&run.journal)),
    ];
    let lines = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    lines.collect()
}

fn write_section(
    formatter: &mut fmt::Formatter<'_>,
    heading: &str,
    lines: &[String],
) -> fmt::Result {
    if !lines.is_empty() {
        writeln!(formatter, "\n{heading}")?;
    }
    for line in lines.iter().take(MOST_SHOWN) {
        writeln!(formatter, "  {}", printable(line))?;
    }
    if lines.len() > MOST_SHOWN {
        writeln!(
            formatter,
            "  {} more are in the JSON form.",
            lines.len() - MOST_SHOWN
        )?;
    }
    Ok(())
}

impl fmt::Display for Inspection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut platform = self
            .distribution
            .as_deref()
            .unwrap_or("Kubernetes")
            .to_owned();
        platform.extend(self.version.as_ref().map(|version| format!(" {version}")));
        platform.extend(
            self.network
                .as_ref()
                .map(|network| format!(" with {network}")),
        );
        writeln!(
            formatter,
            "{}: {}.",
            printable(&platform),
            counted(self.nodes, "node")
        )?;

        let ranges = Vec::from_iter(self.ranges.iter().map(describe_range));
        write_section(formatter, "Ranges in use", &ranges)?;
        let certificates = self.certificates.iter().map(|certificate| {
            format!(
                "{}  {} on {}",
                certificate.expires, certificate.path, certificate.node
            )
        });
        write_section(
            formatter,
            "When the certificates expire",
            &Vec::from_iter(certificates),
        )?;
        let run = self.run.as_ref().map(describe_run).unwrap_or_default();
        write_section(formatter, "A run is in progress, or was killed", &run)?;
        for (heading, names) in [
            ("Nodes whose change is unfinished", &self.unfinished_nodes),
            (
                "Not read, so the lists above may be incomplete",
                &self.not_read,
            ),
        ] {
            if !names.is_empty() {
                write_section(formatter, heading, &[shortened_list(names)])?;
            }
        }
        Ok(())
    }
}
