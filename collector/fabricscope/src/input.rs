//! The flags of the commands that read past counters, and the wiring of each kind of INPUT.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use fabricscope_analysis::input::{Opened, Options, Records};
use fabricscope_analysis::window::{Anchor, Bounds, When, Window};
use fabricscope_model::{Job, PortFilter, printable};
use fabricscope_recording::cabling;
use fabricscope_schedulers::slurm;
use fabricscope_sources::scrape::prometheus::{Server, TOKEN_VARIABLE};

use crate::client::Client;
use crate::config::{Config, RunFlags, secret};
use crate::outcome::{BadInput, Error};
use crate::progress;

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
    /// What the flags ask for.
    pub fn bounds(&self) -> Bounds {
        Bounds { from: self.from, to: self.to }
    }
}

/// Whom a question is put to: past counters, or a running collector.
#[derive(Debug, clap::Args)]
pub struct Source {
    /// A data folder, a counter file, or anything else that `replay` reads. Without it, a running collector is asked.
    input: Option<String>,
    #[command(flatten)]
    pub window: WindowFlags,
    #[command(flatten, next_help_heading = "With an INPUT")]
    pub flags: InputFlags,
    #[command(flatten, next_help_heading = "Without one")]
    pub client: Client,
}

impl Source {
    /// Opens the INPUT, if there is one, and gives the window that was asked for.
    pub fn open(&self) -> Result<(Option<Opened>, Window), Error> {
        let opened = self.input.as_ref().map(|name| open(name, &self.flags)).transpose()?;
        let InputFlags { links, fabric, config } = &self.flags;
        if opened.is_none() && (links.is_some() || fabric.is_some() || config.is_some()) {
            return Err(anyhow!("--links, --fabric and --config need an INPUT; --url chooses a collector"))
                .bad_input();
        }
        let anchor = Anchor::new(opened.as_ref().and_then(|opened| opened.span));
        Ok((opened, anchor.window(self.window.from, self.window.to).bad_input()?))
    }

    /// Fails if a report would be written over the INPUT.
    pub fn refuse_to_overwrite(&self, report: &Path) -> Result<(), Error> {
        self.input.iter().try_for_each(|input| refuse_to_overwrite(input, report))
    }

    /// The same as [`Self::open`], for a question that a running collector can answer only for the present.
    pub fn open_past(&self) -> Result<Option<(Opened, Window)>, Error> {
        match self.open()? {
            (Some(opened), _) => {
                Ok(Some(opened.window(self.window.bounds()).map(|window| (opened, window))?))
            }
            (None, window) if window == Window::default() => Ok(None),
            (None, _) => {
                Err(anyhow!("a collector answers for now; --from and --to need its data folder as INPUT"))
                    .bad_input()
            }
        }
    }
}

impl InputFlags {
    /// The `[history]` table of the configuration, or its defaults.
    pub fn history_options(&self) -> Result<fabricscope_history::Options, Error> {
        let configured =
            self.config.as_ref().map(|_| configuration(self, RunFlags::default())).transpose()?;
        Ok(configured.map(|config| config.history).unwrap_or_default())
    }
}

/// The flag that gives a job list.
#[derive(Debug, clap::Args)]
pub struct JobsFlag {
    /// Jobs beside those that were recorded: `sacct -P` text with its header, or the JSON of sacct or squeue.
    #[arg(long, value_name = "FILE")]
    jobs: Option<PathBuf>,
}

impl JobsFlag {
    fn read(&self) -> Result<Vec<Job>, Error> {
        let listing = self.jobs.as_deref().map(slurm::read_file).transpose().bad_input()?.unwrap_or_default();
        listing.left_out.iter().for_each(|note| tracing::warn!("{}", printable(note)));
        Ok(listing.jobs)
    }

    /// The input with these jobs too.
    pub fn add_to(&self, mut opened: Opened) -> Result<Opened, Error> {
        opened.add_jobs(self.read()?);
        Ok(opened)
    }

    /// The runs of the list; `None` without one.
    pub fn runs(&self) -> Result<Option<Vec<Job>>, Error> {
        self.jobs.as_ref().map(|_| self.read()).transpose()
    }
}

/// The flags that narrow a command to some ports.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct PortFlags {
    /// Only these devices: names with commas between them, in which * stands for any text.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    device: Vec<String>,
    /// Only these ports, written the same way.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    port: Vec<String>,
}

impl PortFlags {
    /// What the flags ask for.
    pub fn filter(&self) -> PortFilter {
        PortFilter { devices: self.device.clone(), ports: self.port.clone() }
    }
}

/// Fails if `report` is the file `input`.
pub fn refuse_to_overwrite(input: &str, report: &Path) -> Result<(), Error> {
    match report.canonicalize().ok().zip(Path::new(input).canonicalize().ok()) {
        Some((one, other)) if one == other => {
            Err(anyhow!("--report {} would overwrite the input", report.display())).bad_input()
        }
        _ => Ok(()),
    }
}

/// Opens a recording, a counter file, a Kafka topic or a Prometheus server.
pub fn open(input: &str, flags: &InputFlags) -> Result<Opened, Error> {
    let cabling = flags.links.as_deref().map(cabling::read).transpose().bad_input()?.map(Arc::from);
    let options = Options { fabric: flags.fabric.clone(), cabling, progress: progress::start };
    match input.split_once("://") {
        Some(("kafka", address)) => Ok(Opened::topic(input, topic(address, flags)?, options)),
        Some(("http" | "https", _)) => {
            let profiles = configuration(flags, RunFlags::default())?.profiles;
            let token = secret(None, TOKEN_VARIABLE).map_err(anyhow::Error::msg).bad_input()?;
            let server = Server::new(input, token, profiles).bad_input()?;
            Ok(Opened::server(input, |fabric, from, to| Box::new(server.records(fabric, from, to)), options))
        }
        Some((scheme, _)) if !Path::new(input).exists() => {
            let forms =
                "a data folder, a file, kafka://BROKERS/TOPIC or a Prometheus server's http(s) address";
            Err(anyhow!("{scheme}:// cannot be replayed; give {forms}")).bad_input()
        }
        _ => Opened::file(input, options),
    }
}

fn configuration(flags: &InputFlags, mut run: RunFlags) -> Result<Config, Error> {
    run.target.config.clone_from(&flags.config);
    Config::load(&run, &[]).bad_input()
}

#[cfg(feature = "kafka")]
fn topic(address: &str, flags: &InputFlags) -> Result<Records, Error> {
    use anyhow::Context;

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
