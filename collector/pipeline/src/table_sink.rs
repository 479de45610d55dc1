//! Keeps the series table and the targets' states with no engine, queue or thread, for `fabricscope-agent`.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Batch, Name, Sink, TargetStatus, Time};

use crate::Fabric;
use crate::presence::patience;

/// Stands in for a [`Pipeline`](crate::Pipeline) where nothing is judged, recorded or sent on.
pub struct TableSink(Arc<Fabric>);

impl TableSink {
    /// How often [`Self::upkeep`] is due.
    pub const UPKEEP: Duration = Duration::from_secs(1);

    /// A sink that writes straight into `fabric`.
    pub fn new(fabric: Arc<Fabric>) -> Self {
        Self(fabric)
    }

    /// Hides the series of silent targets, and drops those of forgotten ones.
    pub fn upkeep(&self, now: Time) {
        let targets = self.0.targets.lock();
        self.0.table.expire(now, |source| targets.get(source).map(|status| patience(status.interval)));
        drop(targets);
        self.0.counts.lock().ticked_at = Some(now);
        // Whoever waits for the engine's view learns that there is none.
        self.0.link_requests.lock().clear();
    }

    fn drop_series(&self, gone: &str) {
        self.0.table.expire(self.now(), |target| (target != gone).then_some(Duration::MAX / 2));
    }
}

impl Sink for TableSink {
    fn now(&self) -> Time {
        self.0.clock.now()
    }

    fn deliver(&self, target: &Name, at: Time, mut batch: Batch) -> bool {
        self.0.table.admit(target, at, &mut batch);
        self.0.counts.lock().samples += batch.samples.len() as u64;
        true
    }

    fn report(&self, status: &TargetStatus) {
        self.0.targets.lock().insert(status.target.clone(), status.clone());
        if status.error.is_some() {
            self.drop_series(&status.target);
        }
    }

    fn forget(&self, target: &str) {
        self.0.targets.lock().remove(target);
        self.drop_series(target);
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol, Signal, TargetCounts, Value};

    use super::*;

    fn status(error: Option<&str>) -> TargetStatus {
        TargetStatus {
            target: "host:".into(),
            device: "gpu001".into(),
            protocol: Protocol::Host,
            platform: None,
            up: error.is_none(),
            error: error.map(Into::into),
            notes: Vec::new(),
            last_sample_at: None,
            interval: Duration::from_secs(1),
            labels: Default::default(),
            counts: TargetCounts::default(),
            cost: None,
        }
    }

    #[test]
    fn a_silent_failed_or_forgotten_target_leaves_no_frozen_counter() {
        let endings: [fn(&TableSink, Time); 3] = [
            |sink, at| sink.upkeep(at + Duration::from_secs(60)),
            |sink, _| sink.report(&status(Some("timeout"))),
            |sink, _| sink.forget("host:"),
        ];
        for end in endings {
            let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
            let (sink, at) = (TableSink::new(fabric.clone()), fabric.clock.now());
            let mut writer = BatchWriter::new("gpu001", Protocol::Host);
            writer.sample("eth0", Signal::RxBytes, None, Value::counter(1));
            sink.report(&status(None));
            sink.deliver(&"host:".into(), at, writer.take(None));
            sink.upkeep(at + Duration::from_secs(1));
            assert_eq!(fabric.table.snapshot().len(), 1);
            end(&sink, at);
            assert!(fabric.table.snapshot().is_empty());
        }
    }
}
