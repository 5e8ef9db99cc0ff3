//! Plans a MutatingAdmissionPolicy that pins a workload's pods as they are created. The pin then
//! holds even if an owner reverts the pod template.
//!
//! A `PinWorkload` intent asks for the policy with `enforce: true`. If an earlier pin has left a
//! policy, it is brought up to date even without that.

use crate::action::wait::{PodAdmitted, Wait};
use crate::action::{Create, SetFields, Target};
use crate::distro;
use crate::field_edits::FieldEdits;
use crate::finding::{Code, Finding, Place};
use crate::plan::{Draft, Step};
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::cel;
use super::context::PlacementContext;
use crate::error::Result;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use crate::text;

const POLICY: Kind = Kind::new("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy");
const BINDING: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingAdmissionPolicyBinding",
);
const FIRST_MINOR_WITH_POLICIES: u32 = 32;
const MAX_NAME_LENGTH: usize = 253;
const CHECK_TIMEOUT_MINUTES: u64 = 2;

/// A version of the API that has MutatingAdmissionPolicy.
struct PolicyApi {
    api_version: &'static str,
    /// The minor versions of Kubernetes in which it has that kind.
    minors: RangeInclusive<u32>,
    is_on_by_default: bool,
}

/// The API versions, in order of preference.
const POLICY_APIS: [PolicyApi; 3] = [
    PolicyApi {
        api_version: "admissionregistration.k8s.io/v1",
        minors: 36..=u32::MAX,
        is_on_by_default: true,
    },
    PolicyApi {
        api_version: "admissionregistration.k8s.io/v1beta1",
        minors: 34..=35,
        is_on_by_default: false,
    },
    PolicyApi {
        api_version: "admissionregistration.k8s.io/v1alpha1",
        minors: FIRST_MINOR_WITH_POLICIES..=35,
        is_on_by_default: false,
    },
];

/// Returns the API version under which the cluster serves MutatingAdmissionPolicy, if it does.
fn served_api_version(snapshot: &Snapshot) -> Result<Option<&'static str>> {
    let minor = distro::minor_version(snapshot)?.unwrap_or_default();
    for api in POLICY_APIS {
        // A snapshot made by hand does not say what is served. If it lists policies, assume that
        // their API is served.
        let is_likely_served = api.is_on_by_default || snapshot.knows(POLICY);
        let is_served = snapshot.serves(api.api_version).unwrap_or(is_likely_served);
        if api.minors.contains(&minor) && is_served {
            return Ok(Some(api.api_version));
        }
    }
    Ok(None)
}

/// Returns the kinds that the snapshot should have. Even without `enforce`, a capture looks for the
/// policy of an earlier pin, because that policy would conflict with a new pin. A snapshot that was
/// made by hand needs these kinds only with `enforce`.
pub(super) fn required_kinds(snapshot: &Snapshot, enforce: bool) -> Result<Vec<Kind>> {
    let is_captured = snapshot.captured_at().is_some();
    if served_api_version(snapshot)?.is_some() && (enforce || is_captured) {
        return Ok(vec![POLICY, BINDING]);
    }
    Ok(Vec::new())
}

/// Returns a sentence on how `enforce` could make a pin last, or `None` if it never could.
pub(super) fn suggestion_to_set_enforce(
    context: &PlacementContext<'_>,
) -> Result<Option<&'static str>> {
    let minor = distro::minor_version(context.snapshot)?.unwrap_or_default();
    if context.object.id.is(DAEMON_SET) {
        return Ok(None);
    }
    let hint = if served_api_version(context.snapshot)?.is_some() {
        "With `enforce: true`, an admission policy keeps the pods pinned even if the workload is \
         reverted."
    } else if minor >= FIRST_MINOR_WITH_POLICIES {
        "If you enable MutatingAdmissionPolicy, `enforce: true` keeps the pods pinned even if the \
         workload is reverted."
    } else {
        "From Kubernetes 1.32, `enforce: true` can keep the pods pinned even if the workload is \
         reverted."
    };
    Ok(Some(hint))
}

/// Returns the name of the workload's policy, which is also the name of its binding.
pub(super) fn name(workload: &ObjectRef) -> String {
    let kind = workload.kind.to_ascii_lowercase();
    let name = format!(
        "kuberefit-pin.{}.{kind}.{}",
        workload.namespace, workload.name
    );
    if name.len() > MAX_NAME_LENGTH {
        return format!("kuberefit-pin.{}", text::sha256(name.as_bytes()));
    }
    name
}

fn existing_policy<'s>(context: &PlacementContext<'s>) -> Option<&'s Object> {
    let id = POLICY.named("", &name(&context.object.id));
    context.snapshot.get(&id)
}

/// Returns the steps that create the workload's policy or bring it up to date. Returns `None` if
/// there is to be no policy, and reports a blocker if one is called for but cannot work.
pub(super) fn plan(
    context: &PlacementContext<'_>,
    enforce: bool,
    draft: &mut Draft,
) -> Result<Option<Vec<Step>>> {
    let existing = existing_policy(context);
    if !enforce && existing.is_none() {
        return Ok(None);
    }
    let served_version = served_api_version(context.snapshot)?;
    if context.object.id.is(DAEMON_SET) {
        draft.add_findings([daemon_set_blocker()]);
        return Ok(None);
    }
    let existing_version = existing.map(|policy| policy.id.api_version.as_str());
    let Some(api_version) = existing_version.or(served_version) else {
        draft.add_findings([not_served_blocker()]);
        return Ok(None);
    };
    policy_steps(context, existing, api_version).map(Some)
}

fn policy_steps(
    context: &PlacementContext<'_>,
    existing: Option<&Object>,
    api_version: &str,
) -> Result<Vec<Step>> {
    let workload = &context.object.id;
    let name = name(workload);
    let create = |kind: Kind, spec: Value| {
        Create::new(json!({
            "apiVersion": api_version,
            "kind": kind.name,
            "metadata": {"name": name},
            "spec": spec,
        }))
    };
    // Applied to an empty pod spec, the change gives exactly the fields of the pin.
    let mut pinned_spec = json!({});
    context.change.apply(&mut pinned_spec);
    let spec = policy_spec(workload, cel::mutations(&context.change, &pinned_spec));

    let mut steps = Vec::new();
    let reason = "The policy pins each new pod, even if the pod template is reverted. If the \
        policy fails, the pod is admitted unchanged.";
    if let Some(policy) = existing {
        let edits = mutation_edits(policy, &spec)?;
        if !edits.is_empty() {
            let target = Target::of(policy);
            let update = SetFields { target, edits };
            steps.push(Step::new("update-policy", reason, update));
        }
    } else {
        steps.push(Step::new("create-policy", reason, create(POLICY, spec)));
    }
    if context.snapshot.get(&BINDING.named("", &name)).is_none() {
        let reason = "A policy does nothing until it is bound.";
        let action = create(BINDING, json!({"policyName": name}));
        steps.push(Step::new("bind-policy", reason, action));
    }
    if !steps.is_empty() {
        let condition = PodAdmitted {
            metadata: dry_run_pod_metadata(context),
            spec: pinned_spec,
            expects_spec: true,
        };
        let reason =
            "The policy ignores its own failures, so a dry run checks that it really pins a pod.";
        let wait = Wait::new(condition, CHECK_TIMEOUT_MINUTES);
        steps.push(Step::new("check-policy", reason, wait));
    }
    Ok(steps)
}

fn policy_spec(workload: &ObjectRef, expressions: Vec<String>) -> Value {
    let mutations: Vec<Value> = expressions
        .into_iter()
        .map(|cel| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": cel}}))
        .collect();
    json!({
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "resourceRules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods"],
                "scope": "Namespaced",
            }],
            "namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": workload.namespace},
            },
        },
        "matchConditions": [{"name": "own-pod", "expression": cel::is_pod_of(workload)}],
        "mutations": mutations,
    })
}

/// Returns the edits that give an existing policy the mutations of `desired_spec`.
fn mutation_edits(policy: &Object, desired_spec: &Value) -> Result<FieldEdits> {
    let only_mutations = |spec: &Value| json!({"spec": {"mutations": spec["mutations"]}});
    let before = only_mutations(&policy.read::<Value>()?["spec"]);
    let after = only_mutations(desired_spec);
    Ok(FieldEdits::between(&before, &after))
}

/// Returns the metadata of a pod that the workload could have created.
fn dry_run_pod_metadata(context: &PlacementContext<'_>) -> Value {
    let workload = &context.object.id;
    let labels = context.after.pod.labels();
    let mut owner = json!({
        "apiVersion": "apps/v1",
        "kind": workload.kind,
        "name": workload.name,
        "uid": "dry-run",
        "controller": true,
    });
    if workload.is(DEPLOYMENT)
        && let Some(hash) = labels.get("pod-template-hash")
    {
        owner["kind"] = "ReplicaSet".into();
        owner["name"] = format!("{}-{hash}", workload.name).into();
    }
    json!({
        "generateName": "kuberefit-dry-run-",
        "namespace": workload.namespace,
        "labels": labels,
        "ownerReferences": [owner],
    })
}

fn daemon_set_blocker() -> Finding {
    let message = "A pin cannot be enforced for a DaemonSet. Its controller chooses each pod's \
        node from the template, and a pod that a policy then pins to other nodes stays Pending.";
    Finding::new(
        Code::CannotEnforce,
        message,
        "Remove `enforce` from the intent.",
    )
}

fn not_served_blocker() -> Finding {
    let message = "The snapshot does not show that the API server serves MutatingAdmissionPolicy, \
        which it does by default from 1.36.";
    let remedy = "Remove `enforce` from the intent, or start kube-apiserver with \
        --feature-gates=MutatingAdmissionPolicy=true and \
        --runtime-config=admissionregistration.k8s.io/v1beta1=true (v1alpha1 on 1.32 and 1.33), \
        and capture again.";
    Finding::new(Code::CannotEnforce, message, remedy)
}

/// Warns if the workload's policy would give its pods a toleration that the plan removes.
pub(super) fn restored_tolerations_finding(
    context: &PlacementContext<'_>,
) -> Result<Option<Finding>> {
    let Some(policy) = existing_policy(context) else {
        return Ok(None);
    };
    let manifest: Value = policy.read()?;
    let Some(mutations) = manifest["spec"]["mutations"].as_array() else {
        return Ok(None);
    };
    let expressions: Vec<&str> = mutations
        .iter()
        .filter_map(|mutation| mutation["jsonPatch"]["expression"].as_str())
        .collect();

    let mut places = Vec::new();
    for toleration in &context.before.pod.spec.tolerations {
        if context.after.pod.spec.tolerations.contains(toleration) {
            continue;
        }
        let literal = cel::literal(&json!(toleration));
        if expressions.iter().any(|text| text.contains(&literal)) {
            places.push(Place::object(&policy.id).with_detail(toleration));
        }
    }
    let message = "The MutatingAdmissionPolicy of an earlier pin still gives each new pod the \
        tolerations below, which this plan removes.";
    let remedy = "Pin the workload again, or delete the policy and its binding.";
    Ok(Finding::new(Code::OwnerReverts, message, remedy).if_found_at(places))
}
