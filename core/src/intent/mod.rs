//! What is wanted of a cluster.

mod balancer;
mod nodes;
mod taints;
mod workloads;

use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize};

pub use balancer::SetLoadBalancerSubnets;
pub use nodes::{JoinNode, RenameNode};
pub use taints::EditTaints;
pub(crate) use workloads::workload_id;
pub use workloads::{EditTolerations, PinWorkload};

use crate::error::{Error, Result};
use crate::fields::{Codes, Fields};
use crate::manifest::Reader;
use crate::text;

const CODES: Codes = Codes {
    invalid: "intent-invalid",
    unknown_field: "intent-unknown-field",
};

/// A change to plan. In YAML or JSON, `kind` says which.
///
/// # Example
///
/// ```
/// use kuberefit::{ChangeCidr, Intent, cidr};
///
/// let typed: Intent = "kind: ChangeCidr\npods: 10.2.0.0/16".parse()?;
/// assert_eq!(typed, ChangeCidr::pods(cidr::parse("10.2.0.0/16")?).into());
///
/// let error = "kind: ChangeCidr\npdos: 10.2.0.0/16".parse::<Intent>().unwrap_err();
/// assert_eq!((error.code(), error.line()), ("intent-unknown-field", Some(2)));
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind")]
#[non_exhaustive]
pub enum Intent {
    /// Move an address range.
    ChangeCidr(ChangeCidr),
    /// Add taints to nodes, or remove them.
    EditTaints(EditTaints),
    /// Keep a workload's pods to some nodes.
    PinWorkload(PinWorkload),
    /// Add tolerations to a workload, or remove them.
    EditTolerations(EditTolerations),
    /// Give a worker another name.
    RenameNode(RenameNode),
    /// Join a host as a worker.
    JoinNode(JoinNode),
    /// Put an AWS load balancer in subnets that work.
    SetLoadBalancerSubnets(SetLoadBalancerSubnets),
}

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
    /// The pods' new range, at most one for each family.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub pods: Vec<IpNet>,
    /// The Services' new range, at most one for each family.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub services: Vec<IpNet>,
    /// Networks outside the cluster that pods must reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub avoid: Vec<IpNet>,
    /// Old ranges that the cluster no longer shows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Range>"))]
    pub previous: Vec<IpNet>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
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

    fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "pods", "services", "avoid", "previous", "accept"])?;
        let change = Self {
            pods: fields.one_range_per_family("pods")?,
            services: fields.one_range_per_family("services")?,
            avoid: fields.ranges("avoid")?,
            previous: fields.ranges("previous")?,
            accept: accepted(fields)?,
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

fn accepted(fields: &Fields<'_>) -> Result<Vec<String>> {
    Ok(fields
        .list("accept")?
        .into_iter()
        .map(|(code, _)| code.to_ascii_lowercase())
        .collect())
}

/// What every kind of intent has in common.
macro_rules! kinds {
    ($($kind:ident),*) => {
        $(impl From<$kind> for Intent {
            fn from(intent: $kind) -> Self {
                Self::$kind(intent)
            }
        })*

        impl Intent {
            fn read(fields: &Fields<'_>) -> Result<Self> {
                match fields.kind(&[$(stringify!($kind)),*])? {
                    $(stringify!($kind) => $kind::read(fields).map(Self::$kind),)*
                    _ => unreachable!("the kind is one of those given"),
                }
            }

            pub(crate) fn accepted(&self) -> &[String] {
                match self {
                    $(Self::$kind(intent) => &intent.accept,)*
                }
            }
        }
    };
}

kinds!(
    ChangeCidr,
    EditTaints,
    PinWorkload,
    EditTolerations,
    RenameNode,
    JoinNode,
    SetLoadBalancerSubnets
);

impl Intent {
    /// The most bytes that an intent file may have: 1 MiB.
    pub const MAX_BYTES: u64 = 1 << 20;

    /// Reads an intent file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// A field is unknown, repeated or malformed, or the file holds no intent or several.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "an intent")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let empty = || {
            Error::new(
                "intent-invalid",
                "there is no intent here; start one with `kind: ChangeCidr`",
            )
        };
        let document = reader.next_document()?.ok_or_else(empty)?;
        if let Some(second) = reader.next_document()? {
            let message = "a second intent starts here; give each its own file and plan";
            return Err(Error::new("intent-invalid", message).on_line(second.root().line()));
        }
        let expected =
            "an intent is a mapping of fields, starting with one like `kind: ChangeCidr`";
        Self::read(&Fields::of(document.root(), CODES, expected)?)
    }

    /// Holds an intent that was built in code to the rules for a file.
    pub(crate) fn checked(intent: &impl Serialize) -> Result<Self> {
        let json = text::as_yaml(intent)
            .map_err(|error| Error::json("intent-invalid", &error, "mend it"))?;
        Self::from_slice(json.as_bytes()).map_err(Error::unplaced)
    }
}

impl FromStr for Intent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_slice(text.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Intent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::checked(&serde_json::Value::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
