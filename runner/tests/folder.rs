//! Snapshot folders on disk.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use kuberefit::Snapshot;
use kuberefit_runner::{load, save};

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/samples/microk8s-pods/snapshot"
);

fn files(snapshot: &Snapshot) -> Vec<(String, Vec<u8>)> {
    snapshot
        .to_files()
        .map(|(path, bytes)| (path, bytes.into_owned()))
        .collect()
}

fn write(folder: &Path, name: &str) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), "x").unwrap();
}

#[tokio::test]
async fn a_saved_snapshot_loads_whole_and_only_its_owner_can_open_it() {
    let scratch = tempfile::tempdir().unwrap();
    let sample = load(SAMPLE).await.unwrap();
    let folder = scratch.path().join("new/copy");
    save(&sample, &folder).await.unwrap();
    assert_eq!(files(&load(&folder).await.unwrap()), files(&sample));
    assert_eq!(
        fs::metadata(&folder).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(fs::read_dir(folder.parent().unwrap()).unwrap().count(), 1);
}

#[tokio::test]
async fn saving_takes_an_empty_folder_but_never_mixes_with_other_files() {
    let scratch = tempfile::tempdir().unwrap();
    let sample = load(SAMPLE).await.unwrap();
    save(&sample, scratch.path()).await.unwrap();
    assert_eq!(
        save(&Snapshot::default(), scratch.path())
            .await
            .unwrap_err()
            .code(),
        "snapshot-folder"
    );
    assert_eq!(files(&load(scratch.path()).await.unwrap()), files(&sample));
}

#[tokio::test]
async fn a_link_is_followed_inside_the_folder_and_refused_out_of_it() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("snapshot");
    write(&folder, "nodes/a/files/snap/7/args");
    write(scratch.path(), "outside");
    symlink("7", folder.join("nodes/a/files/snap/current")).unwrap();
    symlink("nowhere", folder.join("notes")).unwrap();
    assert_eq!(
        files(&load(&folder).await.unwrap())[1],
        ("nodes/a/files/snap/current/args".into(), b"x".into())
    );

    symlink(
        scratch.path().join("outside"),
        folder.join("nodes/a/files/environment"),
    )
    .unwrap();
    assert!(
        load(&folder)
            .await
            .unwrap_err()
            .to_string()
            .contains("environment\" is a link that leads out")
    );
}

#[tokio::test]
async fn a_wrong_folder_or_a_broken_file_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    write(scratch.path(), "inner/cluster/pods.json");
    assert_eq!(
        load(scratch.path().join("missing"))
            .await
            .unwrap_err()
            .code(),
        "io"
    );
    assert_eq!(
        load(scratch.path()).await.unwrap_err().code(),
        "snapshot-folder"
    );
    assert!(
        load(scratch.path().join("inner"))
            .await
            .unwrap_err()
            .to_string()
            .starts_with("cluster/pods.json, line 1")
    );
}

#[tokio::test]
async fn a_folder_over_the_limit_is_refused_without_being_read() {
    let scratch = tempfile::tempdir().unwrap();
    write(scratch.path(), "logs/sparse");
    fs::File::create(scratch.path().join("logs/sparse"))
        .unwrap()
        .set_len(Snapshot::MAX_BYTES + 1)
        .unwrap();
    assert_eq!(load(scratch.path()).await.unwrap_err().code(), "too-large");
}
