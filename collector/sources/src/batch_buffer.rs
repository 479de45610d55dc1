//! A sink for readers that are handed their input and run no session.

use std::sync::Arc;

use fabricscope_model::{Batch, Name, Sink, TargetStatus, Time};
use parking_lot::Mutex;

use crate::{Address, Feed, Target};

/// Keeps every batch until it is taken. Its clock stands still.
#[derive(Default)]
pub(crate) struct BatchBuffer(Mutex<Vec<Batch>>);

impl BatchBuffer {
    pub(crate) fn feed(once: bool) -> (Feed, Arc<Self>) {
        let buffer = Arc::new(Self::default());
        (Feed::new(Arc::new(Target::new(Address::Host)), buffer.clone(), once), buffer)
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
