//! Runs each job in every way that an operator may: straight through, rolled back, and killed and
//! resumed. The jobs here are the same on one control plane and on three.

use std::process::Command;

use kuberefit::Plan;
use serde_json::json;

use super::checks::*;
use crate::job::{Job, Point};
use crate::lab::*;

/// A job that reaches each Node at its address, and these hosts under these names.
pub(super) fn job_with(hosts: &[(&str, &str)], intent: &str) -> Job {
    let mut nodes = json!({"*": {"ssh": "ubuntu@{address}", "sudo": true}});
    for (name, host) in hosts {
        nodes[name] = json!({"ssh": host, "sudo": true});
    }
    Job::new(&json!({"nodes": nodes}).to_string(), intent)
}

pub(super) fn job(intent: &str) -> Job {
    job_with(&[], intent)
}

/// Captures and plans, although some hosts or the API may be unreachable.
#[track_caller]
pub(super) fn plan(job: &Job) -> Plan {
    job.example("capture", "targets.yaml intent.yaml snapshot")
        .ok();
    let planned = job.example("plan", "snapshot intent.yaml --json");
    assert!(!planned.out.is_empty(), "{}", planned.errors);
    job.write("plan.json", &planned.out);
    _ = std::fs::remove_file(job.path("journal"));
    Plan::from_json(planned.out).unwrap()
}

#[track_caller]
pub(super) fn assert_blocked(job: &Job, code: &str) {
    let plan = plan(job);
    assert!(
        plan.is_blocked() && plan.findings()[0].code == code,
        "{plan}"
    );
}

#[track_caller]
pub(super) fn assert_nothing_is_left(job: &Job) {
    let plan = plan(job);
    assert!(plan.is_empty(), "{plan}");
}

#[track_caller]
fn applicable_plan(job: &Job) -> Plan {
    let plan = plan(job);
    assert!(plan.can_apply() && !plan.is_empty(), "{plan}");
    plan
}

/// Plans and applies the job, and returns its plan.
#[track_caller]
pub(super) fn apply(job: &Job) -> Plan {
    let plan = applicable_plan(job);
    job.apply("").ok();
    plan
}

/// Applies the plan with these flags, rolls it back, and asserts that all is as it was.
#[track_caller]
pub(super) fn apply_and_roll_back(job: &Job, flags: &str) {
    assert_pods_reach_dns_and_api();
    let state = || {
        (
            files(),
            config_maps(),
            etcd_members(),
            kubectl("get nodes -o jsonpath={.items[*].spec}"),
        )
    };
    let before = state();
    applicable_plan(job);
    job.apply(flags).ok();
    job.apply("--rollback").ok();
    assert_eq!(state(), before);
    assert_pods_reach_dns_and_api();
}

/// Applies the plan, and kills the run after each step that changes something. So each of those steps
/// is observed again by a resumed run.
#[track_caller]
pub(super) fn apply_with_kills(job: &Job) -> Plan {
    let plan = applicable_plan(job);
    let only_looks = |id: &str| {
        ["await-", "check-", "wait-", "note-"]
            .iter()
            .any(|word| id.contains(word))
    };
    for step in plan.steps().filter(|step| !only_looks(&step.id)) {
        job.kill(false, Point::After, &step.id);
    }
    job.apply("").ok();
    plan
}

/// Runs the command with which a plan tells the operator to update their kubeconfig.
pub(super) fn update_kubeconfig(plan: &Plan) {
    let mut findings = plan.findings().iter();
    let note = findings
        .find(|finding| finding.code == "update-kubeconfig")
        .unwrap();
    run(Command::new("sh").args(["-c", &note.commands[0]]), "").ok();
}

pub(super) fn edit_certificate_names() {
    let add = job(
        "kind: EditCertificateNames\nadd: [API.example.com, '*.api.example.com', 192.0.2.100, '2001:db8::1']",
    );
    let names_before = served_names("cp1");
    apply_and_roll_back(&add, "");
    assert_eq!(served_names("cp1"), names_before);
    apply_with_kills(&add);
    assert_nothing_is_left(&add);

    assert_blocked(
        &job("kind: EditCertificateNames\nremove: 10.96.0.1"),
        "name-in-use",
    );
    let remove = job("kind: EditCertificateNames\nremove: [192.0.2.100, '*.api.example.com']");
    apply_with_kills(&remove);
    assert_nothing_is_left(&remove);
    for host in control_planes() {
        let names = served_names(host);
        assert_has(
            &names,
            &[
                "DNS:api.example.com",
                "2001:DB8",
                "10.96.0.1",
                "kubernetes.default.svc.cluster.local",
            ],
        );
        assert!(
            !names.contains("192.0.2.100") && !names.contains('*'),
            "{names}"
        );
    }
    assert_has(&config_maps(), &["certSANs", "api.example.com"]);
    assert_change_lasts();
}

pub(super) fn renew_valid_certificates() {
    assert_nothing_is_left(&job("kind: RenewCertificates"));
    let renew = job("kind: RenewCertificates\nexpiringWithinDays: 400");
    apply_and_roll_back(&renew, "");

    let serial_number = |host| {
        on(
            host,
            "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial",
        )
    };
    let old_numbers = Vec::from_iter(control_planes().into_iter().map(serial_number));
    apply_with_kills(&renew);
    for host in control_planes() {
        assert!(!old_numbers.contains(&serial_number(host)));
    }
    assert_change_lasts();
}

/// Gives every certificate of the cluster one second to live, and reboots the hosts.
fn let_certificates_expire() {
    let short_lived = "printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: %s\ncertificateValidityPeriod: 1s\n' \
        \"$(kubeadm version -o short)\" >/tmp/short.yaml";
    let (control_planes, members) = (control_planes(), members());
    for host in &control_planes {
        on(
            host,
            &format!("{short_lived}; kubeadm certs renew all --config /tmp/short.yaml"),
        );
    }
    for host in &members {
        let name = on(host, "hostname");
        let script = format!(
            "kubeadm kubeconfig user --config /tmp/short.yaml --validity-period 1s --org system:nodes --client-name system:node:{} \
             | sed -n 's/.*client-.*-data: //p' | while read -r part; do base64 -d <<<$part; done",
            name.trim()
        );
        let pem = on(control_planes[0], &script);
        on(
            host,
            &format!("echo '{pem}' >/var/lib/kubelet/pki/kubelet-client-current.pem"),
        );
    }
    copy_admin_kubeconfig();
    for host in members {
        lab(&["reboot", host]).ok();
    }
}

fn copy_admin_kubeconfig() {
    std::fs::write(
        kubeconfig("cluster"),
        on("cp1", "cat /etc/kubernetes/admin.conf"),
    )
    .unwrap();
}

pub(super) fn renew_expired_certificates() {
    let_certificates_expire();
    assert_ne!(
        try_kubectl("get --raw /readyz --request-timeout 5s", "").code,
        Some(0)
    );
    assert_ne!(
        lab(&[
            "exec",
            "cp1",
            "openssl",
            "x509",
            "-checkend",
            "0",
            "-in",
            "/etc/kubernetes/pki/apiserver.crt"
        ])
        .code,
        Some(0)
    );
    assert_blocked(&job("kind: RenewCertificates"), "input-missing");

    let hosts = Vec::from_iter(members().into_iter().map(|host| (host, host)));
    let renew = job_with(&hosts, "kind: RenewCertificates");
    let plan = apply_with_kills(&renew);
    assert!(plan.cluster().unwrap().starts_with("ca:sha256:"));
    let kubelets = plan
        .steps()
        .filter(|step| step.id.starts_with("renew-kubelet@"));
    assert_eq!(kubelets.count(), hosts.len());
    renew.apply("--rollback").fails(&["no way back", "expired"]);
    for file in ["plan.json", "journal"] {
        assert!(!renew.read(file).contains("PRIVATE"));
    }
    copy_admin_kubeconfig();
    assert_nothing_is_left(&job("kind: RenewCertificates\nexpiringWithinDays: 360"));
    assert_change_lasts();
}

fn address_of(node: &str) -> String {
    kubectl(&format!(
        "get node {node} -o jsonpath={{.status.addresses[0].address}}"
    ))
}

pub(super) fn address_job(node: &str, address: &str) -> Job {
    job(&format!(
        "kind: ChangeNodeAddress\nnode: {node}\naddress: {address}"
    ))
}

/// Moves a host to its second address while it has both, and then takes the first one away.
pub(super) fn move_beside_old_address(host: &str, address: &str) -> Plan {
    let change = address_job(host, address);
    assert_blocked(&change, "address-unusable");
    lab(&["addresses", host, "both"]).ok();
    let old_address = address_of(host);
    apply_and_roll_back(&change, "");
    assert_eq!(address_of(host), old_address);
    let plan = apply_with_kills(&change);
    assert_eq!(address_of(host), address);
    assert_nothing_is_left(&change);
    lab(&["addresses", host, "second"]).ok();
    plan
}

pub(super) fn set_endpoint(endpoint: &str) {
    assert_blocked(
        &job("kind: SetApiEndpoint\nendpoint: 172.30.0.1:8080"),
        "endpoint-unreachable",
    );
    let change = job(&format!("kind: SetApiEndpoint\nendpoint: {endpoint}"));
    apply_and_roll_back(&change, "");
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_eq!(config_maps().matches(endpoint).count(), 3);
    assert_has(
        &on("w1", "grep server: /etc/kubernetes/kubelet.conf"),
        &[endpoint],
    );
    assert_has(
        &on("cp1", "grep server: /etc/kubernetes/admin.conf"),
        &[endpoint],
    );
}

pub(super) fn rename(host: &str, new_name: &str) {
    let change = job(&format!(
        "kind: RenameNode\nnode: {host}\nnewName: {new_name}"
    ));
    let before = get(&format!("node {host}"));
    apply_and_roll_back(&change, "--until 'Drain the node'");
    apply_with_kills(&change);
    change.apply("--rollback").fails(&["no way back"]);
    assert_nothing_is_left(&change);
    assert_eq!(get(&format!("node {new_name}"))["spec"], before["spec"]);
    assert!(
        etcd_members()
            .iter()
            .any(|member| member.starts_with(&format!("{new_name} ")))
    );
    assert!(!kubectl("get nodes -o name").contains(&format!("/{host}\n")));
}

pub(super) fn remove(node: &str, accept: &str) {
    let change = job(&format!(
        "kind: RemoveNode\nnode: {node}\naccept: [{accept}]"
    ));
    apply_and_roll_back(&change, "--until 'Drain the node'");
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_ne!(try_kubectl(&format!("get node {node}"), "").code, Some(0));
}

pub(super) fn join_job(host: &str, accept: &str) -> Job {
    job_with(
        &[(host, host)],
        &format!("kind: JoinNode\nname: {host}\nrole: control-plane\naccept: [{accept}]"),
    )
}

pub(super) fn join_control_plane(host: &str, accept: &str) {
    let secrets = || kubectl("-n kube-system get secrets -o name");
    let secrets_before = secrets();
    let members_before = etcd_members().len();
    let change = join_job(host, accept);
    apply_and_roll_back(&change, "--until 'Check that the host can join'");
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_eq!(etcd_members().len(), members_before + 1);
    assert_eq!(
        get(&format!("node {host}"))["spec"]["taints"][0]["key"],
        "node-role.kubernetes.io/control-plane"
    );
    // An earlier token may have expired meanwhile.
    assert!(
        secrets()
            .lines()
            .all(|secret| secrets_before.contains(secret))
    );
}
