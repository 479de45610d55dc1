//! Takes the points of one source, whichever collectors wrote them.

use std::collections::BTreeSet;
use std::time::Duration;

use fabricscope_model::{Batch, Time, printable};

use super::devices::{Devices, Family};
use super::pace::Pace;
use crate::exporter::ExporterNames;
use crate::gnmi::{self, GnmiNames};
use crate::host::NicNames;
use crate::points::{LeftOut, Point, words};
use crate::snmp::SnmpNames;
use crate::{Failure, FailureKind, Feed, Profiles};

/// How many unknown names are shown when none is known.
const EXAMPLES: usize = 8;
/// The first words of what any program says about itself, which make poor examples.
const HOUSEKEEPING: [&str; 6] = ["go", "process", "promhttp", "scrape", "up", "python"];
const NOT_KNOWN: &str = "its metrics are neither an agent's, nor the counters of ports from gnmic, Telegraf, \
                         snmp_exporter, infiniband_exporter or UFM";
/// Summing up reads every device. It is done at waits that double up to this, since a device's vendor may show only in
/// a later scrape.
const SUM_UP_EVERY: Duration = Duration::from_secs(600);

pub(crate) struct Importer<'a> {
    feed: &'a Feed,
    /// The surest names first: a gNMI path may be known by its last two words alone.
    families: Vec<Box<dyn Family + 'a>>,
    left_out: LeftOut<'a>,
    pace: Pace,
    /// The first few unknown names, with the housekeeping last.
    unknown: BTreeSet<(bool, String)>,
    /// The first time and the last.
    summed_up_at: Option<(Time, Time)>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(feed: &'a Feed, profiles: &'a Profiles) -> Result<Self, Failure> {
        let exporters = profiles.exporter.iter().map(|of| Devices::boxed(ExporterNames::new(of, feed), feed));
        let is_physical = |interface: &str| gnmi::is_physical(&profiles.gnmi, interface);
        let protocols = [
            Devices::boxed(NicNames::new(&profiles.nic, feed)?, feed),
            Devices::boxed(SnmpNames::new(&profiles.snmp, feed, is_physical), feed),
            Devices::boxed(GnmiNames::new(&profiles.gnmi, feed), feed),
        ];
        Ok(Self {
            feed,
            families: exporters.chain(protocols).collect(),
            left_out: LeftOut::new(feed),
            pace: Pace::default(),
            unknown: BTreeSet::new(),
            summed_up_at: None,
        })
    }

    fn family(&mut self, name: &str) -> Option<usize> {
        let found = self.families.iter_mut().position(|family| family.knows(name));
        if found.is_none() && self.summed_up_at.is_none() {
            let is_housekeeping = words(name).next().is_some_and(|word| HOUSEKEEPING.contains(&word));
            self.unknown.insert((is_housekeeping, printable(name)));
            (self.unknown.len() > EXAMPLES).then(|| self.unknown.pop_last());
        }
        found
    }

    pub(crate) fn knows(&mut self, name: &str) -> bool {
        self.family(name).is_some()
    }

    pub(crate) fn has_met_unknown_names(&self) -> bool {
        !self.unknown.is_empty()
    }

    /// Whether points of this name say what their device is called.
    pub(crate) fn names_device(&mut self, name: &str) -> bool {
        self.family(name).is_some_and(|family| self.families[family].names_device(name))
    }

    /// Learns a device's name ahead of its first round, which may not hold it.
    pub(crate) fn preview(&mut self, point: &Point) {
        self.family(&point.name).into_iter().for_each(|family| self.families[family].preview(point));
    }

    pub(crate) fn take(&mut self, point: Point) {
        match self.family(&point.name) {
            Some(family) => self.families[family].take(point, &mut self.left_out),
            None => self.pass_over(),
        }
    }

    /// Counts a value whose name is not known.
    pub(crate) fn pass_over(&mut self) {
        self.left_out.pass_over();
    }

    /// Delivers a batch that another reader has made of the same source.
    pub(crate) fn relay(&mut self, batch: Batch) {
        self.pace.note(&batch.device, self.feed.now());
        self.feed.relay(batch);
    }

    /// Delivers what was taken from a page, and says whether any device had a new reading.
    pub(crate) fn end_page(&mut self) -> Result<bool, Failure> {
        self.flush(true)
    }

    /// Delivers what has been taken from a stream so far.
    pub(crate) fn end_messages(&mut self) -> Result<bool, Failure> {
        self.flush(false)
    }

    fn flush(&mut self, is_page: bool) -> Result<bool, Failure> {
        let mut is_fresh = false;
        for family in &mut self.families {
            is_fresh |= family.flush(is_page, &mut self.pace, &mut self.left_out)?;
        }
        self.left_out.report();
        self.pace.review(self.feed);
        let is_due = self
            .summed_up_at
            .is_none_or(|(first, last)| self.feed.now().since(last) >= last.since(first).min(SUM_UP_EVERY));
        if is_fresh && (is_due || self.feed.once()) {
            self.sum_up();
        }
        Ok(is_fresh)
    }

    fn sum_up(&mut self) {
        let recognised: Vec<_> = self.families.iter().flat_map(|family| family.recognised()).collect();
        if !recognised.is_empty() {
            let now = self.feed.now();
            self.summed_up_at = Some((self.summed_up_at.map_or(now, |(first, _)| first), now));
            self.feed.set_recognised(recognised);
        }
    }

    /// Fails, with examples of what was seen, if nothing so far has given a sample. `source` is what held them.
    pub(crate) fn check_recognised(&self, source: &str) -> Result<(), Failure> {
        let status = self.feed.status();
        if status.counts.samples > 0 {
            return Ok(());
        }
        let examples: Vec<_> = self.unknown.iter().map(|(_, name)| name.as_str()).collect();
        let detail = if !status.notes.is_empty() {
            format!("nothing in {source} can be used: {}", status.notes.join("; "))
        } else if !self.feed.target().import.devices.is_empty() {
            format!("nothing in {source} is of a device that import.devices names")
        } else if examples.is_empty() {
            format!("nothing in {source} is recognised: it has no metrics at all")
        } else {
            format!("nothing in {source} is recognised: {NOT_KNOWN}. It has {}", examples.join(", "))
        };
        Err(Failure::new(FailureKind::Protocol, detail))
    }
}
