//! The intents to change the API's endpoint and the cluster's certificates.

use std::net::IpAddr;

use serde::Serialize;

use super::accept::accepted_risks;
use crate::error::Result;
use crate::fields::Fields;
use crate::join::Endpoint;
use crate::labels;

const DEFAULT_DAYS: u32 = 30;
/// A hundred years, which is longer than any certificate lasts.
const MAX_DAYS: u32 = 36_500;
const MAX_NAME_LENGTH: usize = 253;
/// Far more than a certificate has in practice, and few enough for one TLS handshake.
const MAX_NAMES: usize = 200;

/// Add DNS names or IP addresses to the SANs of the API server's certificate, or remove them.
///
/// ```
/// use kuberefit::{Intent, EditCertificateNames};
///
/// let intent = EditCertificateNames::adding(["api.example.com"]);
/// assert_eq!(Intent::from(intent), "{kind: EditCertificateNames, add: api.example.com}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EditCertificateNames {
    /// The names and addresses to add. A name may start with `*.`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<String>,
    /// The names and addresses to remove.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Renew the certificates of a kubeadm cluster that have expired, or soon will.
///
/// ```
/// use kuberefit::{Intent, RenewCertificates};
///
/// let intent = RenewCertificates::default();
/// assert_eq!(Intent::from(intent), "kind: RenewCertificates".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RenewCertificates {
    /// A certificate is renewed if it expires within this many days. The default is 30.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiring_within_days: Option<u32>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Introduce or change the `controlPlaneEndpoint` of a kubeadm cluster.
///
/// ```
/// use kuberefit::{Intent, SetApiEndpoint};
///
/// let intent = SetApiEndpoint::new("api.example.com:6443");
/// assert_eq!(Intent::from(intent), "{kind: SetApiEndpoint, endpoint: api.example.com}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SetApiEndpoint {
    /// The name or address at which every node reaches the API, with its port. The default port is 6443.
    pub endpoint: String,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Reads a list of SANs, in the spelling that a certificate gives them.
fn certificate_names(fields: &Fields<'_>, key: &str) -> Result<Vec<String>> {
    let items = fields.list(key)?;
    if items.len() > MAX_NAMES {
        return Err(fields.invalid(format!("`{key}` may have at most {MAX_NAMES} names"), key));
    }
    let mut names = Vec::new();
    for (item, line) in items {
        let Some(name) = certificate_name(item) else {
            let message = format!(
                "\"{item}\" is neither an IP address nor a DNS name; write it without a scheme \
                 or a port"
            );
            return Err(fields.invalid(message, key).on_line(line));
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

fn certificate_name(text: &str) -> Option<String> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let domain = name.strip_prefix("*.").unwrap_or(&name);
    let is_name = labels::is_dns_subdomain(domain) && !is_mistyped_address(domain);
    (is_name && name.len() <= MAX_NAME_LENGTH).then_some(name)
}

/// Whether a text has only digits and dots, and yet is no address, such as `192.0.2.300`.
fn is_mistyped_address(text: &str) -> bool {
    let is_numeric = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_numeric && text.parse::<IpAddr>().is_err()
}

impl EditCertificateNames {
    /// Add these names or addresses.
    pub fn adding(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            add: names.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "add", "remove", "accept"])?;
        let add = certificate_names(fields, "add")?;
        let remove = certificate_names(fields, "remove")?;
        if add.is_empty() && remove.is_empty() {
            return Err(fields.invalid("the intent needs names in `add` or `remove`", "add"));
        }
        if let Some(name) = remove.iter().find(|name| add.contains(name)) {
            return Err(fields.invalid(format!("{name} is in both `add` and `remove`"), "remove"));
        }
        Ok(Self {
            add,
            remove,
            accept: accepted_risks(fields)?,
        })
    }
}

impl RenewCertificates {
    pub(crate) fn days(&self) -> u32 {
        self.expiring_within_days.unwrap_or(DEFAULT_DAYS)
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        const KEY: &str = "expiringWithinDays";
        fields.allow(&["kind", KEY, "accept"])?;
        let expiring_within_days = match fields.text(KEY)?.map(str::parse) {
            None => None,
            Some(Ok(days @ ..=MAX_DAYS)) => Some(days),
            Some(_) => {
                let message = format!("`{KEY}` must be a whole number from 0 to {MAX_DAYS}");
                return Err(fields.invalid(message, KEY));
            }
        };
        Ok(Self {
            expiring_within_days,
            accept: accepted_risks(fields)?,
        })
    }
}

impl SetApiEndpoint {
    /// Make this the cluster's endpoint, such as `api.example.com:6443`.
    pub fn new(endpoint: impl Into<String>) -> Self {
        Self {
            endpoint: endpoint.into(),
            accept: Vec::new(),
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "endpoint", "accept"])?;
        let is_reachable = |endpoint: &Endpoint| {
            let is_unspecified = endpoint
                .address()
                .is_some_and(|address| address.is_unspecified());
            !endpoint.is_loopback() && !is_unspecified && !is_mistyped_address(&endpoint.host)
        };
        let parsed = fields.text("endpoint")?.and_then(Endpoint::parse);
        let Some(endpoint) = parsed.filter(is_reachable) else {
            let message = "`endpoint` must be a name or an address that every node can reach, with \
                its port, such as api.example.com:6443";
            return Err(fields.invalid(message, "endpoint"));
        };
        Ok(Self {
            endpoint: endpoint.to_string(),
            accept: accepted_risks(fields)?,
        })
    }
}
