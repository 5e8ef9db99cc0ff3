//! The intent to move the pods' or the Services' address range.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::Serialize;

use super::MaxUnavailable;
use super::accept::accepted_risks;
use crate::error::{Error, Result};
use crate::fields::Fields;

/// Move the pods, the Services or both to other address ranges.
///
/// ```
/// use kuberefit::{ChangeCidr, Intent};
///
/// let mut intent = ChangeCidr::pods(kuberefit::cidr::parse("10.2.0.0/16")?);
/// intent.accept.push("network-outage".into());
/// assert_eq!(Intent::from(intent), "{kind: ChangeCidr, pods: 10.2.0.0/16, accept: network-outage}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangeCidr {
    /// The pods' new range, at most one for each IP family. An IPv6 range is added if there is none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub pods: Vec<IpNet>,
    /// The Services' new range, at most one for each IP family. An IPv6 range is added if there is none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub services: Vec<IpNet>,
    /// Networks outside the cluster that pods must reach. A new range must not overlap them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub avoid: Vec<IpNet>,
    /// Old ranges that no longer appear in the cluster's settings, as after an unfinished move by
    /// hand. The plan treats them like the current range.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub previous: Vec<IpNet>,
    /// The prefix length of each Node's IPv4 podCIDR, such as 23. It needs no new range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_block_size: Option<u8>,
    /// The same for each Node's IPv6 podCIDR.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_block_size_v6: Option<u8>,
    /// How many nodes may move at once. The default is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::schema::CountOrShare>"))]
    pub max_unavailable: Option<MaxUnavailable>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

impl ChangeCidr {
    /// Move the pods to this range.
    pub fn pods(range: IpNet) -> Self {
        Self {
            pods: vec![range],
            ..Self::default()
        }
    }

    /// Move the Services to this range.
    pub fn services(range: IpNet) -> Self {
        Self {
            services: vec![range],
            ..Self::default()
        }
    }

    /// The prefix length that the intent gives the podCIDRs in the address family of `range`.
    pub(crate) fn pod_cidr_length(&self, range: IpNet) -> Option<u8> {
        match range {
            IpNet::V4(_) => self.node_block_size,
            IpNet::V6(_) => self.node_block_size_v6,
        }
    }

    pub(crate) fn sets_pod_cidr_length(&self) -> bool {
        self.node_block_size.or(self.node_block_size_v6).is_some()
    }

    /// How many of a cluster's nodes may move at once.
    pub(crate) fn nodes_at_once(&self, node_count: usize) -> usize {
        self.max_unavailable.map_or(1, |most| most.of(node_count))
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "pods",
            "services",
            "avoid",
            "previous",
            "nodeBlockSize",
            "nodeBlockSizeV6",
            MaxUnavailable::KEY,
            "accept",
        ])?;
        let change = Self {
            pods: fields.one_range_per_family("pods")?,
            services: fields.one_range_per_family("services")?,
            avoid: fields.ranges("avoid")?,
            previous: fields.ranges("previous")?,
            node_block_size: prefix_length(fields, "nodeBlockSize", 8..=30)?,
            node_block_size_v6: prefix_length(fields, "nodeBlockSizeV6", 16..=126)?,
            max_unavailable: MaxUnavailable::read(fields)?,
            accept: accepted_risks(fields)?,
        };
        if change.pods.is_empty() && change.services.is_empty() && !change.sets_pod_cidr_length() {
            return Err(Error::new(
                "intent-invalid",
                "ChangeCidr names no new range; add one, as in `pods: 10.2.0.0/16`",
            ));
        }
        Ok(change)
    }
}

/// Reads a prefix length, which may be written as `23` or as `/23`.
fn prefix_length(
    fields: &Fields<'_>,
    key: &str,
    allowed: RangeInclusive<u8>,
) -> Result<Option<u8>> {
    let Some(text) = fields.text(key)? else {
        return Ok(None);
    };
    match text.strip_prefix('/').unwrap_or(text).parse() {
        Ok(length) if allowed.contains(&length) => Ok(Some(length)),
        _ => {
            let (shortest, longest) = allowed.into_inner();
            let message = format!("`{key}` must be a prefix length from {shortest} to {longest}");
            Err(fields.invalid(message, key))
        }
    }
}
