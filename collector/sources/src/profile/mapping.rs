//! From a device's value to a signal or a fact in base units. Every protocol's profiles spell this alike:
//! `"name" = "rx_bytes"`, or `"name" = { to = "pfc_rx_pause_seconds", scale = 1e-6 }`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use fabricscope_model::{FactKey, Signal, SignalKind, UnknownWord, Value};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

/// What a lane with no light reads, in place of minus infinity.
pub const DARK_DBM: f64 = -40.0;

/// Optical power in dBm, no lower than [`DARK_DBM`].
pub fn watts_to_dbm(watts: f64) -> f64 {
    (10.0 * (watts * 1000.0).log10()).max(DARK_DBM)
}

/// What a device's value becomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum Output {
    /// A series.
    Signal(Signal),
    /// A slow fact.
    Fact(FactKey),
}

impl Output {
    fn is_of_mesh(self) -> bool {
        match self {
            Self::Signal(signal) => signal.is_of_mesh(),
            Self::Fact(key) => key.is_of_mesh(),
        }
    }
}

impl FromStr for Output {
    type Err = UnknownWord;

    fn from_str(word: &str) -> Result<Self, UnknownWord> {
        word.parse().map(Self::Signal).or_else(|_| word.parse().map(Self::Fact)).map_err(|_| {
            let signals = Signal::ALL.iter().map(|signal| signal.name());
            UnknownWord::new("signal or fact", word, signals.chain(FactKey::ALL.iter().map(|key| key.name())))
        })
    }
}

impl TryFrom<String> for Output {
    type Error = UnknownWord;

    fn try_from(word: String) -> Result<Self, UnknownWord> {
        word.parse()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(signal) => signal.fmt(f),
            Self::Fact(key) => key.fmt(f),
        }
    }
}

/// A value as the device gave it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Raw<'a> {
    /// A whole number that is not negative.
    Unsigned(u64),
    /// Any other number.
    Float(f64),
    /// Text, which may hold a number.
    Text(&'a str),
}

impl fmt::Display for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Raw<'_> {
    /// The exact count, if it is one.
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Unsigned(count) => Some(count),
            Self::Float(number) => (number >= 0.0 && number.fract() == 0.0).then_some(number as u64),
            Self::Text(text) => Value::parse(SignalKind::Counter, text.trim()).map(Value::as_counter),
        }
    }

    /// The number, if it is a finite one.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Unsigned(count) => Some(count as f64),
            Self::Float(number) => Some(number),
            Self::Text(text) => text.trim().parse().ok(),
        }
        .filter(|number| number.is_finite())
    }
}

/// A value in base units.
#[derive(Debug, Clone, PartialEq)]
pub enum Converted {
    /// For a series.
    Sample(Signal, Value),
    /// For a fact.
    Fact(FactKey, String),
}

/// For a protocol that adds no keys of its own to a mapping.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoExtras {}

/// One line of a profile. `X` holds the keys that only its protocol has, and should deny unknown ones.
#[derive(Debug, Clone)]
pub struct Mapping<X = NoExtras> {
    /// The signal or fact.
    pub to: Output,
    /// The device's value times this is in the published unit. A count is rounded down.
    pub scale: f64,
    /// The scaled value is in watts and is wanted in dBm.
    pub watts: bool,
    /// The width at which the device's counter wraps, if below 64. See [`super::Widener`].
    pub bits: Option<u8>,
    /// Stand-ins for the device's words or codes, matched without regard to case; `"*"` matches the rest.
    pub values: BTreeMap<String, toml::Value>,
    /// The protocol's own keys.
    pub extras: X,
}

impl<X> Mapping<X> {
    /// Converts a value. `None` means that it is no usable reading: `N/A`, an infinity, a negative count.
    pub fn convert(&self, raw: Raw<'_>) -> Option<Converted> {
        let raw = if self.values.is_empty() { raw } else { self.stand_in(raw) };
        match self.to {
            Output::Signal(signal) => Some(Converted::Sample(signal, self.value(signal.kind(), raw)?)),
            Output::Fact(key) if self.scale == 1.0 && !self.watts => {
                Some(Converted::Fact(key, raw.to_string()))
            }
            Output::Fact(key) => Some(Converted::Fact(key, self.reading(raw)?.to_string())),
        }
    }

    /// Whether a count is its own sample, as most are.
    #[inline]
    pub(crate) fn keeps_counts(&self) -> bool {
        let unit = match self.to {
            Output::Signal(signal) if signal.kind() == SignalKind::Counter => 1.0,
            Output::Signal(signal) if signal.kind() == SignalKind::Duration => 1e-9,
            _ => return false,
        };
        self.scale == unit && self.values.is_empty()
    }

    fn stand_in<'a>(&'a self, raw: Raw<'a>) -> Raw<'a> {
        match self.values.get(&raw.to_string().trim().to_lowercase()).or_else(|| self.values.get("*")) {
            Some(toml::Value::String(text)) => Raw::Text(text),
            Some(toml::Value::Integer(number)) => Raw::Float(*number as f64),
            Some(toml::Value::Float(number)) => Raw::Float(*number),
            _ => raw,
        }
    }

    fn value(&self, kind: SignalKind, raw: Raw<'_>) -> Option<Value> {
        let scale = match kind {
            SignalKind::Gauge => return self.reading(raw).map(Value::gauge),
            SignalKind::Counter => self.scale,
            SignalKind::Duration => self.scale * 1e9,
        };
        // Whole multipliers and divisors keep a 64-bit count exact.
        let count = match raw.count() {
            Some(count) if scale >= 0.75 => count.wrapping_mul(scale.round() as u64),
            Some(count) => count / (1.0 / scale).round() as u64,
            None if kind == SignalKind::Duration => {
                (raw.number().filter(|n| *n >= 0.0)? * scale).round() as u64
            }
            None => return None,
        };
        Some(Value::counter(count))
    }

    fn reading(&self, raw: Raw<'_>) -> Option<f64> {
        // Dividing by 1000 gives 0.00619 from 6.19, where multiplying by 0.001 gives 0.006190000000000001.
        let divisor = (1.0 / self.scale).round();
        let exact = self.scale < 1.0 && (divisor * self.scale - 1.0).abs() < 1e-12;
        let number = if exact { raw.number()? / divisor } else { raw.number()? * self.scale };
        Some(if self.watts { watts_to_dbm(number) } else { number }).filter(|number| number.is_finite())
    }
}

impl<'de, X: DeserializeOwned> Deserialize<'de> for Mapping<X> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = match toml::Value::deserialize(deserializer)? {
            toml::Value::Table(table) => table,
            to @ toml::Value::String(_) => toml::Table::from_iter([("to".to_owned(), to)]),
            _ => {
                return Err(D::Error::custom(
                    "write a signal's name, or a table such as { to = \"rx_bytes\" }",
                ));
            }
        };
        Self::from_table(table).map_err(D::Error::custom)
    }
}

impl<X: DeserializeOwned> Mapping<X> {
    fn from_table(mut table: toml::Table) -> Result<Self, String> {
        fn take<T: DeserializeOwned>(table: &mut toml::Table, key: &str) -> Result<Option<T>, String> {
            let value = table.remove(key).map(T::deserialize).transpose();
            value.map_err(|error| format!("{key}: {}", error.message()))
        }
        let to: String = take(&mut table, "to")?.ok_or("`to` is missing; name a signal or a fact")?;
        let values: BTreeMap<String, _> = take(&mut table, "values")?.unwrap_or_default();
        let mapping = Self {
            to: to.parse().map_err(|error: UnknownWord| error.to_string())?,
            scale: take(&mut table, "scale")?.unwrap_or(1.0),
            watts: take(&mut table, "watts")?.unwrap_or(false),
            bits: take(&mut table, "bits")?,
            values: values.into_iter().map(|(word, value)| (word.to_lowercase(), value)).collect(),
            extras: X::deserialize(table).map_err(|error| error.message().to_owned())?,
        };
        if mapping.to.is_of_mesh() {
            return Err(format!("{to} comes only from the probe mesh, so no profile can map to it"));
        }
        if !(mapping.scale.is_finite() && mapping.scale > 0.0) {
            return Err("scale must be above 0".into());
        }
        if mapping.bits.is_some_and(|bits| !(1..64).contains(&bits)) {
            return Err("bits must be from 1 to 63; leave it out for a 64-bit counter".into());
        }
        Ok(mapping)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(mapping: &str, raw: Raw<'_>) -> Option<String> {
        let line: BTreeMap<String, Mapping> = toml::from_str(&format!("m = {mapping}")).unwrap();
        line["m"].convert(raw).map(|converted| match converted {
            Converted::Sample(signal, value) => value.display(signal.kind()).to_string(),
            Converted::Fact(_, text) => text,
        })
    }

    #[test]
    fn counts_stay_exact_through_text_and_scale() {
        assert_eq!(convert("'rx_bytes'", Raw::Text("18446744073709551615")).unwrap(), "18446744073709551615");
        assert_eq!(convert("{ to = 'link_downs', scale = 0.5 }", Raw::Unsigned(25)).unwrap(), "12");
        let micros = "{ to = 'pfc_rx_pause_seconds', scale = 1e-6 }";
        assert_eq!(convert(micros, Raw::Unsigned(9_007_199_254_740_993)).unwrap(), "9007199254.740993");
    }

    #[test]
    fn words_have_stand_ins_and_non_numbers_are_missing() {
        let state = "{ to = 'link_up', values = { UP = 1, '*' = 0 } }";
        assert_eq!(convert(state, Raw::Text("up")).unwrap(), "1");
        assert_eq!(convert(state, Raw::Text("NOT_PRESENT")).unwrap(), "0");
        for text in ["N/A", "-inf", ""] {
            assert_eq!(convert("'optic_rx_power_dbm'", Raw::Text(text)), None);
        }
    }

    #[test]
    fn no_light_is_a_floor_and_not_an_infinity() {
        let power = "{ to = 'optic_rx_power_dbm', scale = 1e-3, watts = true }";
        assert_eq!(convert(power, Raw::Unsigned(0)).unwrap(), "-40");
        assert_eq!(convert(power, Raw::Unsigned(1)).unwrap(), "0");
    }

    #[test]
    fn no_device_counter_can_pass_for_probes() {
        for line in ["m = 'mesh_lost'", "m = { to = 'mesh_peer' }"] {
            let error = toml::from_str::<BTreeMap<String, Mapping>>(line).unwrap_err();
            assert!(error.message().contains("comes only from the probe mesh"), "{error}");
        }
    }
}
