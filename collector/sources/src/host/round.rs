//! Runs blocking reads so that one that hangs costs only itself.
//!
//! A call into a driver cannot be cancelled, and may wait seconds for the kernel's RTNL lock. So jobs run on plain
//! threads that nothing joins: one thread while they are quick, and more only when the queue stops moving.

use std::collections::VecDeque;
use std::sync::Arc;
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

/// Jobs to run together.
#[derive(Default)]
pub(super) struct Round(VecDeque<Box<dyn FnOnce() + Send>>);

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
    pub(super) async fn run(self, limit: Duration) {
        let (deadline, queue) = (Instant::now() + limit, Arc::new(Mutex::new(self.0)));
        let (alive, mut ended) = mpsc::channel::<()>(1);
        let mut threads = 1;
        while let waiting @ 1.. = { queue.lock().len() } {
            let (done, mut drained) = mpsc::channel::<()>(1);
            for _ in 0..waiting.min(threads) {
                let (queue, signs) = (queue.clone(), (alive.clone(), done.clone()));
                let _retried_below = std::thread::Builder::new().name("host".into()).spawn(move || {
                    std::iter::from_fn(|| queue.lock().pop_front()).for_each(|job| job());
                    drop(signs);
                });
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
    async fn a_job_behind_a_hung_one_still_runs_and_the_hung_one_is_not_started_again() {
        let (release, hold) = std::sync::mpsc::channel::<()>();
        let (stuck, healthy, mut round) = (Reader::new(0), Reader::new(0), Round::default());
        let late = round.add(&stuck, move |_| hold.recv().is_ok());
        let prompt = round.add(&healthy, |_| "read");
        tokio::spawn(round.run(Duration::from_secs(600)));
        assert_eq!(prompt.await, Ok("read"));

        assert!(Round::default().add(&stuck, |_| ()).await.is_err());
        release.send(()).unwrap();
        assert_eq!(late.await, Ok(true));
    }
}
