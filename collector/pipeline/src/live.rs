//! The pipeline's thread: stamps inputs into records, ticks, and drives the engine and the outlets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fabricscope_engine::Engine;
use fabricscope_model::{Batch, Incident, Input, Name, Origin, Reach, Record, State, Time};

use crate::inlet::Message;
use crate::{Fabric, Inlet, Memory};

const TICK: Duration = Duration::from_millis(250);
/// How often stale series are hidden and open incidents' evidence is refreshed.
const UPKEEP: Duration = Duration::from_secs(1);
/// How often outlets are reminded of the open incidents.
const REMINDER: Duration = Duration::from_secs(5);
const ORPHAN_WAIT: Duration = Duration::from_secs(300);
/// A target's series are hidden after three silent intervals and this much more.
const GRACE: Duration = Duration::from_secs(20);
/// A larger batch becomes several records, each of which fits a Kafka message.
const RECORD_SAMPLES: usize = 4096;
const RECORD_FACTS: usize = 512;

/// A running pipeline.
pub struct Pipeline {
    inlet: Arc<Inlet>,
    fabric: Arc<Fabric>,
    thread: JoinHandle<()>,
    inherited: BTreeMap<Name, Reach>,
}

impl Pipeline {
    /// Starts the thread. `collector` is the id that its records carry.
    pub fn start(fabric: Arc<Fabric>, collector: Name, memory: Memory) -> std::io::Result<Self> {
        let (inlet, queue) = Inlet::new(fabric.clone());
        let inlet = Arc::new(inlet);
        let epoch = fabric.clock.started_at();
        let mut driver = Driver {
            engine: memory.engine,
            orphans: Vec::new(),
            origin: Arc::new(Origin { fabric: fabric.name.clone(), collector, epoch }),
            sequence: 0,
            next_tick: epoch,
            next_upkeep: epoch,
            next_reminder: epoch,
            fabric: fabric.clone(),
            inlet: inlet.clone(),
        };
        driver.resume(memory.incidents);
        let thread = std::thread::Builder::new().name("pipeline".into()).spawn(move || driver.run(&queue))?;
        Ok(Self { inlet, fabric, thread, inherited: memory.targets })
    }

    /// Where sources deliver.
    pub fn inlet(&self) -> Arc<Inlet> {
        self.inlet.clone()
    }

    /// Tells the engine which targets of the last run are gone, so that their silence is no fault.
    /// Call it once all of this run's targets have been started.
    pub fn forget_absent_targets(&mut self) {
        for (target, reach) in std::mem::take(&mut self.inherited) {
            if !self.fabric.targets.lock().contains_key(&target) {
                self.inlet.input(Input::Reach(Reach { removed: true, ..reach }));
            }
        }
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

struct Driver {
    engine: Engine,
    /// Recorded as open, but unknown to the engine: its saved state was lost, or is of another version.
    orphans: Vec<Incident>,
    origin: Arc<Origin>,
    sequence: u64,
    next_tick: Time,
    next_upkeep: Time,
    next_reminder: Time,
    fabric: Arc<Fabric>,
    inlet: Arc<Inlet>,
}

impl Driver {
    /// Shows the recorded incidents, and announces the changes that the last run did not live to record.
    fn resume(&mut self, recorded: Vec<Incident>) {
        let mut known: BTreeMap<_, _> =
            self.engine.incidents().map(|incident| (&incident.id, incident)).collect();
        for old in recorded {
            match known.remove(&old.id) {
                Some(new) if (new.state, new.severity) != (old.state, old.severity) => {
                    self.announce(new.clone())
                }
                Some(new) => self.fabric.publish(new.clone()),
                None if old.state == State::Open => {
                    self.orphans.push(old.clone());
                    self.fabric.publish(old);
                }
                None => self.fabric.publish(old),
            }
        }
        for new in known.into_values() {
            match new.state {
                State::Open => self.announce(new.clone()),
                State::Resolved => self.fabric.publish(new.clone()),
            }
        }
    }

    /// Resolves each orphan into the incident that has taken its place, or alone when none has come in time.
    fn settle_orphans(&mut self, now: Time, open: &[Arc<Incident>]) {
        for orphan in std::mem::take(&mut self.orphans) {
            let heir = open.iter().find(|new| (new.kind, &new.root) == (orphan.kind, &orphan.root));
            if heir.is_none() && now.since(self.origin.epoch) < ORPHAN_WAIT {
                self.orphans.push(orphan);
            } else if heir.is_none_or(|heir| heir.id != orphan.id) {
                let merged_into = heir.map(|heir| heir.id.clone());
                self.announce(Incident {
                    state: State::Resolved,
                    ended_at: Some(now),
                    merged_into,
                    ..orphan
                });
            }
        }
    }

    fn announce(&self, incident: Incident) {
        self.fabric.outlets.iter().for_each(|outlet| outlet.incident(&incident));
        self.fabric.publish(incident);
    }

    fn run(mut self, queue: &Receiver<Message>) {
        loop {
            // A tick goes by the stamp of the message behind it, not by the clock. With a backlog the engine's
            // time then lags with its input, and waiting samples are not taken for silence.
            match queue.recv_timeout(self.next_tick.since(self.fabric.clock.now())) {
                Ok(Message::Batch { target, at, batch }) => {
                    self.advance(at);
                    self.batch(&target, at, batch);
                }
                Ok(Message::Input(at, input)) => {
                    self.advance(at);
                    self.input(at, input);
                }
                Err(RecvTimeoutError::Timeout) => self.advance(self.fabric.clock.now()),
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn advance(&mut self, now: Time) {
        if now < self.next_tick {
            return;
        }
        let tick = now.floor(TICK);
        self.next_tick = tick + TICK;
        self.stamp(tick, Input::Tick);
        self.fabric.counts.lock().ticked_at = Some(tick);
        let requests = std::mem::take(&mut *self.fabric.link_requests.lock());
        if !requests.is_empty() {
            let links: Arc<[_]> = self.engine.links().into();
            requests.into_iter().for_each(|reply| drop(reply.send(links.clone())));
        }
        if now >= self.next_upkeep {
            self.next_upkeep = tick + UPKEEP;
            self.upkeep(now);
        }
    }

    fn upkeep(&mut self, now: Time) {
        let targets = self.fabric.targets.lock();
        self.fabric.table.expire(now, |target| targets.get(target).map(|status| 3 * status.interval + GRACE));
        drop(targets);
        let open = self.engine.incidents().filter(|incident| incident.state == State::Open);
        let open: Vec<_> = open.map(|incident| Arc::new(Incident::clone(incident))).collect();
        if now >= self.next_reminder {
            self.next_reminder = now + REMINDER;
            self.fabric.outlets.iter().for_each(|outlet| outlet.standing(&open));
            self.settle_orphans(now, &open);
        }
        open.into_iter().for_each(|incident| self.fabric.publish(incident));
    }

    fn input(&mut self, at: Time, input: Input) {
        if let Input::Reach(reach) = &input
            && (reach.error.is_some() || reach.removed)
        {
            self.fabric.table.expire(at, |target| (*target != *reach.target).then_some(Duration::MAX / 2));
        }
        self.stamp(at, input);
    }

    fn batch(&mut self, target: &Name, at: Time, mut batch: Batch) {
        self.inlet.release(&batch);
        self.fabric.table.admit(target, at, &mut batch);
        self.fabric.counts.lock().samples += batch.samples.len() as u64;
        if batch.samples.len() <= RECORD_SAMPLES && batch.facts.len() <= RECORD_FACTS {
            return self.stamp(at, Input::Batch(batch));
        }
        let (facts, samples) = (std::mem::take(&mut batch.facts), std::mem::take(&mut batch.samples));
        for facts in facts.chunks(RECORD_FACTS) {
            self.stamp(at, Input::Batch(Batch { facts: facts.to_vec(), ..batch.clone() }));
        }
        for samples in samples.chunks(RECORD_SAMPLES) {
            self.stamp(at, Input::Batch(Batch { samples: samples.to_vec(), ..batch.clone() }));
        }
    }

    fn stamp(&mut self, at: Time, input: Input) {
        let record = Record { origin: self.origin.clone(), sequence: self.sequence, at, input };
        self.sequence += 1;
        for outlet in &self.fabric.outlets {
            outlet.between_records(&|| self.engine.save());
            outlet.record(&record);
        }
        self.engine.apply(&record).into_iter().for_each(|incident| self.announce(incident));
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol, Signal, Sink, Value};
    use parking_lot::Mutex;

    use super::*;
    use crate::{Outlet, OutletStatus};

    #[derive(Default)]
    struct Kept(Mutex<Vec<Record>>);

    impl Outlet for Kept {
        fn record(&self, record: &Record) {
            self.0.lock().push(record.clone());
        }

        fn status(&self) -> Vec<OutletStatus> {
            Vec::new()
        }
    }

    #[test]
    fn a_large_batch_becomes_numbered_records_and_stopping_loses_none() {
        let kept = Arc::new(Kept::default());
        let fabric = Arc::new(Fabric::new("default".into(), vec![kept.clone()]));
        let pipeline =
            Pipeline::start(fabric.clone(), "c1".into(), Memory::blank(fabric.name.clone())).unwrap();
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        for port in 0..10_000 {
            writer.sample(&format!("Ethernet{port}"), Signal::RxBytes, None, Value::counter(port));
        }
        assert!(pipeline.inlet().deliver(&"leaf01".into(), fabric.clock.now(), writer.take(None)));
        pipeline.stop(Instant::now());

        let records = kept.0.lock();
        assert!(records.iter().map(|record| record.sequence).eq(0..records.len() as u64));
        let sizes = records.iter().filter_map(|record| match &record.input {
            Input::Batch(batch) => Some(batch.samples.len()),
            _ => None,
        });
        assert_eq!(sizes.collect::<Vec<_>>(), [4096, 4096, 1808]);
    }
}
