//! A target's settings for this host's NICs.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The `host` table of a target.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// A folder to read in place of `/sys`. The running kernel is then not asked about any NIC.
    pub sysfs: Option<PathBuf>,
    /// The ports to watch, as names or globs; one that starts with `!` excludes. With none: the physical NICs,
    /// or the virtual ones if there are none.
    pub ports: Vec<String>,
    /// The network device of each RoCE port, as `"mlx5_0/1" = "eth2"`. A node_exporter's page does not say.
    pub rdma_netdevs: BTreeMap<String, String>,
}
