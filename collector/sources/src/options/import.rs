//! A target's settings for what other collectors have gathered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::period::positive_duration;

/// The `import` table of a target.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The label that tells devices apart, where it is none of the usual ones.
    pub device_label: Option<String>,
    /// The devices to take, as names in which `*` stands for any text. All if there are none.
    pub devices: Vec<String>,
    /// The names of devices that the source knows only by an address or a GUID.
    pub names: Arc<BTreeMap<String, String>>,
    /// The tenant to ask a Thanos or Mimir for.
    pub tenant: Option<String>,
    /// The user of a server with basic authentication. The token is then the password.
    pub user: Option<String>,
    /// How long a scrape may take to show in the server's answers.
    #[serde(deserialize_with = "positive_duration")]
    pub delay: Option<Duration>,
    /// The largest page, in MiB.
    pub page_mib: Option<u16>,
}

impl Options {
    pub(crate) fn wants(&self, device: &str) -> bool {
        fabricscope_model::matches_any_glob(&self.devices, device)
    }
}
