//! The session's one writer. A walk can take seconds, so its values are sent in slices, each with its own time.

use std::time::Duration;

use fabricscope_model::{BatchWriter, Name, Protocol, Time};
use parking_lot::Mutex;

use crate::{Failure, Feed};

/// Values that were read within this time of each other share a batch, and so a stamp.
const SLICE: Duration = Duration::from_millis(20);

struct Pending {
    writer: BatchWriter,
    /// When the first and the last of the unsent values were read.
    read: Option<(Time, Time)>,
    stamp: Option<Time>,
}

pub(super) struct Outbox<'a> {
    feed: &'a Feed,
    pending: Mutex<Pending>,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(device: Name, feed: &'a Feed) -> Self {
        Self {
            feed,
            pending: Mutex::new(Pending {
                writer: BatchWriter::new(device, Protocol::Snmp),
                read: None,
                stamp: None,
            }),
        }
    }

    /// Says when another collector read the values that follow.
    pub(super) fn stamp(&self, stamp: Option<Time>) {
        self.pending.lock().stamp = stamp;
    }

    /// Adds values that have just been read.
    pub(super) fn write<T>(&self, add: impl FnOnce(&mut BatchWriter) -> T) -> Result<T, Failure> {
        let (now, Pending { writer, read, stamp }) = (self.feed.now(), &mut *self.pending.lock());
        if let Some((_, last)) = read.take_if(|(first, _)| now.since(*first) > SLICE) {
            self.feed.deliver(writer, last, *stamp)?;
        }
        *read = Some((read.map_or(now, |(first, _)| first), now));
        Ok(add(writer))
    }

    /// Sends what waits, or else a sign of life.
    pub(super) fn flush(&self) -> Result<(), Failure> {
        let Pending { writer, read, stamp } = &mut *self.pending.lock();
        self.feed.deliver(writer, read.take().map_or_else(|| self.feed.now(), |(_, last)| last), *stamp)
    }
}
