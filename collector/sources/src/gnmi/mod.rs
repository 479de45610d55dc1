//! Switches over gNMI.
//!
//! A session dials ([`client`]), learns platform and host name ([`identify`]), agrees ([`agreement`]) a few
//! [`calls`] and runs them ([`session`]). Their messages update one [`device`], which a profile ([`dialect`])
//! explains.

mod agreement;
mod calls;
mod client;
mod device;
mod dialect;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod identify;
mod imported;
mod session;
#[cfg(test)]
mod tests;

use self::calls::Calls;
use self::client::Client;
pub(crate) use self::client::Way;
pub use self::dialect::Dialect;
use self::identify::FALLBACK;
pub(crate) use self::imported::GnmiNames;
use self::session::Ending;
pub use crate::options::gnmi::{Encoding, Options};
use crate::profile::Shelf;
use crate::{Failure, Feed};

/// Runs one session. Unless the feed wants a single reading, it ends only in failure.
pub(crate) async fn read(way: Way<'_>, feed: &Feed, shelf: &Shelf<Dialect>) -> Result<(), Failure> {
    let chosen = feed.target().profile.as_deref().map(|name| shelf.get(name)).transpose()?;
    let (mut client, offer) = Client::dial(way, feed.target()).await?;
    let mut profile = match chosen {
        Some(profile) => profile,
        None => identify::platform(&client, &offer, feed, shelf).await?,
    };
    if profile.dialect.connection_per_call {
        client.stop_sharing();
    }
    loop {
        feed.set_platform(&profile.name);
        let reported = match feed.target().name {
            Some(_) => None,
            None => identify::host_name(&client, &offer, feed, profile).await?,
        };
        let calls = Calls::new(&client, &offer, feed, profile, feed.name_device(reported.as_deref()));
        match session::run(&calls).await? {
            Ending::Read => return Ok(()),
            // A vendor's models may be listed by a build that serves only the standard ones.
            Ending::Refused(_) if chosen.is_none() && profile.name != FALLBACK => {
                profile = shelf.get(FALLBACK)?
            }
            Ending::Refused(failure) => return Err(failure),
        }
    }
}

/// Whether an interface is a physical port, as far as its name tells.
pub(crate) fn is_physical(shelf: &Shelf<Dialect>, interface: &str) -> bool {
    shelf.get(FALLBACK).is_ok_and(|profile| !profile.dialect.ports.skips(interface))
}
