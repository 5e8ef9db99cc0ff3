//! Tests against the lab. `make test-live` starts each tier, and runs its modules.
#![cfg(target_os = "linux")]

mod api;
mod balancer;
mod batches;
mod block_size;
mod both_ranges;
mod calico;
mod calico_stand_in;
mod control_plane;
mod coredns;
mod dual_stack;
mod embedding;
mod every_point;
mod faults;
mod flannel;
mod job;
mod kubeadm;
mod lab;
mod lived_in;
mod microk8s;
mod moves;
mod nodes;
mod owners;
mod platforms;
mod repairs;
mod scheduler;
mod server;
mod services;
mod soak;
mod state;
