//! A target's gNMI settings.

use std::time::Duration;

use fabricscope_proto::gnmi;
use serde::Deserialize;

use super::period::positive_duration;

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

fabricscope_model::words! {
    /// How values are asked to be written. What arrives is read by its own type.
    pub enum Encoding as "encoding" {
        Proto = "proto", "Typed values, one a leaf.";
        JsonIetf = "json_ietf", "JSON as in RFC 7951.";
        Json = "json", "Plain JSON.";
    }
}

impl Encoding {
    pub(crate) fn number(self) -> i32 {
        match self {
            Self::Proto => gnmi::Encoding::Proto,
            Self::JsonIetf => gnmi::Encoding::JsonIetf,
            Self::Json => gnmi::Encoding::Json,
        }
        .into()
    }
}
