//! An input that has been opened, and not yet read.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fabricscope_model::{Cable, Job, Time};
use fabricscope_recording::{Raised, Recording, counters};

use super::owners::with_one_owner;
use super::progress::{Progress, Watched};
use super::reading::{Reading, Records, Stream, to_the_second, warn};
use crate::window::{Anchor, Bounds, Window};
use crate::{BadInput, Error};

/// How much an engine with no checkpoint is given before the window, to learn what is normal.
const WARM_UP: Duration = Duration::from_secs(600);
/// How much of a metrics server is read when the window has no start.
const SERVER_WINDOW: Duration = Duration::from_secs(3600);

/// How to read any input.
pub struct Options {
    /// The fabric to take; for an input that names none, its name.
    pub fabric: Option<String>,
    /// In place of any cabling that the input holds.
    pub cabling: Option<Arc<[Cable]>>,
    /// Starts to show the progress of the task with this name.
    pub progress: fn(&'static str) -> Box<dyn Progress>,
}

impl Options {
    /// The name for a fabric that the input does not name.
    pub fn fabric_name(&self) -> &str {
        self.fabric.as_deref().unwrap_or("default")
    }
}

/// Gives the records from one time to another, under a fabric's name.
type Query = Box<dyn FnOnce(&str, Time, Time) -> Records>;

enum Source {
    Recording(Recording),
    Counters(Records),
    Server(Query),
    /// Fabrics and collectors share a topic, so its times do not only rise.
    Topic(Records),
}

/// An input that has been opened, and not yet read.
pub struct Opened {
    name: String,
    source: Source,
    options: Options,
    /// The first and the last time, where they are known before reading.
    pub span: Option<(Time, Time)>,
    /// The incidents as the collector raised them, if the input is a collector's own recording.
    pub raised: Option<Raised>,
    /// The jobs that it has recorded.
    pub(crate) jobs: Vec<Job>,
    /// The data folder that it is, with the time that each of its segments covers.
    pub(crate) folder: Option<(PathBuf, Vec<(Time, Time)>)>,
}

impl Opened {
    fn new(name: &str, source: Source, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            source,
            options,
            span: None,
            raised: None,
            jobs: Vec::new(),
            folder: None,
        }
    }

    /// Opens a recording or a counter file, with `-` for standard input, and logs what it leaves out.
    pub fn file(name: &str, options: Options) -> Result<Self, Error> {
        let path = Path::new(name);
        if Recording::is_at(path) {
            let recording = Recording::open(path).bad_input()?;
            if !path.is_dir() && recording.is_thinned_at(Time::LAST) {
                let why = "a thinned segment does not hold its incidents; give the data folder";
                return Err(anyhow!("{name}: {why}")).bad_input();
            }
            let (raised, damage) = recording.raised().bad_input()?;
            damage.iter().for_each(warn);
            let (jobs, damage) = recording.jobs().bad_input()?;
            damage.iter().for_each(warn);
            let span = recording.span().bad_input()?;
            let raised = (path.is_dir() || !raised.is_empty()).then_some(raised);
            let folder = path.is_dir().then(|| (path.to_owned(), recording.stretches()));
            return Ok(Self {
                span,
                raised,
                jobs,
                folder,
                ..Self::new(name, Source::Recording(recording), options)
            });
        }
        let counters = counter_file(path, &options).bad_input()?;
        counters.notes.iter().for_each(warn);
        let span = Some(counters.records.span());
        let records = Box::new(counters.records.map(|record| Ok(record?)));
        Ok(Self { span, ..Self::new(name, Source::Counters(records), options) })
    }

    /// The records of a topic that collectors publish to.
    pub fn topic(name: &str, records: Records, options: Options) -> Self {
        Self::new(name, Source::Topic(records), options)
    }

    /// The records that were made of what other collectors have written.
    pub fn imported(name: &str, records: Records, options: Options) -> Self {
        Self::new(name, Source::Counters(with_one_owner(records)), options)
    }

    /// A server that gives the records from one time to another, under a fabric's name.
    pub fn server(
        name: &str,
        query: impl FnOnce(&str, Time, Time) -> Records + 'static,
        options: Options,
    ) -> Self {
        Self::new(name, Source::Server(Box::new(query)), options)
    }

    /// Adds jobs. Where one is a run that it has recorded, the two are merged.
    pub fn add_jobs(&mut self, jobs: Vec<Job>) {
        self.jobs.extend(jobs);
    }

    /// Takes the incidents that were raised, unless other cabling was asked for, which may change them.
    pub(crate) fn take_valid_raised(&mut self) -> Option<Raised> {
        self.raised.take().filter(|_| self.options.cabling.is_none())
    }

    /// The same window, with both ends set if the input is a server, which has no start or end of its own.
    pub(crate) fn fill(&self, window: Window) -> Window {
        if !matches!(self.source, Source::Server(_)) {
            return window;
        }
        let to = window.to.unwrap_or(Anchor::new(None).now());
        Window { from: window.from.or(Some(to - SERVER_WINDOW)), to: Some(to) }
    }

    /// The window that `bounds` name. It is an error if the input is known to hold nothing of it.
    pub fn window(&self, bounds: Bounds) -> Result<Window, Error> {
        let window = self.fill(Anchor::new(self.span).window(bounds.from, bounds.to).bad_input()?);
        match self.span {
            Some((first, last)) if window.is_over(first) || !window.has_begun(last) => {
                let asked = [("from", window.from), ("to", window.to)];
                let asked: String = asked
                    .iter()
                    .filter_map(|(word, time)| Some(format!(" {word} {}", to_the_second((*time)?))))
                    .collect();
                Err(anyhow!(
                    "{} holds nothing{asked}: it runs from {} to {}",
                    self.name,
                    to_the_second(first),
                    to_the_second(last)
                ))
                .bad_input()
            }
            _ => Ok(window),
        }
    }

    /// Why the links' state at the window's end cannot be told, if it cannot.
    pub(crate) fn thinned_end(&self, window: Window) -> Option<String> {
        let Source::Recording(recording) = &self.source else { return None };
        let end = window.to.or(self.span.map(|span| span.1))?;
        let why =
            || format!("the recording is thinned at {}, and this needs every reading", to_the_second(end));
        recording.is_thinned_at(end).then(why)
    }

    /// The entries up to the window's end, from early enough before it for an engine to be ready at its start.
    /// `checkpoints` is false for an engine that must not inherit verdicts, as when the rules differ.
    pub fn read(self, window: Window, checkpoints: bool) -> Result<Reading, Error> {
        let checkpoints = checkpoints && self.options.cabling.is_none();
        let in_order = !matches!(self.source, Source::Topic(_));
        let mut span = self.span;
        let stream = match self.source {
            Source::Recording(recording) => {
                let from = window.from.map(|from| if checkpoints { from } else { from - WARM_UP });
                Stream::Entries(Box::new(recording.entries(from, window.to).with_kept()))
            }
            Source::Server(server) => {
                let (from, to) = (window.from.unwrap_or_default() - WARM_UP, window.to.unwrap_or_default());
                span = Some((from, to));
                Stream::Records(with_one_owner(server(self.options.fabric_name(), from, to)))
            }
            Source::Counters(records) | Source::Topic(records) => Stream::Records(records),
        };
        Ok(Reading {
            stream,
            window,
            span,
            in_order,
            checkpoints,
            fabric: self.options.fabric,
            cabling: self.options.cabling,
            cabled: BTreeSet::new(),
            held: None,
            thinned: None,
            count: 0,
            progress: (self.options.progress)("replaying"),
        })
    }
}

fn counter_file(path: &Path, options: &Options) -> anyhow::Result<counters::Counters> {
    let (name, file): (_, Box<dyn Read>) = match path.to_str() {
        Some("-") => (Path::new("standard input"), Box::new(io::stdin())),
        _ => (path, Box::new(File::open(path).with_context(|| path.display().to_string())?)),
    };
    let length = path.metadata().map(|file| file.len()).ok().filter(|&length| length > 0);
    Ok(counters::from_reader(
        name,
        Watched { file, length, position: 0, progress: (options.progress)("reading") },
        options.fabric_name(),
    )?)
}
