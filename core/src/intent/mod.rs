//! Intents, each of which describes one change to a cluster, and how they are read from a file.

pub(crate) mod accept;
mod balancer;
mod control_plane;
mod max_unavailable;
mod nodes;
mod ranges;
mod shared;
mod taints;
mod workloads;

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

pub use balancer::SetLoadBalancerSubnets;
pub use control_plane::{EditCertificateNames, RenewCertificates, SetApiEndpoint};
pub use max_unavailable::MaxUnavailable;
pub use nodes::{ChangeNodeAddress, JoinNode, NodeRole, RemoveNode, RenameNode};
pub use ranges::ChangeCidr;
pub use taints::EditTaints;
pub(crate) use workloads::workload_id;
pub use workloads::{EditTolerations, PinWorkload, Spread};

use crate::error::{Error, Result};
use crate::fields::{Codes, Fields};
use crate::manifest::Reader;
use crate::text;

const CODES: Codes = Codes {
    invalid: "intent-invalid",
    unknown_field: "intent-unknown-field",
};

/// A change to plan. In YAML or JSON, the field `kind` says which change it is.
///
/// # Example
///
/// ```
/// use kuberefit::{ChangeCidr, Intent, cidr};
///
/// let parsed: Intent = "kind: ChangeCidr\npods: 10.2.0.0/16".parse()?;
/// assert_eq!(parsed, ChangeCidr::pods(cidr::parse("10.2.0.0/16")?).into());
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
    /// Move the pods or the Services to another address range.
    ChangeCidr(ChangeCidr),
    /// Add taints to nodes, or remove them.
    EditTaints(EditTaints),
    /// Run a workload's pods only on certain nodes.
    PinWorkload(PinWorkload),
    /// Add tolerations to a workload, or remove them.
    EditTolerations(EditTolerations),
    /// Rename a node.
    RenameNode(RenameNode),
    /// Join a host to the cluster, as a worker or a control plane.
    JoinNode(JoinNode),
    /// Choose or set the subnets of an AWS load balancer.
    SetLoadBalancerSubnets(SetLoadBalancerSubnets),
    /// Take a node out of the cluster.
    RemoveNode(RemoveNode),
    /// Make a node use another IP address.
    ChangeNodeAddress(ChangeNodeAddress),
    /// Introduce or change the endpoint at which the nodes reach the API.
    SetApiEndpoint(SetApiEndpoint),
    /// Add names to the API server's certificate, or remove them.
    EditCertificateNames(EditCertificateNames),
    /// Renew the certificates that have expired, or soon will.
    RenewCertificates(RenewCertificates),
}

/// Writes the code that is the same for every kind of intent.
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

            /// The codes of the risks that the intent accepts.
            pub(crate) fn accepted(&self) -> &[String] {
                match self {
                    $(Self::$kind(intent) => &intent.accept,)*
                }
            }

            pub(crate) fn accepted_mut(&mut self) -> &mut Vec<String> {
                match self {
                    $(Self::$kind(intent) => &mut intent.accept,)*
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
    SetLoadBalancerSubnets,
    RemoveNode,
    ChangeNodeAddress,
    SetApiEndpoint,
    EditCertificateNames,
    RenewCertificates
);

impl Intent {
    /// The most bytes that an intent file may have: 1 MiB.
    pub const MAX_BYTES: u64 = 1 << 20;

    /// Reads an intent file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// Fails if a field is unknown, repeated or malformed, or if the file does not hold exactly one
    /// intent.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "an intent")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let Some(document) = reader.next_document()? else {
            let message =
                "the file has no intent; start one with a line such as `kind: ChangeCidr`";
            return Err(Error::new("intent-invalid", message));
        };
        if let Some(second) = reader.next_document()? {
            let message = "a second intent starts here; give each its own file and plan";
            return Err(Error::new("intent-invalid", message).on_line(second.root().line()));
        }
        let expected =
            "an intent is a mapping of fields, starting with one like `kind: ChangeCidr`";
        let intent =
            Fields::of(document.root(), CODES, expected).and_then(|fields| Self::read(&fields));
        intent.map_err(Error::shortened)
    }

    /// Whether the job can be planned from the hosts alone, because it may be what repairs the API.
    pub(crate) fn works_without_api(&self) -> bool {
        matches!(
            self,
            Self::RenewCertificates(_) | Self::ChangeNodeAddress(_)
        )
    }

    /// Validates an intent that was built in code. It is written as JSON and read back, so that the
    /// rules are the same as for a file.
    pub(crate) fn validated(intent: &impl Serialize) -> Result<Self> {
        let json = text::to_yaml_safe_json(intent)
            .map_err(|error| Error::json("intent-invalid", &error, "correct the intent"))?;
        Self::from_slice(json.as_bytes()).map_err(Error::without_file_and_line)
    }
}

impl FromStr for Intent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_slice(text.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Intent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::validated(&serde_json::Value::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
