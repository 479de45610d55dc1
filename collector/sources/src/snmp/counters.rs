//! Polls the rows that the last survey found. A value costs a comparison with the row expected next, and no look-up.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{BatchWriter, Quality, SeriesId, Value};
use hashbrown::HashMap;

use super::agent::{Agent, Datum};
use super::dialect::Extras;
use super::links::Links;
use super::outbox::Outbox;
use super::ports::Ports;
use super::table::{self, Key, Reading};
use super::walk::{Index, Span, Walk, Walker};
use crate::Failure;
use crate::profile::{Converted, Mapping, Output, Widener};

/// The bits of the shortest frame on the wire, with its preamble and gap.
const SHORTEST_FRAME_BITS: f64 = 672.0;

/// One row of one column.
struct Source<'p> {
    row: Index,
    mapping: &'p Mapping<Extras>,
    total: usize,
    widener: Widener,
}

/// One series: the sum of its sources.
struct Total {
    series: SeriesId,
    port: u32,
    sources: u32,
    /// How many sources this poll has brought. A partial sum would look like a reset, so it is never sent.
    received: u32,
    sum: Value,
    last: u64,
    restarted: bool,
}

struct Table<'p> {
    name: &'p str,
    entry: &'p [u32],
    spans: Vec<Span>,
    /// For each span, in order of row.
    sources: Vec<Vec<Source<'p>>>,
    totals: Vec<Total>,
    /// A table that did not answer waits for the next survey, so that it does not hold up the others.
    suspended: bool,
}

/// Every series that is read at each interval.
#[derive(Default)]
pub(super) struct Counters<'p>(Vec<Table<'p>>);

impl<'p> Counters<'p> {
    /// Plans the polls of what `readings` found. Series that go on keep their history; the others are retired.
    pub(super) fn replan(&mut self, readings: &[Reading<'p>], ports: &Ports, writer: &mut BatchWriter) {
        let mut old_totals = HashMap::new();
        let mut old_wideners = HashMap::new();
        for Table { name, spans, sources, totals, .. } in std::mem::take(&mut self.0) {
            for (span, sources) in spans.iter().zip(sources) {
                let key = |source: &Source<'_>| (totals[source.total].series, span.column, source.row);
                old_wideners.extend(sources.iter().map(|source| (key(source), source.widener)));
            }
            old_totals.extend(totals.into_iter().map(|total| (total.series, (name, total))));
        }
        for reading in readings {
            let mut table = Table::plan(reading, ports, writer);
            for total in &mut table.totals {
                if let Some((name, old)) = old_totals.remove(&total.series) {
                    let same = (name, old.port, old.sources) == (table.name, total.port, total.sources);
                    (total.last, total.restarted) = (old.last, old.restarted || !same);
                }
            }
            for (span, sources) in table.spans.iter().zip(&mut table.sources) {
                for source in sources {
                    let key = (table.totals[source.total].series, span.column, source.row);
                    source.widener = old_wideners.get(&key).copied().unwrap_or_default();
                }
            }
            self.0.push(table);
        }
        old_totals.into_keys().for_each(|series| writer.retire(series));
    }

    /// Starts a new baseline for the counters of the ports that are `broken`.
    pub(super) fn restart(&mut self, broken: impl Fn(u32) -> bool) {
        for Table { sources, totals, .. } in &mut self.0 {
            for source in sources.iter_mut().flatten().filter(|source| broken(totals[source.total].port)) {
                source.widener = Widener::default();
            }
            totals.iter_mut().for_each(|total| total.restarted |= broken(total.port));
        }
    }

    /// Reads every table, `elapsed` after the last time. Returns whether every expected row came.
    pub(super) async fn poll(
        &mut self,
        walker: &mut Walker<'_, impl Agent>,
        links: &Links,
        elapsed: Duration,
        outbox: &Outbox<'_>,
    ) -> Result<bool, Failure> {
        // A device may refresh a counter less often than it is read, so growth is allowed for ten seconds at least.
        let seconds = elapsed.as_secs_f64().max(10.0);
        let most_frames =
            |port| links.speed_bps(port).map_or(u64::MAX, |bps| (bps * seconds / SHORTEST_FRAME_BITS) as u64);
        let mut complete = true;
        let agent = walker.agent;
        for table in self.0.iter_mut().filter(|table| !table.suspended && agent.has_news(table.entry)) {
            let (mut walk, mut next, mut bad) =
                (Walk::new(table.entry, &table.spans), vec![0; table.spans.len()], 0);
            while let Some(cells) = walker.step(table.name, &mut walk).await? {
                outbox.write(|writer| {
                    for cell in cells {
                        let (sources, next) = (&mut table.sources[cell.span], &mut next[cell.span]);
                        while let Some(source) =
                            sources.get_mut(*next).filter(|source| source.row <= cell.index)
                        {
                            let total = &mut table.totals[source.total];
                            if source.row == cell.index {
                                bad +=
                                    u64::from(total.add(source, &cell.datum, &most_frames, writer).is_none());
                            }
                            *next += 1;
                        }
                    }
                })?;
            }
            table.suspended = walk.fault.is_some();
            walker.feed.count_bad(bad);
            for total in &mut table.totals {
                if std::mem::take(&mut total.received) < total.sources {
                    outbox.write(|writer| writer.retire(total.series))?;
                    complete = false;
                }
            }
        }
        Ok(complete)
    }
}

impl<'p> Table<'p> {
    fn plan(reading: &Reading<'p>, ports: &Ports, writer: &mut BatchWriter) -> Self {
        let (mut totals, mut positions) = (Vec::new(), HashMap::<Key, usize>::new());
        let mut columns = BTreeMap::<u32, Vec<Source<'p>>>::new();
        for found in &reading.found {
            let (port, output, index) = found.key;
            let (Output::Signal(signal), Some(name)) = (output, ports.name(port)) else { continue };
            let total = *positions.entry(found.key).or_insert_with(|| {
                let (series, sum) = (writer.series(name, signal, index), Value::default());
                totals.push(Total { series, port, sources: 0, received: 0, sum, last: 0, restarted: false });
                totals.len() - 1
            });
            totals[total].sources += 1;
            let source =
                Source { row: found.row, mapping: found.mapping, total, widener: Widener::default() };
            columns.entry(found.column).or_default().push(source);
        }
        let mut spans = Vec::new();
        for (&column, sources) in &mut columns {
            sources.sort_by_key(|source| source.row);
            let (first, last) = (sources[0].row, sources[sources.len() - 1].row);
            let rows = || reading.rows.column(column).map(|(row, _)| row);
            let after = rows().take_while(|row| *row < first).last().unwrap_or_default();
            let expected = rows().filter(|row| (first..=last).contains(row)).count();
            spans.push(Span { column, after, until: Some((last, expected)) });
        }
        let (name, entry) = (reading.name, &*reading.table.entry);
        Self { name, entry, spans, sources: columns.into_values().collect(), totals, suspended: false }
    }
}

impl Total {
    /// Adds one source's value, and writes the series once all have come. `None` if the value is unusable.
    fn add(
        &mut self,
        source: &mut Source<'_>,
        datum: &Datum,
        most_frames: &impl Fn(u32) -> u64,
        writer: &mut BatchWriter,
    ) -> Option<()> {
        let Output::Signal(signal) = source.mapping.to else { return None };
        let narrow = match *datum {
            Datum::Counter32(count) => Some((count.into(), source.mapping.bits.unwrap_or(32))),
            _ => source.mapping.bits.and_then(|bits| Some((u64::try_from(datum.integer()?).ok()?, bits))),
        };
        let converted = match narrow.filter(|_| signal.is_cumulative()) {
            Some((count, bits)) => {
                let (wide, quality) = source.widener.widen(count, bits, most_frames(self.port));
                self.restarted |= quality == Quality::Restarted;
                table::convert(source.mapping, &Datum::Counter64(wide))
            }
            None => table::convert(source.mapping, datum),
        };
        let Converted::Sample(_, value) = converted? else { return None };
        self.sum = match self.received {
            0 => value,
            _ if signal.is_cumulative() => {
                Value::counter(self.sum.as_counter().wrapping_add(value.as_counter()))
            }
            _ => Value::gauge(self.sum.as_gauge() + value.as_gauge()),
        };
        self.received += 1;
        if self.received == self.sources {
            let fell = self.sum.as_counter() < std::mem::replace(&mut self.last, self.sum.as_counter());
            let restarted = (std::mem::take(&mut self.restarted) || fell) && signal.is_cumulative();
            writer.push_with(
                self.series,
                self.sum,
                if restarted { Quality::Restarted } else { Quality::Good },
            );
        }
        Some(())
    }
}
