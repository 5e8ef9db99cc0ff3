//! The Deployment controller, as far as a rolling restart of one replica needs it.

use serde_json::{Value, json};

use super::Fake;
use super::controllers::ready;

pub(crate) const RESTART_ANNOTATION: &str = "kuberefit/replaces-pod";

impl Fake {
    /// Brings a Deployment's pods into line with the restart annotation in its pod template.
    pub(super) fn roll_deployment(&mut self, name: &str) {
        let template = self.cluster.get("Deployment", name)["spec"]["template"].clone();
        let wanted = &template["metadata"]["annotations"][RESTART_ANNOTATION];
        let is_own = |pod: &Value| pod["kind"] == "Pod" && pod["metadata"]["labels"]["app"] == name;
        let is_outdated = |pod: &Value| {
            is_own(pod) && pod["metadata"]["annotations"][RESTART_ANNOTATION] != *wanted
        };

        let objects = &mut self.cluster.objects;
        objects.retain(|pod| !(is_outdated(pod) && pod["status"]["phase"] == "Pending"));
        let Some(mut new_pod) = objects.iter().find(|pod| is_outdated(pod)).cloned() else {
            return;
        };
        let hash = self.next().to_string();
        let replica_set = format!("{name}-{hash}");
        let metadata = &mut new_pod["metadata"];
        metadata["name"] = format!("{replica_set}-pod").into();
        metadata["labels"]["pod-template-hash"] = hash.into();
        metadata["annotations"][RESTART_ANNOTATION] = wanted.clone();
        metadata["ownerReferences"][0]["uid"] = format!("uid-{replica_set}").into();
        metadata["ownerReferences"][0]["name"] = replica_set.into();
        self.create(new_pod);

        let status = &mut self.cluster.objects.last_mut().unwrap()["status"];
        if !self.has_room_for_second_pod {
            let unschedulable = json!([{"type": "PodScheduled", "status": "False"}]);
            *status = json!({"phase": "Pending", "conditions": unschedulable});
        }
        if status["conditions"] == ready() {
            self.cluster.objects.retain(|pod| !is_outdated(pod));
        }
    }
}
