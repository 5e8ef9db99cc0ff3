//! Writes the CEL expressions of the admission policy that pins a workload's pods.
//!
//! Each mutation evaluates to a list of JSON patches, and sees the pod as the earlier ones left it.

use serde_json::{Value, json};

use super::change::{AFFINITY_TERMS_PATH, PlacementChange};
use crate::labels::Requirement;
use crate::manifest::FieldPath;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::DEPLOYMENT;

/// A CEL condition that is true for every pod.
const ALWAYS: &str = "true";

/// Returns a condition that is true for the workload's pods.
///
/// It checks the owner reference. Labels would not do, because the pods of other workloads may have
/// the same ones, and an upgrade may change them.
pub(super) fn is_pod_of(workload: &ObjectRef) -> String {
    let is_owner = if workload.is(DEPLOYMENT) {
        let prefix = quoted(&format!("{}-", workload.name));
        let hash = r#"object.metadata.?labels[?"pod-template-hash"].orValue("")"#;
        format!(r#"o.kind == "ReplicaSet" && o.name == {prefix} + {hash}"#)
    } else {
        let kind = quoted(&workload.kind);
        let name = quoted(&workload.name);
        format!("o.kind == {kind} && o.name == {name}")
    };
    format!("object.metadata.?ownerReferences.orValue([]).exists(o, {is_owner})")
}

/// Returns one mutation for each thing that the pin removes or adds. `pinned_spec` is the result of
/// applying `change` to an empty pod spec.
pub(super) fn mutations(change: &PlacementChange, pinned_spec: &Value) -> Vec<String> {
    let mut mutations = Vec::new();
    // If an owner reverts the pod template, new pods may again select a role label that no node
    // has. So the policy removes such entries too.
    for key in &change.role_labels_no_node_has {
        mutations.push(remove_selector_entry(key, ALWAYS));
    }
    for requirement in change.affinity_requirements() {
        if let Some(condition) = selector_entry_violates(requirement) {
            mutations.push(remove_selector_entry(&requirement.key, &condition));
        }
    }

    if let Some(entries) = pinned_spec["nodeSelector"].as_object() {
        for (key, value) in entries {
            mutations.push(set_selector_entry(key, value));
        }
    }
    if let Some(tolerations) = pinned_spec["tolerations"].as_array() {
        mutations.extend(tolerations.iter().map(add_toleration));
    }
    if let Some(terms) = FieldPath::of(AFFINITY_TERMS_PATH).get(pinned_spec)
        && let Some(expressions) = terms[0]["matchExpressions"].as_array()
    {
        mutations.extend(expressions.iter().map(add_to_affinity_terms));
    }
    mutations
}

/// Returns a condition that is true if the pod's `nodeSelector` entry for the requirement's key
/// violates the requirement. Returns `None` if no value could.
fn selector_entry_violates(requirement: &Requirement) -> Option<String> {
    let key = quoted(&requirement.key);
    let values = literal(&json!(requirement.values));
    let is_listed = format!("object.spec.nodeSelector[{key}] in {values}");
    match requirement.operator.as_str() {
        "In" => Some(format!("!({is_listed})")),
        "NotIn" => Some(is_listed),
        "DoesNotExist" => Some(ALWAYS.into()),
        _ => None,
    }
}

fn remove_selector_entry(key: &str, condition: &str) -> String {
    let has_entry = format!(
        "has(object.spec.nodeSelector) && {} in object.spec.nodeSelector",
        quoted(key)
    );
    let path = selector_entry_pointer(key);
    let remove = format!(r#"JSONPatch{{op: "remove", path: {path}}}"#);
    format!("{has_entry} && {condition} ? [{remove}] : []")
}

fn set_selector_entry(key: &str, value: &Value) -> String {
    let set_entry = format!("[{}]", add_patch(&selector_entry_pointer(key), value));
    create_or_else("nodeSelector", &json!({key: value}), set_entry)
}

fn add_toleration(toleration: &Value) -> String {
    let is_present = format!(
        "object.spec.tolerations.exists(e, {})",
        entry_matches(toleration)
    );
    let append = add_patch(&quoted("/spec/tolerations/-"), toleration);
    let append_if_missing = format!("{is_present} ? [] : [{append}]");
    create_or_else("tolerations", &json!([toleration]), append_if_missing)
}

/// Returns a mutation that adds a match expression to each term of the pod's required node
/// affinity, or creates the affinity if there is none.
fn add_to_affinity_terms(expression: &Value) -> String {
    let lacks_expression = format!(
        "has(t.matchExpressions) && !t.matchExpressions.exists(e, {})",
        entry_matches(expression)
    );
    let append = patch_each_term(&lacks_expression, "matchExpressions/-", expression);

    // A term with neither list matches no node, and is left as it is.
    let has_only_match_fields = "!has(t.matchExpressions) && has(t.matchFields)";
    let create_list = patch_each_term(
        has_only_match_fields,
        "matchExpressions",
        &json!([expression]),
    );

    let new_terms = json!([{"matchExpressions": [expression]}]);
    let narrow_existing_terms = format!("{append} + {create_list}");
    create_or_else(AFFINITY_TERMS_PATH, &new_terms, narrow_existing_terms)
}

/// Adds `value` at `field` in each node affinity term `t` for which `condition` is true.
fn patch_each_term(condition: &str, field: &str, value: &Value) -> String {
    let terms_pointer = AFFINITY_TERMS_PATH.replace('.', "/");
    let path = format!(r#""/spec/{terms_pointer}/" + string(i) + "/{field}""#);
    let patch = add_patch(&path, value);
    format!("object.spec.{AFFINITY_TERMS_PATH}.transformList(i, t, {condition}, {patch})")
}

/// Returns an expression that creates a field of the pod spec with `value`, along with any missing
/// parents. If the field exists, the expression evaluates `otherwise`.
fn create_or_else(dotted_path: &str, value: &Value, otherwise: String) -> String {
    let keys: Vec<&str> = dotted_path.split('.').collect();
    let mut expression = otherwise;
    // For `a.b` this builds `!has(a) ? [add a] : !has(a.b) ? [add a.b] : otherwise`, from the right.
    for depth in (1..=keys.len()).rev() {
        let (outer_keys, inner_keys) = keys.split_at(depth);
        let mut nested_value = value.clone();
        for &key in inner_keys.iter().rev() {
            nested_value = json!({key: nested_value});
        }
        let pointer = quoted(&format!("/spec/{}", outer_keys.join("/")));
        let create = add_patch(&pointer, &nested_value);
        let field = outer_keys.join(".");
        expression = format!("!has(object.spec.{field}) ? [{create}] : {expression}");
    }
    expression
}

/// Returns a JSON patch that adds `value`. `path` is a CEL expression that gives a JSON pointer.
fn add_patch(path: &str, value: &Value) -> String {
    let value = literal(value);
    format!(r#"JSONPatch{{op: "add", path: {path}, value: {value}}}"#)
}

/// Returns a condition that is true if the list entry `e` has every field of `expected`.
fn entry_matches(expected: &Value) -> String {
    let mut comparisons = Vec::new();
    for (key, value) in expected.as_object().into_iter().flatten() {
        comparisons.push(format!("has(e.{key}) && e.{key} == {}", literal(value)));
    }
    comparisons.join(" && ")
}

fn selector_entry_pointer(key: &str) -> String {
    let escaped_key = key.replace('~', "~0").replace('/', "~1");
    quoted(&format!("/spec/nodeSelector/{escaped_key}"))
}

/// CEL writes a string as JSON does.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

/// Writes a JSON value as a CEL literal.
pub(super) fn literal(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(literal).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            // The values of a CEL map must all have the same type. `dyn` gives them one.
            let needs_dyn = fields.len() > 1 && !fields.values().all(Value::is_string);
            let mut entries = Vec::new();
            for (key, field) in fields {
                let mut field_literal = literal(field);
                if needs_dyn {
                    field_literal = format!("dyn({field_literal})");
                }
                entries.push(format!("{}: {field_literal}", quoted(key)));
            }
            format!("{{{}}}", entries.join(", "))
        }
        scalar => scalar.to_string(),
    }
}
