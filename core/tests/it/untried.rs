//! `untried-path` is reported exactly for the moves that were never run with the real components.

use kuberefit::Severity::Risk;
use serde_json::json;

use crate::cluster::*;
use crate::site::*;

const POD_MOVE: &str = "pods: 10.2.0.0/16";
const SERVICE_MOVE: &str = "services: 10.96.0.0/20";
const CALICO_SITE: Site = Site {
    is_flannel: false,
    ..KUBEADM
};

fn with_setting(mut cluster: Cluster, map: &str, old: &str, new: &str) -> Cluster {
    let data = &mut cluster.get("ConfigMap", map)["data"];
    assert!(data.to_string().contains(old));
    *data = data.to_string().replace(old, new).parse().unwrap();
    cluster
}

#[test]
fn what_has_run_in_the_lab_does_not_raise_it() {
    let mut tried = vec![
        (KUBEADM.cluster(), POD_MOVE),
        (
            with_setting(KUBEADM.cluster(), "kube-flannel-cfg", "vxlan", "host-gw"),
            POD_MOVE,
        ),
        (CALICO_SITE.cluster(), POD_MOVE),
    ];
    tried.extend((30..=34).map(|minor| (Site { minor, ..KUBEADM }.cluster(), SERVICE_MOVE)));
    for (cluster, fields) in tried {
        let plan = cluster.plan_to(fields);
        assert!(
            !plan.is_blocked() && !plan.to_json().contains("untried-path"),
            "{plan}"
        );
    }
}

#[test]
fn anything_else_raises_it_by_name() {
    let mut on_ipip = CALICO_SITE.cluster();
    on_ipip.get("IPPool", "default-ipv4-ippool")["spec"] =
        json!({"cidr": OLD, "ipipMode": "Always"});
    let guarded = KUBEADM.cluster().edited(
        SERVER,
        "- --tls",
        "- --enable-admission-plugins=DenyServiceExternalIPs\n    - --tls",
    );
    for (cluster, fields, words) in [
        (MICROK8S.cluster(), POD_MOVE, "MicroK8s's own snap"),
        (MICROK8S.cluster(), SERVICE_MOVE, "MicroK8s's own snap"),
        (on_ipip, POD_MOVE, "IPIP"),
        (guarded, SERVICE_MOVE, "cannot keep their old IPs"),
        (
            Site {
                minor: 29,
                ..KUBEADM
            }
            .cluster(),
            SERVICE_MOVE,
            "Kubernetes 1.29",
        ),
        (
            Site {
                minor: 35,
                ..KUBEADM
            }
            .cluster(),
            POD_MOVE,
            "Kubernetes 1.35",
        ),
        (
            Site {
                is_dual: true,
                ..KUBEADM
            }
            .cluster(),
            "pods: fd02::/56",
            "IPv6",
        ),
        (
            with_setting(KUBEADM.cluster(), "kube-flannel-cfg", "vxlan", "wireguard"),
            POD_MOVE,
            "wireguard backend",
        ),
        (
            with_setting(
                KUBEADM.cluster(),
                "kube-proxy",
                r#"mode: \"\""#,
                "mode: ipvs",
            ),
            SERVICE_MOVE,
            "ipvs mode",
        ),
    ] {
        assert_has(
            &finding_text(&cluster.plan_to(fields), Risk, "untried-path"),
            &[words],
        );
    }
}
