//! What to read, and how.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use fabricscope_model::{Labels, Name, Protocol};
use url::Url;

use crate::options::listener::Listener;
use crate::options::{gnmi, host, import, infiniband, snmp};
use crate::{Failure, FailureKind, Secret, TlsOptions};

/// The port that IANA assigns to gNMI.
pub(crate) const GNMI_PORT: u16 = 9339;
const SNMP_PORT: u16 = 161;

/// A host name or IP address, and a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// Without the brackets of an IPv6 address.
    pub host: String,
    /// The TCP or UDP port.
    pub port: u16,
}

impl Endpoint {
    /// The endpoint's addresses; never none.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, Failure> {
        let unresolved =
            |why: String| Failure::new(FailureKind::Dns, format!("cannot resolve {}: {why}", self.host));
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await;
        let addresses: Vec<_> = found.map_err(|error| unresolved(error.to_string()))?.collect();
        if addresses.is_empty() { Err(unresolved("it has no address".into())) } else { Ok(addresses) }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Where a target is and which protocol reads it. It never holds a secret, so it is safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// `gnmi://host:port`, or `gnmi+plain://host:port` without TLS.
    Gnmi {
        /// The device.
        endpoint: Endpoint,
        /// Whether to use TLS.
        tls: bool,
    },
    /// `gnmi+tunnel://name`, or `gnmi+tunnel+plain://name` without TLS inside the tunnel.
    Tunnel {
        /// What the device registers as.
        name: String,
        /// Whether to use TLS.
        tls: bool,
    },
    /// `snmp://host:port`.
    Snmp(Endpoint),
    /// `host:`, this machine.
    Host,
    /// `http(s)://host:port/metrics`: the page of an agent or another collector, or a Prometheus server.
    Scrape(Url),
    /// `infiniband:`, the fabric behind this machine's adapter.
    Infiniband,
    /// `kafka://brokers/topic`, which gnmic or Telegraf writes.
    Topic {
        /// With commas between them; empty for the configured ones.
        brokers: String,
        /// Its name.
        topic: String,
    },
    /// The `[otlp]` table's receiver.
    Otlp(Box<Listener>),
}

impl Address {
    /// The protocol that reads it.
    pub fn protocol(&self) -> Protocol {
        match self {
            Self::Gnmi { .. } | Self::Tunnel { .. } => Protocol::Gnmi,
            Self::Topic { .. } | Self::Otlp(_) => Protocol::Stream,
            Self::Snmp(_) => Protocol::Snmp,
            Self::Host => Protocol::Host,
            Self::Scrape(_) => Protocol::Scrape,
            Self::Infiniband => Protocol::Infiniband,
        }
    }

    /// The machine that is dialled.
    pub(crate) fn host(&self) -> &str {
        match self {
            Self::Gnmi { endpoint, .. } | Self::Snmp(endpoint) => &endpoint.host,
            Self::Scrape(url) => url.host_str().unwrap_or_default().trim_matches(['[', ']']),
            Self::Tunnel { name, .. } => name,
            Self::Host | Self::Infiniband | Self::Topic { .. } | Self::Otlp(_) => "localhost",
        }
    }

    /// The name of last resort for the device. It has the port, since simulators and proxies share one host.
    pub fn device_name(&self) -> String {
        match self {
            Self::Gnmi { endpoint, .. } | Self::Snmp(endpoint) => endpoint.to_string(),
            Self::Scrape(url) => walked_device(url).unwrap_or_else(|| url.authority().to_owned()),
            Self::Tunnel { name, .. } | Self::Topic { topic: name, .. } => name.clone(),
            Self::Otlp(_) => "otlp".into(),
            Self::Host => "localhost".into(),
            Self::Infiniband => "infiniband".into(),
        }
    }
}

/// The device that an snmp_exporter is asked to walk.
fn walked_device(url: &Url) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == "target").map(|(_, device)| device.into_owned())
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "write gnmi://host:port, gnmi+plain://host:port, snmp://host:port, \
                             http(s)://host:port/metrics, kafka://brokers/topic, gnmi+tunnel://name, \
                             host: or infiniband:";
        let text = text.trim();
        // The text is not quoted here, because it holds a secret.
        if text.contains('@') {
            return Err(
                "an address cannot hold credentials; give them in a file or an environment variable".into()
            );
        }
        let shown = text.split('?').next().unwrap_or_default();
        let bad = |why: &str| format!("{shown:?} is not a target{why}; {FORMS}");
        // A list of brokers is no URL.
        if let Some(rest) = text.strip_prefix("kafka://") {
            let named = rest.split_once('/').filter(|(_, topic)| !topic.is_empty());
            let (brokers, topic) = named.ok_or_else(|| bad(" (it needs a topic)"))?;
            return Ok(Self::Topic { brokers: brokers.into(), topic: topic.into() });
        }
        let mut url = match text.to_ascii_lowercase().as_str() {
            "host:" | "host://" => return Ok(Self::Host),
            "infiniband:" | "infiniband://" => return Ok(Self::Infiniband),
            other if !other.contains("://") => return Err(bad("")),
            _ => Url::parse(text).map_err(|error| bad(&format!(" ({error})")))?,
        };
        let endpoint = |default_port| match url.host_str() {
            Some(host) if matches!(url.path(), "" | "/") && url.query().is_none() => Ok(Endpoint {
                host: host.trim_matches(['[', ']']).to_owned(),
                port: url.port().unwrap_or(default_port),
            }),
            _ => Err(bad(" (it needs a host, and nothing after the port)")),
        };
        match url.scheme() {
            "gnmi" => Ok(Self::Gnmi { endpoint: endpoint(GNMI_PORT)?, tls: true }),
            "gnmi+plain" => Ok(Self::Gnmi { endpoint: endpoint(GNMI_PORT)?, tls: false }),
            "gnmi+tunnel" => Ok(Self::Tunnel { name: endpoint(GNMI_PORT)?.host, tls: true }),
            "gnmi+tunnel+plain" => Ok(Self::Tunnel { name: endpoint(GNMI_PORT)?.host, tls: false }),
            "snmp" => Ok(Self::Snmp(endpoint(SNMP_PORT)?)),
            "http" | "https" => {
                if url.path() == "/" {
                    url.set_path("/metrics");
                }
                Ok(Self::Scrape(url))
            }
            _ => Err(bad("")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gnmi { endpoint, tls: true } => write!(f, "gnmi://{endpoint}"),
            Self::Gnmi { endpoint, tls: false } => write!(f, "gnmi+plain://{endpoint}"),
            Self::Snmp(endpoint) => write!(f, "snmp://{endpoint}"),
            Self::Host => f.write_str("host:"),
            // A query may carry a key.
            Self::Scrape(url) => {
                f.write_str(&url[..url::Position::AfterPath])?;
                walked_device(url).map_or(Ok(()), |device| write!(f, "?target={device}"))
            }
            Self::Tunnel { name, tls: true } => write!(f, "gnmi+tunnel://{name}"),
            Self::Tunnel { name, tls: false } => write!(f, "gnmi+tunnel+plain://{name}"),
            Self::Topic { brokers, topic } => write!(f, "kafka://{brokers}/{topic}"),
            Self::Otlp(listener) => write!(f, "otlp://{}", listener.listen),
            Self::Infiniband => f.write_str("infiniband:"),
        }
    }
}

/// What a target may ask for. Each protocol takes the parts that it has a use for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    /// The gNMI or SNMPv3 user.
    pub username: Option<String>,
    /// The gNMI password, or the SNMPv3 authentication password.
    pub password: Option<Secret>,
    /// The SNMPv3 privacy password, where it differs from `password`.
    pub privacy_password: Option<Secret>,
    /// The SNMPv2c community.
    pub community: Option<Secret>,
    /// The HTTP bearer token.
    pub token: Option<Secret>,
    /// In its place, for an address that turns out to be a Prometheus server.
    pub server_token: Option<Secret>,
}

/// One thing to read. A reload restarts a target only if it no longer compares equal.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    /// Where it is.
    pub address: Address,
    /// The device's name in the inventory, which wins over the one it reports.
    pub name: Option<Name>,
    /// The profile to use instead of the detected one.
    pub profile: Option<String>,
    /// How often to read counters.
    pub interval: Duration,
    /// How long to wait for a connection or one reply.
    pub timeout: Duration,
    /// Labels from the inventory.
    pub labels: Labels,
    /// User, passwords and token.
    pub credentials: Credentials,
    /// For `gnmi://` and `https://`.
    pub tls: TlsOptions,
    /// For gNMI targets.
    pub gnmi: gnmi::Options,
    /// For SNMP targets.
    pub snmp: snmp::Options,
    /// For `host:`, and the choice of ports from a node_exporter.
    pub host: host::Options,
    /// For `infiniband:`.
    pub infiniband: infiniband::Options,
    /// For other collectors' pages, servers and streams.
    pub import: import::Options,
}

impl Target {
    /// A target with every setting at its default.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            name: None,
            profile: None,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(5),
            labels: Labels::new(),
            credentials: Credentials::default(),
            tls: TlsOptions::default(),
            gnmi: gnmi::Options::default(),
            snmp: snmp::Options::default(),
            host: host::Options::default(),
            infiniband: infiniband::Options::default(),
            import: import::Options::default(),
        }
    }

    /// What stands for the `instance` label on a page that is read with no Prometheus between.
    pub(crate) fn instance(&self) -> String {
        self.address.device_name()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_gain_their_defaults() {
        for (text, full) in [
            ("gnmi://leaf01", "gnmi://leaf01:9339"),
            ("GNMI+plain://[::1]:6030/", "gnmi+plain://[::1]:6030"),
            (" snmp://127.0.0.1 ", "snmp://127.0.0.1:161"),
            ("http://gpu001:9100", "http://gpu001:9100/metrics"),
            (
                "http://exporter:9116/snmp?auth=secret&target=leaf01",
                "http://exporter:9116/snmp?target=leaf01",
            ),
            ("kafka://a:9092,b:9092/telemetry", "kafka://a:9092,b:9092/telemetry"),
            ("gnmi+tunnel://Leaf01", "gnmi+tunnel://Leaf01"),
            ("host:", "host:"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_secret_in_an_address_is_refused_and_not_repeated() {
        for text in ["gnmi://admin:hunter2@leaf01", "snmp://leaf01?community=hunter2"] {
            assert!(!text.parse::<Address>().unwrap_err().contains("hunter2"));
        }
    }
}
