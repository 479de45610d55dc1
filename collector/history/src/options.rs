//! The `[history]` table of the configuration.

use std::time::Duration;

use fabricscope_model::parse_duration;
use serde::{Deserialize, Deserializer};

use crate::tuning::{BEAT, DAY};

/// How long history is kept, and how long a repair takes to prove itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Older rollups are removed.
    #[serde(deserialize_with = "duration")]
    pub max_age: Duration,
    /// The least time for which a repaired link must carry traffic and stay clean.
    #[serde(deserialize_with = "duration")]
    pub probation: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_age: 400 * DAY, probation: DAY }
    }
}

impl Options {
    /// How often each port's readings are added up. A short probation needs a few of these.
    pub fn beat(&self) -> Duration {
        BEAT.min(self.probation / 4)
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    Some(duration)
        .filter(|duration| duration.as_secs() > 0)
        .ok_or(serde::de::Error::custom("it must be at least 1s"))
}
