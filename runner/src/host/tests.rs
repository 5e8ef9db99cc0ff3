//! Runs the functions of `node.sh` on the local machine, in a temporary folder.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use inotify::{Inotify, WatchMask};
use kuberefit::__runner::{Access, Read};
use tempfile::TempDir;

use super::shell::{Route, Shell};
use super::ssh_pool::SshPool;
use crate::error::AttemptError;

/// The SHA-256 of "old".
pub(crate) const OLD_SHA256: &str =
    "cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4";

pub(crate) fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

/// Returns a shell on the local machine, reached through the program and arguments in `prefix`.
pub(crate) fn local_shell(prefix: &[&str]) -> (Shell, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut shell = Shell::new(
        "n",
        &Access {
            prefix: words(prefix),
            ..Access::default()
        },
        Path::new(""),
        &SshPool::default(),
    );
    shell.lock_path = path_in(&folder, "lock");
    (shell, folder)
}

fn path_in(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().into()
}

/// Creates a file that contains "old", and returns its path.
pub(crate) fn old_file(folder: &TempDir, name: &str) -> String {
    let path = path_in(folder, name);
    fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
    fs::write(&path, "old").unwrap();
    path
}

fn failure_message<T>(outcome: Result<T, AttemptError>) -> String {
    match outcome {
        Ok(_) => panic!("expected a failure"),
        Err(AttemptError::Transient(error)) => format!("transient: {}", error.why),
        Err(AttemptError::Final(error)) => error.to_string(),
    }
}

#[tokio::test]
async fn names_and_contents_stay_text_even_through_a_transport_that_joins_its_arguments() {
    let (shell, folder) = local_shell(&[
        "sh",
        "-c",
        "echo Welcome; cd \"$HOME\"; eval \"$*\"",
        "transport",
    ]);
    let content: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    for name in [
        "a b",
        "$(touch x)`touch x`",
        "it's \"so\"",
        "-rf",
        "line\nbreak",
        "*",
        "é\\n!",
    ] {
        let path = old_file(&folder, &format!("in/{name}"));
        shell
            .replace_file(&path, OLD_SHA256, &content)
            .await
            .unwrap();
        let echo = Read::Output {
            name: String::new(),
            command: words(&["printf", "%s", name]),
        };
        let found = shell.read(&[Read::File(path.clone()), echo]).await.unwrap();
        assert!(
            found == [Ok(Some(content.clone().into())), Ok(Some(name.into()))],
            "{name}"
        );
        shell.run(&words(&["tee", &path]), name).await.unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), name);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn absent_empty_and_unreadable_files_are_told_apart() {
    let (shell, folder) = local_shell(&[]);
    fs::write(path_in(&folder, "empty"), "").unwrap();
    let mut reads = Vec::from(
        ["no/such/file", "empty/below", "empty", "."]
            .map(|name| Read::File(path_in(&folder, name))),
    );
    reads.push(Read::Output {
        name: String::new(),
        command: words(&["sh", "-c", "echo half; echo broken >&2; exit 64"]),
    });
    let failed = |why: &str| Err(why.to_owned());
    let expected = [
        Ok(None),
        Ok(None),
        Ok(Some(Bytes::new())),
        failed("it is not a regular file"),
        failed("broken"),
    ];
    assert_eq!(shell.read(&reads).await.unwrap(), expected);
}

#[tokio::test]
async fn a_replaced_file_keeps_its_mode_and_its_links_and_nothing_else_appears_in_its_folder() {
    let (shell, folder) = local_shell(&[]);
    let file = old_file(&folder, "pods/etcd.yaml");
    let link = path_in(&folder, "link");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("pods/etcd.yaml", &link).unwrap();
    let before = fs::metadata(&file).unwrap();
    let mut watcher = Inotify::init().unwrap();
    watcher
        .watches()
        .add(
            path_in(&folder, "pods"),
            WatchMask::CREATE | WatchMask::MOVE | WatchMask::MODIFY,
        )
        .unwrap();

    shell.replace_file(&link, OLD_SHA256, b"new").await.unwrap();
    let after = fs::metadata(&file).unwrap();
    assert_eq!(
        (fs::read_to_string(&file).unwrap().as_str(), after.mode()),
        ("new", before.mode())
    );
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink() && after.ino() != before.ino());
    let mut buffer = [0; 4096];
    let events = watcher
        .read_events(&mut buffer)
        .unwrap()
        .map(|event| format!("{:?} {:?}", event.mask, event.name.unwrap()));
    assert_eq!(
        events.collect::<Vec<_>>(),
        ["EventMask(MOVED_TO) \"etcd.yaml\""]
    );

    assert!(
        failure_message(shell.replace_file(&link, OLD_SHA256, b"newer").await)
            .ends_with("changed after it was read")
    );
    assert_eq!(
        (
            fs::read_to_string(&file).unwrap().as_str(),
            fs::read_dir(folder.path()).unwrap().count()
        ),
        ("new", 2)
    );
}

#[tokio::test]
async fn a_script_or_an_answer_that_is_cut_off_is_a_lost_connection() {
    // The first two transports drop the script's last bytes, and the third never runs it.
    for transport in [
        "head -c -14 | \"$@\"",
        "head -c -60 | \"$@\"",
        "echo 'no route' >&2; exit 255",
    ] {
        let (shell, folder) = local_shell(&["sh", "-c", transport, "transport"]);
        let file = old_file(&folder, "in/file");
        assert!(
            failure_message(shell.replace_file(&file, OLD_SHA256, b"new").await)
                .starts_with("transient: n does not answer")
        );
        assert_eq!(fs::read_to_string(file).unwrap(), "old", "{transport}");
    }
    let (shell, folder) =
        local_shell(&["sh", "-c", "\"$@\" 2>/dev/null | head -c 30", "transport"]);
    assert!(
        failure_message(shell.read(&[Read::File(old_file(&folder, "file"))]).await)
            .contains("ended early")
    );
    assert!(
        failure_message(local_shell(&["/no/such/program"]).0.read(&[]).await)
            .starts_with("cannot run \"/no/such/program\" to reach n")
    );
}

#[tokio::test]
async fn a_command_that_outlives_its_run_blocks_the_next_run_until_it_ends() {
    // The shell runs as a child of the transport program, as it would under sshd. So it survives
    // when dropping the future kills that program.
    let (shell, folder) = local_shell(&["sh", "-c", "\"$@\"; exit", "transport"]);
    let [began, go_on, done] = ["began", "go-on", "done"].map(|name| path_in(&folder, name));
    let slow = words(&[
        "sh",
        "-c",
        "touch $0; until [ -e $1 ]; do sleep 0.02; done; echo ending; touch $2",
        &began,
        &go_on,
        &done,
    ]);
    let pause = || tokio::time::sleep(Duration::from_millis(20));
    tokio::select! {
        outcome = shell.run(&slow, "") => panic!("{outcome:?}"),
        () = async { while !Path::new(&began).exists() { pause().await } } => {}
    }
    let errors_while_locked = [
        failure_message(shell.read(&[]).await),
        failure_message(shell.run(&words(&["true"]), "").await),
    ];
    fs::write(go_on, "").unwrap();
    assert!(
        errors_while_locked.iter()
            .all(|why| why.starts_with("transient") && why.contains("earlier run is still running"))
    );
    while shell.read(&[]).await.is_err() {
        pause().await;
    }
    assert!(Path::new(&done).exists());

    // A stale lock must not block a command, even if its process id has been reused. This lock has
    // the id of a running process, but another start time.
    symlink(format!("{}:1", std::process::id()), &shell.lock_path).unwrap();
    assert_eq!(
        failure_message(shell.run(&words(&["false"]), "").await),
        "cannot run `false` on n: it exited with status 1"
    );
}

#[test]
fn ssh_checks_host_keys_and_never_prompts() {
    let access = Access {
        ssh: Some("ops@n".into()),
        ssh_config: Some("config".into()),
        sudo: true,
        ..Access::default()
    };
    let command = super::transport::command_line(&access, Path::new("/etc/ops"))
        .join(" ".as_ref())
        .into_string()
        .unwrap();
    assert!(
        command
            .starts_with("ssh -T -F /etc/ops/config -o BatchMode=yes -o StrictHostKeyChecking=yes"),
        "{command}"
    );
    assert!(command.ends_with(" -- ops@n sudo -n sh -s"));
}

#[tokio::test]
async fn creating_and_removing_a_file_never_destroys_other_content() {
    let (shell, folder) = local_shell(&[]);
    let file = path_in(&folder, "new/patches/-a $(b).yaml");
    shell.create_file(&file, b"old").await.unwrap();
    assert!(
        failure_message(shell.create_file(&file, b"other").await)
            .ends_with("changed after it was read")
    );
    assert!(
        failure_message(
            shell
                .remove_file(&file, &OLD_SHA256.replace('c', "d"))
                .await
        )
        .ends_with("changed after it was read")
    );
    assert_eq!(
        (
            fs::read_to_string(&file).unwrap().as_str(),
            fs::metadata(&file).unwrap().mode() & 0o777
        ),
        ("old", 0o644)
    );
    shell.remove_file(&file, OLD_SHA256).await.unwrap();
    assert_eq!(
        fs::read_dir(path_in(&folder, "new/patches"))
            .unwrap()
            .count(),
        0
    );
    assert!(
        failure_message(
            shell
                .create_file(&format!("{}/below", old_file(&folder, "file")), b"")
                .await
        )
        .starts_with("cannot write")
    );
}

#[tokio::test]
async fn a_token_that_a_program_quotes_stays_out_of_the_error() {
    let (shell, _folder) = local_shell(&[]);
    let error = failure_message(
        shell
            .run(
                &words(&["sh", "-c", "cat; exit 1"]),
                "token: abcdef.0123456789abcdef",
            )
            .await,
    );
    assert!(error.ends_with("token: abcdef.****"), "{error}");
}

#[tokio::test]
async fn a_refusal_by_sudo_is_final() {
    let shell = Shell {
        node: "n".into(),
        route: Route::Command(
            [
                "sh",
                "-c",
                "echo 'sudo: a password is required' >&2; exit 1",
            ]
            .map(Into::into)
            .into(),
        ),
        lock_path: String::new(),
    };
    let refusal = failure_message(shell.read(&[]).await);
    assert!(refusal.starts_with("sudo on n refuses"), "{refusal}");
}

/// Returns a shell whose connections stay open as ssh's do. Each login adds a line to the file `logins`.
fn pooled_shell() -> (Shell, TempDir) {
    let (mut shell, folder) = local_shell(&[]);
    let log_in = "echo Welcome; echo banner >&2; echo $$ >>$0; sh -s";
    let command_line = ["sh", "-c", log_in, &path_in(&folder, "logins")];
    shell.route = Route::Ssh(command_line.map(Into::into).into(), SshPool::default());
    (shell, folder)
}

fn login_count(folder: &TempDir) -> usize {
    let logins = fs::read_to_string(path_in(folder, "logins")).unwrap();
    logins.lines().count()
}

#[tokio::test]
async fn one_login_serves_reads_changes_and_commands_that_fail() {
    let (shell, folder) = pooled_shell();
    let content: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let path = old_file(&folder, "in/it's \"$(exit)\"\n\\n!");
    let replaced = shell.replace_file(&path, OLD_SHA256, &content).await;
    replaced.unwrap();
    assert_eq!(
        failure_message(shell.run(&words(&["false"]), "").await),
        "cannot run `false` on n: it exited with status 1"
    );
    // A command that reads its input must not get the scripts that follow.
    shell.run(&words(&["cat"]), "").await.unwrap();
    let found = shell.read(&[Read::File(path)]).await.unwrap();
    assert!(found == [Ok(Some(content.into()))]);
    assert_eq!(login_count(&folder), 1);
}

#[tokio::test]
async fn a_connection_that_has_ended_is_replaced_and_its_last_words_are_kept() {
    let (shell, folder) = pooled_shell();
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let start_time = stat
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .nth(19)
        .unwrap();
    symlink(
        format!("{}:{start_time}", std::process::id()),
        &shell.lock_path,
    )
    .unwrap();
    let error = failure_message(shell.read(&[]).await);
    assert!(
        error.starts_with("transient") && error.contains("earlier run is still running"),
        "{error}"
    );
    fs::remove_file(&shell.lock_path).unwrap();
    shell.read(&[]).await.unwrap();
    assert_eq!(login_count(&folder), 2);
}
