//! The inputs and helpers that the benchmarks share.
//!
//! Every benchmark of patching makes the same edit: it sets one environment variable of a
//! DaemonSet, in a manifest of Calico's size and in 40 copies of that manifest.

pub mod cluster;
pub mod measure;

use std::fmt::Write;

use granit_parser::Parser;

/// The name of the DaemonSet to edit, which is also the name of its container.
pub const TARGET: &str = "calico-node";
/// The environment variable to set. Calico's real manifest has it too, so the benchmarks can run on
/// that manifest instead of the made-up one.
pub const VARIABLE: &str = "CALICO_DISABLE_FILE_LOGGING";
/// Its new value.
pub const VALUE: &str = "changed";

/// Returns the edit as a strategic merge patch.
pub fn patch_text() -> String {
    let container = format!("{{name: {TARGET}, env: [{{name: {VARIABLE}, value: {VALUE}}}]}}");
    format!(
        "{{kind: DaemonSet, metadata: {{name: {TARGET}}}, spec: {{template: {{spec: {{containers: [{container}]}}}}}}}}"
    )
}

/// A made-up manifest of about 250 KB with the shape of Calico's: many CRDs, then a DaemonSet.
pub fn made_up_manifest() -> String {
    let mut text = String::new();
    for crd in 0..20 {
        _ = write!(
            text,
            "---\n# Part {crd}\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
        );
        _ = write!(
            text,
            "metadata:\n  name: kind{crd}.example.com\nspec:\n  versions:\n  - name: v1\n    schema:\n"
        );
        text += "      openAPIV3Schema:\n        properties:\n          spec:\n            properties:\n";
        let margin = " ".repeat(14);
        for field in 0..38 {
            _ = write!(
                text,
                "{margin}setting{field}:\n{margin}  description: Setting {field} decides how the agent treats traffic\n"
            );
            _ = writeln!(
                text,
                "{margin}    that no rule matches. It takes effect when the agent next starts."
            );
            _ = write!(
                text,
                "{margin}  items:\n{margin}    pattern: ^[a-z]+$\n{margin}    type: string\n{margin}  type: array\n"
            );
        }
    }
    _ = write!(
        text,
        "---\nkind: DaemonSet\napiVersion: apps/v1\nmetadata:\n  name: {TARGET}\nspec:\n  template:\n    spec:\n"
    );
    _ = write!(
        text,
        "      containers:\n        - name: {TARGET}\n          env:\n"
    );
    for name in (0..60)
        .map(|number| format!("SETTING_{number}"))
        .chain([VARIABLE.to_owned()])
    {
        _ = write!(
            text,
            "            # About {name}.\n            - name: {name}\n              value: \"true\"\n"
        );
    }
    text
}

/// Joins 40 copies of a manifest. The DaemonSet is renamed in all but the last, so that the patch
/// still makes only one edit.
pub fn large_manifest(manifest: &str) -> String {
    let mut text = String::new();
    for copy in 1..40 {
        text += &manifest.replace(TARGET, &format!("copy-{copy}"));
    }
    text + manifest
}

/// Runs the parser that kuberefit uses over a text, and returns only the number of YAML events.
pub fn bare_parse(text: &str) -> usize {
    Parser::new_from_str(text).map_while(Result::ok).count()
}
