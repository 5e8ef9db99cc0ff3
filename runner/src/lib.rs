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
//! let plan = kuberefit::plan(&cluster.capture(&intent).await?, &intent)?;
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
mod rights;
mod runner_pod;
mod session;

pub use cluster::Cluster;
pub use error::Error;
pub use folder::{load, save};
pub use journal::status;
pub use options::{Options, Stop};
