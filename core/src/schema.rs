//! Derives the JSON Schemas in `schema/`, from which the bindings' types are made. `make types` writes them anew.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::aws::Selection;
use crate::taint::{Taint, Toleration};
use crate::{Event, Finding, Intent, Phase, Status, Targets};

/// An address range, such as `10.2.0.0/16`.
#[derive(JsonSchema)]
#[expect(dead_code)]
pub(crate) struct Range(String);

/// The path of a file.
#[derive(JsonSchema)]
#[expect(dead_code)]
pub(crate) struct FilePath(String);

/// How to run a command as root on a node. `{name}` and `{address}` stand for the Node's own.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
pub(crate) enum Host {
    Local(#[schemars(extend("const" = "local"))] String),
    Ssh(SshHost),
    Exec(ExecHost),
}

/// A node that your own `ssh` reaches.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code)]
pub(crate) struct SshHost {
    /// A destination, such as `ubuntu@{address}`.
    ssh: String,
    /// A configuration file, in place of ssh's own.
    ssh_config: Option<FilePath>,
    /// Whether commands go through `sudo -n`.
    sudo: Option<bool>,
}

/// A node that another program reaches.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code)]
pub(crate) struct ExecHost {
    /// A program and its arguments. It must run a command and pass standard input to it.
    exec: Vec<String>,
    /// Whether commands go through `sudo -n`.
    sudo: Option<bool>,
}

type Definitions = Map<String, Value>;

/// Gives each variant of a tagged enum a definition of its own, and returns their names.
fn name_variants(
    definitions: &mut Definitions,
    name: &str,
    tag: &str,
    suffix: &str,
) -> Vec<String> {
    let mut names = Vec::new();
    for mut variant in definitions[name]["oneOf"].as_array().cloned().unwrap() {
        let word = variant["properties"][tag]["const"].as_str().unwrap();
        let own = format!("{}{}{suffix}", word[..1].to_uppercase(), &word[1..]);
        if let Some(inner) = variant
            .as_object_mut()
            .unwrap()
            .shift_remove("$ref")
            .and(definitions.get(&own))
        {
            variant["description"] = inner["description"].clone();
            variant["properties"]
                .as_object_mut()
                .unwrap()
                .extend(inner["properties"].as_object().cloned().unwrap());
            variant["required"]
                .as_array_mut()
                .unwrap()
                .extend(inner["required"].as_array().into_iter().flatten().cloned());
        }
        definitions.insert(own.clone(), variant);
        names.push(own);
    }
    definitions[name]["oneOf"] = names
        .iter()
        .map(|name| json!({"$ref": format!("#/$defs/{name}")}))
        .collect();
    names
}

/// Wherever an intent has a list, one string will do.
fn loosen(object: &mut Value) {
    for property in object["properties"].as_object_mut().unwrap().values_mut() {
        if property["type"] == "array" {
            let item = &property["items"];
            *property = json!({"description": property["description"], "anyOf": [{"type": "array", "items": item}, item]});
        }
    }
}

fn definitions() -> Definitions {
    let plain = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("format")));
    let settings = SchemaSettings::draft2020_12().with_transform(plain);
    let (mut typed, mut given) = (
        settings.clone().for_deserialize().into_generator(),
        settings.for_serialize().into_generator(),
    );
    typed.subschema_for::<Targets>();
    given.subschema_for::<(
        Intent,
        Finding,
        Phase,
        Event,
        Status,
        Taint,
        Toleration,
        Selection,
    )>();
    let mut definitions = given.take_definitions(true);
    definitions.extend(typed.take_definitions(true));

    for kind in name_variants(&mut definitions, "Intent", "kind", "") {
        loosen(&mut definitions[&kind]);
    }
    let events = name_variants(&mut definitions, "Event", "type", "Event");
    for told in events
        .into_iter()
        .chain(["Status", "AwsSelection"].map(String::from))
    {
        definitions[&told]["properties"]["text"] =
            json!({"description": "All this in words, safe for a terminal.", "type": "string"});
        definitions[&told]["required"]
            .as_array_mut()
            .unwrap()
            .push("text".into());
    }
    for definition in definitions.values_mut() {
        if definition["properties"].is_object() {
            definition["additionalProperties"] = false.into();
        }
        // The rest of a Rust doc comment is about Rust.
        definition["description"] = definition["description"]
            .as_str()
            .unwrap()
            .split("\n\n")
            .next()
            .into();
    }
    definitions
}

/// The definitions that one refers to, itself included, however indirectly.
fn closure(all: &Definitions, name: &str, found: &mut Definitions) {
    if found.insert(name.into(), all[name].clone()).is_none() {
        let text = all[name].to_string();
        text.split("#/$defs/")
            .skip(1)
            .for_each(|rest| closure(all, rest.split('"').next().unwrap(), found));
    }
}

#[test]
fn the_stored_schemas_are_those_of_the_types() {
    let all = definitions();
    let stored = [
        (
            "intent.json",
            Some("Intent"),
            include_str!("../schema/intent.json"),
        ),
        (
            "targets.json",
            Some("Targets"),
            include_str!("../schema/targets.json"),
        ),
        ("types.json", None, include_str!("../schema/types.json")),
    ];
    let mut stale = Vec::new();
    for (file, root, stored) in stored {
        let mut schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema"});
        let mut used = Definitions::new();
        match root {
            Some(root) => {
                closure(&all, root, &mut used);
                schema.as_object_mut().unwrap().extend(
                    used.shift_remove(root)
                        .unwrap()
                        .as_object()
                        .cloned()
                        .unwrap(),
                );
            }
            None => used = all.clone(),
        }
        schema["$defs"] = used.into();
        let text = format!("{schema:#}\n");
        if text != stored {
            stale.push(format!("Stale: {file}\n{text}"));
        }
    }
    // `make types` takes the new contents from this message.
    assert!(stale.is_empty(), "\n{}Run `make types`.", stale.concat());
}

/// The readers are written by hand, for the sake of their messages. One of those lists what they accept.
#[test]
fn the_readers_know_just_the_fields_of_the_schemas() {
    let all = definitions();
    let fields = |name: &str| {
        Vec::from_iter(
            all[name]["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str),
        )
        .join(", ")
    };
    for variant in all["Intent"]["oneOf"].as_array().unwrap() {
        let kind = variant["$ref"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        let error = format!("kind: {kind}\nunheardOf: 1")
            .parse::<Intent>()
            .unwrap_err();
        assert!(
            error.to_string().ends_with(&format!(": {}", fields(kind))),
            "{error}"
        );
    }
    let error = |typed: &str| typed.parse::<Targets>().unwrap_err().to_string();
    assert!(error("unheardOf: 1").ends_with(&format!(": {}", fields("Targets"))));
    assert!(error("nodes: {a: {unheardOf: 1}}").ends_with(&format!(
        ": {}",
        fields("SshHost").replace("sudo", &fields("ExecHost"))
    )));
}
