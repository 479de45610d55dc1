//! Starts a target's session again whenever it ends.

use std::hash::BuildHasher;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use crate::{Failure, FailureKind, Feed};

const FIRST_REDIAL: Duration = Duration::from_millis(500);
/// Also how long a session must last for its failure to count as a first one.
const SLOWEST_REDIAL: Duration = Duration::from_secs(30);

/// Never returns. Each failure is reported on `feed`.
pub(crate) async fn redial<S: Future<Output = Result<(), Failure>>>(feed: &Feed, session: impl Fn() -> S) {
    let mut wait = FIRST_REDIAL;
    loop {
        let started = Instant::now();
        let failure = match AssertUnwindSafe(session()).catch_unwind().await {
            Ok(Err(failure)) => failure,
            Ok(Ok(())) => Failure::new(FailureKind::Protocol, "the device ended the session"),
            Err(_) => {
                Failure::new(FailureKind::Protocol, "its reader panicked; this is a bug in fabricscope")
            }
        };
        if failure.kind != FailureKind::Renamed {
            feed.fail(&failure);
        }
        if started.elapsed() > SLOWEST_REDIAL {
            wait = FIRST_REDIAL;
        }
        // The jitter keeps a thousand switches that failed together from being dialled together.
        let jitter = std::hash::RandomState::new().hash_one(()) % 500;
        tokio::time::sleep(wait.mul_f64(0.5 + jitter as f64 / 1000.0)).await;
        wait = (wait * 2).min(SLOWEST_REDIAL);
    }
}
