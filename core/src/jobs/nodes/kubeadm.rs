//! What `kubeadm join` is given, what it would refuse, and what `kubeadm reset` would destroy.

use serde_json::Value;

use super::Inputs;
use crate::error::{Error, Result};
use crate::join::ClusterInfo;
use crate::manifest;
use crate::plan::{Code, Draft, Finding, Join, Place};
use crate::snapshot::views::{CONFIG_MAP, Node, minor};
use crate::snapshot::{
    KUBEADM_VERSION, KUBELET_VERSION, RESET_LIST, Snapshot, node_file, node_output,
};
use crate::taint::Taint;
use crate::{platform, text};

pub(super) const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub(super) const CA: &str = "/etc/kubernetes/pki/ca.crt";
const CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// The packages' own files of flags. A reset keeps them, and they win.
const EXTRA_FLAGS: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
const MANIFESTS: &str = "/etc/kubernetes/manifests/";
const ETCD: &str = "/var/lib/etcd/";
const LIST: &str = r#"for path in /etc/kubernetes/manifests/* /var/lib/etcd/*; do [ ! -e "$path" ] || echo "$path"; done"#;
/// The first whose JoinConfiguration the library can write.
const OLDEST: u32 = 22;

pub(super) struct Host {
    /// The versions of its kubeadm and its kubelet.
    versions: [Option<String>; 2],
    /// Its static pods and etcd's data.
    pub doomed: Vec<String>,
}

impl Host {
    /// `node` is the Node that it has, if any.
    pub(super) fn ask(inputs: &mut Inputs<'_>, name: &str, node: Option<&Node>) -> Result<Self> {
        inputs.require_files(name, &[&[FLAGS, CA, CONFIG], &EXTRA_FLAGS[..]].concat());
        let kubeadm = inputs.output(
            (name, KUBEADM_VERSION),
            &["kubeadm", "version", "-o", "short"],
            node.is_none(),
        )?;
        let kubelet = inputs.output(
            (name, KUBELET_VERSION),
            &["kubelet", "--version"],
            node.is_none(),
        )?;
        let listed = inputs
            .output((name, RESET_LIST), &["sh", "-c", LIST], node.is_none())?
            .unwrap_or_default();
        let version = |printed: Option<String>, file: &str| match printed
            .as_ref()
            .and_then(|line| line.split_whitespace().last())
        {
            Some(version) if minor(version).is_some() => Ok(Some(version.to_owned())),
            None if printed.is_none() => {
                Ok(node.map(|node| node.status.node_info.kubelet_version.clone()))
            }
            _ => Err(Error::new(
                "snapshot-invalid",
                "this does not end in a version such as v1.34.3; collect it again",
            )
            .in_file(node_output(name, file))),
        };
        let shown = inputs.snapshot.files_of(name).map(|(path, _)| path);
        let doomed = listed
            .lines()
            .map(str::trim)
            .chain(shown)
            .filter(|path| path.starts_with(MANIFESTS) || path.starts_with(ETCD));
        let mut doomed: Vec<String> = doomed.map(str::to_owned).collect();
        doomed.sort();
        doomed.dedup();
        Ok(Self {
            versions: [
                version(kubeadm, KUBEADM_VERSION)?,
                version(kubelet, KUBELET_VERSION)?,
            ],
            doomed,
        })
    }

    pub(super) fn runs_control_plane(&self) -> bool {
        self.doomed.iter().any(|path| {
            ["kube-apiserver.yaml", "etcd.yaml"]
                .iter()
                .any(|name| path.strip_prefix(MANIFESTS) == Some(name))
        })
    }

    /// The join of the host that the plan calls `node`, as `name`. Raises what would make it fail.
    pub(super) fn join(
        &self,
        snapshot: &Snapshot,
        (node, name): (&str, &str),
        old: Option<&Node>,
        taints: Vec<Taint>,
        draft: &mut Draft,
    ) -> Result<Option<Join>> {
        let Some(object) = snapshot.get(&CONFIG_MAP.named("kube-public", "cluster-info")) else {
            let message = "There is no ConfigMap kube-public/cluster-info, from which a joining node learns the CA.";
            draft.raise([Finding::new(
                Code::InputMissing,
                message,
                "Collect it, or make it with `kubeadm init phase bootstrap-token`.",
            )]);
            return Ok(None);
        };
        let kubeconfig = object.read::<Value>()?["data"]["kubeconfig"].clone();
        let ClusterInfo {
            endpoint,
            ca_hashes,
        } = ClusterInfo::read(kubeconfig.as_str().unwrap_or_default())
            .map_err(|error| object.about(&error))?;
        if ["localhost:", "127.", "[::1]"]
            .iter()
            .any(|start| endpoint.starts_with(start))
        {
            let message = format!(
                "Nodes reach the API at {endpoint}, through a proxy of their own that a reset may remove."
            );
            draft.raise([Finding::new(
                Code::Unsupported,
                message,
                "Use the tool that set the cluster up.",
            )
            .at([Place::object(&object.id)])]);
        }
        draft.raise(self.skew(snapshot, node)?);
        for path in EXTRA_FLAGS {
            let line = snapshot.read_node_file(node, path, |text| {
                Ok(text::lines(text)
                    .find(|line| {
                        !line.text.trim_start().starts_with('#')
                            && line.text.contains("--hostname-override")
                    })
                    .map(|line| line.number))
            })?;
            let message = "This file gives the kubelet a name, which would win over the one that it joins as.";
            let finding = Finding::new(
                Code::NameFixed,
                message,
                "Take --hostname-override out of it, and do not restart the kubelet.",
            );
            draft.raise(
                finding.if_found_at(
                    line.flatten()
                        .map(|line| Place::file(node_file(node, path), line)),
                ),
            );
        }

        let mut kubelet_args = snapshot
            .read_node_file(node, FLAGS, flags)?
            .unwrap_or_default();
        let flagged = kubelet_args
            .iter()
            .rfind(|(name, _)| name == "container-runtime-endpoint")
            .map(|(_, socket)| socket.clone());
        let configured = config(snapshot, node)?["containerRuntimeEndpoint"]
            .as_str()
            .filter(|socket| !socket.is_empty())
            .map(str::to_owned);
        let annotated = old
            .and_then(|node| {
                node.metadata
                    .annotations
                    .get("kubeadm.alpha.kubernetes.io/cri-socket")
            })
            .cloned();
        kubelet_args.retain(|(name, _)| {
            ![
                "hostname-override",
                "container-runtime-endpoint",
                "register-with-taints",
            ]
            .contains(&&**name)
        });
        // Without it, the kubelet would lose its identity if anything set the hostname back.
        kubelet_args.push(("hostname-override".into(), name.into()));
        Ok(Some(Join {
            name: name.into(),
            version: self.versions[0].clone().unwrap_or_default(),
            endpoint,
            ca_hashes,
            cri_socket: flagged.or(configured).or(annotated),
            taints,
            kubelet_args,
            machine_id: None,
        }))
    }

    fn skew(&self, snapshot: &Snapshot, node: &str) -> Result<Option<Finding>> {
        let [kubeadm, kubelet] = self
            .versions
            .each_ref()
            .map(|version| version.as_deref().and_then(minor).unwrap_or_default());
        let cluster =
            stored(snapshot, "kubeadm-config", "ClusterConfiguration")?["kubernetesVersion"]
                .as_str()
                .and_then(minor);
        let cluster = cluster.or(platform::minor(snapshot)?).unwrap_or(kubeadm);
        let message = match () {
            () if kubeadm < OLDEST => {
                format!("{node} has kubeadm 1.{kubeadm}, and a plan needs 1.{OLDEST} or later.")
            }
            () if kubeadm != cluster => {
                format!(
                    "{node} has kubeadm 1.{kubeadm}, and only 1.{cluster} can join this cluster."
                )
            }
            () if kubelet > cluster || kubelet + 3 < cluster => {
                format!(
                    "{node} has kubelet 1.{kubelet}, which a cluster of 1.{cluster} does not take."
                )
            }
            () => return Ok(None),
        };
        Ok(Some(Finding::new(
            Code::VersionSkew,
            message,
            format!("Install kubeadm and kubelet 1.{cluster} there."),
        )))
    }

    /// What a reset destroys, and a join does not bring back. `mirrors` are the host's static pods that the API shows.
    pub(super) fn losses(
        &self,
        snapshot: &Snapshot,
        node: &str,
        mirrors: Vec<Place>,
    ) -> Result<Vec<Finding>> {
        let under = |folder: &'static str| {
            self.doomed
                .iter()
                .filter(move |path| path.starts_with(folder))
                .map(|path| Place::file(node_file(node, path), None))
        };
        let (own, shared) = (
            config(snapshot, node)?,
            stored(snapshot, "kubelet-config", "kubelet")?,
        );
        // kubeadm sets these two for each host.
        let differs = |key: &&String| {
            own[key] != shared[key]
                && !["containerRuntimeEndpoint", "resolvConf"].contains(&key.as_str())
        };
        let keys = own
            .as_object()
            .filter(|_| shared.is_object())
            .into_iter()
            .flat_map(|own| own.keys())
            .filter(differs);
        let findings = [
            Finding::new(
                Code::DataAtStake,
                "The kubelet is given these files, which a reset removes and a join does not write. It could not start again.",
                "Move them out of that folder, and name the new place.",
            )
            .if_found_at(doomed_settings(snapshot, node, &own)?),
            Finding::new(Code::OwnStaticPods, format!("A reset empties {MANIFESTS}, and these static pods are gone for good."), "Copy the files elsewhere, and back afterwards.")
                .if_found_at(under(MANIFESTS).chain(mirrors)),
            Finding::new(Code::EtcdData, format!("A reset empties {ETCD}, on a worker too."), "Move this elsewhere. If it is a live etcd's, stop that first.")
                .if_found_at(under(ETCD)),
            Finding::new(
                Code::KubeletConfigDiffers,
                "The join writes the kubelet's configuration anew from the ConfigMap kubelet-config, where these settings differ.",
                "Keep a copy, and put back afterwards what is this node's own.",
            )
            .if_found_at(keys.map(|key| Place::file(node_file(node, CONFIG), None).with(key))),
        ];
        Ok(findings.into_iter().flatten().collect())
    }
}

/// Whether a reset removes what is at this path.
pub(super) fn is_emptied(path: &str) -> bool {
    ["/var/lib/kubelet/", "/etc/kubernetes/pki/", MANIFESTS, ETCD]
        .iter()
        .any(|folder| format!("{path}/").starts_with(folder))
}

/// The kubelet's flags and settings that name a file which a reset removes.
fn doomed_settings(snapshot: &Snapshot, node: &str, config: &Value) -> Result<Vec<Place>> {
    let mut named: Vec<(&str, String)> = Vec::new();
    for file in [FLAGS].into_iter().chain(EXTRA_FLAGS) {
        let text = snapshot
            .read_node_file(node, file, |text| Ok(text.to_owned()))?
            .unwrap_or_default();
        let lines = text::lines(&text).filter(|line| !line.text.trim_start().starts_with('#'));
        named.extend(
            lines
                .flat_map(|line| line.text.split(['=', ' ', '"', '\'']))
                .map(|word| (file, word.to_owned())),
        );
    }
    named.extend(
        ["tlsCertFile", "tlsPrivateKeyFile"]
            .iter()
            .filter_map(|key| Some((CONFIG, config[key].as_str()?.to_owned()))),
    );
    // A folder is made again.
    let is_file = |path: &str| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.contains('.') && !name.ends_with(".d"))
    };
    named.retain(|(_, path)| is_emptied(path) && is_file(path) && ![CA, CONFIG].contains(&&**path));
    Ok(named
        .into_iter()
        .map(|(file, path)| Place::file(node_file(node, file), None).with(path))
        .collect())
}

fn config(snapshot: &Snapshot, node: &str) -> Result<Value> {
    Ok(snapshot
        .read_node_file(node, CONFIG, manifest::read_mapping)?
        .flatten()
        .unwrap_or_default())
}

/// The YAML that kubeadm keeps in one of its ConfigMaps.
fn stored(snapshot: &Snapshot, name: &str, key: &str) -> Result<Value> {
    let Some(object) = snapshot.get(&CONFIG_MAP.named("kube-system", name)) else {
        return Ok(Value::Null);
    };
    let text = object.read::<Value>()?["data"][key].clone();
    Ok(manifest::read_mapping(text.as_str().unwrap_or_default())
        .map_err(|error| object.about(&error))?
        .unwrap_or_default())
}

/// The flags in `KUBELET_KUBEADM_ARGS`, without their dashes. systemd splits the value at spaces.
fn flags(text: &str) -> Result<Vec<(String, String)>> {
    let start = text::lines(text)
        .filter(|line| line.text.trim_start().starts_with("KUBELET_KUBEADM_ARGS="))
        .last();
    let Some(start) = start else {
        return Ok(Vec::new());
    };
    let fault = |why: &str| {
        Error::new("env-syntax", format!("KUBELET_KUBEADM_ARGS {why}")).on_line(start.number)
    };
    let rest = text[start.start..].replace("\r\n", "\n");
    let mut words = shlex::Shlex::new(&rest);
    let first = words
        .next()
        .ok_or_else(|| fault("has a quote that is never closed"))?;
    // Unlike a shell, systemd takes the whole line where there are no quotes.
    let value = if start.text.contains(['"', '\'']) {
        &first
    } else {
        start.text
    };
    let mut flags: Vec<(String, String)> = Vec::new();
    let mut is_bare = false;
    for word in value
        .split_once('=')
        .unwrap_or_default()
        .1
        .split_whitespace()
    {
        match (
            word.strip_prefix('-')
                .map(|flag| flag.trim_start_matches('-')),
            flags.last_mut(),
        ) {
            (Some(flag), _) => {
                let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
                flags.push((name.into(), value.into()));
            }
            (None, Some((_, value))) if is_bare => *value = word.into(),
            _ => return Err(fault("has a word that is no flag, and no flag's value")),
        }
        is_bare = word.starts_with('-') && !word.contains('=');
    }
    Ok(flags)
}
