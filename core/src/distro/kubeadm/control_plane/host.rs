//! Reads the certificates, kubeconfigs and static pods of one host.
//!
//! Everything here comes from the host itself, so it also works while the API is down.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use crate::action::LocalEtcd;
use crate::action::host::{
    BackUpFiles, HostMaintenance, KubeadmCertificate, KubeadmSettings, NameEdit, PKI_FOLDER,
    ReissueCertificate,
};
use crate::action::wait::{STARTED_SINCE, StaticPodHealthy};
use crate::distro::Distro;
use crate::distro::kubeadm::backup::etcd_client;
use crate::distro::kubeadm::certificate::relevant_settings;
use crate::distro::kubeadm::config::{KUBELET_CONFIG_FILE, KUBELET_FLAG_FILES};
use crate::distro::kubeadm::host::CA_FILE;
use crate::distro::kubeadm::static_pod::{API_SERVER, ETCD, KUBEADM_PODS, StaticPod};
use crate::distro::kubeadm::{Kubeadm, kubelet_unit, manifest_folder};
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Place};
use crate::hostfile::certificate::Details;
use crate::hostfile::kubeconfigs::LIST_KUBECONFIGS;
use crate::inputs::{Importance, Inputs};
use crate::join::{DEFAULT_API_PORT, Endpoint};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node, minor};
use crate::snapshot::{
    ETCD_STATUS, HOST_FACTS, KUBECONFIGS, MACHINE_ID, Snapshot, node_file, node_output,
};
use crate::text;

/// Each CA, as a path under the PKI folder without `.crt` or `.key`.
pub(super) const CAS: [&str; 3] = ["ca", "front-proxy-ca", "etcd/ca"];
/// The first version of kubeadm that reads `v1beta4`.
const FIRST_MINOR_WITH_V1BETA4: u32 = 31;

/// Prints the host's time, whether it has curl and each CA's key, and the static pods that have not
/// restarted since their credentials were written.
const FACTS_SCRIPT: &str = r#"kubelet_folder=/var/lib/kubelet
has_ever_started() { started_since "$1" /no-such-file; }
echo "time $(date +%s)"
! command -v curl >/dev/null || echo "program curl"
for ca in ca front-proxy-ca etcd/ca; do [ ! -s "/etc/kubernetes/pki/$ca.key" ] || echo "key $ca"; done
for use in kube-apiserver=pki/apiserver-etcd-client.crt kube-apiserver=pki/apiserver-kubelet-client.crt \
  kube-controller-manager=controller-manager.conf kube-scheduler=scheduler.conf; do
  pod=${use%=*}; file=/etc/kubernetes/${use#*=}
  if [ -f "$file" ] && has_ever_started "$pod" && ! started_since "$pod" "$file"; then echo "outdated $pod"; fi
done"#;

pub(super) fn ca_path(ca: &str) -> String {
    format!("{PKI_FOLDER}/{ca}.crt")
}

#[derive(Clone, Copy)]
pub(super) struct Host<'s> {
    pub snapshot: &'s Snapshot,
    pub name: &'s str,
}

/// Asks for the control planes' hosts and for their views of etcd. The host of a Node that has
/// stopped reporting may be gone, so it is not required.
pub(in crate::distro::kubeadm) fn request_control_planes(inputs: &mut Inputs<'_>) -> Result<()> {
    for host in Host::control_planes(inputs.snapshot)? {
        let is_silent = host.node()?.is_none_or(|node| node.is_silent());
        let importance = if is_silent {
            Importance::Optional
        } else {
            Importance::Required
        };
        host.request_inputs(inputs, importance)?;
        host.request_etcd_status(inputs, importance)?;
    }
    Ok(())
}

impl<'s> Host<'s> {
    /// Every Node's host. Without the API, these are the hosts that the targets name.
    pub(super) fn all(snapshot: &'s Snapshot) -> Vec<Self> {
        let names = if snapshot.is_without_api() {
            Vec::from_iter(snapshot.named_hosts())
        } else {
            Vec::from_iter(snapshot.all(NODE).map(|object| object.id.name.as_str()))
        };
        names
            .into_iter()
            .map(|name| Self { snapshot, name })
            .collect()
    }

    pub(super) fn control_planes(snapshot: &'s Snapshot) -> Result<Vec<Self>> {
        let names = Kubeadm.control_planes(snapshot)?;
        Ok(names
            .into_iter()
            .map(|name| Self { snapshot, name })
            .collect())
    }

    pub(super) fn node(self) -> Result<Option<Node>> {
        let object = self.snapshot.get(&NODE.named("", self.name));
        object.map(|object| object.view()).transpose()
    }

    pub(super) fn is_control_plane(self) -> Result<bool> {
        let has_label =
            |node: Node| crate::distro::kubeadm::has_control_plane_label(&node.metadata.labels);
        Ok(self.runs(API_SERVER) || self.node()?.is_some_and(has_label))
    }

    pub(super) fn request_inputs(
        self,
        inputs: &mut Inputs<'_>,
        importance: Importance,
    ) -> Result<()> {
        let name = self.name;
        let mut paths = vec![MACHINE_ID.to_owned(), CA_FILE.to_owned()];
        paths.extend(KUBELET_FLAG_FILES.map(|file| file.path.to_owned()));
        // Without its Node, any host may turn out to be a control plane.
        if self.is_control_plane()? || self.node()?.is_none() {
            paths.push(KUBELET_CONFIG_FILE.into());
            paths.extend(KUBEADM_PODS.map(StaticPod::manifest_path));
            paths.extend(CAS.into_iter().skip(1).map(ca_path));
            let certificates = KubeadmCertificate::ALL.into_iter();
            let in_own_files = certificates.filter(|certificate| !certificate.is_in_kubeconfig());
            paths.extend(in_own_files.map(KubeadmCertificate::path));
            manifest_folder::request_inputs(inputs, name);
        }
        inputs.request_files(
            importance,
            name,
            &Vec::from_iter(paths.iter().map(String::as_str)),
        );
        inputs.request_output(importance, name, KUBECONFIGS, &LIST_KUBECONFIGS);
        let script = format!("{STARTED_SINCE}\n{FACTS_SCRIPT}");
        inputs.request_output(importance, name, HOST_FACTS, &["sh", "-c", &script]);
        kubelet_unit::request_inputs(inputs, name);
        Ok(())
    }

    /// The command depends on the host's manifests, so a capture asks for it in a later round.
    pub(super) fn request_etcd_status(
        self,
        inputs: &mut Inputs<'_>,
        importance: Importance,
    ) -> Result<()> {
        if let Some(etcd) = self.local_etcd()? {
            let command = etcd.status_command();
            let words = Vec::from_iter(command.iter().map(String::as_str));
            inputs.request_output(importance, self.name, ETCD_STATUS, &words);
        }
        Ok(())
    }

    pub(super) fn is_read(self) -> bool {
        self.snapshot
            .file(&node_output(self.name, HOST_FACTS))
            .is_some()
    }

    fn facts(self) -> Result<Vec<String>> {
        let path = node_output(self.name, HOST_FACTS);
        let output = text::decode(self.snapshot.file(&path).unwrap_or_default());
        let output = output.map_err(|error| error.in_file(path))?;
        Ok(text::lines(&output)
            .map(|line| line.text.trim().to_owned())
            .collect())
    }

    fn has_fact(self, fact: &str) -> Result<bool> {
        Ok(self.facts()?.iter().any(|line| line == fact))
    }

    /// The host's time when it was read, in seconds since 1970.
    pub(super) fn time(self) -> Result<u64> {
        let facts = self.facts()?;
        let time = facts
            .iter()
            .find_map(|line| line.strip_prefix("time ")?.parse().ok());
        time.ok_or_else(|| {
            let error = Error::new(
                "snapshot-invalid",
                "this lacks the host's time; collect it again",
            );
            error.in_file(node_output(self.name, HOST_FACTS))
        })
    }

    /// Whether a static pod still runs with credentials that have since been replaced.
    pub(super) fn is_outdated(self, pod: StaticPod) -> Result<bool> {
        self.has_fact(&StaticPodHealthy::outdated_fact(pod.name()))
    }

    pub(super) fn runs(self, pod: StaticPod) -> bool {
        self.snapshot
            .file(&node_file(self.name, &pod.manifest_path()))
            .is_some()
    }

    pub(super) fn manifest(self, pod: StaticPod) -> Result<Value> {
        pod.manifest(self.name).read(self.snapshot)
    }

    pub(super) fn flag(self, pod: StaticPod, name: &str) -> Result<Option<String>> {
        Ok(pod
            .flag_value(&self.manifest(pod)?, name)
            .map(str::to_owned))
    }

    pub(super) fn place(self, path: &str) -> Place {
        Place::whole_file(node_file(self.name, path))
    }

    pub(super) fn certificate(self, path: &str) -> Result<Option<Details>> {
        self.snapshot.certificate(self.name, path)
    }

    pub(super) fn sans(self, certificate: KubeadmCertificate) -> Result<Vec<String>> {
        let details = self.certificate(&certificate.path())?;
        Ok(details.map(|details| details.names).unwrap_or_default())
    }

    /// Where the API server listens.
    pub(super) fn advertised(self) -> Result<SocketAddr> {
        let address = self.flag(API_SERVER, "advertise-address")?;
        let Some(address) = address.and_then(|text| text.parse().ok()) else {
            let message = "this API server has no --advertise-address, which kubeadm always sets; \
                restore it on the node, and capture again";
            let path = node_file(self.name, &API_SERVER.manifest_path());
            return Err(Error::new("setting-unclear", message).in_file(path));
        };
        let port = self
            .flag(API_SERVER, "secure-port")?
            .and_then(|text| text.parse().ok());
        Ok(SocketAddr::new(address, port.unwrap_or(DEFAULT_API_PORT)))
    }

    /// The Node's addresses, and the one that its API server advertises.
    pub(super) fn addresses(self) -> Result<Vec<IpAddr>> {
        let mut addresses = self.node()?.unwrap_or_default().ips();
        if self.runs(API_SERVER) {
            addresses.push(self.advertised()?.ip());
        }
        Ok(addresses)
    }

    pub(super) fn own_endpoint(self) -> Result<Endpoint> {
        let advertised = self.advertised()?;
        Ok(Endpoint::at(advertised.ip(), advertised.port()))
    }

    /// How to reach etcd here. It is `None` unless the host runs both etcd and an API server.
    pub(super) fn local_etcd(self) -> Result<Option<LocalEtcd>> {
        let client = etcd_client(&self.manifest(API_SERVER)?);
        let Some((mut client, folder)) = client.zip(self.flag(ETCD, "data-dir")?) else {
            return Ok(None);
        };
        // The API server may list other members first, and one of those may be about to move or leave.
        let listened = self.flag(ETCD, "listen-client-urls")?.unwrap_or_default();
        let is_loopback =
            |url: &&str| Endpoint::parse(url).is_some_and(|endpoint| endpoint.is_loopback());
        if let Some(url) = listened.split(',').find(is_loopback) {
            client.endpoint = url.into();
        }
        let data_folder = folder.trim_end_matches('/').into();
        Ok(Some(LocalEtcd {
            data_folder,
            client,
        }))
    }

    /// What kubeadm needs in order to issue this control plane's certificates. Whatever the
    /// ClusterConfiguration does not give is taken from the API server's manifest and certificate.
    pub(super) fn kubeadm_settings(self) -> Result<KubeadmSettings> {
        let manifest = self.manifest(API_SERVER)?;
        let version = API_SERVER
            .image_tag(&manifest)
            .unwrap_or_default()
            .replace('_', "+");
        let has_v1beta4 = minor(&version).is_none_or(|minor| minor >= FIRST_MINOR_WITH_V1BETA4);
        let mut cluster = json!({
            "apiVersion": if has_v1beta4 { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" },
            "kubernetesVersion": version,
            "networking": {"serviceSubnet": API_SERVER.flag_value(&manifest, "service-cluster-ip-range")},
        });
        let stored = relevant_settings(self.snapshot)?;
        if stored["apiVersion"].is_null()
            && let Some(certificate) = self.certificate(&KubeadmCertificate::Apiserver.path())?
        {
            let mut names = certificate.names.iter();
            let domain = names.find_map(|name| name.strip_prefix("kubernetes.default.svc."));
            let key_type = has_v1beta4.then_some(certificate.key_type);
            // A merge drops the fields that are `null`.
            let found =
                json!({"networking": {"dnsDomain": domain}, "encryptionAlgorithm": key_type});
            json_patch::merge(&mut cluster, &found);
        }
        json_patch::merge(&mut cluster, &stored);
        Ok(KubeadmSettings {
            cluster,
            node_name: self.name.into(),
            advertised: self.advertised()?.ip(),
        })
    }

    /// The blocker for a host on which the plan's checks could not run.
    pub(super) fn check_has_curl(self) -> Result<Option<Finding>> {
        if self.has_fact("program curl")? {
            return Ok(None);
        }
        let message = format!(
            "{} has no curl, with which the plan checks the control plane.",
            self.name
        );
        Ok(Some(Finding::new(
            Code::Unsupported,
            message,
            "Install curl there, and capture again.",
        )))
    }

    /// The blocker for a CA that cannot sign on this host.
    pub(super) fn check_ca(self, ca: &str) -> Result<Option<Finding>> {
        let path = ca_path(ca);
        let certificate = self.certificate(&path)?;
        let finding = match certificate {
            Some(certificate) if certificate.not_after <= self.time()? => Finding::new(
                Code::CaExpired,
                format!(
                    "This CA expired at {}, so nothing that it signs is valid.",
                    certificate.expiry
                ),
                "Replace the CA, as Kubernetes's page \"Manual Rotation of CA Certificates\" \
                 describes.",
            ),
            Some(_) if self.has_fact(&format!("key {ca}"))? => return Ok(None),
            _ => Finding::new(
                Code::ExternalCa,
                format!(
                    "{} does not have this CA with its key, so kubeadm cannot sign there.",
                    self.name
                ),
                "Copy the CA's key to the host for the duration of the change. Or have your CA issue \
                 the certificates, from the requests that `kubeadm certs generate-csr` writes.",
            ),
        };
        Ok(Some(finding.at([self.place(&path)])))
    }

    /// The blocker for a certificate that is missing, or that its program does not use.
    fn check_is_in_use(self, certificate: KubeadmCertificate) -> Result<Option<Finding>> {
        let (pod, flag) = match certificate {
            KubeadmCertificate::EtcdServer => (ETCD, "cert-file"),
            KubeadmCertificate::EtcdPeer => (ETCD, "peer-cert-file"),
            _ => (API_SERVER, "tls-cert-file"),
        };
        let path = certificate.path();
        if self.flag(pod, flag)?.as_ref() == Some(&path) && self.certificate(&path)?.is_some() {
            return Ok(None);
        }
        let message = format!(
            "{} on {} does not serve {path}, which is where kubeadm keeps its certificate.",
            pod.name(),
            self.name
        );
        let finding = Finding::new(
            Code::Unsupported,
            message,
            "Use the tool that set the cluster up.",
        );
        Ok(Some(finding.at([self.place(&pod.manifest_path())])))
    }

    /// The step that edits a certificate's SANs, unless they are right. Any obstacle is reported.
    pub(super) fn reissue(
        self,
        certificate: KubeadmCertificate,
        edit: &NameEdit,
        kubeadm: &KubeadmSettings,
        draft: &mut Draft,
    ) -> Result<Option<Step>> {
        let names = edit.needed_for(&self.sans(certificate)?);
        if names.is_empty() {
            return Ok(None);
        }
        draft.add_findings(self.check_is_in_use(certificate)?);
        draft.add_findings(self.check_ca(certificate.ca())?);
        let reissue = ReissueCertificate {
            certificate,
            names,
            kubeadm: kubeadm.clone(),
        };
        let why = "The program loads the new certificate without a restart.";
        let name = format!("reissue-{}", certificate.name());
        Ok(Some(Step::new(
            &name,
            why,
            HostMaintenance::new(self.name, reissue),
        )))
    }

    pub(super) fn back_up_files(self) -> Step {
        let why = "The old certificates and keys stay on this host, and a rollback restores them \
            from there.";
        Step::new(
            "back-up-files",
            why,
            HostMaintenance::new(self.name, BackUpFiles {}),
        )
    }
}
