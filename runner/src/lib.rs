//! Captures Kubernetes clusters and applies kuberefit's plans to them.
//!
//! This crate does the I/O. Every decision is made in the `kuberefit` crate.
//!
//! It needs a tokio runtime with time and I/O enabled.
//!
//! # Example
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use kuberefit_runner::{Cluster, Options};
//!
//! let cluster = Cluster::load("targets.yaml").await?;
//! let intent = "kind: ChangeCidr\npods: 10.2.0.0/16".parse()?;
//! let plan = kuberefit_runner::plan(&cluster.capture(&intent).await?, &intent).await?;
//! println!("{plan}");
//!
//! // Apply the plan once a person has reviewed it. After a failure, the same call resumes the run.
//! let options = Options::new().on_event(|event| eprintln!("{event}"));
//! cluster.apply(&plan, "move.journal", options).await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Logging
//!
//! API requests, work on hosts and journal records are logged as `tracing` events at the debug
//! level. The events contain no request bodies, file contents, standard input, command output or
//! credentials.
//!
//! # Features
//!
//! | Feature | Effect |
//! |---|---|
//! | `k8s-version`, on by default | Chooses a version for `k8s-openapi`. Turn it off if your program chooses one. |
//! | `kube-5` | Adds `Cluster::with_client`, which takes a kube 5 client. |

#[cfg(feature = "__bindings")]
#[doc(hidden)]
#[path = "bindings/mod.rs"]
pub mod __bindings;
mod api;
mod apply;
mod capture;
mod cluster;
mod connections;
mod drive;
mod error;
mod files;
mod folder;
mod host;
mod journal;
#[cfg(all(test, target_os = "linux"))]
mod logging_tests;
mod options;
mod random;
mod retry;
mod rewrite;
mod rights;
mod runner_pod;
mod session;
mod watches;

use kuberefit::{Intent, Plan, Snapshot};

pub use cluster::Cluster;
pub use error::{Error, ErrorKind};
pub use folder::{load, save};
pub use host::{ScriptOutput, ScriptRequest, Transport};
pub use journal::{JournalLocation, JournalStore, status};
pub use options::{Options, Stop};
pub use rewrite::{RewrittenFile, rewrite_folder};

/// The future that the methods of [`JournalStore`] and [`Transport`] return. `Box::pin(async { … })` makes
/// one.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Like [`kuberefit::plan`], but on another thread. Planning a large cluster takes seconds, and would
/// stall the async runtime.
///
/// # Errors
///
/// The intent is malformed, or a file or object that the plan rests on cannot be read.
pub async fn plan(snapshot: &Snapshot, intent: &Intent) -> Result<Plan, Error> {
    let (snapshot, intent) = (snapshot.clone(), intent.clone());
    Ok(files::run_blocking(move || kuberefit::plan(&snapshot, &intent)).await?)
}
