//! The intent that chooses an AWS load balancer's subnets.

use serde::Serialize;

use super::accept::accepted_risks;
use super::shared::values_path;
use crate::aws::Version;
use crate::error::Result;
use crate::fields::Fields;
use crate::labels;
use crate::snapshot::views::{INGRESS, SERVICE};
use crate::snapshot::{Kind, ObjectRef};

const HOW_TO_NAME: &str = "name the Service as NAMESPACE/NAME, as in `service: shop/web`, or else the \
    Ingress, as in `ingress: shop/web`";

/// Put the AWS load balancer of a Service or an Ingress in subnets that work, and keep it there.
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
    /// The Service, as `NAMESPACE/NAME`. Give either `service` or `ingress`.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[cfg_attr(test, schemars(default))]
    pub service: String,
    /// The Ingress, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<String>,
    /// The subnets, by id or `Name` tag. If you give none, the plan chooses them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<String>,
    /// Security groups to use instead of the one that the controller manages. They do not affect
    /// the choice of subnets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// The cluster's name in the subnets' `kubernetes.io/cluster/NAME` tags. Give it if the tags
    /// name several clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The load balancer controller's version, to use instead of the one that the cluster shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_version: Option<String>,
    /// The path in the Helm chart's values that holds the Service's annotations, such as
    /// `service.annotations`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_path: Option<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Reads a list of AWS ids and names, and refuses a repeated entry. An id is `id_prefix` followed
/// by hexadecimal digits, as in `subnet-0a1b`. Ids are put in lower case, and names are unchanged.
fn ids_or_names(fields: &Fields<'_>, key: &str, id_prefix: &str) -> Result<Vec<String>> {
    let mut items: Vec<String> = Vec::new();
    for (as_written, _line) in fields.list(key)? {
        let lowercase = as_written.to_ascii_lowercase();
        let is_id = lowercase
            .strip_prefix(id_prefix)
            .is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let item = if is_id {
            lowercase
        } else {
            as_written.to_owned()
        };
        if let Some(problem) = problem_with(&item, &items, id_prefix) {
            return Err(fields.invalid(format!("\"{item}\" in `{key}` {problem}"), key));
        }
        items.push(item);
    }
    Ok(items)
}

fn problem_with(item: &str, earlier_items: &[String], id_prefix: &str) -> Option<&'static str> {
    if earlier_items.iter().any(|earlier| earlier == item) {
        Some("is listed twice; remove one")
    } else if item.starts_with(id_prefix) && item.contains(char::is_whitespace) {
        Some("needs commas between its ids")
    } else if item.contains(char::is_control) {
        Some("has a control character in it")
    } else if earlier_items.len() == 100 {
        Some("is over the limit of 100 entries")
    } else {
        None
    }
}

/// Reads the field `service` or `ingress` as `NAMESPACE/NAME`. It also accepts `NAMESPACE/KIND/NAME`,
/// which is how a workload is written. `kinds` are the spellings of that kind.
fn object_name(fields: &Fields<'_>, key: &str, kinds: &[&str]) -> Result<Option<String>> {
    let Some(lowercase) = fields.text(key)?.map(str::to_ascii_lowercase) else {
        return Ok(None);
    };
    let mut parts: Vec<&str> = lowercase.split('/').map(str::trim).collect();
    if parts.len() == 3 && kinds.contains(&parts[1]) {
        parts.remove(1);
    }
    if let [namespace, name] = parts[..]
        && labels::is_dns_subdomain(namespace)
        && labels::is_dns_subdomain(name)
    {
        return Ok(Some(format!("{namespace}/{name}")));
    }
    Err(fields.invalid(HOW_TO_NAME, key))
}

impl SetLoadBalancerSubnets {
    /// Let the plan choose subnets for the Service `NAMESPACE/NAME`.
    pub fn of(service: impl Into<String>) -> Self {
        Self {
            service: service.into(),
            ..Self::default()
        }
    }

    /// Let the plan choose subnets for the Ingress `NAMESPACE/NAME`.
    pub fn of_ingress(ingress: impl Into<String>) -> Self {
        Self {
            ingress: Some(ingress.into()),
            ..Self::default()
        }
    }

    /// The kind of the object that has the load balancer.
    pub(crate) fn object_kind(&self) -> Kind {
        if self.ingress.is_some() {
            INGRESS
        } else {
            SERVICE
        }
    }

    pub(crate) fn object_id(&self) -> ObjectRef {
        let full_name = self.ingress.as_ref().unwrap_or(&self.service);
        let (namespace, name) = full_name.split_once('/').unwrap_or_default();
        self.object_kind().named(namespace, name)
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "service",
            "ingress",
            "subnets",
            "securityGroups",
            "clusterName",
            "controllerVersion",
            "valuesPath",
            "accept",
        ])?;
        let service = object_name(fields, "service", &["service", "services", "svc"])?;
        let ingress = object_name(fields, "ingress", &["ingress", "ingresses", "ing"])?;
        if service.is_some() == ingress.is_some() {
            return Err(fields.invalid(HOW_TO_NAME, "service"));
        }
        let version = fields.text("controllerVersion")?;
        if version.is_some_and(|version_text| Version::parse(version_text).is_none()) {
            return Err(fields.invalid(
                "`controllerVersion` must be a version, such as 2.13.0",
                "controllerVersion",
            ));
        }
        Ok(Self {
            service: service.unwrap_or_default(),
            ingress,
            subnets: ids_or_names(fields, "subnets", "subnet-")?,
            security_groups: ids_or_names(fields, "securityGroups", "sg-")?,
            cluster_name: fields.text("clusterName")?.map(str::to_owned),
            controller_version: version.map(str::to_owned),
            values_path: values_path(fields)?,
            accept: accepted_risks(fields)?,
        })
    }
}
