//! Finds a snapshot's API objects, and changes them for a simulation.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::Snapshot;
use super::object::Object;
use super::reference::{Key, Kind, ObjectRef, Plane};
use super::views::{NAMESPACE, POD};

impl Snapshot {
    /// Whether the snapshot shows all of the cluster's objects of a kind, even if there are none.
    pub(crate) fn knows(&self, kind: Kind) -> bool {
        let resource = kind.resource();
        if let Some(known) = &self.known_only {
            return known.contains(&resource);
        }
        // An empty List names no kind, so it is stored under its file's name. That name may lack
        // the group, as in `daemonsets.json` for `daemonsets.apps`.
        let plural = resource.split('.').next().unwrap_or_default();
        let has_whole_list = |name: &str| {
            let key = (Plane::Cluster, name.to_owned());
            self.objects.contains_key(&key) && !self.pages.lacks_last_page(&key)
        };
        if has_whole_list(&resource) || has_whole_list(plural) {
            return true;
        }
        self.header
            .as_ref()
            .is_some_and(|header| header.covers(kind))
    }

    /// A copy that has all the objects, but [knows](Self::knows) only these resources. It lets a job
    /// ask for its inputs again, as it would during a capture.
    pub(crate) fn knowing_only(&self, resources: BTreeSet<String>) -> Self {
        Self {
            known_only: Some(resources),
            ..self.clone()
        }
    }

    /// Like [`knows`](Self::knows), for the API server of a service that manages the cluster.
    pub(crate) fn knows_in_management_plane(&self, kind: Kind) -> bool {
        let key = (Plane::Management, kind.resource());
        self.objects.contains_key(&key) && !self.pages.lacks_last_page(&key)
    }

    /// The cluster's objects of a kind, ordered by namespace and name.
    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let of_kind = self.objects.get(&(Plane::Cluster, kind.resource()));
        of_kind.into_iter().flat_map(|objects| objects.values())
    }

    /// The cluster's objects of every kind.
    pub(crate) fn every_object(&self) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(|((plane, _), _)| *plane == Plane::Cluster)
            .flat_map(|(_, objects)| objects.values())
    }

    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = &Object> + use<'_> {
        let index = self.pods_by_node.get_or_init(|| self.index_pods());
        let keys = index.get(node).map_or(&[][..], Vec::as_slice);
        let pods = self.objects.get(&(Plane::Cluster, POD.resource()));
        keys.iter().filter_map(move |key| pods?.get(key))
    }

    fn index_pods(&self) -> HashMap<Box<str>, Vec<Key>> {
        let mut index: HashMap<Box<str>, Vec<Key>> = HashMap::new();
        for pod in self.all(POD) {
            index
                .entry(pod.node.clone())
                .or_default()
                .push(pod.id.key());
        }
        index
    }

    pub(crate) fn get(&self, id: &ObjectRef) -> Option<&Object> {
        self.objects.get(&(id.plane, id.resource()))?.get(&id.key())
    }

    /// Stores an object's new state, under the kind and name of `id`.
    pub(crate) fn put(&mut self, id: &ObjectRef, value: &Value) {
        let objects = Arc::make_mut(self.objects.entry((id.plane, id.resource())).or_default());
        let object = Object::predicted(id.clone(), value);
        if id.is(POD) {
            let earlier = objects.get(&id.key());
            let is_new_on_node = earlier.is_none_or(|earlier| earlier.node != object.node);
            if is_new_on_node {
                // Drop the index, so that it is rebuilt on its next use.
                self.pods_by_node = Arc::default();
            }
        }
        objects.insert(id.key(), object);
    }

    pub(crate) fn remove(&mut self, id: &ObjectRef) {
        if let Some(objects) = self.objects.get_mut(&(id.plane, id.resource())) {
            Arc::make_mut(objects).remove(&id.key());
        }
    }

    /// The UID of `kube-system`, which tells one cluster from another.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.get(&NAMESPACE.named("", "kube-system"))?.uid.clone()
    }

    /// Whether the API server serves this group and version, or `None` if that is unknown. Only a
    /// captured snapshot records it.
    pub(crate) fn serves(&self, api_version: &str) -> Option<bool> {
        let apis = &self.header.as_ref()?.apis;
        if apis.is_empty() {
            return None;
        }
        Some(apis.contains(api_version))
    }

    pub(crate) fn server_version(&self) -> Option<&str> {
        self.header.as_ref()?.server_version.as_deref()
    }
}
