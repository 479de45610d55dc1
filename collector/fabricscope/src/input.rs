//! The flags of the commands that read past counters, and the wiring of each kind of INPUT.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use fabricscope_analysis::input::{Opened, Options};
use fabricscope_analysis::window::{Anchor, Bounds, When, Window};
use fabricscope_model::{Job, PortFilter, printable};
use fabricscope_schedulers::slurm;
use fabricscope_sources::scrape::prometheus;
use fabricscope_sources::{Address, import};

use crate::client::Client;
use crate::config::{Config, RunFlags, links, named_files};
use crate::outcome::{BadInput, Error};
use crate::overwrite::refuse_to_overwrite;
use crate::progress;

/// The flags of every command that reads past counters.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct InputFlags {
    /// The cabling plan, in place of any that the input holds: a file in any known format, or a NetBox's address.
    #[arg(long, value_name = "FILE|URL")]
    pub links: Option<PathBuf>,
    /// The fabric to take from a Kafka topic; for a counter file or Prometheus, its name [default: default].
    #[arg(long, value_name = "NAME")]
    pub fabric: Option<String>,
    /// A collector's configuration, for its Kafka settings, its profiles and its [defaults]; in a replay, also for its labels.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The tenant to ask a Thanos or Mimir for.
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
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
        let InputFlags { links, fabric, config, tenant } = &self.flags;
        if opened.is_none() && (links.is_some() || fabric.is_some() || config.is_some() || tenant.is_some()) {
            return Err(anyhow!(
                "--links, --fabric, --config and --tenant need an INPUT; --url chooses a collector"
            ))
            .bad_input();
        }
        let anchor = Anchor::new(opened.as_ref().and_then(|opened| opened.span));
        Ok((opened, anchor.window(self.window.from, self.window.to).bad_input()?))
    }

    /// Fails if the `output` that `flag` names is a file that is read.
    pub fn refuse_to_overwrite(&self, flag: &str, output: &Path) -> Result<(), Error> {
        refuse_to_overwrite(self.client.files(), flag, output)?;
        self.flags.refuse_to_overwrite(self.input.as_deref(), flag, output)
    }

    /// The cabling plan, if it was given with no INPUT.
    pub fn only_links(&self) -> Option<&Path> {
        self.flags.links.as_deref().filter(|_| self.input.is_none())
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
    /// The configuration that `--config` names, or the default one.
    pub fn configuration(&self) -> Result<Config, Error> {
        let mut run = RunFlags::default();
        (run.target.config, run.target.tenant) = (self.config.clone(), self.tenant.clone());
        Config::load(&run, &[]).bad_input()
    }

    /// Fails if the `output` that `flag` names is the INPUT, or a file that these flags or the configuration name.
    pub fn refuse_to_overwrite(&self, input: Option<&str>, flag: &str, output: &Path) -> Result<(), Error> {
        let configured = self.config.as_deref().map(named_files).unwrap_or_default();
        let given = [input.map(Path::new), self.links.as_deref(), self.config.as_deref()];
        refuse_to_overwrite(
            given.into_iter().chain(configured.iter().map(|file| Some(&**file))),
            flag,
            output,
        )
    }

    /// The `[history]` table of the configuration, or its defaults.
    pub fn history_options(&self) -> Result<fabricscope_history::Options, Error> {
        let configured = self.config.as_ref().map(|_| self.configuration()).transpose()?;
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
    /// The list's file.
    pub fn file(&self) -> Option<&Path> {
        self.jobs.as_deref()
    }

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
    /// Only these devices, as leaf03,gpu[001-004],spine*. Case and domains do not matter.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    device: Vec<String>,
    /// Only these ports, written the same way.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    port: Vec<String>,
}

impl PortFlags {
    /// What the flags ask for.
    pub fn filter(&self) -> PortFilter {
        PortFilter::new(&self.device, &self.port)
    }
}

/// Opens a recording, a file, a Kafka topic or a Prometheus server.
pub fn open(input: &str, flags: &InputFlags) -> Result<Opened, Error> {
    let plan = flags.links.as_deref().map(links::read).transpose().bad_input()?;
    let (cabling, node_names) = plan.map(|plan| (Arc::from(plan.cables), plan.node_names)).unzip();
    let options = Options { fabric: flags.fabric.clone(), cabling, progress: progress::start };
    let config =
        || flags.configuration().map(|config| config.with_node_names(node_names.unwrap_or_default()));
    match input.split_once("://") {
        #[cfg(feature = "kafka")]
        Some(("kafka", _)) => crate::topics::open(input, &config()?, options),
        #[cfg(not(feature = "kafka"))]
        Some(("kafka", _)) => Err(anyhow!("this fabricscope was built without Kafka")).bad_input(),
        Some(("http" | "https", _)) => server(input, config()?, options),
        Some((scheme, _)) if !Path::new(input).exists() => {
            let forms =
                "a data folder, a file, kafka://BROKERS/TOPIC or a Prometheus server's http(s) address";
            Err(anyhow!("{scheme}:// cannot be replayed; give {forms}")).bad_input()
        }
        _ if import::is_saved_stream(Path::new(input)) => {
            let (config, name) = (config()?, input.to_owned());
            let target =
                config.target_at(&Address::Topic { brokers: String::new(), topic: name }).bad_input()?;
            let records =
                import::file_records(Path::new(input), options.fabric_name(), target, config.profiles);
            Ok(Opened::imported(input, records.bad_input()?, options))
        }
        _ => Opened::file(input, options),
    }
}

fn server(input: &str, config: Config, options: Options) -> Result<Opened, Error> {
    let (address, user) = prometheus::address(input).bad_input()?;
    let mut target = config.target_at(&address).bad_input()?;
    // FABRICSCOPE_TOKEN is a collector's, and is not for a server that was named only here.
    target.credentials.token = None;
    target.import.user = user.or(target.import.user);
    let query = move |fabric: &str, from, to| prometheus::replay(target, config.profiles, fabric, from, to);
    Ok(Opened::server(&address.to_string(), query, options))
}
