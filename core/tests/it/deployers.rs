//! The tools that would revert a move's edits, or recreate what it deletes.

use kuberefit::__runner::Settings;
use kuberefit::Severity::{Blocker, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::nodes;
use crate::process::{World, rollback_settings};
use crate::site::*;

const PODS_MOVE: &str = "pods: 10.2.0.0/16";
const SERVICES_MOVE: &str = "services: 10.96.0.0/20";

fn marked(mut cluster: Cluster, kind: &str, name: &str, metadata: Value) -> Cluster {
    json_patch::merge(&mut cluster.get(kind, name)["metadata"], &metadata);
    cluster
}

fn by_flux() -> Value {
    json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "network", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}})
}

fn by_helm() -> Value {
    json!({
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "flannel", "meta.helm.sh/release-namespace": "kube-system"},
    })
}

#[test]
fn an_edit_that_a_tool_would_revert_is_raised_with_the_change_and_the_command() {
    let by_argo = json!({"annotations": {"argocd.argoproj.io/tracking-id": "network:/ConfigMap:kube-system/kube-flannel-cfg"}});
    for (metadata, advice) in [
        (
            by_flux(),
            "flux suspend kustomization '--namespace=flux-system' -- network",
        ),
        (by_argo, "argocd app set --sync-policy=none -- network"),
        (
            by_helm(),
            "Make the same change in its source before it deploys again.",
        ),
    ] {
        let plan =
            marked(KUBEADM.cluster(), "ConfigMap", "kube-flannel-cfg", metadata).plan_to(PODS_MOVE);
        assert_has(
            &finding_text(&plan, Risk, "owner-reverts"),
            &["kube-flannel-cfg", OLD, NEW, advice],
        );
    }
}

/// A cluster whose Flannel comes from a Flux HelmRelease with these further fields.
fn with_flannel_release(mut fields: Value) -> Cluster {
    let labels = json!({"labels": {
        "helm.toolkit.fluxcd.io/name": "flannel",
        "helm.toolkit.fluxcd.io/namespace": "flux-system",
    }});
    fields["spec"]["chart"] = json!({"spec": {"chart": "flannel"}});
    let release = object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "flux-system/flannel",
        fields,
    );
    marked(KUBEADM.cluster(), "ConfigMap", "kube-flannel-cfg", labels).with(release)
}

#[test]
fn flannels_helm_release_gets_the_new_range_and_a_rollback_restores_its_values() {
    let values_with = |range: &str| json!({"flannel": {"backend": "host-gw"}, "podCidr": range});
    let cluster = with_flannel_release(json!({"spec": {"values": values_with(OLD)}}));
    let (mut world, plan) = World::planned(&cluster, &change(PODS_MOVE));
    let risks: Vec<&str> = plan.open_risks().map(|risk| risk.code.as_str()).collect();
    assert_eq!(risks, ["network-outage"]);
    assert_order(&plan, "edit-flannel write-values reconcile check-host@b");
    assert!(cluster.changed(PODS_MOVE).plan_to(PODS_MOVE).is_empty());

    world.run(&plan, &Settings::default()).unwrap();
    let release = world.fake.cluster.get("HelmRelease", "flannel");
    assert_eq!(release["spec"]["values"], values_with(NEW));

    world.run(&plan, &rollback_settings()).unwrap();
    let release = world.fake.cluster.get("HelmRelease", "flannel");
    assert_eq!(release["spec"]["values"], values_with(OLD));
}

#[test]
fn a_helm_release_is_only_raised_if_editing_its_values_would_not_be_safe() {
    let values = json!({"podCidr": OLD});
    let post_renderer = json!({"kustomize": {"patches": [{"target": {"kind": "ConfigMap"}}]}});
    let from_git = json!({"metadata": by_flux(), "spec": {"values": values}});
    let post_rendered = json!({"spec": {"values": values, "postRenderers": [post_renderer]}});
    // The chart's default range is not the live one, so a rollback would bring in a third range.
    let edited_by_hand = json!({});
    for release in [from_git, post_rendered, edited_by_hand] {
        let plan = with_flannel_release(release).plan_to(PODS_MOVE);
        assert!(!ids(&plan).contains(&"write-values"));
        assert_has(
            &finding_text(&plan, Risk, "owner-reverts"),
            &["flux suspend helmrelease"],
        );
    }
}

#[test]
fn a_service_is_raised_only_if_its_tool_recreates_it_by_itself() {
    let plan = marked(KUBEADM.cluster(), "Service", "web", by_flux()).plan_to(SERVICES_MOVE);
    assert_has(
        &finding_text(&plan, Risk, "owner-recreates"),
        &["Service shop/web", "flux suspend"],
    );

    let plan = marked(KUBEADM.cluster(), "Service", "web", by_helm()).plan_to(SERVICES_MOVE);
    assert!(!codes(&plan).contains(&"owner-recreates"));
}

#[test]
fn a_node_of_cluster_api_is_never_deleted() {
    let machine = || json!({"annotations": {"cluster.x-k8s.io/machine": "workers-7x2"}});
    let moved = marked(KUBEADM.cluster(), "Node", "b", machine()).plan_to(PODS_MOVE);
    assert_has(
        &finding_text(&moved, Blocker, "machine-managed"),
        &["Node b"],
    );

    let renamed = marked(nodes::stock(), "Node", "w1", machine()).plan_for(&nodes::rename());
    assert_has(
        &finding_text(&renamed, Blocker, "machine-managed"),
        &["Node w1"],
    );
}

#[test]
fn kubespray_reverts_a_pod_move_and_its_kubelets_would_ignore_a_services_move() {
    let flags = "--config=/etc/kubernetes/kubelet-config.yaml\n--hostname-override=a\n";
    let cluster = KUBEADM
        .cluster()
        .with_file("nodes/a/kubelet-unit-flags", flags);
    assert_has(
        &finding_text(&cluster.plan_to(PODS_MOVE), Risk, "owner-reverts"),
        &["kube_pods_subnet"],
    );
    assert_has(
        &finding_text(&cluster.plan_to(SERVICES_MOVE), Blocker, "unsupported"),
        &["kubelet-config.yaml"],
    );
}

#[test]
fn a_name_in_the_kubelets_unit_blocks_a_rename() {
    let cluster =
        nodes::stock().with_file("nodes/w1/kubelet-unit-flags", "--hostname-override=w1\n");
    assert_has(
        &finding_text(&cluster.plan_for(&nodes::rename()), Blocker, "name-fixed"),
        &["systemctl cat kubelet"],
    );
}

#[test]
fn a_second_manifest_of_a_static_pod_blocks_its_edit() {
    let copy = "kind: Pod\nmetadata: {name: kube-controller-manager}\n";
    let backup = KUBEADM.cluster().with_file(format!("{MANAGER}.bak"), copy);
    assert_has(
        &finding_text(&backup.plan_to(PODS_MOVE), Blocker, "second-manifest"),
        &["manager.yaml.bak"],
    );

    let hidden = KUBEADM
        .cluster()
        .with_file("nodes/a/files/etc/kubernetes/manifests/.old.yaml", copy);
    assert!(!hidden.plan_to(PODS_MOVE).is_blocked());
}

#[test]
fn a_hosts_outputs_are_read_with_any_line_ending() {
    let copy = "/etc/kubernetes/manifests/old.yaml";
    for ending in ["\n", "\r\n", "\r"] {
        let flags = format!("--config=/var/lib/kubelet/config.yaml{ending}--hostname-override=w1");
        let cluster = nodes::stock().with_file("nodes/w1/kubelet-unit-flags", flags);
        assert!(codes(&cluster.plan_for(&nodes::rename())).contains(&"name-fixed"));

        let listing = format!("\u{feff}{copy}{ending}/etc/kubernetes/manifests/etcd.yaml{ending}");
        let cluster = KUBEADM
            .cluster()
            .with_file("nodes/a/static-pod-list", listing);
        let needs = kuberefit::needs(&cluster.snapshot(), &change(PODS_MOVE)).unwrap();
        assert!(
            needs
                .iter()
                .any(|need| need.command().contains("manifests/old.yaml"))
        );
    }
}

#[test]
fn the_aws_controllers_webhook_is_a_risk_for_a_balancer_without_a_class() {
    let webhooks =
        json!({"webhooks": [{"name": "mservice.elbv2.k8s.aws", "failurePolicy": "Ignore"}]});
    let configuration = object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "aws",
        webhooks,
    );
    let mut cluster = KUBEADM.cluster().with(configuration);
    cluster.get("Service", "web")["spec"]["type"] = "LoadBalancer".into();
    assert_has(
        &finding_text(
            &cluster.plan_to(SERVICES_MOVE),
            Risk,
            "balancer-class-added",
        ),
        &["Service shop/web"],
    );
}
