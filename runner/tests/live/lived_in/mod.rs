//! Changes to a kubeadm cluster on which other people and tools keep working.

mod guards;
mod pods;
mod service_move;
