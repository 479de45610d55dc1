//! A target's SNMP settings.

use std::num::NonZeroU16;
use std::time::Duration;

use fabricscope_model::{parse_duration, words};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

words! {
    /// The protocol's version.
    pub enum Version as "SNMP version" {
        V2c = "2c", "A community, in clear text.";
        V3 = "3", "A user, with authentication and privacy.";
    }
}

words! {
    /// How SNMPv3 messages are signed.
    pub enum Authentication as "authentication algorithm" {
        None = "none", "Not signed, and so not encrypted.";
        Md5 = "md5", "HMAC-MD5.";
        Sha1 = "sha1", "HMAC-SHA-1, which most switches call `sha`.";
        Sha224 = "sha224", "HMAC-SHA-224.";
        Sha256 = "sha256", "HMAC-SHA-256.";
        Sha384 = "sha384", "HMAC-SHA-384.";
        Sha512 = "sha512", "HMAC-SHA-512.";
    }
}

words! {
    /// How SNMPv3 messages are encrypted.
    pub enum Privacy as "privacy algorithm" {
        None = "none", "Not encrypted.";
        Aes128 = "aes128", "AES-128, which most switches call `aes`.";
        Aes192 = "aes192", "AES-192 with the Blumenthal key extension, as in Net-SNMP.";
        Aes256 = "aes256", "AES-256 with the Blumenthal key extension, as in Net-SNMP.";
        Aes192Cisco = "aes192-cisco", "AES-192 with the Reeder key extension.";
        Aes256Cisco = "aes256-cisco", "AES-256 with the Reeder key extension.";
    }
}

/// The `snmp` table of a target.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Without it, a target with a username and no community uses version 3.
    pub version: Option<Version>,
    /// For version 3.
    pub authentication: Authentication,
    /// For version 3.
    pub privacy: Privacy,
    /// The SNMPv3 context.
    pub context: String,
    /// The most values to ask for in one request.
    pub bulk_size: NonZeroU16,
    /// How often to read names, neighbours and modules, and to look for new rows.
    #[serde(deserialize_with = "duration")]
    pub slow_interval: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: None,
            authentication: Authentication::Sha256,
            privacy: Privacy::Aes128,
            context: String::new(),
            // About as many 64-bit counters as one Ethernet frame holds.
            bulk_size: const { NonZeroU16::new(50).expect("not zero") },
            slow_interval: Duration::from_secs(60),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}
