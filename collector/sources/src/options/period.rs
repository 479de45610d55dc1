//! A length of time in a setting.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub(super) fn positive_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    match fabricscope_model::parse_duration(&String::deserialize(deserializer)?) {
        Ok(Duration::ZERO) => Err(serde::de::Error::custom("it must be above zero")),
        parsed => parsed.map(Some).map_err(serde::de::Error::custom),
    }
}
