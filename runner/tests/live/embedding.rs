//! What an operator that runs in a pod uses, on an API server with no kubelets.

use std::io;
use std::sync::{Arc, Mutex};

use kuberefit::{Event, Intent, Stage, Targets};
use kuberefit_runner::{
    BoxFuture, Cluster, ErrorKind, Options, ScriptOutput, ScriptRequest, Stop, Transport, status,
};
use serde_json::json;

use crate::job::block_on;
use crate::lab::*;

async fn connect(kubeconfig: impl Into<String>) -> Cluster {
    Cluster::new(Targets::default().kubeconfig(kubeconfig))
        .await
        .unwrap()
}

fn admin_kubeconfig() -> String {
    kubeconfig("api").display().to_string()
}

/// So many taints with long keys that the journal needs more than one ConfigMap.
fn many_taints() -> Intent {
    let prefix = [
        "a".repeat(60),
        "b".repeat(60),
        "c".repeat(60),
        "d".repeat(60),
    ]
    .join(".");
    let taints = (0..70).map(|number| format!("{prefix}/k{number}:PreferNoSchedule"));
    kuberefit::EditTaints::on(["w1", "w2"], taints).into()
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_journal_in_the_cluster_lets_another_process_resume_and_roll_back() {
    let _clean = Finally(|| drop(kubectl("-n default delete configmap -l kuberefit/journal")));
    block_on(async {
        let first = connect(admin_kubeconfig()).await;
        let intent = many_taints();
        let plan = kuberefit_runner::plan(&first.capture(&intent).await.unwrap(), &intent)
            .await
            .unwrap();
        let stop = Stop::new();
        let options = Options::new().stop_with(&stop).on_event(move |event| {
            if matches!(event, Event::Started { done: 3, .. }) {
                let lease = get("lease kuberefit -n kube-system");
                assert_has(
                    &lease["metadata"]["annotations"].to_string(),
                    &["Edit the taints of w1 and w2", "@"],
                );
                stop.request();
            }
        });
        let stopped = first
            .apply(&plan, first.journal_in_cluster("default", "move"), options)
            .await;
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Stopped);

        let second = connect(admin_kubeconfig()).await;
        let journal = || second.journal_in_cluster("default", "move");
        let halfway = status(&plan, journal()).await.unwrap();
        assert_eq!(
            (halfway.stage, halfway.can_roll_back),
            (Stage::Applying, true)
        );
        second
            .apply(&plan, journal(), Options::new())
            .await
            .unwrap();
        assert_eq!(
            get("node w2")["spec"]["taints"].as_array().unwrap().len(),
            70
        );
        second
            .rollback(&plan, journal(), Options::new())
            .await
            .unwrap();
        assert!(get("node w2")["spec"]["taints"].is_null());
        assert!(get("configmap move-1 -n default")["binaryData"]["journal"].is_string());
        assert_eq!(
            status(&plan, journal()).await.unwrap().stage,
            Stage::RolledBack
        );
    });
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_role_with_a_plans_rules_is_enough_to_apply_it_and_roll_it_back() {
    let _clean = Finally(|| {
        drop(kubectl(
            "delete clusterrole,clusterrolebinding planned --ignore-not-found",
        ))
    });
    let folder = tempfile::tempdir().unwrap();
    block_on(async {
        let intent: Intent = "{kind: EditTaints, nodes: w1, taints: a:NoSchedule}"
            .parse()
            .unwrap();
        let snapshot = connect(admin_kubeconfig())
            .await
            .capture(&intent)
            .await
            .unwrap();
        let plan = kuberefit::plan(&snapshot, &intent).unwrap();
        let rules = plan.rbac_rules(&snapshot).unwrap();
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "planned"}, "rules": rules});
        try_kubectl("create -f -", &role.to_string()).ok();

        let mut config: serde_json::Value = kubectl("config view --raw --flatten -o json")
            .parse()
            .unwrap();
        config["users"][0]["user"]["as"] = "planned".into();
        let path = folder.path().join("config");
        std::fs::write(&path, config.to_string()).unwrap();
        let limited = connect(path.display().to_string()).await;
        assert_eq!(
            limited
                .check(&plan, Options::new())
                .await
                .unwrap_err()
                .code(),
            "forbidden"
        );

        kubectl("create clusterrolebinding planned --clusterrole planned --user planned");
        eventually("the role is in force", || {
            try_kubectl("auth can-i list nodes --as planned", "")
                .out
                .contains("yes")
        });
        let journal = folder.path().join("journal");
        limited
            .apply(&plan, &journal, Options::new())
            .await
            .unwrap();
        let rolled_back = limited
            .rollback(&plan, &journal, Options::new())
            .await
            .unwrap();
        assert_eq!(rolled_back.stage, Stage::RolledBack);
    });
}

/// Runs each script on this machine. A capture only reads.
struct Recording(Arc<Mutex<Vec<String>>>);

impl Transport for Recording {
    fn run<'a>(&'a self, request: ScriptRequest<'a>) -> BoxFuture<'a, io::Result<ScriptOutput>> {
        self.0.lock().unwrap().push(request.node.to_owned());
        let ran = run(std::process::Command::new("sh").arg("-s"), request.script);
        Box::pin(async move { Ok(ScriptOutput::new(ran.out.into(), ran.errors.into())) })
    }
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_transport_of_ones_own_carries_the_scripts_and_its_host_is_still_verified() {
    let nodes = Arc::new(Mutex::new(Vec::new()));
    let outcome = block_on(async {
        let cluster = connect(admin_kubeconfig())
            .await
            .with_transport(Recording(Arc::clone(&nodes)));
        cluster.capture_for_inspection().await
    });
    // The script has run, and this machine has turned out to be none of the Nodes.
    assert_has("wrong-host not-root", &[outcome.unwrap_err().code()]);
    assert!(nodes.lock().unwrap().contains(&"w1".to_owned()));
}
