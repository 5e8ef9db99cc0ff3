//! Derives the JSON Schemas in `schema/`, from which the bindings' types are generated.
//!
//! A test fails when the stored schemas are out of date, and `make types` then rewrites them.
//! This file is compiled only for tests. Its structs and enums exist only to describe how a
//! range, a path or a host is written in YAML or JSON.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::aws::Selection;
use crate::finding::Code;
use crate::taint::{Taint, Toleration};
use crate::{
    Error, Event, Explanation, Finding, Inspection, Intent, Move, Need, Phase, PlanSummary,
    RbacRule, Rewritten, Status, StepDetails, Targets,
};

/// A risk that an intent accepts: its code, or its code and one object.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
pub(crate) enum Accepted {
    Code(String),
    ForObject(AcceptedForObject),
}

/// A risk that is accepted for one object.
#[derive(JsonSchema)]
#[expect(dead_code)]
pub(crate) struct AcceptedForObject {
    /// The risk's code.
    code: String,
    /// The `object` of one of the risk's places, such as `Pod shop/debug`, or else its `file`.
    object: String,
}

/// An address range, such as `10.2.0.0/16`.
#[derive(JsonSchema)]
#[expect(dead_code)]
pub(crate) struct Range(String);

/// A number of nodes, or a share of them such as `10%`.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
pub(crate) enum CountOrShare {
    Count(u32),
    Share(String),
}

/// The path of a file.
#[derive(JsonSchema)]
#[expect(dead_code)]
pub(crate) struct FilePath(String);

/// How to run a command as root on a node. `{name}` and `{address}` are replaced with the Node's
/// name and address.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
pub(crate) enum Host {
    Local(#[schemars(extend("const" = "local"))] String),
    Ssh(SshHost),
    Exec(ExecHost),
}

/// A node that is reached with your `ssh` command.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code)]
pub(crate) struct SshHost {
    /// The SSH destination, such as `ubuntu@{address}`.
    ssh: String,
    /// An SSH configuration file to use instead of the default one.
    ssh_config: Option<FilePath>,
    /// Whether to run commands with `sudo -n`.
    sudo: Option<bool>,
}

/// A node that is reached through another program.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code)]
pub(crate) struct ExecHost {
    /// The program and its arguments. It must run the command that it is given, and pass standard
    /// input to it.
    exec: Vec<String>,
    /// Whether to run commands with `sudo -n`.
    sudo: Option<bool>,
}

/// Schemas by type name.
type Definitions = Map<String, Value>;

fn object(value: &Value) -> &Map<String, Value> {
    value.as_object().unwrap()
}

fn object_mut(value: &mut Value) -> &mut Map<String, Value> {
    value.as_object_mut().unwrap()
}

/// The definitions of all public types, adjusted for the generators of the bindings.
fn definitions() -> Definitions {
    let mut definitions = derive_definitions();
    let no_suffix = "";
    for kind in name_variants(&mut definitions, "Intent", "kind", no_suffix) {
        allow_one_item_for_list(&mut definitions[&kind]);
    }
    for event in name_variants(&mut definitions, "Event", "type", "Event") {
        add_text_property(&mut definitions[&event]);
    }
    for need in name_variants(&mut definitions, "Need", "type", "Need") {
        add_text_property(&mut definitions[&need]);
        definitions[&need]["properties"]["text"]["description"] =
            "The command that collects it.".into();
    }
    for name in ["Status", "AwsSelection", "Inspection", "Explanation"] {
        add_text_property(&mut definitions[name]);
    }
    list_allowed_strings(&mut definitions);

    for definition in definitions.values_mut() {
        if definition["properties"].is_object() {
            definition["additionalProperties"] = false.into();
        }
        // Keep only the first paragraph of a doc comment. The rest, such as an example, is for
        // Rust users, and does not apply to the bindings.
        let doc_comment = definition["description"].as_str().unwrap();
        let first_paragraph = doc_comment.split("\n\n").next();
        definition["description"] = first_paragraph.into();
    }
    definitions
}

/// The definitions as `schemars` derives them, without their `format` keywords.
fn derive_definitions() -> Definitions {
    let remove_format = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
    });
    let settings = SchemaSettings::draft2020_12().with_transform(remove_format);

    let mut inputs = settings.clone().for_deserialize().into_generator();
    inputs.subschema_for::<Targets>();
    let mut outputs = settings.for_serialize().into_generator();
    outputs.subschema_for::<Intent>();
    outputs.subschema_for::<Finding>();
    outputs.subschema_for::<Phase>();
    outputs.subschema_for::<Event>();
    outputs.subschema_for::<Status>();
    outputs.subschema_for::<PlanSummary>();
    outputs.subschema_for::<StepDetails>();
    outputs.subschema_for::<Move>();
    outputs.subschema_for::<RbacRule>();
    outputs.subschema_for::<Rewritten>();
    outputs.subschema_for::<Inspection>();
    outputs.subschema_for::<Explanation>();
    outputs.subschema_for::<Need>();
    outputs.subschema_for::<Taint>();
    outputs.subschema_for::<Toleration>();
    outputs.subschema_for::<Selection>();

    let apply_transforms = true;
    let mut definitions = outputs.take_definitions(apply_transforms);
    definitions.extend(inputs.take_definitions(apply_transforms));
    definitions
}

/// Gives each variant of a tagged enum its own definition, and returns their names.
/// A name is the variant's tag, capitalised and followed by `suffix`.
fn name_variants(
    definitions: &mut Definitions,
    enum_name: &str,
    tag_field: &str,
    suffix: &str,
) -> Vec<String> {
    let variants = definitions[enum_name]["oneOf"].as_array().cloned().unwrap();
    let mut names = Vec::new();
    let mut references = Vec::new();
    for mut variant in variants {
        let tag = variant["properties"][tag_field]["const"].as_str().unwrap();
        let (initial, rest) = tag.split_at(1);
        let name = format!("{}{rest}{suffix}", initial.to_uppercase());

        let wraps_struct = object_mut(&mut variant).shift_remove("$ref").is_some();
        if wraps_struct && let Some(wrapped) = definitions.get(&name) {
            inline_struct(&mut variant, wrapped);
        }
        definitions.insert(name.clone(), variant);
        references.push(json!({"$ref": format!("#/$defs/{name}")}));
        names.push(name);
    }
    definitions[enum_name]["oneOf"] = references.into();
    names
}

/// Copies the description and fields of a struct into the enum variant that wraps it.
fn inline_struct(variant: &mut Value, wrapped: &Value) {
    variant["description"] = wrapped["description"].clone();
    object_mut(&mut variant["properties"]).extend(object(&wrapped["properties"]).clone());
    if let Some(wrapped_required) = wrapped["required"].as_array() {
        let required = variant["required"].as_array_mut().unwrap();
        required.extend_from_slice(wrapped_required);
    }
}

/// Wherever an intent takes a list, it also takes a single string.
fn allow_one_item_for_list(intent: &mut Value) {
    for property in object_mut(&mut intent["properties"]).values_mut() {
        if property["type"] == "array" {
            let item = &property["items"];
            *property = json!({
                "description": property["description"],
                "anyOf": [{"type": "array", "items": item}, item],
            });
        }
    }
}

/// Adds the `text` field, which the bindings have and the Rust type does not.
fn add_text_property(definition: &mut Value) {
    definition["properties"]["text"] = json!({
        "description": "The same information as text that is safe to print in a terminal.",
        "type": "string",
    });
    let required = definition["required"].as_array_mut().unwrap();
    required.push("text".into());
}

/// Makes codes and effects literal types. In Rust they are strings, as in the first release.
fn list_allowed_strings(definitions: &mut Definitions) {
    let codes: Value = Code::ALL.iter().map(|(name, _)| *name).collect();
    definitions["Finding"]["properties"]["code"]["enum"] = codes;
    definitions["AcceptedForObject"]["properties"]["code"]["enum"] = Code::risk_names().collect();
    let effects = json!(["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    definitions["Taint"]["properties"]["effect"]["enum"] = effects.clone();
    definitions["Toleration"]["properties"]["effect"]["enum"] = effects;
    // These are left out when they are not set, and are never null.
    definitions["Taint"]["properties"]["timeAdded"]["type"] = "string".into();
    definitions["Toleration"]["properties"]["tolerationSeconds"]["type"] = "integer".into();
}

/// Adds a definition to `found`, with all those that it refers to directly or indirectly.
fn collect_referenced(definitions: &Definitions, name: &str, found: &mut Definitions) {
    if found.contains_key(name) {
        return;
    }
    found.insert(name.to_owned(), definitions[name].clone());
    let json = definitions[name].to_string();
    for after_prefix in json.split("#/$defs/").skip(1) {
        let (referenced, _) = after_prefix.split_once('"').unwrap();
        collect_referenced(definitions, referenced, found);
    }
}

/// The contents of a schema file. It describes the `root` type or, without one, defines all types.
fn schema_file(definitions: &Definitions, root: Option<&str>) -> String {
    let mut schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema"});
    if let Some(root) = root {
        let mut referenced = Definitions::new();
        collect_referenced(definitions, root, &mut referenced);
        referenced.shift_remove(root);
        object_mut(&mut schema).extend(object(&definitions[root]).clone());
        schema["$defs"] = referenced.into();
    } else {
        schema["$defs"] = definitions.clone().into();
    }
    format!("{schema:#}\n")
}

#[test]
fn the_stored_schemas_are_those_of_the_types() {
    let definitions = definitions();
    let mut stale = String::new();
    let mut compare = |file: &str, root: Option<&str>, stored: &str| {
        let expected = schema_file(&definitions, root);
        if expected != stored {
            stale += &format!("Stale: {file}\n{expected}");
        }
    };
    compare(
        "intent.json",
        Some("Intent"),
        include_str!("../schema/intent.json"),
    );
    compare(
        "targets.json",
        Some("Targets"),
        include_str!("../schema/targets.json"),
    );
    compare("types.json", None, include_str!("../schema/types.json"));
    // `make types` takes the new contents from this message.
    assert!(stale.is_empty(), "\n{stale}Run `make types`.");
}

/// Intents and targets have custom parsers, which give better errors than serde. The error for an
/// unknown field lists the known ones, so it can be compared with the schema.
#[test]
fn the_readers_know_just_the_fields_of_the_schemas() {
    let definitions = definitions();
    let fields_of = |name: &str| {
        let properties = object(&definitions[name]["properties"]);
        let names: Vec<&str> = properties.keys().map(String::as_str).collect();
        names.join(", ")
    };
    let assert_lists = |error: Error, fields: String| {
        let message = error.to_string();
        assert!(message.ends_with(&format!(": {fields}")), "{message}");
    };

    for variant in definitions["Intent"]["oneOf"].as_array().unwrap() {
        let reference = variant["$ref"].as_str().unwrap();
        let kind = reference.strip_prefix("#/$defs/").unwrap();
        let intent = format!("kind: {kind}\nunheardOf: 1");
        assert_lists(intent.parse::<Intent>().unwrap_err(), fields_of(kind));
    }

    let targets = "unheardOf: 1";
    assert_lists(
        targets.parse::<Targets>().unwrap_err(),
        fields_of("Targets"),
    );

    // A host takes the fields of both kinds. `sudo` is the last of each, and is listed once.
    let host_fields = fields_of("SshHost").replace("sudo", &fields_of("ExecHost"));
    let targets = "nodes: {a: {unheardOf: 1}}";
    assert_lists(targets.parse::<Targets>().unwrap_err(), host_fields);
}
