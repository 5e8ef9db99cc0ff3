//! Capture, taints and the Lease, on an API server with no kubelets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use kuberefit::{Event, Plan};
use kuberefit_runner::Options;
use serde_json::{Value, json};

use crate::job::{Job, block_on, example};
use crate::lab::*;

fn job(intent: &str) -> Job {
    Job::new(
        &format!("kubeconfig: {}", kubeconfig("api").display()),
        &format!("kind: EditTaints\n{intent}"),
    )
}

fn set_taints(node: &str, taints: &Value) {
    kubectl(&format!(
        "patch node {node} -p '{}'",
        json!({"spec": {"taints": taints}})
    ));
}

fn taints(node: &str) -> Vec<String> {
    let node = get(&format!("node {node}"));
    let mut taints: Vec<String> = node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(Value::to_string)
        .collect();
    taints.sort();
    taints
}

fn clean_afterwards() -> impl Drop {
    Finally(|| {
        ["w1", "w2"]
            .into_iter()
            .for_each(|node| set_taints(node, &Value::Null));
        kubectl("-n kube-system delete lease kuberefit --ignore-not-found");
    })
}

/// Applies the plan, and calls `meanwhile` when the first step is about to act.
fn apply_with(
    job: &Job,
    plan: &Plan,
    meanwhile: impl FnOnce() + Send + 'static,
) -> (Result<(), kuberefit_runner::Error>, String) {
    let mut meanwhile = Some(meanwhile);
    let log = Arc::new(Mutex::new(String::new()));
    let shared = log.clone();
    let options = Options::new().on_event(move |event| {
        *shared.lock().unwrap() += &format!("{event}\n");
        meanwhile
            .take_if(|_| matches!(event, Event::Started { .. }))
            .into_iter()
            .for_each(|meanwhile| meanwhile());
    });
    let outcome = block_on(async {
        let cluster = kuberefit_runner::Cluster::load(job.path("targets.yaml")).await?;
        cluster
            .apply(plan, job.path("journal"), options)
            .await
            .map(drop)
    });
    (outcome, log.lock().unwrap().clone())
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn taints_are_accepted_refused_and_applied_as_by_kubectl() {
    let _clean = clean_afterwards();
    let start = json!([{"key": "k", "value": "1", "effect": "NoSchedule"}, {"key": "k", "effect": "PreferNoSchedule"}]);
    let long = "x".repeat(63);
    let cases = format!(
        "a=b:NoSchedule|a=:NoSchedule|a:NoExecute|k=2:NoSchedule|k:NoSchedule|k-|k:NoSchedule-|k=other:NoSchedule-|\
         a.io/b_c=1.0:PreferNoSchedule|a=on:NoSchedule,a=007:NoExecute|k-,k:NoSchedule-|a:NoSchedule,k:PreferNoSchedule-|\
         {long}={long}:NoSchedule|{long}x:NoSchedule|a={long}x:NoSchedule|a|a=b|k=1-|a:|k:-|a=b=c:NoSchedule|a:b:NoSchedule|\
         a:noschedule|=b:NoSchedule|A.io/b:NoSchedule|a/b/c:NoSchedule|/b:NoSchedule|a..io/b:NoSchedule|a_:NoSchedule|a=-b:NoSchedule|\
         é:NoSchedule|a:NoSchedule,a=b:NoSchedule|k:NoSchedule,k-|k=2:NoSchedule,k:NoSchedule-|k=!:NoSchedule-"
    );
    let mut accepted = 0;
    for case in cases.split('|') {
        ["w1", "w2"]
            .into_iter()
            .for_each(|node| set_taints(node, &start));
        let oracle = try_kubectl(
            &format!("taint node w2 --overwrite {}", case.replace(',', " ")),
            "",
        );
        let job = job(&format!("nodes: w1\ntaints: '{case}'"));
        // Input that kubectl refuses must be refused too. The exception is removing a taint that is
        // already gone, which only kubectl treats as an error.
        if oracle.code != Some(0) && !oracle.errors.contains("not found") {
            job.example("capture", "targets.yaml intent.yaml snapshot")
                .fails(&["intent.yaml, line 3"]);
            continue;
        }
        job.plan();
        job.apply("").ok();
        if oracle.code == Some(0) {
            assert_eq!(taints("w1"), taints("w2"), "{case}");
        }
        assert!(job.plan().1.is_empty(), "{case}");
        accepted += 1;
    }
    assert_eq!(accepted, 13);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_selector_chooses_the_nodes_that_kubectl_lists() {
    let host = "kubernetes.io/hostname";
    let selectors = format!(
        "{host}=w1|{host} == w1|{host}!=w1|{host} in (w1, cp1)|{host} notin (w1),kubernetes.io/os|absent!=x|absent notin (a,b)|\
         !node-role.kubernetes.io/control-plane|node-role.kubernetes.io/control-plane="
    );
    for selector in selectors.split('|') {
        let (_, plan) = job(&format!("selector: '{selector}'\ntaints: a:NoSchedule")).plan();
        let chosen: String = plan
            .steps()
            .map(|step| format!("node/{}\n", step.id.rsplit('@').next().unwrap()))
            .collect();
        assert_eq!(
            chosen,
            kubectl(&format!("get nodes -o name -l '{selector}'")),
            "{selector}"
        );
    }
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_change_between_the_look_and_the_patch_is_kept_or_is_a_conflict() {
    let _clean = clean_afterwards();
    let unrelated = job("nodes: w1\ntaints: ours:NoSchedule");
    let (outcome, log) = apply_with(&unrelated, &unrelated.plan().1, || {
        drop(kubectl("taint node w1 theirs:NoSchedule"))
    });
    outcome.unwrap();
    assert_has(&log, &["cannot patch nodes w1: 409"]);
    assert_eq!(taints("w1").len(), 2);
    unrelated.apply("--rollback").ok();
    assert_eq!(taints("w1"), [r#"{"effect":"NoSchedule","key":"theirs"}"#]);

    let clashing = job("nodes: w2\ntaints: same=ours:NoSchedule");
    let (outcome, _) = apply_with(&clashing, &clashing.plan().1, || {
        drop(kubectl("taint node w2 same=theirs:NoSchedule"))
    });
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), "conflict");
    assert_has(&error.to_string(), &["expects no value", "theirs"]);
    assert_has(&taints("w2").concat(), &["theirs"]);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_second_run_is_refused_while_the_first_has_the_cluster() {
    let _clean = clean_afterwards();
    let first = job("nodes: w1\ntaints: a:NoSchedule");
    let second = Arc::new(job("nodes: w2\ntaints: b:NoSchedule"));
    second.plan();
    let other = second.clone();
    let plan = first.path("plan.json");
    let journal = first.path("journal");
    let (outcome, _) = apply_with(&first, &first.plan().1, move || {
        other
            .apply("")
            .fails(&["holds the cluster's Lease", "delete lease kuberefit"]);
        let same = format!("targets.yaml {} {}", plan.display(), journal.display());
        other
            .example("apply", &same)
            .fails(&["another run is using the journal"]);
        assert_has(
            &other.example("apply", &format!("{same} --status")).ok(),
            &["Partly applied: 0 of 1"],
        );
    });
    outcome.unwrap();
    assert!(taints("w2").is_empty());
    second.apply("").ok();
    assert_eq!(taints("w1").len(), 1);
    assert_eq!(taints("w2").len(), 1);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_lease_that_has_run_out_is_taken_over() {
    let _clean = clean_afterwards();
    let job = job("nodes: w1\ntaints: a:NoSchedule");
    job.plan();
    let lease = |seconds_ago: i64| {
        let renewed = format!(
            "{:.6}",
            jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds_ago)
        );
        let spec = json!({"holderIdentity": "killed/1", "leaseDurationSeconds": 900, "renewTime": renewed});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "kuberefit"}, "spec": spec});
        try_kubectl("-n kube-system apply -f -", &lease.to_string()).ok();
    };
    lease(800);
    job.apply("")
        .fails(&["journal ID is killed, and it renewed"]);
    lease(901);
    job.apply("").ok();
    assert!(!kubectl("-n kube-system get leases -o name").contains("kuberefit"));
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_forbidden_list_is_unknown_and_missing_rights_stop_a_run_before_it_changes_anything() {
    kubectl("create clusterrole looker --verb get,list --resource nodes,namespaces");
    kubectl("create clusterrole leaser --verb '*' --resource leases");
    let roles = ["looker", "leaser"];
    roles.iter().for_each(|role| {
        drop(kubectl(&format!(
            "create clusterrolebinding {role} --clusterrole {role} --serviceaccount default:default"
        )))
    });
    let _remove = Finally(|| {
        drop(kubectl(
            "delete clusterrole,clusterrolebinding looker leaser",
        ))
    });
    let mut config: Value =
        serde_json::from_str(&fs::read_to_string(kubeconfig("api")).unwrap()).unwrap();
    let user =
        json!({"name": "limited", "user": {"token": kubectl("create token default").trim()}});
    config["users"].as_array_mut().unwrap().push(user);
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "limited", "context": {"cluster": "lab", "user": "limited"}}));
    let job = job("nodes: w1\ntaints: a:NoExecute\naccept: not-checked");
    job.write("config", &config.to_string());
    job.write("targets.yaml", "kubeconfig: config\ncontext: limited");

    assert_has(
        &job.example("capture", "targets.yaml intent.yaml snapshot")
            .errors,
        &["could not read pods", "403"],
    );
    assert_has(
        &job.example("plan", "snapshot intent.yaml").ok(),
        &["not-checked", "kubectl get pods"],
    );
    job.write(
        "plan.json",
        &job.example("plan", "snapshot intent.yaml --json").ok(),
    );
    job.apply("")
        .fails(&["permissions that you lack: patch nodes w1"]);
    assert!(taints("w1").is_empty());
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn credentials_that_are_rejected_are_not_taken_for_a_server_that_is_down() {
    let _clean = clean_afterwards();
    let job = job("nodes: w1\ntaints: a:NoSchedule");
    job.plan();
    job.apply("").ok();
    job.write("expired", "current-context: old\ncontexts: [{name: old, context: {cluster: lab, user: old}}]\nusers: [{name: old, user: {token: old}}]");
    job.write("targets.yaml", "{}");
    // As for kubectl, the list is merged and a missing file is ignored.
    let list = format!("missing:expired:{}", kubeconfig("api").display());
    let mut rollback = job.command(
        example("apply"),
        "targets.yaml plan.json journal --rollback",
    );
    run(rollback.env("KUBECONFIG", list), "").fails(&["rejects these credentials"]);
    assert_has(&job.apply("--status").ok(), &["Applied"]);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_capture_has_every_page_and_keeps_only_what_it_does_not_collect() {
    let maps: Vec<Value> = (0..1100)
        .map(|index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("page-{index}")}}))
        .collect();
    try_kubectl(
        "create --validate=false -f -",
        &json!({"apiVersion": "v1", "kind": "List", "items": maps}).to_string(),
    )
    .ok();
    let job = job("");
    job.write("intent.yaml", "kind: ChangeCidr\npods: 10.2.0.0/16");
    fs::create_dir_all(job.path("snapshot/logs")).unwrap();
    job.write("snapshot/logs/controller", "kept");
    job.capture();
    kubectl("delete --raw /api/v1/namespaces/default/configmaps");
    assert_eq!(
        job.read("snapshot/cluster/configmaps.json")
            .matches(r#""name":"page-"#)
            .count(),
        1100
    );
    assert_has(
        &job.read("snapshot/snapshot.yaml"),
        &["serverVersion: v1.34", "- configmaps"],
    );
    assert_eq!(
        fs::metadata(job.path("snapshot"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );

    job.write("intent.yaml", "kind: EditTaints\nnodes: w1\ntaints: a-");
    job.capture();
    assert_eq!(job.read("snapshot/logs/controller"), "kept");
    assert!(!job.path("snapshot/cluster/configmaps.json").exists());
    assert_eq!(fs::read_dir(job.path("snapshot")).unwrap().count(), 3);

    fs::remove_file(job.path("snapshot/snapshot.yaml")).unwrap();
    job.example("capture", "targets.yaml intent.yaml snapshot")
        .fails(&["not an earlier capture"]);
    assert!(job.path("snapshot/cluster/nodes.json").exists());
}

#[cfg(feature = "kube-5")]
#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_callers_own_client_captures() {
    let intent = kuberefit::EditTaints::on(["w1"], ["a:NoSchedule"]).into();
    let snapshot = block_on(async {
        let file = kube::config::Kubeconfig::read_from(kubeconfig("api")).unwrap();
        let cluster = kuberefit_runner::Cluster::with_client(
            file.try_into().unwrap(),
            kuberefit::Targets::default(),
        )
        .await
        .unwrap();
        cluster.capture(&intent).await
    });
    assert_eq!(
        kuberefit::plan(&snapshot.unwrap(), &intent)
            .unwrap()
            .steps()
            .count(),
        1
    );
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_credential_plugin_is_run_again_once_its_token_is_rejected() {
    kubectl("create serviceaccount renewed");
    let _remove = Finally(|| drop(kubectl("delete serviceaccount renewed")));
    let job = Job::new("kubeconfig: config", "");
    let issue = |token: &str| {
        job.write(
            "credential",
            &json!({"status": {"token": token.trim()}}).to_string(),
        )
    };
    let mut config: Value = kubectl("config view --raw --flatten --minify -o json")
        .parse()
        .unwrap();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "cat", "args": [job.path("credential")]});
    config["users"][0]["user"] = json!({"exec": plugin});
    job.write("config", &config.to_string());

    issue("expired");
    let intent = "{kind: EditTaints, nodes: w1, taints: 'a:NoSchedule'}"
        .parse()
        .unwrap();
    crate::job::block_on(async {
        let cluster = kuberefit_runner::Cluster::load(job.path("targets.yaml"))
            .await
            .unwrap();
        assert_eq!(
            cluster.capture(&intent).await.unwrap_err().code(),
            "forbidden"
        );
        issue(&kubectl("create token renewed"));
        cluster.capture(&intent).await.unwrap();
    });
}
