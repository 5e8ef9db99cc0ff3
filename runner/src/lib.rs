//! The I/O of kuberefit. It observes and acts; every decision is made in the `kuberefit` crate.
//!
//! # Example
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let snapshot = kuberefit_runner::load("snapshot").await?;
//! let plan = kuberefit::plan(&snapshot, &"kind: ChangeCidr\npods: 10.2.0.0/16".parse()?)?;
//! kuberefit_runner::save(&plan.simulate(&snapshot)?, "predicted").await?;
//! # Ok(())
//! # }
//! ```

mod error;
mod folder;

pub use error::Error;
pub use folder::{load, save};
