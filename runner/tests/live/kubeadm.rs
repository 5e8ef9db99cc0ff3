//! Taints on a kubeadm cluster, where they affect real pods.

use crate::job::{Job, Point, example, serve_as_victim};
use crate::lab::*;
use crate::state::assert_same;

fn pods_on(node: &str) -> Vec<String> {
    let names = kubectl(&format!(
        "get pods -A --field-selector spec.nodeName={node} -o custom-columns=:.metadata.name"
    ));
    names.split_whitespace().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_no_execute_taint_evicts_just_the_pods_that_the_plan_names() {
    kubectl(&format!("apply -f {FOLDER}/web.yaml"));
    kubectl("rollout status deployment/web --timeout 120s");
    let intent = "kind: EditTaints\nnodes: w1\ntaints: [maintenance:NoExecute]\n";
    let job = Job::new("{}", intent);
    job.plan();
    job.apply("").fails(&["does not accept taint-evicts"]);

    job.write("intent.yaml", &format!("{intent}accept: [taint-evicts]"));
    let named: Vec<String> = job.plan().1.findings()[0]
        .places
        .iter()
        .map(|place| place.object.clone().unwrap())
        .collect();
    let (evicted, staying): (Vec<String>, Vec<String>) = pods_on("w1")
        .into_iter()
        .partition(|pod| named.iter().any(|name| name.ends_with(pod)));
    assert!(evicted.len() == named.len() && !evicted.is_empty() && !staying.is_empty());
    job.apply("").ok();
    eventually("those pods are gone", || pods_on("w1") == staying);
    job.apply("--rollback").ok();
    assert!(get("node w1")["spec"]["taints"].is_null());
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn taints_end_as_simulated_after_two_kills_and_roll_back() {
    serve_as_victim();
    let job = Job::new(
        "{}",
        "kind: EditTaints\nnodes: [cp1, w2]\ntaints: [gpu=on:NoSchedule, node-role.kubernetes.io/control-plane-]",
    );
    let (start, plan) = job.plan();
    job.kill(false, Point::After, "taint-gpu:NoSchedule@cp1");
    job.kill(
        false,
        Point::Before,
        "untaint-node-role.kubernetes.io/control-plane:NoSchedule@cp1",
    );
    assert_has(&job.apply("").ok(), &["Applied: 3 of 3"]);
    assert_same(&job.capture(), &plan.simulate(&start).unwrap());
    job.apply("--rollback").ok();
    assert_same(&job.capture(), &start);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn with_no_kubeconfig_a_pods_service_account_is_used() {
    kubectl(
        "create clusterrolebinding reader --clusterrole system:node --serviceaccount default:default",
    );
    let _remove = Finally(|| drop(kubectl("delete clusterrolebinding reader")));
    let job = Job::new("{}", "kind: EditTaints\nnodes: w1\ntaints: a:NoSchedule");
    job.write("token", kubectl("create token default").trim());
    job.write(
        "ca.crt",
        get("configmap kube-root-ca.crt")["data"]["ca.crt"]
            .as_str()
            .unwrap(),
    );
    job.write("namespace", "default");
    // In a separate mount namespace, provide the credentials that a kubelet gives a pod.
    let script = "mount -t tmpfs pod /run; to=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $to; \
                  cp token ca.crt namespace $to; exec $0 targets.yaml intent.yaml snapshot";
    let mut pod = job.command("unshare", "--mount sh -ec");
    pod.arg(script)
        .arg(example("capture"))
        .env_remove("KUBECONFIG")
        .env("HOME", job.path(""));
    let captured = run(
        pod.env("KUBERNETES_SERVICE_HOST", "172.30.0.10")
            .env("KUBERNETES_SERVICE_PORT", "6443"),
        "",
    );
    assert_has(
        &captured.errors,
        &[
            "could not read namespaces",
            "system:serviceaccount:default:default",
        ],
    );
    captured.ok();
    assert_has(&job.read("snapshot/cluster/nodes.json"), &["\"w2\""]);
}
