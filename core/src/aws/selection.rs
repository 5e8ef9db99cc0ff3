//! A controller's choice, and how it is shown.

use std::fmt;

use serde::Serialize;

use super::{Controller, Failure};
use crate::text;

/// The subnets that a controller chooses, and what comes of it.
///
/// `Display` gives a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsSelection"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Selection {
    /// The controller that chooses.
    pub controller: Controller,
    /// Whether the controller takes the balancer to be internal, and not internet-facing.
    pub internal: bool,
    /// Where the balancer ends up, or what is attempted. Sorted, and empty if the controller settles on nothing.
    pub subnets: Vec<String>,
    /// Every subnet of the VPC, by zone and then by id.
    pub table: Vec<Row>,
    /// The first thing that the controller or AWS objects to.
    pub failure: Option<Failure>,
}

/// What became of one subnet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsRow"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Row {
    /// Its id.
    pub subnet: String,
    /// The name of its zone.
    pub zone: String,
    /// Its free addresses.
    pub free: u32,
    /// How many addresses must be freed for it to have 8.
    pub lacks: u32,
    /// Whether it is among the selection's subnets.
    pub chosen: bool,
    /// Why it was chosen or passed over, in a few words.
    pub reason: String,
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.internal {
            "internal"
        } else {
            "internet-facing"
        };
        writeln!(f, "An {scheme} load balancer, by {}", self.controller)?;
        let mut lines =
            vec![["ZONE", "SUBNET", "FREE", "LACKS", "CHOSEN", "REASON"].map(String::from)];
        for row in &self.table {
            let lacks = if row.lacks > 0 {
                row.lacks.to_string()
            } else {
                "-".into()
            };
            let chosen = if row.chosen { "yes" } else { "no" };
            let cells: [&str; 6] = [
                &row.zone,
                &row.subnet,
                &row.free.to_string(),
                &lacks,
                chosen,
                &row.reason,
            ];
            lines.push(cells.map(text::printable));
        }
        // A width above `u16::MAX` would make the formatter panic.
        let [zones, ids, counts] = [0, 1, 2].map(|at| {
            lines
                .iter()
                .fold(0, |most, line| line[at].len().clamp(most, 64))
        });
        for [zone, id, free, lacks, chosen, reason] in &lines {
            writeln!(
                f,
                "{zone:zones$}  {id:ids$}  {free:>counts$}  {lacks:>5}  {chosen:6}  {reason}"
            )?;
        }
        self.failure
            .iter()
            .try_for_each(|failure| writeln!(f, "Fails: {failure}"))
    }
}
