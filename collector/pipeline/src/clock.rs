//! The collector's clock.

use std::time::{Instant, SystemTime};

use fabricscope_model::Time;

/// The wall clock at start, plus monotonic time since. A step of the system clock therefore bends no rate and
/// cannot send records backwards; the slow corrections of NTP still apply, since they steer both clocks.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    started_at: Time,
    started: Instant,
}

impl Clock {
    /// A clock that starts at the system's time.
    pub fn start() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started_at: Time::default() + since_1970, started: Instant::now() }
    }

    /// When the clock was started.
    pub fn started_at(&self) -> Time {
        self.started_at
    }

    /// The time.
    pub fn now(&self) -> Time {
        self.started_at + self.started.elapsed()
    }
}
