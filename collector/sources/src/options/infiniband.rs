//! A target's InfiniBand settings.

use std::num::{NonZeroU8, NonZeroU16};
use std::path::PathBuf;

/// The `infiniband` table of a target.
#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The local adapter, such as `mlx5_0`. Without it, the first with an active InfiniBand port.
    pub adapter: Option<String>,
    /// The adapter's port. Without it, the first that is active.
    pub port: Option<NonZeroU8>,
    /// The device that carries subnet management, where that is not `adapter`: a multi-plane adapter's SMI device.
    pub smi_adapter: Option<String>,
    /// A file that holds the subnet's M_Key.
    pub m_key_file: Option<PathBuf>,
    /// A file of node GUIDs and names, as the InfiniBand tools read it.
    pub node_name_map: Option<PathBuf>,
    /// The most counter queries in flight.
    pub in_flight: NonZeroU16,
}

impl Default for Options {
    fn default() -> Self {
        let in_flight = const { NonZeroU16::new(32).expect("not zero") };
        Self {
            adapter: None,
            port: None,
            smi_adapter: None,
            m_key_file: None,
            node_name_map: None,
            in_flight,
        }
    }
}
