//! Failures in logs and Events.

use kuberefit::aws::{self, Failure, FailureKind};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

const FULL: &str = "subnet-0123456789abcdef0";
const TIE: &str = r#"W0301 10:00:00.000001       1 aws.go:3497] Found multiple subnets in AZ "eu-west-1b"; choosing "subnet-0123456789abcdef0" between subnets "subnet-0123456789abcdef0" and "subnet-0fedcba9876543210""#;
const JSON_TIE: &str = r#"{"level":"info","ts":1.7e9,"msg":"multiple subnet in the same AvailabilityZone","AvailabilityZone":"eu-west-1b","chosen":"subnet-0123456789abcdef0","ignored":[]}"#;
const SKIPPED: &str = r#"{"level":"info","ts":1.7e9,"msg":"ELB requires at least 8 free IP addresses in each subnet","not enough IP addresses found in ":"subnet-0123456789abcdef0"}"#;

/// Each way in which a failure of shop/web is logged, with `@` for its cause.
const FORMS: [&str; 9] = [
    "E0301 10:00:01.000001       1 controller.go:310] error processing service shop/web (will retry): failed to ensure load balancer: @\n\tstatus code: 400, request id: 1",
    r#"E0301 10:00:01.000001 1 controller.go:302] "Unhandled Error" err="error processing service shop/web (retrying with exponential backoff): failed to ensure load balancer: operation error Elastic Load Balancing: CreateLoadBalancer, https response error StatusCode: 400, RequestID: 1, @""#,
    r#"I0301 10:00:01.000001 1 event.go:294] "Event occurred" object="shop/web" fieldPath="" kind="Service" apiVersion="v1" type="Warning" reason="SyncLoadBalancerFailed" message="Error syncing load balancer: \"@\\n\\tstatus code: 400\"""#,
    r#"I0301 10:00:01.000001 1 event.go:291] "Event occurred" object="shop/web" kind="Service" message="@""#,
    r#"I0301 10:00:01.000001 1 event.go:255] Event(v1.ObjectReference{Kind:"Service", Namespace:"shop", Name:"web", UID:"1"}): type: 'Warning' reason: 'CreatingLoadBalancerFailed' @"#,
    r#"{"ts":1.7e12,"caller":"service/controller.go:302","msg":"Unhandled Error","err":"error processing service shop/web (retrying in 5s): @"}"#,
    r#"{"level":"error","ts":"2030-03-01T10:00:01Z","msg":"Reconciler error","controller":"service","namespace":"shop","name":"web","reconcileID":"1","error":"@"}"#,
    r#"{"level":"error","ts":1.7e9,"logger":"controller.service","msg":"Reconciler error","name":"web","namespace":"shop","error":"@"}"#,
    r#"{"error":"@","level":"error","msg":"Reconciler error","name":"web","namespace":"shop"}"#,
];

fn full(form: &str) -> String {
    let advice = "ELB requires at least 8 free IP addresses in each subnet.";
    form.replace(
        '@',
        &format!("InvalidSubnet: Not enough IP space available in {FULL}. {advice}"),
    )
}

fn read_without_lines(log: &str) -> Vec<Failure> {
    let mut failures = aws::read_log(log).unwrap();
    failures.iter_mut().for_each(|failure| failure.line = None);
    failures
}

fn names(failure: &Failure) -> [Option<&str>; 3] {
    [&failure.subnet, &failure.zone, &failure.service].map(Option::as_deref)
}

#[test]
fn every_form_gives_the_subnet_its_zone_and_the_service() {
    for (form, tie) in FORMS
        .iter()
        .flat_map(|form| [(form, TIE), (form, JSON_TIE)])
    {
        let log = format!("{tie}\n{}\n", full(form));
        let prefix = "[pod/manager-0/manager] 2030-03-01T10:00:01.123456789Z";
        let prefixed = String::from_iter(log.lines().map(|line| format!("{prefix} {line}\r\n")));
        for log in [log, prefixed] {
            let [failure] = &aws::read_log(&log).unwrap()[..] else {
                panic!("{log}")
            };
            assert_eq!(
                names(failure),
                [Some(FULL), Some("eu-west-1b"), Some("shop/web")],
                "{log}"
            );
            assert_eq!(failure.kind, FailureKind::NotEnoughIps);
            assert_eq!(failure.line, Some(2));
        }
    }
}

#[test]
fn a_klog_paste_may_lose_any_one_quote() {
    for form in &FORMS[..5] {
        let log = format!("{TIE}\n{}", full(form));
        for (at, _) in log.match_indices('"') {
            let damaged = [&log[..at], &log[at + 1..]].concat();
            assert_eq!(
                read_without_lines(&damaged),
                read_without_lines(&log),
                "{damaged}"
            );
        }
    }
}

#[test]
fn a_repeat_is_given_once_with_its_last_line_and_no_service_is_borrowed() {
    let bare = "E0301 10:00:02.000001 1 aws.go:1] could not find any suitable subnets for creating the ELB";
    let ingress = FORMS[7]
        .replace(".service", ".ingress")
        .replace('@', "subnets in multiple locales: []");
    let log = [
        &full(FORMS[1]),
        bare,
        &full(FORMS[2]),
        &full(FORMS[8]),
        &full(FORMS[8]).replace("web", "api"),
        &ingress,
    ];
    let failures = aws::read_log(log.join("\n")).unwrap();
    let found = Vec::from_iter(
        failures
            .iter()
            .map(|failure| (failure.service.as_deref(), failure.line.unwrap())),
    );
    assert_eq!(
        found,
        [
            (None, 2),
            (Some("shop/web"), 4),
            (Some("shop/api"), 5),
            (None, 6)
        ]
    );
}

#[test]
fn what_is_no_subnet_failure_is_not_taken_for_one() {
    let denied = FORMS[0].replace(
        '@',
        "error detaching AWS loadbalancer from subnets: AccessDenied",
    );
    let log = [
        TIE,
        SKIPPED,
        &denied,
        "expected to find 1, but found 2 volumes",
    ]
    .join("\n");
    assert_eq!(aws::read_log(log), Ok(vec![]));
    assert_eq!(
        aws::read_log(vec![b' '; (64 << 20) + 1])
            .unwrap_err()
            .code(),
        "too-large"
    );
}

#[test]
fn a_predicted_failure_is_recognised_when_it_is_logged() {
    let inventory = super::vpc(&["a1 9", "a2 9", "b1 0", "f1 9"]);
    let mut kinds = std::collections::BTreeSet::new();
    for kind in ["", "type=nlb", super::LBC] {
        for more in [
            "",
            "subnets=edge",
            "subnets=subnet-d1",
            "subnets=subnet-a2",
            "subnets=subnet-b1",
            "subnets=subnet-a1,subnet-a2",
            "subnets=subnet-a1,subnet-f1",
            "subnets=subnet-a1 ip-address-type=dualstack",
            "subnets=subnet-a1 internal=false eip-allocations=1,2",
            "subnets=subnet-a1 private-ipv4-addresses=1,2",
        ] {
            for settings in [json!({}), json!({"currentSubnets": ["subnet-a1"]})] {
                let selection = super::select(
                    &super::service(&format!("{kind} {more}")),
                    &inventory,
                    settings,
                );
                let Some(predicted) = selection.unwrap().failure else {
                    continue;
                };
                let found = read_without_lines(&FORMS[0].replace('@', &predicted.message));
                assert_eq!(
                    Vec::from_iter(found.iter().map(|failure| failure.kind)),
                    [predicted.kind],
                    "{predicted}"
                );
                kinds.insert(predicted.kind);
            }
        }
    }
    assert_eq!(kinds.len(), 10, "{kinds:?}");
}

#[test]
fn nothing_of_the_logs_own_text_is_passed_on() {
    let log = FORMS[0].replace(
        '@',
        "password=hunter2 Not enough IP space available in hunter2. token: hunter2",
    );
    let failures = aws::read_log(log).unwrap();
    assert!(
        failures.len() == 1 && !format!("{failures:?}").contains("hunter2"),
        "{failures:?}"
    );
}

#[test]
fn both_kinds_of_event_are_read() {
    let about = json!({"kind": "Service", "namespace": "shop", "name": "web"});
    for event in [
        json!({"involvedObject": about, "message": full("@")}),
        json!({"regarding": about, "note": full("@")}),
    ] {
        let failure = aws::read_event(&event).unwrap().unwrap();
        assert_eq!(names(&failure), [Some(FULL), None, Some("shop/web")]);
        assert_eq!(failure.line, None);
    }
    assert_eq!(
        aws::read_event(&json!({"involvedObject": about, "message": "Ensuring load balancer"})),
        Ok(None)
    );
    assert_eq!(
        aws::read_event(&json!({"kind": "List", "items": []}))
            .unwrap_err()
            .code(),
        "aws-invalid"
    );
}

/// A log record, either whole or with noise spliced into it.
fn record() -> impl Strategy<Value = String> {
    let whole = select(
        FORMS
            .map(full)
            .into_iter()
            .chain([TIE, JSON_TIE, SKIPPED].map(String::from))
            .collect::<Vec<_>>(),
    );
    let noise = prop::collection::vec(
        select(vec!['é', '“', '"', '\\', '0', 'E', '{', '-', ':']),
        0..6,
    );
    let broken = (whole.clone(), 0..300usize, noise).prop_map(|(text, at, noise)| {
        text.chars()
            .take(at)
            .chain(noise)
            .chain(text.chars().skip(at + at % 7))
            .collect()
    });
    prop_oneof![whole, broken]
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn wrapping_a_log_at_any_width_changes_nothing(
        records in prop::collection::vec(record(), 0..6),
        width in 1..130usize,
        line_break in select(vec!["\n", "\r\n", "\n    "]),
    ) {
        let log = records.join("\n");
        let wrap = |line: &str| Vec::from_iter(Vec::from_iter(line.chars()).chunks(width).map(String::from_iter));
        let wrapped = Vec::from_iter(log.lines().flat_map(wrap)).join(line_break);
        prop_assert_eq!(read_without_lines(&wrapped), read_without_lines(&log));
    }
}
