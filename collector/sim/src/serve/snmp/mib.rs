//! A switch's objects in walk order, and their values.

use async_snmp::{Oid, Value};

use crate::serve::device::{At, Device, Each, RefreshSeconds, Row};
use crate::serve::source::{Datum, Source};

/// A column's type on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Integer,
    Counter32,
    Counter64,
    Gauge32,
    Ticks,
    Text,
    /// Text that is sent as six bytes if it is a MAC address.
    Address,
    ObjectId,
}

type Index = Box<dyn Fn(At<'_>) -> Vec<u32>>;

/// Some columns of a table, for each row of one kind.
pub(super) struct Table {
    entry: Oid,
    each: Each,
    index: Index,
    columns: Vec<(u32, Syntax, Source)>,
    refresh: RefreshSeconds,
}

impl Table {
    pub fn new<const N: usize>(
        entry: &str,
        each: Each,
        index: impl Fn(At<'_>) -> [u32; N] + 'static,
    ) -> Self {
        let entry = entry.replace("ent", "1.3.6.1.4.1").parse().expect("the tables hold well-formed OIDs");
        Self { entry, each, index: Box::new(move |at| index(at).into()), columns: Vec::new(), refresh: 0 }
    }

    /// Indexed by ifIndex.
    pub fn ports(entry: &str) -> Self {
        Self::new(entry, Each::Port, |at| [at.if_index()])
    }

    /// Indexed by ifIndex and the priority or queue.
    pub fn per(each: Each, entry: &str) -> Self {
        Self::new(entry, each, |at| [at.if_index(), index_of(at)])
    }

    pub fn column(mut self, number: u32, syntax: Syntax, source: Source) -> Self {
        self.columns.push((number, syntax, source));
        self
    }

    pub fn counter(self, number: u32, source: Source) -> Self {
        self.column(number, Syntax::Counter64, source)
    }

    pub fn integer(self, number: u32, source: Source) -> Self {
        self.column(number, Syntax::Integer, source)
    }

    pub fn text(self, number: u32, source: Source) -> Self {
        self.column(number, Syntax::Text, source)
    }

    pub fn refreshed(self, refresh: RefreshSeconds) -> Self {
        Self { refresh, ..self }
    }
}

/// The row's priority, queue or lane.
pub(super) fn index_of(at: At<'_>) -> u32 {
    at.index.unwrap_or(0).into()
}

struct Object {
    oid: Oid,
    each: Each,
    row: Row,
    syntax: Syntax,
    source: Source,
    refresh: RefreshSeconds,
}

/// Every object that can exist on a switch, sorted. Switches of one platform and shape share one.
pub(in crate::serve) struct Mib(Vec<Object>);

impl Mib {
    pub(super) fn new(tables: Vec<Table>, at: At<'_>) -> Self {
        let mut objects = Vec::new();
        for Table { entry, each, index, columns, refresh } in tables {
            for row in each.rows(at.state) {
                let index = index(at.row(row));
                objects.extend(columns.iter().map(|(column, syntax, source)| {
                    let oid = Oid::new(entry.arcs().iter().chain([column]).chain(&index).copied());
                    Object { oid, each, row, syntax: *syntax, source: source.clone(), refresh }
                }));
            }
        }
        objects.sort_by(|a, b| a.oid.cmp(&b.oid));
        Self(objects)
    }

    pub(super) fn get(&self, device: &Device, oid: &Oid) -> Value {
        match self.0.binary_search_by(|object| object.oid.cmp(oid)) {
            Ok(found) => self.0[found].read(device).unwrap_or(Value::NoSuchInstance),
            Err(_) => Value::NoSuchObject,
        }
    }

    /// The objects that exist after `oid`, in order.
    pub(super) fn after<'a>(
        &'a self,
        device: &'a Device,
        oid: &Oid,
    ) -> impl Iterator<Item = (&'a Oid, Value)> + use<'a> {
        let later = &self.0[self.0.partition_point(|object| object.oid <= *oid)..];
        later.iter().filter_map(|object| Some((&object.oid, object.read(device)?)))
    }
}

impl Object {
    fn read(&self, device: &Device) -> Option<Value> {
        let datum = device.read(self.refresh, |at| {
            let at = at.row(self.row);
            at.has(self.each).then(|| self.source.read(at))?
        })?;
        let number = match datum {
            Datum::Text(text) => return self.text(&text),
            Datum::Count(count) => i128::from(count),
            Datum::Number(number) => number.into(),
            Datum::Real(real) => real.round() as i128,
            Datum::Flag(_) | Datum::List(_) => return None,
        };
        // Counters and ticks wrap; gauges stick at their top.
        Some(match self.syntax {
            Syntax::Counter32 => Value::Counter32(number as u32),
            Syntax::Counter64 => Value::Counter64(number as u64),
            Syntax::Ticks => Value::TimeTicks(number as u32),
            Syntax::Gauge32 => Value::Gauge32(u32::try_from(number).unwrap_or(u32::MAX)),
            _ => Value::Integer(number as i32),
        })
    }

    fn text(&self, text: &str) -> Option<Value> {
        let bytes = match self.syntax {
            Syntax::ObjectId => return text.parse().ok().map(Value::ObjectIdentifier),
            Syntax::Address => mac(text),
            _ => None,
        };
        Some(Value::OctetString(bytes.unwrap_or_else(|| text.into()).into()))
    }
}

fn mac(text: &str) -> Option<Vec<u8>> {
    let bytes: Option<Vec<u8>> = text.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    bytes.filter(|bytes| bytes.len() == 6)
}
