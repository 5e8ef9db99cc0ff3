//! Journals as kills, power cuts and editors leave them.

use kuberefit::__runner::{Journal, Settings};
use kuberefit::{Error, Plan, Stage, Status};

use crate::cluster::*;
use crate::fake::Fake;
use crate::process::World;

/// A plan, and the journal of a run that was told to stop early.
fn partly_applied() -> (Plan, String) {
    let mut world = World::new(Fake::new(&Cluster::stock()));
    let plan = world.fake.cluster.plan();
    let settings = Settings {
        until: Some("2".into()),
        ..Settings::default()
    };
    world.run(&plan, &settings).unwrap();
    (plan, String::from_utf8(world.journal).unwrap())
}

fn status(plan: &Plan, journal: impl AsRef<[u8]>) -> Result<Status, Error> {
    Journal::read(plan, journal.as_ref(), "new".into())?
        .0
        .status(plan)
}

#[test]
fn a_journal_cut_at_any_byte_has_its_whole_records() {
    let (plan, journal) = partly_applied();
    for length in 0..=journal.len() {
        let cut = &journal[..length];
        let records = cut
            .lines()
            .filter(|line| line.ends_with('}'))
            .collect::<Vec<_>>();
        for tail in ["", "\n", "\0\0\0\0"] {
            let (read, complete_bytes) =
                Journal::read(&plan, (cut.to_owned() + tail).as_bytes(), "new".into()).unwrap();
            assert_eq!(&cut[..complete_bytes], records.join("\n"));
            let finished = records.iter().filter(|line| line.contains("finished"));
            assert_eq!(read.status(&plan).unwrap().done, finished.count());
            // `World` gives its journals the id "test". One with no header takes the offered id.
            assert_eq!(read.id(), if records.is_empty() { "new" } else { "test" });
        }
    }
}

#[test]
fn a_journal_that_an_editor_has_saved_reads_the_same() {
    let (plan, journal) = partly_applied();
    let saved = format!("\u{feff}\r\n{}\r\n", journal.replace('\n', " \r\n\r\n"));
    assert_eq!(status(&plan, saved), status(&plan, journal));
}

#[test]
fn damage_before_the_end_and_other_files_are_refused_with_their_line_and_never_quoted() {
    let (plan, journal) = partly_applied();
    let utf16: Vec<u8> = format!("\u{feff}{journal}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (bytes, code, line) in [
        (
            journal.replacen("\"}\n{\"at", "\n{\"at", 2).into_bytes(),
            "journal-invalid",
            1,
        ),
        (
            journal.replacen("finished", "hunter2", 1).into(),
            "journal-invalid",
            3,
        ),
        (
            journal
                .replacen("allow-iptables-nft@a", "hunter2", 1)
                .into(),
            "journal-invalid",
            6,
        ),
        (
            journal
                .replacen("\"step\"", "\"onlyIf\":1,\"step\"", 1)
                .into(),
            "journal-invalid",
            2,
        ),
        (format!("{journal}hunter2").into(), "journal-invalid", 12),
        (
            journal
                .replacen("\"format\":1", "\"format\":2,\"more\":1", 1)
                .into(),
            "format-unknown",
            1,
        ),
        (plan.to_json().into(), "journal-invalid", 1),
        (br#"{"password": "hunter2"#.into(), "journal-invalid", 1),
        (br#""hunter2""#.into(), "journal-invalid", 1),
        (utf16, "journal-invalid", 1),
    ] {
        let error = status(&plan, &bytes).unwrap_err();
        assert_eq!(error.code(), code, "{error}");
        assert_eq!(error.line(), Some(line), "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn a_journal_serves_another_plan_only_if_no_step_has_begun() {
    let (_, journal) = partly_applied();
    let other = Cluster::stock().plan_for(&to("10.3.0.0/16"));
    assert_eq!(
        status(&other, &journal).unwrap_err().code(),
        "journal-mismatch"
    );
    let (reused, complete_bytes) = Journal::read(
        &other,
        journal.lines().next().unwrap().as_bytes(),
        "new".into(),
    )
    .unwrap();
    assert_eq!(reused.id(), "test");
    assert_eq!(complete_bytes, 0);
    assert_eq!(reused.status(&other).unwrap().stage, Stage::NotStarted);
}
