//! The bounded queue between the sources and the pipeline's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use fabricscope_model::{Batch, Input, Name, Reach, Record, Sink, TargetStatus, Time};

use crate::restart::handover::{Handover, Targets};
use crate::weight::{LEAST_ROOM, batch_weight, room};
use crate::{Fabric, Term};

pub(crate) enum Message {
    Batch {
        target: Name,
        at: Time,
        batch: Batch,
    },
    Input(Time, Input),
    Relayed(Record),
    Term(Term),
    /// The last run's targets.
    Recalled(Targets),
    /// All of this run's targets have been started.
    InventoryComplete,
    Handover(Box<Handover>),
    Stop,
}

/// The way into the pipeline. It never blocks. Only batches can be dropped; the other inputs are few and vital.
pub struct Inlet {
    pub(crate) fabric: Arc<Fabric>,
    queue: Sender<Message>,
    queued: AtomicUsize,
}

impl Inlet {
    pub(crate) fn new(fabric: Arc<Fabric>) -> (Self, Receiver<Message>) {
        let (queue, receiver) = channel();
        (Self { fabric, queue, queued: AtomicUsize::new(0) }, receiver)
    }

    /// Puts in new cabling, rules or silences.
    pub fn input(&self, input: Input) {
        self.send(Message::Input(self.now(), input));
    }

    /// Puts in a record of another collector. Unlike the rest, this waits for room: Kafka holds what is behind.
    pub fn relay(&self, record: Record) {
        if let Input::Batch(batch) = &record.input {
            while self.queued.load(Ordering::Relaxed) > LEAST_ROOM / 4 {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            self.queued.fetch_add(batch_weight(batch), Ordering::Relaxed);
        }
        self.send(Message::Relayed(record));
    }

    /// Says that a correlator's time as the fabric's owner has reached a new stage.
    pub fn term(&self, term: Term) {
        self.send(Message::Term(term));
    }

    pub(crate) fn send(&self, message: Message) {
        let _pipeline_has_stopped = self.queue.send(message);
    }

    /// Frees the room that a batch took in the queue.
    pub(crate) fn release(&self, batch: &Batch) {
        self.queued.fetch_sub(batch_weight(batch), Ordering::Relaxed);
    }
}

/// `None` until the first attempt ends, since nothing is known either way before.
pub(crate) fn reach(status: &TargetStatus, removed: bool) -> Option<Input> {
    let TargetStatus { target, device, up, error, interval, labels, .. } = status.clone();
    (up || error.is_some() || removed).then_some(Input::Reach(Reach {
        target,
        device,
        error,
        removed,
        interval,
        labels,
    }))
}

impl Sink for Inlet {
    fn now(&self) -> Time {
        self.fabric.clock.now()
    }

    fn deliver(&self, target: &Name, at: Time, batch: Batch) -> bool {
        let queued = self.queued.fetch_add(batch_weight(&batch), Ordering::Relaxed);
        if queued > LEAST_ROOM && queued > room(self.fabric.targets.lock().len()) {
            self.release(&batch);
            self.fabric.counts.lock().dropped_samples += batch.samples.len() as u64;
            return false;
        }
        self.send(Message::Batch { target: target.clone(), at, batch });
        true
    }

    fn report(&self, status: &TargetStatus) {
        let before = self.fabric.targets.lock().insert(status.target.clone(), status.clone());
        let same = before.is_some_and(|old| {
            (old.up, &old.error, &old.device, old.interval)
                == (status.up, &status.error, &status.device, status.interval)
        });
        if !same {
            reach(status, false).into_iter().for_each(|input| self.input(input));
        }
    }

    fn forget(&self, target: &str) {
        let removed = self.fabric.targets.lock().remove(target);
        removed.and_then(|status| reach(&status, true)).into_iter().for_each(|input| self.input(input));
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol, Signal, Value};

    use super::*;

    #[test]
    fn a_full_queue_drops_and_counts_and_then_recovers() {
        let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
        let (inlet, _receiver) = Inlet::new(fabric.clone());
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(1));
        let small = writer.take(None);
        let large = Batch { samples: small.samples.repeat(LEAST_ROOM), ..small.clone() };
        let deliver = |batch: &Batch| inlet.deliver(&"leaf01".into(), Time::default(), batch.clone());

        assert!(deliver(&large));
        assert!(!deliver(&small));
        assert_eq!(fabric.counts().dropped_samples, 1);
        inlet.release(&large);
        assert!(deliver(&small));
    }
}
