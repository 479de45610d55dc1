//! The flags that several commands share. Each wins over the configuration file.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::period::Period;
use super::shard::Shard;

/// How targets are read.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct TargetFlags {
    /// The TOML configuration.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use this profile instead of detecting the platform.
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// A folder with your own profiles, in gnmi/, snmp/, nic/ and exporter/.
    #[arg(long, value_name = "DIR")]
    pub profiles: Option<PathBuf>,
    /// How long to wait for a connection or one reply [default: 5s].
    #[arg(long, value_name = "DURATION")]
    pub(super) timeout: Option<Period>,
    /// Trust these PEM certificates: an authority, or the device's own.
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Accept any certificate.
    #[arg(long)]
    pub tls_skip_verify: bool,
    /// The host's ports to watch, as names or globs with commas between them.
    #[arg(long, value_delimiter = ',')]
    pub ports: Vec<String>,
    /// Read this folder in place of /sys.
    #[arg(long, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
    /// The tenant to ask a Thanos or Mimir for.
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
}

/// How a collector runs.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct RunFlags {
    /// Where to serve HTTP [default: 127.0.0.1:9780].
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    pub listen: Option<SocketAddr>,
    /// Where to record [default: fabricscope-data].
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// How often to read counters [default: 1s].
    #[arg(long, value_name = "DURATION")]
    pub(super) interval: Option<Period>,
    /// The cabling plan: a file in any known format, or a NetBox's address.
    #[arg(long, value_name = "FILE|URL")]
    pub links: Option<PathBuf>,
    /// Detector settings over the defaults.
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    /// The fabric's name [default: default].
    #[arg(long, value_name = "NAME")]
    pub fabric: Option<String>,
    /// More targets: a CSV inventory, or a Prometheus service discovery file or URL.
    #[arg(long, value_name = "FILE|URL")]
    pub inventory: Vec<String>,
    /// Send samples and incidents to these Kafka brokers.
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "BROKERS")]
    pub kafka: Option<String>,
    /// Read only this share of the targets. With --kafka, publish it and leave diagnosis to a correlator.
    #[arg(long, value_name = "N/COUNT")]
    pub shard: Option<Shard>,
    /// Read no targets; diagnose and page from what collectors publish to Kafka.
    #[arg(long, conflicts_with = "shard")]
    pub correlate: bool,
    /// This process's id in its records [default: the host's name].
    #[arg(long, value_name = "ID")]
    pub collector: Option<String>,
    /// Page through these Alertmanager cluster members, with commas between them.
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub alertmanager: Vec<String>,
    #[command(flatten)]
    pub target: TargetFlags,
}

impl From<TargetFlags> for RunFlags {
    fn from(target: TargetFlags) -> Self {
        Self { target, ..Self::default() }
    }
}

/// Reads `host:port`; `:port` alone means every IPv4 address, as it does for Prometheus's own programs.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    let address = full.to_socket_addrs().ok().and_then(|mut found| found.next());
    address.ok_or_else(|| format!("{text:?} is not an address and port, such as 127.0.0.1:9780"))
}
