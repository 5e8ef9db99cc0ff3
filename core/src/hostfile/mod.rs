//! Readers and editors for the files and command outputs of a node: flag files, env files,
//! systemd units, `/etc/hosts`, certificates, firewall dumps and `ip -j` output.
//!
//! They work on text that has already been collected, and never contact a host.

pub(crate) mod certificate;
pub(crate) mod env;
pub(crate) mod etcd;
pub(crate) mod firewall;
pub(crate) mod flags;
pub(crate) mod flannel;
pub(crate) mod hosts;
pub(crate) mod kubeconfigs;
pub(crate) mod kubelet_flags;
pub(crate) mod network;
pub(crate) mod splice;
pub(crate) mod systemd;
