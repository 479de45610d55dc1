//! Which platform a device is, and what it is called.

use std::sync::Arc;

use fabricscope_proto::gnmi::CapabilityResponse;

use super::calls::Calls;
use super::client::Client;
use super::dialect::{Dialect, Pace};
use crate::profile::{Profile, Shelf};
use crate::{Failure, Feed};

/// The profile for a device that no other claims.
pub(super) const FALLBACK: &str = "openconfig";

/// The profile that claims one of the device's models, else one whose telltale path has data, else OpenConfig.
pub(super) async fn platform<'a>(
    client: &Client<'_>,
    offer: &CapabilityResponse,
    feed: &Feed,
    shelf: &'a Shelf<Dialect>,
) -> Result<&'a Arc<Profile<Dialect>>, Failure> {
    let mut profiles: Vec<_> = shelf.iter().collect();
    profiles.sort_by_key(|profile| !profile.custom);
    let words = || offer.supported_models.iter().flat_map(|model| [&model.name, &model.organization]);
    if let Some(profile) = profiles.iter().find(|p| words().any(|word| p.dialect.detect.models.matches(word)))
    {
        return Ok(profile);
    }
    for profile in profiles {
        let dialect = &profile.dialect;
        for line in dialect.lines.iter().filter(|line| dialect.detect.paths.contains(&line.text)) {
            let calls = Calls::new(client, offer, feed, profile, "".into());
            if calls.glance(line, |device| device.has_value_under(&line.path).then_some(())).await?.is_some()
            {
                return Ok(profile);
            }
        }
    }
    shelf.get(FALLBACK)
}

/// The host name that the device reports, if it has one to give.
pub(super) async fn host_name(
    client: &Client<'_>,
    offer: &CapabilityResponse,
    feed: &Feed,
    profile: &Profile<Dialect>,
) -> Result<Option<String>, Failure> {
    let calls = Calls::new(client, offer, feed, profile, "".into());
    for line in profile.dialect.lines.iter().filter(|line| line.every == Pace::Start) {
        if let Some(name) = calls.glance(line, |device| device.host_name()).await? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
