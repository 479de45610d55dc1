//! Puts a server's series back into the scrapes that they came from, and hands those to their readers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Write;

use fabricscope_model::{Quality, Time, printable};

use super::SOURCE;
use super::api::{Api, Series};
use crate::import::Importer;
use crate::points::Point;
use crate::scrape::stored::StoredPages;
use crate::scrape::{agent, node_exporter};
use crate::{Failure, Feed, Profiles};

/// Whose pages a series of a fabricscope or a node_exporter was on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Scraped {
    /// By `instance` and `job`.
    Target(String, String),
    /// Backfilled samples have no target, so they go by `device`.
    Backfill(String),
}

impl Scraped {
    fn of(series: &Series) -> Self {
        let backfill = || Self::Backfill(series.labels.get("device").cloned().unwrap_or_default());
        series.target.clone().map_or_else(backfill, |(instance, job)| Self::Target(instance, job))
    }
}

/// The series as its page spelled it.
fn spelling(series: &Series) -> String {
    let mut text = format!("{}{{", series.name);
    for (name, value) in series.labels.iter() {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let _infallible = write!(text, "{name}=\"{value}\",");
    }
    text + "}"
}

fn point(series: &Series, (at, value): (Time, Box<str>)) -> Point {
    Point { name: series.name.clone(), labels: series.labels.clone(), value, stamp: Some(at) }
}

/// All that was scraped at one time.
#[derive(Default)]
pub(super) struct Moment {
    pub(super) at: Time,
    pages: BTreeMap<Scraped, String>,
    points: Vec<Point>,
}

pub(super) struct Scrapes<'a> {
    feed: &'a Feed,
    profiles: &'a Profiles,
    importer: Importer<'a>,
    /// Whether the series of fabricscopes are read.
    reads_agents: bool,
    /// Each page's reader, and whether it has failed yet.
    pages: BTreeMap<Scraped, (StoredPages, bool)>,
}

impl<'a> Scrapes<'a> {
    pub(super) fn new(feed: &'a Feed, profiles: &'a Profiles, reads_agents: bool) -> Result<Self, Failure> {
        Ok(Self {
            feed,
            profiles,
            importer: Importer::new(feed, profiles)?,
            reads_agents,
            pages: BTreeMap::new(),
        })
    }

    /// Those of the server's names that are worth reading.
    pub(super) async fn choose(&mut self, api: &Api, from: Time, to: Time) -> Result<Vec<String>, Failure> {
        let mut names = api.names(from, to).await?;
        names.retain(|name| match agent::exports(name) {
            true => self.reads_agents,
            false => node_exporter::exports(name) || self.importer.knows(name),
        });
        // Every node_exporter has these, with or without a NIC to show.
        let has_use = names.iter().any(|name| !node_exporter::is_about_itself(name));
        Ok(if has_use { names } else { Vec::new() })
    }

    /// A device's name may come from another job than its counters, and later.
    pub(super) async fn learn_device_names(
        &mut self,
        api: &Api,
        names: &[String],
        at: Time,
    ) -> Result<(), Failure> {
        let names: Vec<_> = names.iter().filter(|name| self.importer.names_device(name)).cloned().collect();
        api.latest(&names, at).await?.iter().for_each(|series| self.preview(series));
        Ok(())
    }

    fn preview(&mut self, series: &Series) {
        if let Some(sample) = series.samples.first().filter(|_| self.importer.names_device(&series.name)) {
            self.importer.preview(&point(series, sample.clone()));
        }
    }

    /// The scrapes in an answer, oldest first.
    pub(super) fn moments(&mut self, answer: Vec<Series>) -> impl Iterator<Item = Moment> + use<> {
        let mut moments = BTreeMap::<Time, Moment>::new();
        for mut series in answer {
            let is_page = agent::exports(&series.name) || node_exporter::exports(&series.name);
            let page = is_page.then(|| (Scraped::of(&series), spelling(&series)));
            if !is_page {
                self.preview(&series);
            }
            for (at, value) in std::mem::take(&mut series.samples) {
                let moment = moments.entry(at).or_insert_with(|| Moment { at, ..Moment::default() });
                match &page {
                    Some((source, spelling)) => {
                        moment.pages.entry(source.clone()).or_default().extend([spelling, " ", &value, "\n"]);
                    }
                    None => moment.points.push(point(&series, (at, value))),
                }
            }
        }
        moments.into_values()
    }

    /// Delivers an answer that has one value of each series.
    pub(super) fn deliver_at_once(&mut self, answer: Vec<Series>) -> Result<(), Failure> {
        self.moments(answer).try_for_each(|moment| self.deliver(moment))
    }

    pub(super) fn deliver(&mut self, Moment { at, pages, points }: Moment) -> Result<(), Failure> {
        pages.iter().try_for_each(|(source, page)| self.read_page(source, at, page))?;
        points.into_iter().for_each(|point| self.importer.take(point));
        self.importer.end_page().map(drop)
    }

    fn read_page(&mut self, source: &Scraped, at: Time, page: &str) -> Result<(), Failure> {
        let (Scraped::Target(name, _) | Scraped::Backfill(name)) = source;
        let (pages, failed) = match self.pages.entry(source.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert((StoredPages::new(name, self.feed.target(), self.profiles)?, false))
            }
        };
        let mut batches = pages.read(page, at).unwrap_or_else(|failure| {
            if !std::mem::replace(failed, true) {
                tracing::warn!("{}: its scrape of {at} is left out: {failure}", printable(name));
            }
            Vec::new()
        });
        batches.sort_by(|a, b| a.device.cmp(&b.device));
        batches.retain(|batch| self.feed.target().import.wants(&batch.device));
        for mut batch in batches {
            // A backfill holds a gauge only when it changes, so absence there means nothing.
            batch
                .samples
                .retain(|sample| sample.quality != Quality::Gone || matches!(source, Scraped::Target(..)));
            batch.device_time = batch.device_time.or(Some(at));
            self.importer.relay(batch);
        }
        Ok(())
    }

    pub(super) fn has_met_unknown_names(&self) -> bool {
        self.importer.has_met_unknown_names()
    }

    pub(super) fn check_recognised(&self) -> Result<(), Failure> {
        self.importer.check_recognised(SOURCE)
    }
}
