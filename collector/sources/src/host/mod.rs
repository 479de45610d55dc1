//! This host's NICs.
//!
//! A survey lists the network devices and RDMA ports, joins them into ports and chooses among those. Readers then
//! fill a [`Reading`] for each port, on threads that may hang, and the [`Ledger`] turns readings into series. The
//! scrape source takes a node_exporter's page through the same join, profiles and ledger.

mod choice;
mod dialect;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod kernel;
mod ledger;
mod optic;
pub(crate) mod pcie;
mod port;
mod rdma;
mod readers;
mod reading;
mod round;
mod session;
mod survey;
mod sysfs;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::MissedTickBehavior;

pub(crate) use self::choice::Choice;
pub use self::dialect::Dialect;
pub(crate) use self::dialect::{Catalog, Source};
use self::kernel::{Kernel, Running};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::port::{Driver, Kind, Link, LinkState, Port, RdmaPort, RdmaState, Watched, join};
pub(crate) use self::reading::Reading;
use self::session::Session;
use crate::{Failure, FailureKind, Feed, Shared};

/// The `host` table of a target.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// A folder to read in place of `/sys`. The running kernel is then not asked about any NIC.
    pub sysfs: Option<PathBuf>,
    /// The ports to watch, as names or globs; one that starts with `!` excludes. With none: the physical NICs,
    /// or the virtual ones if there are none.
    pub ports: Vec<String>,
    /// The network device of each RoCE port, as `"mlx5_0/1" = "eth2"`. A node_exporter's page does not say.
    pub rdma_netdevs: BTreeMap<String, String>,
}

pub(crate) async fn read(feed: &Feed, shared: &Shared) -> Result<(), Failure> {
    let kernel: Arc<dyn Kernel> = match &feed.target().host.sysfs {
        None => Arc::new(Running::default()),
        Some(root) => Arc::new(sysfs::Tree::open(root).map_err(|why| Failure::new(FailureKind::Setup, why))?),
    };
    let mut session = Session::new(feed, kernel, &shared.profiles.nic)?;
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
