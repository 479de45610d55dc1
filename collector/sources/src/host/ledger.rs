//! From readings to series: picks one source for each, adds up its parts, widens them and marks every restart.

use std::time::Duration;

use fabricscope_model::{BatchWriter, FactKey, Name, Protocol, Quality, SeriesId, Signal, Time, Value};
use hashbrown::HashMap;

use super::dialect::Source;
use super::reading::{Part, Rank, Reading, priorities};
use super::watched::{Watched, platform};
use crate::profile::{Converted, Raw, Widener};

/// How long a series stays unknown before a lesser source may stand in. The kernel's byte count in place of the
/// port's, for one failed call, would be a fall and then a spike.
const STAND_IN_AFTER: Duration = Duration::from_secs(60);
/// Narrow counters count errors and events. A fall that would need more of them than this is a reset.
const MOST_EVENTS_A_SECOND: f64 = 20e6;

struct Term {
    part: (usize, bool),
    last: u64,
    widener: Widener,
}

/// What a series was last made of.
struct History {
    rank: Rank,
    instance: Option<u64>,
    terms: Vec<Term>,
    at: Time,
}

impl History {
    fn start(parts: &[&Part], instance: Option<u64>, at: Time) -> Self {
        let term = |part: &&Part| Term { part: part.id(), last: 0, widener: Widener::default() };
        Self { rank: parts[0].rank(), instance, terms: parts.iter().map(term).collect(), at }
    }

    fn continues(&self, parts: &[&Part]) -> bool {
        let ids = self.terms.iter().map(|term| term.part);
        self.rank == parts[0].rank() && ids.eq(parts.iter().map(|part| part.id()))
    }

    fn add_up(&mut self, parts: &[&Part], at: Time, mut quality: Quality) -> Option<(Value, Quality)> {
        let elapsed = at.since(std::mem::replace(&mut self.at, at)).as_secs_f64().max(1.0);
        let mut sum = 0_u64;
        for (Part { entry, raw, of_functions, .. }, term) in parts.iter().zip(&mut self.terms) {
            let fell = *raw < std::mem::replace(&mut term.last, *raw) && entry.signal.is_cumulative();
            let (total, own) = match entry.mapping.bits.filter(|_| !of_functions) {
                _ if entry.mapping.extras.stops_at == Some(*raw) => (*raw, Quality::Saturated),
                Some(bits) => term.widener.widen(*raw, bits, (elapsed * MOST_EVENTS_A_SECOND) as u64),
                None => (*raw, if fell { Quality::Restarted } else { Quality::Good }),
            };
            let Converted::Sample(_, value) = entry.mapping.convert(Raw::Unsigned(total))? else {
                return None;
            };
            if !entry.signal.is_cumulative() {
                return Some((value, Quality::Good));
            }
            (sum, quality) = (sum.wrapping_add(value.as_counter()), quality.max(own));
        }
        Some((Value::counter(sum), quality))
    }
}

/// One host's series.
pub(crate) struct Ledger {
    pub(crate) writer: BatchWriter,
    histories: HashMap<SeriesId, History>,
}

impl Ledger {
    pub(crate) fn new(device: Name, protocol: Protocol) -> Self {
        Self { writer: BatchWriter::new(device, protocol), histories: HashMap::new() }
    }

    /// States the facts about the whole host, and gives the name of the profile that speaks for it.
    pub(crate) fn describe_host<'a>(
        &mut self,
        software: &str,
        ports: impl Iterator<Item = &'a Watched>,
    ) -> &'a str {
        let platform = platform(ports);
        for (key, value) in
            [(FactKey::Role, "host"), (FactKey::Software, software), (FactKey::Platform, platform)]
        {
            self.writer.fact(None, key, None, value);
        }
        platform
    }

    /// Writes everything that is known of a port at time `at`. Gives a note if much of it is out of sight.
    pub(crate) fn write(&mut self, watched: &Watched, readings: &[&Reading], at: Time) -> Option<String> {
        let (port, host) = (&watched.port, self.writer.device().clone());
        let all = readings.iter().flat_map(|reading| &reading.parts);
        let mut parts: Vec<_> = all.filter(|part| port.admits(part.source, &part.entry)).collect();
        let is_hidden = is_port_hidden(&parts);
        parts.retain(|part| if is_hidden { is_seen_by_a_function(part) } else { !is_function_only(part) });
        parts.sort_by_key(|part| (part.entry.signal, part.entry.index, part.rank(), part.id()));
        // Some drivers list a name twice.
        parts.dedup_by_key(|part| (part.source, part.id()));
        for offers in
            parts.chunk_by(|a, b| (a.entry.signal, a.entry.index) == (b.entry.signal, b.entry.index))
        {
            let best = offers.partition_point(|part| part.rank() == offers[0].rank());
            self.write_series(watched, &offers[..best], at);
        }
        for &(signal, index, value) in readings.iter().flat_map(|reading| &reading.gauges) {
            self.writer.sample(&port.name, signal, index, Value::gauge(value));
        }

        let mut state = |key, value: &str| self.writer.fact(Some(&port.name), key, None, value);
        port.describe(&host, &mut state);
        let facts = || readings.iter().flat_map(|reading| &reading.facts);
        facts().for_each(|(key, value)| state(*key, value));
        let listed =
            parts.iter().any(|part| (part.source, part.entry.signal) == (Source::Ethtool, Signal::RxBytes));
        if watched.net.dialect.lists_only_pfc_priorities
            && listed
            && !is_hidden
            && facts().all(|(key, _)| *key != FactKey::PfcPriorities)
        {
            let pauses = parts.iter().filter(|part| part.entry.signal == Signal::PfcRxFrames);
            let enabled = pauses.filter_map(|part| part.entry.index).fold(0, |bits, index| bits | 1 << index);
            state(FactKey::PfcPriorities, &priorities(enabled));
        }
        parts.iter().any(|part| is_function_only(part) && part.raw > 0).then(|| {
            format!(
                "{}: this function may not read its port's pause and errors; watch the host or the switch",
                port.name
            )
        })
    }

    fn write_series(&mut self, watched: &Watched, parts: &[&Part], at: Time) {
        let (port, Part { source, entry, .. }) = (&watched.port, parts[0]);
        let series = self.writer.series(&port.name, entry.signal, entry.index);
        let start = || History::start(parts, port.instance(*source), at);
        let history = self.histories.entry(series).or_insert_with(start);
        let same_device = history.instance == port.instance(history.rank.0);
        let mut quality = Quality::Good;
        if !(same_device && history.continues(parts)) {
            let lesser = (parts[0].rank(), history.terms.len()) > (history.rank, parts.len());
            if same_device && lesser && at.since(history.at) < STAND_IN_AFTER {
                return;
            }
            (*history, quality) = (start(), Quality::Restarted);
        }
        if let Some((value, quality)) = history.add_up(parts, at, quality) {
            self.writer.push_with(series, value, quality);
        }
    }
}

fn is_function_only(part: &Part) -> bool {
    part.entry.mapping.extras.function_only
}

/// Whether the driver lists the port's counters and leaves them at zero, as it does in a guest.
fn is_port_hidden(parts: &[&Part]) -> bool {
    let is_traffic = |part: &Part| matches!(part.entry.signal, Signal::RxBytes | Signal::TxBytes);
    let mut of_the_port = parts
        .iter()
        .filter(|part| part.source == Source::Ethtool && is_traffic(part) && !is_function_only(part));
    parts.iter().any(|part| is_function_only(part)) && of_the_port.all(|part| part.raw == 0)
}

fn is_seen_by_a_function(part: &Part) -> bool {
    let is_carrier = (part.source, part.entry.signal) == (Source::Netdev, Signal::LinkDowns);
    is_function_only(part) || part.source == Source::HwCounters || is_carrier
}
