//! Every job is killed at each of its steps, and then both resumed and rolled back.
//!
//! The runs go through the real executors and the fake cluster, and not through the simulator.

use std::collections::BTreeSet;
use std::fmt;

use kuberefit::__runner::Settings;
use kuberefit::{Intent, Plan, Stage};
use serde_json::{Value, json};

use crate::cases::{State, assert_same_state, check_each};
use crate::cluster::*;
use crate::fake::Fake;
use crate::jobs::jobs;
use crate::nodes;
use crate::process::{World, rollback_settings};

struct Job {
    name: String,
    cluster: Cluster,
    intent: Intent,
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Job {
    fn planned(&self) -> (World, Plan) {
        let world = World::living(Fake::living(&self.cluster).with_flannel_leftovers());
        let plan = world.fake.cluster.plan_for(&self.intent);
        (world, plan)
    }
}

fn all_jobs() -> Vec<Job> {
    let mut all = Vec::new();
    for (index, (cluster, intent)) in jobs().into_iter().enumerate() {
        let kind = json!(intent)["kind"].take();
        all.push(Job {
            name: format!("job {} ({})", index + 1, kind.as_str().unwrap()),
            cluster,
            intent,
        });
    }
    // A plan runs `microk8s leave` only on a host that has this lock file.
    let worker_lock = "nodes/w1/files/var/snap/microk8s/current/var/lock/clustered.lock";
    all.push(Job {
        name: "the rename of a MicroK8s worker that has joined".into(),
        cluster: nodes::as_microk8s(nodes::stock()).with_file(worker_lock, ""),
        intent: nodes::rename(),
    });
    all
}

fn moves_a_range(job: &Job) -> bool {
    matches!(job.intent, Intent::ChangeCidr(_))
}

#[test]
fn every_move_of_a_range_resumes_and_rolls_back_from_each_step() {
    check_each(all_jobs().into_iter().filter(moves_a_range), check_kills);
}

#[test]
fn every_other_job_resumes_and_rolls_back_from_each_step() {
    let others = all_jobs().into_iter().filter(|job| !moves_a_range(job));
    check_each(others, check_kills);
}

#[test]
fn the_jobs_send_each_kind_of_command_that_changes_a_host() {
    let mut log = Vec::new();
    for job in all_jobs() {
        let (mut world, plan) = job.planned();
        world.run(&plan, &Settings::default()).unwrap();
        log.extend(world.fake.log);
    }
    for command in [
        "systemctl restart",
        "iptables-legacy-restore",
        "iptables-nft-restore",
        "rm -rf",
        "ip link delete",
        "ip addr delete",
        "ip -4 route delete",
        "hostnamectl set-hostname",
        "kubeadm reset",
        "kubeadm join phase preflight",
        "kubeadm join --config",
        "kubeadm init phase certs",
        "microk8s leave",
        "microk8s remove-node",
        "microk8s join",
        "microk8s refresh-certs",
    ] {
        let is_sent = log.iter().any(|change| change.contains(command));
        assert!(is_sent, "no job runs `{command}`");
    }
}

/// A known fault: only a resume revokes the token, so a rollback leaves it to expire.
/// Once that is fixed, remove `should_panic` here and the exemption in `check_rollback`.
#[test]
#[should_panic(expected = "the bootstrap token outlives the rollback")]
fn a_rollback_revokes_the_token_of_a_trial_join_that_was_killed() {
    let (mut world, plan) = World::planned(&nodes::stock(), &nodes::JOIN.parse().unwrap());
    let kills = run_and_collect_kills(&mut world, &plan);
    let mut worlds = kills.into_iter().map(|kill| kill.world);
    let mut killed = worlds
        .find(|world| world.count("create secrets") == 1)
        .unwrap();
    assert_eq!(
        killed.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    let signatures = remove_token_signatures(&mut killed.fake.cluster);
    assert_eq!(signatures, 0, "the bootstrap token outlives the rollback");
}

/// Removes the signatures from cluster-info, which has one for each valid bootstrap token. Returns
/// how many there were.
fn remove_token_signatures(cluster: &mut Cluster) -> usize {
    let data = cluster.get("ConfigMap", "cluster-info")["data"]
        .as_object_mut()
        .unwrap();
    let keys_before = data.len();
    data.retain(|key, _| !key.starts_with("jws-kubeconfig-"));
    keys_before - data.len()
}

fn check_kills(job: &Job) {
    let (mut world, plan) = job.planned();
    let start = world.fake.cluster.clone();
    let kills = run_and_collect_kills(&mut world, &plan);
    let end = state(&world.fake.cluster);
    assert_ne!(end, state(&start), "the job changes nothing");
    let killed_steps: BTreeSet<&str> = kills.iter().map(|kill| kill.step.as_str()).collect();
    assert_eq!(killed_steps, ids(&plan).into_iter().collect());

    check_each(&kills, |kill| {
        let mut resumed = kill.world.clone();
        let status = resumed.run(&plan, &Settings::default()).unwrap();
        assert_eq!(status.stage, Stage::Applied);
        assert_same_state(&state(&resumed.fake.cluster), &end, "after the resume");
        check_rollback(kill, &plan, &start);
    });
}

/// What a run would leave if it were killed at one moment.
struct Kill {
    step: String,
    world: World,
}

impl fmt::Debug for Kill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = self.world.fake.log.len();
        write!(f, "a kill in {} after change {changes}", self.step)
    }
}

/// Runs a plan to its end. Records a kill just after each change, before the journal has it.
/// A wait, which changes only probe pods, is killed after its first change only. A step that
/// changes nothing is killed as it finishes.
fn run_and_collect_kills(world: &mut World, plan: &Plan) -> Vec<Kill> {
    let mut kills: Vec<Kill> = Vec::new();
    let mut changes_seen = 0;
    let outcome = world.run_with(plan, &Settings::default(), |world| {
        let has_changed = world.fake.log.len() > changes_seen;
        changes_seen = world.fake.log.len();
        let Some(record) = last_record(world) else {
            return false;
        };
        let step = record["step"].as_str().unwrap_or_default();
        let is_first_of_step = kills.last().is_none_or(|kill| kill.step != step);
        let should_record = if has_changed {
            is_first_of_step || !is_wait(plan, step)
        } else {
            is_first_of_step && record["event"] == "finished"
        };
        if should_record {
            kills.push(Kill {
                step: step.to_owned(),
                world: world.clone(),
            });
        }
        false
    });
    assert_eq!(outcome.unwrap().stage, Stage::Applied);
    kills.retain(|kill| !kill.step.is_empty());
    kills
}

/// The journal's last line, unless that is half written.
fn last_record(world: &World) -> Option<Value> {
    let journal = std::str::from_utf8(&world.journal).unwrap();
    journal.lines().last()?.parse().ok()
}

fn is_wait(plan: &Plan, id: &str) -> bool {
    let step = plan.steps().find(|step| step.id == id);
    json!(step)["action"]["type"] == "wait"
}

fn check_rollback(kill: &Kill, plan: &Plan, start: &Cluster) {
    let mut world = kill.world.clone();
    match world.run(plan, &rollback_settings()) {
        Ok(status) => assert_eq!(status.stage, Stage::RolledBack),
        Err(refusal) => {
            assert_eq!(refusal.code(), "no-way-back", "{refusal}");
            assert!(has_no_way_back(plan, &kill.step), "{refusal}");
            assert_eq!(world.fake.log, kill.world.fake.log);
            return;
        }
    }
    world.fake.sync_owners();
    if kill.step.starts_with("try-join@") {
        // This is the known fault that has a test of its own above.
        remove_token_signatures(&mut world.fake.cluster);
    }
    let mut start = start.clone();
    if world.count("remove pods shop/bare") > 0 {
        // The plan says that a rollback does not bring this pod back.
        start
            .objects
            .retain(|object| object["metadata"]["name"] != "bare");
    }
    let found = state(&without_what_agents_restore(&world.fake.cluster));
    let wanted = state(&without_what_agents_restore(&start));
    assert_same_state(&found, &wanted, "after the rollback");
}

/// Whether a step is in or after a phase that cannot be rolled back.
fn has_no_way_back(plan: &Plan, id: &str) -> bool {
    let phases = plan.phases().iter();
    let mut late_phases = phases.skip_while(|phase| phase.no_way_back.is_none());
    late_phases.any(|phase| phase.steps.iter().any(|step| step.id == id))
}

/// Leaves out what Calico, flanneld and the CNI plugin recreate by themselves for the old range.
fn without_what_agents_restore(cluster: &Cluster) -> Cluster {
    let mut cluster = cluster
        .clone()
        .without("IPAMBlock")
        .without("BlockAffinity")
        .without("IPAMHandle");
    let is_restored = |entry: &Value| {
        let destination = entry["dst"].as_str().unwrap_or_default();
        let is_pod_route = destination.starts_with("10.1.") && entry["dev"] != "flannel.1";
        is_pod_route || entry["ifname"] == "cni0"
    };
    for (path, text) in &mut cluster.files {
        if path.ends_with("/ip-route.json") || path.ends_with("/ip-addr.json") {
            let mut entries: Vec<Value> = serde_json::from_str(text).unwrap();
            entries.retain(|entry| !is_restored(entry));
            *text = json!(entries).to_string();
        }
    }
    cluster
}

/// Files and objects, without what the API server, the scheduler and the kubelets assign.
fn state(cluster: &Cluster) -> State {
    let mut state = cluster.files.clone();
    for (path, text) in &mut state {
        if path.starts_with("management/") {
            *text = comparable(text.parse().unwrap());
        }
    }
    for object in &cluster.objects {
        let metadata = &object["metadata"];
        let is_mirror_pod = metadata["annotations"]["kubernetes.io/config.mirror"].is_string();
        if object["kind"] != "Event" && !is_mirror_pod {
            let name = json!([object["kind"], metadata["namespace"], metadata["name"]]);
            state.insert(name.to_string(), comparable(object.clone()));
        }
    }
    state
}

fn comparable(mut object: Value) -> String {
    // Of an address that the network assigns, only the /16 counts.
    let network = |address: &Value| {
        let octets = address.as_str()?.split('.');
        Some(octets.take(2).collect::<Vec<_>>().join("."))
    };
    let tunnel = network(&object["metadata"]["annotations"][TUNNEL]);
    let mut changes = json!({
        "metadata": {
            "uid": null,
            "resourceVersion": null,
            "creationTimestamp": null,
            "annotations": {
                TUNNEL: tunnel,
                "cni.projectcalico.org/podIP": null,
                // Each value is a request to Flux, which a rollback makes too.
                "reconcile.fluxcd.io/requestedAt": null,
            },
        },
        "status": null,
    });
    if object["kind"] == "Pod" {
        changes["spec"] = json!({"nodeName": null});
        changes["phase"] = object["status"]["phase"].clone();
        changes["network"] = json!(network(&object["status"]["podIP"]));
    }
    json_patch::merge(&mut object, &changes);
    remove_empty_lists(&mut object);
    object.sort_all_objects();
    object.to_string()
}

/// The API server does not store an empty list.
fn remove_empty_lists(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.as_array().is_some_and(Vec::is_empty));
        fields.values_mut().for_each(remove_empty_lists);
    }
}
