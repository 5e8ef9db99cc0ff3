//! Adds up the resources that a pod requests, as the scheduler does.

use super::quantity::{self, PODS, Quantity, ResourceList};
use super::spec::{PodSpec, ResourceRequirements};

/// Returns the most of each resource that the pod needs at any one time. That includes one unit of
/// the resource `pods`, by which a node limits its number of pods.
pub(super) fn pod_requests(spec: &PodSpec) -> ResourceList {
    // A pod-level request replaces the containers' sum. A pod-level limit counts only for a
    // resource that no container requests.
    let mut requests = spec.resources.limits.clone();
    requests.extend(peak_of_containers(spec));
    requests.extend(spec.resources.requests.clone());
    add(&mut requests, &spec.overhead);

    let mut requests = quantity::round_up_to_units(requests);
    requests.retain(|_, amount| amount.0 > 0);
    requests.insert(PODS.into(), Quantity::ONE);
    requests
}

/// Returns the highest total request for each resource at any moment of the pod's life.
///
/// An init container runs beside the sidecars that started before it. The main containers run
/// beside all the sidecars.
fn peak_of_containers(spec: &PodSpec) -> ResourceList {
    let mut running = ResourceList::new();
    let mut init_peak = ResourceList::new();
    for container in &spec.init_containers {
        let mut with_container = container_requests(&container.resources);
        add(&mut with_container, &running);
        if container.is_sidecar() {
            running = with_container;
        } else {
            raise_to(&mut init_peak, with_container);
        }
    }
    for container in &spec.containers {
        add(&mut running, &container_requests(&container.resources));
    }
    raise_to(&mut running, init_peak);
    running
}

/// Returns a container's requests. A request that is left out defaults to the limit.
fn container_requests(resources: &ResourceRequirements) -> ResourceList {
    let mut requests = resources.limits.clone();
    requests.extend(resources.requests.clone());
    requests
}

fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, amount) in more {
        total.entry(name.clone()).or_default().0 += amount.0;
    }
}

/// Raises each amount in `resources` to at least that in `minimum`.
fn raise_to(resources: &mut ResourceList, minimum: ResourceList) {
    for (name, least) in minimum {
        let amount = resources.entry(name).or_default();
        *amount = least.max(*amount);
    }
}
