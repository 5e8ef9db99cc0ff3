//! Works out which controller serves a Service or an Ingress.

use std::fmt;

use serde::Serialize;

use super::object::{self, ServiceOrIngress};
use super::version::Version;
use crate::error::Error;

/// The controller that creates an object's load balancer.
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
    /// No controller. The Service is not of type LoadBalancer, or its annotations make both
    /// controllers ignore it.
    #[serde(rename = "nobody")]
    Nobody,
}

/// Returns the controller that serves a Service or an Ingress in a cluster on AWS.
///
/// Pass the object as the cluster stores it, because a webhook may add a class when a Service is
/// created.
///
/// # Errors
///
/// `aws-invalid` for any other kind of object, or for an annotation that is not a string.
///
/// ```
/// use kuberefit::aws::{self, Controller};
///
/// let service = serde_json::json!({"kind": "Service", "spec": {"type": "LoadBalancer"}});
/// assert_eq!(aws::controller(&service)?, Controller::CloudProvider);
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn controller(object: &impl Serialize) -> Result<Controller, Error> {
    let manifest = object::to_manifest(object)?;
    Ok(Controller::serving(ServiceOrIngress::new(&manifest)))
}

impl Controller {
    pub(super) fn serving(object: ServiceOrIngress<'_>) -> Self {
        if object.is_ingress() {
            Self::serving_ingress(object)
        } else {
            Self::serving_service(object)
        }
    }

    fn serving_service(service: ServiceOrIngress<'_>) -> Self {
        if !service.has_type_load_balancer() {
            return Self::Nobody;
        }
        // A flag can make the AWS Load Balancer Controller serve any `loadBalancerClass`. Then only
        // its finalizer shows that it serves the Service.
        let has_finalizer = service.has_finalizer("service.k8s.aws/resources");
        match service.load_balancer_class() {
            Some("eks.amazonaws.com/nlb") => Self::AutoMode,
            Some("service.k8s.aws/nlb") => Self::LoadBalancerController,
            _ if has_finalizer => Self::LoadBalancerController,
            Some(_) => Self::Other,
            None => Self::serving_service_without_class(service),
        }
    }

    fn serving_service_without_class(service: ServiceOrIngress<'_>) -> Self {
        let has_target_type = matches!(
            service.annotation("nlb-target-type"),
            Some("ip" | "instance")
        );
        match service.annotation("type") {
            Some("nlb-ip") => Self::LoadBalancerController,
            Some("external") if has_target_type => Self::LoadBalancerController,
            // The cloud provider ignores this type, and the other controller needs a target type.
            Some("external") => Self::Nobody,
            _ => Self::CloudProvider,
        }
    }

    fn serving_ingress(ingress: ServiceOrIngress<'_>) -> Self {
        let asks_for_alb = match ingress.ingress_class() {
            Some(class) => class == "alb",
            None => ingress.has_alb_annotation(),
        };
        let has_finalizer = ingress.has_finalizer("ingress.k8s.aws/resources")
            || ingress.has_finalizer("group.ingress.k8s.aws/");
        if asks_for_alb || has_finalizer {
            Self::LoadBalancerController
        } else {
            Self::Other
        }
    }

    /// Whether this version reads a Service's subnets annotation. Older versions silently ignore
    /// it.
    pub(crate) fn reads_subnets_annotation(self, version: Version) -> bool {
        match self {
            Self::CloudProvider => {
                let backported = Version(1, 19, 10)..Version(1, 20, 0);
                version >= Version(1, 20, 6) || backported.contains(&version)
            }
            Self::LoadBalancerController => version >= Version(2, 1, 0),
            Self::AutoMode => true,
            Self::Other | Self::Nobody => false,
        }
    }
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
