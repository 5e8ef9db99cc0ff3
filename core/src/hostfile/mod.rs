//! Readers and editors for a node's flag files, env files, firewall dumps and `ip -j` output.

pub(crate) mod certificate;
pub(crate) mod env;
pub(crate) mod firewall;
pub(crate) mod flags;
pub(crate) mod flannel;
pub(crate) mod hosts;
pub(crate) mod network;
pub(crate) mod splice;
