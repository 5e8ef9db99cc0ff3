//! A made-up cluster on AWS with one LoadBalancer Service, shop/web.

use kuberefit::{Intent, Plan};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::shop::{Shop, node};

pub(crate) const PREFIX: &str = "service.beta.kubernetes.io/aws-load-balancer-";
pub(crate) const SUBNETS: &str = "service.beta.kubernetes.io/aws-load-balancer-subnets";
pub(crate) const DNS_NAME: &str = "web-1.eu-west-1.elb.amazonaws.com";
/// Short names of the subnets. The letter is the zone, and names that end in 9 are private.
pub(crate) const ALL: [&str; 7] = ["a1", "a2", "a9", "b1", "b2", "b9", "c1"];

/// `subnet-a1,subnet-b2` for `a1 b2`.
pub(crate) fn list(short: &str) -> String {
    short
        .split_whitespace()
        .map(|name| format!("subnet-{name}"))
        .collect::<Vec<_>>()
        .join(",")
}

fn subnet(index: usize, name: &str) -> Value {
    let role = if name.ends_with('9') {
        "internal-elb"
    } else {
        "elb"
    };
    json!({
        "SubnetId": list(name),
        "VpcId": "vpc-1",
        "AvailabilityZone": format!("eu-west-1{}", &name[..1]),
        "CidrBlock": format!("10.0.{index}.0/24"),
        "AvailableIpAddressCount": 100,
        "Tags": [{"Key": format!("kubernetes.io/role/{role}"), "Value": "1"}, {"Key": "Name", "Value": format!("edge-{name}")}],
    })
}

impl Shop {
    /// The Nodes are in the zones a and b, and every subnet has room.
    pub(crate) fn edge() -> Self {
        let mut cluster = Cluster::default();
        for kind in ["configmaps", "deployments", "events"] {
            cluster.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
        }
        let spec = json!({"type": "LoadBalancer", "clusterIP": "10.96.0.9", "ports": [{"port": 443, "nodePort": 30443}]});
        cluster.objects = vec![
            object(
                "v1",
                "Service",
                "shop/web",
                json!({"spec": spec, "metadata": {"annotations": {"team": "edge"}}}),
            ),
            object("v1", "Namespace", "kube-system", json!({})),
        ];
        for (zone, address) in [("a", "10.0.2.7"), ("b", "10.0.5.7")] {
            let mut node = node(
                zone,
                json!({"topology.kubernetes.io/zone": format!("eu-west-1{zone}")}),
                "",
            );
            node["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
            cluster.objects.push(node);
        }
        let subnets: Value = ALL
            .iter()
            .enumerate()
            .map(|(index, name)| subnet(index, name))
            .collect();
        let private = json!([{"SubnetId": "subnet-a9"}, {"SubnetId": "subnet-b9"}]);
        let tables = json!([
            {"RouteTableId": "rtb-1", "VpcId": "vpc-1", "Associations": [{"Main": true}], "Routes": [{"GatewayId": "igw-1"}]},
            {"RouteTableId": "rtb-2", "VpcId": "vpc-1", "Associations": private, "Routes": [{"NatGatewayId": "nat-1"}]},
        ]);
        cluster.set("aws/subnets.json", json!({"Subnets": subnets}).to_string());
        cluster.set(
            "aws/tables.json",
            json!({"RouteTables": tables}).to_string(),
        );
        Self(cluster)
    }

    pub(crate) fn edit_subnets(mut self, edit: impl FnOnce(&mut Vec<Value>)) -> Self {
        let mut output: Value = self.0.files["aws/subnets.json"].parse().unwrap();
        edit(output["Subnets"].as_array_mut().unwrap());
        self.0.set("aws/subnets.json", output.to_string());
        self
    }

    /// Sets the number of free addresses in each of the subnets in `short`.
    pub(crate) fn with_room(self, short: &str, free: u32) -> Self {
        self.edit_subnets(|all| {
            for subnet in all {
                if list(short).contains(subnet["SubnetId"].as_str().unwrap()) {
                    subnet["AvailableIpAddressCount"] = free.into();
                }
            }
        })
    }

    /// Sets an annotation on the Service. `name` is the part of its key after `PREFIX`.
    pub(crate) fn annotated(self, name: &str, value: &str) -> Self {
        self.patched(json!({"metadata": {"annotations": {format!("{PREFIX}{name}"): value}}}))
    }

    /// Hands the Service to the AWS Load Balancer Controller, as an internet-facing one.
    pub(crate) fn with_lb_controller(self) -> Self {
        self.patched(json!({"spec": {"loadBalancerClass": "service.k8s.aws/nlb"}}))
            .annotated("scheme", "internet-facing")
    }

    /// Gives the Service an existing load balancer in these subnets.
    pub(crate) fn with_balancer_in(self, short: &str) -> Self {
        let service = &self.0.objects[0];
        let is_classic = service["spec"]["loadBalancerClass"].is_null()
            && service["metadata"]["annotations"][format!("{PREFIX}type")].is_null();
        let ids: Vec<String> = short.split(' ').map(list).collect();
        let zones: Value = ids.iter().map(|id| json!({"SubnetId": id})).collect();
        let mut balancer = json!({"LoadBalancerName": "web", "DNSName": DNS_NAME, "Scheme": "internet-facing", "Type": "network"});
        let (key, field, value) = if is_classic {
            ("LoadBalancerDescriptions", "Subnets", json!(ids))
        } else {
            ("LoadBalancers", "AvailabilityZones", zones)
        };
        balancer[field] = value;
        self.patched(json!({"status": {"loadBalancer": {"ingress": [{"hostname": DNS_NAME}]}}}))
            .with_file("aws/balancers.json", &json!({key: [balancer]}).to_string())
    }

    pub(crate) fn annotation(&self, key: &str) -> &str {
        self.0.all("Service")[0]["metadata"]["annotations"][key]
            .as_str()
            .unwrap_or_default()
    }

    /// The plan that moves the Service to these subnets. If `short` is empty, the planner chooses.
    pub(crate) fn subnet_plan(&self, short: &str) -> Plan {
        self.0.plan_for(&subnets(short, ""))
    }

    /// The Service's list of subnets after the plan, which must converge.
    pub(crate) fn moved_to(&self, short: &str) -> String {
        Self(self.0.after(&subnets(short, "")))
            .annotation(SUBNETS)
            .replace("subnet-", "")
            .replace(',', " ")
    }
}

/// The intent to move shop/web to the subnets in `short`, with `more` as further lines of YAML.
pub(crate) fn subnets(short: &str, more: &str) -> Intent {
    format!(
        "kind: SetLoadBalancerSubnets\nservice: shop/web\nsubnets: [{}]\n{more}",
        list(short)
    )
    .parse()
    .unwrap()
}

/// Simulates the steps, and returns each new value of the subnets annotation.
pub(crate) fn lists<'p>(
    now: &mut kuberefit::Snapshot,
    steps: impl Iterator<Item = &'p kuberefit::Step>,
) -> Vec<String> {
    let listed = |now: &kuberefit::Snapshot| {
        Shop(Cluster::of(now))
            .annotation(SUBNETS)
            .replace("subnet-", "")
            .replace(',', " ")
    };
    let mut lists = vec![listed(now)];
    for step in steps {
        step.simulate(now).unwrap();
        lists.push(listed(now));
    }
    lists.dedup();
    lists.split_off(1)
}
