//! CoreDNS is pinned to the control plane of a kubeadm cluster, and kubeadm then rewrites its
//! Deployment.

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::state::assert_same;

const PIN: &str = "kind: PinWorkload\nworkload: kube-system/deployment/coredns\nrole: control-plane\npatchDirectory: /etc/kubeadm/patches\n";
/// Makes five lookups a second, without retries.
const CLIENT: &str = "trap exit TERM; while :; do \
    timeout 2 nslookup -type=a kubernetes.default.svc.cluster.local | grep -q 10.96.0.1$ && echo found || echo failed; sleep 0.2; done";

fn job(intent: &str) -> Job {
    Job::new(
        &format!(
            "nodes: {{'*': {{ssh: '{{name}}', sudo: true, sshConfig: {}}}}}",
            ssh_config()
        ),
        intent,
    )
}

/// The nodes of CoreDNS's pods, once it has rolled out and the old ones are gone.
fn nodes() -> String {
    let list = || kubectl("-n kube-system get pods -l k8s-app=kube-dns -o jsonpath={..nodeName}");
    kubectl("-n kube-system rollout status deployment/coredns --timeout 120s");
    eventually("the old pods are gone", || list().split(' ').count() == 2);
    list()
}

/// Runs the phase of `kubeadm upgrade` that rewrites CoreDNS.
fn upgrade(flags: &str) {
    on(
        "cp1",
        &format!("kubeadm upgrade apply phase addon coredns $(kubeadm version -o short) {flags}"),
    );
}

fn is_pinned() -> bool {
    get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["nodeSelector"]
        .to_string()
        .contains("control-plane")
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn the_pin_drops_no_lookup_and_lasts_with_the_patch_directory_or_a_policy() {
    serve_as_victim();
    kubectl("cordon cp1");
    kubectl("-n kube-system delete pods -l k8s-app=kube-dns --field-selector spec.nodeName=cp1");
    kubectl("uncordon cp1");
    assert!(!nodes().contains("cp1"));
    kubectl(&format!(
        "run lookups --image localhost/lab/busybox:1 --command -- sh -c '{CLIENT}'"
    ));
    let _remove = Finally(|| drop(kubectl("delete pod lookups --now")));
    eventually("lookups work", || {
        try_kubectl("logs lookups", "").out.contains("found")
    });

    let pin = job(PIN);
    let (start, plan) = pin.plan();
    assert_eq!(plan.open_risks().count(), 0, "{plan}");
    pin.kill(false, Point::After, "write-patch@cp1");
    pin.kill(false, Point::Before, "await-rollout");
    assert_has(&pin.apply("").ok(), &["Applied: 3 of 3"]);
    assert_eq!(nodes(), "cp1 cp1");
    let lookups = kubectl("logs lookups");
    println!("{} lookups", lookups.lines().count());
    assert!(
        lookups.lines().count() > 20 && !lookups.contains("failed"),
        "{lookups}"
    );
    assert_same(&pin.capture(), &plan.simulate(&start).unwrap());

    let drift = job(PIN);
    upgrade("--patches /etc/kubeadm/patches");
    assert!(is_pinned() && drift.plan().1.is_empty());
    upgrade("");
    assert!(!is_pinned());
    assert_eq!(
        drift
            .plan()
            .1
            .steps()
            .map(|step| &*step.id)
            .collect::<Vec<_>>(),
        ["edit-workload", "await-rollout"]
    );
    assert_eq!(
        drift.example("plan", "snapshot intent.yaml --check").code,
        Some(4)
    );
    nodes();

    let enforced = job(&format!("{PIN}enforce: true"));
    enforced.plan();
    enforced.apply("").ok();
    upgrade("");
    kubectl("-n kube-system rollout restart deployment/coredns");
    assert_eq!(nodes().as_str(), "cp1 cp1");
    assert!(!is_pinned());
    let selectors =
        kubectl("-n kube-system get pods -l k8s-app=kube-dns -o jsonpath={..nodeSelector}");
    assert_eq!(selectors.matches("control-plane").count(), 2);

    enforced.apply("--rollback").ok();
    upgrade("");
    pin.apply("--rollback").ok();
    nodes();
    assert_eq!(kubectl("get mutatingadmissionpolicies -o name"), "");
    assert_same(&pin.capture(), &start);
}
