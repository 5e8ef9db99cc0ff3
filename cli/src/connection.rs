//! The flags that say how to reach the cluster and its nodes.
//!
//! `plan --out` saves them beside the plan, so that `apply` and `rollback` need none.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use clap::Args;
use kuberefit::{HostAccess, Targets};
use kuberefit_runner::Cluster;
use serde::{Deserialize, Serialize};

use crate::output::tell;
use crate::{Outcome, files};

#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Reaching the cluster")]
#[serde(deny_unknown_fields)]
pub(crate) struct Connection {
    /// The kubeconfig. The default is kubectl's
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context. The default is its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Log in to each node's address as this user, and use sudo. For hosts from your ssh
    /// configuration, give a destination such as '{name}'
    #[arg(long, value_name = "USER", conflicts_with = "targets")]
    ssh: Option<String>,
    /// A file that says how to reach the cluster and each node
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
}

fn file_beside(plan: &Path) -> PathBuf {
    files::beside(plan, "connection.json")
}

fn ssh_access(flag: &str) -> HostAccess {
    let is_only_user = !flag.contains(['{', '@']);
    let destination = if is_only_user {
        format!("{flag}@{{address}}")
    } else {
        flag.to_owned()
    };
    if destination.starts_with("root@") {
        HostAccess::ssh(destination)
    } else {
        HostAccess::ssh(destination).sudo()
    }
}

impl Connection {
    /// The same flags with absolute paths, which mean the same in any folder.
    fn with_absolute_paths(&self) -> Outcome<Self> {
        Ok(Self {
            kubeconfig: self.kubeconfig.as_ref().map(path::absolute).transpose()?,
            targets: self.targets.as_ref().map(path::absolute).transpose()?,
            ..self.clone()
        })
    }

    pub(crate) async fn open(&self) -> Outcome<Cluster> {
        let flags = self.with_absolute_paths()?;
        let adjust = |mut targets: Targets| {
            if let Some(path) = &flags.kubeconfig {
                targets = targets.kubeconfig(path.to_string_lossy());
            }
            if let Some(context) = &flags.context {
                targets = targets.context(context);
            }
            if let Some(ssh) = &flags.ssh {
                targets = targets.node("*", ssh_access(ssh));
            }
            targets
        };
        Ok(match &flags.targets {
            Some(path) => {
                files::require(path, "targets file")?;
                Cluster::load_with(path, adjust).await?
            }
            None => Cluster::new(adjust(Targets::default())).await?,
        })
    }

    /// Saves the flags beside a plan. If there are none, it removes those of an earlier plan.
    pub(crate) fn save_beside(&self, plan: &Path) -> Outcome<()> {
        let path = file_beside(plan);
        if *self != Self::default() {
            return files::replace(
                &path,
                &format!("{:#}\n", serde_json::to_value(self.with_absolute_paths()?)?),
            );
        }
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(format!("cannot remove {path:?}: {error}").into())
            }
            _ => Ok(()),
        }
    }

    /// These flags, completed by those that were saved beside a plan.
    pub(crate) fn or_saved_beside(self, plan: &Path) -> Outcome<Self> {
        const MAX_BYTES: u64 = 1 << 20;
        let path = file_beside(plan);
        // A targets file says everything, so nothing is added to it.
        if !path.exists() || self.targets.is_some() {
            return Ok(self);
        }
        let bytes = files::read(&path, "saved flags", MAX_BYTES)?;
        let saved: Self = serde_json::from_slice(&bytes).map_err(|_| {
            format!("{path:?} is not as `plan --out` wrote it; delete it, and give the flags again")
        })?;
        tell(format_args!("Using the flags that were saved in {path:?}."));
        Ok(Self {
            // A saved context belongs to the saved kubeconfig.
            context: self
                .context
                .or(saved.context.filter(|_| self.kubeconfig.is_none())),
            kubeconfig: self.kubeconfig.or(saved.kubeconfig),
            targets: saved.targets.filter(|_| self.ssh.is_none()),
            ssh: self.ssh.or(saved.ssh),
        })
    }
}
