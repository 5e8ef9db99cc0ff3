//! A made-up cluster and an intent for each path through the planner. Tests that must hold for
//! every job, such as those in `job_kills.rs`, run on all of them.

use kuberefit::Intent;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::edge::subnets;
use crate::shop::*;
use crate::site::*;
use crate::{balancer_checks, everyday_joins, nodes, repairs};

const VALUES: &str = "# peak\nreplicas: 4\n";

pub(crate) fn jobs() -> Vec<(Cluster, Intent)> {
    let move_both_ranges = || change("pods: 10.2.0.0/16\nservices: 10.96.0.0/20");
    let endpoints = object(
        "v1",
        "Endpoints",
        "shop/outside",
        json!({"subsets": [{"addresses": [{"ip": "192.0.2.9"}]}]}),
    );
    let outside = service("shop/outside", &["10.152.183.77"], json!({"selector": {}}));
    let local = nodes::volume(json!({"local": {"path": "/mnt/disk"}}), HOST);
    let mut jobs = vec![
        (
            Cluster::stock().with(pod("shop/bare", "10.1.0.9", None)),
            to(NEW),
        ),
        (
            KUBEADM.cluster().with(outside).with(endpoints),
            move_both_ranges(),
        ),
        (
            Site {
                is_flannel: false,
                minor: 30,
                ..KUBEADM
            }
            .cluster(),
            move_both_ranges(),
        ),
        (
            Site {
                is_flannel: true,
                ..MICROK8S
            }
            .cluster(),
            move_both_ranges(),
        ),
        (nodes::stock().with(local), nodes::rename()),
        (nodes::as_microk8s(nodes::stock()), nodes::rename()),
        (nodes::stock(), nodes::JOIN.parse().unwrap()),
        (
            nodes::stock(),
            "{kind: EditTaints, nodes: w1, taints: 'a=b:NoExecute'}"
                .parse()
                .unwrap(),
        ),
    ];
    let served = "format: 1\napis: [v1, apps/v1, admissionregistration.k8s.io/v1, admissionregistration.k8s.io/v1beta1]\nserverVersion: v1.36.0\nlisted: [mutatingadmissionpolicies.admissionregistration.k8s.io, mutatingadmissionpolicybindings.admissionregistration.k8s.io]\n";
    for (shop, fields) in [
        (Shop::dns().under_kubeadm("kubernetesVersion: v1.31.0"), ""),
        (Shop::dns().under_k3s(), ""),
        (Shop::dns().under_platform9(), ""),
        (
            Shop::new().with_file("snapshot.yaml", served),
            "enforce: true",
        ),
        (Shop::new().under_kommander(Some(VALUES)), ""),
        (
            Shop::new().under_flux("traefik", json!({"values": {"replicas": 4}})),
            "",
        ),
        (
            Shop::new().under_helm_chart(
                "traefik",
                json!({"valuesContent": VALUES}),
                json!({"valuesContent": VALUES}),
            ),
            "",
        ),
        (Shop::new().patched(by_helm("traefik")), ""),
    ] {
        jobs.push((
            shop.0.clone(),
            shop.intent(&format!("{TO_CONTROL_PLANE}\n{fields}")),
        ));
    }
    for (shop, short) in [
        (Shop::edge().with_room("b1", 3).under_kommander(None), ""),
        (Shop::edge().with_balancer_in("a1 b1"), "a2 b2"),
        (
            Shop::edge()
                .annotated("type", "nlb")
                .with_balancer_in("a1 b1"),
            "a1 b2",
        ),
    ] {
        jobs.push((shop.0, subnets(short, "")));
    }
    jobs.extend([
        (repairs::without_a_pod_range(), to(NEW)),
        (
            nodes::stock(),
            everyday_joins::join(everyday_joins::WITH_ALL_FIELDS),
        ),
        (
            everyday_joins::reinstalled(),
            everyday_joins::join("name: w1"),
        ),
        (
            everyday_joins::microk8s_with_spare_host(),
            everyday_joins::join("name: new"),
        ),
        (
            Shop::new().0,
            Shop::new().intent("role: worker\nspread: node"),
        ),
        balancer_checks::ingress_job(),
    ]);
    let with_probes = || KUBEADM.cluster().with_static_pod_probes();
    jobs.extend([
        (
            with_probes().with_workers(["c", "d"]),
            change("pods: 10.2.0.0/16\nmaxUnavailable: 2"),
        ),
        (with_probes(), change("services: 10.96.0.0/20")),
        (KUBEADM.cluster(), change("nodeBlockSize: 23")),
        (KUBEADM.cluster().ready_for_ipv6(), change(ADD_IPV6)),
        (MICROK8S.cluster().ready_for_ipv6(), change(ADD_IPV6)),
    ]);
    jobs
}

/// The steps of a stored plan, the rollback's included, each with its pointer.
pub(crate) fn stored_steps(plan: &Value) -> Vec<(String, &Value)> {
    let count = |pointer: &str| plan.pointer(pointer).unwrap().as_array().unwrap().len();
    let mut pointers = Vec::new();
    for phase in 0..count("/phases") {
        for step in 0..count(&format!("/phases/{phase}/steps")) {
            pointers.push(format!("/phases/{phase}/steps/{step}"));
        }
    }
    for undo in 0..count("/rollback") {
        pointers.push(format!("/rollback/{undo}/step"));
    }
    pointers
        .into_iter()
        .map(|pointer| (pointer.clone(), plan.pointer(&pointer).unwrap()))
        .collect()
}

/// The JSON pointer of each scalar in a value, with its field path in the plan format, such as
/// `host.task.reset.criSocket`.
pub(crate) fn leaves(value: &Value, pointer: &str, field_path: &str) -> Vec<(String, String)> {
    // These fields hold cluster data, so the keys inside them are not part of the plan format.
    let is_data = [
        "manifest",
        "before",
        "after",
        "saved",
        "endpoints",
        "settings",
        "metadata",
        "spec",
        "key",
        "default",
    ]
    .iter()
    .any(|key| field_path.ends_with(&format!(".{key}")));
    match value {
        Value::Array(items) => items
            .iter()
            .zip(0..)
            .flat_map(|(item, at)| leaves(item, &format!("{pointer}/{at}"), field_path))
            .collect(),
        Value::Object(fields) => {
            let tag = value["type"]
                .as_str()
                .map_or(String::new(), |tag| format!(".{tag}"));
            let field_leaves = fields.iter().flat_map(|(key, item)| {
                let field_path = if is_data {
                    field_path.to_owned()
                } else {
                    format!("{field_path}{tag}.{key}")
                };
                let key = key.replace('~', "~0").replace('/', "~1");
                leaves(
                    item,
                    &format!("{pointer}/{key}"),
                    field_path.trim_start_matches('.'),
                )
            });
            field_leaves.collect()
        }
        _ => vec![(pointer.to_owned(), field_path.to_owned())],
    }
}
