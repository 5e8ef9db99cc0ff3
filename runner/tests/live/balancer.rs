//! A load balancer's subnets, on an API server with Flux's own HelmRelease schema, and stand-ins
//! for Kommander, Flux's controller and AWS.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::server::{Server, meanwhile};

const FLUX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/aws/flux");
const SUBNETS: &str = "service.beta.kubernetes.io/aws-load-balancer-subnets";
const HERE: &str = "/api/v1/namespaces/kommander";
const SERVICE: &str = "/api/v1/namespaces/kommander/services/kommander-traefik";
const DNS_NAME: &str = "web-1.eu-west-1.elb.amazonaws.com";

/// A job whose folder has AWS's files. The first subnet of zone b is full, and the Nodes' addresses
/// fit every subnet.
fn job(server: &Server, fields: &str) -> Job {
    let intent =
        format!("kind: SetLoadBalancerSubnets\nservice: kommander/kommander-traefik\n{fields}");
    let job = Job::new(
        &format!("kubeconfig: {}", server.kubeconfig.display()),
        &intent,
    );
    let subnets = ["a1", "a2", "b1", "b2"].map(|name| {
        json!({
            "SubnetId": format!("subnet-{name}"), "VpcId": "vpc-1", "AvailabilityZone": format!("eu-west-1{}", &name[..1]),
            "CidrBlock": "0.0.0.0/0", "AvailableIpAddressCount": if name == "b1" { 3 } else { 100 },
        })
    });
    let table = json!({"RouteTableId": "rtb-1", "VpcId": "vpc-1", "Associations": [{"Main": true}], "Routes": [{"GatewayId": "igw-1"}]});
    std::fs::create_dir_all(job.path("snapshot/aws")).unwrap();
    job.write(
        "snapshot/aws/subnets.json",
        &json!({"Subnets": subnets}).to_string(),
    );
    job.write(
        "snapshot/aws/tables.json",
        &json!({"RouteTables": [table]}).to_string(),
    );
    job
}

fn service(mut metadata: Value) -> Value {
    metadata["name"] = "kommander-traefik".into();
    json!({"metadata": metadata, "spec": {"type": "LoadBalancer", "ports": [{"port": 443}]}})
}

/// Simulates one round of Kommander (D2iQ's application manager, which writes the HelmRelease) and
/// then of Flux. Flux renders the Service only if a reconcile was requested or the Service is gone.
fn play_owners(server: &Server, app: &str, release: &str) {
    let named = server.get(app)["spec"]["configOverrides"]["name"].take();
    let names = [json!("defaults"), named]
        .into_iter()
        .filter(Value::is_string);
    let from: Value = names
        .map(|name| json!({"kind": "ConfigMap", "name": name}))
        .collect();
    let helm_release = server.call("PATCH", release, &json!({"spec": {"valuesFrom": from}}));
    let token = &helm_release["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
    let old = server.try_call("GET", SERVICE, &Value::Null);
    if helm_release["status"]["observedGeneration"] != helm_release["metadata"]["generation"] {
        server.call(
            "PATCH",
            &format!("{release}/status"),
            &json!({"status": {"observedGeneration": helm_release["metadata"]["generation"]}}),
        );
    }
    if *token == helm_release["status"]["lastHandledReconcileAt"] && old.is_ok() {
        return;
    }
    let mut values = json!({"service": {"annotations": {SUBNETS: null}}});
    for entry in from.as_array().unwrap() {
        let Ok(map) = server.try_call(
            "GET",
            &format!("{HERE}/configmaps/{}", entry["name"].as_str().unwrap()),
            &Value::Null,
        ) else {
            return;
        };
        let layer: Value =
            serde_yaml::from_str(map["data"]["values.yaml"].as_str().unwrap()).unwrap();
        layer["service"]["annotations"]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| values["service"]["annotations"][key] = value.clone());
    }
    let labels = json!({"helm.sh/chart": "traefik-10.30.1", "helm.toolkit.fluxcd.io/name": "traefik", "helm.toolkit.fluxcd.io/namespace": "kommander"});
    let mut wanted =
        service(json!({"labels": labels, "annotations": values["service"]["annotations"]}));
    match old {
        Ok(_) => server.call("PATCH", SERVICE, &json!({"metadata": wanted["metadata"]})),
        Err(_) => {
            wanted["metadata"]["annotations"]
                .as_object_mut()
                .unwrap()
                .retain(|_, value| value.is_string());
            server.call("POST", &format!("{HERE}/services"), &wanted)
        }
    };
    server.call(
        "PATCH",
        &format!("{release}/status"),
        &json!({"status": {"lastHandledReconcileAt": token}}),
    );
}

fn give_address(server: &Server) {
    let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": DNS_NAME}]}}});
    _ = server.try_call("PATCH", &format!("{SERVICE}/status"), &status);
}

fn annotated_subnets(server: &Server) -> String {
    let service = server
        .try_call("GET", SERVICE, &Value::Null)
        .unwrap_or_default();
    service["metadata"]["annotations"][SUBNETS]
        .as_str()
        .unwrap_or_default()
        .replace("subnet-", "")
}

fn namespace(server: &Server) -> impl Drop {
    _ = server.try_call(
        "POST",
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "kommander"}}),
    );
    Finally(|| {
        drop(kubectl(
            "-n kommander delete services,configmaps,events --all",
        ))
    })
}

#[test]
#[ignore = "needs the lab and ../shared/data; run `make test-live`"]
fn kommanders_overrides_outlast_the_service_and_roll_back() {
    serve_as_victim();
    let server = Server::at(kubeconfig("api"));
    for (file, version) in [("helmreleases-v2beta1", "v2beta1"), ("helmreleases", "v2")] {
        let _namespace = namespace(&server);
        kubectl(&format!("create -f {FLUX}/{file}.crd.yaml"));
        let _kinds = Finally(|| {
            drop(kubectl(
                "delete crd helmreleases.helm.toolkit.fluxcd.io appdeployments.apps.kommander.d2iq.io",
            ))
        });
        let apps = server.define(
            "apps.kommander.d2iq.io/v1alpha3",
            "AppDeployment",
            "kommander",
        );
        let releases =
            format!("/apis/helm.toolkit.fluxcd.io/{version}/namespaces/kommander/helmreleases");
        let defaults = json!({"values.yaml": "service: {annotations: {team: edge}}"});
        server.call(
            "POST",
            &format!("{HERE}/configmaps"),
            &json!({"metadata": {"name": "defaults"}, "data": defaults}),
        );
        let metadata = json!({"name": "traefik", "labels": {"kommander.d2iq.io/managed-by-kind": "AppDeployment"}});
        let app = json!({"apiVersion": "apps.kommander.d2iq.io/v1alpha3", "kind": "AppDeployment", "metadata": metadata, "spec": {}});
        let chart = json!({"spec": {"chart": "traefik", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
        let spec = json!({"chart": chart, "interval": "15s"});
        let release = json!({"apiVersion": format!("helm.toolkit.fluxcd.io/{version}"), "kind": "HelmRelease", "metadata": metadata, "spec": spec});
        server.call("POST", &apps, &app);
        eventually("Flux's kind is served", || {
            server.try_call("POST", &releases, &release).is_ok()
        });
        let app = apps + "/traefik";
        let release = releases + "/traefik";
        let is_stalled = AtomicBool::new(false);
        let round = || {
            if !is_stalled.load(Ordering::Relaxed) {
                play_owners(&server, &app, &release);
            }
            if annotated_subnets(&server) == "a1,b2" {
                give_address(&server);
            }
        };
        meanwhile(round, || {
            eventually("the chart is installed", || {
                server.try_call("GET", SERVICE, &Value::Null).is_ok()
            });
            let job = job(&server, "");
            let before = server.get(&release);
            let (_, plan) = job.plan();
            assert_eq!(plan.open_risks().count(), 0, "{plan}");
            is_stalled.store(true, Ordering::Relaxed);
            job.apply("--timeout 1")
                .fails(&["await-release", "last resort", "DNS name is lost"]);
            is_stalled.store(false, Ordering::Relaxed);
            job.kill(false, Point::After, "reconcile");
            assert_has(&job.apply("").ok(), &["Applied: 6 of 6"]);
            assert_eq!(
                server.get(SERVICE)["status"]["loadBalancer"]["ingress"][0]["hostname"],
                DNS_NAME
            );

            let uid = server.call("DELETE", SERVICE, &Value::Null)["metadata"]["uid"].take();
            eventually("the Service is back with its subnets", || {
                annotated_subnets(&server) == "a1,b2"
            });
            assert_ne!(server.get(SERVICE)["metadata"]["uid"], uid);
            assert!(
                kuberefit::plan(&job.capture(), plan.intent())
                    .unwrap()
                    .is_empty()
            );

            job.apply("--rollback").ok();
            assert_eq!(
                server.get(SERVICE)["metadata"]["annotations"],
                json!({"team": "edge"})
            );
            assert_eq!(server.get(&app)["spec"], json!({}));
            assert!(
                server
                    .try_call(
                        "GET",
                        &format!("{HERE}/configmaps/traefik-overrides"),
                        &Value::Null
                    )
                    .is_err()
            );
            let after = server.get(&release);
            assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
            assert_eq!(after["spec"], before["spec"]);
        });
    }
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_balancer_gets_each_change_only_once_the_last_is_made() {
    let server = Server::at(kubeconfig("api"));
    let _namespace = namespace(&server);
    let mut manifest = service(
        json!({"annotations": {"service.beta.kubernetes.io/aws-load-balancer-scheme": "internet-facing"}}),
    );
    manifest["spec"]["loadBalancerClass"] = "service.k8s.aws/nlb".into();
    let uid = server.call("POST", &format!("{HERE}/services"), &manifest)["metadata"]["uid"].take();
    give_address(&server);
    let history = Mutex::new(Vec::<String>::new());
    // Like a real controller, this stand-in is slow and sees only the latest list of subnets.
    let round = || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let list = annotated_subnets(&server);
        let mut history = history.lock().unwrap();
        if !list.is_empty() && history.last() != Some(&list) {
            history.push(list);
            let about = json!({"kind": "Service", "namespace": "kommander", "name": "kommander-traefik", "uid": uid});
            let now = format!("{:.0}", jiff::Timestamp::now());
            let event = json!({"metadata": {"generateName": "web."}, "involvedObject": about, "reason": "SuccessfullyReconciled", "lastTimestamp": now});
            server.call("POST", &format!("{HERE}/events"), &event);
        }
    };
    meanwhile(round, || {
        let job = job(
            &server,
            "subnets: subnet-a2, subnet-b2\naccept: connections-cut",
        );
        let zones = json!([{"SubnetId": "subnet-a1"}, {"SubnetId": "subnet-b2"}]);
        let balancer = json!({"LoadBalancerName": "web", "DNSName": DNS_NAME, "Scheme": "internet-facing", "Type": "network", "AvailabilityZones": zones});
        job.write(
            "snapshot/aws/balancers.json",
            &json!({"LoadBalancers": [balancer]}).to_string(),
        );
        job.plan();
        job.apply("").ok();
        job.apply("--rollback").ok();
    });
    assert_eq!(
        *history.lock().unwrap(),
        ["a1,b2", "b2", "a2,b2", "b2", "a1,b2"]
    );
    assert_eq!(annotated_subnets(&server), "");
}
