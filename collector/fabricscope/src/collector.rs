//! Wires sources, pipeline, outlets and HTTP together, and runs them until a signal says to stop.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fabricscope_model::Input;
#[cfg(feature = "kafka")]
use fabricscope_outputs::kafka;
use fabricscope_outputs::notify::Notifier;
use fabricscope_pipeline::{
    Duty, Fabric, HistoryKeeper, Memory, Notes, Outlet, OutletHealth, Pipeline, Silences,
};
use fabricscope_sources::mesh::Mesh;
use fabricscope_sources::{Shared, Sources};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::job_feed::JobFeed;
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::server::Server;
use crate::target_list::TargetList;

/// How long outlets may take to deliver what they hold at exit.
const FLUSH: Duration = Duration::from_secs(3);

/// Open files for all but the targets: HTTP clients, the recording and the outputs.
const SPARE_FILES: u64 = 256;

/// Runs `work` on a runtime, and does not wait for blocking calls that are stuck when it ends.
pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// What all targets have in common. It accepts tunnels if the configuration has them.
pub async fn shared(config: &Config) -> anyhow::Result<Shared> {
    let shared = Shared {
        #[cfg(feature = "kafka")]
        topics: Some(crate::topics::Kafka::shared(config)),
        ..Shared::new(config.profiles.clone())
    };
    if let Some(options) = &config.tunnel {
        tracing::info!("accepting gRPC tunnels on {}", shared.tunnels.listen(options).await?);
    }
    Ok(shared)
}

/// Collects until SIGINT or SIGTERM. `load` reads the configuration, at start and again at each SIGHUP.
/// Incident changes also go to `announcer`, and `listening` is told the HTTP address and the recording's folder.
pub async fn run(
    load: impl Fn() -> anyhow::Result<Config>,
    announcer: Arc<dyn Outlet>,
    listening: impl FnOnce(&str, Option<&Path>),
) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let config = load().bad_input()?;
    let target_list = TargetList::start(&config, None).await.bad_input()?;
    let server = Server::bind(&config).await?;
    let url = server.url.clone();
    crate::owner_port::start(&config).await?;

    let shared = Arc::new(shared(&config).await?);
    if let Some(options) = &config.traps {
        tracing::info!("receiving SNMP traps on {}", shared.snmp.receive_traps(options).await?);
    }
    let (memory, recorder, data_dir) = recall(&config)?;
    let mut outlets = vec![recorder, announcer, server.outlet()];
    outlets.extend(outputs(&config, server.address, data_dir.as_deref())?);
    let intake = Arc::new(OutletHealth::new("kafka_input"));
    outlets.extend((config.duty == Duty::Correlate).then(|| intake.clone() as Arc<dyn Outlet>));
    // A shard sees a share of each link's ends, and leaves their history to the correlator.
    let history =
        (config.duty != Duty::Publish).then(|| HistoryKeeper::open(data_dir.as_deref(), config.history));
    let history = history.transpose()?.map(Arc::new);
    outlets.extend(history.clone().map(|keeper| keeper as Arc<dyn Outlet>));
    let job_feed = JobFeed::new(&config);
    outlets.extend(job_feed.outlets());
    #[cfg(target_env = "gnu")]
    crate::heap::keep_lean();
    let fabric = Arc::new(Fabric::new(config.fabric.clone(), outlets));
    let pipeline = Pipeline::start(fabric.clone(), config.collector.clone(), memory, config.duty)?;
    let silences =
        Silences::open(data_dir.as_ref().map(|folder| folder.join("silences.json")), pipeline.inlet())?;
    let notes = Notes::open(fabric.clone(), pipeline.inlet(), data_dir.as_deref())?;
    let (silences, notes) = (Arc::new(silences), Arc::new(notes));
    crate::resave::start(silences.clone(), notes.clone())?;
    history.iter().try_for_each(|keeper| keeper.start(&fabric))?;
    job_feed.start(&config, &fabric, data_dir.as_deref())?;
    data_dir.iter().for_each(|folder| fabric.torn_files.look_in(folder));
    let sources = Sources::new(shared, pipeline.inlet());
    let mesh = Mesh::new(pipeline.inlet());
    let mut collector = Collector { fabric, pipeline, sources, mesh, target_list, reload_failed: false };
    collector.apply(&config).await;
    #[cfg(feature = "kafka")]
    let correlator = (config.kafka.as_ref().filter(|_| config.duty == Duty::Correlate))
        .map(|options| {
            kafka::Correlator::start(options, config.fabric.clone(), collector.pipeline.inlet(), intake)
        })
        .transpose()?;
    server.serve(&config, collector.fabric.clone(), silences, notes, data_dir.as_deref());
    listening(&url, data_dir.as_deref());
    drop(config);

    let mut watchdog = tokio::time::interval(Duration::from_secs(1));
    let outcome = loop {
        tokio::select! {
            _ = interrupt.recv() => break Ok(Verdict::Done),
            _ = terminate.recv() => break Ok(Verdict::Done),
            _ = hangup.recv() => collector.reload(load()).await,
            () = collector.target_list.changed() => collector.follow_target_list().await,
            () = collector.mesh.renamed() => collector.follow_target_list().await,
            _ = watchdog.tick() => if collector.pipeline.has_died() {
                break Err(anyhow!("the engine has stopped; this is a bug in fabricscope").into());
            },
        }
    };
    drop((collector.sources, collector.mesh));
    #[cfg(feature = "kafka")]
    drop(correlator);
    tokio::task::block_in_place(|| collector.pipeline.stop(Instant::now() + FLUSH));
    outcome
}

/// Opens the data folder. If the user chose none and the default cannot be used, as for an agent started in a
/// read-only folder, the collector runs without a recording and says so.
fn recall(config: &Config) -> anyhow::Result<(Memory, Arc<dyn Outlet>, Option<PathBuf>)> {
    let folder = config.data_dir.as_ref().unwrap_or(&config.default_data_dir);
    match Memory::open(folder, config.retention, &config.fabric) {
        Ok((memory, recorder)) => Ok((memory, recorder, Some(folder.clone()))),
        Err(error) if config.data_dir.is_some() => Err(error.into()),
        Err(error) => {
            let health = OutletHealth::new("recorder");
            health.failing(&format!("nothing is recorded: {error}"));
            Ok((Memory::blank(config.fabric.clone()), Arc::new(health), None))
        }
    }
}

fn outputs(
    config: &Config,
    listen: SocketAddr,
    data_dir: Option<&Path>,
) -> anyhow::Result<Vec<Arc<dyn Outlet>>> {
    let mut outlets = Vec::<Arc<dyn Outlet>>::new();
    // What a correlator has announced is in the incidents topic, where its successor finds it too.
    let folder = data_dir.filter(|_| config.duty == Duty::Standalone);
    if !config.receivers.is_empty() && config.duty != Duty::Publish {
        outlets.push(Arc::new(Notifier::start(config.receivers.clone(), config.site(listen), folder)?));
    }
    #[cfg(feature = "kafka")]
    if let Some(options) = &config.kafka {
        if config.duty != Duty::Correlate {
            outlets.push(Arc::new(kafka::SamplesOutlet::start(options, data_dir)?));
        }
        if config.duty != Duty::Publish {
            outlets.push(Arc::new(kafka::IncidentsOutlet::start(options, folder)?));
        }
    }
    Ok(outlets)
}

/// Raises the limit on open files as far as is allowed, and says so if that is too little for the targets.
fn make_room_for(targets: usize) {
    let most = getrlimit(Resource::Nofile).maximum;
    let _the_limit_stays = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let needed = targets as u64 + SPARE_FILES;
    if let Some(limit) = getrlimit(Resource::Nofile).current.filter(|&limit| limit < needed) {
        tracing::error!(
            "{targets} targets need at least {needed} open files and the limit is {limit}; raise it with ulimit -n or LimitNOFILE"
        );
    }
}

struct Collector {
    fabric: Arc<Fabric>,
    pipeline: Pipeline,
    sources: Sources,
    mesh: Mesh,
    target_list: TargetList,
    reload_failed: bool,
}

impl Collector {
    /// Puts into effect what can change while the collector runs.
    async fn apply(&mut self, config: &Config) {
        let inlet = self.pipeline.inlet();
        inlet.input(Input::Rules(config.rules.clone()));
        inlet.input(Input::Cabling(config.cabling.clone()));
        self.mesh.follow(config.mesh.as_ref());
        self.follow_target_list().await;
    }

    async fn follow_target_list(&mut self) {
        let targets: Vec<_> =
            self.target_list.targets().into_iter().map(|target| self.mesh.name(target)).collect();
        make_room_for(targets.len());
        self.sources.set_targets(targets).await;
        if self.target_list.is_complete() {
            self.pipeline.forget_absent_targets();
        }
        self.fabric.set_config_current(self.target_list.is_current() && !self.reload_failed);
    }

    async fn reload(&mut self, config: anyhow::Result<Config>) {
        let loaded = async {
            let config = config?;
            anyhow::Ok((TargetList::start(&config, Some(&self.target_list)).await?, config))
        };
        let loaded = loaded.await;
        self.reload_failed = loaded.is_err();
        match loaded {
            Ok((target_list, config)) => {
                self.target_list = target_list;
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
