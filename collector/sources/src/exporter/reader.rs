//! One device's points, mapped by the table of its exporter's profile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fabricscope_model::{
    BatchWriter, FactKey, Name, NodeName, Protocol, Quality, Role, SeriesId, Time, Value, parse_guid,
    short_host_name,
};

use super::dialect::{Dialect, Extras};
use crate::points::{Known, LeftOut, Point, Reason, Round, Vocabulary, flattened};
use crate::profile::{Converted, Dialect as _, Mapping, Output, Profile, Raw};
use crate::{Failure, Feed};

/// An exporter may serve sets of counters at different paces, so a series is gone only after this long.
const RETIRE_EVERY: Duration = Duration::from_secs(900);

/// A metric of the profile, by its name there. One with no mapping has only labels to give.
#[derive(Clone, Copy)]
pub(crate) struct Metric<'a>(&'a str, Option<&'a Mapping<Extras>>);

/// The names of one exporter.
pub(crate) struct ExporterNames<'a> {
    feed: &'a Feed,
    profile: &'a Profile<Dialect>,
    /// The `names` option, by GUID.
    given_names: BTreeMap<u64, &'a str>,
}

/// The latest value of each metric that feeds one series, by its rank and name.
type Parts<'a> = BTreeMap<(u8, &'a str), (Value, Quality)>;

pub(crate) struct Reader<'a> {
    writer: BatchWriter,
    /// Names the ports of an InfiniBand node.
    node: Option<(u64, NodeName)>,
    parts: BTreeMap<SeriesId, Parts<'a>>,
    outputs: BTreeSet<Output>,
    retired_at: Time,
}

impl<'a> ExporterNames<'a> {
    pub(crate) fn new(profile: &'a Profile<Dialect>, feed: &'a Feed) -> Self {
        let given =
            feed.target().import.names.iter().filter_map(|(key, name)| Some((parse_guid(key)?, &**name)));
        Self { feed, profile, given_names: given.collect() }
    }

    fn port(&self, reader: &Reader<'_>, point: &Point) -> Option<Name> {
        let port = point.any_label(&self.profile.dialect.labels.port)?;
        match &reader.node {
            Some((_, node)) => port.parse().ok().map(|number| node.port(number)),
            None => Some(port.into()),
        }
    }

    fn state_neighbor(&self, writer: &mut BatchWriter, port: &str, point: &Point) -> Option<()> {
        let labels = &self.profile.dialect.labels;
        let guid = parse_guid(point.any_label(&labels.peer)?).filter(|&guid| guid != 0)?;
        let number = point.any_label(&labels.peer_port)?.parse().ok()?;
        let description = self.given_names.get(&guid).copied().or(point.any_label(&labels.peer_name));
        let peer = NodeName::of(guid, description, None);
        writer.fact(Some(port), FactKey::NeighborName, None, &peer.device);
        writer.fact(Some(port), FactKey::NeighborPort, None, &peer.port(number));
        writer.fact(Some(port), FactKey::NeighborChassisId, None, &format!("{guid:#018x}"));
        Some(())
    }

    /// Gives the series that has a new part, and whether that is a part which it did not have.
    fn take(
        &self,
        reader: &mut Reader<'a>,
        Known { point, meaning: Metric(metric, mapping), .. }: &Known<Metric<'a>>,
    ) -> Result<Option<(SeriesId, bool)>, Reason> {
        let port = self.port(reader, point);
        if let Some(port) = port.as_deref().filter(|_| reader.node.is_some()) {
            reader.writer.fact(Some(port), FactKey::LinkLayer, None, "infiniband");
            self.state_neighbor(&mut reader.writer, port, point);
        }
        let Some(mapping) = mapping else { return Ok(None) };
        let (port, Extras { index, rank, stops_at }) = (port.ok_or(Reason::NoPort)?, &mapping.extras);
        let index = index.as_ref().map(|label| point.label(label)?.parse().ok());
        let index = index.map(|index| index.ok_or(Reason::NoPort)).transpose()?;
        let raw = Raw::Text(&point.value);
        reader.outputs.insert(mapping.to);
        match mapping.convert(raw) {
            Some(Converted::Sample(signal, value)) => {
                let is_stuck = stops_at.is_some() && raw.count() == *stops_at;
                let quality = if is_stuck { Quality::Saturated } else { Quality::Good };
                let series = reader.writer.series(&port, signal, index);
                let parts = reader.parts.entry(series).or_default();
                Ok(Some((series, parts.insert((*rank, metric), (value, quality)).is_none())))
            }
            Some(Converted::Fact(key, text)) => {
                reader.writer.fact(Some(&port), key, index, &text);
                Ok(None)
            }
            None if self.is_counter(&Metric(metric, Some(mapping))) && raw.number().is_some() => {
                Err(Reason::Rate)
            }
            None => Ok(None),
        }
    }
}

impl Reader<'_> {
    fn send_sum(&mut self, series: SeriesId, has_new_part: bool) {
        let parts = &self.parts[&series];
        let best = parts.keys().next().map(|(rank, _)| *rank);
        let parts = parts.iter().filter(|((rank, _), _)| Some(*rank) == best).map(|(_, part)| *part);
        let add = |(a, first): (Value, Quality), (b, second): (Value, Quality)| {
            (Value::counter(a.as_counter().wrapping_add(b.as_counter())), first.max(second))
        };
        let is_counter = self.writer.layout().series(series).signal.is_cumulative();
        let Some((sum, quality)) = parts.take(if is_counter { usize::MAX } else { 1 }).reduce(add) else {
            return;
        };
        let is_rebased = has_new_part && is_counter && self.parts[&series].len() > 1;
        self.writer.push_with(
            series,
            sum,
            if is_rebased { quality.max(Quality::Restarted) } else { quality },
        );
    }
}

impl<'a> Vocabulary for ExporterNames<'a> {
    type Meaning = Metric<'a>;
    type Reader = Reader<'a>;

    const NAME_LABELS: &'static [&'static str] = &[];

    fn meaning(&self, name: &str) -> Option<Metric<'a>> {
        let Dialect { prefix, info, metrics, .. } = &self.profile.dialect;
        let spelled = |name: &str| format!("_{}", flattened(name).to_lowercase().trim_end_matches("_total"));
        let name = spelled(name);
        let mapped = metrics.iter().map(|(metric, mapping)| Metric(metric, Some(mapping)));
        let mut all = mapped.chain(info.iter().map(|metric| Metric(metric, None)));
        all.find(|Metric(metric, _)| name.ends_with(&spelled(&format!("{prefix}{metric}"))))
    }

    fn is_counter(&self, Metric(_, mapping): &Metric<'a>) -> bool {
        mapping.is_some_and(|mapping| matches!(mapping.to, Output::Signal(signal) if signal.is_cumulative()))
    }

    fn names_device(&self, Metric(_, mapping): &Metric<'a>) -> bool {
        mapping.is_none()
    }

    fn device<'p>(&self, point: &'p Point) -> Option<&'p str> {
        point.any_label(&self.profile.dialect.labels.device)
    }

    fn key(&self, device: &str) -> String {
        let guid = parse_guid(device).filter(|_| self.profile.dialect.infiniband);
        guid.map_or_else(|| device.to_owned(), |guid| format!("{guid:#018x}"))
    }

    fn reported_name<'p>(&self, _: &Metric<'a>, point: &'p Point) -> Option<&'p str> {
        point.any_label(&self.profile.dialect.labels.name)
    }

    fn device_name(&self, key: &str, reported: Option<&str>) -> String {
        match parse_guid(key).filter(|_| self.profile.dialect.infiniband) {
            Some(guid) => NodeName::of(guid, reported, self.profile.dialect.role).to_string(),
            None => short_host_name(reported.unwrap_or(key)).to_owned(),
        }
    }

    fn reader(&self, name: Name, key: &str) -> Reader<'a> {
        let Dialect { infiniband, role, .. } = self.profile.dialect;
        let guid = parse_guid(key).filter(|_| infiniband);
        let node = guid.map(|guid| (guid, NodeName::of(guid, Some(&name), role)));
        let writer = match &node {
            Some((_, node)) => BatchWriter::new(node.device.clone(), Protocol::Infiniband),
            None => BatchWriter::new(name, Protocol::Scrape),
        };
        Reader { writer, node, parts: BTreeMap::new(), outputs: BTreeSet::new(), retired_at: self.feed.now() }
    }

    fn read(
        &self,
        reader: &mut Reader<'a>,
        round: Round<Metric<'a>>,
        left_out: &mut LeftOut<'_>,
    ) -> Result<(), Failure> {
        let mut news = BTreeMap::<SeriesId, bool>::new();
        for known in &round.points {
            match self.take(reader, known) {
                Ok(Some((series, is_new))) => *news.entry(series).or_default() |= is_new,
                Ok(None) => {}
                Err(reason) => left_out.add(reason, &known.point),
            }
        }
        news.into_iter().for_each(|(series, has_new_part)| reader.send_sum(series, has_new_part));
        let (now, Reader { writer, node, retired_at, .. }) = (self.feed.now(), reader);
        let is_adapter = node.as_ref().is_some_and(|(_, node)| node.is_adapter());
        let role = self.profile.dialect.role.or(is_adapter.then_some(Role::Host));
        writer.fact(None, FactKey::Role, None, role.map_or("", Role::name));
        writer.fact(None, FactKey::Platform, None, &self.profile.name);
        if let Some((guid, _)) = node.as_ref().filter(|_| !is_adapter) {
            writer.fact(None, FactKey::ChassisId, None, &format!("{guid:#018x}"));
        }
        if now.since(*retired_at) >= RETIRE_EVERY {
            writer.retire_unseen();
            *retired_at = now;
        }
        self.feed.deliver(writer, now, round.stamp)
    }

    fn kind<'r>(&'r self, _: &'r Reader<'a>) -> Option<(&'r str, &'r str)> {
        Some((&self.profile.dialect.collector, &self.profile.name))
    }

    fn advice(&self, reader: &Reader<'a>) -> Option<String> {
        let Profile { about, dialect, .. } = self.profile;
        let missing = dialect.outputs().into_iter().filter(|output| !reader.outputs.contains(output));
        let lines: BTreeSet<_> = missing.filter_map(|output| about.enable.get(&output)).collect();
        Some(lines.into_iter().map(|line| format!("{line}\n")).collect())
    }
}
