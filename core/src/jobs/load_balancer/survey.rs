//! The Service, its controller, and what AWS's files say.

use serde_json::Value;

use super::key;
use super::reports::Reports;
use crate::aws::{Balancer, Controller, Inventory, Request, Version};
use crate::error::Result;
use crate::intent::SetLoadBalancerSubnets;
use crate::plan::{Code, Finding, Place};
use crate::snapshot::views::{DEPLOYMENT, NODE, Node, SERVICE, Service};
use crate::snapshot::{Need, Object, Snapshot};

/// Each file, and the command that prints it.
const OUTPUTS: [(&str, &str); 5] = [
    ("subnets", "ec2 describe-subnets"),
    ("route-tables", "ec2 describe-route-tables"),
    ("zones", "ec2 describe-availability-zones"),
    ("classic-balancers", "elb describe-load-balancers"),
    ("balancers", "elbv2 describe-load-balancers"),
];

pub(super) struct Survey<'s> {
    pub snapshot: &'s Snapshot,
    pub intent: &'s SetLoadBalancerSubnets,
    pub object: &'s Object,
    pub value: Value,
    pub service: Service,
    pub inventory: Inventory,
    pub request: Request,
    pub version: Option<Version>,
    pub reports: Reports,
    /// The version of the AWS Load Balancer Controller, if the cluster runs it. Its image may not say.
    pub newer_controller: Option<Option<Version>>,
}

/// The commands that collect AWS's files.
pub(super) fn commands() -> impl Iterator<Item = String> {
    OUTPUTS.into_iter().map(|(file, command)| {
        format!("mkdir -p aws && aws {command} --output json > aws/{file}.json")
    })
}

/// A blocker that says all that the logs and Events alone can.
pub(super) fn missing(
    snapshot: &Snapshot,
    intent: &SetLoadBalancerSubnets,
    what: &str,
) -> Result<Finding> {
    let reports = Reports::read(snapshot, &intent.service_id())?;
    let message = format!("{} There is no plan without {what}.", reports.told());
    let remedy =
        "Run these in the snapshot folder, with the cluster's account and region, and plan again.";
    let needs: Vec<Need> = [SERVICE, NODE]
        .into_iter()
        .filter(|kind| !snapshot.knows(*kind))
        .map(Need::objects)
        .collect();
    let mut finding = Finding::new(Code::InputMissing, message.trim(), remedy)
        .at(reports.places())
        .with_commands_for(&needs);
    finding.commands.extend(commands());
    Ok(finding)
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        snapshot: &'s Snapshot,
        object: &'s Object,
        intent: &'s SetLoadBalancerSubnets,
    ) -> Result<Result<Self, Finding>> {
        let mut inventory = Inventory::default();
        for (path, bytes) in snapshot.files_under("aws/") {
            match inventory.add(bytes) {
                Err(error) if error.code() != "aws-unrecognised" => return Err(error.in_file(path)),
                _ => {}
            }
        }
        let (value, service): (Value, Service) = (object.read()?, object.read()?);
        let request = Request::of(
            &value,
            service.address().and_then(|name| inventory.balancer(name)),
        );
        let newer_controller = newer_controller(snapshot)?;
        let shown = match request.controller {
            Controller::CloudProvider => cluster_version(snapshot)?,
            _ => newer_controller.flatten(),
        };
        let version = intent
            .controller_version
            .as_deref()
            .and_then(Version::parse)
            .or(shown);
        let reports = Reports::read(snapshot, &object.id)?;
        let survey = Self {
            snapshot,
            intent,
            object,
            value,
            service,
            inventory,
            request,
            version,
            reports,
            newer_controller,
        };
        Ok(survey.unserved().map_or(Ok(survey), Err))
    }

    fn unserved(&self) -> Option<Finding> {
        let (message, remedy) = match self.request.controller {
            Controller::CloudProvider | Controller::LoadBalancerController => return None,
            _ if self.service.spec.r#type != "LoadBalancer" => (
                "Its type is not LoadBalancer, so it has no balancer.",
                "Name the Service that has one.".into(),
            ),
            Controller::Nobody => (
                "No controller serves it: the type annotation turns the cloud provider away, and the AWS Load Balancer Controller wants a target type too.",
                format!(
                    "Set {} to ip or instance, and plan again.",
                    key("nlb-target-type")
                ),
            ),
            Controller::AutoMode => (
                "EKS Auto Mode serves it, and how that chooses subnets is not published.",
                format!("Set {} by hand.", key("subnets")),
            ),
            _ => (
                "Its loadBalancerClass is not that of a known AWS controller.",
                "Ask whatever serves that class how it takes subnets.".into(),
            ),
        };
        Some(Finding::new(Code::Unsupported, message, remedy).at([Place::object(&self.object.id)]))
    }

    pub(super) fn balancer(&self) -> Option<&Balancer> {
        self.inventory.balancer(self.service.address()?)
    }

    pub(super) fn annotation(&self, name: &str) -> Option<&str> {
        self.service
            .metadata
            .annotations
            .get(&key(name))
            .map(String::as_str)
    }

    pub(super) fn is_cloud_provider(&self) -> bool {
        self.request.controller == Controller::CloudProvider
    }

    pub(super) fn missing(&self, what: &str) -> Result<Finding> {
        missing(self.snapshot, self.intent, what)
    }

    /// The annotations that take one item for each subnet, with their items.
    pub(super) fn fixed_addresses(&self) -> impl Iterator<Item = (&'static str, Vec<&str>)> {
        let names = [
            "eip-allocations",
            "private-ipv4-addresses",
            "ipv6-addresses",
        ]
        .into_iter();
        let lists = names
            .filter(|_| !self.request.is_classic)
            .filter_map(|name| Some((name, self.annotation(name)?)));
        // The cloud provider neither trims these nor drops an empty one.
        lists.map(|(name, list)| match self.is_cloud_provider() {
            true => (name, list.split(',').collect()),
            false => (
                name,
                list.split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty())
                    .collect(),
            ),
        })
    }
}

/// The cloud provider's releases follow those of Kubernetes.
fn cluster_version(snapshot: &Snapshot) -> Result<Option<Version>> {
    let mut kubelets = Vec::new();
    for node in snapshot.all(NODE) {
        kubelets.extend(Version::parse(
            &node.view::<Node>()?.status.node_info.kubelet_version,
        ));
    }
    Ok(snapshot
        .server_version()
        .and_then(Version::parse)
        .or(kubelets.into_iter().max()))
}

fn newer_controller(snapshot: &Snapshot) -> Result<Option<Option<Version>>> {
    const NAME: &str = "aws-load-balancer-controller";
    for object in snapshot
        .all(DEPLOYMENT)
        .filter(|object| object.id.name.contains(NAME))
    {
        let containers = object.read::<Value>()?["spec"]["template"]["spec"]["containers"].clone();
        let mut images = containers
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|each| each["image"].as_str());
        if let Some((_, rest)) = images.find_map(|image| image.rsplit_once(NAME)) {
            return Ok(Some(
                rest.strip_prefix(':')
                    .and_then(|tag| Version::parse(tag.split('@').next()?)),
            ));
        }
    }
    Ok(None)
}
