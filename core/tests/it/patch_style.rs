//! Which formatting a patch preserves, and how it formats new content.

use kuberefit::manifest::{Patch, PatchType, patch};

/// Checks that `change` turns `before` into `after`, with every line ending, with a BOM, and with
/// no final newline. A `change` that starts with `[` is a JSON patch.
#[track_caller]
pub(crate) fn check(before: &str, change: &str, after: &str) {
    let kind = if change.starts_with('[') {
        PatchType::Json
    } else {
        PatchType::Strategic
    };
    let change = Patch::from_slice(kind, change.as_bytes()).unwrap();
    let forms: [fn(&str) -> String; 5] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().to_owned(),
    ];
    let may_have_block_scalar = before.contains(['|', '>']) || after.contains(['|', '>']);
    for (index, saved) in forms.iter().enumerate() {
        // Skip the last form if there may be a block scalar: removing the final newline changes the
        // scalar's value. (In that form, a single line also shows no line ending.)
        let keeps_final_newline = index < forms.len() - 1;
        if keeps_final_newline || !may_have_block_scalar {
            assert_eq!(patch(saved(before), &change).unwrap(), saved(after));
        }
    }
}

#[test]
fn a_scalar_keeps_its_quotes_and_its_comment() {
    check(
        "a: 'x'  # why\nb: \"y\"\nc: z\n",
        "{a: it's, b: new, c: two words}",
        "a: 'it''s'  # why\nb: \"new\"\nc: two words\n",
    );
    check(
        "a:\n  far\nb: --v=1\nc: '1'\n",
        "{a: near, b: --v=2, c: 2}",
        "a:\n  near\nb: --v=2\nc: 2\n",
    );
    check(
        "a: # none\nb: !!str 1\nc: !!int 1\nd: &x 1\n",
        "{a: 1, b: '2', c: x, d: 2}",
        "a: 1 # none\nb: !!str \"2\"\nc: x\nd: &x 2\n",
    );
}

#[test]
fn a_value_that_kubectl_already_reads_so_is_not_touched() {
    let text = "mode: 0644\nflag: on\nn: 1e3\n";
    check(text, "{mode: 420, flag: true, 'false': 1000.0}", text);
}

#[test]
fn a_string_that_any_reader_would_retype_is_quoted() {
    for text in [
        "y",
        "No",
        "0644",
        "1e3",
        "1_000",
        "null",
        "~",
        "",
        "12:30",
        "2026-01-02",
        "=",
        "<<",
        "a: b",
        "a #b",
        "- a",
        "*a",
        " a",
        ".5",
    ] {
        check(
            "a: x\nb: [x]\n",
            &format!("{{a: '{text}', b: ['{text}'], '{text}': 1}}"),
            &format!("a: \"{text}\"\nb: [\"{text}\"]\n\"{text}\": 1\n"),
        );
    }
}

#[test]
fn new_keys_go_last_in_the_style_of_their_neighbours() {
    check(
        "a:\n    'b': 'x'\n      # on b\n\n# on c\nc: 1\n",
        "a: {d: z, e: {f: 1}}",
        "a:\n    'b': 'x'\n      # on b\n    'd': 'z'\n    'e':\n        f: 1\n\n# on c\nc: 1\n",
    );
    check("a: \"true\"\n", "b: x", "a: \"true\"\nb: x\n");
    check(
        "a:\n  - 1\n",
        "b: [{c: [2], d: 3}]",
        "a:\n  - 1\nb:\n  - c:\n      - 2\n    d: 3\n",
    );
    check(
        "a:\n- 1\n",
        "b: [[2, 3], {}]",
        "a:\n- 1\nb:\n- - 2\n  - 3\n- {}\n",
    );
    check(
        "a: [] # none\nb:\n",
        "{a: [1], b: {c: 2}}",
        "a: # none\n- 1\nb:\n  c: 2\n",
    );
    check(
        "a: 1\n",
        "b: \"x\\n\\n  y\\n\"",
        "a: 1\nb: |\n  x\n\n    y\n",
    );
}

#[test]
fn new_items_look_like_the_ones_beside_them() {
    let add = |at: &str| format!("[{{op: add, path: /l/{at}, value: {{k: b, v: c}}}}]");
    check(
        "l:\n-   k: 'a'\n    v: \"a\"\n",
        &add("-"),
        "l:\n-   k: 'a'\n    v: \"a\"\n-   k: 'b'\n    v: \"c\"\n",
    );
    check(
        "l:\n  # on a\n  - { k: a }\n",
        &add("0"),
        "l:\n  - { k: b, v: c }\n  # on a\n  - { k: a }\n",
    );
    check(
        "l:\n- 1 # one\n# on two\n- 2\n",
        &add("1"),
        "l:\n- 1 # one\n- k: b\n  v: c\n# on two\n- 2\n",
    );
    check("l: [1,2] # c\n", "l: [0, 1, 2, 3]", "l: [0,1,2,3] # c\n");
    check(
        "l: [\n  1, # one\n  2 # two\n]\n",
        "l: [1, 2, 3]",
        "l: [\n  1, # one\n  2, # two\n  3\n]\n",
    );
    check(
        "l: [\n  1,\n]\n",
        "l: [0, 1, 2]",
        "l: [\n  0,\n  1,\n  2,\n]\n",
    );
    check("l:\n- - a\n", "l: [[z, a]]", "l:\n- - z\n  - a\n");
}

#[test]
fn a_removed_entry_takes_only_the_comments_on_its_own_lines() {
    check(
        "# above\na: 1 # own\n\n# below\nb: 2\n",
        "a: null",
        "# above\n\n# below\nb: 2\n",
    );
    check(
        "a: # own\n  # inside\n  x: |\n    # text\nb: 2\n",
        "a: null",
        "  # inside\nb: 2\n",
    );
    check(
        "l:\n- a: 1 # own\n  b: 2 # stays\n",
        "[{op: remove, path: /l/0/a}]",
        "l:\n- b: 2 # stays\n",
    );
    check(
        "l:\n- a: 1\n  # on b\n  b: 2\n",
        "[{op: remove, path: /l/0/a}]",
        "l:\n-\n  # on b\n  b: 2\n",
    );
    check(
        "m: # stays\n  a: 1 # own\nl:\n- 1\n",
        "{m: {a: null}, l: []}",
        "m: {} # stays\nl: []\n",
    );
    check(
        "m: { a: 1, b: 2, c: 3, d: 4 } # stays\n",
        "m: {a: null, c: null, d: null}",
        "m: { b: 2 } # stays\n",
    );
    check(
        "m: {\n  a: 1, # stays\n  b: 2 # own\n}\n",
        "m: {b: null}",
        "m: {\n  a: 1 # stays\n}\n",
    );
    check(
        "m:\n  a: 1\nz: 1\n",
        "m: {a: null, b: 2}",
        "m:\n  b: 2\nz: 1\n",
    );
}

#[test]
fn a_comment_never_becomes_part_of_a_block_scalar() {
    check(
        "a: |\n  x\nb:\n  # inside\n  c: 1\n",
        "b: null",
        "a: |\n  x\n# inside\n",
    );
    check(
        "a: x\n    # deep\nb: 1\n",
        "a: \"y\\nz\"",
        "a: \"y\\nz\"\n    # deep\nb: 1\n",
    );
    check(
        "x # stays\n---\n",
        "{a: 1, b: \"y\\nz\"}",
        "a: 1\nb: |-\n  y\n  z\n# stays\n---\n",
    );
    check(
        "a: |+\n  x\nb: 1\n\nc: 1\n",
        "b: null",
        "a: |+\n  x\nc: 1\n",
    );
    check("a: |+\n  x\n\n", "b: 1", "a: |+\n  x\n\nb: 1\n");
    let add = Patch::from_slice(PatchType::Merge, b"b: 1").unwrap();
    assert_eq!(patch("a: |\n  x", &add).unwrap(), "a: |\n  x\nb: 1");
    let lines = Patch::from_slice(PatchType::Merge, br#"b: "x\ny\n""#).unwrap();
    assert_eq!(patch("a: 1", &lines).unwrap(), "a: 1\nb: \"x\\ny\\n\"");
}

#[test]
fn an_item_that_changes_places_takes_its_text_along() {
    let a = "- name: a # first\n  mode: 0644\n";
    let b = "- {name: b, v: '1'}\n";
    check(
        &format!("l:\n{a}{b}"),
        "l: [{name: b, v: '2'}, {name: a, mode: 420}]",
        &format!("l:\n{}{a}", b.replace('1', "2")),
    );
}

#[test]
fn json_stays_json_with_its_own_spacing() {
    let change = "{a: null, b: [1, {c: on}], d: {e: 'no'}}";
    check(
        "{\"a\":1,\"b\":[1]}\n",
        change,
        "{\"b\":[1,{\"c\":true}],\"d\":{\"e\":\"no\"}}\n",
    );
    check(
        "{\"a\": 1, \"b\": []}\n",
        change,
        "{\"b\": [1, {\"c\": true}], \"d\": {\"e\": \"no\"}}\n",
    );
    check(
        "{\n\t\"x\": \"\\ud83d\\ude00\\/\"\n}\n",
        "d: {e: [f]}",
        "{\n\t\"x\": \"\\ud83d\\ude00\\/\",\n\t\"d\": {\n\t\t\"e\": [\n\t\t\t\"f\"\n\t\t]\n\t}\n}\n",
    );
}

#[test]
fn of_duplicate_keys_the_last_is_edited_and_all_are_removed() {
    check(
        "a: 1\nb: 1\na: 2\nb: 2\nc: 3\n",
        "{a: 9, b: null}",
        "a: 1\na: 9\nc: 3\n",
    );
}

#[test]
fn an_edit_through_an_alias_or_merge_changes_only_that_place() {
    let base = "base: &b\n  x: 1\n  z: 2\n";
    let on = |rest: &str| format!("{base}{rest}");
    check(
        &on("use: *b # c\n"),
        "use: {x: 5}",
        &on("use: # c\n  x: 5\n  z: 2\n"),
    );
    check(
        &on("use:\n  <<: *b\n"),
        "use: {x: 5}",
        &on("use:\n  <<: *b\n  x: 5\n"),
    );
    check(
        &on("use:\n  x: 0\n  <<: *b\n"),
        "use: {x: 5}",
        &on("use:\n  <<: *b\n  x: 5\n"),
    );
    check(
        &on("use:\n  <<: *b\n  w: 3\n"),
        "use: {x: null}",
        &on("use:\n  w: 3\n  z: 2\n"),
    );
}

#[test]
fn an_edit_that_would_leak_through_an_anchor_is_refused_with_both_lines() {
    let both = Patch::from_slice(PatchType::Merge, b"{a: 2, b: 3}").unwrap();
    assert!(
        patch("a: &x 1\nb: *x\nc: *x\n", &both)
            .unwrap_err()
            .to_string()
            .contains("alias on line 3")
    );
    for change in ["base: {x: 5}", "base: {y: 5}", "base: null"] {
        let error = patch(
            "# c\nbase: &b\n  x: 1\nuse: *b\n",
            &Patch::from_slice(PatchType::Merge, change.as_bytes()).unwrap(),
        )
        .unwrap_err();
        assert_eq!(error.code(), "manifest-unsafe-edit");
        assert_eq!(error.line(), Some(2));
        assert!(error.to_string().contains("alias on line 4"), "{error}");
    }
}

#[test]
fn a_file_inside_a_string_is_edited_in_place() {
    let literal = "kind: ConfigMap\ndata:\n  f: | # header\n    # top\n    a: '1' # one\n    \n    b:\n      c: 0644\nz: 1\n";
    let edited = literal
        .replace("'1'", "'2'")
        .replace("0644\n", "0644\n      d:\n      - x\n");
    check(literal, "data: {f: {a: '2', b: {d: [x]}}}", &edited);
    check(
        literal,
        "[{op: test, path: /data/f/b/c, value: 420}, {op: move, from: /data/f/a, path: /z}]",
        &literal
            .replace("    a: '1' # one\n", "")
            .replace("z: 1", "z: \"1\""),
    );

    let folded = "kind: X\nf: \"a: 1 # caf\\u00e9\\nb: long\\\n  \\ line\\nc: 2\\n\"\n";
    check(
        folded,
        "f: {c: 3, d: \"on\"}",
        &folded.replace("c: 2", "c: 3\\nd: \\\"on\\\""),
    );
    check(
        "f: '{\"Network\": \"10.1.0.0/16\"}'\n",
        "f: {Network: 10.2.0.0/16, MTU: 1}",
        "f: '{\"Network\": \"10.2.0.0/16\", \"MTU\": 1}'\n",
    );
    check(
        "{\"f\": \"a: 1\\n\\u003c: 2\\n\"}\n",
        "f: {a: 2}",
        "{\"f\": \"a: 2\\n\\u003c: 2\\n\"}\n",
    );
    check(
        "kind: X\nf: |\n  g: |\n    h: 1\n",
        "f: {g: {h: 2}}",
        "kind: X\nf: |\n  g: |\n    h: 2\n",
    );
    check(
        "kind: X\nf: |\n  # empty\n",
        "f: {h: 2}",
        "kind: X\nf: |\n  # empty\n  h: 2\n",
    );
}

#[test]
fn an_item_of_a_list_is_edited_in_the_lists_style() {
    let change = "{kind: A, metadata: {name: x}, v: {w: [1]}}";
    let block = "items:\n  # on x\n  - kind: A\n    metadata:\n      name: x\n@\n  # on z\n  - {kind: A}\nkind: List\n";
    check(
        &block.replace('@', ""),
        change,
        &block.replace('@', "    v:\n      w:\n        - 1\n"),
    );
    let last = "kind: List\nitems:\n- kind: A\n  metadata: {name: x}\n";
    check(last, change, &format!("{last}  v:\n    w:\n    - 1\n"));
    let json = "{\n  \"items\": [\n    {\n      \"kind\": \"A\",\n      \"metadata\": {\"name\": \"x\"}@\n    }\n  ],\n  \"kind\": \"List\"\n}\n";
    let added = ",\n      \"v\": {\n        \"w\": [\n          1\n        ]\n      }";
    check(&json.replace('@', ""), change, &json.replace('@', added));
    let shared =
        "kind: List\nitems:\n- {kind: B, v: &v {w: []}}\n- {kind: A, metadata: {name: x}, v: @}\n";
    check(
        &shared.replace('@', "*v"),
        change,
        &shared.replace('@', "{w: [1]}"),
    );
}

#[test]
fn a_key_called_items_makes_no_list() {
    check(
        "items:\n- a: 1\n- a: 2\n",
        "[{op: replace, path: /items/1/a, value: 3}]",
        "items:\n- a: 1\n- a: 3\n",
    );
}

#[test]
fn a_json_patch_edits_the_very_items_that_it_names() {
    let volume = "l:\n- name: old # why\n  secret:\n    name: s # vault\n    mode: 0400\n";
    let renames = "[{op: replace, path: /l/0/name, value: new}, {op: replace, path: /l/0/secret/name, value: t}]";
    check(
        volume,
        renames,
        &volume.replace("old", "new").replace(" s ", " t "),
    );
    check(
        "l:\n- a # A\n- b # B\n",
        "[{op: remove, path: /l/0}, {op: replace, path: /l/0, value: c}]",
        "l:\n- c # B\n",
    );
    check(
        "- 1 # A\n- 2 # B\n",
        "[{op: replace, path: /0, value: 2}, {op: replace, path: /1, value: 3}]",
        "- 2 # A\n- 3 # B\n",
    );
    check(
        "l:\n- a # A\n- a # B\n",
        "[{op: remove, path: /l/0}]",
        "l:\n- a # B\n",
    );
    check(
        "f: |\n  - a # A\n  - a # B\n",
        "[{op: remove, path: /f/0}]",
        "f: |\n  - a # B\n",
    );
    for list in ["kind: List\nitems:\n", "x: &x 1\nkind: List\nitems:\n"] {
        check(
            &format!("{list}- l:\n  - a # A\n  - a # B\n"),
            "[{op: remove, path: /l/0}]",
            &format!("{list}- l:\n  - a # B\n"),
        );
    }
}

#[test]
fn comments_in_a_flow_collection_outlive_its_entries_and_move_with_them() {
    check("a: [\n  # none yet\n]\n", "a: [q]", "# none yet\na:\n- q\n");
    check(
        "m:\n  a: {\n    # own\n    x: 1\n  }\n",
        "m: {a: {x: null}}",
        "m:\n  # own\n  a: {}\n",
    );
    check(
        "l: [\n  a, # A\n  b, # B\n]\n",
        "l: [b, a]",
        "l: [\n  b, # B\n  a, # A\n]\n",
    );
    check(
        "l: [\n  a, # A\n  b,\n  c # C\n]\n",
        "l: [b, c, a]",
        "l: [\n  b,\n  c, # C\n  a # A\n]\n",
    );
    check("{\"a\": 1,\n \"b\": 2}\n", "b: null", "{\"a\": 1}\n");
    check("a: {x: }\n", "a: {b: 1}", "a: {x: , b: 1 }\n");
}

#[test]
fn a_block_scalar_that_ends_an_embedded_file_has_no_final_newline() {
    let file = |inner: &str| format!("kind: X\nf: |-\n  {}\n", inner.replace('\n', "\n  "));
    let before = file("b: 1\na: |\n  x");
    check(&before, "f: {a: x, b: 2}", &file("b: 2\na: |\n  x"));
    check(&before, "f: {c: 1}", &file("b: 1\na: |-\n  x\nc: 1"));
    check(&before, "f: {a: \"x\\n\"}", &file("b: 1\na: \"x\\n\""));
}
