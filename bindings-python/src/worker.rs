//! Runs each cluster call in a worker thread, so that Ctrl-C or a callback's exception can stop it.
//!
//! Each call has its own thread and runtime. A shared runtime would not work after `os.fork`, which
//! does not copy threads. The calling thread releases the GIL while it waits, and runs only Python
//! code: signal handlers, and the event callback, which may call the library again.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use kuberefit_runner::__bindings::{Outcome, catch_panic_async};
use kuberefit_runner::Stop;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::errors::to_exception;

const WORKER_STACK_BYTES: usize = 8 << 20;
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long to wait for cancelled work to end.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// Receives the JSON of each event.
pub(crate) type Listener = Box<dyn FnMut(String) + Send>;

/// What the worker thread sends to the calling thread.
enum Message<T> {
    Event {
        json: String,
        /// The work continues when this is dropped.
        resume: Sender<()>,
    },
    Done(Outcome<T>),
}

pub(crate) fn new_runtime() -> PyResult<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Runs `work` in a new thread and waits for its result. Meanwhile, it passes events to `callback`,
/// and stops the work if the `threading.Event` `stop_event` is set.
pub(crate) fn run_interruptibly<T: Send + 'static, F: Future<Output = Outcome<T>>>(
    py: Python<'_>,
    callback: Option<&Py<PyAny>>,
    stop_event: Option<&Py<PyAny>>,
    work: impl FnOnce(Stop, Listener) -> F + Send + 'static,
) -> PyResult<T> {
    let runtime = new_runtime()?;
    let stop = Stop::new();
    let (sender, messages) = mpsc::channel();
    // Dropping `cancel` abandons the work at once, whereas `stop` lets it finish its step.
    let (cancel, cancelled) = oneshot::channel::<()>();

    let listener = forward_events(sender.clone());
    let worker_stop = stop.clone();
    let worker = move || {
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = catch_panic_async(work(worker_stop, listener)) => Some(outcome),
                _ = cancelled => None,
            }
        });
        // Do not wait for blocking tasks, because one may be a credential plugin that hangs.
        runtime.shutdown_background();
        if let Some(outcome) = outcome {
            _ = sender.send(Message::Done(outcome));
        }
    };
    thread::Builder::new()
        .stack_size(WORKER_STACK_BYTES)
        .spawn(worker)?;

    py.detach(move || {
        let outcome = wait_for_outcome(&messages, callback, stop_event, &stop);
        drop(cancel);
        // Give cancelled work a moment to unlock its journal. The channel closes when it has ended.
        while messages.recv_timeout(CANCEL_TIMEOUT).is_ok() {}
        outcome
    })
}

/// Returns a listener that sends each event to the calling thread, and waits until it is handled.
fn forward_events<T: Send + 'static>(sender: Sender<Message<T>>) -> Listener {
    Box::new(move |json| {
        let (resume, resumed) = mpsc::channel();
        _ = sender.send(Message::Event { json, resume });
        _ = resumed.recv();
    })
}

/// Handles signals and events until the work is done.
///
/// The first exception, from Ctrl-C or from the callback, requests a stop and is raised once the
/// work has ended. A second exception is raised at once.
fn wait_for_outcome<T>(
    messages: &Receiver<Message<T>>,
    mut callback: Option<&Py<PyAny>>,
    stop_event: Option<&Py<PyAny>>,
    stop: &Stop,
) -> PyResult<T> {
    let mut first_exception = None;
    loop {
        let mut event = None;
        // Dropping this sender resumes the worker. Keep it until the end of the iteration, so that
        // a stop caused by the callback is requested before the worker resumes.
        let _resume_on_drop;
        match messages.recv_timeout(SIGNAL_CHECK_INTERVAL) {
            Ok(Message::Done(outcome)) => {
                return match first_exception {
                    Some(exception) => Err(exception),
                    None => outcome.map_err(to_exception),
                };
            }
            Ok(Message::Event { json, resume }) => {
                event = Some(json);
                _resume_on_drop = resume;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err(
                    "kuberefit's worker thread ended unexpectedly",
                ));
            }
        }
        if let Err(exception) = run_python_handlers(callback, event) {
            if first_exception.is_some() {
                return Err(exception);
            }
            first_exception = Some(exception);
            callback = None;
            stop.request();
        }
        if stop_event.is_some_and(is_set) {
            stop.request();
        }
    }
}

fn is_set(event: &Py<PyAny>) -> bool {
    let answer = Python::try_attach(|py| event.call_method0(py, "is_set")?.is_truthy(py));
    matches!(answer, Some(Ok(true)))
}

/// Runs any pending signal handlers, and then passes the event to the callback.
fn run_python_handlers(callback: Option<&Py<PyAny>>, event: Option<String>) -> PyResult<()> {
    let outcome = Python::try_attach(|py| {
        py.check_signals()?;
        if let Some(callback) = callback
            && let Some(event) = event
        {
            callback.call1(py, (event,))?;
        }
        Ok(())
    });
    // Attaching fails while the interpreter shuts down, and then there is nothing to run.
    outcome.unwrap_or(Ok(()))
}
