//! Plans a small cluster in which one node's file is the fuzzer's input.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kuberefit::__runner::{Reversible, Stepwise};
use kuberefit::{Intent, Snapshot};

/// The folder of the node's MicroK8s settings.
pub const ARGS: &str = "nodes/alder/files/var/snap/microk8s/current/args";

/// The sample's files, with the objects converted to JSON, which loads faster.
static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let sample: BTreeMap<String, String> =
        serde_json::from_str(include_str!("../../tests/formats/1/snapshot-files.json")).unwrap();
    Snapshot::from_files(sample)
        .unwrap()
        .to_files()
        .map(|(path, bytes)| (path, bytes.into_owned()))
        .collect()
});
static INTENT: LazyLock<Intent> =
    LazyLock::new(|| "kind: ChangeCidr\npods: 10.2.0.0/16".parse().unwrap());

/// Any content may be refused. Content that is planned must simulate, and a file's edits must roll
/// back exactly.
pub fn plan_with(path: &str, content: &[u8]) {
    let mut files = FILES.clone();
    files.insert(path.to_owned(), content.to_vec());
    let Ok(snapshot) = Snapshot::from_files(files) else {
        return;
    };
    let Some(plan) = kuberefit::plan(&snapshot, &INTENT)
        .ok()
        .filter(|plan| !plan.is_blocked())
    else {
        return;
    };
    let mut state = plan.simulate(&snapshot).unwrap();
    if path.starts_with(ARGS) {
        let edits = plan
            .steps()
            .map(|step| step.id.as_str())
            .filter(|id| id.starts_with("edit-") || id.starts_with("reword-"));
        plan.rollback(edits)
            .unwrap()
            .iter()
            .for_each(|step| step.simulate(&mut state).unwrap());
        let file = |snapshot: &Snapshot| {
            snapshot
                .to_files()
                .find(|(name, _)| name == path)
                .map(|(_, bytes)| bytes.into_owned())
        };
        assert_eq!(file(&state), file(&snapshot));
    }
}
