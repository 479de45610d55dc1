//! The records that were stamped while the engine was away. What memory has no room for is read from the recording.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};

use fabricscope_model::{Input, Record, Time};

use crate::memory::RecorderOutlet;
use crate::weight;

/// The most samples that wait in memory: 64 MB.
pub(super) const MOST_HELD: usize = 4_000_000;

enum Waiting {
    Held(Record),
    Recorded { epoch: Time, sequence: u64, samples: usize },
}

/// The end that the pipeline's thread fills.
pub(crate) struct Feed {
    queue: Sender<Waiting>,
    held: Arc<AtomicUsize>,
    most_held: usize,
}

impl Feed {
    /// Takes a record that the recorder has been given.
    pub(crate) fn push(&self, record: &Record) {
        let waiting = match &record.input {
            // Facts and settings are said only once, so they must not depend on the disk.
            Input::Batch(batch) if batch.facts.is_empty() && self.held.load(Relaxed) >= self.most_held => {
                let samples = batch.samples.len();
                Waiting::Recorded { epoch: record.origin.epoch, sequence: record.sequence, samples }
            }
            input => {
                self.held.fetch_add(weight(input), Relaxed);
                Waiting::Held(record.clone())
            }
        };
        let _catching_up_has_failed = self.queue.send(waiting);
    }
}

/// The end that the engine empties.
pub(super) struct Backlog {
    queue: Receiver<Waiting>,
    held: Arc<AtomicUsize>,
    recorder: Arc<RecorderOutlet>,
}

/// What one pass over the backlog came to, in samples.
#[derive(Default)]
pub(super) struct Round {
    pub(super) given: usize,
    /// Neither memory nor the recording had these.
    pub(super) lost: usize,
}

impl Backlog {
    pub(super) fn new(recorder: Arc<RecorderOutlet>, most_held: usize) -> (Self, Feed) {
        let ((sender, queue), held) = (channel(), Arc::<AtomicUsize>::default());
        (Self { queue, held: held.clone(), recorder }, Feed { queue: sender, held, most_held })
    }

    /// Gives `take` every record that waits now, in order.
    pub(super) fn work_off(&self, mut take: impl FnMut(&Record)) -> Round {
        let (mut round, mut disk) = (Round::default(), None);
        for waiting in self.queue.try_iter().collect::<Vec<_>>() {
            let record = match waiting {
                Waiting::Held(record) => {
                    self.held.fetch_sub(weight(&record.input), Relaxed);
                    record
                }
                Waiting::Recorded { epoch, sequence, samples } => {
                    let disk =
                        disk.get_or_insert_with(|| self.recorder.read_back(epoch, sequence).peekable());
                    while disk.next_if(|record| record.sequence < sequence).is_some() {}
                    let Some(record) = disk.next_if(|record| record.sequence == sequence) else {
                        round.lost += samples;
                        continue;
                    };
                    record
                }
            };
            round.given += weight(&record.input);
            take(&record);
        }
        round
    }
}
