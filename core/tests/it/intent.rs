//! Intents as people type them.

use kuberefit::{ChangeCidr, Intent, Snapshot, cidr};

use crate::cluster::assert_has;

#[test]
fn every_spelling_gives_the_same_intent() {
    let mut wanted = ChangeCidr::pods(cidr::parse("10.2.0.0/16").unwrap());
    wanted.avoid = ["10.8.0.0/16", "fd00::/8"]
        .map(|range| cidr::parse(range).unwrap())
        .into();
    let clean = "kind: ChangeCidr\npods: 10.2.0.0/16\navoid: [10.8.0.0/16, 'fd00::/8']\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for typed in [
        clean.as_bytes(),
        &utf16,
        "\u{feff}---\r\n# Why\r\npods:\r\n  - \" 10.2.0.0/16\"\r\n\r\navoid: 10.8.0.0/16 , FD00::/8,\r\nkind: ChangeCIDR \r\n---\r\n".as_bytes(),
        b"{\"kind\": \"ChangeCidr\",\n\t\"pods\": [\"10.2.0.0\\/16\"], \"avoid\": \"10.8.0.0/16,fd00::/8\", \"services\": null}",
    ] {
        assert_eq!(Intent::from_slice(typed), Ok(wanted.clone().into()));
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_its_fix() {
    for (typed, code, line, words) in [
        (
            "kind: ChangeCidr\npdos: 10.2.0.0/16",
            "intent-unknown-field",
            Some(2),
            "\"pdos\"; did you mean \"pods\"?",
        ),
        (
            "kind: ChangeCidr\nPods: 10.2.0.0/16",
            "intent-unknown-field",
            Some(2),
            "did you mean \"pods\"?",
        ),
        (
            "kind: ChangeCidr\nnetwork: x",
            "intent-unknown-field",
            Some(2),
            "fields are: kind, pods, services",
        ),
        (
            "kind: ChangeCidrs",
            "intent-unknown-kind",
            Some(1),
            "did you mean \"ChangeCidr\"?",
        ),
        ("pods: 10.2.0.0/16", "intent-invalid", Some(1), "no `kind`"),
        (
            "kind: ChangeCidr\npods:",
            "intent-invalid",
            None,
            "no new range",
        ),
        (
            "kind: ChangeCidr\npods: 10.2.0.0/16\npods: 10.3.0.0/16",
            "intent-invalid",
            Some(3),
            "line 2",
        ),
        (
            "kind: ChangeCidr\npods: 10.2.0.0/16,10.3.0.0/16",
            "intent-invalid",
            Some(2),
            "10.2.0.0/16 or 10.3.0.0/16",
        ),
        (
            "kind: ChangeCidr\npods: {a: b}",
            "intent-invalid",
            Some(2),
            "takes a list",
        ),
        (
            "kind: ChangeCidr\npods: 10.2.0.0/16\navoid:\n- 10.8.0.0/16\n- 10.9.0.1/16",
            "cidr-host-bits",
            Some(5),
            "write 10.9.0.0/16",
        ),
        (
            "kind: ChangeCidr\npods: 10.20",
            "cidr-malformed",
            Some(2),
            "\"10.20\"",
        ),
        (
            "kind: ChangeCidr\npods: 10.2.0.0/16\n---\nkind: ChangeCidr",
            "intent-invalid",
            Some(4),
            "second intent",
        ),
        ("# nothing\n", "intent-invalid", None, "no intent"),
        ("10.2.0.0/16", "intent-invalid", Some(1), "mapping"),
        (&"#".repeat((1 << 20) + 1), "too-large", None, "1 MiB"),
    ] {
        let error = typed.parse::<Intent>().unwrap_err();
        assert_eq!(error.code(), code, "{error}");
        assert_eq!(error.line(), line, "{error}");
        assert_has(&error.to_string(), &[words]);
    }
}

#[test]
fn an_intent_built_in_code_is_held_to_the_same_rules() {
    let code = |change: ChangeCidr| {
        kuberefit::plan(&Snapshot::default(), &change.into())
            .unwrap_err()
            .code()
    };
    assert_eq!(
        code(ChangeCidr::pods("10.2.0.5/16".parse().unwrap())),
        "cidr-host-bits"
    );
    assert_eq!(code(ChangeCidr::default()), "intent-invalid");
}
