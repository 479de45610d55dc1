//! One device's points, put in their rows and read as a poll is.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{FactKey, Name, Time};
use futures_util::FutureExt;
use hashbrown::HashMap;

use super::advice::Collector;
use super::cells::Cells;
use super::objects::{Object, Objects};
use crate::points::{Known, LeftOut, Point, Reason, Round, Vocabulary};
use crate::profile::{Profile, Raw, Shelf};
use crate::snmp::agent::Datum;
use crate::snmp::counters::Counters;
use crate::snmp::dialect::Dialect;
use crate::snmp::links::Links;
use crate::snmp::optics::Optics;
use crate::snmp::outbox::Outbox;
use crate::snmp::ports::{ETHERNET, IF_ENTRY, IF_TYPE, IF_X_ENTRY, Ports};
use crate::snmp::sensors::Sensors;
use crate::snmp::survey::Survey;
use crate::snmp::system::{Identity, Uptime};
use crate::snmp::table::is_optical;
use crate::snmp::walk::Walker;
use crate::{Failure, Feed};

const IF_INDEX: &str = "ifIndex";
const PORT_NAMES: [&str; 2] = ["ifName", "ifDescr"];
const SYSTEM_NAME: &str = "sysName";
/// Where a collector has dropped the ifIndex, ports are numbered from here, above any that a device uses.
const FIRST_MADE_UP_INDEX: u32 = 1 << 31;
/// Numbers such as an MTU can change with no new row to show it.
const SURVEY_EVERY: Duration = Duration::from_secs(300);

/// The names of MIB objects.
pub(crate) struct SnmpNames<'a> {
    feed: &'a Feed,
    shelf: &'a Shelf<Dialect>,
    profiles: Vec<&'a Profile<Dialect>>,
    objects: Objects<'a>,
    /// Whether an interface's name is that of a physical port, for collectors that leave its type out.
    is_physical: Box<dyn Fn(&str) -> bool + Send + 'a>,
}

/// What the last survey found.
struct Surveyed<'a> {
    profile: &'a Profile<Dialect>,
    ports: Arc<Ports>,
    sensors: Arc<Sensors>,
    at: Time,
}

pub(crate) struct Reader<'a> {
    collector: Option<Collector>,
    cells: Cells<'a>,
    /// Each port's ifIndex, by its names.
    if_indexes: HashMap<String, u32>,
    outbox: Outbox<'a>,
    surveyed: Option<Surveyed<'a>>,
    uptime: Uptime,
    links: Links,
    counters: Counters<'a>,
    optics: Optics,
}

/// The row as the labels give it: by the MIB's names for its parts, or as Telegraf's one `index`.
fn labelled_row(object: &Object<'_>, point: &Point) -> Option<Vec<u32>> {
    let parts = &object.entry.index;
    if parts.is_empty() {
        return Some(vec![0]);
    }
    let part = |(position, name): (usize, &String)| {
        let any_if_index =
            || point.labels.iter().find(|(label, _)| label.to_lowercase().ends_with("ifindex"));
        let if_index = || any_if_index().filter(|_| position == 0).map(|(_, text)| text.as_str());
        let own_value = || (name == object.name).then_some(&*point.value);
        point.label(name).or_else(if_index).or_else(own_value)?.parse().ok()
    };
    let whole = || point.label("index")?.split('.').map(|arc| arc.parse().ok()).collect::<Option<Vec<_>>>();
    parts
        .iter()
        .enumerate()
        .map(part)
        .collect::<Option<_>>()
        .or_else(whole)
        .filter(|row| row.len() == parts.len())
}

impl Reader<'_> {
    /// The row of a point whose ifIndex was replaced by the port's name.
    fn named_row(&mut self, object: &Object<'_>, point: &Point) -> Option<Vec<u32>> {
        let rest = object.entry.index.get(1..).filter(|_| object.entry.is_by_port())?;
        let rest: Vec<u32> =
            rest.iter().map(|name| point.label(name)?.parse().ok()).collect::<Option<_>>()?;
        let made_up = FIRST_MADE_UP_INDEX + self.if_indexes.len() as u32;
        let if_index = *self.if_indexes.entry_ref(point.any_label(&PORT_NAMES)?).or_insert(made_up);
        Some([&[if_index][..], &rest].concat())
    }
}

impl<'a> SnmpNames<'a> {
    pub(crate) fn new(
        shelf: &'a Shelf<Dialect>,
        feed: &'a Feed,
        is_physical: impl Fn(&str) -> bool + Send + 'a,
    ) -> Self {
        let profiles: Vec<_> = shelf.allowed(feed.target().profile.as_deref()).collect();
        Self { feed, shelf, objects: Objects::new(&profiles), profiles, is_physical: Box::new(is_physical) }
    }

    fn store(&self, reader: &mut Reader<'a>, points: &[Known<Object<'a>>], left_out: &mut LeftOut<'_>) {
        let now = self.feed.now();
        let rows: Vec<_> = points.iter().map(|known| labelled_row(&known.meaning, &known.point)).collect();
        for (Known { point, meaning: object, .. }, row) in points.iter().zip(&rows) {
            let (Some(row), true) = (row, object.entry.is_by_port()) else { continue };
            let own = object.value(point).filter(|_| PORT_NAMES.contains(&object.name));
            for name in PORT_NAMES.iter().filter_map(|label| point.label(label)).chain(own) {
                *reader.if_indexes.entry_ref(name).or_default() = row[0];
            }
        }
        let mut last_labels = None;
        for (Known { point, meaning: object, .. }, row) in points.iter().zip(rows) {
            let Some(row) = row.or_else(|| reader.named_row(object, point)) else {
                left_out.add(Reason::NoPort, point);
                continue;
            };
            if last_labels.replace(&point.labels).is_none_or(|last| !Arc::ptr_eq(last, &point.labels)) {
                self.store_labels(&mut reader.cells, object, point, &row);
            }
            match object.value(point).map(|value| object.datum(value)) {
                Some(Some(datum)) => match reader.cells.put(object.oid(&row), datum, now) {
                    true => drop(reader.cells.news.insert(&object.entry.oid)),
                    false => left_out.add(Reason::Limit, point),
                },
                Some(None) if Raw::Text(&point.value).number().is_some() => left_out.add(Reason::Rate, point),
                Some(None) | None => {}
            }
        }
    }

    /// Stores the columns that the collector has looked up for the point's row, such as the port's name.
    fn store_labels(&self, cells: &mut Cells<'a>, of: &Object<'a>, point: &Point, row: &[u32]) {
        for (label, text) in point.labels.iter().filter(|(label, _)| *label != of.name) {
            let Some(object) = self.objects.get(label) else { continue };
            let row = match &object.entry.index[..] {
                [] => &[0],
                [_] if object.entry.is_by_port() && of.entry.is_by_port() => &row[..1],
                index if index == of.entry.index => row,
                _ => continue,
            };
            object.datum(text).map(|datum| cells.put(object.oid(row), datum, self.feed.now()));
        }
    }

    /// Gives a type to the ports that came without one.
    fn assume_types(&self, reader: &mut Reader<'a>) {
        for (_, &if_index) in reader.if_indexes.iter().filter(|(name, _)| (self.is_physical)(name)) {
            let oid = [IF_ENTRY, &[IF_TYPE, if_index]].concat();
            if matches!(reader.cells.value(&oid), Datum::Absent | Datum::Integer(ETHERNET)) {
                reader.cells.put(oid, Datum::Integer(ETHERNET), self.feed.now());
            }
        }
    }

    /// The profile that the system group points to, else the one that has the most of its tables here.
    fn profile(&self, cells: &Cells<'_>) -> Result<&'a Profile<Dialect>, Failure> {
        if let [only] = self.profiles[..] {
            return Ok(only);
        }
        let identity = Identity::new(&Identity::OIDS.iter().map(|oid| cells.value(oid)).collect::<Vec<_>>());
        let identified: &Profile<Dialect> = identity.profile(None, self.shelf)?;
        let tables = |profile: &&Profile<Dialect>| {
            let entries = profile.dialect.tables.values().map(|table| &*table.entry);
            entries.filter(|entry| cells.has_under(entry)).count()
        };
        let richest = self.profiles.iter().copied().rev().max_by_key(tables);
        let is_unclaimed = identified.dialect.detect.is_empty();
        Ok(richest
            .filter(|richest| is_unclaimed && tables(richest) > tables(&identified))
            .unwrap_or(identified))
    }

    async fn poll(&self, reader: &mut Reader<'a>) -> Result<(), Failure> {
        let Reader { cells, outbox, surveyed, uptime, links, counters, optics, .. } = reader;
        let (now, mut walker) = (self.feed.now(), Walker::new(&*cells, self.feed));
        if uptime.agent_restarted(&walker.scalars(Uptime::OIDS).await?, now) {
            counters.restart(|_| true);
            links.restart();
        }
        let is_current = |last: &Surveyed<'_>| !cells.reshaped && now.since(last.at) < SURVEY_EVERY;
        let Surveyed { profile, ports, sensors, .. } = match surveyed.take().filter(is_current) {
            Some(current) => surveyed.insert(current),
            None => {
                let profile = self.profile(cells)?;
                let survey = Survey::read(&mut walker, profile).await?;
                outbox.write(|writer| {
                    survey.plan(counters, links, writer);
                    profile.dialect.state_pace(None, writer);
                    uptime
                        .rebooted_at
                        .inspect(|at| writer.fact(None, FactKey::BootId, None, &at.to_string()));
                    writer.withdraw_unseen_facts();
                })?;
                surveyed.insert(Surveyed { profile, ports: survey.ports, sensors: survey.sensors, at: now })
            }
        };
        if ports.0.is_empty() {
            return Ok(());
        }
        if cells.news.contains(IF_ENTRY) || cells.news.contains(IF_X_ENTRY) {
            let broken = links.poll(&mut walker, outbox).await?.discontinuities;
            counters.restart(|port| broken.binary_search(&port).is_ok());
        }
        counters.poll(&mut walker, links, Duration::ZERO, outbox).await?;
        let Dialect { tables, sensors: rules, .. } = &profile.dialect;
        let optical =
            tables.values().filter(|table| table.columns.values().any(|column| is_optical(column.to)));
        let mut entries = optical.map(|table| &table.entry).chain(rules.iter().map(|rules| &rules.entry));
        if entries.any(|entry| cells.news.contains(&**entry)) {
            optics.poll(&mut walker, &profile.dialect, ports, sensors, outbox).await?;
        }
        outbox.flush()
    }
}

impl<'a> Vocabulary for SnmpNames<'a> {
    type Meaning = Object<'a>;
    type Reader = Reader<'a>;

    fn meaning(&self, name: &str) -> Option<Object<'a>> {
        // OpenConfig has an `ifindex` of its own.
        self.objects.behind(name).filter(|object| object.name != IF_INDEX || name.ends_with(IF_INDEX))
    }

    fn is_counter(&self, object: &Object<'a>) -> bool {
        object.is_counter
    }

    fn names_device(&self, object: &Object<'a>) -> bool {
        object.name == SYSTEM_NAME
    }

    fn device<'p>(&self, point: &'p Point) -> Option<&'p str> {
        point.any_label(&["agent_host", "source", "target", "instance"])
    }

    fn reported_name<'p>(&self, object: &Object<'a>, point: &'p Point) -> Option<&'p str> {
        object.value(point).filter(|_| self.names_device(object))
    }

    fn repeats_itself(&self, point: &Point) -> bool {
        Collector::of(point) == Collector::Telegraf
    }

    fn reader(&self, name: Name, _: &str) -> Reader<'a> {
        Reader {
            collector: None,
            cells: Cells::default(),
            if_indexes: HashMap::new(),
            outbox: Outbox::new(name, self.feed),
            surveyed: None,
            uptime: Uptime::default(),
            links: Links::default(),
            counters: Counters::default(),
            optics: Optics::default(),
        }
    }

    fn read(
        &self,
        reader: &mut Reader<'a>,
        round: Round<Object<'a>>,
        left_out: &mut LeftOut<'_>,
    ) -> Result<(), Failure> {
        reader.collector = round.points.first().map(|known| Collector::of(&known.point));
        reader.cells.news.clear();
        self.store(reader, &round.points, left_out);
        self.assume_types(reader);
        reader.cells.expire(self.feed.now());
        reader.outbox.stamp(round.stamp);
        // An agent in memory never makes a request wait.
        let polled = self.poll(reader).now_or_never().unwrap_or(Ok(()));
        reader.cells.reshaped = false;
        polled
    }

    fn kind<'r>(&'r self, reader: &'r Reader<'a>) -> Option<(&'r str, &'r str)> {
        let Surveyed { profile, ports, .. } = reader.surveyed.as_ref()?;
        (!ports.0.is_empty()).then_some((reader.collector?.name(), &profile.name))
    }

    fn advice(&self, reader: &Reader<'a>) -> Option<String> {
        Some(reader.collector?.advice(reader.surveyed.as_ref()?.profile, |oid| reader.cells.has_under(oid)))
    }
}
