//! Who serves a Service or an Ingress, and what it asks for.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{Balancer, PREFIX, Version, invalid};
use crate::error::{Error, Result};

const INGRESS_PREFIX: &str = "alb.ingress.kubernetes.io/";

/// The controller that makes an object's load balancer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsController"))]
#[non_exhaustive]
pub enum Controller {
    /// cloud-provider-aws, or the provider that was part of Kubernetes until 1.26.
    #[serde(rename = "cloud-provider-aws")]
    CloudProvider,
    /// The AWS Load Balancer Controller.
    #[serde(rename = "aws-load-balancer-controller")]
    LoadBalancerController,
    /// EKS Auto Mode, whose rules are not published.
    #[serde(rename = "eks-auto-mode")]
    AutoMode,
    /// The controller of some other class.
    #[serde(rename = "other")]
    Other,
    /// None: the Service is not of type LoadBalancer, or its annotations turn both controllers away.
    #[serde(rename = "nobody")]
    Nobody,
}

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CloudProvider => "cloud-provider-aws",
            Self::LoadBalancerController => "the AWS Load Balancer Controller",
            Self::AutoMode => "EKS Auto Mode",
            Self::Other => "another controller",
            Self::Nobody => "no controller",
        })
    }
}

/// The controller that serves a Service or an Ingress in a cluster on AWS.
///
/// Give the object as the cluster has it: a webhook may add a class when a Service is created.
///
/// # Errors
///
/// `aws-invalid` for any other object, or an annotation that is not a string.
///
/// ```
/// let service = serde_json::json!({"kind": "Service", "spec": {"type": "LoadBalancer"}});
/// assert_eq!(kuberefit::aws::controller(&service)?, kuberefit::aws::Controller::CloudProvider);
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn controller(object: &impl Serialize) -> Result<Controller, Error> {
    Ok(Object(&checked(object)?).controller())
}

pub(super) fn checked(object: &impl Serialize) -> Result<Value> {
    let object = serde_json::to_value(object).unwrap_or_default();
    // The items of a list from the API have no kind.
    let is_known = match object["kind"].as_str() {
        Some(kind) => matches!(kind, "Service" | "Ingress"),
        None => object["spec"]["ports"].is_array(),
    };
    // Python's `to_dict` renames fields, which would hide the class.
    if !is_known || object.get("api_version").is_some() {
        return Err(invalid(
            "one Service or Ingress is expected here, as `kubectl get -o json` prints it",
        ));
    }
    let mut annotations = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    if let Some((key, _)) = annotations.find(|(_, value)| !value.is_string()) {
        return Err(invalid(format!(
            "the annotation {key} is not a string; put its value in quotes"
        )));
    }
    Ok(object)
}

#[derive(Clone, Copy)]
struct Object<'v>(&'v Value);

impl<'v> Object<'v> {
    fn is_ingress(self) -> bool {
        self.0["kind"] == "Ingress"
    }

    fn annotation(self, suffix: &str) -> Option<&'v str> {
        let prefix = if self.is_ingress() {
            INGRESS_PREFIX
        } else {
            PREFIX
        };
        self.0["metadata"]["annotations"][format!("{prefix}{suffix}")].as_str()
    }

    fn has_finalizer(self, start: &str) -> bool {
        let finalizers = self.0["metadata"]["finalizers"]
            .as_array()
            .into_iter()
            .flatten();
        finalizers
            .filter_map(Value::as_str)
            .any(|name| name.starts_with(start))
    }

    fn controller(self) -> Controller {
        if self.is_ingress() {
            return if self.wants_alb() {
                Controller::LoadBalancerController
            } else {
                Controller::Other
            };
        }
        let has_target = matches!(self.annotation("nlb-target-type"), Some("ip" | "instance"));
        match (
            self.0["spec"]["loadBalancerClass"].as_str(),
            self.annotation("type"),
        ) {
            _ if self.0["spec"]["type"] != "LoadBalancer" => Controller::Nobody,
            (Some("eks.amazonaws.com/nlb"), _) => Controller::AutoMode,
            // A flag can give the controller any class, and then only its finalizer tells.
            _ if self.has_finalizer("service.k8s.aws/resources") => {
                Controller::LoadBalancerController
            }
            (Some("service.k8s.aws/nlb"), _) | (None, Some("nlb-ip")) => {
                Controller::LoadBalancerController
            }
            (Some(_), _) => Controller::Other,
            (None, Some("external")) if has_target => Controller::LoadBalancerController,
            (None, Some("external")) => Controller::Nobody,
            (None, _) => Controller::CloudProvider,
        }
    }

    fn wants_alb(self) -> bool {
        let annotations = &self.0["metadata"]["annotations"];
        let class = annotations["kubernetes.io/ingress.class"]
            .as_str()
            .or(self.0["spec"]["ingressClassName"].as_str());
        let is_annotated = annotations
            .as_object()
            .is_some_and(|all| all.keys().any(|k| k.starts_with(INGRESS_PREFIX)));
        class.map_or(is_annotated, |class| class == "alb")
            || self.has_finalizer("ingress.k8s.aws/resources")
            || self.has_finalizer("group.ingress.k8s.aws/")
    }

    /// Whether the AWS Load Balancer Controller makes it internal, or that controller's complaint.
    fn strict_scheme(self, existing: Option<&Balancer>, version: Version) -> Result<bool, String> {
        let is_early = !self.is_ingress() && version < Version(2, 2, 0);
        match self.annotation("scheme").filter(|_| !is_early) {
            Some("internal") => return Ok(true),
            Some("internet-facing") => return Ok(false),
            Some(other) => return Err(format!("unknown scheme: {other}")),
            None if self.is_ingress() => return Ok(true),
            None => {}
        }
        // The spellings of Go's `ParseBool`.
        match self.annotation("internal") {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false),
            Some(other) => Err(format!(
                "failed to parse bool annotation, {PREFIX}internal: {other}"
            )),
            None => Ok(!is_early && existing.is_none_or(|balancer| balancer.is_internal)),
        }
    }
}

/// What an object asks of its controller.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub controller: Controller,
    pub is_classic: bool,
    pub is_internal: bool,
    pub is_dualstack: bool,
    /// An internal Network Load Balancer that names its own addresses, and so needs no 8 free ones.
    pub has_fixed_addresses: bool,
    /// The subnets annotation.
    pub listed: Option<Vec<String>>,
    pub(super) is_ingress: bool,
    pub(super) scheme_flaw: Option<String>,
    pub(super) elastic_ips: Option<usize>,
    pub(super) private_addresses: Option<usize>,
}

impl Request {
    /// As the latest controllers read it.
    pub(crate) fn of(object: &Value, existing: Option<&Balancer>) -> Self {
        Self::as_of(Version::LATEST, object, existing)
    }

    pub(super) fn as_of(version: Version, object: &Value, existing: Option<&Balancer>) -> Self {
        let object = Object(object);
        let controller = object.controller();
        let (is_provider, is_ingress) =
            (controller == Controller::CloudProvider, object.is_ingress());
        let is_classic = is_provider && object.annotation("type") != Some("nlb");
        let scheme = match is_provider {
            true => Ok(!matches!(
                object.annotation("internal"),
                None | Some("" | "false")
            )),
            false => object.strict_scheme(existing, version),
        };
        let is_internal = scheme != Ok(false);
        // cloud-provider-aws counts the empty items of these lists too.
        let count = |suffix| {
            let list = object
                .annotation(suffix)
                .filter(|_| !is_classic && !is_ingress)?;
            Some(if is_provider {
                list.split(',').count()
            } else {
                items(list).count()
            })
        };
        let private_addresses = count("private-ipv4-addresses");
        let address_type = object.annotation("ip-address-type").unwrap_or_default();
        Self {
            controller,
            is_classic,
            is_internal,
            is_dualstack: !is_provider && address_type.starts_with("dualstack"),
            has_fixed_addresses: is_internal && private_addresses.is_some(),
            listed: object
                .annotation("subnets")
                .map(|list| items(list).map(Into::into).collect()),
            is_ingress,
            scheme_flaw: scheme.err(),
            elastic_ips: count("eip-allocations"),
            private_addresses,
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
