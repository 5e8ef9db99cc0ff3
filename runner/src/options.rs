//! What a caller can ask of a run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kuberefit::__runner::Settings;
use kuberefit::Event;

/// How to check, apply or roll back a plan. The default is all of it, in silence.
///
/// ```
/// use kuberefit_runner::{Options, Stop};
///
/// let stop = Stop::new();
/// let canary = Options::new().until(2).skip("check-probe").stop_with(&stop).on_event(|event| eprintln!("{event}"));
/// // From a signal handler, for one. A run with these options then ends after its current step.
/// stop.request();
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) settings: Settings,
    pub(crate) caller: Caller,
}

type Listener = Box<dyn FnMut(&Event) + Send>;

/// The two ways in which a run and its caller reach each other.
#[derive(Default)]
pub(crate) struct Caller {
    listener: Option<Listener>,
    stop: Stop,
}

impl Options {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the run after the phase with this number or title, as for a canary. A later run goes on from there.
    pub fn until(mut self, phase: impl ToString) -> Self {
        self.settings.until = Some(phase.to_string());
        self
    }

    /// Passes the step with this id, for good: the journal records it. Call it once for each step.
    pub fn skip(mut self, step: impl AsRef<str>) -> Self {
        self.settings.skip.insert(step.as_ref().trim().to_owned());
        self
    }

    /// How long any step may be held up, in place of its own limit. Where pods are replaced, it is for each pod.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// Is called with each event. The run waits for it to return.
    pub fn on_event(mut self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        self.caller.listener = Some(Box::new(listener));
        self
    }

    /// Lets another task or thread end the run.
    pub fn stop_with(mut self, stop: &Stop) -> Self {
        self.caller.stop = stop.clone();
        self
    }
}

impl Caller {
    pub(crate) fn tell(&mut self, event: &Event) {
        self.listener
            .iter_mut()
            .for_each(|listener| listener(event));
    }

    pub(crate) fn wants_stop(&self) -> bool {
        self.stop.is_requested()
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("stop", &self.stop)
            .finish_non_exhaustive()
    }
}

/// Asks a run to end cleanly, as on Ctrl-C. Clones share the request.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// One that has not been asked for.
    pub fn new() -> Self {
        Self::default()
    }

    /// The run sees its current change through, and then fails with the code `stopped`.
    /// A step that only waits, or goes pod by pod, is left for the resume.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
