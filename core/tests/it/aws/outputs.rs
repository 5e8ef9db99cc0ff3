//! The AWS CLI's output, as people save it.

use kuberefit::aws::Inventory;
use serde_json::json;

use super::{outcome, subnet, unrouted, vpc};

#[test]
fn an_output_saved_on_windows_reads_the_same() {
    let text = format!(
        "\u{feff}{:#}",
        json!({"Subnets": [subnet("a1 9")], "NextToken": null})
    )
    .replace('\n', "\r\n");
    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let mut inventory = Inventory::default();
        inventory.add(bytes).unwrap();
        assert_eq!(outcome("internal=true", &inventory, json!({})), "a1");
    }
}

#[test]
fn a_file_that_is_not_the_whole_output_is_refused_with_its_cause_and_line() {
    for (text, line, cause) in [
        ("", 1, "empty"),
        (
            "\nAn error occurred (AuthFailure) when calling",
            2,
            "error from the AWS CLI",
        ),
        (
            "{\"Code\": \"AuthFailure\", \"Message\": \"\"}",
            1,
            "error from the AWS CLI",
        ),
        ("-----\n| DescribeSubnets |", 1, "not JSON"),
        ("SUBNETS\teu-central-1a\t9", 1, "not JSON"),
        ("[\"subnet-a1\"]", 1, "--query"),
        ("{\n\"Subnets\": [\n{\"Sub", 3, "cut short"),
        ("{\"Subnets\": []}\n{\"Subnets\": []}", 2, "one command's"),
        (
            "{\"Subnets\": [],\n\"NextToken\": \"abc\"}",
            2,
            "incomplete",
        ),
        (
            "{\"LoadBalancers\": [],\n\"NextMarker\": \"abc\"}",
            2,
            "incomplete",
        ),
        ("{\"Subnets\": 1}", 1, "not a list"),
        (
            "{\"Subnets\": [\n\n{\"SubnetId\": \"subnet-a1\"}]}",
            3,
            "`VpcId`",
        ),
    ] {
        let error = Inventory::default().add(text).unwrap_err();
        assert_eq!(error.code(), "aws-invalid", "{error}");
        assert_eq!(error.line(), Some(line), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    let other = Inventory::default().add(r#"{"Vpcs": [], "NextToken": "abc"}"#);
    assert_eq!(other.unwrap_err().code(), "aws-unrecognised");
}

#[test]
fn outputs_merge_unless_they_disagree_and_then_nothing_is_added() {
    let mut inventory = unrouted(&["a1 9"]);
    inventory
        .add(json!({"Subnets": [subnet("a1 9"), subnet("b1 9")]}).to_string())
        .unwrap();
    let error = inventory
        .add(json!({"Subnets": [subnet("c1 9"), subnet("a1 2")]}).to_string())
        .unwrap_err();
    assert!(
        error.to_string().contains("subnet-a1 is described twice"),
        "{error}"
    );
    assert_eq!(outcome("internal=true", &inventory, json!({})), "a1 b1");
}

#[test]
fn a_described_zone_type_counts_for_more_than_the_zones_name() {
    let mut inventory = vpc(&["a1 9", "b1 9"]);
    inventory
        .add(r#"{"AvailabilityZones": [{"ZoneName": "eu-central-1b", "ZoneType": "local-zone"}]}"#)
        .unwrap();
    assert_eq!(outcome("", &inventory, json!({})), "a1");
}
