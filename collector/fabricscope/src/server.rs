//! Starts a live collector's HTTP server.

use std::path::Path;
use std::sync::Arc;

use fabricscope_console::Access;
use fabricscope_outputs::prometheus::Exporter;
use fabricscope_pipeline::{Fabric, Silences};
use tokio::net::TcpListener;

use crate::config::Config;

/// Serves until the runtime ends. `_recording` is the folder that this collector records into, if any.
pub fn serve(
    listener: TcpListener,
    config: &Config,
    fabric: Arc<Fabric>,
    silences: Arc<Silences>,
    _recording: Option<&Path>,
) -> anyhow::Result<()> {
    let exporter = Exporter::start(fabric.clone(), config.metrics.clone());
    let metrics =
        Arc::new(move |openmetrics, out: &mut dyn std::fmt::Write| exporter.write(openmetrics, out));
    let token = config.token.as_ref().map(|token| token.expose().into());
    let access = Access { token, loopback: config.listen.ip().is_loopback() };
    let router = fabricscope_console::router(fabric, silences, metrics, access);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}
