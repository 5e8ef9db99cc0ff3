//! Reads a host that is to be renamed or joined. It works out the settings for `kubeadm join`, and
//! reports what `kubeadm reset` would destroy.

use crate::distro::HostKind;
use std::collections::BTreeSet;

use serde_json::Value;

use super::config::{self, EXTRA_FLAGS_FILES, KUBEADM_FLAGS_FILE, KUBELET_CONFIG_FILE};
use super::static_pod::KUBEADM_PODS;
use super::{kubelet_unit, stale_settings};
use crate::action::host::JoinSettings;
use crate::action::host::is_removed_by_reset;
use crate::config_source::ConfigSource;
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::join::ClusterInfo;
use crate::plan::Draft;
use crate::snapshot::views::minor;
use crate::snapshot::views::{CONFIG_MAP, Node};
use crate::snapshot::{
    KUBEADM_VERSION, KUBELET_VERSION, RESET_LIST, Snapshot, node_file, node_output,
};
use crate::taint::Taint;
use crate::{distro, text};

pub(super) const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
const MANIFESTS_FOLDER: &str = "/etc/kubernetes/manifests/";
const ETCD_FOLDER: &str = "/var/lib/etcd/";
/// Lists the contents of [`MANIFESTS_FOLDER`] and [`ETCD_FOLDER`].
const LIST_FOLDERS: &str = r#"for path in /etc/kubernetes/manifests/* /var/lib/etcd/*; do [ ! -e "$path" ] || echo "$path"; done"#;
/// The oldest version whose JoinConfiguration the library can write.
const OLDEST_MINOR: u32 = 22;
/// How many minor versions a kubelet may be behind the cluster.
const KUBELET_SKEW: u32 = 3;

pub(super) struct Host<'a> {
    snapshot: &'a Snapshot,
    /// The host's name in the snapshot and the targets. In a rename, that is the old name.
    name: &'a str,
    /// `None` for a host that has yet to join.
    node: Option<&'a Node>,
    kubeadm_version: String,
    kubelet_version: String,
    /// The paths that a reset would delete among its static pods' manifests and etcd's data.
    reset_paths: BTreeSet<String>,
}

impl<'a> Host<'a> {
    pub(super) fn request_inputs(inputs: &mut Inputs<'_>, name: &str, kind: HostKind) {
        let mut files = vec![KUBEADM_FLAGS_FILE, CA_FILE, KUBELET_CONFIG_FILE];
        files.extend(EXTRA_FLAGS_FILES);
        inputs.require_files(name, &files);
        // The outputs are required only for a new host. For a member, the API server already shows
        // the kubelet's version and the static pods.
        let importance = if kind == HostKind::Member {
            Importance::ForChecks
        } else {
            Importance::Required
        };
        inputs.request_output(
            importance,
            name,
            KUBEADM_VERSION,
            &["kubeadm", "version", "-o", "short"],
        );
        inputs.request_output(importance, name, KUBELET_VERSION, &["kubelet", "--version"]);
        inputs.request_output(importance, name, RESET_LIST, &["sh", "-c", LIST_FOLDERS]);
        kubelet_unit::request_inputs(inputs, name);
    }

    pub(super) fn read(
        snapshot: &'a Snapshot,
        name: &'a str,
        node: Option<&'a Node>,
    ) -> Result<Self> {
        let listing = command_output(snapshot, name, RESET_LIST)?.unwrap_or_default();
        let copied_files = snapshot.files_of(name).map(|(path, _)| path);
        let paths = listing.lines().map(str::trim).chain(copied_files);
        let reset_paths = paths
            .filter(|path| path.starts_with(MANIFESTS_FOLDER) || path.starts_with(ETCD_FOLDER));
        let node_version = node.map_or("", |node| &node.status.node_info.kubelet_version);
        Ok(Self {
            snapshot,
            name,
            node,
            kubeadm_version: printed_version(snapshot, name, KUBEADM_VERSION)?
                .unwrap_or(node_version.into()),
            kubelet_version: printed_version(snapshot, name, KUBELET_VERSION)?
                .unwrap_or(node_version.into()),
            reset_paths: reset_paths.map(str::to_owned).collect(),
        })
    }

    pub(super) fn runs_control_plane(&self) -> bool {
        ["kube-apiserver.yaml", "etcd.yaml"].iter().any(|file| {
            self.reset_paths
                .contains(&format!("{MANIFESTS_FOLDER}{file}"))
        })
    }

    fn place(&self, path: &str) -> Place {
        Place::whole_file(node_file(self.name, path))
    }

    fn kubelet_config(&self) -> Result<Value> {
        ConfigSource::file(self.name, KUBELET_CONFIG_FILE).read(self.snapshot)
    }

    /// The settings with which the host joins as `node_name`. Anything that would make the join
    /// fail is added to the draft as a finding.
    pub(super) fn join_settings(
        &self,
        node_name: &str,
        taints: Vec<Taint>,
        draft: &mut Draft,
    ) -> Result<Option<JoinSettings>> {
        let Some(object) = self
            .snapshot
            .get(&CONFIG_MAP.named("kube-public", "cluster-info"))
        else {
            let message = "There is no ConfigMap kube-public/cluster-info, from which a joining \
                node learns the CA.";
            let remedy = "Collect it, or create it with `kubeadm init phase bootstrap-token`.";
            draft.add_findings([Finding::new(Code::InputMissing, message, remedy)]);
            return Ok(None);
        };
        let config_map: Value = object.read()?;
        let kubeconfig = config_map["data"]["kubeconfig"]
            .as_str()
            .unwrap_or_default();
        let ClusterInfo {
            endpoint,
            ca_hashes,
        } = ClusterInfo::read(kubeconfig).map_err(|error| object.add_name_to_error(&error))?;
        if ["localhost:", "127.", "[::1]"]
            .iter()
            .any(|loopback| endpoint.starts_with(loopback))
        {
            let message = format!(
                "Nodes reach the API server at {endpoint}, through a local proxy that a reset \
                 may remove."
            );
            draft.add_findings([Finding::new(
                Code::Unsupported,
                message,
                "Use the tool that set the cluster up.",
            )
            .at([Place::object(&object.id)])]);
        }
        draft.add_findings(stale_settings::check_endpoint(self.snapshot, &endpoint)?);
        draft.add_findings(self.check_versions()?);
        draft.add_findings(check_serving_certificate(self.snapshot)?);
        draft.add_findings(kubelet_unit::check_join(self.snapshot, self.name)?);
        for path in EXTRA_FLAGS_FILES {
            draft.add_findings(self.check_name_override(path)?);
        }

        let mut kubelet_args = self.kubelet_args()?;
        let cri_socket = self.cri_socket()?;
        let set_by_join = [
            "hostname-override",
            "container-runtime-endpoint",
            "register-with-taints",
        ];
        kubelet_args.retain(|(flag, _)| !set_by_join.contains(&flag.as_str()));
        // Without this flag, the kubelet would lose its identity if anything set the hostname back.
        kubelet_args.push(("hostname-override".into(), node_name.into()));
        Ok(Some(JoinSettings {
            name: node_name.into(),
            version: self.kubeadm_version.clone(),
            endpoint,
            ca_hashes,
            cri_socket,
            taints,
            kubelet_args,
            ignore_preflight_errors: Vec::new(),
            machine_id: None,
            control_plane: None,
        }))
    }

    fn kubelet_args(&self) -> Result<Vec<(String, String)>> {
        let flags =
            self.snapshot
                .read_node_file(self.name, KUBEADM_FLAGS_FILE, parse_kubelet_flags)?;
        Ok(flags.unwrap_or_default())
    }

    /// The CRI socket in the kubelet's flags, or else in its configuration file, or else in the
    /// Node's annotation.
    pub(super) fn cri_socket(&self) -> Result<Option<String>> {
        let kubelet_args = self.kubelet_args()?;
        let config = self.kubelet_config()?;
        let flagged = kubelet_args
            .iter()
            .rfind(|(flag, _)| flag == "container-runtime-endpoint")
            .map(|(_, socket)| socket.as_str());
        let configured = config["containerRuntimeEndpoint"]
            .as_str()
            .filter(|socket| !socket.is_empty());
        let annotated = self.node.and_then(|node| {
            node.metadata
                .annotations
                .get("kubeadm.alpha.kubernetes.io/cri-socket")
        });
        Ok(flagged
            .or(configured)
            .or(annotated.map(String::as_str))
            .map(str::to_owned))
    }

    fn check_name_override(&self, path: &str) -> Result<Option<Finding>> {
        let line = self.snapshot.read_node_file(self.name, path, |text| {
            let mut lines = uncommented_lines(text);
            Ok(lines
                .find(|line| line.text.contains("--hostname-override"))
                .map(|line| line.number))
        })?;
        let message = "This file gives the kubelet a name, which would override the name under \
            which it joins.";
        let remedy = "Remove --hostname-override from the file, but do not restart the kubelet.";
        let place = line
            .flatten()
            .map(|line| Place::file(node_file(self.name, path), line));
        Ok(Finding::new(Code::NameFixed, message, remedy).if_found_at(place))
    }

    fn check_versions(&self) -> Result<Option<Finding>> {
        let node = self.name;
        let kubeadm = minor(&self.kubeadm_version).unwrap_or_default();
        let kubelet = minor(&self.kubelet_version).unwrap_or_default();
        let configuration = config::cluster_configuration().read(self.snapshot)?;
        let configured = configuration["kubernetesVersion"].as_str().and_then(minor);
        let cluster = configured
            .or(distro::minor_version(self.snapshot)?)
            .unwrap_or(kubeadm);
        let message = if kubeadm < OLDEST_MINOR {
            format!("{node} has kubeadm 1.{kubeadm}, and a plan needs 1.{OLDEST_MINOR} or later.")
        } else if kubeadm != cluster {
            format!("{node} has kubeadm 1.{kubeadm}, and only 1.{cluster} can join this cluster.")
        } else if kubelet > cluster || kubelet + KUBELET_SKEW < cluster {
            format!(
                "{node} has kubelet 1.{kubelet}, which a cluster of version 1.{cluster} does not \
                 support."
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Finding::new(
            Code::VersionSkew,
            message,
            format!("Install kubeadm and kubelet 1.{cluster} there."),
        )))
    }

    /// Leaves kubeadm's own manifests and etcd's data out of the checks, for a control plane that is
    /// meant to lose them.
    pub(super) fn ignore_control_plane_files(&mut self) {
        let manifests = KUBEADM_PODS.map(|pod| pod.manifest_path());
        self.reset_paths
            .retain(|path| !manifests.contains(path) && !path.starts_with(ETCD_FOLDER));
    }

    /// Reports the manifests and the data that a reset deletes.
    pub(super) fn check_lost_data(&self, static_pods: Vec<Place>) -> Vec<Finding> {
        let files_under = |folder: &'static str| {
            self.reset_paths
                .iter()
                .filter(move |path| path.starts_with(folder))
                .map(|path| self.place(path))
        };
        let manifests = Finding::new(
            Code::OwnStaticPods,
            format!("A reset empties {MANIFESTS_FOLDER}, so these static pods are gone for good."),
            "Copy the manifests elsewhere, and copy them back afterwards.",
        )
        .if_found_at(files_under(MANIFESTS_FOLDER).chain(static_pods));
        let data = Finding::new(
            Code::EtcdData,
            format!("A reset empties {ETCD_FOLDER}, even on a worker."),
            "Move the data elsewhere. If it belongs to a running etcd, stop that first.",
        )
        .if_found_at(files_under(ETCD_FOLDER));
        manifests.into_iter().chain(data).collect()
    }

    /// Reports what a reset destroys and a join does not restore.
    pub(super) fn check_reset(&self, static_pods: Vec<Place>) -> Result<Vec<Finding>> {
        let config = self.kubelet_config()?;
        let mut findings = Vec::new();
        let message = "The kubelet's settings name these files, which a reset removes and a join \
            does not write. The kubelet could not start again.";
        let remedy =
            "Move the files to a folder that a reset leaves alone, and update the settings.";
        let needed_files = self.needed_files_that_reset_removes(&config)?;
        findings.extend(Finding::new(Code::DataAtStake, message, remedy).if_found_at(needed_files));
        findings.extend(self.check_lost_data(static_pods));

        let message = "The join rewrites the kubelet's configuration from the ConfigMap \
            kubelet-config, which has other values for these settings.";
        let remedy = "Keep a copy of the file, and restore this node's own settings afterwards.";
        let settings = self.settings_unlike_defaults(&config)?;
        findings.extend(
            Finding::new(Code::KubeletConfigDiffers, message, remedy).if_found_at(settings),
        );
        Ok(findings)
    }

    /// The keys of the kubelet's configuration file whose values differ from those in the ConfigMap
    /// `kubelet-config`. A join would overwrite them.
    fn settings_unlike_defaults(&self, config: &Value) -> Result<Vec<Place>> {
        const SET_FOR_EACH_HOST: [&str; 2] = ["containerRuntimeEndpoint", "resolvConf"];
        let defaults = config::kubelet_defaults().read(self.snapshot)?;
        let (Value::Object(settings), Value::Object(_)) = (config, &defaults) else {
            return Ok(Vec::new());
        };
        let differing = settings.iter().filter(|(key, value)| {
            defaults[key] != **value && !SET_FOR_EACH_HOST.contains(&key.as_str())
        });
        Ok(differing
            .map(|(key, _)| self.place(KUBELET_CONFIG_FILE).with_detail(key))
            .collect())
    }

    /// The kubelet's flags and settings that name a file which a reset removes.
    fn needed_files_that_reset_removes(&self, config: &Value) -> Result<Vec<Place>> {
        let is_lost = |path: &&str| {
            // A folder is created again, and a join writes the CA, the kubeconfig and the settings.
            let file_name = path.rsplit('/').next().unwrap_or_default();
            let is_file = file_name.contains('.') && !file_name.ends_with(".d");
            let is_rewritten =
                [CA_FILE, KUBELET_CONFIG_FILE, "/etc/kubernetes/kubelet.conf"].contains(path);
            is_removed_by_reset(path) && is_file && !is_rewritten
        };
        let mut places = Vec::new();
        for file in [KUBEADM_FLAGS_FILE].into_iter().chain(EXTRA_FLAGS_FILES) {
            let text = self
                .snapshot
                .read_node_file(self.name, file, |text| Ok(text.to_owned()))?
                .unwrap_or_default();
            let words =
                uncommented_lines(&text).flat_map(|line| line.text.split(['=', ' ', '"', '\'']));
            places.extend(
                words
                    .filter(is_lost)
                    .map(|path| self.place(file).with_detail(path)),
            );
        }
        let configured = ["tlsCertFile", "tlsPrivateKeyFile"]
            .into_iter()
            .filter_map(|key| config[key].as_str());
        places.extend(
            configured
                .filter(is_lost)
                .map(|path| self.place(KUBELET_CONFIG_FILE).with_detail(path)),
        );
        Ok(places)
    }
}

/// The risk that a kubelet with a new name or address must wait for its serving certificate.
pub(super) fn check_serving_certificate(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let source = config::kubelet_defaults();
    if source.read(snapshot)?["serverTLSBootstrap"] != true {
        return Ok(None);
    }
    let message = "The kubelet asks for a new serving certificate, and Kubernetes \
            does not approve such a request by itself. Until someone does, `kubectl logs`, \
            `kubectl exec` and metrics fail on this node.";
    let remedy =
        "Approve the node's request once its kubelet has started, unless a controller does that.";
    let mut finding = Finding::new(Code::CsrNeedsApproval, message, remedy)
        .at([source.place().with_detail("serverTLSBootstrap")]);
    finding.commands = vec![
        "kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving".into(),
        "kubectl certificate approve NAME".into(),
    ];
    Ok(Some(finding))
}

fn uncommented_lines(text: &str) -> impl Iterator<Item = text::Line<'_>> {
    text::lines(text).filter(|line| !line.text.trim_start().starts_with('#'))
}

fn command_output(snapshot: &Snapshot, host: &str, name: &str) -> Result<Option<String>> {
    let path = node_output(host, name);
    let Some(bytes) = snapshot.file(&path) else {
        return Ok(None);
    };
    let output = text::decode(bytes).map_err(|error| error.in_file(path))?;
    Ok(Some(output.trim().to_owned()))
}

/// The last word that a program printed about its version, if the snapshot has that output.
fn printed_version(snapshot: &Snapshot, host: &str, name: &str) -> Result<Option<String>> {
    let Some(output) = command_output(snapshot, host, name)? else {
        return Ok(None);
    };
    match output.split_whitespace().last() {
        Some(version) if minor(version).is_some() => Ok(Some(version.to_owned())),
        _ => Err(Error::new(
            "snapshot-invalid",
            "this does not end in a version such as v1.34.3; collect it again",
        )
        .in_file(node_output(host, name))),
    }
}

/// The names and values of the flags in `KUBELET_KUBEADM_ARGS`, split at spaces as systemd does.
fn parse_kubelet_flags(text: &str) -> Result<Vec<(String, String)>> {
    let assignments = text::lines(text)
        .filter(|line| line.text.trim_start().starts_with("KUBELET_KUBEADM_ARGS="));
    let Some(line) = assignments.last() else {
        return Ok(Vec::new());
    };
    let syntax_error = |why: &str| {
        Error::new("env-syntax", format!("KUBELET_KUBEADM_ARGS {why}")).on_line(line.number)
    };
    let rest_of_file = text[line.start..].replace("\r\n", "\n");
    let unquoted = shlex::Shlex::new(&rest_of_file)
        .next()
        .ok_or_else(|| syntax_error("has a quote that is never closed"))?;
    // Unlike a shell, systemd takes the whole line if there are no quotes.
    let assignment = if line.text.contains(['"', '\'']) {
        &unquoted
    } else {
        line.text
    };
    let (_, arguments) = assignment.split_once('=').unwrap_or_default();

    let mut flags = Vec::new();
    let mut words = arguments.split_whitespace().peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            return Err(syntax_error(
                "has a word that is neither a flag nor a flag's value",
            ));
        }
        let flag = word.trim_start_matches('-');
        let (name, value) = match flag.split_once('=') {
            Some(name_and_value) => name_and_value,
            None => (
                flag,
                words
                    .next_if(|next| !next.starts_with('-'))
                    .unwrap_or("true"),
            ),
        };
        flags.push((name.to_owned(), value.to_owned()));
    }
    Ok(flags)
}
