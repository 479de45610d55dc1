//! InfiniBand switches and adapters, read in-band with management datagrams. It only ever sends Get.
//!
//! `discovery` walks the fabric by directed route, `names` says what each node is called, and `sweep` reads the
//! counters. All of them ask through `bus`, which keeps many datagrams in flight on libibumad's port.

mod bus;
mod counters;
mod discovery;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod key;
mod mad;
mod names;
mod sweep;
#[cfg(test)]
mod tests;
mod umad;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use self::bus::{Bus, Wire};
use self::discovery::Discovery;
use self::names::Names;
use self::sweep::Sweeper;
use self::umad::Umad;
pub use crate::options::infiniband::Options;
use crate::{Failure, FailureKind, Feed};

/// Discovery keeps the switches' firmware busy, so it rests this many times as long as it ran.
const REST_FACTOR: u32 = 20;
/// The same, once a sweep has shown that the fabric changed.
const HURRIED_REST_FACTOR: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(300);

impl Options {
    /// Checks the key and the node-name map.
    pub fn check(&self) -> Result<(), Failure> {
        key::load(self.m_key_file.as_deref())?;
        Names::load(self.node_name_map.as_deref()).map(drop)
    }
}

/// libibumad blocks, so the session has a thread, which ends when this future is dropped.
pub(crate) async fn read(feed: &Feed) -> Result<(), Failure> {
    let ((_running, stop), (report, result)) = (mpsc::channel(), tokio::sync::oneshot::channel());
    let feed = feed.clone();
    let session = move || {
        let options = &feed.target().infiniband;
        let names = Names::load(options.node_name_map.as_deref())?;
        let m_key = key::load(options.m_key_file.as_deref())?;
        watch(Bus::new(Umad::open(options, feed.target().timeout)?, &feed).with_m_key(m_key), names, &stop)
    };
    std::thread::Builder::new()
        .name("infiniband".into())
        .spawn(move || report.send(session()))
        .map_err(|error| Failure::new(FailureKind::Setup, format!("cannot start a thread: {error}")))?;
    result.await.unwrap_or_else(|_| {
        Err(Failure::new(FailureKind::Protocol, "its reader panicked; this is a bug in fabricscope"))
    })
}

/// Sweeps at each interval, and discovers the fabric anew in the time between sweeps.
fn watch(mut bus: Bus<'_, impl Wire>, names: Names, stop: &mpsc::Receiver<()>) -> Result<(), Failure> {
    let (feed, mut sweeper) = (bus.feed, Sweeper::new(names, bus.feed));
    let (mut discovery, mut took, mut discovered_at) = (Some(Discovery::new()), Duration::ZERO, None);
    let (mut next_sweep, mut changed) = (Instant::now(), false);
    loop {
        while let Some(running) = &mut discovery {
            let started = Instant::now();
            let fabric = running.step(&mut bus)?;
            took += started.elapsed();
            if let Some(fabric) = fabric {
                sweeper.adopt(&fabric, &mut bus)?;
                (discovery, discovered_at) = (None, Some(Instant::now()));
            } else if discovered_at.is_some() && Instant::now() >= next_sweep {
                break;
            }
        }
        if stop.recv_timeout(next_sweep.saturating_duration_since(Instant::now()))
            != Err(RecvTimeoutError::Timeout)
        {
            return Ok(());
        }
        next_sweep = Instant::now() + feed.target().interval;
        changed |= sweeper.sweep(&mut bus)?;
        if feed.once() {
            return Ok(());
        }
        let rest = if changed { took * HURRIED_REST_FACTOR } else { (took * REST_FACTOR).max(SHORTEST_REST) };
        if discovery.is_none() && discovered_at.is_some_and(|at| at.elapsed() >= rest.min(LONGEST_REST)) {
            (discovery, took, changed) = (Some(Discovery::new()), Duration::ZERO, false);
        }
    }
}
