//! Waits for work on a cluster with the GIL released, and lets Ctrl-C or a callback's exception stop it.
//!
//! Each call has a thread and a runtime of its own, so nothing is left for a fork to inherit. The calling
//! thread runs only Python: signal handlers, and the callback, which may call into the library again.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use kuberefit_runner::__bindings::{Outcome, guard_async};
use kuberefit_runner::Stop;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

pub(crate) fn runtime() -> PyResult<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

enum Message<T> {
    /// The work goes on when the sender is dropped.
    Event(String, Sender<()>),
    End(Outcome<T>),
}

pub(crate) type Listener = Box<dyn FnMut(String) + Send>;

pub(crate) fn wait<T: Send + 'static, F: Future<Output = Outcome<T>>>(
    py: Python<'_>,
    callback: Option<&Py<PyAny>>,
    work: impl FnOnce(Stop, Listener) -> F + Send + 'static,
) -> PyResult<T> {
    let (runtime, stop, (sender, messages), (cancel, cancelled)) = (
        runtime()?,
        Stop::new(),
        mpsc::channel(),
        oneshot::channel::<()>(),
    );
    let (events, own_stop) = (sender.clone(), stop.clone());
    let listener = Box::new(move |event| {
        let (handled, waiting) = mpsc::channel();
        _ = events.send(Message::Event(event, handled));
        _ = waiting.recv();
    });
    std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(move || {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    outcome = guard_async(work(own_stop, listener)) => Some(outcome),
                    _ = cancelled => None,
                }
            });
            // A credential plugin that hangs must not hold the caller up.
            runtime.shutdown_background();
            outcome.map(|outcome| sender.send(Message::End(outcome)).is_ok())
        })?;
    py.detach(move || {
        let outcome = attend(&messages, callback, &stop);
        drop(cancel);
        // Work that is cancelled lets go of its journal in a moment.
        while messages.recv_timeout(Duration::from_secs(1)).is_ok() {}
        outcome
    })
}

/// The first exception asks for a stop, and is raised once the work has ended. A second is raised at once.
fn attend<T>(
    messages: &Receiver<Message<T>>,
    callback: Option<&Py<PyAny>>,
    stop: &Stop,
) -> PyResult<T> {
    let mut cause = None;
    loop {
        let (event, _handled) = match messages.recv_timeout(Duration::from_millis(100)) {
            Ok(Message::End(outcome)) => {
                return cause.map_or_else(|| outcome.map_err(crate::raise), Err);
            }
            Ok(Message::Event(event, handled)) => {
                (Some(event).filter(|_| cause.is_none()), Some(handled))
            }
            Err(RecvTimeoutError::Timeout) => (None, None),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("kuberefit's thread has died"));
            }
        };
        let attended = Python::try_attach(|py| {
            py.check_signals()?;
            callback.zip(event).map_or(Ok(()), |(callback, event)| {
                callback.call1(py, (event,)).map(drop)
            })
        });
        match attended {
            Some(Err(error)) if cause.is_some() => return Err(error),
            Some(Err(error)) => {
                cause = Some(error);
                stop.request();
            }
            _ => {}
        }
    }
}
