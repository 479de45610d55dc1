//! Where switches that dial out are received, and which of them.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use serde::Deserialize;

/// An address, or a network such as `10.0.0.0/24`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub(crate) IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not an address, nor a network such as 10.0.0.0/24"))
    }
}

/// The `[otlp]` table, and the `[tunnel]` table.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    /// The address and port to listen on.
    pub listen: SocketAddr,
    /// Our PEM certificate chain.
    pub cert_file: Option<PathBuf>,
    /// Its PEM private key.
    pub key_file: Option<PathBuf>,
    /// Admit only devices with a certificate from this authority.
    pub client_ca_file: Option<PathBuf>,
    /// Admit only devices at these addresses.
    #[serde(default)]
    pub allow: Vec<Network>,
    /// Do without TLS.
    #[serde(default)]
    pub plain: bool,
}
