//! The ranges of a dual-stack cluster change. The lab must be up with `LAB_IPV6=cluster`.

use super::assert_ipv6_works;
use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works};

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn the_ipv6_ranges_of_pods_and_services_move_together() {
    kubectl(&format!("apply -f {FOLDER}/web.yaml"));
    assert_ipv6_works("fd00:244:", "fd00:96:");
    let ranges = "pods: fd00:60::/56\nservices: fd00:61::/112";
    let moving = Move::new(ranges, "network-outage, service-outage, untried-path");
    moving.forward().assert_few_failed();
    assert_works();
    assert_ipv6_works("fd00:60:", "fd00:61:");
    assert_gone("fd00:244:");
    assert_gone("fd00:96:");
}
