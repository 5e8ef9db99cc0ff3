//! Random values. The `kuberefit` crate has no source of its own, so that plans are reproducible.

use kuberefit::__runner::Entropy;

use crate::error::Error;

/// Returns 16 hex digits that identify a journal, a process or a script. They are not secret.
pub(crate) fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Returns random bytes from the operating system, which are good enough for bootstrap tokens.
pub(crate) fn secret_entropy() -> Result<Entropy, Error> {
    let mut entropy = Entropy::default();
    getrandom::fill(&mut entropy.0).map_err(|error| {
        Error::new(
            "io",
            format!("cannot get random bytes from the operating system: {error}"),
        )
    })?;
    Ok(entropy)
}
