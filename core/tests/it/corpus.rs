//! Real manifests, the YAML test suite and AWS subnet cases, which are kept outside this repository.

use std::collections::BTreeMap;
use std::fs;

use kuberefit::aws::{self, Inventory, Settings};
use kuberefit::manifest::{Patch, PatchType, patch};
use serde_json::{Value, json};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data");

fn json_patch_of(list: Value) -> Patch {
    Patch::new(PatchType::Json, &list).unwrap()
}

#[test]
#[ignore = "needs ../shared/data; run `make test-corpus`"]
fn real_manifests_survive_an_empty_patch_and_a_key_that_comes_and_goes() {
    let paths = fs::read_dir(format!("{DATA}/manifests"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect();
    assert!(paths.len() > 40);
    let merge = |change| Patch::new(PatchType::Strategic, &change).unwrap();
    for path in paths {
        let text = fs::read_to_string(&path).unwrap();
        assert!(patch(&text, &merge(json!({}))).unwrap() == text, "{path:?}");
        let added = patch(&text, &merge(json!({"zz": {"a": ["on"]}}))).unwrap();
        assert!(
            added != text && patch(added, &merge(json!({"zz": null}))).unwrap() == text,
            "{path:?}"
        );
    }
}

/// The documents of a valid stream, each as a text of its own.
fn documents(stream: &str) -> Vec<String> {
    let mut parts = vec![String::new()];
    let mut has_content = false;
    for line in stream.split_inclusive('\n') {
        let is_marker = |marker| {
            line.strip_prefix(marker)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
        };
        if is_marker("---") && has_content {
            parts.push(String::new());
        }
        *parts.last_mut().unwrap() += line;
        let is_content = !(line.trim().is_empty() || line.trim().starts_with(['#', '%']));
        has_content = !is_marker("...") && (has_content || is_content);
        if is_marker("...") {
            parts.push(String::new());
        }
    }
    parts.retain(|part| patch(part, &json_patch_of(json!([]))).is_ok());
    parts
}

/// How the manifest reader treats a case of the YAML test suite, in the words of docs/patch.md.
fn outcome(case: &Value) -> String {
    let yaml = case["yaml"].as_str().unwrap();
    let read = patch(yaml, &json_patch_of(json!([]))).map_err(|error| error.code());
    match (case["error"] == true, read) {
        (true, Err(code)) if code != "patch-no-target" => return "invalid, refused".into(),
        (true, _) => return "invalid, accepted".into(),
        (false, Err(code)) if code != "patch-no-target" => {
            return format!("valid, refused as {code}");
        }
        (false, _) => {}
    }
    let Some(json) = case["json"].as_str() else {
        return "valid, read, with no JSON to compare".into();
    };
    let wanted: Vec<Value> = serde_json::Deserializer::from_str(json)
        .into_iter()
        .map(Result::unwrap)
        .filter(|value: &Value| !value.is_null())
        .collect();
    let documents = documents(yaml);
    let holds = |(text, value): (&String, &Value)| {
        patch(
            text,
            &json_patch_of(json!([{"op": "test", "path": "", "value": value}])),
        )
        .is_ok()
    };
    if documents.len() == wanted.len() && documents.iter().zip(&wanted).all(holds) {
        "valid, read right"
    } else {
        "valid, read differently"
    }
    .into()
}

#[test]
#[ignore = "needs ../shared/data; run `make test-corpus`"]
fn the_yaml_test_suite_gives_the_counts_in_the_manual() {
    let mut outcomes: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for line in fs::read_to_string(format!("{DATA}/yaml-test-suite/cases.jsonl"))
        .unwrap()
        .lines()
    {
        let case: Value = serde_json::from_str(line).unwrap();
        outcomes
            .entry(outcome(&case))
            .or_default()
            .push(case["id"].as_str().unwrap().to_owned());
    }
    let row = |(outcome, ids): (&String, &Vec<String>)| {
        let is_exception = outcome.ends_with("accepted") || outcome.ends_with("differently");
        format!(
            "| {outcome} | {} | {}",
            ids.len(),
            if is_exception {
                ids.join(", ")
            } else {
                String::new()
            }
        )
    };
    let rows: Vec<String> = outcomes.iter().map(row).collect();
    assert!(
        rows.iter()
            .all(|row| include_str!("../../../docs/patch.md").contains(row)),
        "{rows:#?}"
    );
}

#[test]
#[ignore = "needs ../shared/data; run `make test-corpus`"]
fn every_subnet_case_gives_its_scheme_subnets_and_failure() {
    let file: Value =
        serde_json::from_slice(&fs::read(format!("{DATA}/aws/subnet-cases.json")).unwrap())
            .unwrap();
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 24);
    for case in cases {
        let mut inventory = Inventory::default();
        for output in [
            "describeSubnets",
            "describeRouteTables",
            "describeAvailabilityZones",
        ] {
            inventory.add(case[output].to_string()).unwrap();
        }
        let object = json!({
            "kind": case["kind"],
            "metadata": {"annotations": case["annotations"]},
            "spec": {"type": "LoadBalancer", "loadBalancerClass": case["loadBalancerClass"]},
        });
        let settings = json!({
            "clusterName": case["clusterName"],
            "controllerVersion": case["controllerVersion"],
            "vpc": case["vpcId"],
            "currentSubnets": case["existingSubnets"],
        });
        let selection = aws::select(
            &object,
            &inventory,
            &serde_json::from_value(settings).unwrap(),
        )
        .unwrap();

        let id = &case["id"];
        let got = json!(selection);
        let expected = &case["expected"];
        assert_eq!(got["controller"], case["controller"], "{id}");
        assert_eq!(selection.internal, case["scheme"] == "internal", "{id}");
        assert_eq!(
            got["subnets"],
            json!(expected["subnets"].as_array().unwrap_or(&Vec::new())),
            "{id}"
        );
        assert_eq!(got["failure"]["kind"], expected["failure"]["kind"], "{id}");
        if let Some(failure) = selection.failure {
            let part = expected["failure"]["messageContains"].as_str().unwrap();
            assert!(failure.message.contains(part), "{id}: {failure}");
        }
    }
}

#[test]
#[ignore = "needs ../shared/data; run `make test-corpus`"]
fn the_examples_in_the_aws_clis_manual_are_read() {
    let mut inventory = Inventory::default();
    let files = fs::read_dir(format!("{DATA}/aws/aws-cli")).unwrap();
    let mut file_count = 0;
    for file in files {
        let output = fs::read(file.unwrap().path()).unwrap();
        inventory.add(output).unwrap();
        file_count += 1;
    }
    assert_eq!(file_count, 5);
    let mut service = json!({"kind": "Service", "spec": {"type": "LoadBalancer"}});
    assert_eq!(
        aws::select(&service, &inventory, &Settings::default())
            .unwrap()
            .subnets,
        ["subnet-8EXAMPLE"]
    );

    // The examples come from several accounts, so no file describes the subnets of the balancers.
    for (number, subnet) in [
        ("1234567890", "subnet-15aaab61"),
        ("424835706", "subnet-8360a9e7"),
    ] {
        let hostname = format!("my-load-balancer-{number}.us-west-2.elb.amazonaws.com");
        service["status"] = json!({"loadBalancer": {"ingress": [{"hostname": hostname}]}});
        let error = aws::select(&service, &inventory, &Settings::default()).unwrap_err();
        assert!(error.to_string().contains(subnet), "{error}");
    }
}
