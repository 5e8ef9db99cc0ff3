//! The options of one apply or rollback. The caller chooses most of them, and the runner adds those
//! that need I/O, such as random bytes.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

/// The options of a run, and the values that only the runner can supply.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Whether the run rolls the plan back.
    pub rollback: bool,
    /// The number or title of the last phase to run.
    pub until: Option<String>,
    /// The ids of the steps to skip.
    pub skip: BTreeSet<String>,
    /// The codes of the risks of a rollback that the caller accepts.
    pub accept: BTreeSet<String>,
    /// A timeout that replaces each step's own.
    pub timeout: Option<Duration>,
    /// The image of the probe pods.
    pub probe_image: String,
    /// A label value that tells this process's probe pods from those of any other.
    pub probe_tag: String,
    pub entropy: Entropy,
}

/// Random bytes from the operating system, from which a run derives its join tokens.
#[derive(Clone, Default)]
pub struct Entropy(pub [u8; 32]);

// The bytes are a secret, so they are never printed.
impl fmt::Debug for Entropy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Entropy")
    }
}
