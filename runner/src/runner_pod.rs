//! Finds the pod in which this program runs, if it runs in one.
//!
//! The checks before a run use this to refuse a plan that would end that pod, or cut it off from
//! the API server.

use crate::files::run_blocking;

pub(crate) async fn runner_pod_uid() -> Option<String> {
    let mounts = run_blocking(|| std::fs::read("/proc/self/mountinfo"))
        .await
        .ok()?;
    pod_uid_in(&String::from_utf8_lossy(&mounts)).map(String::from)
}

/// The kubelet mounts `.../pods/UID/etc-hosts` at `/etc/hosts` in every container of a pod.
fn pod_uid_in(mountinfo: &str) -> Option<&str> {
    mountinfo.lines().find_map(|line| {
        let fields: Vec<&str> = line.split(' ').collect();
        let [_id, _parent, _device, source, "/etc/hosts", ..] = fields[..] else {
            return None;
        };
        let (_, uid) = source.strip_suffix("/etc-hosts")?.rsplit_once("/pods/")?;
        Some(uid)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kubelets_hosts_file_names_a_pod() {
        let mount = |source: &str, at: &str| {
            format!(
                "1 0 0:1 / / rw - overlay overlay rw\n7 1 8:1 {source} {at} rw - ext4 /dev/sda1 rw\n"
            )
        };
        let in_a_pod = mount("/var/lib/kubelet/pods/0b3c-91/etc-hosts", "/etc/hosts");
        assert_eq!(pod_uid_in(&in_a_pod), Some("0b3c-91"));

        let in_docker = mount("/var/lib/docker/containers/0b3c/hosts", "/etc/hosts");
        assert_eq!(pod_uid_in(&in_docker), None);
        let on_a_node = mount(
            "/var/lib/kubelet/pods/0b3c-91/etc-hosts",
            "/run/other/etc/hosts",
        );
        assert_eq!(pod_uid_in(&on_a_node), None);
    }
}
