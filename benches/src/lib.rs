//! The work that is measured. For a patch, one env value changes in a manifest of Calico's size,
//! and in 40 of them.

pub mod cluster;
pub mod measure;

use std::fmt::Write;

use granit_parser::Parser;

/// The DaemonSet to edit, and its container.
pub const TARGET: &str = "calico-node";
/// The variable to set. Calico's own manifest has it too, so that can be measured instead.
pub const VARIABLE: &str = "CALICO_DISABLE_FILE_LOGGING";
/// Its new value.
pub const VALUE: &str = "changed";

/// The edit as a strategic merge patch.
pub fn change() -> String {
    let container = format!("{{name: {TARGET}, env: [{{name: {VARIABLE}, value: {VALUE}}}]}}");
    format!(
        "{{kind: DaemonSet, metadata: {{name: {TARGET}}}, spec: {{template: {{spec: {{containers: [{container}]}}}}}}}}"
    )
}

/// A made-up manifest of about 250 KB with the shape of Calico's: many CRDs, then a DaemonSet.
pub fn manifest() -> String {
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

/// 40 copies. Only the last keeps the target's name.
pub fn large(manifest: &str) -> String {
    (1..40)
        .map(|copy| manifest.replace(TARGET, &format!("copy-{copy}")))
        .collect::<String>()
        + manifest
}

/// Runs the parser that kuberefit uses over a text, and keeps nothing. Gives the number of events.
pub fn bare_parse(text: &str) -> usize {
    Parser::new_from_str(text).map_while(Result::ok).count()
}
