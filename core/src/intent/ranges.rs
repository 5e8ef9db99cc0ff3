//! The intent to move the pods' or the Services' address range.

use ipnet::IpNet;
use serde::Serialize;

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
#[non_exhaustive]
pub struct ChangeCidr {
    /// The pods' new range, at most one for each IP family.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub pods: Vec<IpNet>,
    /// The Services' new range, at most one for each IP family.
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

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "pods", "services", "avoid", "previous", "accept"])?;
        let change = Self {
            pods: fields.one_range_per_family("pods")?,
            services: fields.one_range_per_family("services")?,
            avoid: fields.ranges("avoid")?,
            previous: fields.ranges("previous")?,
            accept: accepted_risks(fields)?,
        };
        if change.pods.is_empty() && change.services.is_empty() {
            return Err(Error::new(
                "intent-invalid",
                "ChangeCidr names no new range; add one, as in `pods: 10.2.0.0/16`",
            ));
        }
        Ok(change)
    }
}
