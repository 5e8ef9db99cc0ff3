//! Checks that no layer of the crate imports from one below it. `src/lib.rs` lists the layers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The number of each module's layer, counted from the top.
fn layers() -> BTreeMap<String, usize> {
    let mut layers = BTreeMap::new();
    let mut layer = 0;
    for line in fs::read_to_string("src/lib.rs").unwrap().lines() {
        if line.starts_with("// Layer:") {
            layer += 1;
        }
        if let Some(declaration) = line.trim_start_matches("pub ").strip_prefix("mod ") {
            layers.insert(declaration.trim_end_matches(';').to_owned(), layer);
        }
    }
    layers
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        let file = path.with_extension("rs");
        return if file.exists() {
            vec![file]
        } else {
            Vec::new()
        };
    }
    let entries = fs::read_dir(path).unwrap();
    entries
        .flat_map(|entry| rust_files(&entry.unwrap().path()))
        .collect()
}

fn first_word(text: &str) -> &str {
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    text.trim_start().split(is_separator).next().unwrap()
}

/// The first segment of each path in a group such as `{a::b, c::{d, e}}`. `group` starts after the
/// opening brace.
fn first_segments(group: &str) -> Vec<&str> {
    let mut segments = vec![first_word(group)];
    let mut depth = 0;
    for (index, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => segments.push(first_word(&group[index + 1..])),
            _ => {}
        }
    }
    segments.retain(|segment| !segment.is_empty());
    segments
}

/// The names that a file's code takes from the crate's root. `depth` is how many modules lie between
/// the root and the file's items.
fn names_from_root(source: &str, depth: usize) -> Vec<String> {
    let without_tests = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let is_code = |line: &&str| {
        !line.trim_start().starts_with("//")
            && !line.contains("schemars(")
            && !line.contains("with = \"")
    };
    let code = Vec::from_iter(without_tests.lines().filter(is_code)).join("\n");
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        match path.strip_prefix('{') {
            Some(group) => names.extend(first_segments(group)),
            None => names.push(first_word(path)),
        }
    }
    names.into_iter().map(String::from).collect()
}

#[test]
fn no_layer_imports_from_one_below_it() {
    let layers = layers();
    let last_layer = *layers.values().max().unwrap();
    assert!(last_layer > 5, "the layers were not found in lib.rs");

    let mut faults = Vec::new();
    for (module, &layer) in &layers {
        for file in rust_files(&Path::new("src").join(module)) {
            let depth = file.components().count() - if file.ends_with("mod.rs") { 2 } else { 1 };
            for name in names_from_root(&fs::read_to_string(&file).unwrap(), depth) {
                // Any other name is a re-export of the root, and counts as part of the last layer.
                if layers.get(&name).copied().unwrap_or(last_layer) > layer {
                    faults.push(format!("{} imports crate::{name}", file.display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_form_of_an_import_is_seen() {
    let source =
        "use crate::{a::{x, y}, b};\nuse super::super::c::z;\nlet _ = crate::d::f();\n// crate::e";
    assert_eq!(names_from_root(source, 2), ["a", "b", "c", "d"]);
}
