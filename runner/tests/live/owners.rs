//! Pins on an API server with real controllers and admission, and stand-ins for kubelets and
//! owners.

use std::sync::atomic::{AtomicBool, Ordering};

use kuberefit::Plan;
use serde_json::{Value, json};

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::server::{Server, meanwhile};
use crate::state::assert_same;

const ROLE: &str = "node-role.kubernetes.io/control-plane";
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const DNS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";

fn workload(kind: &str, name: &str, mut spec: Value) -> Value {
    let labels = json!({"app": name});
    spec["selector"] = json!({"matchLabels": labels});
    spec["template"]["metadata"] = json!({"labels": labels});
    spec["template"]["spec"]["containers"] = json!([{"name": "main", "image": "any"}]);
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The nodes of a workload's pods. A pod with none gives "-".
fn nodes_of(server: &Server, name: &str) -> String {
    let pods = server.items(&format!("/api/v1/pods?labelSelector=app%3D{name}"));
    let mut nodes: Vec<&str> = pods
        .iter()
        .map(|pod| pod["spec"]["nodeName"].as_str().unwrap_or("-"))
        .collect();
    nodes.sort_unstable();
    nodes.join(" ")
}

/// Creates the workload and waits for its rollout. Dropping the result deletes the workload.
fn deploy<'s>(server: &'s Server, namespace: &str, workload: &Value) -> impl Drop + use<'s> {
    let kind = workload["kind"].as_str().unwrap().to_lowercase();
    let name = workload["metadata"]["name"].as_str().unwrap().to_owned();
    let collection = format!("/apis/apps/v1/namespaces/{namespace}/{kind}s");
    server.call("POST", &collection, workload);
    kubectl(&format!(
        "-n {namespace} rollout status {kind}/{name} --timeout 60s"
    ));
    Finally(move || {
        server.call("DELETE", &format!("{collection}/{name}"), &Value::Null);
        eventually("its pods are gone", || nodes_of(server, &name).is_empty());
    })
}

fn risks(plan: &Plan) -> Vec<&str> {
    plan.open_risks().map(|risk| risk.code.as_str()).collect()
}

fn job(server: &Server, intent: &str) -> Job {
    Job::new(
        &format!("kubeconfig: {}", server.kubeconfig.display()),
        intent,
    )
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn rollouts_end_as_forecast() {
    let server = Server::at(kubeconfig("api"));
    let apart = json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}]}});
    let careful = json!({"rollingUpdate": {"maxUnavailable": 0}});
    let spread = json!([{"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let cases = [
        (
            "Deployment",
            json!({"replicas": 2, "template": {"spec": {"topologySpreadConstraints": spread, "tolerations": [{"operator": "Exists"}]}}}),
            "=w1",
            "",
            "w1 w1",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "strategy": {"type": "Recreate"}, "template": {"spec": {"affinity": apart}}}),
            "=w1",
            "replicas-pending rollout-outage",
            "- w1",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "strategy": careful, "template": {"spec": {"affinity": apart}}}),
            "!=cp1",
            "rollout-stuck",
            "- w1 w2",
        ),
        ("StatefulSet", json!({"replicas": 2}), "=cp1", "", "cp1 cp1"),
        (
            "DaemonSet",
            json!({}),
            "!=w1",
            "daemons-removed rollout-outage",
            "w2",
        ),
    ];
    meanwhile(
        || server.play_kubelet(),
        || {
            for (kind, spec, hosts, expected, nodes) in cases {
                let _remove = deploy(&server, "default", &workload(kind, "web", spec));
                let intent = format!(
                    "kind: PinWorkload\nworkload: default/{kind}/web\nselector: {HOST}{hosts}\n"
                );
                let job = job(&server, &intent);
                let plan = job.plan().1;
                assert_eq!(risks(&plan).join(" "), expected, "{plan}");
                job.write(
                    "intent.yaml",
                    &format!("{intent}accept: [{}]", expected.replace(' ', ",")),
                );
                job.plan();
                job.apply("").ok();
                eventually(&format!("the pods of {plan} are on {nodes}"), || {
                    nodes_of(&server, "web") == nodes
                });
                // A stuck rollout must stay stuck.
                std::thread::sleep(std::time::Duration::from_secs(1));
                assert_eq!(nodes_of(&server, "web"), nodes);
            }
        },
    );
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_policy_narrows_whatever_a_pod_comes_with_and_leaves_other_pods_alone() {
    let server = Server::at(kubeconfig("api"));
    meanwhile(
        || server.play_kubelet(),
        || {
            let _remove = deploy(
                &server,
                "default",
                &workload("StatefulSet", "db", json!({"replicas": 2})),
            );
            let intent = |labels: &str| {
                format!("kind: PinWorkload\nworkload: default/sts/db\nselector: '{labels}'\n")
            };
            let first = job(
                &server,
                &(intent(&format!("{ROLE}=,{HOST} notin (w1,w2)")) + "enforce: true"),
            );
            first.plan();
            first.apply("").ok();
            assert!(job(&server, &first.read("intent.yaml")).plan().1.is_empty());

            let admit = |owner: &str, mut spec: Value| {
                spec["containers"] = json!([{"name": "main", "image": "any"}]);
                let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": "any"});
                let pod = json!({"metadata": {"name": "any", "labels": {"app": "db"}, "ownerReferences": [owner]}, "spec": spec});
                server.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", &pod)["spec"]
                    .take()
            };
            let ours = json!({"key": HOST, "operator": "NotIn", "values": ["w1", "w2"]});
            let pod_expression = json!({"key": "a", "operator": "Exists"});
            let named = json!([{"key": "metadata.name", "operator": "In", "values": ["cp1"]}]);
            let terms = json!([{"matchExpressions": [pod_expression]}, {"matchFields": named}, {}, {"matchExpressions": [ours]}]);
            let spec = admit(
                "db",
                json!({"nodeSelector": {"a": "b", HOST: "w1"}, "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
            );
            assert_eq!(spec["nodeSelector"], json!({"a": "b", ROLE: ""}));
            assert_eq!(
                spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"],
                json!([{"matchExpressions": [pod_expression, ours]}, {"matchExpressions": [ours], "matchFields": named}, {}, {"matchExpressions": [ours]}])
            );
            for affinity in [json!({"podAffinity": {}}), json!({"nodeAffinity": {}})] {
                let spec = admit("db", json!({"affinity": affinity}));
                assert_eq!(
                    spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"],
                    json!([{"matchExpressions": [ours]}])
                );
            }
            let again = admit("db", spec.clone());
            assert_eq!(again["tolerations"], spec["tolerations"]);
            assert_eq!(again["affinity"], spec["affinity"]);
            assert_eq!(
                admit("db", json!({"nodeSelector": {HOST: "cp1"}}))["nodeSelector"][HOST],
                "cp1"
            );
            assert!(admit("other", json!({}))["nodeSelector"].is_null());

            // A later pin updates the existing policy, even without `enforce`.
            let second = job(&server, &intent("kubernetes.io/os=linux"));
            second.plan();
            second.apply("").ok();
            assert_eq!(
                admit("db", json!({}))["nodeSelector"],
                json!({"kubernetes.io/os": "linux"})
            );
            second.apply("--rollback").ok();
            first.apply("--rollback").ok();
            assert!(
                admit("db", json!({}))["nodeSelector"].is_null()
                    && !nodes_of(&server, "db").contains("cp1")
            );
        },
    );
}

/// Simulates one round of the add-on operator, modelled on its source code. Returns whether it
/// reinstalled CoreDNS over an edit.
fn play_operator(
    cluster: &Server,
    (management, remote): (&Server, &str),
    local: &str,
    stock: &Value,
) -> bool {
    let wanted = management.get(remote);
    let addon = cluster.get(local);
    let is_watched = addon["spec"]["watch"] == true;
    if (wanted["spec"]["watch"] == true) != is_watched {
        // The operator's Go type omits `false`.
        cluster.call(
            "PATCH",
            local,
            &json!({"spec": {"watch": (!is_watched).then_some(true)}}),
        );
        // Pause, so that an edit that does not wait for the operator gets wiped.
        std::thread::sleep(std::time::Duration::from_secs(2));
        return false;
    }
    let is_edited = cluster.get(DNS)["spec"]["template"]["spec"]["nodeSelector"].is_object();
    let reinstalls = addon["status"]["observedGeneration"] != addon["metadata"]["generation"]
        || (is_watched && is_edited);
    if reinstalls {
        cluster.call("PUT", DNS, stock);
        cluster.call(
            "PATCH",
            &format!("{local}/status"),
            &json!({"status": {"observedGeneration": addon["metadata"]["generation"]}}),
        );
    }
    reinstalls && is_edited
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn platform9_is_told_to_stop_watching_on_its_management_plane() {
    serve_as_victim();
    let cluster = Server::at(kubeconfig("api"));
    let management = Server::second();
    cluster.call(
        "POST",
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "pf9-addons"}}),
    );
    let _forget = Finally(|| {
        drop(kubectl(
            "delete --wait=false crd/addons.agent.pf9.io namespace/pf9-addons",
        ))
    });
    let sides = [
        (&cluster, "agent.pf9.io/v1", "Addon", "pf9-addons"),
        (
            &management,
            "sunpike.platform9.com/v1alpha2",
            "ClusterAddon",
            "default",
        ),
    ];
    let [local, remote] = sides.map(|(server, api_version, kind, namespace)| {
        let addon = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "c1-coredns"}, "spec": {"type": "coredns", "watch": true}});
        let collection = server.define(api_version, kind, namespace);
        server.call("POST", &collection, &addon);
        collection + "/c1-coredns"
    });
    let stock = workload("Deployment", "coredns", json!({"replicas": 2}));
    let wiped = AtomicBool::new(false);
    let operator = || {
        _ = wiped.fetch_or(
            play_operator(&cluster, (&management, &remote), &local, &stock),
            Ordering::Relaxed,
        )
    };
    meanwhile(
        || cluster.play_kubelet(),
        || {
            let _remove = deploy(&cluster, "kube-system", &stock);
            meanwhile(operator, || {
                eventually("the add-on is installed", || {
                    cluster.get(&local)["status"].is_object()
                });
                let job = job(
                    &cluster,
                    "kind: PinWorkload\nworkload: kube-system/deployment/coredns\nrole: control-plane",
                );
                assert_has(
                    &job.example("capture", "targets.yaml intent.yaml snapshot")
                        .errors,
                    &["clusteraddons", "add `management`"],
                );
                assert_has(
                    &job.example("plan", "snapshot intent.yaml").out,
                    &["Risk: owner-reverts"],
                );

                let alone = job.read("targets.yaml");
                let both = format!(
                    "{alone}\nmanagement: {{kubeconfig: {}}}",
                    management.kubeconfig.display()
                );
                job.write("targets.yaml", &both);
                let (start, plan) = job.plan();
                job.write("targets.yaml", &alone);
                job.apply("").fails(&["add `management`"]);
                job.write("targets.yaml", &both);
                job.kill(false, Point::After, "stop-watching");
                job.kill(false, Point::Before, "edit-workload");
                assert_has(&job.apply("").ok(), &["Applied: 4 of 4"]);
                eventually("the old pods are gone", || {
                    nodes_of(&cluster, "coredns") == "cp1 cp1"
                });
                assert_eq!(management.get(&remote)["spec"]["watch"], false);
                assert_same(&job.capture(), &plan.simulate(&start).unwrap());
                job.apply("--rollback").ok();
                eventually("it watches again", || {
                    cluster.get(&local)["status"]["observedGeneration"] == 3
                });
                assert_same(&job.capture(), &start);
                assert!(!wiped.load(Ordering::Relaxed));

                kubectl(
                    "-n kube-system patch deployment coredns -p '{\"spec\": {\"template\": {\"spec\": {\"nodeSelector\": {\"a\": \"b\"}}}}}'",
                );
                eventually("an edit by hand is wiped", || wiped.load(Ordering::Relaxed));
            });
        },
    );
}
