//! What a host shows of one of the control plane's static pods.
//!
//! The kubelet has a folder for each pod until that pod has terminated, and creates a file there at
//! each start of a container. Only a static pod's UID has 32 characters.

use super::executor::command_text;
use super::http_probe::ANSWERS;
use super::wait::STARTED_SINCE;
use crate::action::Query;
use crate::error::Result;
use crate::snapshot::Snapshot;

pub(super) const KUBELET_FOLDER: &str = "/var/lib/kubelet";
const OUTPUT_NAME: &str = "static-pod-state";

/// Its arguments are the pod's name, its probe's URL and the kubelet's usual folder. It prints
/// nothing if the host has no curl, or if the kubelet is not running or uses another folder.
const SCRIPT: &str = r#"kubelet_folder=$3
flags=/proc/$(systemctl show --property MainPID --value kubelet.service)/cmdline
command -v curl >/dev/null && [ -e "$flags" ] && ! grep -q -e --root-dir "$flags" || exit 0
echo observable
for start in "$kubelet_folder"/pods/????????????????????????????????/containers/"$1"/*; do
  [ ! -e "$start" ] || date -u -r "$start" '+start %FT%T.%6NZ'
done
! started_since "$1" "/etc/kubernetes/manifests/$1.yaml" || echo current
answers "$2"
[ $? != 7 ] || echo refusing"#;

pub(super) struct StaticPodState {
    /// Whether the host shows anything at all.
    pub is_observable: bool,
    /// When a container last started, in the format of a Lease. It is `None` if there is no pod.
    pub last_start: Option<String>,
    /// Whether a container has started since the manifest was written.
    pub is_current: bool,
    /// Whether nothing listens at the probe's port.
    pub refuses_connections: bool,
}

impl StaticPodState {
    pub(super) fn query(node: &str, name: &str, probe_url: &str) -> Query {
        let script = format!("{STARTED_SINCE}\n{ANSWERS}\n{SCRIPT}");
        let command = [
            "sh",
            "-c",
            &script,
            "read-static-pod",
            name,
            probe_url,
            KUBELET_FOLDER,
        ];
        Query::output(node, OUTPUT_NAME, &command)
    }

    pub(super) fn read(observed: &Snapshot, node: &str) -> Result<Self> {
        let output = command_text(observed, node, OUTPUT_NAME)?;
        let has_line = |wanted: &str| output.lines().any(|line| line == wanted);
        let starts = output
            .lines()
            .filter_map(|line| line.strip_prefix("start "));
        Ok(Self {
            is_observable: has_line("observable"),
            last_start: starts.max().map(str::to_owned),
            is_current: has_line("current"),
            refuses_connections: has_line("refusing"),
        })
    }
}
