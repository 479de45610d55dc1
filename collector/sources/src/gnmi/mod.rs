//! Switches over gNMI.
//!
//! A session dials ([`client`]), learns platform and host name ([`identify`]), agrees a few streaming calls
//! ([`calls`]) and runs them ([`session`]). Their messages update one [`device`], which a profile ([`dialect`])
//! explains.

mod calls;
mod client;
mod device;
mod dialect;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod identify;
mod session;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub use dialect::{Dialect, Encoding};

use self::calls::Calls;
use self::client::Client;
use self::session::Ending;
use crate::{Endpoint, Failure, Feed, Shared};

/// The profile for a device that no other claims.
const FALLBACK: &str = "openconfig";

/// The `gnmi` table of a target.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// How often to read optics, neighbours and settings. Ten intervals unless set, from 10 s to a minute.
    #[serde(deserialize_with = "positive_duration")]
    pub slow_interval: Option<Duration>,
    /// The only encoding to ask for.
    pub encoding: Option<Encoding>,
    /// The gNMI target name, for a gateway that serves several devices.
    pub target: Option<String>,
}

fn positive_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match fabricscope_model::parse_duration(&String::deserialize(deserializer)?) {
        Ok(Duration::ZERO) => Err(serde::de::Error::custom("it must be above zero")),
        parsed => parsed.map(Some).map_err(serde::de::Error::custom),
    }
}

/// Runs one session. Unless the feed wants a single reading, it ends only in failure.
pub(crate) async fn read(
    endpoint: &Endpoint,
    tls: bool,
    feed: &Feed,
    shared: &Shared,
) -> Result<(), Failure> {
    let shelf = &shared.profiles.gnmi;
    let chosen = feed.target().profile.as_deref().map(|name| shelf.get(name)).transpose()?;
    let (mut client, offer) = Client::dial(endpoint, tls, feed.target()).await?;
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
