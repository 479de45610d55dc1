//! Wires the readers, the series table and HTTP together, and runs them until a signal says to stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fabricscope_outputs::prometheus::Exporter;
use fabricscope_pipeline::{Duty, Fabric, Memory, Pipeline};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::readers::Readers;

/// How soon a dead pipeline, whose page would stand still, ends the process.
const WATCHDOG: Duration = Duration::from_secs(5);

/// Serves until SIGINT or SIGTERM. `reload` reads the configuration again at each SIGHUP.
pub async fn run(config: Config, reload: impl Fn() -> Result<Config>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let fabric = Arc::new(Fabric::new(config.fabric.clone(), Vec::new()));
    // As on a shard, no engine runs. With no outlet, the pipeline only keeps the series table.
    let memory = Memory::blank(config.fabric.clone());
    let pipeline = Pipeline::start(fabric.clone(), "agent".into(), memory, Duty::Publish)?;
    serve(&config, fabric.clone()).await?;
    let mut readers = Readers::start(&config, pipeline.inlet());

    let mut watchdog = tokio::time::interval(WATCHDOG);
    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = hangup.recv() => match reload() {
                Ok(config) => {
                    readers.follow(&config).await;
                    fabric.set_config_current(true);
                    tracing::info!("reloaded the target");
                }
                Err(error) => {
                    fabric.set_config_current(false);
                    tracing::error!("keeping the old configuration: {error:#}");
                }
            },
            _ = watchdog.tick() => {
                ensure!(!pipeline.has_died(), "the pipeline has stopped; this is a bug in fabricscope");
            }
        }
    }
}

/// Takes the address, and answers on it until the runtime ends.
async fn serve(config: &Config, fabric: Arc<Fabric>) -> Result<()> {
    let listener = TcpListener::bind(config.listen).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", config.listen)
    })?;
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
    let exporter = Exporter::start(fabric.clone(), config.metrics.clone());
    let metrics =
        Arc::new(move |openmetrics, out: &mut dyn std::fmt::Write| exporter.write(openmetrics, out));
    let token = config.token.as_ref().map(|token| token.expose().into());
    let router = fabricscope_console::agent_router(fabric, metrics, token);
    tokio::spawn(fabricscope_console::serve(listener, router, config.tls.clone()));
    Ok(())
}
