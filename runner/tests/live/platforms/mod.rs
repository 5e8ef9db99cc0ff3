//! The moves on k3s, under Calico's operator and under Cilium. The tests of a module share their
//! cluster, and run in the order of their names.

mod calico_operator;
mod cilium;
mod k3s;
mod k3s_agents;

use crate::lab::*;
use crate::moves::{Calls, Move, assert_gone, assert_works, pod_range_start};

/// The first two numbers of a range or an address, as in `10.244.`.
fn start_of(range: &str) -> String {
    crate::state::network(&range.into()).unwrap() + "."
}

#[track_caller]
fn assert_pods_are_in(start: &str) {
    let addresses = assert_works();
    assert!(
        addresses.iter().all(|address| address.starts_with(start)),
        "{addresses:?}"
    );
}

/// A move of the pods, with the pods of `policies.yaml` running.
struct PodMove {
    moving: Move,
    old_start: String,
    new_range: &'static str,
}

impl PodMove {
    fn new(new_range: &'static str, accepted: &str) -> Self {
        kubectl("-n kube-system scale deployment coredns --replicas 2");
        kubectl("-n kube-system rollout status deployment/coredns --timeout 180s");
        kubectl(&format!("apply -f {FOLDER}/policies.yaml"));
        Self {
            old_start: pod_range_start(),
            moving: Move::new(&format!("pods: {new_range}"), accepted),
            new_range,
        }
    }

    #[track_caller]
    fn assert_moved(&self) {
        assert_pods_are_in(&start_of(self.new_range));
        assert_gone(&self.old_start);
    }

    #[track_caller]
    fn assert_returned(&self) {
        assert_pods_are_in(&self.old_start);
        assert_gone(&start_of(self.new_range));
    }

    /// Returns the calls on the way forward.
    fn forward_and_back(&self) -> Calls {
        let calls = self.moving.forward();
        self.assert_moved();
        self.moving.rolled_back();
        self.assert_returned();
        calls
    }

    fn stopped_by_the_canary(&mut self) {
        self.moving
            .stopped_by_the_canary_and_rolled_back(self.new_range);
        self.assert_returned();
    }

    /// Kills one run after the first step and rolls it back. Kills another after the second, and
    /// resumes it.
    fn killed_twice(&mut self, rolled_back_at: (&str, usize), resumed_at: (&str, usize)) {
        self.moving.killed_and_rolled_back(rolled_back_at);
        self.assert_returned();
        self.moving.killed_and_resumed(resumed_at);
        self.assert_moved();
    }
}

/// Moves the Services all the way and back. Then moves them again, killed and resumed on the way.
fn move_services_in_every_way(accepted: &str) {
    let api_address = || kubectl("get service kubernetes -o jsonpath={.spec.clusterIP}");
    let old_start = start_of(&api_address());
    let mut moving = Move::new("services: 10.100.0.0/16", accepted);
    moving.forward();
    assert_works();
    assert_gone(&old_start);
    moving.rolled_back();
    assert_gone("10.100.");

    moving.plan_again();
    moving.killed_and_resumed(("services-recreate-kube-system/kube-dns", 0));
    assert_eq!(api_address(), "10.100.0.1");
    assert_works();
    assert_gone(&old_start);
}

/// Asserts that the cluster works after every host has lost its power.
fn assert_survives_reboots(pod_range_start: &str) {
    for host in hosts() {
        lab(&["reboot", host]).ok();
    }
    eventually("web answers on its node port", || {
        let call = ["curl", "-fsm", "2", "http://172.30.0.11:30080"];
        lab(&[&["exec", "cp1"], &call[..]].concat()).code == Some(0)
    });
    eventually("a pod reaches web by its name", || {
        let call = "exec deployment/caller -- timeout 2 wget -qO /dev/null http://web";
        try_kubectl(call, "").code == Some(0)
    });
    kubectl("wait --for condition=Ready pods --all --all-namespaces --timeout 180s");
    assert_pods_are_in(pod_range_start);
}
