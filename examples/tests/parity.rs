//! The errors of `parity.json`, which the Python and Node tests expect too.

use std::collections::BTreeMap;

use kuberefit::manifest::{self, Patch, PatchType};
use kuberefit::{Error, Intent, Plan, Snapshot, cidr};
use serde_json::Value;

#[tokio::test]
async fn each_error_has_the_code_and_place_that_the_bindings_give() {
    let cases: Value = serde_json::from_str(include_str!("parity.json")).unwrap();
    for case in cases["errors"].as_array().unwrap() {
        let input = &case["input"];
        let text = case["input"].as_str().unwrap_or_default();
        let error: Error = match case["call"].as_str().unwrap() {
            "plan" => {
                assert_eq!(
                    input.to_string().parse::<Intent>().unwrap_err().code(),
                    case["code"]
                );
                continue;
            }
            "load" => {
                assert_eq!(
                    kuberefit_runner::load(text).await.unwrap_err().code(),
                    case["code"]
                );
                continue;
            }
            "parseIntent" => text.parse::<Intent>().unwrap_err(),
            "fromFiles" => Snapshot::from_files(
                serde_json::from_value::<BTreeMap<String, String>>(input.clone()).unwrap(),
            )
            .unwrap_err(),
            "insert" => Snapshot::default().insert(input).unwrap_err(),
            "fromJson" => Plan::from_json(text).unwrap_err(),
            "patch" => manifest::patch(
                "a: b\n",
                &Patch::from_slice(PatchType::Strategic, text.as_bytes()).unwrap(),
            )
            .unwrap_err(),
            _ => cidr::parse(text).unwrap_err().into(),
        };
        let expected = (
            case["code"].as_str().unwrap(),
            case["file"].as_str(),
            case["line"].as_u64().map(|line| line as usize),
        );
        assert_eq!(
            (error.code(), error.file(), error.line()),
            expected,
            "{error}"
        );
    }
}
