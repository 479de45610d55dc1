//! The gNMI part of a profile. `docs/gnmi.md` describes the format.

mod action;
mod template;
mod tree;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fabricscope_model::FactKey;
use fabricscope_proto::gnmi::Path;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub(super) use self::action::{Action, Extras, Join};
use self::template::Templates;
pub(super) use self::template::{Captures, Hole, Template, unqualified};
pub(super) use self::tree::{Element, NodeId, ROOT, Rule, Tree};
use crate::options::gnmi::Encoding;
use crate::profile::{Mapping, Output};

/// In a subscribed path, this stands for every id that an `object` join has brought.
pub(super) const OBJECT: &str = "{object}";

fabricscope_model::words! {
    /// When a path is read. Calls are opened in this order, in case the device has room for only a few.
    pub(super) enum Pace as "pace" {
        Fast = "fast", "Every interval.";
        Change = "change", "When it changes.";
        Slow = "slow", "Every slow interval.";
        Start = "start", "Once, before the rest, for the host name.";
    }
}

/// One line of `[subscribe]`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    pub(super) every: Pace,
    #[serde(default)]
    origin: String,
    pub(super) target: Option<String>,
    /// Many releases lack it, so a refusal is not worth a note.
    #[serde(default)]
    pub(super) optional: bool,
    #[serde(skip)]
    pub(super) text: String,
    #[serde(skip)]
    pub(super) path: Path,
}

impl Line {
    pub(super) fn by_object(&self) -> bool {
        self.text.contains(OBJECT)
    }
}

/// A line, or only its pace.
struct ShortLine(Line);

impl<'de> Deserialize<'de> for ShortLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = match toml::Value::deserialize(deserializer)? {
            toml::Value::Table(table) => table,
            every => toml::Table::from_iter([("every".to_owned(), every)]),
        };
        Line::deserialize(table).map(Self).map_err(|error| D::Error::custom(error.message()))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Detect {
    /// Names or organisations of the models in Capabilities.
    pub(super) models: Templates,
    /// Subscribed paths at which only this platform has data.
    pub(super) paths: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ports {
    keep: Templates,
    skip: Templates,
    /// The letters before a port's number, as gNMI and as the command line write them.
    rename: BTreeMap<String, String>,
    /// Component names that are plainly a port's, even if the device lists no such interface.
    pub(super) optics: Templates,
    pub(super) first_lane: Option<u8>,
}

impl Ports {
    /// An interface's name on the command line, if it is a port of the fabric.
    pub(super) fn name(&self, interface: &str) -> Option<String> {
        let (kind, number) = interface.split_at(interface.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let name =
            self.rename.get(kind).map_or_else(|| interface.to_owned(), |kind| format!("{kind}{number}"));
        ((self.keep.is_empty() || self.keep.matches(&name)) && !self.skips(&name)).then_some(name)
    }

    pub(super) fn skips(&self, name: &str) -> bool {
        self.skip.matches(name)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Queues {
    /// Names that hold their number as `{index}`.
    names: Templates,
    pub(super) skip: Templates,
    /// Names that do not.
    numbers: BTreeMap<String, u8>,
}

impl Queues {
    /// The queues that a name means: one, or a range such as `3-4`.
    pub(super) fn numbers(&self, name: &str) -> Option<RangeInclusive<u8>> {
        let range = || {
            let (first, last) = name.split_once('-').unwrap_or((name, name));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let one = |number| number..=number;
        self.numbers.get(name).copied().map(one).or_else(range).or_else(|| self.names.index_in(name).map(one))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    encodings: Vec<Encoding>,
    omits_zeros: bool,
    connection_per_call: bool,
    polled: bool,
    opens_in_turn: bool,
    detect: Detect,
    ports: Ports,
    queues: Queues,
    facts: BTreeMap<FactKey, String>,
    subscribe: BTreeMap<String, ShortLine>,
    join: BTreeMap<String, Join>,
    map: BTreeMap<String, BTreeMap<String, Mapping<Extras>>>,
}

/// This protocol's part of a profile.
#[derive(Debug, Deserialize)]
#[serde(try_from = "File")]
pub struct Dialect {
    /// Best first; never empty.
    pub(super) encodings: Vec<Encoding>,
    /// The device leaves counters that are zero out of every round but the first.
    pub(super) omits_zeros: bool,
    /// The device ends a subscription when another comes over the same connection.
    pub(super) connection_per_call: bool,
    /// A sampled stream harms the device, so each round is asked for with POLL.
    pub(crate) polled: bool,
    /// The device refuses a call while it sets up another.
    pub(super) opens_in_turn: bool,
    pub(super) detect: Detect,
    pub(super) ports: Ports,
    pub(super) queues: Queues,
    /// What holds for the device unless it says otherwise.
    pub(super) facts: BTreeMap<FactKey, String>,
    pub(super) lines: Vec<Line>,
    pub(super) tree: Tree,
}

impl TryFrom<File> for Dialect {
    type Error = String;

    fn try_from(file: File) -> Result<Self, String> {
        let File { encodings, detect, subscribe, join, map, .. } = file;
        let mut tree = Tree::new();
        for (parent, leaves) in map {
            for (leaf, mapping) in leaves {
                let path = format!("{}/{leaf}", parent.trim_end_matches('/'));
                tree.insert(&path, Action::Map(mapping)).map_err(|why| format!("[map] {path}: {why}"))?;
            }
        }
        for (path, join) in join {
            tree.insert(&path, Action::Join(join)).map_err(|why| format!("[join] {path}: {why}"))?;
        }
        let mut lines = Vec::new();
        for (text, ShortLine(line)) in subscribe {
            let path: Path = text.parse().map_err(|why| format!("[subscribe] {text}: {why}"))?;
            if text.replace(OBJECT, "").contains('{') {
                return Err(format!(
                    "[subscribe] {text}: leave the key out, or write *, in place of a placeholder"
                ));
            }
            lines.push(Line { path: Path { origin: line.origin.clone(), ..path }, text, ..line });
        }
        if lines.iter().all(|line| line.every == Pace::Start || line.by_object()) {
            return Err("[subscribe] has no path to read; add one, or extend another profile".into());
        }
        if let Some(path) = detect.paths.iter().find(|&path| lines.iter().all(|line| line.text != *path)) {
            return Err(format!("[detect] {path}: it is not in [subscribe]"));
        }
        let encodings = if encodings.is_empty() { Encoding::ALL.to_vec() } else { encodings };
        Ok(Self {
            encodings,
            omits_zeros: file.omits_zeros,
            connection_per_call: file.connection_per_call,
            polled: file.polled,
            opens_in_turn: file.opens_in_turn,
            detect,
            ports: file.ports,
            queues: file.queues,
            facts: file.facts,
            lines,
            tree,
        })
    }
}

impl Dialect {
    /// The lines that can share a call. Devices take one origin, one target and one pace in each.
    pub(super) fn groups(&self) -> Vec<Vec<&Line>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for line in self.lines.iter().filter(|line| line.every != Pace::Start) {
            groups.entry((line.every, &line.origin, &line.target, line.by_object())).or_default().push(line);
        }
        groups.into_values().collect()
    }

    /// The calls and paths that the profile asks for, and the signals that come every interval.
    #[cfg(test)]
    pub(crate) fn demand(&self) -> (usize, usize, Vec<Output>) {
        let groups = self.groups();
        let fast = || self.lines.iter().filter(|line| line.every == Pace::Fast);
        let read_fast =
            self.tree.rules().filter(|(id, _)| fast().any(|line| self.tree.is_under(*id, &line.path)));
        let outputs = read_fast.filter_map(|(_, rule)| rule.action.output());
        (groups.len(), groups.iter().map(Vec::len).sum(), outputs.collect())
    }
}

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "gnmi";

    fn outputs(&self) -> Vec<Output> {
        let mapped = self.tree.rules().filter_map(|(_, rule)| rule.action.output());
        let stated = self.facts.keys().copied().chain([FactKey::Role, FactKey::Platform]).map(Output::Fact);
        mapped.chain(stated).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}
