//! Brief retries for work outside a step, such as a capture or the checks before a run.
//!
//! Inside a step, the `kuberefit` crate decides when to retry, up to the step's timeout.

use std::time::Duration;

use backon::Retryable;

use crate::error::AttemptError;

/// The pauses between attempts. They are short, because an error that outlasts them probably comes
/// from a wrong setting, and should be reported promptly.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// A server that throttles its clients is only busy, so it gets more attempts.
const MAX_RETRIES_IF_THROTTLED: usize = 9;

/// Calls `attempt` until it succeeds or fails with a final error. It makes at most three attempts,
/// or ten if the server responds with 429.
pub(crate) async fn with_retries<T, F>(attempt: impl FnMut() -> F) -> Result<T, AttemptError>
where
    F: Future<Output = Result<T, AttemptError>>,
{
    let mut retries = 0;
    let next_pause = move |failure: &AttemptError, scheduled_pause: Option<Duration>| {
        let AttemptError::Transient(error) = failure else {
            return None;
        };
        retries += 1;
        let gets_extra_retry = error.is_throttled && retries <= MAX_RETRIES_IF_THROTTLED;
        // `scheduled_pause` is `None` once `PAUSES` is used up. Extra retries repeat its last one.
        let pause = match scheduled_pause {
            Some(pause) => pause,
            None if gets_extra_retry => PAUSES[1],
            None => return None,
        };
        Some(pause.max(error.retry_after))
    };
    attempt.retry(PAUSES.into_iter()).adjust(next_pause).await
}

#[cfg(test)]
mod tests {
    use kuberefit::__runner::TransientError;
    use tokio::time::Instant;

    use super::*;
    use crate::error::Error;

    /// Returns the time of each attempt, in milliseconds from the first.
    async fn attempt_times(failure: impl Fn() -> AttemptError) -> Vec<u128> {
        let start = Instant::now();
        let mut times = Vec::new();
        let outcome = with_retries(|| {
            times.push(start.elapsed().as_millis());
            std::future::ready(Err::<(), _>(failure()))
        })
        .await;
        assert!(outcome.is_err());
        times
    }

    #[tokio::test(start_paused = true)]
    async fn only_transient_faults_are_retried_and_never_before_the_server_allows() {
        let restarting = || AttemptError::transient("restarting");
        assert_eq!(attempt_times(restarting).await, [0, 500, 2500]);

        let throttled = || {
            AttemptError::Transient(TransientError {
                retry_after: Duration::from_secs(1),
                is_throttled: true,
                ..TransientError::new("throttled")
            })
        };
        let times = attempt_times(throttled).await;
        assert_eq!(times[..4], [0, 1000, 3000, 5000]);
        assert_eq!(times.len(), 10);

        let forbidden = || Error::new("forbidden", "no").into();
        assert_eq!(attempt_times(forbidden).await, [0]);
    }
}
