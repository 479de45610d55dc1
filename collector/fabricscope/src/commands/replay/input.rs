//! Opens any INPUT: a recording, a counter file, a Kafka topic or a Prometheus server.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fabricscope_model::{Cable, Incident, Input, Name, Record, Time};
use fabricscope_recording::{Entries, Entry, Recording, cabling, counters};

use super::progress::Progress;
use super::prometheus::Server;
use super::window::{Anchor, When, Window};
use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Error};
use crate::render::{clock, plain};

/// How much an engine with no checkpoint is given before the window, to learn what is normal.
const WARM_UP: Duration = Duration::from_secs(600);
/// How much of a Prometheus server is read when the window has no start.
const PROMETHEUS_WINDOW: Duration = Duration::from_secs(3600);
/// An incident's own window starts this long before its first sign, and ends no sooner than this after its last.
pub const INCIDENT_MARGIN: Duration = Duration::from_secs(120);
/// The longest that an incident is followed after its last sign, waiting for it to be resolved.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// The flags of every command that reads past counters.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct InputFlags {
    /// The cabling plan, as CSV, in place of any that the input holds.
    #[arg(long, value_name = "FILE")]
    pub links: Option<PathBuf>,
    /// The fabric to take from a Kafka topic; for a counter file or Prometheus, its name [default: default].
    #[arg(long, value_name = "NAME")]
    pub fabric: Option<String>,
    /// A collector's configuration, for its Kafka settings and its profiles.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// Which part of an input to read.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct WindowFlags {
    /// The window's start: -2h, 14:13, "2026-09-21 14:13" (both local), RFC 3339 or Unix seconds.
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub from: Option<When>,
    /// The window's end: the same forms, or +5m after the start.
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub to: Option<When>,
}

impl WindowFlags {
    /// The same flags, with each one that was not given set around `incident`.
    pub fn around(&self, incident: &Incident) -> Self {
        Self {
            from: self.from.or(Some(When::Exact(incident.started_at - INCIDENT_MARGIN))),
            to: self.to.or(incident.ended_at.map(|end| When::Exact(end + LONGEST_HOLD))),
        }
    }
}

type Records = Box<dyn Iterator<Item = anyhow::Result<Record>>>;

enum Source {
    Recording(Recording),
    Counters(Records),
    Prometheus(Box<Server>),
    /// Fabrics and collectors share a topic, so its times do not only rise.
    Topic(Records),
}

/// An input that has been opened, and not yet read.
pub struct Opened {
    name: String,
    source: Source,
    fabric: Option<String>,
    cabling: Option<Arc<[Cable]>>,
    /// The first and the last time, where they are known before reading.
    pub span: Option<(Time, Time)>,
    /// The incidents as the collector raised them, if the input is a collector's own recording.
    pub raised: Option<Vec<Incident>>,
}

/// Opens `input`, and logs what a counter file leaves out.
pub fn open(input: &str, flags: &InputFlags) -> Result<Opened, Error> {
    let cabling = flags.links.as_deref().map(cabling::read).transpose().bad_input()?.map(Arc::from);
    let (path, fabric) = (Path::new(input), flags.fabric.as_deref().unwrap_or("default"));
    let (source, span, raised) = match input.split_once("://") {
        Some(("kafka", address)) => (Source::Topic(topic(address, flags)?), None, None),
        Some(("http" | "https", _)) => {
            let server =
                Server::new(input, configuration(flags, RunFlags::default())?.profiles).bad_input()?;
            (Source::Prometheus(Box::new(server)), None, None)
        }
        Some((scheme, _)) if !path.exists() => {
            let forms =
                "a data folder, a file, kafka://BROKERS/TOPIC or a Prometheus server's http(s) address";
            return Err(anyhow!("{scheme}:// cannot be replayed; give {forms}")).bad_input();
        }
        _ if Recording::is_at(path) => {
            let recording = Recording::open(path).bad_input()?;
            let (raised, damage) = recording.incidents().bad_input()?;
            damage.iter().for_each(warn);
            let span = recording.span().bad_input()?;
            let raised = (path.is_dir() || !raised.is_empty()).then_some(raised);
            (Source::Recording(recording), span, raised)
        }
        _ => {
            let counters = counter_file(path, fabric).bad_input()?;
            counters.notes.iter().for_each(warn);
            let span = counters.records.span();
            (Source::Counters(Box::new(counters.records.map(|record| Ok(record?)))), Some(span), None)
        }
    };
    Ok(Opened { name: input.to_owned(), source, fabric: flags.fabric.clone(), cabling, span, raised })
}

fn warn(note: &fabricscope_recording::Error) {
    tracing::warn!("{}", plain(&note.to_string()));
}

fn configuration(flags: &InputFlags, mut run: RunFlags) -> Result<Config, Error> {
    run.target.config.clone_from(&flags.config);
    Config::load(&run, &[]).bad_input()
}

#[cfg(feature = "kafka")]
fn topic(address: &str, flags: &InputFlags) -> Result<Records, Error> {
    let (brokers, topic) = address.split_once('/').unwrap_or((address, ""));
    if brokers.contains('@') {
        return Err(anyhow!("Kafka's credentials go in the [kafka] table of --config, not in the address"))
            .bad_input();
    }
    let mut run = RunFlags::default();
    run.kafka = Some(brokers.to_owned()).filter(|brokers| !brokers.is_empty());
    let mut options =
        configuration(flags, run)?.kafka.context("name the brokers: kafka://BROKERS/TOPIC").bad_input()?;
    if !topic.is_empty() {
        topic.clone_into(&mut options.samples_topic);
    }
    Ok(Box::new(fabricscope_outputs::kafka::read_topic(&options)?.map(|record| Ok(record?))))
}

#[cfg(not(feature = "kafka"))]
fn topic(_: &str, _: &InputFlags) -> Result<Records, Error> {
    Err(anyhow!("this fabricscope was built without Kafka")).bad_input()
}

/// A file that shows how much of it has been read.
struct Watched {
    file: Box<dyn Read>,
    length: Option<u64>,
    position: u64,
    progress: Progress,
}

impl Read for Watched {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let share = self.length.map(|length| self.position as f64 / length as f64);
        self.progress.show(share, || format!("{} MB", self.position / 1_000_000));
        self.file.read(into).inspect(|&count| self.position += count as u64)
    }
}

fn counter_file(path: &Path, fabric: &str) -> anyhow::Result<counters::Counters> {
    let (name, file): (_, Box<dyn Read>) = match path.to_str() {
        Some("-") => (Path::new("standard input"), Box::new(io::stdin())),
        _ => (path, Box::new(File::open(path).with_context(|| path.display().to_string())?)),
    };
    let length = path.metadata().map(|file| file.len()).ok().filter(|&length| length > 0);
    Ok(counters::from_reader(
        name,
        Watched { file, length, position: 0, progress: Progress::new("reading") },
        fabric,
    )?)
}

impl Opened {
    /// The window that the flags name. It is an error if the input is known to hold nothing of it.
    pub fn window(&self, flags: &WindowFlags) -> Result<Window, Error> {
        let anchor = Anchor::new(self.span);
        let window = anchor.window(flags.from, flags.to).bad_input()?;
        match self.span {
            None if matches!(self.source, Source::Prometheus(_)) => {
                let to = window.to.unwrap_or(anchor.now());
                Ok(Window { from: window.from.or(Some(to - PROMETHEUS_WINDOW)), to: Some(to) })
            }
            Some((first, last)) if window.is_over(first) || !window.has_begun(last) => {
                let asked = [("from", window.from), ("to", window.to)];
                let asked: String = asked
                    .iter()
                    .filter_map(|(word, time)| Some(format!(" {word} {}", clock((*time)?))))
                    .collect();
                Err(anyhow!(
                    "{} holds nothing{asked}: it runs from {} to {}",
                    self.name,
                    clock(first),
                    clock(last)
                ))
                .bad_input()
            }
            _ => Ok(window),
        }
    }

    /// The entries up to the window's end, from early enough before it for an engine to be ready at its start.
    /// `checkpoints` is false for an engine that must not inherit verdicts, as when the rules differ.
    pub fn read(self, window: Window, checkpoints: bool) -> Result<Reading, Error> {
        let checkpoints = checkpoints && self.cabling.is_none();
        let in_order = !matches!(self.source, Source::Topic(_));
        let mut span = self.span;
        let stream = match self.source {
            Source::Recording(recording) => {
                let from = window.from.map(|from| if checkpoints { from } else { from - WARM_UP });
                Stream::Entries(Box::new(recording.entries(from, window.to)))
            }
            Source::Prometheus(server) => {
                let (from, to) = (window.from.unwrap_or_default() - WARM_UP, window.to.unwrap_or_default());
                span = Some((from, to));
                Stream::Records(Box::new(server.records(
                    self.fabric.as_deref().unwrap_or("default"),
                    from,
                    to,
                )))
            }
            Source::Counters(records) | Source::Topic(records) => Stream::Records(records),
        };
        Ok(Reading {
            stream,
            window,
            span,
            in_order,
            checkpoints,
            fabric: self.fabric,
            cabling: self.cabling,
            cabled: BTreeSet::new(),
            held: None,
            count: 0,
            progress: Progress::new("replaying"),
        })
    }
}

enum Stream {
    Entries(Box<Entries>),
    Records(Records),
}

/// An input being read. It logs each loss, and shows its progress.
pub struct Reading {
    stream: Stream,
    window: Window,
    span: Option<(Time, Time)>,
    in_order: bool,
    checkpoints: bool,
    fabric: Option<String>,
    cabling: Option<Arc<[Cable]>>,
    /// The fabrics that have been given `cabling`.
    cabled: BTreeSet<Name>,
    /// An entry that waits behind its fabric's cabling.
    held: Option<Entry>,
    count: u64,
    progress: Progress,
}

impl Reading {
    /// The next entry; `None` after the last.
    pub fn next_entry(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            let next = match (self.held.take(), &mut self.stream) {
                (Some(entry), _) => return Ok(Some(entry)),
                (_, Stream::Entries(entries)) => entries.next().transpose().bad_input()?,
                (_, Stream::Records(records)) => records.next().transpose()?.map(Entry::Record),
            };
            let Some(mut entry) = next else { return Ok(None) };
            let record = match &mut entry {
                Entry::Checkpoint(_) if !self.checkpoints => continue,
                Entry::Checkpoint(_) => return Ok(Some(entry)),
                Entry::Loss(loss) => {
                    warn(loss);
                    return Ok(Some(entry));
                }
                Entry::Standing(record) | Entry::Record(record) => record,
            };
            self.show_progress(record.at);
            let over = self.window.is_over(record.at);
            // Batches may be a little out of order, so only a tick proves that the window has passed.
            if over && self.in_order && matches!(record.input, Input::Tick) {
                return Ok(None);
            }
            if over || self.fabric.as_deref().is_some_and(|wanted| wanted != &*record.origin.fabric) {
                continue;
            }
            let Some(cables) = &self.cabling else { return Ok(Some(entry)) };
            if let Input::Cabling(recorded) = &mut record.input {
                *recorded = cables.clone();
            }
            if !self.cabled.contains(&record.origin.fabric) {
                self.cabled.insert(record.origin.fabric.clone());
                let cabling = Record {
                    input: Input::Cabling(cables.clone()),
                    origin: record.origin.clone(),
                    ..*record
                };
                self.held = Some(std::mem::replace(&mut entry, Entry::Standing(cabling)));
            }
            return Ok(Some(entry));
        }
    }

    fn show_progress(&mut self, at: Time) {
        self.count += 1;
        if self.count.is_multiple_of(256) {
            let share = match &self.stream {
                Stream::Entries(entries) => Some(entries.progress()),
                Stream::Records(_) => {
                    self.span.map(|(first, last)| at.since(first).div_duration_f64(last.since(first)))
                }
            };
            self.progress.show(share, || clock(at).to_string());
        }
    }
}
