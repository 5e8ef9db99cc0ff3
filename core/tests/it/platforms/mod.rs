//! Moves on k3s, under Calico's operator and under Cilium. `range_laws` checks the laws on each.

mod fixtures;

pub(crate) use fixtures::Platform;
