//! What a reviewer sees.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::cluster::*;

#[test]
fn both_forms_open_with_the_summary_and_the_picture() {
    let plan = Cluster::stock().plan();
    for review in [plan.to_string(), plan.to_markdown()] {
        let parts = [
            "from 10.1.0.0/16 to 10.2.0.0/16",
            "What changes",
            "What restarts",
            "Expected disruption",
            "Address space",
            "Phase 1",
        ];
        let places: Vec<usize> = parts
            .iter()
            .map(|part| review.find(part).expect(part))
            .collect();
        assert!(places.is_sorted());
        assert_has(
            &review,
            &[
                "10.1.0.0/16       ████████ pods   ········ free",
                "10.2.0.0/16       ········ free   ████████ pods",
            ],
        );
        assert_has(
            &review,
            &[
                "- --cluster-cidr=10.1.0.0/16\n",
                "+ --cluster-cidr=10.2.0.0/16\n",
            ],
        );
    }
}

#[test]
fn only_the_terminal_form_has_colour() {
    let plan = Cluster::stock().plan();
    assert_has(
        &plan.to_ansi(),
        &[
            "\x1b[31m- --cluster-cidr=10.1.0.0/16\x1b[0m",
            "\x1b[32m+ --cluster-cidr=10.2.0.0/16\x1b[0m",
        ],
    );
    assert!(
        ![plan.to_string(), plan.to_markdown(), plan.to_json()]
            .concat()
            .contains('\x1b')
    );
}

#[test]
fn the_summary_tells_what_users_will_notice() {
    let mut alone = Cluster::new(35, &[("a", false)]);
    alone.get("Pod", "web-0")["spec"]["volumes"] = json!([{"emptyDir": {}}]);
    assert_has(
        &alone.plan().to_string(),
        &[
            "The API is down",
            "down for a while: shop/web.",
            "are lost: shop/web-0.",
        ],
    );
    let several = Cluster::new(35, &[("a", false), ("b", false)])
        .plan()
        .to_string();
    assert_has(
        &several,
        &[
            "One API server at a time",
            "kubelite restarts on a and b, one node at a time",
        ],
    );
    assert_has(
        &Cluster::new(22, &[("a", false), ("b", false)])
            .plan()
            .to_string(),
        &["The API is down"],
    );
    assert!(!several.contains("only pod") && !several.contains("emptyDir"));
}

#[test]
fn like_steps_on_many_nodes_are_shown_once_and_an_odd_one_on_its_own() {
    let names: Vec<String> = (10..40).map(|number| format!("n{number}")).collect();
    let many = Cluster::new(
        35,
        &names
            .iter()
            .map(|name| (name.as_str(), false))
            .collect::<Vec<_>>(),
    );
    assert_eq!(
        many.plan().to_string().matches("args/kube-proxy").count(),
        3
    );
    let odd = many
        .with_file(args("n39", "kube-proxy"), format!("--cluster-cidr '{OLD}'"))
        .plan()
        .to_string();
    assert_has(
        &odd,
        &[
            "[edit-kube-proxy@NODE]",
            "On n39:",
            "[edit-kube-proxy@n39]",
            "- --cluster-cidr '10.1.0.0/16'",
        ],
    );
}

#[test]
fn names_stay_text_on_a_terminal_and_in_markdown() {
    let name = "x```\n# <b>[a](b) *c* `d` \x1b[2J\u{202e}|";
    let plan = Cluster::stock()
        .with(pod(&format!("shop/{name}"), "10.1.0.9", None))
        .plan();
    let spelt = "x```\\n# <b>[a](b) *c* `d` \\u{1b}[2J\\u{202e}|";
    assert_has(&plan.to_string(), &[&format!("Delete Pod shop/{spelt}")]);
    assert!(!plan.to_ansi().contains("\x1b[2J"));

    let markdown = plan.to_markdown();
    let mut text = String::new();
    for event in Parser::new_ext(
        &markdown,
        Options::all() - Options::ENABLE_SMART_PUNCTUATION,
    ) {
        assert!(
            !matches!(
                event,
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. })
            ),
            "{event:?}"
        );
        if let Event::Text(part) | Event::Code(part) = event {
            text += &part;
        }
    }
    // The text appears twice in the summary, and in the finding, the step and the step's id.
    assert_eq!(text.matches(spelt).count(), 5, "{markdown}");
}

#[test]
fn a_node_name_stays_one_word_in_a_command() {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "b")["metadata"]["name"] = "-o $(x)".into();
    assert_has(
        &cluster.plan().findings()[0].commands[1],
        &[
            "ssh -- '-o $(x)' sudo",
            "> 'nodes/-o $(x)/iptables-legacy-save'",
        ],
    );
}

#[test]
fn long_lists_of_nodes_and_services_stand_once_after_the_steps() {
    let mut cluster = crate::site::KUBEADM.cluster();
    for number in 20..60 {
        let mut node = cluster.get("Node", "b").clone();
        node["metadata"]["name"] = format!("n{number}").into();
        node["spec"] = json!({"podCIDR": format!("10.1.{number}.0/24")});
        let worker_files = cluster
            .files
            .iter()
            .filter_map(|(path, text)| Some((path.strip_prefix("nodes/b/")?, text.clone())));
        cluster.files.extend(Vec::from_iter(
            worker_files.map(|(path, text)| (format!("nodes/n{number}/{path}"), text)),
        ));
        let service = crate::site::service(
            &format!("shop/s{number}"),
            &[&format!("10.152.183.1{number}")],
            json!({}),
        );
        cluster = cluster.with(node).with(service);
    }
    let review = cluster
        .plan_to("pods: 10.2.0.0/16\nservices: 10.96.0.0/20")
        .to_string();
    let (steps, lists) = review.split_once("\nList 1\n").unwrap();
    assert_has(
        steps,
        &[
            "On the 42 nodes of list 1, one node after another:",
            "[services-recreate-NAMESPACE/NAME]",
        ],
    );
    assert_has(lists, &["n58, n59", "n59: 10.1.59.0/24 to 10.2.59.0/24"]);
    assert!(!steps.contains("n59") && !steps.contains("s59"));
    assert_eq!(
        lists
            .matches("shop/s59: 10.152.183.159 to 10.96.0.159")
            .count(),
        1
    );
}

#[test]
fn one_taint_on_thousands_of_nodes_is_shown_once() {
    let mut snapshot = kuberefit::Snapshot::default();
    for number in 0..2000 {
        let labels = json!({"metadata": {"labels": {"pool": "batch"}}});
        snapshot
            .insert(&object("v1", "Node", &format!("worker-{number}"), labels))
            .unwrap();
    }
    let intent = "{kind: EditTaints, selector: pool=batch, taints: 'gpu:NoSchedule'}"
        .parse()
        .unwrap();
    let plan = kuberefit::plan(&snapshot, &intent).unwrap();
    assert_eq!(plan.steps().count(), 2000);
    assert!(plan.to_string().lines().count() < 100, "{plan}");
}
