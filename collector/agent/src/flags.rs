//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use fabricscope_settings::{MeshOptions, Period, parse_listen};

/// Follows the refusal of a flag or a key, which may well be one of `fabricscope run`.
pub const SCOPE: &str = "fabricscope-agent only reads this host and serves /metrics; \
    to record, diagnose, page, publish or read other targets, use `fabricscope run`";

/// Serves the counters of this host's NICs at /metrics, for a fabricscope collector to read.
///
/// Each flag wins over the configuration file. Set FABRICSCOPE_TOKEN to require a token.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 110)]
pub struct Flags {
    /// The TOML configuration.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to serve HTTP [default: 127.0.0.1:9780].
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    pub listen: Option<SocketAddr>,
    /// How often to read counters [default: 1s].
    #[arg(long, value_name = "DURATION")]
    pub interval: Option<Period>,
    /// How long to wait for the kernel or a driver [default: 5s].
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Period>,
    /// The fabric's name [default: default].
    #[arg(long, value_name = "NAME")]
    pub fabric: Option<String>,
    /// The ports to watch, as names or globs with commas between them.
    #[arg(long, value_delimiter = ',')]
    pub ports: Vec<String>,
    /// Read this folder in place of /sys.
    #[arg(long, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
    /// Use this NIC profile instead of detecting the driver.
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// A folder with your own profiles, in nic/.
    #[arg(long, value_name = "DIR")]
    pub profiles: Option<PathBuf>,
    #[command(flatten)]
    pub mesh: MeshOptions,
    /// Validate the settings, and exit.
    #[arg(long)]
    pub check: bool,
}

impl Flags {
    /// Reads the command line, or says what is wrong with it and exits.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            if error.kind() == ErrorKind::UnknownArgument {
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![SCOPE.into()]));
            }
            error.exit()
        })
    }
}
