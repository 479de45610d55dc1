//! Switches over SNMP.
//!
//! A `survey` finds the ports, neighbours, modules and the rows of the profile's tables. From it, `counters` and
//! `links` plan what to read at each interval, and `optics` what to read less often. `session` paces them.

mod agent;
mod client;
mod counters;
mod dialect;
mod entity;
mod facts;
mod imported;
mod links;
mod lldp;
mod optics;
mod outbox;
mod outputs;
mod ports;
mod readings;
mod sensors;
mod session;
mod survey;
mod system;
mod table;
#[cfg(test)]
mod tests;
mod traps;
mod walk;

use std::net::SocketAddr;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use self::client::{Client, Sockets};
pub use self::dialect::Dialect;
pub(crate) use self::imported::SnmpNames;
use self::outbox::Outbox;
use self::session::Session;
use self::system::{Identity, Uptime};
pub use self::traps::TrapOptions;
use self::traps::Traps;
pub use crate::options::snmp::{Authentication, Options, Privacy, Version};
use crate::profile::Shelf;
use crate::{Endpoint, Failure, FailureKind, Feed};

/// The socket that all SNMP targets share, and the trap receiver.
#[derive(Default)]
pub struct Shared {
    sockets: Sockets,
    traps: Traps,
    uptimes: Mutex<HashMap<SocketAddr, Arc<Mutex<Uptime>>>>,
}

impl Shared {
    /// Starts to receive traps and informs, for as long as this lives. Returns the address that it listens on.
    pub async fn receive_traps(&self, options: &TrapOptions) -> Result<SocketAddr, Failure> {
        self.traps.listen(options).await
    }
}

pub(crate) async fn read(
    endpoint: &Endpoint,
    feed: &Feed,
    shelf: &Shelf<Dialect>,
    shared: &Shared,
) -> Result<(), Failure> {
    let (peer, client, identity) = connect(endpoint, feed, &shared.sockets).await?;
    let profile = identity.profile(feed.target().profile.as_deref(), shelf)?;
    feed.set_platform(&profile.name);
    let outbox = Outbox::new(feed.name_device(identity.name.as_deref()), feed);
    let uptime = shared.uptimes.lock().entry(peer).or_default().clone();
    let session = Session { agent: &client, feed, profile, uptime: &uptime, outbox };
    session.run(shared.traps.subscribe(peer)).await
}

/// Tries the endpoint's addresses in turn. If all fail, the first reason other than a closed port is given.
async fn connect(
    endpoint: &Endpoint,
    feed: &Feed,
    sockets: &Sockets,
) -> Result<(SocketAddr, Client, Identity), Failure> {
    let mut failure = Failure::new(FailureKind::Refused, "it has no address");
    for peer in endpoint.resolve().await? {
        let attempt = async {
            let client = Client::new(peer, feed.target(), sockets).await?;
            let identity = Identity::new(&client.greet(Identity::OIDS).await?);
            Ok((peer, client, identity))
        };
        match attempt.await {
            Ok(connected) => return Ok(connected),
            Err(reason) if failure.kind == FailureKind::Refused => failure = reason,
            Err(_) => {}
        }
    }
    Err(failure)
}
