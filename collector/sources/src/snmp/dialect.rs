//! The SNMP part of a profile. `docs/snmp.md` describes the format.

use std::collections::BTreeMap;
use std::ops::Deref;

use fabricscope_model::{BatchWriter, FactKey};
use regex::Regex;
use serde::Deserialize;

use super::walk::MAX_INDEX;
use crate::profile::{Mapping, Output};

/// This protocol's part of a profile.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    #[serde(default)]
    pub(super) detect: Vec<Rule>,
    /// How often the agent refreshes its counters. It is polled no faster.
    pub(crate) refresh_seconds: Option<u16>,
    pub(super) queue_refresh_seconds: Option<u16>,
    #[serde(default)]
    pub(super) ports: PortRules,
    pub(super) sensors: Option<SensorRules>,
    #[serde(default)]
    pub(super) tables: BTreeMap<String, Table>,
    #[serde(default)]
    pub(super) mib: BTreeMap<String, MibEntry>,
}

impl Dialect {
    /// States how often counters change, given how many seconds a walk takes if that is longer than the interval.
    pub(super) fn state_pace(&self, walk: Option<u16>, writer: &mut BatchWriter) {
        let ports = self.refresh_seconds.max(walk);
        let queues = self.queue_refresh_seconds.max(ports);
        for (key, seconds) in [(FactKey::PortRefreshSeconds, ports), (FactKey::QueueRefreshSeconds, queues)] {
            writer.fact(None, key, None, &seconds.map(|seconds| seconds.to_string()).unwrap_or_default());
        }
    }

    /// Whether another collector should be told to walk an entry: not if it only stands in for another.
    pub(super) fn needs(&self, entry: &MibEntry) -> bool {
        let mut tables = self.tables.values().filter(|table| *table.entry == *entry.oid).peekable();
        !entry.optional && (tables.peek().is_none() || tables.any(|table| !table.fallback))
    }

    /// The tables and columns that are polled at each interval, and their signals.
    #[cfg(test)]
    pub(crate) fn demand(&self) -> (usize, usize, Vec<Output>) {
        let polled =
            |output: &Output| matches!(output, Output::Signal(_)) && !super::table::is_optical(*output);
        let columns =
            |table: &Table| table.columns.values().map(|mapping| mapping.to).filter(polled).collect();
        let tables: Vec<Vec<_>> = self.tables.values().map(columns).collect();
        let outputs = tables.concat();
        (tables.iter().filter(|columns| !columns.is_empty()).count(), outputs.len(), outputs)
    }
}

/// The names that a MIB gives to the columns of one entry, or to a group of scalars. Other collectors use them.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MibEntry {
    pub(super) oid: Oid,
    /// The objects that make up a row's index; none for scalars.
    #[serde(default)]
    pub(super) index: Vec<String>,
    #[serde(default)]
    numbers: BTreeMap<String, u32>,
    #[serde(default)]
    texts: BTreeMap<String, u32>,
    /// For an object whose numbers have names, those.
    #[serde(default)]
    pub(super) states: BTreeMap<String, BTreeMap<String, i64>>,
    /// It is read where it is collected, and is not worth asking for.
    #[serde(default)]
    optional: bool,
}

impl MibEntry {
    /// Each object's name and column, and whether it is a text.
    pub(super) fn objects(&self) -> impl Iterator<Item = (&str, u32, bool)> {
        let numbers = self.numbers.iter().map(|(name, column)| (name.as_str(), *column, false));
        numbers.chain(self.texts.iter().map(|(name, column)| (name.as_str(), *column, true)))
    }

    /// Whether a row's index starts with an ifIndex.
    pub(super) fn is_by_port(&self) -> bool {
        let is_if_index =
            |name: &String| name.to_lowercase().ends_with("ifindex") || name == "dot3StatsIndex";
        self.index.first().is_some_and(is_if_index)
    }
}

/// One way to recognise the platform. Every key that it has must match.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    object_id: Option<Oid>,
    description: Option<Pattern>,
}

impl Rule {
    /// How closely the rule fits, if it does. A description outranks an object id, which one vendor's
    /// hardware keeps under another's software.
    pub(super) fn fit(&self, object_id: &[u32], description: &str) -> Option<(bool, usize)> {
        let prefix = self.object_id.as_deref().unwrap_or_default();
        let described = self.description.as_ref().map(|pattern| pattern.is_match(description));
        (object_id.starts_with(prefix) && described != Some(false))
            .then_some((described.is_some(), prefix.len()))
    }
}

/// Which interfaces are ports, and what they are called.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PortRules {
    pub(super) only: Option<Pattern>,
    pub(super) skip: Option<Pattern>,
    /// Where ifName is an alias, the command line's name is this prefix and ifIndex less one.
    pub(super) name_by_number: Option<String>,
    pub(super) lldp_number_is_if_index: bool,
    /// Neighbours know a port by its ifIndex.
    pub(super) announces_if_index: bool,
}

/// How optical sensors in the entity tables find their ports.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SensorRules {
    /// A table with the columns of entPhySensorTable.
    pub(super) entry: Oid,
    /// Finds the groups `port` and `lane` in an entity's description.
    pub(super) description: Option<Pattern>,
    /// In `Ethernet52/3`, the last number may be a lane and not a port.
    #[serde(default)]
    pub(super) lane_in_port: bool,
    /// An entity's number is this plus 100 times its port's ifIndex, plus less than 100.
    pub(super) first_entity: Option<u32>,
    pub(super) limits: Option<LimitTable>,
}

/// Whose MIB holds the sensors' limits.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum LimitTable {
    Arista,
    Cisco,
}

/// Columns that share an index.
#[derive(Debug, Deserialize)]
#[serde(try_from = "UncheckedTable")]
pub(super) struct Table {
    pub(super) entry: Oid,
    pub(super) index: Vec<Part>,
    /// Gives a series only where no ordinary table does.
    pub(super) fallback: bool,
    pub(super) columns: BTreeMap<Column, Mapping<Extras>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UncheckedTable {
    entry: Oid,
    index: Option<String>,
    #[serde(default)]
    fallback: bool,
    columns: BTreeMap<Column, Mapping<Extras>>,
}

impl TryFrom<UncheckedTable> for Table {
    type Error = String;

    fn try_from(UncheckedTable { entry, index, fallback, columns }: UncheckedTable) -> Result<Self, String> {
        let parts = index.as_deref().unwrap_or("port").split('.');
        let index: Vec<_> = parts.map(Part::parse).collect::<Result<_, _>>()?;
        let count = |wanted: fn(&Part) -> bool| index.iter().filter(|part| wanted(part)).count();
        let indices = count(|part| matches!(part, Part::Index(_)));
        let kinds = count(|part| *part == Part::Kind);
        if count(|part| *part == Part::Port) != 1 || indices > 1 || kinds > 1 || index.len() > MAX_INDEX {
            return Err(format!(
                "index must have `port` once, `index` and `kind` at most once, and at most {MAX_INDEX} parts"
            ));
        }
        for (Column { number, kind }, mapping) in &columns {
            if kind.is_some() != (kinds == 1) {
                return Err(format!(
                    "column {number}: write \"column/kind\" if, and only if, index has `kind`"
                ));
            }
            if let Output::Signal(signal) = mapping.to
                && signal.dimension().is_none()
                && (indices == 1 || mapping.extras.index.is_some())
            {
                return Err(format!(
                    "column {number}: {signal} has no index; write `*` in index to add rows up"
                ));
            }
        }
        Ok(Self { entry, index, fallback, columns })
    }
}

/// One number of a row's index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The ifIndex.
    Port,
    /// The priority, queue or lane, plus this. `None` is 1 if the rows run up to 8 and lack 0, else 0.
    Index(Option<i64>),
    /// Says what the value counts, as a column would.
    Kind,
    /// Only rows with this number are read.
    Only(u32),
    /// Rows that differ only here are added up.
    Any,
}

impl Part {
    fn parse(word: &str) -> Result<Self, String> {
        Ok(match word {
            "port" => Self::Port,
            "index" => Self::Index(Some(0)),
            "index+1" => Self::Index(Some(1)),
            "index-1" => Self::Index(Some(-1)),
            "index+?" => Self::Index(None),
            "kind" => Self::Kind,
            "*" => Self::Any,
            number => Self::Only(number.parse().map_err(|_| {
                format!("index: {word:?} is not port, index, index+1, index-1, index+?, kind, * or a number")
            })?),
        })
    }
}

/// A key of `columns`: `4`, or `"4/5"` for the rows of column 4 whose `kind` is 5.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Column {
    pub(super) number: u32,
    pub(super) kind: Option<u32>,
}

impl TryFrom<String> for Column {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let (number, kind) = key.split_once('/').map_or((&*key, None), |(number, kind)| (number, Some(kind)));
        match (number.parse(), kind.map(str::parse).transpose()) {
            (Ok(number), Ok(kind)) => Ok(Self { number, kind }),
            _ => Err(format!("{key:?} is not a column; write its number")),
        }
    }
}

/// The keys that only SNMP mappings have.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Extras {
    /// For a table that has a column for each priority or queue.
    pub(super) index: Option<u8>,
    pub(super) only_if: Option<Condition>,
}

/// Holds unless the same row has another value in `column`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub(super) column: u32,
    pub(super) is: i64,
}

/// A numeric object identifier.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Oid(Vec<u32>);

impl TryFrom<String> for Oid {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let arcs: Result<Vec<u32>, _> = text.trim_start_matches('.').split('.').map(str::parse).collect();
        match arcs {
            Ok(arcs) if matches!(arcs[..], [0 | 1, 0..40, ..] | [2, _, ..]) => Ok(Self(arcs)),
            _ => Err(format!("{text:?} is not an OID; write numbers, such as 1.3.6.1.2.1.2.2.1")),
        }
    }
}

impl Deref for Oid {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

/// A regular expression.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self)
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}
