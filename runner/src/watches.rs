//! Ends a step's pause as soon as an object that the step observes has changed.
//!
//! A watch only wakes the step, which then observes as usual. So an event is never parsed, and a
//! watch that is refused, cut off or late costs nothing but time.

use std::time::Duration;

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use kuberefit::__runner::{Pause, Query};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::session::Session;

/// Changes come in bursts, and one observation serves a whole burst.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// A step rests at least this many times as long as its last observation took. So objects that
/// change all the time do not keep the API server busy.
const REST_PER_OBSERVATION: u32 = 3;

/// One step's watches. They stay open from one pause to the next.
#[derive(Default)]
pub(crate) struct Watches {
    /// The queries for which watches were last requested.
    queries: Vec<Query>,
    changes: SelectAll<BoxStream<'static, ()>>,
    permit: Option<OwnedSemaphorePermit>,
    last_observation_took: Duration,
}

impl Watches {
    pub(crate) fn note_observation(&mut self, took: Duration) {
        self.last_observation_took = took;
    }

    pub(crate) async fn pause(&mut self, session: &Session, pause: Pause) {
        if pause.wake_on.is_empty() {
            return sleep(pause.length).await;
        }
        let start = Instant::now();
        let mut end = start + pause.length;
        if self.queries != pause.wake_on {
            // A change from before the watches were opened may be missed, so this pause stays short.
            self.open(session, pause.wake_on).await;
        } else if self.changes.len() == self.queries.len() {
            end = start + pause.length_if_watched;
        }
        if timeout_at(end, self.changes.next()).await == Ok(None) {
            // No watch is open, so the step polls.
            return sleep_until(start + pause.length).await;
        }
        let rest = SHORTEST_PAUSE.max(self.last_observation_took * REST_PER_OBSERVATION);
        sleep_until(end.min(start + rest)).await;
        while let Some(Some(())) = self.changes.next().now_or_never() {}
    }

    async fn open(&mut self, session: &Session, queries: Vec<Query>) {
        self.changes.clear();
        self.permit = self.permit.take().or_else(|| session.permit_to_watch());
        if self.permit.is_some() {
            for query in &queries {
                self.changes.extend(session.watch(query).await);
            }
        }
        self.queries = queries;
    }
}
