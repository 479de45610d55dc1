//! Gives each signal of a port one source, as a live collector does, where several collectors have read one device.

use std::time::Duration;

use fabricscope_model::{Input, Protocol, Record, Time};
use fabricscope_pipeline::SeriesTable;

use super::reading::Records;

/// A source that has been silent for this long gives way to the next.
const PATIENCE: Duration = Duration::from_secs(300);
const EXPIRE_EVERY: Duration = Duration::from_secs(30);

pub(super) fn with_one_owner(records: Records) -> Records {
    let (table, mut expired_at) = (SeriesTable::default(), Time::default());
    let mut admit = move |mut record: Record| {
        if record.at.since(expired_at) >= EXPIRE_EVERY {
            table.expire(record.at, |_| Some(PATIENCE));
            expired_at = record.at;
        }
        if let Input::Batch(batch) = &mut record.input {
            table.admit(&batch.protocol.name().into(), record.at, batch);
            batch.protocol = Protocol::File;
        }
        record
    };
    Box::new(records.map(move |record| record.map(&mut admit)))
}
