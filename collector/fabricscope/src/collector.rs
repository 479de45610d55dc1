//! Wires sources, pipeline, outlets and HTTP together, and runs them until a signal says to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use fabricscope_model::Input;
use fabricscope_outputs::notify::Notifier;
use fabricscope_pipeline::{Fabric, Outlet, Pipeline, Silences};
use fabricscope_sources::{Shared, Sources};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::roster::Roster;

/// How long outlets may take to deliver what they hold at exit.
const FLUSH: Duration = Duration::from_secs(3);

/// Runs `work` on a runtime, and does not wait for blocking calls that are stuck when it ends.
pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Collects until SIGINT or SIGTERM. `load` reads the configuration, at start and again at each SIGHUP.
/// Incident changes also go to `witness`, and `listening` is told the HTTP address.
pub async fn run(
    load: impl Fn() -> anyhow::Result<Config>,
    witness: Arc<dyn Outlet>,
    listening: impl FnOnce(&str),
) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let config = load().bad_input()?;
    let roster = Roster::start(&config, None).await.bad_input()?;
    let listener = (TcpListener::bind(config.listen).await).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", config.listen)
    })?;
    let url = format!("http://{}", listener.local_addr()?);

    let fabric =
        Arc::new(Fabric::new(config.fabric.clone(), outlets(&config, listener.local_addr()?, witness)?));
    let pipeline = Pipeline::start(fabric.clone(), config.collector.clone())?;
    let data_dir = config.data_dir.clone();
    let silences =
        Silences::open(data_dir.as_ref().map(|folder| folder.join("silences.json")), pipeline.inlet())?;
    let sources = Sources::new(Arc::new(Shared::new(config.profiles.clone())), pipeline.inlet());
    let mut collector = Collector { fabric, pipeline, sources, roster, reload_failed: false };
    collector.apply(&config).await;
    crate::server::serve(
        listener,
        &config,
        collector.fabric.clone(),
        Arc::new(silences),
        data_dir.as_deref(),
    )?;
    tracing::info!("listening on {url}");
    listening(&url);
    drop(config);

    let mut watchdog = tokio::time::interval(Duration::from_secs(1));
    let outcome = loop {
        tokio::select! {
            _ = interrupt.recv() => break Ok(Verdict::Done),
            _ = terminate.recv() => break Ok(Verdict::Done),
            _ = hangup.recv() => collector.reload(load()).await,
            () = collector.roster.changed() => collector.follow_roster().await,
            _ = watchdog.tick() => if collector.pipeline.has_died() {
                break Err(anyhow!("the engine has stopped; this is a bug in fabricscope").into());
            },
        }
    };
    drop(collector.sources);
    tokio::task::block_in_place(|| collector.pipeline.stop(Instant::now() + FLUSH));
    outcome
}

fn outlets(
    config: &Config,
    listen: std::net::SocketAddr,
    witness: Arc<dyn Outlet>,
) -> anyhow::Result<Vec<Arc<dyn Outlet>>> {
    let mut outlets = vec![witness];
    if !config.receivers.is_empty() {
        let (receivers, site) = (config.receivers.clone(), config.site(listen));
        outlets.push(Arc::new(Notifier::start(receivers, site, config.data_dir.as_deref())?));
    }
    #[cfg(feature = "kafka")]
    if let Some(options) = &config.kafka {
        outlets.push(Arc::new(fabricscope_outputs::kafka::KafkaOutlet::start(options)?));
    }
    Ok(outlets)
}

struct Collector {
    fabric: Arc<Fabric>,
    pipeline: Pipeline,
    sources: Sources,
    roster: Roster,
    reload_failed: bool,
}

impl Collector {
    /// Puts into effect what can change while the collector runs.
    async fn apply(&mut self, config: &Config) {
        let inlet = self.pipeline.inlet();
        inlet.input(Input::Rules(config.rules.clone()));
        inlet.input(Input::Cabling(config.cabling.clone()));
        self.follow_roster().await;
    }

    async fn follow_roster(&mut self) {
        self.sources.set_targets(self.roster.targets()).await;
        self.fabric.set_config_current(self.roster.is_current() && !self.reload_failed);
    }

    async fn reload(&mut self, config: anyhow::Result<Config>) {
        let loaded = async {
            let config = config?;
            anyhow::Ok((Roster::start(&config, Some(&self.roster)).await?, config))
        };
        let loaded = loaded.await;
        self.reload_failed = loaded.is_err();
        match loaded {
            Ok((roster, config)) => {
                self.roster = roster;
                self.apply(&config).await;
                tracing::info!("reloaded the targets, cabling and rules");
            }
            Err(error) => {
                self.fabric.set_config_current(false);
                tracing::error!("keeping the old configuration: {error:#}");
            }
        }
    }
}
