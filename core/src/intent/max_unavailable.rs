//! How many nodes a move may take out of service at once.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::fields::Fields;

/// How many nodes may move at once.
///
/// ```
/// use kuberefit::{ChangeCidr, Intent, MaxUnavailable};
///
/// let mut intent = ChangeCidr::pods(kuberefit::cidr::parse("10.2.0.0/16")?);
/// intent.max_unavailable = Some(MaxUnavailable::Percent(10));
/// assert_eq!(Intent::from(intent), "{kind: ChangeCidr, pods: 10.2.0.0/16, maxUnavailable: 10%}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MaxUnavailable {
    /// This many nodes, which must be at least one.
    Nodes(u32),
    /// From 1 to 100 percent of the cluster's nodes. It is rounded down, but never to zero.
    Percent(u8),
}

impl MaxUnavailable {
    pub(super) const KEY: &str = "maxUnavailable";

    pub(crate) fn of(self, node_count: usize) -> usize {
        match self {
            Self::Nodes(count) => count as usize,
            Self::Percent(percent) => (node_count * usize::from(percent) / 100).max(1),
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Option<Self>> {
        let Some(text) = fields.text(Self::KEY)? else {
            return Ok(None);
        };
        let parsed = match text.strip_suffix('%') {
            Some(number) => number.trim_end().parse().map(Self::Percent),
            None => text.parse().map(Self::Nodes),
        };
        match parsed {
            Ok(valid @ (Self::Nodes(1..) | Self::Percent(1..=100))) => Ok(Some(valid)),
            _ => {
                let message = format!(
                    "`{}` must be a number of nodes from 1, or a share from 1% to 100%",
                    Self::KEY
                );
                Err(fields.invalid(message, Self::KEY))
            }
        }
    }
}

impl fmt::Display for MaxUnavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(formatter, "{count}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

impl Serialize for MaxUnavailable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nodes(count) => serializer.serialize_u32(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}
