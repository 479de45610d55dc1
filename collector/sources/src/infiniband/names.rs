//! What each node is called: by the node-name map, else by its description, and by its GUID where that repeats.

use std::path::Path;

use fabricscope_model::{NodeName, Role, is_aggregation_node};
use hashbrown::{HashMap, HashSet};

use super::discovery::Fabric;
use crate::{Failure, FailureKind};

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
            if is_aggregation_node(description) && !node.info.is_switch {
                continue;
            }
            let role = if node.info.is_switch { Role::Switch } else { Role::Host };
            let name = NodeName::parse(self.map.get(&guid).unwrap_or(description), Some(role));
            self.repeated.extend(name.clone().filter(|name| !seen.insert(name.clone())));
            wanted.push((guid, name, role));
        }
        let distinct = |(guid, name, role): (u64, Option<NodeName>, Role)| match name {
            Some(name) if self.repeated.contains(&name) => (guid, name.with_guid(guid)),
            Some(name) => (guid, name),
            None => (guid, NodeName::of(guid, None, Some(role))),
        };
        wanted.into_iter().map(distinct).collect()
    }
}
