//! The pod range move, on hosts that are laid out as MicroK8s.

use kuberefit::{Plan, Snapshot};

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::state::{assert_same, is_allocated};

pub(crate) const PASSWORD: &str = "proxy-password";

/// A move that is planned, on a cluster that has settled.
pub(crate) struct Move {
    pub job: Job,
    pub start: Snapshot,
    pub plan: Plan,
}

pub(crate) fn targets(ssh_config: &str) -> String {
    format!(
        "probeImage: localhost/lab/busybox:1\nnodes:\n  '*': {{ssh: 'ubuntu@{{address}}', sudo: true, sshConfig: '{ssh_config}'}}\n"
    )
}

fn deploy_web() {
    if try_kubectl("get deployment web", "").code == Some(0) {
        return;
    }
    // These tests send no traffic to web during a move, so its pods can stop quickly.
    let web = std::fs::read_to_string(format!("{FOLDER}/web.yaml")).unwrap();
    let quick = web
        .replace("GracePeriodSeconds: 5", "GracePeriodSeconds: 1")
        .replace("{preStop: {sleep: {seconds: 3}}}", "{}");
    try_kubectl("create -f -", &quick).ok();
}

impl Move {
    pub(crate) fn new() -> Self {
        deploy_web();
        let job = Job::new(
            &targets("ssh_config"),
            "kind: ChangeCidr\npods: 10.2.0.0/16\naccept: untried-path\n",
        );
        let shared = format!(
            "ControlMaster auto\nControlPersist 20\nControlPath {}-%h\n",
            ssh_config()
        );
        job.write(
            "ssh_config",
            &(shared + &std::fs::read_to_string(ssh_config()).unwrap()),
        );
        kubectl("rollout status deployment/web --timeout 120s");
        let mut planned = job.plan();
        eventually("the plan has no risk", || {
            let is_calm = planned.1.open_risks().count() == 0;
            if !is_calm {
                planned = job.plan();
            }
            is_calm
        });
        assert!(planned.1.phases().len() == 9, "{}", planned.1);
        Self {
            job,
            start: planned.0,
            plan: planned.1,
        }
    }

    /// Asserts that the cluster matches the simulation, that a new plan is empty, and that the pods
    /// work in the new range.
    #[track_caller]
    pub(crate) fn assert_applied(&self) {
        let end = self.job.capture();
        assert_same(&end, &self.plan.simulate(&self.start).unwrap());
        assert!(!is_allocated(&end, "10.1."));
        assert!(
            kuberefit::plan(&end, self.plan.intent())
                .unwrap()
                .is_empty()
        );
        assert_works("10.2.");
    }

    #[track_caller]
    pub(crate) fn assert_untouched(&self) {
        assert_same(&self.job.capture(), &self.start);
    }

    #[track_caller]
    pub(crate) fn roll_back(&self) {
        assert_has(&self.job.apply("--rollback").ok(), &["Rolled back"]);
        let end = self.job.capture();
        assert_same(&end, &self.start);
        assert!(!is_allocated(&end, "10.2."));
        assert_works("10.1.");
    }
}

/// Each web pod is in the range and reaches DNS, its Service and the outside. The run has left
/// nothing behind.
#[track_caller]
fn assert_works(range: &str) {
    // A pod that an earlier test has stopped stays in the list until it is garbage collected.
    let web_pods =
        || get("pods -l app=web --field-selector status.phase!=Failed,status.phase!=Succeeded");
    eventually("only the two current web pods are left", || {
        web_pods()["items"].as_array().unwrap().len() == 2
    });
    let pods = web_pods();
    for pod in pods["items"].as_array().unwrap() {
        assert!(
            pod["status"]["podIP"].as_str().unwrap().starts_with(range),
            "{pod}"
        );
        let calls = "sh -ec 'timeout 3 wget -qO- web.default.svc.cluster.local; timeout 3 wget -qO- 172.30.0.1:8080'";
        // The API server may have just restarted, and `exec` needs the kubelet as well.
        eventually("a pod reaches its Service and the outside", || {
            let answers =
                try_kubectl(&format!("exec {} -- {calls}", pod["metadata"]["name"]), "").out;
            answers.starts_with("web-") && answers.ends_with("outside\n")
        });
    }
    assert!(!kubectl("-n kube-system get pods,leases -o name").contains("kuberefit"));
}

fn ownership() -> [String; 2] {
    HOSTS.map(|host| {
        on(
            host,
            "find /var/snap /run/kuberefit* -printf '%p %y %m %U:%G\\n' 2>/dev/null | sort",
        )
    })
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn the_move_ends_as_simulated_and_its_rollback_keeps_what_others_changed() {
    let moved = Move::new();
    let job = &moved.job;
    let owners = ownership();
    for host in HOSTS {
        assert_eq!(
            on(host, "iptables-legacy -S FORWARD; iptables-nft -S FORWARD")
                .matches("-P FORWARD DROP")
                .count(),
            2
        );
    }
    assert_has(&job.apply("--check-only").ok(), &["can be applied"]);
    assert!(!job.path("journal").exists());

    assert_has(
        &job.apply("--until 4").ok(),
        &["Partly applied: 19 of 61", "Next: note-ready-pods@w1"],
    );
    assert_has(&job.apply("--status").ok(), &["Partly applied: 19 of 61"]);
    let finished = job.apply("");
    let repeats_an_edit = finished.errors.contains("[edit-");
    assert!(!repeats_an_edit, "{}", finished.errors);
    assert_has(&finished.errors, &["[restart-kubelite@cp1]"]);
    assert!(
        ![
            &finished.errors,
            &job.read("journal"),
            &job.read("plan.json")
        ]
        .iter()
        .any(|text| text.contains(PASSWORD))
    );
    assert_has(&finished.ok(), &["Applied: 61 of 61"]);
    moved.assert_applied();
    assert_eq!(ownership(), owners);

    let flag = "--v=1";
    let rule = "FORWARD -s 192.0.2.0/24 -j ACCEPT";
    on(
        "w1",
        &format!("sed -i '1i {flag}' {ARGS}/kube-proxy; iptables-nft -A {rule}"),
    );
    kubectl("-n kube-system label daemonset calico-node team=network");
    assert_has(&job.apply("--rollback").ok(), &["Rolled back: 61 of 61"]);
    // Each of these fails unless the other person's change is still there.
    on(
        "w1",
        &format!(
            "grep -qx -- {flag} {ARGS}/kube-proxy; sed -i 1d {ARGS}/kube-proxy; iptables-nft -D {rule}"
        ),
    );
    assert_eq!(
        get("-n kube-system daemonset calico-node")["metadata"]["labels"]["team"],
        "network"
    );
    kubectl("-n kube-system label daemonset calico-node team-");
    moved.roll_back();
    assert_eq!(ownership(), owners);
    job.apply("")
        .fails(&["a rollback of this journal's plan has begun", "new journal"]);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_killed_run_resumes_to_the_same_end_and_so_does_its_rollback() {
    serve_as_victim();
    let moved = Move::new();
    moved.job.kill(false, Point::After, "restart-kubelite@cp1");
    let started = || {
        on(
            "cp1",
            "systemctl show --property ExecMainStartTimestampMonotonic snap.microk8s.daemon-kubelite.service",
        )
    };
    let first = started();
    moved.job.kill(false, Point::Before, "recreate-pods");
    assert_eq!(
        started(),
        first,
        "the restart had happened, and was not to be repeated"
    );
    moved.job.apply("").ok();
    moved.assert_applied();
    moved
        .job
        .kill(true, Point::After, "restore-pool-default-ipv4-ippool");
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_daemon_set_that_does_not_roll_by_itself_has_its_pods_replaced() {
    let strategy = |name: &str| {
        let patch = format!(r#"{{"spec": {{"updateStrategy": {{"type": "{name}"}}}}}}"#);
        kubectl(&format!(
            "-n kube-system patch daemonset calico-node -p '{patch}'"
        ));
    };
    strategy("OnDelete");
    let _restore = Finally(|| strategy("RollingUpdate"));
    let moved = Move::new();
    assert_has(
        &moved.job.apply("--until 6").errors,
        &["Restart the pods of DaemonSet kube-system/calico-node"],
    );
    assert_eq!(
        kubectl("get nodes -o yaml")
            .matches("TunnelAddr: 10.2.")
            .count(),
        2
    );
    moved.roll_back();
}
