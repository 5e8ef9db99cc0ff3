//! The guards of a plan's steps, on a cluster that has changed since the plan was made.

use kuberefit::__runner::State;
use kuberefit::Plan;

use crate::cluster::*;

fn state(plan: &Plan, id: &str, cluster: &Cluster) -> State {
    plan.steps()
        .find(|step| step.id == id)
        .unwrap()
        .state(&cluster.snapshot())
        .unwrap()
}

/// The expected value and the found value of a conflict.
fn conflict(state: State) -> (String, String) {
    let State::Conflict {
        expected, found, ..
    } = state
    else {
        panic!("{state:?}")
    };
    (expected, found)
}

#[test]
fn each_step_that_changes_something_is_to_do_before_it_and_done_after() {
    let plan = Cluster::stock().plan();
    let mut snapshot = Cluster::stock().snapshot();
    for step in plan.steps() {
        // A snapshot cannot show that one of these steps has run, so it never counts as done.
        let unobservable = ["restart-", "wait-", "probe-", "roll-", "reconnect-"]
            .iter()
            .any(|kind| step.id.contains(kind));
        assert_eq!(
            step.state(&snapshot).unwrap() == State::ToDo,
            step.id != "check-unused",
            "{}",
            step.id
        );
        step.simulate(&mut snapshot).unwrap();
        assert_eq!(
            step.state(&snapshot).unwrap() == State::Done,
            !unobservable,
            "{}",
            step.id
        );
    }
}

#[test]
fn unrelated_edits_are_no_conflict_and_survive_the_move_and_the_rollback() {
    let flags = args("a", "kube-proxy");
    let env = args("a", "containerd-env");
    let planned = Cluster::stock()
        .with_file(
            &flags,
            format!("--v=2\n--cluster-cidr=10.9.0.0/16\n--cluster-cidr={OLD}\n"),
        )
        .with_file(&env, format!("NO_PROXY=a,{OLD}\n"));
    let plan = planned.plan();
    let changed = planned.with_file(&env, format!("HTTP_PROXY=x\nNO_PROXY=\"{OLD}, b\"\n"));
    let mut moved = Cluster::of(&plan.simulate(&changed.snapshot()).unwrap());
    assert_eq!(
        moved.files[&env],
        format!("HTTP_PROXY=x\nNO_PROXY=\"{NEW}, b\"\n")
    );

    moved.set(&flags, format!("--cluster-cidr={NEW}\n--v=4\n"));
    let mut back = moved.snapshot();
    for step in plan.rollback(ids(&plan)).unwrap() {
        step.simulate(&mut back).unwrap();
    }
    assert_eq!(
        Cluster::of(&back).files[&flags],
        format!("--cluster-cidr=10.9.0.0/16\n--cluster-cidr={OLD}\n--v=4\n")
    );
}

#[test]
fn a_third_value_is_a_conflict_that_shows_both() {
    let plan = Cluster::stock().plan();
    let mut changed = Cluster::stock()
        .with_file(
            args("a", "kube-proxy"),
            "--token=hunter2\n--cluster-cidr=10.9.0.0/16\n",
        )
        .with_file(
            args("a", "cni-network/cni.yaml"),
            cni_manifest("10.8.0.0/16"),
        );
    *changed.agent_range() = "10.7.0.0/16".into();
    let conflict_in = |id| conflict(state(&plan, id, &changed));
    assert_eq!(
        conflict_in("edit-kube-proxy@a"),
        (
            format!("--cluster-cidr={OLD}"),
            "--cluster-cidr=10.9.0.0/16".into()
        )
    );
    assert_eq!(
        conflict_in("edit-cni-manifest@a"),
        (OLD.into(), "10.8.0.0/16".into())
    );
    assert_eq!(
        conflict_in("patch-calico-node"),
        (format!("\"{OLD}\""), "\"10.7.0.0/16\"".into())
    );
    assert_eq!(
        plan.simulate(&changed.snapshot()).unwrap_err().code(),
        "conflict"
    );
}

#[test]
fn an_absent_field_counts_as_its_default() {
    let mut changed = Cluster::stock();
    changed.get("IPPool", "default-ipv4-ippool")["spec"]["disabled"] = false.into();
    assert_eq!(
        state(
            &Cluster::stock().plan(),
            "disable-pool-default-ipv4-ippool",
            &changed
        ),
        State::ToDo
    );
}

#[test]
fn another_object_of_the_same_name_is_never_changed_or_deleted() {
    let plan = Cluster::stock().plan();
    let mut changed = Cluster::stock().with(pool("pods-10-2-0-0-16", "10.9.0.0/16"));
    changed.get("IPPool", "default-ipv4-ippool")["metadata"]["uid"] = "another".into();
    for id in [
        "disable-pool-default-ipv4-ippool",
        "delete-pool-default-ipv4-ippool",
    ] {
        assert_eq!(
            conflict(state(&plan, id, &changed)).1,
            "another object of that name"
        );
    }
    assert_eq!(
        conflict(state(&plan, "create-pool", &changed)).1,
        "one with other content"
    );
}

#[test]
fn a_pod_without_a_controller_made_after_planning_keeps_its_pool() {
    let late = Cluster::stock().with(pod("shop/late", "10.1.0.9", None));
    assert_has(
        &Cluster::stock()
            .plan()
            .simulate(&late.snapshot())
            .unwrap_err()
            .to_string(),
        &["check-unused", "Pod shop/late"],
    );
}

#[test]
fn a_plan_is_simulated_only_on_its_own_cluster_and_only_if_it_can_work() {
    let mut other = Cluster::stock();
    other.get("Namespace", "kube-system")["metadata"]["uid"] = "another".into();
    assert_eq!(
        Cluster::stock()
            .plan()
            .simulate(&other.snapshot())
            .unwrap_err()
            .code(),
        "wrong-cluster"
    );
    assert_eq!(
        other
            .plan_for(&to("192.168.0.0/16"))
            .simulate(&other.snapshot())
            .unwrap_err()
            .code(),
        "plan-blocked"
    );
}
