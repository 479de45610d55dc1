//! The flags that several commands share. Each wins over the configuration file.

use std::net::SocketAddr;
use std::path::PathBuf;

use fabricscope_settings::{Period, parse_listen};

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
    /// The console's address, for links in pages [default: from --listen].
    #[arg(long, value_name = "URL")]
    pub console_url: Option<String>,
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
    /// More targets: a CSV inventory, a Prometheus service discovery file or URL, or dns+ and a target.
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
    pub owner_port: OwnerPortFlags,
    #[command(flatten)]
    pub target: TargetFlags,
}

/// A port that leads to the owner, whichever correlator it is on.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct OwnerPortFlags {
    /// Also listen here, and pass each connection to the one of --correlators that owns the fabric.
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, requires = "correlators")]
    pub owner_listen: Option<SocketAddr>,
    /// Where all correlators listen, this one included, with commas between them. A name may stand for several.
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_peer, value_delimiter = ',', requires = "owner_listen")]
    pub correlators: Vec<String>,
}

impl OwnerPortFlags {
    /// A collector on loopback takes changes without a token, so no wider port may lead to it.
    pub(super) fn check(&self, listen: SocketAddr) -> anyhow::Result<()> {
        let is_wider =
            self.owner_listen.is_some_and(|own| listen.ip().is_loopback() && !own.ip().is_loopback());
        anyhow::ensure!(
            !is_wider,
            "--owner-listen must be on loopback, since this collector listens on {listen}"
        );
        Ok(())
    }
}

/// The name is not looked up, since it may not exist until its server has started.
fn parse_peer(text: &str) -> Result<String, String> {
    let parts = text
        .rsplit_once(':')
        .filter(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok());
    parts.map(|_| text.to_owned()).ok_or_else(|| "write a host and a port, such as mon1:9780".into())
}

impl From<TargetFlags> for RunFlags {
    fn from(target: TargetFlags) -> Self {
        Self { target, ..Self::default() }
    }
}
