//! Runs blocking reads so that one that hangs costs only itself.
//!
//! A call into a driver cannot be cancelled, and may wait seconds for the kernel's RTNL lock. So jobs run on plain
//! threads that nothing joins: one thread while they are quick, and more only when the queue stops moving.

use std::collections::VecDeque;
use std::sync::mpsc::{SendError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

/// How long queued jobs wait before the number of threads doubles.
const PATIENCE: Duration = Duration::from_millis(25);

/// A reader's state between rounds. It has at most one job under way, so a hung call holds at most one thread.
#[derive(Default)]
pub(super) struct Reader<S>(Arc<Mutex<S>>);

impl<S> Reader<S> {
    pub(super) fn new(state: S) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }
}

type Jobs = VecDeque<Box<dyn FnOnce() + Send>>;

/// One thread's part in a round. Dropping it tells the round that the thread has finished.
struct Shift {
    queue: Arc<Mutex<Jobs>>,
    _signs: [mpsc::Sender<()>; 2],
}

type Slot = Mutex<Option<Sender<Shift>>>;

/// Keeps the last thread that finished for the next round, since starting one costs more than reading a port.
/// The thread ends when another takes its place, or when the last clone of this is dropped.
#[derive(Clone, Default)]
pub(super) struct SpareThread(Arc<Slot>);

impl SpareThread {
    /// Gives `shift` to the spare thread, or else to a new one.
    fn start(&self, shift: Shift) {
        let spare = self.0.lock().take();
        let handed_over = match spare {
            Some(thread) => thread.send(shift),
            None => Err(SendError(shift)),
        };
        if let Err(SendError(shift)) = handed_over {
            let slot = Arc::downgrade(&self.0);
            let thread = std::thread::Builder::new().name("host".into());
            let _the_round_tries_again = thread.spawn(move || work(shift, &slot));
        }
    }
}

fn work(mut shift: Shift, slot: &Weak<Slot>) {
    loop {
        std::iter::from_fn(|| shift.queue.lock().pop_front()).for_each(|job| job());
        let Some(slot) = slot.upgrade() else { return };
        let (wake, woken) = channel();
        // Before the shift ends, since the next round may follow at once.
        *slot.lock() = Some(wake);
        drop((slot, shift));
        let Ok(next) = woken.recv() else { return };
        shift = next;
    }
}

/// Jobs to run together.
#[derive(Default)]
pub(super) struct Round(Jobs);

impl Round {
    /// Queues a job. If the reader's last one has not returned, the answer never comes.
    pub(super) fn add<S: Send + 'static, R: Send + 'static>(
        &mut self,
        reader: &Reader<S>,
        job: impl FnOnce(&mut S) -> R + Send + 'static,
    ) -> oneshot::Receiver<R> {
        let (answer, receiver) = oneshot::channel();
        if Arc::strong_count(&reader.0) == 1 {
            let state = reader.0.clone();
            self.0.push_back(Box::new(move || {
                let result = job(&mut state.lock());
                drop(state);
                let _too_late = answer.send(result);
            }));
        }
        receiver
    }

    /// Returns when every job has, or after `limit`.
    pub(super) async fn run(self, spare: SpareThread, limit: Duration) {
        let (deadline, queue) = (Instant::now() + limit, Arc::new(Mutex::new(self.0)));
        let (alive, mut ended) = mpsc::channel::<()>(1);
        let mut threads = 1;
        while let waiting @ 1.. = { queue.lock().len() } {
            let (done, mut drained) = mpsc::channel::<()>(1);
            for _ in 0..waiting.min(threads) {
                spare.start(Shift { queue: queue.clone(), _signs: [alive.clone(), done.clone()] });
            }
            drop(done);
            let _still_busy = timeout(PATIENCE, drained.recv()).await;
            if Instant::now() >= deadline {
                return;
            }
            threads = threads.saturating_mul(2);
        }
        drop(alive);
        let _hung = tokio::time::timeout_at(deadline, ended.recv()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_thread_that_has_finished_takes_the_next_shift_and_ends_with_its_keeper() {
        thread_local!(static UNTIL_EXIT: Mutex<Vec<mpsc::Sender<()>>> = const { Mutex::new(Vec::new()) });
        let (spare, (running, mut exited)) = (SpareThread::default(), mpsc::channel(1));
        let mut shifts_worked = Vec::new();
        for running in [running.clone(), running] {
            let (mut round, (sign, mut finished)) = (Round::default(), mpsc::channel(1));
            let count = round.add(&Reader::new(()), |()| {
                UNTIL_EXIT.with(|held| {
                    let mut held = held.lock();
                    held.push(running);
                    held.len()
                })
            });
            spare.start(Shift { queue: Arc::new(Mutex::new(round.0)), _signs: [sign.clone(), sign] });
            finished.recv().await;
            shifts_worked.push(count.await);
        }
        assert_eq!(shifts_worked, [Ok(1), Ok(2)]);
        drop(spare);
        assert_eq!(timeout(Duration::from_secs(180), exited.recv()).await, Ok(None));
    }

    #[tokio::test]
    async fn a_job_behind_a_hung_one_still_runs_and_the_hung_one_is_not_started_again() {
        let (release, hold) = std::sync::mpsc::channel::<()>();
        let (stuck, healthy, mut round) = (Reader::new(0), Reader::new(0), Round::default());
        let late = round.add(&stuck, move |_| hold.recv().is_ok());
        let prompt = round.add(&healthy, |_| "read");
        tokio::spawn(round.run(SpareThread::default(), Duration::from_secs(600)));
        assert_eq!(prompt.await, Ok("read"));

        assert!(Round::default().add(&stuck, |_| ()).await.is_err());
        release.send(()).unwrap();
        assert_eq!(late.await, Ok(true));
    }
}
