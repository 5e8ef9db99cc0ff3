//! The intent that chooses an AWS load balancer's subnets.

use serde::Serialize;

use crate::aws::Version;
use crate::error::Result;
use crate::fields::Fields;
use crate::labels;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::SERVICE;

/// Put a Service's AWS load balancer in subnets that work, and keep it there.
///
/// ```
/// use kuberefit::{Intent, SetLoadBalancerSubnets};
///
/// let intent = SetLoadBalancerSubnets::of("edge/traefik");
/// assert_eq!(Intent::from(intent), "{kind: SetLoadBalancerSubnets, service: edge/traefik}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SetLoadBalancerSubnets {
    /// `NAMESPACE/NAME`.
    pub service: String,
    /// Ids or `Name` tags. With none, they are chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<String>,
    /// Groups in place of the one that the controller manages. They have no bearing on subnets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// The name in the subnets' tags `kubernetes.io/cluster/NAME`, if they have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The controller's version, in place of the one that the cluster shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_version: Option<String>,
    /// Where the Service's chart takes its annotations, such as `service.annotations`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// A list in which nothing may come twice. Ids are in lower case, and names stay as they are.
fn distinct(fields: &Fields<'_>, key: &str, prefix: &str) -> Result<Vec<String>> {
    let mut items: Vec<String> = Vec::new();
    for (typed, _) in fields.list(key)? {
        let lower = typed.to_ascii_lowercase();
        let is_id = lower
            .strip_prefix(prefix)
            .is_some_and(|rest| rest.bytes().all(|c| c.is_ascii_hexdigit()));
        let item = if is_id { lower } else { typed.to_owned() };
        let flaw = match () {
            () if items.contains(&item) => "comes twice; keep one",
            () if item.starts_with(prefix) && item.contains(char::is_whitespace) => {
                "needs commas between its ids"
            }
            () if item.contains(char::is_control) => "has a control character in it",
            () if items.len() == 100 => "is past the 100 that a list may have",
            () => "",
        };
        if !flaw.is_empty() {
            return Err(fields.invalid(format!("\"{item}\" in `{key}` {flaw}"), key));
        }
        items.push(item);
    }
    Ok(items)
}

impl SetLoadBalancerSubnets {
    /// Have subnets chosen for the Service `NAMESPACE/NAME`.
    pub fn of(service: impl Into<String>) -> Self {
        Self {
            service: service.into(),
            ..Self::default()
        }
    }

    pub(crate) fn service_id(&self) -> ObjectRef {
        let (namespace, name) = self.service.split_once('/').unwrap_or_default();
        SERVICE.named(namespace, name)
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "service",
            "subnets",
            "securityGroups",
            "clusterName",
            "controllerVersion",
            "valuesPath",
            "accept",
        ])?;
        let typed = fields
            .text("service")?
            .unwrap_or_default()
            .to_ascii_lowercase();
        let service = match typed.split('/').map(str::trim).collect::<Vec<_>>()[..] {
            [namespace, name] | [namespace, "service" | "services" | "svc", name]
                if [namespace, name].into_iter().all(labels::is_domain) =>
            {
                format!("{namespace}/{name}")
            }
            _ => {
                return Err(fields.invalid(
                    "name the Service as NAMESPACE/NAME, as in `service: shop/web`",
                    "service",
                ));
            }
        };
        let version = fields.text("controllerVersion")?;
        if version.is_some_and(|typed| Version::parse(typed).is_none()) {
            return Err(fields.invalid(
                "`controllerVersion` is a version, such as 2.13.0",
                "controllerVersion",
            ));
        }
        Ok(Self {
            service,
            subnets: distinct(fields, "subnets", "subnet-")?,
            security_groups: distinct(fields, "securityGroups", "sg-")?,
            cluster_name: fields.text("clusterName")?.map(str::to_owned),
            controller_version: version.map(str::to_owned),
            values_path: super::workloads::values_path(fields)?,
            accept: super::accepted(fields)?,
        })
    }
}
