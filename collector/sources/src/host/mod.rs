//! This host's NICs.
//!
//! A survey lists the network devices and RDMA ports, joins them into ports and chooses among those. Readers then
//! fill a [`Reading`] for each port, on threads that may hang, and the [`Ledger`] turns readings into series. The
//! scrape source takes a node_exporter's page through the same join, profiles and ledger.

mod choice;
mod dialect;
mod functions;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod imported;
mod kernel;
mod ledger;
mod optic;
pub(crate) mod pcie;
mod port;
mod rdma;
mod readers;
mod reading;
mod roll;
mod round;
mod session;
mod survey;
mod sysfs;
#[cfg(test)]
pub(crate) mod tests;
mod watched;

use std::sync::Arc;

use tokio::time::MissedTickBehavior;

pub(crate) use self::choice::Choice;
pub use self::dialect::Dialect;
pub(crate) use self::dialect::Source;
pub(crate) use self::imported::NicNames;
use self::kernel::{Kernel, Running};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::port::{Driver, Kind, Link, LinkState, Port, RdmaPort, RdmaState, join};
pub(crate) use self::reading::Reading;
pub(crate) use self::roll::{Lost, Roll};
use self::session::Session;
pub(crate) use self::watched::{Catalog, Watched};
pub use crate::options::host::Options;
use crate::profile::Shelf;
use crate::{Failure, FailureKind, Feed};

pub(crate) async fn read(feed: &Feed, shelf: &Shelf<Dialect>) -> Result<(), Failure> {
    let kernel: Arc<dyn Kernel> = match &feed.target().host.sysfs {
        None => Arc::new(Running::default()),
        Some(root) => Arc::new(sysfs::Tree::open(root).map_err(|why| Failure::new(FailureKind::Setup, why))?),
    };
    let mut session = Session::new(feed, kernel, shelf)?;
    let mut ticks = tokio::time::interval(feed.target().interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        session.read().await?;
        if feed.once() {
            return Ok(());
        }
    }
}
