//! What a cluster does before any API server has answered.

use std::fs;
use std::net::TcpListener;

use kuberefit::{EditTaints, Intent, Plan, Stage};
use kuberefit_runner::{Cluster, Error, Options};
use tempfile::TempDir;

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/samples/microk8s-pods/snapshot"
);

/// A kubeconfig for a loopback port on which nothing listens any more.
fn kubeconfig(user: &str) -> String {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{port}'}}}}]\nusers: [{{name: u, user: {user}}}]\n"
    )
}

async fn load(folder: &TempDir, targets: &str, kubeconfig: &str) -> Result<Cluster, Error> {
    fs::write(folder.path().join("config"), kubeconfig).unwrap();
    fs::write(folder.path().join("targets.yaml"), targets).unwrap();
    Cluster::load(folder.path().join("targets.yaml")).await
}

fn intent() -> Intent {
    EditTaints::on(["birch"], ["a:NoSchedule"]).into()
}

async fn plan() -> Plan {
    kuberefit::plan(&kuberefit_runner::load(SAMPLE).await.unwrap(), &intent()).unwrap()
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_be_used_is_named_and_its_secrets_are_not() {
    let plugin = "{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, \
                  args: [-c, 'echo hunter2; exit 1'], env: [{name: KEY, value: hunter2}]}}";
    for (targets, config, words) in [
        (
            "kubeconfig: absent",
            kubeconfig("{}"),
            "absent\" cannot be used",
        ),
        (
            "kubeconfig: config\ncontext: other",
            kubeconfig("{}"),
            "other",
        ),
        (
            "kubeconfig: config",
            kubeconfig("{token: hunter2, [}"),
            "config\" is not a valid kubeconfig",
        ),
        (
            "kubeconfig: config",
            kubeconfig("hunter2"),
            "config\" is not a valid kubeconfig",
        ),
        (
            "kubeconfig: config",
            kubeconfig(plugin),
            "getting its credentials failed",
        ),
    ] {
        let error = load(&TempDir::new().unwrap(), targets, &config)
            .await
            .unwrap_err();
        assert_eq!(error.code(), "kubeconfig-invalid");
        assert!(
            error.to_string().contains(words) && !format!("{error:?}").contains("hunter2"),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_credential_plugin_that_fails_later_is_not_quoted_either() {
    let folder = TempDir::new().unwrap();
    let expired =
        r#"{"status": {"token": "first", "expirationTimestamp": "2020-01-01T00:00:00Z"}}"#;
    let script = folder.path().join("plugin");
    fs::write(&script, format!("echo '{expired}'")).unwrap();
    let plugin = format!(
        "{{exec: {{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [{script:?}]}}}}"
    );
    let cluster = load(&folder, "kubeconfig: config", &kubeconfig(&plugin))
        .await
        .unwrap();
    fs::write(script, "echo hunter2; exit 1").unwrap();
    let error = cluster.capture(&intent()).await.unwrap_err();
    assert!(
        error.code() == "kubeconfig-invalid" && !format!("{error:?}").contains("hunter2"),
        "{error:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_api_server_nothing_begins_and_the_journal_says_why() {
    let folder = TempDir::new().unwrap();
    let cluster = load(
        &folder,
        "kubeconfig: config",
        &kubeconfig("{token: hunter2}"),
    )
    .await
    .unwrap();
    assert!(!format!("{cluster:?}").contains("hunter2"));
    let plan = plan().await;
    let journal = folder.path().join("journal");
    let snapshot = folder.path().join("snapshot");
    // Spawning shows that each call can run on any thread.
    let calls = tokio::spawn(async move {
        assert_eq!(
            cluster
                .rollback(&plan, &journal, Options::new())
                .await
                .unwrap_err()
                .code(),
            "io"
        );
        assert_eq!(
            cluster
                .capture_into(&intent(), &snapshot)
                .await
                .unwrap_err()
                .code(),
            "unreachable"
        );
        assert_eq!(
            cluster
                .check(&plan, Options::new())
                .await
                .unwrap_err()
                .code(),
            "unreachable"
        );
        assert!(!journal.exists() && !snapshot.exists());
        assert_eq!(
            cluster
                .apply(&plan, &journal, Options::new())
                .await
                .unwrap_err()
                .code(),
            "unreachable"
        );
        kuberefit_runner::status(&plan, &journal).await.unwrap()
    });
    let status = calls.await.unwrap();
    assert_eq!(status.stage, Stage::NotStarted);
    assert!(status.failure.unwrap().starts_with("the API server"));
}

#[tokio::test]
async fn a_file_that_is_no_journal_is_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    let cluster = load(&folder, "kubeconfig: config", &kubeconfig("{}"))
        .await
        .unwrap();
    let plan = plan().await;
    let path = folder.path().join("plan.json");
    fs::write(&path, plan.to_json()).unwrap();
    let error = cluster
        .apply(&plan, &path, Options::new())
        .await
        .unwrap_err();
    assert!(
        error.code() == "journal-invalid" && error.to_string().contains("plan.json, line 1"),
        "{error}"
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), plan.to_json());

    fs::write(&path, "").unwrap();
    assert_eq!(
        cluster
            .rollback(&plan, &path, Options::new())
            .await
            .unwrap_err()
            .code(),
        "journal-mismatch"
    );
}
