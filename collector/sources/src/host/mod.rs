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

use std::path::Path;
use std::sync::Arc;

use fabricscope_model::Sink;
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
use crate::profile::{Shelf, load};
use crate::redial::redial;
use crate::{Failure, FailureKind, Feed, FileError, Target};

/// The built-in NIC profiles, and over them those in the `nic` folder of `custom`.
pub fn profiles(custom: Option<&Path>) -> Result<Shelf<Dialect>, FileError> {
    custom.map(load::check_folder).transpose()?;
    load::shelf(custom)
}

/// Refuses settings with which no session could start.
pub fn check(options: &Options) -> Result<(), Failure> {
    Choice::new(&options.ports)?;
    kernel_of(options).map(drop)
}

/// Reads this host into `sink` until the future is dropped, for a program that has no other target.
pub async fn watch(target: Target, shelf: Arc<Shelf<Dialect>>, sink: Arc<dyn Sink>) {
    let feed = Feed::new(Arc::new(target), sink, false);
    redial(&feed, || read(&feed, &shelf)).await;
}

fn kernel_of(options: &Options) -> Result<Arc<dyn Kernel>, Failure> {
    Ok(match &options.sysfs {
        None => Arc::new(Running::default()),
        Some(root) => Arc::new(sysfs::Tree::open(root).map_err(|why| Failure::new(FailureKind::Setup, why))?),
    })
}

pub(crate) async fn read(feed: &Feed, shelf: &Shelf<Dialect>) -> Result<(), Failure> {
    let mut session = Session::new(feed, kernel_of(&feed.target().host)?, shelf)?;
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
