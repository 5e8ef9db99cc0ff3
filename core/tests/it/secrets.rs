//! Plants a password wherever a cluster can hold one. No plan, review, journal, event or error may
//! show the password.

use kuberefit::__runner::Settings;
use kuberefit::Severity::Risk;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::fake::Fake;
use crate::jobs::jobs;
use crate::nodes;
use crate::process::{World, rollback_settings};
use crate::site::*;

const SECRET: &str = "hunter2";
const PROXY: &str = "http://ops:hunter2@10.1.0.3:3128";

/// Appends to a JSON list, which is created if it is missing.
fn append(list: &mut Value, entry: Value) {
    let mut entries = list.as_array().cloned().unwrap_or_default();
    entries.push(entry);
    *list = entries.into();
}

/// Adds the password, at any depth, to containers, Helm values and embedded YAML files.
fn plant_in(value: &mut Value) {
    if let Value::Array(items) = value {
        for item in items {
            plant_in(item);
        }
        return;
    }
    let Value::Object(fields) = value else {
        return;
    };
    for (key, item) in fields {
        plant_in(item);
        match (key.as_str(), item) {
            ("containers", Value::Array(containers)) => {
                if let Some(container) = containers.first_mut() {
                    let variable = json!({"name": "HTTPS_PROXY", "value": PROXY});
                    append(&mut container["env"], variable);
                    append(&mut container["args"], json!(format!("--key={SECRET}")));
                }
            }
            ("values", Value::Object(values)) => {
                _ = values.insert("adminPassword".into(), SECRET.into())
            }
            (
                "values.yaml"
                | "valuesContent"
                | "ClusterConfiguration"
                | "config.conf"
                | "kubelet",
                Value::String(text),
            ) if !text.starts_with('{') => {
                *text += &format!("\nlogin: {SECRET} # or {SECRET}\n");
            }
            _ => {}
        }
    }
}

/// The cluster with the password in its objects, its nodes' files, a Secret and a log.
fn planted(mut cluster: Cluster) -> Cluster {
    for object in &mut cluster.objects {
        plant_in(object);
        let annotations = &mut object["metadata"]["annotations"];
        annotations["example.com/api-token"] = SECRET.into();
        annotations["example.com/hook"] = PROXY.into();
        annotations["kubectl.kubernetes.io/last-applied-configuration"] =
            json!({"password": SECRET}).to_string().into();
        if object["kind"] == "ConfigMap" {
            object["data"]["extra"] = PROXY.into();
        }
    }
    for (path, text) in cluster
        .files
        .iter_mut()
        .filter(|(path, _)| path.contains("/files/"))
    {
        if path.contains("/manifests/kube-") {
            let mut pod: Value = serde_yaml::from_str(text).unwrap();
            plant_in(&mut pod);
            *text = serde_yaml::to_string(&pod).unwrap();
        } else if path.ends_with("env") || path.ends_with("/environment") {
            *text += &format!("\nHTTPS_PROXY={PROXY}\n");
        } else if path.contains("/args/kube") {
            *text += &format!("\n--token={SECRET}\n");
        } else if !["/hostname", "/machine-id", "-config", ".crt", ".conflist"]
            .iter()
            .any(|end| path.ends_with(end))
        {
            *text += &format!("\n# The login is {SECRET}.\n");
        }
    }
    let data = json!({"data": {"values.yaml": SECRET}, "stringData": {"token": SECRET}});
    let log = format!(
        "E0101 00:00:00.0 1 controller.go:1] {PROXY}: Not enough IP space available in subnet-b1. token={SECRET}\n"
    );
    cluster
        .with(object("v1", "Secret", "shop/defaults", data))
        .with_file("logs/controller", log)
}

#[track_caller]
fn assert_clean(text: &str) {
    let leaks: Vec<&str> = text.lines().filter(|line| line.contains(SECRET)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn no_plan_or_review_shows_one() {
    let others = [crate::control_planes::jobs(), crate::platforms::jobs()];
    for (cluster, intent) in jobs().into_iter().chain(others.into_iter().flatten()) {
        let plan = planted(cluster).plan_for(&intent);
        assert!(plan.steps().count() > 0, "{plan}");
        assert_clean(&plan.to_json());
        assert_clean(&plan.to_string());
        assert_clean(&plan.to_markdown());
        assert_clean(&format!("{plan:?}"));
    }
}

#[test]
fn no_error_shows_one() {
    let mut errors = 0;
    for (cluster, intent) in jobs().into_iter().step_by(2) {
        let cluster = planted(cluster);
        let files = cluster
            .files
            .iter()
            .filter(|(_, text)| text.contains(SECRET));
        // End each file with an unclosed quote, so that a syntax error is next to the password.
        let mut broken: Vec<Cluster> = files
            .map(|(path, text)| {
                cluster
                    .clone()
                    .with_file(path, format!("{text}{SECRET}='a: [{SECRET}: \""))
            })
            .collect();
        for at in 0..cluster.objects.len() {
            // Add a value of the wrong type, which a parser's error would normally quote.
            for part in ["spec", "status", "data"]
                .into_iter()
                .filter(|part| cluster.objects[at].get(part).is_some())
            {
                broken.push(cluster.clone());
                broken.last_mut().unwrap().objects[at][part] = SECRET.into();
            }
        }
        for broken_cluster in broken {
            let outcome = broken_cluster
                .try_snapshot()
                .and_then(|snapshot| kuberefit::plan(&snapshot, &intent));
            errors += usize::from(outcome.is_err());
            assert_clean(
                &outcome.map_or_else(|error| format!("{error} {error:?}"), |plan| plan.to_json()),
            );
        }
    }
    assert!(errors > 50, "{errors}");
}

#[test]
fn no_journal_or_event_shows_one_in_a_run_a_conflict_or_a_rollback() {
    let cluster = planted(Cluster::stock());
    let plan = cluster.plan();
    let mut world = World::new(Fake::new(&cluster));
    let path = args("b", "kube-proxy");
    world
        .fake
        .cluster
        .set(&path, cluster.files[&path].replace(OLD, "10.9.0.0/16"));
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap_err().code(),
        "conflict"
    );
    world.fake.cluster.set(&path, &cluster.files[&path]);
    world.run(&plan, &Settings::default()).unwrap();
    world.run(&plan, &rollback_settings()).unwrap();
    assert_clean(&(String::from_utf8(world.journal).unwrap() + &world.events.join("\n")));
}

#[test]
fn an_object_that_has_one_is_copied_only_once_it_is_said_to_be_no_secret() {
    let marked = json!({"metadata": {"annotations": {"a/password": SECRET, "a/tls-secret": "name", "a/token": "true"}}});
    for (kind, name, fields) in [
        ("Service", "web", "services: 10.96.0.0/20"),
        ("Node", "b", "pods: 10.2.0.0/16"),
    ] {
        let plan = nodes::merged(KUBEADM.cluster(), kind, name, marked.clone()).plan_to(fields);
        assert_has(
            &finding_text(&plan, Risk, "secret-copied"),
            &[&format!("{name}: the annotation a/password")],
        );
        assert_eq!(
            plan.open_risks()
                .find(|risk| risk.code == "secret-copied")
                .unwrap()
                .places
                .len(),
            1
        );
    }
    let accepting = "{kind: RenameNode, node: w1, newName: db-1, accept: secret-copied}"
        .parse()
        .unwrap();
    let mut renamed = nodes::merged(nodes::stock(), "Node", "w1", marked).after(&accepting);
    assert_eq!(
        renamed.get("Node", "db-1")["metadata"]["annotations"]["a/password"],
        SECRET
    );
}

#[test]
fn a_credential_is_known_however_it_is_spelt() {
    for (key, value) in [
        ("a/client-secret", "hunter2"),
        ("a/secret-access-key", "hunter2"),
        ("a/Credentials", "hunter2"),
        ("a/apiKey", "hunter2"),
        ("a/env", "AWS_SECRET_ACCESS_KEY=hunter2"),
        ("a/config", r#"{"client_secret":"hunter2"}"#),
        ("a/header", "Authorization: Basic hunter2"),
        ("a/header", "Bearer hunter2"),
        ("a/pem", "-----BEGIN EC PRIVATE KEY-----\nhunter2"),
    ] {
        let marked = json!({"metadata": {"annotations": {key: value}}});
        let plan = nodes::merged(KUBEADM.cluster(), "Service", "web", marked)
            .plan_to("services: 10.96.0.0/20");
        assert_has(&finding_text(&plan, Risk, "secret-copied"), &[key]);
        assert_clean(&plan.to_json());
    }
}

#[test]
fn a_kubelets_flag_that_has_one_is_withheld() {
    let flags = format!(
        "KUBELET_KUBEADM_ARGS=\"--manifest-url={PROXY} --manifest-url-header=X-Key:{SECRET} --v=2\"\n"
    );
    let cluster =
        nodes::stock().with_file("nodes/w1/files/var/lib/kubelet/kubeadm-flags.env", flags);
    let plan = cluster.plan_for(&nodes::rename());
    assert_has(
        &finding_text(&plan, Risk, "secret-copied"),
        &["kubeadm-flags.env: --manifest-url", "--manifest-url-header"],
    );
    assert_has(&plan.to_string(), &["kubelet --v=2"]);
    assert_clean(&plan.to_json());
}

#[test]
fn a_token_in_an_annotation_or_a_mount_option_is_withheld_and_raised() {
    for value in [
        "https://hooks.slack.com/services/T0/B0/hunter2",
        "backup --token hunter2",
        "user=ops,pass=hunter2",
        "ghp_hunter2",
    ] {
        let mut cluster = KUBEADM.cluster();
        cluster.get("Service", "web")["metadata"]["annotations"] =
            json!({"example.org/notify": value});
        assert!(
            !cluster
                .plan_to("services: 10.96.0.0/20")
                .to_json()
                .contains(SECRET),
            "{value}"
        );
    }
    let spec = json!({"local": {"path": "/mnt/disk"}, "mountOptions": ["ro", "password=hunter2"]});
    let plan = nodes::stock()
        .with(nodes::volume(spec, crate::shop::HOST))
        .plan_for(&nodes::rename());
    assert!(!plan.to_json().contains(SECRET));
    assert_has(
        &finding_text(&plan, Risk, "secret-copied"),
        &["spec.mountOptions"],
    );
}
