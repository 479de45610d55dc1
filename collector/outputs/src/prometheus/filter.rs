//! The `[metrics]` table: which series `/metrics` shows. Diagnosis, the recording and Kafka still get them all.

use fabricscope_model::{Dimension, Fact, FactKey, Series, Signal, UnknownWord, matches_glob};
use serde::{Deserialize, Deserializer};

/// What to show. A key that is left out shows everything.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    #[serde(deserialize_with = "signals")]
    signals: Option<Vec<bool>>,
    #[serde(deserialize_with = "facts")]
    facts: Option<Vec<bool>>,
    ports: Globs,
    priorities: Option<Vec<u8>>,
    queues: Option<Vec<u8>>,
    lanes: Option<Vec<u8>>,
}

impl Filter {
    pub(super) fn shows_port(&self, port: &str) -> bool {
        self.ports.choose(port)
    }

    /// A port total has no index, so no list of indices hides it.
    pub(super) fn shows_series(&self, series: Series<'_>) -> bool {
        let indices = series.signal.dimension().and_then(|dimension| match dimension {
            Dimension::Priority => self.priorities.as_ref(),
            Dimension::Queue => self.queues.as_ref(),
            Dimension::Lane => self.lanes.as_ref(),
            Dimension::Bin | Dimension::Path | Dimension::Bucket => None,
        });
        self.signals.as_ref().is_none_or(|shown| shown[series.signal as usize])
            && indices.zip(series.index).is_none_or(|(shown, index)| shown.contains(&index))
            && self.shows_port(series.port)
    }

    pub(super) fn shows_fact(&self, fact: &Fact) -> bool {
        self.facts.as_ref().is_none_or(|shown| shown[fact.key as usize])
            && fact.port.as_deref().is_none_or(|port| self.shows_port(port))
    }
}

fn signals<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<bool>>, D::Error> {
    let names: Vec<_> = Signal::ALL.iter().map(|signal| signal.name()).collect();
    Globs::deserialize(deserializer)?.over("signal", &names).map(Some).map_err(serde::de::Error::custom)
}

fn facts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<bool>>, D::Error> {
    let names: Vec<_> = FactKey::ALL.iter().map(|key| key.name()).collect();
    Globs::deserialize(deserializer)?.over("fact", &names).map(Some).map_err(serde::de::Error::custom)
}

/// Patterns that choose names. One that starts with `!` excludes; if all do, the rest is chosen.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Vec<String>")]
struct Globs {
    wanted: Vec<String>,
    excluded: Vec<String>,
}

impl From<Vec<String>> for Globs {
    fn from(patterns: Vec<String>) -> Self {
        let (excluded, wanted): (Vec<_>, _) = patterns.into_iter().partition(|text| text.starts_with('!'));
        Self { wanted, excluded: excluded.iter().map(|text| text[1..].to_owned()).collect() }
    }
}

impl Globs {
    fn choose(&self, name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| matches_glob(pattern, name));
        (self.wanted.is_empty() || any(&self.wanted)) && !any(&self.excluded)
    }

    /// Whether each name of a closed set is chosen. A pattern that matches none of them is a slip.
    fn over(&self, set: &'static str, names: &[&str]) -> Result<Vec<bool>, UnknownWord> {
        let mut patterns = self.wanted.iter().chain(&self.excluded);
        match patterns.find(|pattern| !names.iter().any(|name| matches_glob(pattern, name))) {
            Some(pattern) => Err(UnknownWord::new(set, pattern, names.iter().copied())),
            None => Ok(names.iter().map(|name| self.choose(name)).collect()),
        }
    }
}
