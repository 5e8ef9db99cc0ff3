//! Tells when an observed state has lasted long enough to be trusted.
//!
//! For example, a unit that has just restarted may be active now, and exit a second later.

use std::time::Duration;

/// The state that was last observed, and since when.
pub(super) struct Stability {
    required: Duration,
    current: Option<(String, Duration)>,
}

/// Two seconds are required by default. That is long enough for a process that fails at startup to
/// exit, and for a restarted kubelet to report on its pods.
impl Default for Stability {
    fn default() -> Self {
        Self::requiring(Duration::from_secs(2))
    }
}

impl Stability {
    pub(super) fn requiring(required: Duration) -> Self {
        Self {
            required,
            current: None,
        }
    }

    /// Records an observation, and says whether the state has been the same for the required time.
    pub(super) fn has_settled_at(&mut self, state: &str, now: Duration) -> bool {
        self.current
            .take_if(|(earlier_state, _)| earlier_state != state);
        let (_, since) = self.current.get_or_insert_with(|| (state.to_owned(), now));
        now.saturating_sub(*since) >= self.required
    }

    pub(super) fn reset(&mut self) {
        self.current = None;
    }
}
