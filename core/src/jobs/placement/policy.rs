//! A MutatingAdmissionPolicy that pins a workload's pods as they are created, whatever its template says.

use serde_json::{Value, json};

use super::Survey;
use super::change::{Change, Label, TERMS};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Condition, Draft, FieldEdits, Finding, Place, Step, Target};
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT};
use crate::snapshot::{Kind, ObjectRef, Snapshot};
use crate::{platform, text};

const GROUP: &str = "admissionregistration.k8s.io";
const POLICY: Kind = Kind::new("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy");
const BINDING: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingAdmissionPolicyBinding",
);
/// Each version of the API, and the minor versions of Kubernetes in which it has this kind.
const VERSIONS: [(&str, u32, u32); 3] = [
    ("v1", 36, u32::MAX),
    ("v1beta1", 34, 35),
    ("v1alpha1", 32, 35),
];

/// The API version under which the server has the kind, if it does.
fn version(snapshot: &Snapshot) -> Result<Option<String>> {
    let minor = platform::minor(snapshot)?.unwrap_or_default();
    let possible = VERSIONS
        .iter()
        .filter(|(_, first, last)| (*first..=*last).contains(&minor));
    // Whoever could list them by hand has a server that serves them.
    let is_served = |api: &String| {
        snapshot
            .serves(api)
            .unwrap_or(api.ends_with("v1") || snapshot.knows(POLICY))
    };
    Ok(possible
        .map(|(version, ..)| format!("{GROUP}/{version}"))
        .find(is_served))
}

/// Without `enforce`, a capture still looks for the policy of an earlier pin, which would fight a new one.
pub(super) fn kinds(snapshot: &Snapshot, enforce: bool) -> Result<Vec<Kind>> {
    let is_wanted = version(snapshot)?.is_some() && (enforce || snapshot.captured_at().is_some());
    Ok([POLICY, BINDING]
        .into_iter()
        .filter(|_| is_wanted)
        .collect())
}

/// How a pin that nothing else keeps could be made to last, unless it cannot.
pub(super) fn offer(survey: &Survey<'_>) -> Result<Option<&'static str>> {
    let has_kind = platform::minor(survey.snapshot)?.is_some_and(|minor| minor >= 32);
    Ok(match version(survey.snapshot)? {
        _ if survey.object.id.is(DAEMON_SET) => None,
        Some(_) => {
            Some("With `enforce: true`, a policy pins the pods whatever reverts the workload.")
        }
        None if has_kind => Some(
            "With MutatingAdmissionPolicy turned on, `enforce: true` pins the pods whatever reverts the workload.",
        ),
        None => Some(
            "From Kubernetes 1.32, `enforce: true` can pin the pods whatever reverts the workload.",
        ),
    })
}

pub(super) fn name(workload: &ObjectRef) -> String {
    let name = format!(
        "kuberefit-pin.{}.{}.{}",
        workload.namespace,
        workload.kind.to_ascii_lowercase(),
        workload.name
    );
    if name.len() <= 253 {
        name
    } else {
        format!("kuberefit-pin.{}", text::sha256(name.as_bytes()))
    }
}

/// What the policy still takes, if there is one or is to be one.
pub(super) fn steps(
    survey: &Survey<'_>,
    enforce: bool,
    draft: &mut Draft,
) -> Result<Option<Vec<Step>>> {
    let (snapshot, id) = (survey.snapshot, &survey.object.id);
    let name = name(id);
    let present = snapshot.get(&POLICY.named("", &name));
    if !enforce && present.is_none() {
        return Ok(None);
    }
    let api_version = match present
        .map(|policy| policy.id.api_version.clone())
        .or(version(snapshot)?)
    {
        _ if id.is(DAEMON_SET) => Err((
            "A DaemonSet's controller chooses each pod's node from the template. A pod that is pinned elsewhere afterwards stays Pending.",
            "Leave `enforce` out.",
        )),
        Some(api_version) => Ok(api_version),
        None => Err((
            "The snapshot does not show that the API server serves MutatingAdmissionPolicy, which it does by default from 1.36.",
            "Leave `enforce` out, or start it with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true (v1alpha1 on 1.32 and 1.33), and capture again.",
        )),
    };
    let Ok(api_version) = api_version
        .map_err(|(why, remedy)| draft.raise([Finding::new(Code::CannotEnforce, why, remedy)]))
    else {
        return Ok(None);
    };
    let mut pinned = json!({});
    survey.change.apply(&mut pinned);
    let spec = spec(id, removals(&survey.change).chain(mutations(&pinned)));
    let create = |kind: Kind, spec: Value| Action::Create {
        manifest: json!({"apiVersion": api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec}),
    };
    let why = "It pins each new pod, whatever the template says by then. If it fails, the pod is admitted as it is.";
    let mut steps = Vec::new();
    match present {
        None => steps.push(Step::new("create-policy", why, create(POLICY, spec))),
        Some(object) => {
            let own = |spec: &Value| json!({"spec": {"mutations": spec["mutations"]}});
            let edits = FieldEdits::between(&own(&object.read::<Value>()?["spec"]), &own(&spec));
            let update = (!edits.is_empty()).then(|| Action::SetFields {
                target: Target::of(object),
                edits,
            });
            steps.extend(update.map(|update| Step::new("update-policy", why, update)));
        }
    }
    if snapshot.get(&BINDING.named("", &name)).is_none() {
        steps.push(Step::new(
            "bind-policy",
            "A policy does nothing until it is bound.",
            create(BINDING, json!({"policyName": name})),
        ));
    }
    if !steps.is_empty() {
        let admitted = Condition::Admitted {
            metadata: trial_metadata(survey),
            spec: pinned,
            given: true,
        };
        steps.push(Step::new(
            "check-policy",
            "A policy that fails open could fail unseen.",
            Action::wait(admitted, 2),
        ));
    }
    Ok(Some(steps))
}

/// That of a pod which the workload could have made.
fn trial_metadata(survey: &Survey<'_>) -> Value {
    let (id, labels) = (&survey.object.id, survey.after.pod.labels());
    let (kind, name) = match labels
        .get("pod-template-hash")
        .filter(|_| id.is(DEPLOYMENT))
    {
        Some(hash) => ("ReplicaSet", format!("{}-{hash}", id.name)),
        None => (&*id.kind, id.name.clone()),
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "dry-run", "controller": true});
    json!({"generateName": "kuberefit-dry-run-", "namespace": id.namespace, "labels": labels, "ownerReferences": [owner]})
}

fn spec(id: &ObjectRef, mutations: impl Iterator<Item = String>) -> Value {
    // Labels would not do: other workloads' pods may have the same, and an upgrade may change them.
    let is_owner = match id.is(DEPLOYMENT) {
        true => format!(
            "o.kind == \"ReplicaSet\" && o.name == {} + object.metadata.?labels[?\"pod-template-hash\"].orValue(\"\")",
            json!(format!("{}-", id.name))
        ),
        false => format!(
            "o.kind == {} && o.name == {}",
            json!(id.kind),
            json!(id.name)
        ),
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"], "scope": "Namespaced"});
    let mutations = mutations.map(
        |expression| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}),
    );
    json!({
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": id.namespace}},
        },
        "matchConditions": [{"name": "own-pod", "expression": format!("object.metadata.?ownerReferences.orValue([]).exists(o, {is_owner})")}],
        "mutations": mutations.collect::<Vec<_>>(),
    })
}

/// A value as CEL, whose strings are written as JSON's. The values of one map must all have one type.
fn cel(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(cel).collect())),
        Value::Object(fields) => {
            let is_mixed = !fields.values().all(Value::is_string);
            let item = |value| {
                if is_mixed && fields.len() > 1 {
                    format!("dyn({})", cel(value))
                } else {
                    cel(value)
                }
            };
            format!(
                "{{{}}}",
                joined(
                    fields
                        .iter()
                        .map(|(key, value)| format!("{}: {}", json!(key), item(value)))
                        .collect()
                )
            )
        }
        scalar => scalar.to_string(),
    }
}

/// `path` is CEL.
fn add(path: &str, value: &Value) -> String {
    format!(
        "JSONPatch{{op: \"add\", path: {path}, value: {}}}",
        cel(value)
    )
}

/// Adds `value` at these keys of the spec, with whichever mappings are missing. If it is there, does `otherwise`.
fn add_or(keys: &[&str], value: &Value, otherwise: String) -> String {
    (1..=keys.len()).rev().fold(otherwise, |otherwise, known| {
        let rest = keys[known..]
            .iter()
            .fold(FieldPath::default(), |path, key| path.key(key))
            .holding(value.clone());
        let path = json!(format!("/spec/{}", keys[..known].join("/"))).to_string();
        format!(
            "!has(object.spec.{}) ? [{}] : {otherwise}",
            keys[..known].join("."),
            add(&path, &rest)
        )
    })
}

/// Whether the item `e` has the fields of `entry`.
fn is_same(entry: &Value) -> String {
    let fields = entry.as_object().into_iter().flatten();
    fields
        .map(|(key, value)| format!("has(e.{key}) && e.{key} == {}", cel(value)))
        .collect::<Vec<_>>()
        .join(" && ")
}

fn selector_path(key: &str) -> String {
    json!(format!(
        "/spec/nodeSelector/{}",
        key.replace('~', "~0").replace('/', "~1")
    ))
    .to_string()
}

/// A template that has been reverted brings back the entries of `nodeSelector` that the pin rules out.
fn removals(change: &Change) -> impl Iterator<Item = String> {
    let stale = change.stale.iter().map(|key| (key, "true".to_owned()));
    let ruled_out = change
        .labels
        .iter()
        .filter(|label| label.value.is_none())
        .filter_map(|Label { requirement, .. }| {
            let is_listed = format!(
                "object.spec.nodeSelector[{}] in {}",
                json!(requirement.key),
                cel(&json!(requirement.values))
            );
            let goes = match requirement.operator.as_str() {
                "In" => format!("!({is_listed})"),
                "NotIn" => is_listed,
                "DoesNotExist" => "true".into(),
                _ => return None,
            };
            Some((&requirement.key, goes))
        });
    stale.chain(ruled_out).map(|(key, goes)| {
        let remove = format!("JSONPatch{{op: \"remove\", path: {}}}", selector_path(key));
        format!(
            "has(object.spec.nodeSelector) && {} in object.spec.nodeSelector && {goes} ? [{remove}] : []",
            json!(key)
        )
    })
}

/// A risk if the workload's policy would give its pods back a toleration that the plan takes away.
pub(super) fn restores(survey: &Survey<'_>) -> Result<Option<Finding>> {
    let Some(object) = survey
        .snapshot
        .get(&POLICY.named("", &name(&survey.object.id)))
    else {
        return Ok(None);
    };
    let mutations = object.read::<Value>()?["spec"]["mutations"].clone();
    let texts = || {
        mutations
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|each| each["jsonPatch"]["expression"].as_str())
    };
    let lost = survey
        .before
        .pod
        .spec
        .tolerations
        .iter()
        .filter(|own| !survey.after.pod.spec.tolerations.contains(own));
    let restored = lost.filter(|own| texts().any(|text| text.contains(&cel(&json!(own)))));
    let message = "The policy of an earlier pin gives each new pod these tolerations all the same.";
    let finding = Finding::new(
        Code::OwnerReverts,
        message,
        "Pin the workload anew, or delete the policy and its binding.",
    );
    Ok(finding.if_found_at(restored.map(|own| Place::object(&object.id).with(own))))
}

/// One expression for each thing to add. Each sees what the earlier ones have made of the pod.
fn mutations(pinned: &Value) -> impl Iterator<Item = String> {
    let labels = pinned["nodeSelector"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| {
            add_or(
                &["nodeSelector"],
                &json!({key: value}),
                format!("[{}]", add(&selector_path(key), value)),
            )
        });
    let tolerations = pinned["tolerations"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|entry| {
            let append = add("\"/spec/tolerations/-\"", entry);
            add_or(
                &["tolerations"],
                &json!([entry]),
                format!(
                    "object.spec.tolerations.exists(e, {}) ? [] : [{append}]",
                    is_same(entry)
                ),
            )
        });
    let expressions = FieldPath::of(TERMS)
        .get(pinned)
        .and_then(|terms| terms[0]["matchExpressions"].as_array());
    let expressions = expressions.into_iter().flatten().map(|entry| {
        let each = |filter: String, end: &str, value: &Value| {
            let path = format!(
                "\"/spec/{}/\" + string(i) + \"/matchExpressions{end}\"",
                TERMS.replace('.', "/")
            );
            format!(
                "object.spec.{TERMS}.transformList(i, t, {filter}, {})",
                add(&path, value)
            )
        };
        let longer = each(
            format!(
                "has(t.matchExpressions) && !t.matchExpressions.exists(e, {})",
                is_same(entry)
            ),
            "/-",
            entry,
        );
        let first = each(
            "!has(t.matchExpressions) && has(t.matchFields)".into(),
            "",
            &json!([entry]),
        );
        add_or(
            &TERMS.split('.').collect::<Vec<_>>(),
            &json!([{"matchExpressions": [entry]}]),
            format!("{longer} + {first}"),
        )
    });
    labels.chain(tolerations).chain(expressions)
}
