//! Switches over SNMP.
//!
//! A `survey` finds the ports, neighbours, modules and the rows of the profile's tables. From it, `counters` and
//! `links` plan what to read at each interval, and `optics` what to read less often. `session` paces them.

mod agent;
mod client;
mod counters;
mod dialect;
mod entity;
mod links;
mod lldp;
mod optics;
mod options;
mod outbox;
mod ports;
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

pub use dialect::Dialect;
pub use options::{Authentication, Options, Privacy, Version};
pub use traps::TrapOptions;

use crate::{Endpoint, Failure, FailureKind, Feed};
use client::{Client, Sockets};
use outbox::Outbox;
use session::Session;
use system::{Identity, Uptime};
use traps::Traps;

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

pub(crate) async fn read(endpoint: &Endpoint, feed: &Feed, shared: &crate::Shared) -> Result<(), Failure> {
    let (peer, client, identity) = connect(endpoint, feed, &shared.snmp.sockets).await?;
    let profile = identity.profile(feed.target().profile.as_deref(), &shared.profiles.snmp)?;
    feed.set_platform(&profile.name);
    let outbox = Outbox::new(feed.name_device(identity.name.as_deref()), feed);
    let uptime = shared.snmp.uptimes.lock().entry(peer).or_default().clone();
    let session = Session { agent: &client, feed, profile, uptime: &uptime, outbox };
    session.run(shared.snmp.traps.subscribe(peer)).await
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
