//! The `aws` module, on a made-up VPC.

mod logs;
mod outputs;

use kuberefit::Error;
use kuberefit::aws::{self, Controller, FailureKind, Inventory, Selection, Settings};
use serde_json::{Value, json};

const PREFIX: &str = "service.beta.kubernetes.io/aws-load-balancer-";
/// The annotations that hand a Service to the AWS Load Balancer Controller.
const LBC: &str = "type=external nlb-target-type=ip";

/// Builds a subnet from an outline such as `a1 200 role/elb=1`: the id, the number of free
/// addresses, and the tags. The id starts with the letter of the zone.
fn subnet(outline: &str) -> Value {
    let words: Vec<&str> = outline.split(' ').collect();
    let tags = words[2..].iter().map(|tag| {
        let (key, value) = tag.split_once('=').unwrap();
        json!({"Key": if key.contains('/') { format!("kubernetes.io/{key}") } else { key.into() }, "Value": value})
    });
    let zone = if outline.starts_with('f') {
        "-ham-1a"
    } else {
        &outline[..1]
    };
    json!({
        "SubnetId": format!("subnet-{}", words[0]),
        "VpcId": "vpc-1",
        "AvailabilityZone": format!("eu-central-1{zone}"),
        "AvailableIpAddressCount": words[1].parse::<u32>().unwrap(),
        "Tags": Vec::from_iter(tags),
    })
}

/// An inventory with these subnets and no route tables.
fn unrouted(subnets: &[&str]) -> Inventory {
    let mut inventory = Inventory::default();
    inventory
        .add(json!({"Subnets": Vec::from_iter(subnets.iter().copied().map(subnet))}).to_string())
        .unwrap();
    inventory
}

/// An inventory with these subnets and their route tables.
/// Only `a9` is private. Zone `f` is a Local Zone.
fn vpc(subnets: &[&str]) -> Inventory {
    let table = |id, vpc, association, route| json!({"RouteTableId": id, "VpcId": vpc, "Associations": [association], "Routes": [route]});
    let tables = [
        table(
            "rtb-0",
            "vpc-0",
            json!({"Main": true}),
            json!({"GatewayId": "local"}),
        ),
        table(
            "rtb-1",
            "vpc-1",
            json!({"Main": true}),
            json!({"GatewayId": "igw-1"}),
        ),
        table(
            "rtb-2",
            "vpc-1",
            json!({"SubnetId": "subnet-a9"}),
            json!({"NatGatewayId": "nat-1"}),
        ),
    ];
    let mut inventory = unrouted(subnets);
    inventory
        .add(json!({"RouteTables": tables}).to_string())
        .unwrap();
    inventory
}

/// Builds a Service from annotations without their prefix, such as `type=nlb internal=true`.
fn service(annotations: &str) -> Value {
    let pairs = annotations
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    let annotations = Value::from_iter(pairs.map(|(key, value)| (format!("{PREFIX}{key}"), value)));
    json!({
        "kind": "Service",
        "metadata": {"namespace": "shop", "name": "web", "annotations": annotations},
        "spec": {"type": "LoadBalancer"},
    })
}

fn select(object: &Value, inventory: &Inventory, settings: Value) -> Result<Selection, Error> {
    aws::select(
        object,
        inventory,
        &serde_json::from_value::<Settings>(settings).unwrap(),
    )
}

/// The chosen subnets and any failure, such as `a1 b2` or `a1: NotEnoughIps`.
fn outcome(annotations: &str, inventory: &Inventory, settings: Value) -> String {
    let selection = select(&service(annotations), inventory, settings).unwrap();
    assert!(
        selection.table.iter().all(|row| !row.reason.is_empty()),
        "{selection}"
    );
    let failure = selection
        .failure
        .map(|failure| format!(": {:?}", failure.kind))
        .unwrap_or_default();
    selection.subnets.join(" ").replace("subnet-", "") + &failure
}

fn with_version(version: &str) -> Value {
    json!({"controllerVersion": version, "clusterName": "prod"})
}

#[test]
fn the_class_the_annotations_and_the_finalizer_tell_the_controller() {
    let controller_of = |annotations, class: Option<&str>, finalizers: &[&str]| {
        let mut object = service(annotations);
        object["spec"]["loadBalancerClass"] = json!(class);
        object["metadata"]["finalizers"] = json!(finalizers);
        aws::controller(&object).unwrap()
    };
    assert_eq!(
        controller_of("type=nlb", None, &[]),
        Controller::CloudProvider
    );
    assert_eq!(
        controller_of("type=external", None, &[]),
        Controller::Nobody
    );
    assert_eq!(
        controller_of(LBC, None, &[]),
        Controller::LoadBalancerController
    );
    assert_eq!(
        controller_of("type=nlb-ip", None, &[]),
        Controller::LoadBalancerController
    );
    assert_eq!(
        controller_of("", Some("service.k8s.aws/nlb"), &[]),
        Controller::LoadBalancerController
    );
    assert_eq!(
        controller_of("", Some("example.com/lb"), &["service.k8s.aws/resources"]),
        Controller::LoadBalancerController
    );
    assert_eq!(
        controller_of(LBC, Some("example.com/lb"), &[]),
        Controller::Other
    );
    assert_eq!(
        controller_of("", Some("eks.amazonaws.com/nlb"), &[]),
        Controller::AutoMode
    );

    let inner = json!({"kind": "Service", "spec": {"type": "ClusterIP"}});
    assert_eq!(aws::controller(&inner), Ok(Controller::Nobody));
    assert_eq!(
        select(&inner, &vpc(&["a1 9"]), json!({}))
            .unwrap_err()
            .code(),
        "aws-unsupported"
    );
    let unquoted = json!({"kind": "Service", "metadata": {"annotations": {"internal": true}}});
    for wrong in [
        json!({"kind": "Pod"}),
        json!([]),
        unquoted,
        json!({"kind": "Service", "api_version": "v1"}),
    ] {
        assert_eq!(
            aws::controller(&wrong).unwrap_err().code(),
            "aws-invalid",
            "{wrong}"
        );
    }
}

#[test]
fn the_table_says_why_the_full_subnet_was_chosen_and_what_it_lacks() {
    let inventory = vpc(&[
        "a1 3",
        "a2 250",
        "a9 250",
        "b1 90",
        "b2 8 role/elb=0",
        "c1 9 cluster/test=owned",
        "f1 9",
    ]);
    let selection = select(&service(""), &inventory, json!({"clusterName": "prod"})).unwrap();
    let expected = "\
An internet-facing load balancer, by cloud-provider-aws
ZONE                 SUBNET     FREE  LACKS  CHOSEN  REASON
eu-central-1-ham-1a  subnet-f1     9      -  no      in a Local or Wavelength Zone
eu-central-1a        subnet-a1     3      5  yes     lowest id in its zone
eu-central-1a        subnet-a2   250      -  no      subnet-a1 has a lower id
eu-central-1a        subnet-a9   250      -  no      private
eu-central-1b        subnet-b1    90      -  no      subnet-b2 has the role tag
eu-central-1b        subnet-b2     8      -  yes     has the role tag
eu-central-1c        subnet-c1     9      -  no      tagged for another cluster
Fails: InvalidSubnet: Not enough IP space available in subnet-a1. ELB requires at least 8 free IP addresses in each \
subnet.
";
    assert_eq!(selection.to_string(), expected);
    let failure = selection.failure.unwrap();
    assert_eq!(failure.zone.unwrap(), "eu-central-1a");
    assert_eq!(failure.service.unwrap(), "shop/web");
}

#[test]
fn cloud_provider_aws_chooses_by_its_version() {
    let inventory = vpc(&[
        "a1 9",
        "b1 9 KubernetesCluster=prod",
        "f1 9 cluster/prod=shared",
    ]);
    for (version, discovered, listed) in [
        ("1.19.9", "b1 f1", "b1 f1"),
        ("1.19.10", "a1 b1 f1", "a1"),
        ("1.20.5", "b1 f1", "b1 f1"),
        ("v1.20.6+k3s1", "a1 b1 f1", "a1"),
        ("v1.30.5-eks-abc", "a1 b1", "a1"),
    ] {
        assert_eq!(
            outcome("", &inventory, with_version(version)),
            discovered,
            "{version}"
        );
        assert_eq!(
            outcome("subnets=subnet-a1", &inventory, with_version(version)),
            listed,
            "{version}"
        );
    }
    for wrong in ["latest", "1", "2.7"] {
        assert_eq!(
            select(&service(""), &inventory, with_version(wrong))
                .unwrap_err()
                .code(),
            "aws-invalid"
        );
    }
}

#[test]
fn the_load_balancer_controller_chooses_by_its_version() {
    let tagged = vpc(&[
        "a1 7 role/internal-elb=1",
        "a2 8 role/internal-elb=",
        "b1 9 role/internal-elb=true",
    ]);
    let untagged = vpc(&["a1 9 Name=edge", "a9 9", "b1 9 Name=edge"]);
    for (more, inventory, version, expected) in [
        ("", &tagged, "2.2", "a1: NotEnoughIps"),
        ("", &tagged, "2.3", "a2"),
        ("private-ipv4-addresses=10.0.0.5", &tagged, "2.12", "a1"),
        ("private-ipv4-addresses=10.0.0.5", &tagged, "2.13", "a2"),
        ("ip-address-type=dualstack", &tagged, "3.4", "a2: NoIpv6"),
        ("ip-address-type=dualstack", &tagged, "3.5", ": NoSubnets"),
        ("", &untagged, "2.12", ": NoSubnets"),
        ("", &untagged, "2.13", "a9"),
        ("internal=False", &untagged, "2.13", "a1 b1"),
        ("subnets=edge", &untagged, "3.1", ": Unresolved"),
        ("subnets=edge", &untagged, "3.2", "a1"),
        ("subnets=edge,edge", &untagged, "3.2", "a1 b1"),
        ("subnets=edge,edge,edge", &untagged, "3.2", ": Unresolved"),
    ] {
        assert_eq!(
            outcome(&format!("{LBC} {more}"), inventory, with_version(version)),
            expected,
            "{more} in {version}"
        );
    }
}

#[test]
fn each_controller_refuses_its_own_faults_and_leaves_the_rest_to_aws() {
    let mut inventory = vpc(&["a1 9", "a2 9", "b1 0", "f1 9"]);
    let mut stray = subnet("c1 9");
    stray["VpcId"] = "vpc-0".into();
    inventory
        .add(json!({"Subnets": [stray]}).to_string())
        .unwrap();
    for (annotations, by_provider, by_lbc) in [
        ("subnets=,", ": EmptyAnnotation", ": EmptyAnnotation"),
        (
            "subnets=subnet-a1,subnet-a1",
            ": Unresolved",
            ": Unresolved",
        ),
        ("subnets=subnet-d1", ": Unresolved", ": Unresolved"),
        (
            "subnets=subnet-a2,subnet-a1",
            "a1 a2: SameZone",
            ": SameZone",
        ),
        ("subnets=subnet-a1,subnet-f1", "a1 f1", ": MixedLocales"),
        ("subnets=subnet-b1", "b1: NotEnoughIps", "b1: NotEnoughIps"),
        ("subnets=subnet-c1", "c1: OtherVpc", "c1: OtherVpc"),
        ("subnets=subnet-a1 internal=yes", "a1", ": InvalidScheme"),
        (
            "subnets=subnet-a1 eip-allocations=e1",
            "a1",
            "a1: InvalidScheme",
        ),
        (
            "subnets=subnet-a1 internal=false eip-allocations=e1,",
            "a1: EipCount",
            "a1",
        ),
        (
            "subnets=subnet-a1 internal=true private-ipv4-addresses=1,2",
            "a1: AddressCount",
            "a1: AddressCount",
        ),
    ] {
        let outcome_with = |kind| {
            outcome(
                &format!("{kind} {annotations}"),
                &inventory,
                json!({"vpc": "vpc-1"}),
            )
        };
        assert_eq!(
            [outcome_with("type=nlb"), outcome_with(LBC)],
            [by_provider, by_lbc],
            "{annotations}"
        );
    }
    let error = select(&service(""), &inventory, json!({}))
        .unwrap_err()
        .to_string();
    assert!(error.contains("vpc-0 and vpc-1; name"), "{error}");
}

#[test]
fn an_existing_balancer_moves_only_as_its_kind_can() {
    let inventory = vpc(&["a1 0", "a2 9", "b1 0", "b2 9", "c1 2"]);
    for (listed, expected) in [
        ("subnet-a1,subnet-b1", ["a1 b1", "a1 b1", "a1 b1"]),
        (
            "subnet-a1,subnet-b2",
            ["a1 b2", "a1 b1", "a1 b2: SameZoneSwap"],
        ),
        (
            "subnet-a2,subnet-b2",
            ["a2 b2: DetachAll", "a1 b1", "a2 b2: SameZoneSwap"],
        ),
        (
            "subnet-a1,subnet-c1",
            ["a1 c1: NotEnoughIps", "a1 b1", "a1 c1: NotEnoughIps"],
        ),
    ] {
        let current = || json!({"currentSubnets": ["subnet-b1", "subnet-a1"]});
        let moved = ["", "type=nlb", LBC]
            .map(|kind| outcome(&format!("{kind} subnets={listed}"), &inventory, current()));
        assert_eq!(moved, expected);
    }
}

#[test]
fn the_balancer_in_the_status_keeps_its_subnets_until_its_scheme_changes() {
    let mut inventory = vpc(&["a1 9 role/elb=1", "a9 9 role/internal-elb=1", "b1 0"]);
    let zones = json!([{"SubnetId": "subnet-b1"}]);
    let network = json!({"DNSName": "Web.elb.example", "Scheme": "internet-facing", "AvailabilityZones": zones});
    inventory
        .add(json!({"LoadBalancers": [network, {"AvailabilityZones": zones}]}).to_string())
        .unwrap();
    let placed = |more: &str, settings| {
        let mut object = service(&format!("{LBC} {more}"));
        object["status"] = json!({"loadBalancer": {"ingress": [{"hostname": "web.elb.example"}]}});
        let selection = select(&object, &inventory, settings).unwrap();
        assert_eq!(selection.failure, None);
        (selection.subnets.concat(), selection.internal)
    };
    assert_eq!(placed("", json!({})), ("subnet-b1".into(), false));
    assert_eq!(
        placed("scheme=internal", json!({})),
        ("subnet-a9".into(), true)
    );
    assert_eq!(
        placed("", json!({"currentSubnets": []})),
        ("subnet-a9".into(), true)
    );
}

#[test]
fn an_ingress_needs_two_zones() {
    let ingress = json!({"kind": "Ingress", "spec": {"ingressClassName": "alb"}});
    let failure = |second| {
        select(
            &ingress,
            &vpc(&["a9 9 role/internal-elb=1", second]),
            json!({}),
        )
        .unwrap()
        .failure
    };
    assert_eq!(
        failure("b1 7 role/internal-elb=1").unwrap().kind,
        FailureKind::TooFew
    );
    assert_eq!(failure("b1 8 role/internal-elb=1"), None);
}

#[test]
fn the_clusters_name_is_asked_for_only_where_it_matters() {
    assert_eq!(
        outcome("", &vpc(&["a1 9", "a2 9 cluster/prod=shared"]), json!({})),
        "a2"
    );
    assert_eq!(
        outcome(
            "",
            &vpc(&["a1 9 cluster/x= cluster/y=", "a9 9 cluster/x="]),
            json!({})
        ),
        "a1"
    );
    let split = vpc(&["a1 9 cluster/blue=owned", "a2 9 cluster/green=owned"]);
    assert_eq!(outcome("subnets=subnet-a2", &split, json!({})), "a2");
    let error = select(&service(""), &split, json!({})).unwrap_err();
    assert!(
        error.code() == "aws-cluster-unclear" && error.to_string().contains("blue and green"),
        "{error}"
    );
    assert_eq!(
        select(&service(""), &split, json!({"clusterName": "red"}))
            .unwrap_err()
            .code(),
        "aws-cluster-unclear"
    );
}

#[test]
fn what_is_needed_and_absent_is_asked_for_by_its_command() {
    let inventory = unrouted(&["a1 9"]);
    assert_eq!(outcome("internal=true", &inventory, json!({})), "a1");
    for (inventory, settings, command) in [
        (
            &inventory,
            json!({}),
            "describe-route-tables --filters Name=vpc-id,Values=vpc-1",
        ),
        (&inventory, json!({"vpc": "vpc-2"}), "describe-subnets"),
        (
            &inventory,
            json!({"currentSubnets": ["subnet-b1"]}),
            "describe-subnets",
        ),
        (&Inventory::default(), json!({}), "describe-subnets"),
    ] {
        let error = select(&service(""), inventory, settings).unwrap_err();
        assert!(
            error.code() == "aws-input-missing" && error.to_string().contains(command),
            "{error}"
        );
    }
}
