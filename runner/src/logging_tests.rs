//! Checks that the log says what was done, and holds no secret.

use std::fs;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kuberefit::__runner::Read;
use kuberefit::{Intent, Snapshot};
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::api::tests::{pod, pod_collection, scripted};
use crate::host::tests::{OLD_SHA256, local_shell, old_file, words};
use crate::journal::{IfEmpty, JournalWriter};

/// The text that must never be logged. It has upper-case letters so that `mask_tokens` leaves it
/// alone. Masking could otherwise hide a leak from this test.
const SECRET: &str = "NeverLogThis";

async fn use_the_api() {
    let object = json!({"data": SECRET});
    let (api, _script) = scripted([
        ("GET", 200, object.clone()),
        ("POST", 400, json!({"message": SECRET})),
    ]);
    api.get(&pod("logged")).await.unwrap();
    api.create(&pod_collection(), &object).await.unwrap_err();
}

async fn use_a_host() {
    let (shell, folder) = local_shell(&["env", &format!("PASSWORD={SECRET}")]);
    let replaced = old_file(&folder, "in/replaced");
    let created = format!("{replaced}-sibling");
    let removed = old_file(&folder, "in/removed");
    let content = SECRET.as_bytes();
    shell
        .replace_file(&replaced, OLD_SHA256, content)
        .await
        .unwrap();
    shell.create_file(&created, content).await.unwrap();
    shell.remove_file(&removed, OLD_SHA256).await.unwrap();

    let print_password = Read::Output {
        name: "password".into(),
        command: words(&["printenv", "PASSWORD"]),
    };
    let reads = [Read::File(replaced), print_password];
    for outcome in shell.read(&reads).await.unwrap() {
        assert!(outcome.unwrap().unwrap().starts_with(content));
    }
    let quote_input = words(&["sh", "-c", "cat; exit 42"]);
    shell.run(&quote_input, SECRET).await.unwrap_err();

    let (unreachable, _folder) = local_shell(&["sh", "-c", &format!("echo {SECRET} >&2")]);
    unreachable.read(&[]).await.unwrap_err();
}

async fn use_a_journal() {
    let intent: Intent = "{kind: JoinNode, name: w3}".parse().unwrap();
    let plan = kuberefit::plan(&Snapshot::default(), &intent).unwrap();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("journal");
    let (mut file, _) = JournalWriter::open(&plan, &path.into(), IfEmpty::Create)
        .await
        .unwrap();
    for record in [
        json!({"event": "started", "step": "move-web", "witness": {"copy": {"object": SECRET}}}),
        json!({"event": "failed", "code": "node-failed", "message": SECRET}),
    ] {
        let record = serde_json::from_value(record).unwrap();
        file.append(&record).await.unwrap();
    }
}

#[tokio::test]
async fn requests_host_operations_and_records_are_logged_without_secrets() {
    // tracing caches for all threads whether an event is enabled, so a subscriber for this thread
    // alone would miss the events that a concurrent test reaches first.
    let log_file = NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(Arc::new(log_file.reopen().unwrap()))
        .init();
    tracing::callsite::rebuild_interest_cache();

    use_the_api().await;
    use_a_host().await;
    use_a_journal().await;

    let log = fs::read_to_string(log_file.path()).unwrap();
    for (message, detail) in [
        (
            "sending a request",
            "method=GET path=\"/api/v1/namespaces/shop/pods/logged\"",
        ),
        ("received a response", "status=400"),
        ("replacing a file", "in/replaced"),
        ("creating a file", "in/replaced-sibling"),
        ("removing a file", "in/removed"),
        ("reading a file", "in/replaced"),
        ("reading a command's output", "printenv"),
        ("running a command", "cat; exit 42"),
        ("the host answered", "exit_statuses=[42]"),
        ("the host did not answer", "node=\"n\""),
        ("wrote a record", "event=\"started\" step=\"move-web\""),
        ("wrote a record", "event=\"failed\" code=\"node-failed\""),
    ] {
        let is_logged = log
            .lines()
            .any(|line| line.contains("DEBUG") && line.contains(message) && line.contains(detail));
        assert!(is_logged, "{message} with {detail} is not in:\n{log}");
    }
    let as_debug_bytes = format!("{:?}", SECRET.as_bytes());
    for form in [
        SECRET,
        &BASE64.encode(SECRET),
        as_debug_bytes.trim_matches(['[', ']']),
    ] {
        assert!(!log.contains(form), "{form} is in:\n{log}");
    }
}
