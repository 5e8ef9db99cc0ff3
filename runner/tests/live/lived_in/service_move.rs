//! A move of the Services on a kubeadm cluster where other people keep working, and the restore of
//! the etcd snapshot that the move has saved.

use kuberefit::Plan;
use serde_json::json;

use crate::job::Job;
use crate::lab::*;
use crate::moves::assert_works;

/// Sets a label of the Service `web` by server-side apply, as Flux does.
fn apply_label_as_flux(value: &str) -> Ran {
    let metadata = json!({"name": "web", "labels": {"tier": value}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata});
    try_kubectl(
        "apply --server-side --field-manager flux -f -",
        &service.to_string(),
    )
}

fn web_pod_uids() -> String {
    kubectl("get pods -l app=web -o jsonpath={.items[*].metadata.uid}")
}

fn assert_second_manifest_blocks(job: &Job) {
    let copy = "/etc/kubernetes/manifests/kube-scheduler.yaml.bak";
    // The lab's own API server must keep running, so the copy is of a pod that cannot start.
    let pod = "{kind: Pod, metadata: {name: kube-apiserver}}";
    on("cp1", &format!("echo '{pod}' >{copy}"));
    let _remove = Finally(|| drop(on("cp1", &format!("rm {copy}"))));
    let (_, plan) = job.plan();
    assert_eq!(plan.findings()[0].code, "second-manifest", "{plan}");
}

/// Runs the commands that the plan gives, exactly as they are.
fn restore_etcd(plan: &Plan) {
    let mut findings = plan.findings().iter();
    let backup = findings
        .find(|finding| finding.code == "etcd-backup")
        .unwrap();
    on("cp1", &backup.commands.join("\n"));
    for host in hosts() {
        on(host, "systemctl restart kubelet");
    }
    eventually("the API server is back", || {
        try_kubectl("get --raw /readyz", "").code == Some(0)
    });
    let delete_lease = "-n kube-system delete lease kuberefit";
    assert_has(&backup.remedy, &[delete_lease]);
    kubectl(delete_lease);
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_rollback_is_checked_and_spares_pods_and_the_backup_can_be_restored() {
    // After `kubectl apply`, the first server-side apply would take over all of the Service's fields.
    kubectl(&format!("create -f {FOLDER}/web.yaml"));
    kubectl("rollout status deployment/web --timeout 180s");
    apply_label_as_flux("first").ok();
    let job =
        Job::on_all_hosts("{kind: ChangeCidr, services: 10.100.0.0/20, accept: [service-outage]}");
    assert_second_manifest_blocks(&job);
    let (_, plan) = job.plan();
    let pods = web_pod_uids();

    let mut titles = plan.phases().iter().map(|phase| &phase.title);
    let phases_before_eviction = titles
        .position(|title| title == "Replace the pods")
        .unwrap();
    job.apply(&format!("--until {phases_before_eviction}")).ok();
    assert_eq!(
        on(
            "cp1",
            "stat -c '%a %U' /var/lib/kuberefit /var/lib/kuberefit/*"
        ),
        "700 root\n600 root\n"
    );
    assert_has(&kubectl("get service web"), &["10.100."]);
    // This would be a conflict if the recreated Service had lost its field managers.
    apply_label_as_flux("second").ok();

    kubectl("create service clusterip late --tcp 80 --clusterip 10.100.9.9");
    let preview = job.apply("--rollback --check-only");
    assert_eq!(preview.code, Some(3), "{preview:?}");
    assert_has(&preview.out, &["services-added", "Service default/late"]);
    job.apply("--rollback")
        .fails(&["Service default/late", "kind: ChangeCidr"]);

    kubectl("delete service late");
    assert_has(
        &job.apply("--rollback --check-only").ok(),
        &["No risk was found"],
    );
    job.apply("--rollback").ok();
    assert_eq!(web_pod_uids(), pods);
    apply_label_as_flux("third").ok();

    restore_etcd(&plan);
    assert_eq!(get("service web")["metadata"]["labels"]["tier"], "first");
    // The restarted kubelets take the DNS pods out of their Service for a moment.
    let calls = "for call in $(seq 20); do timeout 3 wget -qO /dev/null web; sleep 1; done";
    eventually("DNS answers steadily", || {
        try_kubectl(&format!("exec deployment/web -- sh -ec '{calls}'"), "").code == Some(0)
    });
    assert_works();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_service_that_is_created_in_the_old_range_is_named_and_the_run_resumes_without_it() {
    let job =
        Job::on_all_hosts("{kind: ChangeCidr, services: 10.101.0.0/20, accept: [service-outage]}");
    job.plan();
    job.apply("--until 2").ok();
    kubectl("create service clusterip early --tcp 80:8080");
    job.apply("").fails(&["default/early"]);

    kubectl("delete service early");
    job.apply("").ok();
    assert_works();
}
