//! Rewriting a GitOps folder's files for a move.

use kuberefit::RewriteMode::{Beside, Replace};
use kuberefit::{Plan, RewriteMode};
use serde_json::json;

use crate::cluster::*;
use crate::site::*;

const POLICY: &str = "\
kind: NetworkPolicy
spec:
  ingress:
  - from:
    - ipBlock:
        cidr: 10.1.0.0/16 # pods
        except: [10.1.5.0/24]
    - ipBlock: {cidr: 0.0.0.0/0, except: ['10.1.0.0/16']}
---
# Nothing.
---
env:
  NO_PROXY: \"localhost, 10.1.0.0/16, 110.1.0.0/16\"
";

fn plan() -> Plan {
    KUBEADM.cluster().plan_to(&format!("pods: {NEW}"))
}

fn left(plan: &Plan, text: &str, mode: RewriteMode) -> Vec<String> {
    plan.rewrite(text, mode)
        .unwrap()
        .left
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn moved(text: &str) -> String {
    text.replace(" 10.1.", " 10.2.")
        .replace("[10.1.", "[10.2.")
        .replace("'10.1.", "'10.2.")
}

#[test]
fn a_replacement_moves_parts_of_the_range_and_changes_no_other_byte() {
    for text in [
        POLICY.to_owned(),
        format!("\u{feff}{}", POLICY.replace('\n', "\r\n")),
    ] {
        let rewritten = plan().rewrite(&text, Replace).unwrap();
        assert_eq!((rewritten.text, rewritten.left), (moved(&text), vec![]));
    }
    let template = "{{ if .on }}allow: 10.1.7.9/16{{ end }}\nhost: 10.1.7.9:80";
    assert_eq!(
        plan().rewrite(template, Replace).unwrap().text,
        moved(template)
    );
}

#[test]
fn both_ranges_are_allowed_during_the_move_and_only_the_new_one_after_it() {
    let plan = plan();
    let during = plan.rewrite(POLICY, Beside).unwrap();
    assert_eq!(during.left, []);
    assert_has(
        &during.text,
        &[
            "cidr: 10.1.0.0/16 # pods",
            "# Nothing.",
            "\"localhost, 10.1.0.0/16, 10.2.0.0/16, 110.1.0.0/16\"",
        ],
    );
    let peers = |text: &str| {
        let first: serde_json::Value =
            serde_yaml::from_str(text.split("---").next().unwrap()).unwrap();
        first["spec"]["ingress"][0]["from"].clone()
    };
    assert_eq!(
        peers(&during.text),
        json!([
            {"ipBlock": {"cidr": OLD, "except": ["10.1.5.0/24"]}},
            {"ipBlock": {"cidr": NEW, "except": ["10.2.5.0/24"]}},
            {"ipBlock": {"cidr": "0.0.0.0/0", "except": [OLD, NEW]}},
        ])
    );
    assert_eq!(plan.rewrite(&during.text, Beside).unwrap(), during);

    let after = plan.rewrite(&during.text, Replace).unwrap().text;
    assert_eq!(peers(&after), peers(&moved(POLICY)));
    assert_has(&after, &["\"localhost, 10.2.0.0/16, 110.1.0.0/16\""]);
    assert_eq!(plan.rewrite(&after, Replace).unwrap().text, after);
}

#[test]
fn what_cannot_be_rewritten_is_left_and_reported_with_its_line() {
    let small = KUBEADM.cluster().plan_to("pods: 172.20.0.0/20");
    let text = "a: 10.1.*\nb: 10.1.0.0/255.255.0.0\nc: 10.1.200.0/24\nd: 10.0.0.0/8\n";
    assert_eq!(small.rewrite(text, Replace).unwrap().text, text);
    let reports = left(&small, text, Replace);
    assert_eq!(reports.len(), 4, "{reports:?}");
    assert_has(
        &reports.join("\n"),
        &[
            "line 1: 10.1.* is not in CIDR",
            "line 2: 10.1.0.0/255.255.0.0",
            "line 3: 10.1.200.0/24 has no place",
            "line 4: 10.0.0.0/8 covers the old",
        ],
    );

    // Without its exception, the new block would allow more than the old one.
    let policy = "- ipBlock: {cidr: 10.1.0.0/16, except: [10.1.200.0/24]}\n";
    assert_eq!(small.rewrite(policy, Beside).unwrap().text, policy);
    assert_eq!(left(&small, policy, Beside).len(), 2);

    let reports = left(
        &plan(),
        "a: 1\ncidr: 10.1.0.0/16\nconf: |\n  x\n  allow 10.1.0.0/16;\n",
        Beside,
    );
    assert_has(
        &reports.join("\n"),
        &[
            "line 2: 10.1.0.0/16 is not an entry of a list",
            "line 5: 10.1.0.0/16",
        ],
    );
    assert_has(
        &left(&plan(), "{{ a }}: [\n10.1.0.0/16", Beside)[0],
        &["line 2", "cannot be edited as YAML"],
    );
}

#[test]
fn a_cluster_ip_becomes_what_the_plan_gives_its_service() {
    let far = service(
        "shop/far",
        &["10.152.183.200"],
        json!({"selector": {"app": "far"}}),
    );
    let cluster = KUBEADM.cluster().with(far);
    let intent = change("services: 10.96.0.0/26");
    let new_ip = cluster.after(&intent).get("Service", "far")["spec"]["clusterIP"].take();
    let rewritten = cluster
        .plan_for(&intent)
        .rewrite("10.152.183.200", Replace)
        .unwrap();
    assert_eq!(rewritten.text, new_ip);
}

#[test]
fn in_a_wider_range_only_the_range_itself_changes_and_a_plan_without_a_move_is_refused() {
    let wider = KUBEADM.cluster().plan_to("pods: 10.0.0.0/15");
    assert_eq!(
        wider
            .rewrite("10.1.0.0/16 10.1.5.0/24 10.1.5.5", Replace)
            .unwrap()
            .text,
        "10.0.0.0/15 10.1.5.0/24 10.1.5.5"
    );
    let done = KUBEADM.cluster().plan_to(&format!("pods: {OLD}"));
    assert_eq!(
        done.rewrite("", Replace).unwrap_err().code(),
        "argument-invalid"
    );
}

#[test]
fn nothing_is_added_to_a_text_file_or_to_a_field_that_takes_one_range() {
    for text in [
        "NO_PROXY=localhost,10.1.0.0/16,.svc\nFOO=a,b\n",
        "podSubnet: 10.1.0.0/16,fd00::/48\n",
        "args: [--cluster-cidr, 10.1.0.0/16]\n",
        "note: allow a, 10.1.0.0/16, and b\n",
    ] {
        let rewritten = plan().rewrite(text, Beside).unwrap();
        assert_eq!((rewritten.text.as_str(), rewritten.left.len()), (text, 1));
        assert_eq!(
            plan().rewrite(text, Replace).unwrap().text,
            text.replace(OLD, NEW)
        );
    }
}

#[test]
fn a_version_is_reported_and_not_changed() {
    let versions =
        "image: db:10.1.0.5\nappVersion: '10.1.0.2'\na: 10.1.2.3-alpine\nb: chart-10.1.0.4\n";
    let rewritten = plan()
        .rewrite(&format!("{versions}pool: 10.1.0.5-10.1.0.9\n"), Replace)
        .unwrap();
    assert_eq!(
        rewritten.text,
        format!("{versions}pool: 10.2.0.5-10.2.0.9\n")
    );
    assert_eq!(rewritten.left.len(), 4);
}

#[test]
fn the_two_passes_give_the_same_bytes_as_one_replacement() {
    for text in [
        POLICY,
        "nets:\n- 10.1.0.0/16 # pods\nno_proxy: a,10.1.0.0/16, .svc\n",
    ] {
        let during = plan().rewrite(text, Beside).unwrap().text;
        assert_eq!(
            plan().rewrite(&during, Replace).unwrap(),
            plan().rewrite(text, Replace).unwrap()
        );
    }
}
