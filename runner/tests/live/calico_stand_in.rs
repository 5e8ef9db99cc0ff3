//! The pods of kubeadm move under the stand-in for Calico, which frees the tunnel address of a Node
//! that is deleted.

use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works};

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn every_node_has_a_tunnel_address_after_it_was_made_again() {
    // Felix accepts the pods' traffic whatever the FORWARD chain's policy is. The stand-in has no
    // such rules.
    for host in hosts() {
        on(host, "iptables-nft -A FORWARD -i cali+ -j ACCEPT");
        on(host, "iptables-nft -A FORWARD -o cali+ -j ACCEPT");
    }
    Move::new("pods: 10.50.0.0/16", "").forward();
    assert_eq!(
        kubectl("get nodes -o yaml")
            .matches("TunnelAddr: 10.50.")
            .count(),
        3
    );
    assert!(
        assert_works()
            .iter()
            .all(|address| address.starts_with("10.50."))
    );
    assert_gone("10.244.");
}
