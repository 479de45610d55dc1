//! What an InfiniBand node is called, whether its description comes from the fabric, an exporter or a cabling file.

use std::fmt;

use crate::{Name, Role, short_host_name};

/// How the names of adapters begin, in lower case.
const ADAPTERS: [&str; 4] = ["mlx", "hca", "ib", "hfi"];

/// A node's device, and for an adapter its name on that device.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeName {
    /// The switch or the host.
    pub device: Name,
    adapter: Option<String>,
}

impl NodeName {
    /// The name in a node's description. `None` for a text that nobody chose.
    pub fn parse(text: &str, role: Option<Role>) -> Option<Self> {
        if text.is_empty() || text.contains("Mellanox Technologies") || text.starts_with("localhost") {
            return None;
        }
        // A managed switch says `MF0;leaf01:MQM9700/U1`, and each chip of a director `MF0;core:MCS8500/L01/U1`.
        if let Some((host, model)) = text.strip_prefix("MF0;").and_then(|rest| rest.split_once(':')) {
            let chip = model.find('/').map(|slash| &model[slash..]).filter(|&chip| chip != "/U1");
            return Some(Self {
                device: format!("{host}{}", chip.unwrap_or_default()).into(),
                adapter: None,
            });
        }
        let is_adapter = |word: &str| match role {
            Some(role) => role == Role::Host,
            None => ADAPTERS.iter().any(|start| word.to_lowercase().starts_with(start)),
        };
        Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
            [host, adapter] if is_adapter(adapter) => {
                Self { device: short_host_name(host).into(), adapter: Some(adapter.into()) }
            }
            _ => Self { device: text.into(), adapter: None },
        })
    }

    /// The name in the description if there is one, and else one made of the GUID.
    pub fn of(guid: u64, description: Option<&str>, role: Option<Role>) -> Self {
        description.and_then(|text| Self::parse(text, role)).unwrap_or_else(|| {
            let kind = match role {
                Some(Role::Switch) => "switch",
                Some(Role::Host) => "hca",
                None => "node",
            };
            Self { device: kind.into(), adapter: None }.with_guid(guid)
        })
    }

    /// The name for one of several nodes that share this one.
    pub fn with_guid(self, guid: u64) -> Self {
        Self { device: format!("{}-{guid:016x}", short_host_name(&self.device)).into(), ..self }
    }

    /// Whether it is a named adapter of a host.
    pub fn is_adapter(&self) -> bool {
        self.adapter.is_some()
    }

    /// `21` on a switch, `mlx5_0/1` on a host.
    pub fn port(&self, number: u8) -> Name {
        self.adapter
            .as_ref()
            .map_or_else(|| number.to_string(), |adapter| format!("{adapter}/{number}"))
            .into()
    }
}

/// A description that gives this name again.
impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.device)?;
        self.adapter.iter().try_for_each(|adapter| write!(f, " {adapter}"))
    }
}

/// Whether an adapter's description is that of an aggregation node, which lives inside a switch.
pub fn is_aggregation_node(description: &str) -> bool {
    description.contains("Aggregation Node")
}

/// A GUID in hexadecimal, with or without `0x` and its leading zeros.
pub fn parse_guid(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
}
