//! Helpers for tests that go through many cases.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Checks every case, also after one has failed, and then names those that did.
pub(crate) fn check_each<C: Debug>(cases: impl IntoIterator<Item = C>, check: impl Fn(&C)) {
    let mut count = 0;
    let mut failed = Vec::new();
    for case in cases {
        count += 1;
        if catch_unwind(AssertUnwindSafe(|| check(&case))).is_err() {
            eprintln!("That failure is of {case:?}.");
            failed.push(case);
        }
    }
    assert!(count > 0, "there are no cases");
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}

/// A cluster's files and objects as text, by name.
pub(crate) type State = BTreeMap<String, String>;

/// Fails with only the entries that differ.
#[track_caller]
pub(crate) fn assert_same_state(found: &State, wanted: &State, when: &str) {
    let names: BTreeSet<&String> = found.keys().chain(wanted.keys()).collect();
    let mut differences = String::new();
    for name in names {
        if found.get(name) != wanted.get(name) {
            writeln!(differences, "{name}").unwrap();
            writeln!(differences, "   found: {:?}", found.get(name)).unwrap();
            writeln!(differences, "  wanted: {:?}", wanted.get(name)).unwrap();
        }
    }
    assert!(differences.is_empty(), "{when}:\n{differences}");
}
