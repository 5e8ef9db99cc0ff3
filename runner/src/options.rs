//! The options of a run, and the caller's means of following and stopping it.

use std::fmt;
use std::time::Duration;

use kuberefit::__runner::{Settings, checking};
use kuberefit::Event;
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// How to check, apply or roll back a plan. By default, every step runs and no event is reported.
///
/// ```
/// use kuberefit_runner::{Options, Stop};
///
/// let stop = Stop::new();
/// let canary = Options::new()
///     .until(2)
///     .skip("check-probe")
///     .stop_with(&stop)
///     .on_event(|event| eprintln!("{event}"));
///
/// // Call this on Ctrl-C, for example. A run with these options ends after its current step.
/// stop.request();
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) settings: Settings,
    pub(crate) caller: Caller,
}

impl Options {
    /// Returns the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the run after the phase with this number or title, for example to try one node first.
    /// A later run continues from there.
    pub fn until(mut self, phase: impl ToString) -> Self {
        self.settings.until = Some(phase.to_string());
        self
    }

    /// Skips the step with this id. Call it once for each step to skip.
    ///
    /// The journal records the skip, so later runs skip the step too.
    pub fn skip(mut self, step: impl AsRef<str>) -> Self {
        self.settings.skip.insert(step.as_ref().trim().to_owned());
        self
    }

    /// Accepts a risk of a rollback by its code, such as `unmanaged-pods`. Call it once for each.
    ///
    /// The risks of the plan itself are accepted in its intent.
    pub fn accept(mut self, code: impl AsRef<str>) -> Self {
        self.settings
            .accept
            .insert(code.as_ref().trim().to_lowercase());
        self
    }

    /// Replaces the timeout of every step. In a step that replaces pods, it applies to each pod.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// Sets a function to call with each event. The run waits for it to return.
    pub fn on_event(mut self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        self.caller.listener = Some(Box::new(listener));
        self
    }

    /// Lets another task or thread end the run through `stop`.
    pub fn stop_with(mut self, stop: &Stop) -> Self {
        self.caller.stop = stop.clone();
        self
    }
}

type Listener = Box<dyn FnMut(&Event) + Send>;

/// The program that started a run. It receives the events, and can ask the run to stop.
#[derive(Default)]
pub(crate) struct Caller {
    listener: Option<Listener>,
    stop: Stop,
}

impl Caller {
    /// Passes an event to the listener, if there is one.
    pub(crate) fn tell(&mut self, event: &Event) {
        if let Some(listener) = &mut self.listener {
            listener(event);
        }
    }

    pub(crate) fn wants_stop(&self) -> bool {
        self.stop.is_requested()
    }

    pub(crate) fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// Announces the next check, or fails if the caller has asked the run to stop.
    pub(crate) fn begin_check(&mut self, what: &str) -> Result<(), Error> {
        if self.wants_stop() {
            let message = "stopped during the checks; run again to continue";
            return Err(Error::new("stopped", message));
        }
        self.tell(&checking(what));
        Ok(())
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("stop", &self.stop)
            .finish_non_exhaustive()
    }
}

/// Asks a run to end cleanly, for example on Ctrl-C. Clones share the request.
#[derive(Debug, Clone, Default)]
pub struct Stop(CancellationToken);

impl Stop {
    /// Returns a stop that has not been requested yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the run finish its current steps, and then fail with the code `stopped`.
    ///
    /// Three kinds of step stop at once instead, and the next run continues them:
    ///
    /// - a step that has changed nothing yet
    /// - a step that only waits
    /// - a step that replaces pods one by one
    ///
    /// This takes a lock, so call it from a task or thread, and not inside a raw signal handler.
    pub fn request(&self) {
        self.0.cancel();
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Runs `work`, but drops it and returns `None` as soon as a stop is requested.
    pub(crate) async fn unless_requested<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.0.cancelled() => None,
            value = work => Some(value),
        }
    }
}
