//! A device whose values come through another collector, one leaf at a time and with no calls to pace them.

use std::time::Duration;

use fabricscope_model::{Name, Time};
use fabricscope_proto::gnmi::lean::Value as Wire;

use super::places::Place;
use super::state::Device;
use crate::gnmi::dialect::{Dialect, NodeId, Pace};
use crate::profile::Profile;
use crate::{Failure, Feed};

/// The slowest that a reading is taken to be sampled. It is gone after several of these.
const SLOWEST_SAMPLING: Duration = Duration::from_secs(120);
/// Ageing reads the whole store, so it is done no more often than this.
const AGE_EVERY: Duration = Duration::from_secs(10);

/// A node of the profile's tree, with the texts for the placeholders above it.
pub(in crate::gnmi) struct Spot {
    pub(in crate::gnmi) node: NodeId,
    pub(in crate::gnmi) owner: String,
    pub(in crate::gnmi) index: String,
    pub(in crate::gnmi) entry: String,
}

impl<'a> Device<'a> {
    pub(in crate::gnmi) fn imported(profile: &'a Profile<Dialect>, name: Name, feed: &'a Feed) -> Self {
        let mut device = Self::new(profile, name, feed);
        device.expect(Pace::Slow, SLOWEST_SAMPLING);
        device.settled = true;
        device
    }

    /// Ends every series. Another profile may read one from a path whose count has another base.
    pub(in crate::gnmi) fn retire(mut self) -> Result<(), Failure> {
        self.writer.layout().ids().for_each(|series| self.writer.retire(series));
        self.feed.deliver(&mut self.writer, self.feed.now(), None)
    }

    pub(in crate::gnmi) fn place_of(&mut self, spot: &Spot) -> Place {
        let [owner, index, entry] =
            [&spot.owner, &spot.index, &spot.entry].map(|text| self.places.texts.intern(text));
        Place { node: spot.node, owner, index, entry }
    }

    /// Stores the values, and sends them. An empty one is unknown.
    pub(in crate::gnmi) fn import<'v>(
        &mut self,
        values: impl Iterator<Item = (Place, &'v str)>,
        stamp: Option<Time>,
    ) -> Result<(), Failure> {
        let now = self.feed.now().since(Time::default());
        let is_due = now >= self.clock + AGE_EVERY;
        self.clock = if is_due { now } else { self.clock };
        for (place, value) in values {
            let is_lasting =
                self.dialect.tree[place.node].rule.as_ref().is_some_and(|rule| rule.is_lasting());
            self.pace = if is_lasting { Pace::Change } else { Pace::Slow };
            self.leaf(place, Wire::Text(value.as_bytes()));
        }
        self.end_update()?;
        if is_due {
            self.expire();
        }
        self.device_time = stamp.map_or(0, Time::nanos);
        self.send()
    }
}
