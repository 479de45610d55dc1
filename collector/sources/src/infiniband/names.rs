//! What each node is called: by the node-name map, else by its description, and by its GUID where that repeats.

use std::path::Path;

use fabricscope_model::{Name, short_host_name};
use hashbrown::{HashMap, HashSet};

use super::discovery::Fabric;
use crate::{Failure, FailureKind};

/// A node's device, and for an adapter its name on that device.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct NodeName {
    pub(super) device: Name,
    adapter: Option<String>,
}

impl NodeName {
    /// `21` on a switch, `mlx5_0/1` on a host.
    pub(super) fn port(&self, number: u8) -> Name {
        self.adapter
            .as_ref()
            .map_or_else(|| number.to_string(), |adapter| format!("{adapter}/{number}"))
            .into()
    }

    /// `None` for a text that nobody chose.
    fn parse(text: &str, is_switch: bool) -> Option<Self> {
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
        Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
            [host, adapter] if !is_switch => {
                Self { device: short_host_name(host).into(), adapter: Some(adapter.into()) }
            }
            _ => Self { device: text.into(), adapter: None },
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Names {
    map: HashMap<u64, String>,
    /// Each node's last description, so that one lost reply renames nothing.
    descriptions: HashMap<u64, String>,
    /// Names that several nodes have had at once. They stay ambiguous when all but one of those are switched off.
    repeated: HashSet<NodeName>,
}

impl Names {
    pub(super) fn load(map: Option<&Path>) -> Result<Self, Failure> {
        let Some(path) = map else { return Ok(Self::default()) };
        let text = std::fs::File::open(path)
            .and_then(fabricscope_model::read_text)
            .map_err(|error| format!(" {error}"));
        text.and_then(|text| Self::parse(&text))
            .map_err(|why| Failure::new(FailureKind::Setup, format!("{}:{why}", path.display())))
    }

    /// Each line is a GUID and a name, which may be quoted. `#` starts a comment.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut map = HashMap::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (guid, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let name = match rest.trim_start().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => rest.split('#').next(),
            };
            let guid =
                guid.to_lowercase().strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
            let (Some(guid), Some(name)) = (guid, name.map(str::trim).filter(|name| !name.is_empty())) else {
                return Err(format!(
                    "{number}: write a node GUID and a name, as in 0x0002c90300020010 \"leaf01\""
                ));
            };
            if map.insert(guid, name.to_owned()).is_some_and(|earlier| earlier != name) {
                return Err(format!("{number}: {guid:#018x} has another name on an earlier line"));
            }
        }
        Ok(Self { map, ..Self::default() })
    }

    /// A distinct name for each node, by GUID. Aggregation nodes, which live inside switches, get none.
    pub(super) fn assign(&mut self, fabric: &Fabric) -> HashMap<u64, NodeName> {
        let (mut wanted, mut seen) = (Vec::new(), HashSet::new());
        for (&guid, node) in &fabric.nodes {
            let description = self.descriptions.entry(guid).or_default();
            if let Some(new) = &node.description {
                description.clone_from(new);
            }
            if description.contains("Aggregation Node") && !node.info.is_switch {
                continue;
            }
            let name = NodeName::parse(self.map.get(&guid).unwrap_or(description), node.info.is_switch);
            self.repeated.extend(name.clone().filter(|name| !seen.insert(name.clone())));
            wanted.push((guid, name, node.info.is_switch));
        }
        let distinct = |(guid, name, is_switch): (u64, Option<NodeName>, bool)| {
            let NodeName { device, adapter } = match name {
                Some(name) if !self.repeated.contains(&name) => return (guid, name),
                Some(name) => name,
                None => NodeName { device: if is_switch { "switch" } else { "hca" }.into(), adapter: None },
            };
            (guid, NodeName { device: format!("{}-{guid:016x}", short_host_name(&device)).into(), adapter })
        };
        wanted.into_iter().map(distinct).collect()
    }
}
