//! The result of a controller's choice, and the table that shows it.

use std::fmt;

use serde::Serialize;

use super::controller::Controller;
use super::failure::Failure;
use super::resources::scheme_name;
use crate::text;

/// The widest that a column is padded. Cells can be any length, and a width above `u16::MAX` would
/// make the formatter panic.
const MAX_COLUMN_WIDTH: usize = 64;

/// The subnets that a controller chooses, and whether the load balancer works in them.
///
/// `Display` prints it as a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsSelection"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Selection {
    /// The controller that makes the choice.
    pub controller: Controller,
    /// Whether the controller treats the load balancer as internal rather than internet-facing.
    pub internal: bool,
    /// The sorted ids of the subnets that the load balancer gets, or that the controller asks AWS
    /// for. The list is empty if the controller fails before it has chosen.
    pub subnets: Vec<String>,
    /// Every subnet of the VPC, sorted by zone and then by id.
    pub table: Vec<Row>,
    /// The first error that the controller or AWS would report.
    pub failure: Option<Failure>,
}

/// What the controller does with one subnet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsRow"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Row {
    /// The subnet's id.
    pub subnet: String,
    /// The name of its zone.
    pub zone: String,
    /// The number of free addresses in it.
    pub free: u32,
    /// How many more addresses must be freed to reach the 8 that AWS requires.
    pub lacks: u32,
    /// Whether it is among the selection's subnets.
    pub chosen: bool,
    /// Why it was chosen or passed over, in a few words.
    pub reason: String,
}

/// The cells of one line of the table.
struct TableLine {
    zone: String,
    subnet: String,
    free: String,
    lacks: String,
    chosen: &'static str,
    reason: String,
}

impl TableLine {
    fn header() -> Self {
        Self {
            zone: "ZONE".into(),
            subnet: "SUBNET".into(),
            free: "FREE".into(),
            lacks: "LACKS".into(),
            chosen: "CHOSEN",
            reason: "REASON".into(),
        }
    }

    fn from_row(row: &Row) -> Self {
        let lacks = match row.lacks {
            0 => "-".to_owned(),
            count => count.to_string(),
        };
        Self {
            zone: text::printable(&row.zone),
            subnet: text::printable(&row.subnet),
            free: row.free.to_string(),
            lacks,
            chosen: if row.chosen { "yes" } else { "no" },
            reason: text::printable(&row.reason),
        }
    }
}

fn column_width(lines: &[TableLine], cell: impl Fn(&TableLine) -> &str) -> usize {
    let widest = lines.iter().map(|line| cell(line).len()).max();
    widest.unwrap_or_default().min(MAX_COLUMN_WIDTH)
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = scheme_name(self.internal);
        writeln!(f, "An {scheme} load balancer, by {}", self.controller)?;

        let mut lines = vec![TableLine::header()];
        lines.extend(self.table.iter().map(TableLine::from_row));
        let zone_width = column_width(&lines, |line| &line.zone);
        let subnet_width = column_width(&lines, |line| &line.subnet);
        let free_width = column_width(&lines, |line| &line.free);
        for line in &lines {
            writeln!(
                f,
                "{:zone_width$}  {:subnet_width$}  {:>free_width$}  {:>5}  {:6}  {}",
                line.zone, line.subnet, line.free, line.lacks, line.chosen, line.reason
            )?;
        }
        if let Some(failure) = &self.failure {
            writeln!(f, "Fails: {failure}")?;
        }
        Ok(())
    }
}
