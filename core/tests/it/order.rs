//! Which steps a move of the pod range has, and in which order.

use serde_json::json;

use crate::cluster::*;

fn restarts(cluster: &Cluster) -> Vec<String> {
    ids(&cluster.plan())
        .into_iter()
        .filter_map(|id| id.strip_prefix("restart-"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_firewall_opens_first_and_closes_last() {
    let plan = Cluster::new(35, &[("a", false)]).plan();
    let wanted = "mark-move allow-iptables-legacy@a allow-iptables-nft@a detect-by-interface@a \
                  edit-flannel-config@a edit-cni-env@a edit-cni-manifest@a edit-controller-manager@a edit-kube-proxy@a \
                  restart-kubelite@a wait-ready@a \
                  patch-calico-node roll-calico-node create-pool disable-pool-default-ipv4-ippool await-tunnels \
                  probe-new-range recreate-pods probe-after-move \
                  check-unused delete-ipamhandle delete-ipamblock delete-blockaffinity delete-pool-default-ipv4-ippool \
                  close-10.1.0.0/16-iptables-legacy@a close-10.1.0.0/16-iptables-nft@a \
                  detect-by-range@a by-range-restart-kubelite@a by-range-wait-ready@a unmark-move";
    assert_eq!(ids(&plan).join(" "), wanted);
    assert_eq!(codes(&plan), [""; 0]);
}

#[test]
fn the_rollback_has_kube_proxy_go_by_interfaces_until_the_pods_are_back() {
    let plan = Cluster::new(27, &[("a", false)]).plan();
    let undo: Vec<&str> = plan
        .rollback(ids(&plan))
        .unwrap()
        .iter()
        .map(|step| step.id.as_str())
        .collect();
    let restart_ids = "note-ready-pods@a restart-kubelite@a wait-ready@a wait-pods@a";
    let restart = |prefix: &str| {
        restart_ids
            .split(' ')
            .map(|id| format!("{prefix}{id}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let wanted = format!(
        "undo-unmark-move undo-detect-by-range@a {} \
         undo-close-10.1.0.0/16-iptables-nft@a undo-close-10.1.0.0/16-iptables-legacy@a restore-pool-default-ipv4-ippool \
         undo-edit-kube-proxy@a undo-edit-cni-manifest@a undo-edit-flannel-config@a \
         enable-pool-default-ipv4-ippool disable-new-pool undo-await-tunnels undo-recreate-pods undo-probe \
         undo-check-unused undo-delete-ipamhandle undo-delete-ipamblock undo-delete-blockaffinity delete-new-pool \
         undo-patch-calico-node undo-roll-calico-node undo-detect-by-interface@a {} \
         undo-allow-iptables-nft@a undo-allow-iptables-legacy@a undo-mark-move",
        restart("undo-by-range-"),
        restart("undo-")
    );
    assert_eq!(undo.join(" "), wanted);
    assert!(plan.rollback([]).unwrap().is_empty());
}

#[test]
fn workers_restart_first_and_are_reconnected_after_a_control_plane() {
    let plan = Cluster::stock().plan();
    let phase = plan
        .phases()
        .iter()
        .find(|phase| phase.title.starts_with("Restart"))
        .unwrap();
    let steps: Vec<&str> = phase.steps.iter().map(|step| step.id.as_str()).collect();
    let wanted = "restart-kubelite@b wait-ready@b restart-kubelite@a wait-ready@a reconnect-to-a@b wait-reconnected-to-a@b";
    assert_eq!(steps.join(" "), wanted);
    assert!(
        !Cluster::new(24, &[("a", false), ("b", true)])
            .plan()
            .to_json()
            .contains("apiserver-proxy")
    );
}

#[test]
fn before_kubelite_only_the_daemons_whose_files_change_restart() {
    let cluster = Cluster::new(20, &[("a", false), ("b", true)]);
    assert_eq!(restarts(&cluster), ["proxy@b", "proxy@a"]);

    let proxied = ["a", "b"].iter().fold(cluster, |cluster, node| {
        cluster.with_file(
            format!("nodes/{node}/files/etc/environment"),
            format!("no_proxy={OLD}\n"),
        )
    });
    assert_eq!(
        restarts(&proxied),
        [
            "containerd@b",
            "kubelet@b",
            "proxy@b",
            "containerd@a",
            "apiserver@a",
            "kubelet@a",
            "proxy@a"
        ]
    );
    assert_has(
        &proxied.plan().to_string(),
        &["Every container restarts at once on Node a and Node b"],
    );
    assert_eq!(codes(&proxied.plan()), ["containers-restart"]);
}

#[test]
fn the_new_pool_has_every_setting_and_label_of_the_old() {
    let mut cluster = Cluster::stock();
    let old = cluster.get("IPPool", "default-ipv4-ippool");
    old["metadata"]["labels"] = json!({"team": "net"});
    let own_metadata = json!({"uid": "of-the-old-pool", "labels": {"tier": "gold"}});
    old["metadata"]["annotations"] =
        json!({"projectcalico.org/metadata": own_metadata.to_string()});
    old["spec"] = json!({"cidr": OLD, "blockSize": 28, "ipipMode": "CrossSubnet", "nodeSelector": "has(x)", "future": [1]});
    let new = cluster.moved().all("IPPool")[0].clone();
    assert_eq!(
        new["spec"],
        json!({"cidr": NEW, "blockSize": 28, "ipipMode": "CrossSubnet", "nodeSelector": "has(x)", "future": [1]})
    );
    assert_eq!(new["metadata"]["labels"], json!({"team": "net"}));
    assert_eq!(
        new["metadata"]["annotations"]["projectcalico.org/metadata"],
        r#"{"labels":{"tier":"gold"}}"#
    );
}

#[test]
fn only_the_old_pools_blocks_are_deleted() {
    let block = object(
        CALICO,
        "IPAMBlock",
        "guests",
        json!({"spec": {"cidr": "10.50.0.0/26"}}),
    );
    let shared = object(
        CALICO,
        "IPAMHandle",
        "two",
        json!({"spec": {"block": {"10.1.0.0/26": 1, "10.50.0.0/26": 1}}}),
    );
    let after = Cluster::stock()
        .with(pool("guests", "10.50.0.0/16"))
        .with(block.clone())
        .with(shared.clone())
        .moved();
    assert_eq!(after.all("IPAMBlock"), vec![&block]);
    assert_eq!(after.all("IPAMHandle"), vec![&shared]);
    assert_eq!(after.all("BlockAffinity"), Vec::<&serde_json::Value>::new());
}

#[test]
fn pods_that_hold_no_pod_address_are_left_alone() {
    let mut cluster = Cluster::stock().without("Pod");
    for (name, pointer, value) in [
        ("done", "/status/phase", json!("Succeeded")),
        ("host", "/spec", json!({"hostNetwork": true})),
    ] {
        cluster
            .objects
            .push(pod(&format!("shop/{name}"), "10.1.0.9", None));
        *cluster.get("Pod", name).pointer_mut(pointer).unwrap() = value;
    }
    assert_eq!(codes(&cluster.plan()), [""; 0]);
    assert_eq!(cluster.moved().pod_addresses(), ["10.1.0.9", "10.1.0.9"]);
}

#[test]
fn the_order_of_files_and_objects_makes_no_difference() {
    let mut reversed = Cluster::stock();
    reversed.objects.reverse();
    reversed
        .objects
        .iter_mut()
        .for_each(serde_json::Value::sort_all_objects);
    assert_eq!(reversed.plan().to_json(), Cluster::stock().plan().to_json());
}
