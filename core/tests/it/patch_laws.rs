//! Property tests on documents in mixed styles: patching the text gives the same value as patching
//! the parsed document, and unrelated lines are unchanged.

use kuberefit::manifest::{Patch, PatchType, patch};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

/// A value, with random numbers (`dice`) that choose the style of each node.
#[derive(Debug, Clone)]
enum Tree {
    Leaf(u8),
    Branch {
        is_map: bool,
        dice: u8,
        children: Vec<(u8, Tree)>,
    },
}

fn tree() -> impl Strategy<Value = Tree> {
    let branch = |child: BoxedStrategy<Tree>, min_children| {
        let parts = (
            prop::bool::weighted(0.6),
            any::<u8>(),
            prop::collection::vec((any::<u8>(), child), min_children..4),
        );
        parts.prop_map(|(is_map, dice, children)| Tree::Branch {
            is_map,
            dice,
            children,
        })
    };
    branch(
        any::<u8>()
            .prop_map(Tree::Leaf)
            .prop_recursive(3, 24, 3, move |child| branch(child, 0))
            .boxed(),
        1,
    )
}

/// The document being written. Each line has the JSON pointers of the nodes that are on it.
#[derive(Default)]
struct Page {
    lines: Vec<(String, Vec<String>)>,
    scalar_count: usize,
}

impl Page {
    fn write(&mut self, text: &str, pointer: &str) {
        let (line, pointers) = self.lines.last_mut().unwrap();
        *line += text;
        pointers.push(pointer.to_owned());
    }

    fn start_line(&mut self, text: String) {
        self.lines.push((text, Vec::new()));
    }

    fn maybe_comment(&mut self, dice: u8) {
        if dice.is_multiple_of(3) {
            self.lines.last_mut().unwrap().0 += "  # at the end";
        }
    }

    /// Writes a unique scalar, so that a lost line cannot be mistaken for another line.
    /// `column` is that of its key or dash, or `None` inside a flow collection.
    fn leaf(&mut self, dice: u8, column: Option<usize>, pointer: &str) -> Value {
        self.scalar_count += 1;
        let n = self.scalar_count;
        let (written, value) = match (dice % 7, column) {
            (0, _) => (n.to_string(), json!(n)),
            (1, _) => (format!("'it''s {n}'"), json!(format!("it's {n}"))),
            (2, _) => (format!("\"é\\t{n}\""), json!(format!("é\t{n}"))),
            (3, Some(_)) => ("|-".to_owned(), json!(format!("# {n}\nx"))),
            (4, Some(_)) => (">-".to_owned(), json!(format!("# {n} x"))),
            _ => (format!("v{n}"), json!(format!("v{n}"))),
        };
        self.write(&written, pointer);
        if let Some(column) = column {
            self.maybe_comment(dice / 7);
            let is_block_scalar = written.ends_with('-');
            if is_block_scalar {
                // The first line looks like a comment, but is part of the scalar.
                for line in [format!("# {n}"), "x".to_owned()] {
                    self.start_line(" ".repeat(column + 2));
                    self.write(&line, pointer);
                }
            }
        }
        value
    }

    /// Writes a node in flow style, such as `{k0: [1, 2]}`.
    fn flow(&mut self, tree: &Tree, pointer: &str) -> Value {
        let (is_map, dice, children) = match tree {
            Tree::Leaf(dice) => return self.leaf(*dice, None, pointer),
            Tree::Branch {
                is_map,
                dice,
                children,
            } => (is_map, dice, children),
        };
        let pad = if dice % 2 == 0 { " " } else { "" };
        self.write(
            &format!("{}{pad}", if *is_map { "{" } else { "[" }),
            pointer,
        );
        let mut values = Vec::new();
        for (index, (_, child)) in children.iter().enumerate() {
            let key = if *is_map {
                format!("k{index}: ")
            } else {
                String::new()
            };
            self.write(
                &format!("{}{key}", if index > 0 { ", " } else { "" }),
                pointer,
            );
            values.push(self.flow(child, &child_of(pointer, *is_map, index)));
        }
        self.write(
            &format!("{pad}{}", if *is_map { "}" } else { "]" }),
            pointer,
        );
        collected(*is_map, values)
    }

    /// Writes a node after its key or dash, which is in `column`.
    fn node(&mut self, tree: &Tree, column: usize, in_list: bool, pointer: &str) -> Value {
        match tree {
            Tree::Leaf(dice) => {
                self.write(" ", pointer);
                self.leaf(*dice, Some(column), pointer)
            }
            Tree::Branch { dice, children, .. } if children.is_empty() || dice % 4 == 0 => {
                self.write(" ", pointer);
                let value = self.flow(tree, pointer);
                self.maybe_comment(dice / 4);
                value
            }
            Tree::Branch {
                is_map,
                dice,
                children,
            } => {
                // A compact collection starts on the line of its parent's dash.
                let is_compact = in_list && dice % 4 != 1;
                let indent = if is_compact {
                    2
                } else {
                    // Only a list under a key may have no indentation.
                    let min_indent = if *is_map || in_list { 1 } else { 0 };
                    [min_indent, 2, 4][usize::from(dice / 4 % 3)]
                };
                if is_compact {
                    self.write(" ", pointer)
                } else {
                    self.maybe_comment(dice / 12)
                }
                self.entries(*is_map, children, column + indent, is_compact, pointer)
            }
        }
    }

    /// Writes the entries of a mapping or a list in block style.
    fn entries(
        &mut self,
        is_map: bool,
        children: &[(u8, Tree)],
        column: usize,
        is_compact: bool,
        pointer: &str,
    ) -> Value {
        let mut values = Vec::new();
        for (index, (dice, child)) in children.iter().enumerate() {
            if index > 0 || !is_compact {
                match dice % 5 {
                    0 => self.start_line(String::new()),
                    1 => self.start_line(format!("{:column$}# above {}", "", self.lines.len())),
                    _ => {}
                }
                self.start_line(" ".repeat(column));
            }
            let pointer = child_of(pointer, is_map, index);
            if is_map {
                let quote = if dice % 7 == 0 { "\"" } else { "" };
                self.write(&format!("{quote}k{index}{quote}:"), &pointer);
            } else {
                self.write("-", &pointer);
            }
            values.push(self.node(child, column, !is_map, &pointer));
        }
        collected(is_map, values)
    }
}

fn child_of(pointer: &str, is_map: bool, index: usize) -> String {
    format!("{pointer}/{}{index}", if is_map { "k" } else { "" })
}

fn collected(is_map: bool, values: Vec<Value>) -> Value {
    if is_map {
        values
            .into_iter()
            .enumerate()
            .map(|(index, value)| (format!("k{index}"), value))
            .collect()
    } else {
        values.into()
    }
}

/// Writes the tree as YAML, and returns the document with the value that it should parse to.
fn page(tree: &Tree) -> (Page, Value) {
    let Tree::Branch {
        is_map, children, ..
    } = tree
    else {
        unreachable!()
    };
    let mut page = Page::default();
    let value = page.entries(*is_map, children, 0, false, "");
    (page, value)
}

/// The JSON pointer of every node below `value`, which is itself at `pointer`.
fn pointers(value: &Value, pointer: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (format!("{pointer}/{key}"), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (format!("{pointer}/{index}"), child))
            .collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(path, child)| [vec![path.clone()], pointers(child, &path)].concat())
        .collect()
}

fn new_value() -> impl Strategy<Value = Value> {
    let texts = [
        "x",
        "",
        "on",
        "1e3",
        "a: b",
        "a, b]",
        " lead",
        "two\nlines",
        "ends\n",
        "\n\n",
        "é\u{85}\"'",
        "- x",
        "#",
    ];
    let leaf = prop_oneof![
        select(texts.to_vec()).prop_map(Value::from),
        Just(Value::Null),
        Just(json!(true)),
        Just(json!(-1.5))
    ];
    leaf.prop_recursive(2, 6, 3, move |inner| {
        let map = prop::collection::vec((select(texts.to_vec()), inner.clone()), 0..3)
            .prop_map(Value::from_iter);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            map
        ]
    })
}

/// Builds a JSON patch operation on one path in the value. `add` inserts before a list item, or
/// into a collection.
fn operation(value: &Value, (op, place, new): &(&str, Index, Value)) -> Option<Value> {
    let all = Some(pointers(value, "")).filter(|all| !all.is_empty())?;
    let path = match (place.get(&all), *op) {
        (path, "add") if value.pointer(path)?.is_array() => format!("{path}/-"),
        (path, "add") if value.pointer(path)?.is_object() => format!("{path}/added"),
        (path, _) => path.clone(),
    };
    Some(json!({"op": op, "path": path, "value": new}))
}

/// Generates an edit: the operation's name, which path it acts on, and the new value.
fn choice() -> impl Strategy<Value = (&'static str, Index, Value)> {
    (
        select(&["add", "remove", "replace"][..]),
        any::<Index>(),
        new_value(),
    )
}

/// Applies the choices to the value, and returns the equivalent JSON patch.
fn edit(value: &mut Value, choices: &[(&str, Index, Value)]) -> Vec<Value> {
    let apply = |choice| {
        let operation = operation(value, choice)?;
        json_patch::patch(value, &[serde_json::from_value(operation.clone()).unwrap()]).unwrap();
        Some(operation)
    };
    choices.iter().filter_map(apply).collect()
}

fn saved(page: &Page, crlf: bool, ends_line: bool) -> String {
    let newline = if crlf { "\r\n" } else { "\n" };
    page.lines
        .iter()
        .map(|(line, _)| line.as_str())
        .collect::<Vec<_>>()
        .join(newline)
        + if ends_line { newline } else { "" }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn one_edit_changes_the_value_and_no_line_outside_it(tree in tree(), choice in choice(), (crlf, ends_line) in any::<(bool, bool)>()) {
        let (page, old) = page(&tree);
        let text = saved(&page, crlf, ends_line);
        let mut wanted = old.clone();
        let operations = edit(&mut wanted, &[choice]);
        let out = patch(&text, &Patch::new(PatchType::Json, &operations)?).map_err(|error| TestCaseError::fail(format!("{error}\n{text}\n{operations:?}")))?;
        prop_assert_eq!(&serde_yaml::from_str::<Value>(&out)?, &wanted, "{}\n{}", text, out);
        let newline = if crlf { "\r\n" } else { "\n" };
        prop_assert!(!text.contains('\n') || !out.replace(newline, "").contains(['\r', '\n']));
        prop_assert_eq!(out.ends_with('\n'), ends_line, "{:?} => {:?}", text, out);

        let path = operations[0]["path"].as_str().unwrap();
        let parent = path.rsplit_once('/').unwrap().0;
        let is_inside = |pointer: &String| pointer == path || pointer.starts_with(&format!("{path}/"));
        // Lines outside the edited path must survive, with two exceptions. The parent's line may
        // hold the edited node or its `{}`. If the first entry is removed, the second moves up to
        // the line of the dash.
        let is_second = |pointer: &String| path.ends_with('0') && *pointer == format!("{}1", &path[..path.len() - 1]);
        let mut rest = out.lines();
        for (line, on_it) in page.lines.iter().filter(|(line, _)| !line.is_empty()) {
            if !on_it.iter().any(|pointer| is_inside(pointer) || pointer == parent || is_second(pointer)) {
                // A comment may be unindented, so that it does not become part of a block scalar.
                let is_same = |kept: &str| kept == line || (on_it.is_empty() && kept.trim() == line.trim());
                prop_assert!(rest.any(is_same), "{line:?} is lost by {operations:?}:\n{text}\n=>\n{out}");
            }
        }
    }

    #[test]
    fn several_edits_at_once_give_the_value_and_keep_every_comment_line(tree in tree(), choices in prop::collection::vec(choice(), 2..8), ends_line in any::<bool>()) {
        let (page, mut wanted) = page(&tree);
        let text = saved(&page, false, ends_line);
        let operations = edit(&mut wanted, &choices);
        let out = patch(&text, &Patch::new(PatchType::Json, &operations)?).map_err(|error| TestCaseError::fail(format!("{error}\n{text}\n{wanted}")))?;
        prop_assert_eq!(serde_yaml::from_str::<Value>(&out)?, wanted, "{}\n{}", text, out);
        prop_assert_eq!(out.matches("# above").count(), text.matches("# above").count(), "{}\n{}", text, out);
    }

    #[test]
    fn an_item_of_a_list_takes_an_edit_without_disturbing_the_others(tree in tree(), choice in choice(), ends_line in any::<bool>()) {
        let (page, old) = page(&tree);
        let item = |name: &str| format!("- kind: {name}\n  top:\n    {}", saved(&page, false, false).replace('\n', "\n    "));
        let text = format!("kind: List\nitems:\n{}\n{}\n{}{}", item("A"), item("B"), item("A"), if ends_line { "\n" } else { "" });
        let mut new = old.clone();
        let mut operations = edit(&mut new, &[choice]);
        operations[0]["path"] = format!("/top{}", operations[0]["path"].as_str().unwrap()).into();
        let out = patch(&text, &Patch::new(PatchType::Json, &operations)?.kind("A"))?;
        let items = json!([{"kind": "A", "top": new}, {"kind": "B", "top": old}, {"kind": "A", "top": new}]);
        prop_assert_eq!(&serde_yaml::from_str::<Value>(&out)?["items"], &items);
        prop_assert!(out.contains(&item("B")));
    }

    #[test]
    fn json_comes_out_as_its_own_printer_would_write_it(tree in tree(), choice in choice(), pretty in any::<bool>()) {
        let print = |value: &Value| if pretty { format!("{value:#}\n") } else { value.to_string() };
        let mut value = json!({"first": 1, "top": page(&tree).1});
        let text = print(&value);
        let mut operations = edit(&mut value["top"], &[choice]);
        operations[0]["path"] = format!("/top{}", operations[0]["path"].as_str().unwrap()).into();
        let out = patch(&text, &Patch::new(PatchType::Json, &operations)?)?.replace("\\u0085", "\u{85}");
        // Print the parsed output for comparison: the patch preserves the order of keys, but the
        // expected value does not.
        let read: Value = serde_json::from_str(&out)?;
        prop_assert_eq!(&read, &value);
        prop_assert_eq!(out, print(&read));
    }
}
