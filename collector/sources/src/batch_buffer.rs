//! A sink for readers that are handed their input and run no session.

use std::sync::Arc;

use fabricscope_model::{Batch, Name, Sink, TargetStatus, Time};
use parking_lot::Mutex;

use crate::{Feed, Target};

/// Keeps every batch until it is taken. Its clock stands still.
#[derive(Default)]
pub(crate) struct BatchBuffer(Mutex<Vec<Batch>>);

impl BatchBuffer {
    #[cfg(feature = "fuzz")]
    pub(crate) fn feed(once: bool) -> (Feed, Arc<Self>) {
        Self::feed_of(Target::new(crate::Address::Host), once)
    }

    pub(crate) fn feed_of(target: Target, once: bool) -> (Feed, Arc<Self>) {
        let buffer = Arc::new(Self::default());
        (Feed::new(Arc::new(target), buffer.clone(), once), buffer)
    }

    pub(crate) fn take(&self) -> Vec<Batch> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Sink for BatchBuffer {
    fn now(&self) -> Time {
        Time::default()
    }

    fn deliver(&self, _: &Name, _: Time, batch: Batch) -> bool {
        self.0.lock().push(batch);
        true
    }

    fn report(&self, _: &TargetStatus) {}

    fn forget(&self, _: &str) {}
}
