//! The Services move, on whichever version and in whichever layout the lab has up.

use serde_json::{Value, json};

use crate::job::serve_as_victim;
use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works};

const LOCK: &str = "/var/snap/microk8s/current/var/lock/no-cert-reissue";

fn add_service_without_selector() {
    let endpoints = json!([{"addresses": [{"ip": "172.30.0.1"}], "ports": [{"port": 8080}]}]);
    let outside = |kind: &str, key: &str, value: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "outside"}, key: value});
    for object in [
        outside(
            "Service",
            "spec",
            json!({"ports": [{"port": 80, "targetPort": 8080}]}),
        ),
        outside("Endpoints", "subsets", endpoints),
    ] {
        try_kubectl("apply -f -", &object.to_string()).ok();
    }
}

/// Asserts that the API server picks an address that begins with `start`, and grants `requested`.
#[track_caller]
fn assert_allocates(start: &str, requested: &str) {
    let _remove = Finally(|| {
        drop(kubectl(
            "delete service picked requested --ignore-not-found",
        ))
    });
    kubectl("create service clusterip picked --tcp 80");
    kubectl(&format!(
        "create service clusterip requested --tcp 80 --clusterip {requested}"
    ));
    assert!(
        get("service picked")["spec"]["clusterIP"]
            .as_str()
            .unwrap()
            .starts_with(start)
    );
}

fn certificate_names() -> Vec<String> {
    let path = if is_snap() {
        "/var/snap/microk8s/current/certs/server.crt"
    } else {
        "/etc/kubernetes/pki/apiserver.crt"
    };
    let shown = on(
        "cp1",
        &format!("openssl x509 -in {path} -noout -ext subjectAltName"),
    );
    shown
        .lines()
        .last()
        .unwrap()
        .trim()
        .split(", ")
        .map(Into::into)
        .collect()
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn they_go_halfway_and_back_then_all_the_way_and_then_their_range_is_widened() {
    serve_as_victim();
    add_service_without_selector();
    if is_snap() {
        // Remove the lock, as on a node that was never joined. MicroK8s's apiserver-kicker then
        // acts on any change to the certificate's template.
        on("cp1", &format!("rm -f {LOCK}"));
    }
    let old = get("service kubernetes")["spec"]["clusterIP"]
        .as_str()
        .unwrap()
        .strip_suffix("0.1")
        .map(str::to_owned);
    let (old, unused) = old.map_or(("10.152.183.".into(), "10.152.183.9".into()), |old| {
        (old.clone(), old + "0.9")
    });
    let names = certificate_names();

    // Only on kubeadm does the owner of the DNS Service follow the range.
    let accepted = if is_snap() {
        "service-outage, address-pinned"
    } else {
        "service-outage"
    };
    let mut moving = Move::new("services: 10.100.0.0/20", accepted);
    moving.killed_and_rolled_back(("services-recreate-default/outside", 0));
    assert_eq!(certificate_names(), names);
    assert_gone("10.100.");
    assert_allocates(&old, &unused);

    moving.killed_and_resumed(("services-recreate-kube-system/kube-dns", 0));
    assert_works();
    assert_gone(&old);
    assert_allocates("10.100.", "10.100.15.9");
    let reissued = certificate_names();
    assert!(
        reissued.contains(&"IP Address:10.100.0.1".into())
            && names.iter().all(|name| reissued.contains(name))
    );
    on("w1", "timeout 5 curl -fsS http://172.30.0.10:30080");
    kubectl("exec deployment/web -- timeout 5 wget -qO /dev/null http://outside");

    let widening = Move::new("services: 10.100.0.0/16", "");
    let service = get("service web")["metadata"]["uid"].take();
    widening.forward();
    assert_allocates("10.100.", "10.100.200.9");
    assert_eq!(get("service web")["metadata"]["uid"], service);

    if is_snap() {
        let kicker = on(
            "cp1",
            &format!("test ! -e {LOCK}; cat /var/log/snap.microk8s.daemon-apiserver-kicker.log"),
        );
        assert_eq!(kicker, "", "it would have removed every container");
    } else {
        assert_eq!(
            on("cp1", "stat -c %a /etc/kubernetes/pki/apiserver.key*"),
            "600\n600\n"
        );
    }
}
