//! `--report` and `--serve`: a replay as pages.

use std::fs::File;
use std::io::BufWriter;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use fabricscope_analysis::replay::{Chronicle, Player, Replay, Review};
use fabricscope_console::{Console, Recorded};
use fabricscope_model::{Incident, Input};
use fabricscope_recording::{Entry, InForce, ParquetWriter, Recording};
use tempfile::TempPath;
use tokio::signal::unix::{SignalKind, signal};

use crate::collector::block_on;
use crate::config::{Config, RunFlags, parse_listen};
use crate::input::InputFlags;
use crate::outcome::{BadInput, Error, Outcome, Verdict};
use crate::server::Server;

/// How to show a replay, besides as text.
#[derive(Debug, clap::Args)]
pub struct ShowFlags {
    /// Write a post-mortem as one self-contained HTML file.
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,
    /// Then serve the console on the replay, until stopped.
    #[arg(long)]
    serve: bool,
    /// Where to serve it [default: 127.0.0.1:9780].
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, requires = "serve")]
    listen: Option<SocketAddr>,
}

/// A report is passed around, so it names neither the user's folders nor what an address may hold.
fn public_name(input: &str) -> String {
    match input.parse::<reqwest::Url>() {
        Ok(url) if url.has_host() => format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default()),
        _ if input == "-" => "standard input".into(),
        _ => Path::new(input).file_name().map_or(input.into(), |name| name.to_string_lossy().into_owned()),
    }
}

/// The report or the server, waiting for the replay to end.
pub struct Show {
    input: String,
    review: Review,
    /// Only the served console shows the links' health.
    chronicle: Option<Chronicle>,
    report: Option<PathBuf>,
    server: Option<Config>,
    /// A counter file, a topic or a pipe cannot be read again for each chart, so it is copied as it plays.
    copy: Option<(ParquetWriter<BufWriter<File>>, TempPath)>,
    copy_started: bool,
    recording: PathBuf,
}

impl Show {
    /// `None` if the flags ask for neither.
    pub fn new(
        flags: &ShowFlags,
        input: &str,
        of: &InputFlags,
        replay: &Replay,
    ) -> Result<Option<Self>, Error> {
        if flags.report.is_none() && !flags.serve {
            return Ok(None);
        }
        let mut run = RunFlags::default();
        (run.listen, run.target.config) = (flags.listen, of.config.clone());
        let server = flags.serve.then(|| Config::load(&run, &[])).transpose().bad_input()?;
        let (mut copy, mut recording) = (None, PathBuf::from(input));
        if !Recording::is_at(&recording) {
            let file = tempfile::NamedTempFile::with_prefix("fabricscope-")
                .context("no temporary file; set TMPDIR")?;
            let (file, path) = file.into_parts();
            recording = path.to_path_buf();
            copy = Some((ParquetWriter::new(BufWriter::new(file))?, path));
        }
        let (input, review, report) = (public_name(input), Review::new(replay.window), flags.report.clone());
        let chronicle = server.as_ref().map(|config| replay.chronicle(config.history)).transpose()?;
        Ok(Some(Self { input, review, chronicle, report, server, copy, copy_started: false, recording }))
    }

    /// As [`Review::follow`].
    pub fn observe(&mut self, entry: &Entry, changes: &[Incident], player: &Player) -> Result<(), Error> {
        self.review.follow(entry, changes, player);
        self.chronicle.iter_mut().try_for_each(|chronicle| chronicle.follow(entry, changes, player))?;
        if let (Some((writer, path)), Entry::Record(record)) = (&mut self.copy, entry)
            && matches!(record.input, Input::Batch(_))
            && self.review.fabric() == Some(&record.origin.fabric)
        {
            if !std::mem::replace(&mut self.copy_started, true) {
                writer.start(record, None, &InForce::default())?;
            }
            writer.record(record).with_context(|| format!("cannot write {}; set TMPDIR", path.display()))?;
        }
        Ok(())
    }

    /// Writes the report, then serves until SIGINT or SIGTERM.
    pub fn finish(self, player: &Player, incidents: Vec<Incident>) -> Outcome {
        let _deleted_at_the_end = match self.copy {
            Some((writer, path)) => Some(writer.finish()?.into_inner().map(|_| path)?),
            None => None,
        };
        let chronicled = self.chronicle.map(|chronicle| chronicle.finish(player, &incidents)).transpose()?;
        let reviewed = self.review.finish(player, incidents);
        if let Some((health, notes)) = chronicled {
            reviewed.fabric.set_health(health);
            reviewed.fabric.set_notes(notes.into());
        }
        let console = Console::replayed(self.input, reviewed, Some(Arc::new(Recorded(self.recording))));
        if let Some(path) = self.report {
            std::fs::write(&path, console.report()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
            tracing::info!("wrote {}", path.display());
        }
        let Some(config) = self.server else { return Ok(Verdict::Done) };
        block_on(async {
            let (mut interrupt, mut terminate) =
                (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            Server::bind(&config).await?.serve_replay(console);
            tokio::select! {
                _ = interrupt.recv() => Ok(Verdict::Done),
                _ = terminate.recv() => Ok(Verdict::Done),
            }
        })
    }
}
