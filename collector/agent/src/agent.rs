//! Wires the readers, the series table and HTTP together, and runs them until a signal says to stop.

use std::sync::Arc;

use anyhow::{Context, Result};
use fabricscope_outputs::prometheus::Exporter;
use fabricscope_pipeline::{Fabric, TableSink};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;

use crate::config::Config;
use crate::readers::Readers;

/// Serves until SIGINT or SIGTERM. `reload` reads the configuration again at each SIGHUP.
pub async fn run(mut config: Config, reload: impl Fn() -> Result<Config>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let fabric = Arc::new(Fabric::new(config.fabric.clone(), Vec::new()));
    let sink = Arc::new(TableSink::new(fabric.clone()));
    serve(&config, fabric.clone()).await?;
    let mut readers = Readers::new(sink.clone());
    readers.follow(&config).await;

    let mut upkeep = tokio::time::interval(TableSink::UPKEEP);
    upkeep.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = hangup.recv() => match reload() {
                Ok(reloaded) => {
                    config = reloaded;
                    readers.follow(&config).await;
                    fabric.set_config_current(true);
                    tracing::info!("reloaded the target");
                }
                Err(error) => {
                    fabric.set_config_current(false);
                    tracing::error!("keeping the old configuration: {error:#}");
                }
            },
            () = readers.renamed() => readers.follow(&config).await,
            _ = upkeep.tick() => sink.upkeep(fabric.clock.now()),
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
