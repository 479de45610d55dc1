//! The page of another collector, which may show many devices.

use std::sync::Arc;

use fabricscope_model::Time;

use super::exposition::{Line, metric_name, sample_lines};
use crate::import::Importer;
use crate::points::Point;
use crate::{Failure, Feed, Profiles};

/// infiniband_exporter can write a file for a node_exporter to serve.
const TEXT_FILE_PREFIXES: [&str; 2] = ["infiniband_switch_", "infiniband_hca_"];

pub(crate) struct ImportedPages<'a> {
    feed: &'a Feed,
    profiles: &'a Profiles,
    /// Made for the first page that needs one, since most targets are agents.
    importer: Option<Box<Importer<'a>>>,
}

impl<'a> ImportedPages<'a> {
    pub(crate) fn new(feed: &'a Feed, profiles: &'a Profiles) -> Self {
        Self { feed, profiles, importer: None }
    }

    /// Says whether the page held a new reading.
    pub(crate) fn deliver(&mut self, page: &str) -> Result<bool, Failure> {
        let importer = self.take(sample_lines(page))?;
        let is_fresh = importer.end_page()?;
        importer.check_recognised("the page").map(|()| is_fresh)
    }

    /// Reads what another collector has added to a node_exporter's page.
    pub(super) fn deliver_text_files(&mut self, page: &str) -> Result<(), Failure> {
        if !page.contains("infiniband_") {
            return Ok(());
        }
        let is_added = |line: &&str| TEXT_FILE_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
        let mut added = sample_lines(page).filter(is_added).peekable();
        if added.peek().is_some() {
            self.take(added)?.end_page()?;
        }
        Ok(())
    }

    fn take<'p>(&mut self, lines: impl Iterator<Item = &'p str>) -> Result<&mut Importer<'a>, Failure> {
        let importer = match self.importer.take() {
            Some(importer) => self.importer.insert(importer),
            None => self.importer.insert(Box::new(Importer::new(self.feed, self.profiles)?)),
        };
        let (instance, mut bad) = (self.feed.target().instance(), 0);
        for text in lines {
            if !importer.knows(metric_name(text)) {
                importer.pass_over();
            } else if let Some(line) = Line::whole(text) {
                let mut labels = line.labels();
                labels.entry("instance".into()).or_insert_with(|| instance.clone());
                let stamp = line.milliseconds.map(|at| Time::from_nanos(at.saturating_mul(1_000_000)));
                let value = Point::number(line.value);
                importer.take(Point { name: line.name.into(), labels: Arc::new(labels), value, stamp });
            } else {
                bad += 1;
            }
        }
        self.feed.count_bad(bad);
        Ok(importer)
    }
}
