//! The `taint` module. The live tests compare its validation with the API server's.

use kuberefit::taint::{self, Taint, Toleration};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

fn tolerations(list: Value) -> Vec<Toleration> {
    serde_json::from_value(list).unwrap()
}

fn edited(present: &[&str], add: &[&str], remove: &[&str]) -> Vec<String> {
    let present: Vec<Toleration> = present.iter().map(|text| text.parse().unwrap()).collect();
    taint::edit_tolerations(&present, add, remove)
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn a_toleration_is_read_as_typed_or_as_kubectl_describes_it() {
    let timed =
        json!({"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    for (typed, meant) in [
        (
            " k=v:NoSchedule ",
            json!({"key": "k", "operator": "Equal", "value": "v", "effect": "NoSchedule"}),
        ),
        (
            "k=:NoSchedule",
            json!({"key": "k", "operator": "Equal", "effect": "NoSchedule"}),
        ),
        (
            "k:NoSchedule",
            json!({"key": "k", "operator": "Exists", "effect": "NoSchedule"}),
        ),
        (
            "k=on",
            json!({"key": "k", "operator": "Equal", "value": "on"}),
        ),
        ("k", json!({"key": "k", "operator": "Exists"})),
        ("*", json!({"operator": "Exists"})),
        ("op=Exists", json!({"operator": "Exists"})),
        (
            ":NoSchedule op=Exists",
            json!({"operator": "Exists", "effect": "NoSchedule"}),
        ),
        ("k:NoExecute for 300s", timed.clone()),
        ("k:NoExecute op=Exists for 300s", timed),
    ] {
        let toleration: Toleration = typed.parse().unwrap();
        assert_eq!(json!(toleration), meant);
        assert_eq!(toleration.to_string().parse(), Ok(toleration));
    }
    let wrong = "|:NoSchedule|k:|k:noschedule|k=v op=Exists|*=v|k:NoSchedule for 5s|k:NoExecute for 5m|a b|k-|k=a=b";
    for typed in wrong.split('|') {
        let error = typed.parse::<Toleration>().unwrap_err();
        assert!(
            error.code() == "toleration-invalid"
                && error.to_string().contains(&format!("\"{typed}\""))
        );
    }
}

#[test]
fn matching_follows_the_operator() {
    for (toleration, taint, matches) in [
        (json!({"key": "k", "value": "true"}), "k:NoSchedule", false),
        (json!({"key": "k"}), "k=true:NoSchedule", false),
        (json!({"key": "k", "value": null}), "k:NoExecute", true),
        (
            json!({"operator": "Exists", "effect": "NoSchedule"}),
            "k=v:NoSchedule",
            true,
        ),
        (
            json!({"operator": "Exists", "effect": "NoSchedule"}),
            "k=v:NoExecute",
            false,
        ),
        (
            json!({"key": "k", "operator": "Lt", "value": "10"}),
            "k=9:NoSchedule",
            true,
        ),
        (
            json!({"key": "k", "operator": "Lt", "value": "10"}),
            "k=09:NoSchedule",
            false,
        ),
        (
            json!({"key": "k", "operator": "Gt", "value": "10"}),
            "k=10:NoSchedule",
            false,
        ),
        (
            json!({"key": "k", "operator": "Gt", "value": "10"}),
            "k=11:NoSchedule",
            true,
        ),
    ] {
        assert_eq!(
            taint::tolerates(&tolerations(json!([toleration])), &taint.parse().unwrap()),
            matches,
            "{toleration}"
        );
    }
}

#[test]
fn a_comparison_has_an_error_of_its_own_that_comes_last() {
    let gated = json!({"key": "k", "operator": "Gt", "value": "1"});
    let code = |list| {
        taint::validate_tolerations(&tolerations(list))
            .unwrap_err()
            .code()
    };
    assert_eq!(code(json!([gated])), "toleration-gated");
    assert_eq!(code(json!([gated, {"value": "1"}])), "toleration-invalid");
}

#[test]
fn only_what_is_missing_is_added_and_only_what_is_named_is_removed() {
    assert_eq!(
        edited(&["k"], &["k=v:NoSchedule", "j=v"], &[]),
        ["k", "j=v"]
    );
    assert_eq!(
        edited(&["*", "k=1", "k=2:NoSchedule", "j"], &[], &["k"]),
        ["*", "j"]
    );
    assert_eq!(
        edited(
            &["k", "k=1:NoSchedule", "k=2:NoSchedule"],
            &[],
            &["k=1:NoSchedule"]
        ),
        ["k", "k=2:NoSchedule"]
    );
    assert_eq!(edited(&["*", "k"], &[], &["*"]), ["k"]);
    assert_eq!(edited(&["k=old", "j"], &["k=new"], &["k"]), ["j", "k=new"]);
    assert_eq!(
        edited(&["k:NoExecute for 300s"], &["k:NoExecute for 30s"], &[]),
        ["k:NoExecute for 30s"]
    );
    assert_eq!(
        edited(&["j", "*"], &["k:NoExecute for 30s"], &[]),
        ["j", "k:NoExecute for 30s", "*"]
    );
    assert_eq!(
        taint::edit_tolerations(&[], &["k"], &["k"])
            .unwrap_err()
            .code(),
        "toleration-invalid"
    );
    assert_eq!(
        taint::edit_tolerations(&[], &["k"; 1001], &[])
            .unwrap_err()
            .code(),
        "too-large"
    );
}

#[test]
fn taints_are_edited_in_place() {
    let taints: Vec<Taint> = ["a=1:NoSchedule", "b:NoExecute", "c:NoSchedule"]
        .map(|text| text.parse().unwrap())
        .into();
    let edited = taint::edit(
        &taints,
        &["d:NoSchedule", "b-", "a=2:NoSchedule", "e:NoExecute", "f-"],
    )
    .unwrap();
    let texts: Vec<String> = edited.iter().map(ToString::to_string).collect();
    assert_eq!(
        texts,
        [
            "a=2:NoSchedule",
            "c:NoSchedule",
            "d:NoSchedule",
            "e:NoExecute"
        ]
    );
    assert_eq!(
        taint::validate(&[taints, edited].concat())
            .unwrap_err()
            .code(),
        "taint-invalid"
    );
    assert_eq!(
        "a:NoSchedule-".parse::<Taint>().unwrap_err().code(),
        "taint-invalid"
    );
}

const TEXTS: [&str; 9] = [
    "*",
    "*:NoExecute for 9s",
    "k",
    "k=1",
    "k=2:NoSchedule",
    "k:NoExecute",
    "k=1:NoExecute for 5s",
    "j:NoSchedule",
    "j=",
];

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn an_edit_made_twice_is_made_once(
        present in prop::collection::vec(select(&TEXTS[..]), 0..4),
        edits in subsequence(TEXTS.to_vec(), 0..5).prop_shuffle(),
        added in 0..5_usize,
    ) {
        let (add, remove) = edits.split_at(added.min(edits.len()));
        let once = edited(&present, add, remove);
        prop_assert_eq!(edited(&once.iter().map(String::as_str).collect::<Vec<_>>(), add, remove), once);
    }
}
