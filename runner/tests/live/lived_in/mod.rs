//! Changes to a kubeadm cluster on which other people and tools keep working.

mod guards;
mod pods;
mod service_move;

use crate::job::Job;

fn job(intent: &str) -> Job {
    Job::new(
        r#"nodes: {"*": {ssh: "ubuntu@{address}", sudo: true}}"#,
        intent,
    )
}
