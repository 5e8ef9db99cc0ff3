//! The ConfigMaps that tell nodes and pods where the API is, and the restart of kube-proxy, which
//! reads one of them.

use serde_json::{Value, json};

use crate::action::{Action, RestartDaemonSet};
use crate::config_source::ConfigSource;
use crate::distro::kubeadm::{config, proxy};
use crate::distro::restart::WHY_RESTART;
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::join::Endpoint;
use crate::manifest::FieldPath;
use crate::plan::{Draft, Sequence, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::CONFIG_MAP;

const ENDPOINT_FIELD: &str = "controlPlaneEndpoint";

/// Gives the endpoint that replaces another, or `None` if that one stays.
pub(super) type Replacement<'a> = &'a dyn Fn(&Endpoint) -> Option<Endpoint>;

/// The server in a kubeconfig that a ConfigMap holds.
pub(super) struct SharedServer {
    /// The ConfigMap's name.
    pub name: &'static str,
    reason: &'static str,
    source: ConfigSource,
    field: FieldPath,
    pub endpoint: Endpoint,
}

/// The servers in `cluster-info` and in kube-proxy's kubeconfig.
pub(super) fn shared_servers(snapshot: &Snapshot) -> Result<Vec<SharedServer>> {
    let cluster_info = ConfigSource::ConfigMap {
        id: CONFIG_MAP.named("kube-public", "cluster-info"),
        key: "kubeconfig",
    };
    let kube_proxy = config::system_config_map("kube-proxy", "kubeconfig.conf");
    let mut servers = Vec::new();
    for (name, source, reason) in [
        (
            "cluster-info",
            cluster_info,
            "A joining node learns the endpoint from this ConfigMap.",
        ),
        (
            "kube-proxy",
            kube_proxy,
            "kube-proxy cannot use the Service `kubernetes`, which it implements.",
        ),
    ] {
        let kubeconfig = source.read(snapshot)?;
        let cluster = &kubeconfig["clusters"][0];
        let Some(endpoint) = cluster["cluster"]["server"]
            .as_str()
            .and_then(Endpoint::parse)
        else {
            continue;
        };
        let cluster_name = cluster["name"].as_str().unwrap_or_default();
        let field = FieldPath::of("clusters")
            .named(cluster_name)
            .keys("cluster.server");
        servers.push(SharedServer {
            name,
            reason,
            source,
            field,
            endpoint,
        });
    }
    Ok(servers)
}

/// The `controlPlaneEndpoint` in `kubeadm-config`.
pub(super) fn stored_endpoint(snapshot: &Snapshot) -> Result<Option<Endpoint>> {
    let configuration = config::cluster_configuration().read(snapshot)?;
    Ok(configuration[ENDPOINT_FIELD]
        .as_str()
        .and_then(Endpoint::parse))
}

/// Every endpoint that the cluster's ConfigMaps name.
pub(super) fn endpoints_in_config_maps(snapshot: &Snapshot) -> Result<Vec<Endpoint>> {
    let mut endpoints = Vec::from_iter(stored_endpoint(snapshot)?);
    endpoints.extend(
        shared_servers(snapshot)?
            .into_iter()
            .map(|server| server.endpoint),
    );
    Ok(endpoints)
}

fn set_field(
    source: &ConfigSource,
    field: FieldPath,
    value: Value,
    draft: &Draft,
) -> Result<Option<Action>> {
    let edit = FieldEdit::set(field, &source.read(draft.state())?, value);
    Ok(source.action(draft.state(), vec![edit]))
}

/// The step that sets the `controlPlaneEndpoint`, unless it is right.
pub(super) fn store_endpoint(endpoint: &Endpoint, draft: &Draft) -> Result<Option<Step>> {
    if stored_endpoint(draft.state())?.as_ref() == Some(endpoint) {
        return Ok(None);
    }
    let source = config::cluster_configuration();
    let action = set_field(
        &source,
        FieldPath::of(ENDPOINT_FIELD),
        json!(endpoint),
        draft,
    )?;
    let why = "An upgrade, and the join of a control plane, take the endpoint from this ConfigMap.";
    Ok(action.map(|action| Step::new("edit-kubeadm-config", why, action)))
}

/// Edits the shared servers, and restarts kube-proxy if it has a new one, or if `must_restart` is set.
pub(super) fn repoint(
    replacement: Replacement<'_>,
    must_restart: bool,
    draft: &mut Draft,
) -> Result<Sequence> {
    let mut sequence = Sequence::default();
    let mut restarts_kube_proxy = must_restart;
    for server in shared_servers(draft.state())? {
        let Some(new) = replacement(&server.endpoint) else {
            continue;
        };
        if let Some(action) = set_field(&server.source, server.field, json!(new.url()), draft)? {
            sequence.edit(
                Step::new(&format!("edit-{}", server.name), server.reason, action),
                draft,
            )?;
            restarts_kube_proxy |= server.name == "kube-proxy";
        }
    }
    let daemon_set = proxy::daemon_set();
    if restarts_kube_proxy && draft.state().get(&daemon_set).is_some() {
        let restart = RestartDaemonSet::new(daemon_set, None);
        sequence.then(
            [Step::new("restart-kube-proxy", WHY_RESTART, restart)],
            draft,
        )?;
        draft
            .summary()
            .restarts
            .push("kube-proxy restarts on every node.".into());
    }
    Ok(sequence)
}
