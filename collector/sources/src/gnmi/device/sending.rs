//! When a device's batches leave.

use std::time::Duration;

use fabricscope_model::Time;

use super::state::Device;
use crate::Failure;

/// Routes are worked out again no more often than this, since that reads the whole store.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);

impl Device<'_> {
    /// Sends the first full reading, with the values whose joins never came.
    pub(in crate::gnmi) fn settle(&mut self) -> Result<(), Failure> {
        self.settled = true;
        self.publish();
        self.store.slots.shrink_to_fit();
        self.send()
    }

    /// Sends the batch in hand, even if it is only a sign of life.
    pub(in crate::gnmi) fn send(&mut self) -> Result<(), Failure> {
        let now = self.feed.now();
        if self.reshaped && self.published_at.is_none_or(|at| now.since(at) >= PUBLISH_EVERY || now < at) {
            self.publish();
        } else if self.derived_fresh {
            self.send_derived();
        }
        self.feed.count_bad(std::mem::take(&mut self.bad));
        self.feed.count_unmapped(std::mem::take(&mut self.unmapped));
        let device_time =
            Some(std::mem::take(&mut self.device_time)).filter(|&nanos| nanos > 0).map(Time::from_nanos);
        self.feed.deliver(&mut self.writer, self.batch_at.take().unwrap_or(now), device_time)
    }

    /// Lets `period` pass: ages sampled values out and sends what is owed. Gives how long the device has been silent.
    pub(in crate::gnmi) fn sweep(&mut self, period: Duration) -> Result<Duration, Failure> {
        self.clock += period;
        self.expire();
        let silence = self.clock - self.heard_at;
        // Between the rounds of a slow device its series must not go stale, but a stall must not be papered over.
        let between_rounds = self.slowed().is_some_and(|interval| silence <= interval + period);
        if self.reshaped || between_rounds {
            self.send()?;
        }
        Ok(silence)
    }
}
