//! The certificate's names and a lone machine's address, on the cluster that is laid out as MicroK8s.

use super::checks::{assert_pods_reach_dns_and_api, served_names};
use super::jobs::*;
use crate::job::serve_as_victim;
use crate::lab::*;

fn settings() -> String {
    on(
        "cp1",
        &format!("cd {ARGS}; sha256sum kubelet kube-apiserver ../certs/csr.conf.template"),
    )
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_names_are_added_and_removed() {
    serve_as_victim();
    let before = (settings(), served_names("cp1"));
    let add = job("kind: EditCertificateNames\nadd: [api.example.com, 192.0.2.100]");
    plan(&add);
    add.apply("").ok();
    add.apply("--rollback").ok();
    assert_eq!((settings(), served_names("cp1")), before);
    apply_with_kills(&add);
    assert_nothing_is_left(&add);

    assert_blocked(
        &job("kind: EditCertificateNames\nremove: 172.30.0.10"),
        "name-in-use",
    );
    apply_with_kills(&job("kind: EditCertificateNames\nremove: 192.0.2.100"));
    let names = served_names("cp1");
    assert!(
        names.contains("api.example.com") && !names.contains("192.0.2.100"),
        "{names}"
    );
    assert_pods_reach_dns_and_api();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn b_a_lone_machine_moves() {
    serve_as_victim();
    lab(&["addresses", "cp1", "both"]).ok();
    let change =
        job("kind: ChangeNodeAddress\nnode: cp1\naddress: 172.30.0.110\naccept: untried-path");
    assert_blocked(&change, "unsupported");
    kubectl("drain w1 --ignore-daemonsets");
    on("w1", "systemctl stop snap.microk8s.daemon-kubelite");
    kubectl("delete node w1");

    let address = || kubectl("get node cp1 -o jsonpath={.status.addresses[0].address}");
    let before = (settings(), address());
    plan(&change);
    change.apply("").ok();
    change.apply("--rollback").ok();
    assert_eq!((settings(), address()), before);
    update_kubeconfig(&apply_with_kills(&change));
    assert_nothing_is_left(&change);
    assert_eq!(address(), "172.30.0.110");

    // etcd stands in for dqlite, which a lone machine keeps on the loopback interface.
    on(
        "cp1",
        &format!("sed -i 's/,https:..172.30.0.10:2379//; s/172.30.0.10/127.0.0.1/' {ARGS}/etcd"),
    );
    lab(&["addresses", "cp1", "second"]).ok();
    lab(&["reboot", "cp1"]).ok();
    assert_pods_reach_dns_and_api();
}
