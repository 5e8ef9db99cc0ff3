//! Moves of the Service range, and the checks that they share with a move of the pod range.

use kuberefit::Plan;
use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::fake::Fake;
use crate::process::{World, rollback_settings};
use crate::site::*;

const TO_SMALL_RANGE: &str = "services: 10.96.0.0/28";
const TO_OTHER_RANGE: &str = "services: 10.96.0.0/24";

fn webhook(resource: &str, policy: &str, service: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": [resource], "operations": ["CREATE"]}]);
    let client = json!({"service": {"namespace": "shop", "name": service}});
    let rest =
        json!({"webhooks": [{"rules": rules, "failurePolicy": policy, "clientConfig": client}]});
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard",
        rest,
    )
}

#[test]
fn a_service_keeps_its_offset_where_that_fits_and_its_address_if_that_is_inside() {
    let cluster = KUBEADM
        .cluster()
        .with(service("shop/peers", &["None"], json!({})));
    let cluster = cluster.with(object(
        "v1",
        "Service",
        "shop/far",
        json!({"spec": {"type": "ExternalName"}}),
    ));
    assert_eq!(
        cluster
            .clone()
            .with(service("shop/edge", &["10.152.183.15"], json!({})))
            .changed(TO_SMALL_RANGE)
            .service_addresses(),
        "kubernetes 10.96.0.1, kube-dns 10.96.0.10, edge 10.96.0.2, far null, peers None, web 10.96.0.3"
    );
    let wider = cluster.plan_to("services: 10.152.0.0/16");
    assert_eq!(
        ids(&wider)
            .iter()
            .filter(|id| id.contains("recreate"))
            .collect::<Vec<_>>(),
        [&"services-recreate-default/kubernetes"]
    );
    // The `kubernetes` Service needs the range's first address, so a Service that holds that
    // address is recreated first.
    let narrower = KUBEADM
        .cluster()
        .with(service("shop/first", &["10.152.183.65"], json!({})));
    assert_order(
        &narrower.plan_to("services: 10.152.183.64/26"),
        "recreate-shop/first recreate-default/kubernetes",
    );
    assert_has(
        &narrower
            .changed("services: 10.152.183.64/26")
            .service_addresses(),
        &["kubernetes 10.152.183.65", "web 10.152.183.77"],
    );
    let extra = object(
        "networking.k8s.io/v1",
        "ServiceCIDR",
        "more",
        json!({"spec": {"cidrs": ["10.200.0.0/24"]}}),
    );
    let after = KUBEADM
        .cluster()
        .with(extra)
        .with(service("shop/new", &["10.200.0.9"], json!({})))
        .changed(TO_OTHER_RANGE);
    assert_has(&after.service_addresses(), &["new 10.200.0.9"]);
}

#[test]
fn the_certificate_comes_first_the_range_is_proved_before_a_deletion_and_the_pods_go_last() {
    let rest = "recreate-default/kubernetes recreate-shop/web edit-dns@b renew-pods drop-old-addresses probe";
    assert_order(
        &KUBEADM.cluster().plan_to(TO_OTHER_RANGE),
        &format!(
            "certify@a open-range await-edit-api-server@a prove-range {rest} edit-kubeadm-config"
        ),
    );
    assert_order(
        &KUBEADM.cluster().plan_to(TO_OTHER_RANGE),
        "recreate-shop/web edit-dns@b note-stale-pods renew-agent@b replace-default close-range drop-old-addresses",
    );
    let older = Site {
        minor: 32,
        ..KUBEADM
    }
    .cluster()
    .plan_to(TO_OTHER_RANGE);
    assert_order(
        &older,
        &format!("certify@a edit-api-server@a await-edit-api-server@a prove-range {rest}"),
    );
    assert!(!older.to_json().contains("ServiceCIDR") && !codes(&older).contains(&"extra-range"));
    let snap = MICROK8S.cluster().plan_to(TO_OTHER_RANGE);
    assert_order(
        &snap,
        &format!(
            "lock-reissue@a edit-csr-template@a certify@a reissue-reconnect-to-a@b unlock-reissue@a edit-api-server@a restart-kubelite@a prove-range {rest}"
        ),
    );
    assert!(!codes(&snap).contains(&"containers-restart"));
    assert_has(
        &finding_text(&snap, Risk, "untried-path"),
        &["MicroK8s's own snap"],
    );
    assert_has(&finding_text(&snap, Risk, "service-outage"), &["DNS"]);
    finding_text(&snap, Note, "extra-range");
    assert_has(
        &MICROK8S.cluster().changed(TO_OTHER_RANGE).files[TEMPLATE],
        &["IP.2 = 10.152.183.1\nIP.100 = 10.96.0.1\n#MOREIPS"],
    );
    let locked = MICROK8S
        .cluster()
        .with_file(
            "nodes/a/files/var/snap/microk8s/current/var/lock/no-cert-reissue",
            "",
        )
        .plan_to(TO_OTHER_RANGE);
    assert!(
        locked.to_string().contains("refresh-certs") && !locked.to_json().contains("lock-reissue")
    );
}

#[test]
fn a_certificate_that_a_move_by_hand_has_forgotten_is_found() {
    let done = KUBEADM.cluster().changed(TO_OTHER_RANGE);
    let forgotten = done.with_file(
        "nodes/a/files/etc/kubernetes/pki/apiserver.crt",
        include_str!("../certificates/rsa.crt"),
    );
    assert_eq!(
        ids(&forgotten.plan_to(TO_OTHER_RANGE)),
        ["services-certify@a"]
    );
    forgotten.changed(TO_OTHER_RANGE);
}

#[test]
fn the_dns_address_is_the_clusters_own_wherever_a_kubelet_has_it() {
    let mut cluster = MICROK8S.cluster().edited(
        &args("a", "kubelet"),
        "=10.152.183.10",
        " 10.152.183.53,169.254.20.10",
    );
    *cluster.get("Service", "kube-dns") =
        service("kube-system/kube-dns", &["10.152.183.53"], json!({}));
    assert_eq!(
        cluster.changed(TO_OTHER_RANGE).files[&args("a", "kubelet")],
        "--cluster-dns=10.96.0.53,169.254.20.10\n"
    );
    let path = "nodes/b/files/etc/default/kubelet";
    let flagged = KUBEADM.cluster().with_file(
        path,
        "KUBELET_EXTRA_ARGS=\"--v=2 --cluster-dns=10.152.183.10\"\n",
    );
    assert_eq!(
        flagged.changed(TO_OTHER_RANGE).files[path],
        "KUBELET_EXTRA_ARGS=\"--v=2 --cluster-dns=10.96.0.10\"\n"
    );
    let cache = object(
        "v1",
        "ConfigMap",
        "kube-system/node-local-dns",
        json!({"data": {"Corefile": "bind 10.152.183.10"}}),
    );
    assert_has(
        &finding_text(
            &KUBEADM.cluster().with(cache).plan_to(TO_OTHER_RANGE),
            Risk,
            "old-range-mentioned",
        ),
        &["node-local-dns"],
    );
}

#[test]
fn what_keeps_a_service_from_coming_back_blocks() {
    let with = |object: Value| KUBEADM.cluster().with(object).plan_to(TO_OTHER_RANGE);
    assert_has(
        &finding_text(
            &with(webhook("pods", "Fail", "web")),
            Blocker,
            "webhook-deadlock",
        ),
        &["guard: through Service shop/web"],
    );
    for harmless in [
        webhook("pods", "Ignore", "web"),
        webhook("secrets", "Fail", "web"),
        webhook("pods", "Fail", "far"),
    ] {
        assert!(with(harmless).to_json().contains("drop-old-addresses"));
    }
    // A webhook on Services means that they cannot keep their old IPs during the move. All pods
    // are then deleted at once, including those that serve the webhook.
    assert_has(
        &finding_text(
            &with(webhook("*", "Fail", "far")),
            Blocker,
            "webhook-deadlock",
        ),
        &["shop/far"],
    );
    let blocked =
        |fields: &str, code: &str| finding_text(&KUBEADM.cluster().plan_to(fields), Blocker, code);
    assert_has(
        &blocked("services: 10.96.0.0/29", "range-too-small"),
        &["kubeadm"],
    );
    assert_has(
        &blocked("services: 10.192.0.0/11", "range-too-large"),
        &["/12"],
    );
    assert_has(
        &blocked("services: 10.1.7.0/24", "range-overlap"),
        &["the pod range"],
    );
    let only_ipv6 = Site {
        minor: 32,
        ..MICROK8S
    }
    .cluster()
    .replacing("kube-apiserver", SERVICES[0], SERVICES[1]);
    let plan = only_ipv6.plan_to("services: 10.96.0.0/20");
    assert_has(
        &finding_text(&plan, Blocker, "unsupported"),
        &["cannot add IPv4"],
    );
    assert!(
        KUBEADM
            .cluster()
            .plan_to("services: 10.2.7.0/24\npods: 10.2.0.0/16")
            .is_blocked()
    );
    // With the cluster's own three, these are one more Service than a /28 has room for.
    let mut crowded = KUBEADM.cluster();
    for host in 100..112 {
        let address = format!("10.152.183.{host}");
        crowded = crowded.with(service(&format!("shop/s{host}"), &[&address], json!({})));
    }
    assert_has(
        &finding_text(&crowded.plan_to(TO_SMALL_RANGE), Blocker, "range-too-small"),
        &["room for 14 Services, and the cluster has 15"],
    );
}

#[test]
fn each_cost_of_making_the_services_again_is_a_risk_of_its_own() {
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "shop/web",
        json!({"spec": {"selector": {}}}),
    );
    let mut cluster = KUBEADM
        .cluster()
        .with(budget)
        .with(pod("shop/debug", "10.1.0.9", None));
    let web = cluster.get("Service", "web");
    web["spec"]["type"] = "LoadBalancer".into();
    web["metadata"]["managedFields"] =
        json!([{"manager": "helm", "fieldsV1": {"f:spec": {"f:clusterIP": {}}}}]);
    let plan = cluster.plan_to(TO_OTHER_RANGE);
    assert_has(
        &finding_text(&plan, Risk, "balancer-recreated"),
        &["Service shop/web"],
    );
    assert_has(
        &finding_text(&plan, Risk, "address-pinned"),
        &["Service shop/web: helm"],
    );
    assert_has(
        &finding_text(&plan, Risk, "pods-stale"),
        &["Pod shop/debug"],
    );
    assert!(!codes(&plan).contains(&"budgets-bypassed"));
    let denying = cluster.clone().edited(
        SERVER,
        "- --advertise",
        "- --enable-admission-plugins=DenyServiceExternalIPs\n    - --advertise",
    );
    for unbridged in [denying, cluster.with(webhook("services", "Ignore", "web"))] {
        let plan = unbridged.plan_to(TO_OTHER_RANGE);
        assert_has(
            &finding_text(&plan, Risk, "budgets-bypassed"),
            &["PodDisruptionBudget shop/web"],
        );
        assert!(!plan.to_json().contains("bridge") && !plan.to_json().contains("externalIPs"));
    }
}

#[test]
fn the_endpoints_of_a_service_without_a_selector_are_saved() {
    let endpoints = object(
        "v1",
        "Endpoints",
        "shop/db",
        json!({"subsets": [{"addresses": [{"ip": "192.0.2.9"}]}]}),
    );
    let slice = object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "shop/db-1",
        json!({"metadata": {"ownerReferences": [{"kind": "Service", "name": "db"}]}}),
    );
    let mut cluster = KUBEADM
        .cluster()
        .with(service("shop/db", &["10.152.183.9"], json!({})))
        .with(endpoints)
        .with(slice);
    let plan = cluster.plan_to(TO_OTHER_RANGE);
    assert_order(&plan, "keep-slice-shop/db-1 recreate-shop/db");
    assert_has(&plan.to_json(), &["192.0.2.9", "\"nodePort\": 30080"]);

    // The Endpoints are restored as they were when the Service was deleted, not as planned.
    cluster.get("Endpoints", "db")["subsets"][0]["addresses"][0]["ip"] = "192.0.2.10".into();
    kuberefit::__runner::compare(&plan, &cluster.snapshot(), &Default::default()).unwrap();
    let mut world = World::new(Fake::bare(&cluster));
    // As in a real cluster, the Endpoints are deleted together with their Service.
    let mut delete_orphaned_endpoints = |world: &mut World| {
        let objects = &mut world.fake.cluster.objects;
        let has_service = objects
            .iter()
            .any(|object| object["kind"] == "Service" && object["metadata"]["name"] == "db");
        objects.retain(|object| has_service || object["kind"] != "Endpoints");
        false
    };
    world
        .run_with(
            &only_phase(&plan, "Recreate the Services"),
            &Default::default(),
            &mut delete_orphaned_endpoints,
        )
        .unwrap();
    assert!(
        world
            .fake
            .log
            .iter()
            .any(|line| line == "create endpoints in shop"),
        "{:?}",
        world.fake.log
    );
    assert_eq!(
        world.fake.cluster.get("Endpoints", "db")["subsets"][0]["addresses"][0]["ip"],
        "192.0.2.10"
    );
}

/// A plan that has only the steps of one phase. Its rollback only gives the Services their old
/// addresses back.
fn only_phase(plan: &Plan, title: &str) -> Plan {
    let mut stored: Value = plan.to_json().parse().unwrap();
    stored["phases"]
        .as_array_mut()
        .unwrap()
        .retain(|phase| phase["title"] == title);
    stored["rollback"].as_array_mut().unwrap().retain(|undo| {
        undo["step"]["action"]["type"] == "readdress"
            && undo["step"]["action"]["object"]["kind"] == "Service"
    });
    Plan::from_json(stored.to_string()).unwrap()
}

#[test]
fn a_run_that_is_killed_between_a_deletion_and_a_creation_loses_no_service_and_no_later_edit() {
    let mut cluster = KUBEADM.cluster();
    let plan = only_phase(&cluster.plan_to(TO_OTHER_RANGE), "Recreate the Services");
    cluster.get("Service", "web")["metadata"]["labels"]["since"] = "planning".into();
    let mut whole = World::new(Fake::bare(&cluster));
    let kills = whole
        .states_at_each_kill(&plan, &Default::default())
        .unwrap();
    // The API server may recreate the `kubernetes` Service before the run does.
    let mut raced = kills
        .iter()
        .find(|world| world.fake.cluster.all("Service").len() == 2)
        .unwrap()
        .clone();
    let mut bare = service("default/kubernetes", &["10.96.0.1"], json!({}));
    bare["metadata"]["resourceVersion"] = "1".into();
    raced.fake.cluster.objects.push(bare);
    raced.run(&plan, &Default::default()).unwrap();
    assert_eq!(
        raced.fake.cluster.get("Service", "kubernetes")["spec"]["externalIPs"],
        json!(["10.152.183.1"])
    );
    for killed in &kills {
        // A resume ends in the new range, and a rollback in the old one.
        for (settings, prefix) in [
            (Default::default(), "10.96.0."),
            (rollback_settings(), "10.152.183."),
        ] {
            let mut world = killed.clone();
            world.run(&plan, &settings).unwrap();
            let after = &mut world.fake.cluster;
            assert_eq!(after.service_addresses().matches(prefix).count(), 3);
            assert_eq!(
                after.get("Service", "web")["metadata"]["labels"]["since"],
                "planning"
            );
        }
    }
}

#[test]
fn a_platform_without_a_recipe_is_told_where_its_ranges_are() {
    let agent = |name: &str| object("apps/v1", "DaemonSet", name, json!({}));
    let config = object(
        "v1",
        "ConfigMap",
        "kube-system/cilium-config",
        json!({"data": {"ipam": "multi-pool", "cluster-pool-ipv4-cidr": "10.0.0.0/8"}}),
    );
    let cilium = KUBEADM
        .cluster()
        .without("DaemonSet")
        .with(agent("kube-system/cilium"))
        .with(config);
    assert_has(
        &finding_text(&cilium.plan_to(TO_OTHER_RANGE), Blocker, "unsupported"),
        &[
            "Cilium, in the IPAM mode multi-pool",
            "cilium-config: 10.0.0.0/8",
            "Node b: 10.1.1.0/24",
        ],
    );
    let node = object(
        "v1",
        "Node",
        "s1",
        json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.4+rke2r1"}}}),
    );
    let rke2 = Cluster::default().with(node).with_file(
        "nodes/s1/files/etc/rancher/rke2/config.yaml",
        "token: hunter2\ncluster-cidr: 10.42.0.0/16\n",
    );
    let told = finding_text(&rke2.plan_to(TO_OTHER_RANGE), Blocker, "unsupported");
    assert!(
        told.contains("RKE2")
            && told.contains("config.yaml, line 2: 10.42.0.0/16")
            && !told.contains("hunter2"),
        "{told}"
    );
}

#[test]
fn the_temporary_range_has_the_family_that_stays_too() {
    let plan = Site {
        is_dual: true,
        ..KUBEADM
    }
    .cluster()
    .plan_to(TO_OTHER_RANGE);
    let open = json!(plan.steps().find(|step| step.id == "services-open-range"));
    assert_eq!(
        open["action"]["manifest"]["spec"]["cidrs"],
        json!(["10.96.0.0/24", "fd98::/108"])
    );
}

#[test]
fn a_name_server_that_a_move_by_hand_has_left_is_raised_and_moved_once_its_range_is_named() {
    let stock = Site {
        minor: 27,
        ..MICROK8S
    }
    .cluster();
    let forgotten = stock
        .changed(TO_OTHER_RANGE)
        .with_file(args("a", "kubelet"), "--cluster-dns=10.152.183.10\n");
    assert_has(
        &finding_text(&forgotten.plan_to(TO_OTHER_RANGE), Risk, "stray-dns"),
        &["nodes/a/", "10.152.183.10"],
    );
    let mended = forgotten.changed(&format!("{TO_OTHER_RANGE}\nprevious: 10.152.183.0/24"));
    assert_eq!(
        mended.files[&args("a", "kubelet")],
        "--cluster-dns=10.96.0.10\n"
    );
    assert!(!codes(&mended.plan_to(TO_OTHER_RANGE)).contains(&"stray-dns"));
}

#[test]
fn what_goes_with_a_deleted_service_or_node_is_raised() {
    let owned = json!({"metadata": {"ownerReferences": [{"kind": "Service", "name": "web"}]}});
    let mut cluster =
        KUBEADM
            .cluster()
            .with(object("apps/v1", "Deployment", "shop/sidecar", owned));
    assert_has(
        &finding_text(&cluster.plan_to(TO_OTHER_RANGE), Risk, "dependents-deleted"),
        &["Deployment shop/sidecar"],
    );
    cluster.get("Node", "b")["metadata"]["finalizers"] = json!(["karpenter.sh/termination"]);
    assert_has(
        &finding_text(
            &cluster.plan_to("pods: 10.2.0.0/16"),
            Risk,
            "node-finalizers",
        ),
        &["Node b: karpenter.sh"],
    );
    assert!(!codes(&cluster.plan_to("pods: 10.0.0.0/14")).contains(&"node-finalizers"));
}

#[test]
fn a_file_of_kubeadms_that_is_cut_short_blocks_the_plan() {
    let kubelet = "nodes/b/files/var/lib/kubelet/config.yaml";
    for (path, end) in [
        (MANAGER, "    - --"),
        (SERVER, "    - --"),
        (kubelet, "Configuration"),
    ] {
        let cluster = KUBEADM.cluster();
        let start = cluster.files[path].split(end).next().unwrap().to_owned();
        for text in [
            &start,
            "Warning: Permanently added 'a' to the list of known hosts.\n",
        ] {
            let plan = cluster
                .clone()
                .with_file(path, text)
                .plan_to("services: 10.96.0.0/20");
            assert_has(
                &finding_text(&plan, Blocker, "input-missing"),
                &[path, "cut short"],
            );
        }
    }
    let plan = KUBEADM
        .cluster()
        .with_file(kubelet, "kind: KubeletConfiguration\n")
        .plan_to("services: 10.96.0.0/20");
    assert_has(
        &plan.to_string(),
        &["These kubelets have no name server", kubelet],
    );
}
