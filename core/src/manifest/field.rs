//! Finds and changes one string or one object in a YAML or JSON text. A plan's steps use this to edit files.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::parse::Reader;
use super::path::FieldPath;
use super::rewrite::rewrite;
use super::tree::{Document, Node};
use crate::error::{Error, Result};
use crate::text;

/// Chooses one object among the documents of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selector {
    pub kind: String,
    pub name: String,
}

impl Selector {
    fn selects(&self, root: Node<'_>) -> bool {
        let kind = root.get("kind").and_then(Node::text);
        if kind != Some(&self.kind) {
            return false;
        }
        let name = root
            .get("metadata")
            .and_then(|metadata| metadata.get("name"));
        name.and_then(Node::text) == Some(&self.name)
    }
}

/// The one document that the selector chooses or, without a selector, the text's only document.
///
/// The whole text is parsed, so a mistake anywhere in it is an error.
fn select_document<'a>(text: &'a str, selector: Option<&Selector>) -> Result<Option<Document<'a>>> {
    let mut reader = Reader::new(text);
    let mut found: Option<Document<'a>> = None;
    while let Some(document) = reader.next_document()? {
        if selector.is_some_and(|selector| !selector.selects(document.root())) {
            continue;
        }
        if let Some(first) = &found {
            let first_line = first.root().line();
            let message = format!(
                "only one such document is expected, but there is another at line \
                 {first_line}; remove one of them"
            );
            return Err(Error::new("manifest-ambiguous", message).on_line(document.root().line()));
        }
        found = Some(document);
    }
    Ok(found)
}

/// The text's document, if it has one. A second document is an error.
pub(super) fn only_document(text: &str) -> Result<Option<Document<'_>>> {
    let no_selector = None;
    select_document(text, no_selector)
}

/// The object that the selector chooses, if the text has it.
pub(crate) fn read_object(text: &str, selector: &Selector) -> Result<Option<Value>> {
    let document = select_document(text, Some(selector))?;
    document.map(|found| found.root().value()).transpose()
}

/// Changes the object that the selector chooses, and keeps every other document as it is.
pub(crate) fn edit_object(
    text: &str,
    selector: &Selector,
    change: impl FnOnce(&mut Value) -> Result<()>,
) -> Result<String> {
    let Selector { kind, name } = selector;
    let missing = || Error::new("manifest-no-field", format!("there is no {kind} {name}"));
    let document = select_document(text, Some(selector))?.ok_or_else(missing)?;
    let replacement = rewrite(&document, |root, _| change(root))?;
    Ok(text::splice(text, replacement))
}

/// The text of the scalar at a path, and its line.
pub(crate) fn find_string(
    text: &str,
    selector: Option<&Selector>,
    path: &FieldPath,
) -> Result<Option<(String, usize)>> {
    let Some(document) = select_document(text, selector)? else {
        return Ok(None);
    };
    let Some(node) = path.find_node(document.root()) else {
        return Ok(None);
    };
    Ok(node.text().map(|found| (found.to_owned(), node.line())))
}

/// Replaces the scalar at a path with a string. The old quoting style is kept, unless the new
/// string cannot be written in that style.
pub(crate) fn set_string(
    text: &str,
    selector: Option<&Selector>,
    path: &FieldPath,
    new: &str,
) -> Result<String> {
    let missing = || Error::new("manifest-no-field", format!("there is no value at {path}"));
    let document = select_document(text, selector)?.ok_or_else(missing)?;
    let current = path.find_node(document.root()).and_then(Node::text);
    if current.is_none() {
        return Err(missing());
    }
    let replacement = rewrite(&document, |root, _| {
        path.set(root, Some(new.into())).ok_or_else(missing)
    })?;
    Ok(text::splice(text, replacement))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str, path: &str, new: &str) -> Result<String> {
        set_string(text, None, &FieldPath::of(path), new)
    }

    #[test]
    fn only_the_value_changes_and_it_keeps_its_style() {
        for template in [
            "a: @ # why\nb: 0644\n",
            "\u{feff}# café\r\na: \"@\"\r\n",
            "a: '@'",
            "a: !!str @\n",
            "a: |-\n  @\n\nb: 1\n",
            "---\n---\n{a: @, b: [x]}\n---\n",
            "{\n\t\"a\": \"@\",\n\t\"b\": {}\n}",
            "a: 10.1.0.0/16\na: @\n",
        ] {
            let edited = set(&template.replace('@', "10.1.0.0/16"), "a", "10.2.0.0/16").unwrap();
            assert_eq!(edited, template.replace('@', "10.2.0.0/16"));
        }
    }

    #[test]
    fn a_string_that_would_be_retyped_is_quoted() {
        assert_eq!(set("a: x\n", "a", "on").unwrap(), "a: \"on\"\n");
        assert_eq!(set("a: x\n", "a", "1_000").unwrap(), "a: \"1_000\"\n");
        assert_eq!(set("a: 'x'\n", "a", "it's").unwrap(), "a: 'it''s'\n");
        assert_eq!(
            set("a: 'x'\n", "a", "b\n\u{85}").unwrap(),
            "a: \"b\\n\\u0085\"\n"
        );
    }

    #[test]
    fn an_alias_is_replaced_but_a_shared_anchor_is_refused() {
        assert_eq!(
            set("a: &x old\nb: *x\n", "b", "new").unwrap(),
            "a: &x old\nb: new\n"
        );
        assert_eq!(
            set("a: &x old\nb: *x\n", "a", "new").unwrap_err().code(),
            "manifest-unsafe-edit"
        );
        assert_eq!(
            set("a: &x {c: old}\nb: *x\n", "b.c", "new").unwrap(),
            "a: &x {c: old}\nb:\n  c: new\n"
        );
    }

    #[test]
    fn a_merge_wins_over_earlier_keys_and_its_first_source_over_later_ones() {
        let find = |text: &str| {
            find_string(text, None, &FieldPath::of("m.k"))
                .unwrap()
                .unwrap()
                .0
        };
        let anchors = "a: &a {k: first}\nb: &b {k: second}\n";
        assert_eq!(find(&format!("{anchors}m: {{<<: *a, k: own}}")), "own");
        assert_eq!(find(&format!("{anchors}m: {{k: own, <<: *a}}")), "first");
        assert_eq!(find(&format!("{anchors}m: {{<<: [*a, *b]}}")), "first");
    }

    #[test]
    fn a_fault_in_another_document_is_an_error_with_its_place() {
        let selector = Selector {
            kind: "A".into(),
            name: "a".into(),
        };
        let text = "kind: A\nmetadata: {name: a}\nv: x\n---\nb: c: d\n";
        let error = set_string(text, Some(&selector), &FieldPath::of("v"), "z").unwrap_err();
        assert_eq!((error.code(), error.line()), ("yaml-syntax", Some(5)));
    }

    #[test]
    fn cycles_bombs_and_deep_nesting_are_refused() {
        let code = |text: &str| set(text, "a", "b").unwrap_err().code();
        assert_eq!(code("a: &x [*x]"), "yaml-alias-cycle");
        assert_eq!(code(&"[".repeat(100_000)), "too-deep");
        assert_eq!(code(&"- ".repeat(20_000)), "too-deep");
        let levels = |count: usize, copies: usize| {
            let level = |n: usize| {
                format!(
                    "k{n}: &k{n} [{}]\n",
                    vec![format!("*k{}", n - 1); copies].join(",")
                )
            };
            "k0: &k0 x\n".to_owned() + &(1..count).map(level).collect::<String>()
        };
        assert_eq!(code(&levels(10, 9)), "too-large");
        assert_eq!(code(&levels(200, 1)), "too-deep");
    }
}
