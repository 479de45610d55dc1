//! The handle on a running pipeline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

use fabricscope_model::Name;

use crate::driver::Driver;
use crate::inlet::Message;
use crate::restart::CatchUp;
use crate::{Duty, Fabric, Inlet, Memory};

/// A running pipeline.
pub struct Pipeline {
    inlet: Arc<Inlet>,
    fabric: Arc<Fabric>,
    thread: JoinHandle<()>,
}

impl Pipeline {
    /// Starts the thread, and another that reads what the last run left. `collector` is the id that its records carry.
    pub fn start(fabric: Arc<Fabric>, collector: Name, memory: Memory, duty: Duty) -> std::io::Result<Self> {
        let (inlet, queue) = Inlet::new(fabric.clone());
        let inlet = Arc::new(inlet);
        let mut driver = Driver::new(fabric.clone(), inlet.clone(), collector, duty);
        // A correlator goes by Kafka, and not by its own recording.
        let earlier = memory.earlier.filter(|_| duty != Duty::Correlate);
        let mut catch_up = earlier.map(|earlier| CatchUp::new(earlier, inlet.clone()));
        match &mut catch_up {
            Some(catch_up) if duty == Duty::Standalone => driver.await_engine(catch_up.open_backlog()),
            None if duty == Duty::Standalone => driver.begin(memory.fabric),
            _ => {}
        }
        let thread = Builder::new().name("pipeline".into()).spawn(move || driver.run(&queue))?;
        if let Some(catch_up) = catch_up {
            let inlet = inlet.clone();
            Builder::new().name("catch-up".into()).spawn(move || {
                // A collector whose engine will never come must not look alive.
                if catch_unwind(AssertUnwindSafe(|| catch_up.run())).is_err() {
                    inlet.send(Message::Stop);
                }
            })?;
        }
        Ok(Self { inlet, fabric, thread })
    }

    /// Where sources deliver.
    pub fn inlet(&self) -> Arc<Inlet> {
        self.inlet.clone()
    }

    /// Tells the engine which targets of the last run are gone, so that their silence is no fault.
    /// Call it once all of this run's targets have been started.
    pub fn forget_absent_targets(&self) {
        self.inlet.send(Message::InventoryComplete);
    }

    /// Whether the thread has died. A collector that no longer judges must not look alive.
    pub fn has_died(&self) -> bool {
        self.thread.is_finished()
    }

    /// Works off the queue, then gives the outlets until `deadline` to deliver.
    pub fn stop(self, deadline: Instant) {
        self.inlet.send(Message::Stop);
        let _panic_already_printed = self.thread.join();
        std::thread::scope(|scope| {
            for outlet in &self.fabric.outlets {
                scope.spawn(move || outlet.close(deadline));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Input, Protocol, Record, Signal, Sink, Value};
    use parking_lot::Mutex;

    use super::*;
    use crate::{Outlet, OutletStatus};

    #[derive(Default)]
    struct RecordLog(Mutex<Vec<Record>>);

    impl Outlet for RecordLog {
        fn record(&self, record: &Record) {
            self.0.lock().push(record.clone());
        }

        fn status(&self) -> Vec<OutletStatus> {
            Vec::new()
        }
    }

    #[test]
    fn a_large_batch_becomes_numbered_records_and_stopping_loses_none() {
        let log = Arc::new(RecordLog::default());
        let fabric = Arc::new(Fabric::new("default".into(), vec![log.clone()]));
        let pipeline = Pipeline::start(
            fabric.clone(),
            "c1".into(),
            Memory::blank(fabric.name.clone()),
            Duty::Standalone,
        )
        .unwrap();
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        for port in 0..10_000 {
            writer.sample(&format!("Ethernet{port}"), Signal::RxBytes, None, Value::counter(port));
        }
        assert!(pipeline.inlet().deliver(&"leaf01".into(), fabric.clock.now(), writer.take(None)));
        pipeline.stop(Instant::now());

        let records = log.0.lock();
        assert!(records.iter().map(|record| record.sequence).eq(0..records.len() as u64));
        let sizes = records.iter().filter_map(|record| match &record.input {
            Input::Batch(batch) => Some(batch.samples.len()),
            _ => None,
        });
        assert_eq!(sizes.collect::<Vec<_>>(), [4096, 4096, 1808]);
    }
}
