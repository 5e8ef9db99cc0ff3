//! A state that counts only once it has lasted.

use std::time::Duration;

/// A process that cannot start exits, and a kubelet that has started reports on its pods, well within this time.
const LONG_ENOUGH: Duration = Duration::from_secs(2);

/// What was last seen, and since when.
#[derive(Default)]
pub(super) struct Steady(Option<(String, Duration)>);

impl Steady {
    /// Takes a look at this time, and says whether the looks have long enough been the same.
    pub(super) fn has_lasted(&mut self, state: &str, now: Duration) -> bool {
        self.0.take_if(|(earlier, _)| earlier != state);
        let (_, since) = self.0.get_or_insert_with(|| (state.to_owned(), now));
        now.saturating_sub(*since) >= LONG_ENOUGH
    }

    pub(super) fn reset(&mut self) {
        self.0 = None;
    }
}
