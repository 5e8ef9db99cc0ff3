//! Tests against the lab. `make test-live` starts each tier, and runs its modules.
#![cfg(target_os = "linux")]

mod api;
mod balancer;
mod coredns;
mod every_point;
mod faults;
mod job;
mod kubeadm;
mod lab;
mod microk8s;
mod nodes;
mod owners;
mod ranges;
mod scheduler;
mod server;
mod state;
