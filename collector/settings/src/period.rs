//! Durations in flags and files.

use std::time::Duration;

use serde::Deserialize;
use toml::Value;

/// A duration from 100 ms to a day.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Period(pub Duration);

impl std::str::FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = fabricscope_model::parse_duration(text)?;
        let sensible = (Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&duration);
        sensible.then_some(Self(duration)).ok_or_else(|| format!("{text} is not between 100ms and 24h"))
    }
}

impl TryFrom<Value> for Period {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.as_str().ok_or("write a duration in quotes and with a unit, such as \"10s\"")?.parse()
    }
}
