//! The MIB objects that the profiles name, and their values as other collectors write them.

use bytes::Bytes;
use hashbrown::HashMap;

use crate::points::{Point, words};
use crate::profile::{Output, Profile, Raw};
use crate::snmp::agent::Datum;
use crate::snmp::dialect::{Dialect, MibEntry, Oid};

/// What snmp_exporter and Prometheus add to a name.
const SUFFIXES: [&str; 2] = ["info", "total"];

/// One column, or one scalar.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(super) name: &'a str,
    pub(super) entry: &'a MibEntry,
    pub(super) column: u32,
    is_text: bool,
    pub(super) is_counter: bool,
}

impl Object<'_> {
    pub(super) fn oid(&self, row: &[u32]) -> Vec<u32> {
        [&self.entry.oid, &[self.column][..], row].concat()
    }

    /// The point's value. Texts and named states stand in a label of the object's name, beside a 1.
    pub(super) fn value<'p>(&self, point: &'p Point) -> Option<&'p str> {
        match (point.label(self.name), &*point.value) {
            (Some(text), "1") => Some(text),
            // One of a set of states, and not the one that holds.
            (Some(_), "0") => None,
            // The label of an empty text is absent.
            (None, "1") if self.is_text && !point.name.contains('/') => None,
            (_, value) => Some(value),
        }
    }

    /// `None` for a number that the agent cannot have given, such as a fraction.
    pub(super) fn datum(&self, value: &str) -> Option<Datum> {
        if self.is_text {
            return Some(text_datum(value));
        }
        let state = || {
            let states = self.entry.states.get(self.name)?;
            states.get(value).or(states.get("*")).copied()
        };
        match Raw::Text(value).count() {
            Some(count) => Some(Datum::Counter64(count)),
            None => value.parse().ok().or_else(state).map(Datum::Integer),
        }
    }
}

fn text_datum(text: &str) -> Datum {
    // Bytes that were taken for text and mended would make two addresses one.
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Datum::Absent;
    }
    let is_oid = text.trim_start_matches('.').starts_with("1.3.6.1.");
    if let Some(oid) = is_oid.then(|| Oid::try_from(text.to_owned()).ok()).flatten() {
        return Datum::Oid(oid.to_vec());
    }
    let from_hex = |digits: &str| {
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        (0..digits.len()).step_by(2).map(byte).collect::<Option<Bytes>>()
    };
    Datum::Octets(text.strip_prefix("0x").and_then(from_hex).unwrap_or_else(|| text.to_owned().into()))
}

/// Every object, by its name in lower case.
pub(super) struct Objects<'a>(HashMap<String, Object<'a>>);

impl<'a> Objects<'a> {
    pub(super) fn new(profiles: &[&'a Profile<Dialect>]) -> Self {
        let mut objects = HashMap::new();
        for Dialect { mib, tables, .. } in profiles.iter().map(|profile| &profile.dialect) {
            for entry in mib.values() {
                for (name, column, is_text) in entry.objects() {
                    let tables = tables.values().filter(|table| *table.entry == *entry.oid);
                    let is_counter = tables.flat_map(|table| &table.columns).any(|(mapped, mapping)| {
                        mapped.number == column
                            && matches!(mapping.to, Output::Signal(s) if s.is_cumulative())
                    });
                    objects.insert(name.to_lowercase(), Object { name, entry, column, is_text, is_counter });
                }
            }
        }
        Self(objects)
    }

    pub(super) fn get(&self, name: &str) -> Option<Object<'a>> {
        self.0.get(&name.to_lowercase()).copied()
    }

    /// The object that a metric's name ends in.
    pub(super) fn behind(&self, metric: &str) -> Option<Object<'a>> {
        self.get(words(metric).rfind(|word| !SUFFIXES.contains(word))?)
    }
}
