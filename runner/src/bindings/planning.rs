//! The functions of the Python and Node packages that work on snapshots, intents, plans and
//! manifests. None of them does any I/O.

use kuberefit::manifest::{self, Patch, PatchType};
use kuberefit::{Intent, Need, Place, Plan, RewriteMode, Snapshot, cidr};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};
use super::json::{intent_from_json, parse_arguments, to_json_with_display_text};

/// Converts the content of an intent file to JSON in normal form. For example, a single range
/// under `pods` becomes a list of one.
pub fn parse_intent(bytes: &[u8]) -> Outcome<String> {
    let intent = Intent::from_slice(bytes)?;
    Ok(json!(intent).to_string())
}

pub fn plan(snapshot: &Snapshot, intent_json: &str) -> Outcome<Plan> {
    let intent = intent_from_json(intent_json)?;
    Ok(kuberefit::plan(snapshot, &intent)?)
}

/// Adds an object, or a list of objects, to a snapshot.
pub fn insert(snapshot: &mut Snapshot, json: &str) -> Outcome<()> {
    let object: &RawValue =
        serde_json::from_str(json).map_err(|error| Failure::new("object-invalid", error))?;
    Ok(snapshot.insert(&object)?)
}

/// Returns one of a snapshot's properties as JSON. `outline` is the short description that
/// Python's `repr` and Node's `inspect` show.
pub fn snapshot_property(snapshot: &Snapshot, name: &str) -> Outcome<String> {
    let value = match name {
        "capturedAt" => json!(snapshot.captured_at()),
        "gaps" => snapshot.gaps().collect(),
        "outline" => format!("{snapshot:?}").into(),
        "inspection" => return Ok(to_json_with_display_text(&kuberefit::inspect(snapshot)?)),
        _ => unreachable!("a snapshot has no {name}"),
    };
    Ok(value.to_string())
}

/// Returns one of a plan's properties or renderings as JSON. `outline` is the one line that
/// Python's `repr` and Node's `inspect` show.
pub fn plan_property(plan: &Plan, name: &str) -> Outcome<String> {
    let value = match name {
        "intent" => json!(plan.intent()),
        "findings" => json!(plan.findings()),
        "openRisks" => json!(plan.open_risks().collect::<Vec<_>>()),
        "summary" => json!(plan.summary()),
        "cluster" => json!(plan.cluster()),
        "steps" => json!(plan.step_details()),
        "rollback" => json!(plan.rollback_details()),
        "moves" => json!(plan.moves()),
        "canApply" => plan.can_apply().into(),
        "estimatedSeconds" => plan.estimated_duration().as_secs().into(),
        "shortText" => plan.to_short_text().into(),
        "shortMarkdown" => plan.to_short_markdown().into(),
        "phases" => json!(plan.phases()),
        "isEmpty" => plan.is_empty().into(),
        "isBlocked" => plan.is_blocked().into(),
        "text" => plan.to_string().into(),
        "markdown" => plan.to_markdown().into(),
        "json" => plan.to_json().into(),
        "outline" => kuberefit::__runner::outline(plan).into(),
        _ => unreachable!("a plan has no {name}"),
    };
    Ok(value.to_string())
}

/// A question about a snapshot that takes arguments.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
enum SnapshotQuery {
    FreeRange {
        prefix_length: u8,
        #[serde(default)]
        avoid: Vec<String>,
    },
    /// Without an intent, the needs are those of an inspection.
    Needs {
        intent: Option<Value>,
    },
    Locate {
        place: Place,
    },
}

/// Answers a query such as `{"freeRange": {"prefixLength": 16}}` with JSON.
pub fn query_snapshot(snapshot: &Snapshot, query_json: &str) -> Outcome<String> {
    let answer = match parse_arguments(query_json)? {
        SnapshotQuery::FreeRange {
            prefix_length,
            avoid,
        } => {
            let avoid: Result<Vec<_>, _> = avoid.iter().map(|range| cidr::parse(range)).collect();
            json!(kuberefit::free_range(snapshot, prefix_length, &avoid?)?)
        }
        SnapshotQuery::Needs { intent } => {
            let needs = match intent {
                Some(intent) => kuberefit::needs(snapshot, &kuberefit::__runner::intent(&intent)?)?,
                None => kuberefit::inspection_needs(snapshot)?,
            };
            needs.iter().map(need_json).collect()
        }
        SnapshotQuery::Locate { place } => json!(snapshot.locate(&place)),
    };
    Ok(answer.to_string())
}

fn need_json(need: &Need) -> Value {
    let mut json = json!(need);
    json["text"] = need.command().into();
    json
}

pub fn rbac_rules(plan: &Plan, snapshot: &Snapshot) -> Outcome<String> {
    Ok(json!(plan.rbac_rules(snapshot)?).to_string())
}

pub(super) fn rewrite_mode(is_beside: bool) -> RewriteMode {
    if is_beside {
        RewriteMode::Beside
    } else {
        RewriteMode::Replace
    }
}

pub fn rewrite(plan: &Plan, text: &str, is_beside: bool) -> Outcome<String> {
    Ok(json!(plan.rewrite(text, rewrite_mode(is_beside))?).to_string())
}

/// A patch, and the fields that select the objects to apply it to.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PatchRequest {
    /// The patch as data, or a string that holds its YAML or JSON.
    patch: Value,
    #[serde(rename = "type")]
    patch_type: Option<String>,
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    selector: Option<String>,
    crds: Option<String>,
}

/// Patches a manifest.
///
/// The manifest is passed apart from the JSON request, because encoding a large one would take
/// longer than patching it.
pub fn patch(text: &str, request_json: &str) -> Outcome<String> {
    let request: PatchRequest = parse_arguments(request_json)?;
    let patch_type = match request.patch_type {
        Some(name) => name.parse()?,
        None => PatchType::default(),
    };
    let mut patch = match request.patch {
        Value::String(source) => Patch::from_slice(patch_type, source.as_bytes())?,
        data => Patch::new(patch_type, &data)?,
    };
    if let Some(kind) = request.kind {
        patch = patch.kind(kind);
    }
    if let Some(name) = request.name {
        patch = patch.name(name);
    }
    if let Some(namespace) = request.namespace {
        patch = patch.namespace(namespace);
    }
    if let Some(selector) = request.selector {
        patch = patch.selector(&selector)?;
    }
    if let Some(crds) = request.crds {
        patch = patch.crds(crds)?;
    }
    Ok(manifest::patch(text, &patch)?)
}
