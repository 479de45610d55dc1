//! The HTTP server of a collector or of a replay.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use fabricscope_analysis::Coverage;
use fabricscope_console::{Access, Collecting, Console, Recorded, Tls};
use fabricscope_outputs::prometheus::Exporter;
use fabricscope_pipeline::{Fabric, Notes, Outlet, Silences};
use tokio::net::TcpListener;

use crate::config::Config;

/// A bound port. Nothing is answered until one of the `serve` methods is called, and then until the runtime ends.
pub struct Server {
    /// The address, with the port that the system chose.
    pub address: SocketAddr,
    /// The same, with its scheme.
    pub url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    access: Access,
    coverage: Arc<Coverage>,
}

impl Server {
    /// Takes the configured address.
    pub async fn bind(config: &Config) -> Result<Self> {
        let listener = TcpListener::bind(config.listen).await.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", config.listen)
        })?;
        let address = listener.local_addr()?;
        let token = config.token.as_ref().map(|token| token.expose().into());
        Ok(Self {
            address,
            url: format!("{}://{address}", config.scheme()),
            listener,
            tls: config.tls.clone(),
            access: Access { token, loopback: address.ip().is_loopback() },
            coverage: Arc::default(),
        })
    }

    /// Belongs among the fabric's outlets: it notes when each device was heard.
    pub fn outlet(&self) -> Arc<dyn Outlet> {
        self.coverage.clone()
    }

    /// Serves a running collector. `recording` is the folder that it records into, if any.
    pub fn serve(
        self,
        config: &Config,
        fabric: Arc<Fabric>,
        silences: Arc<Silences>,
        notes: Arc<Notes>,
        recording: Option<&Path>,
    ) {
        if let Some(lookback) = fabric.lookback() {
            let (used, most) = (lookback.bytes / 1_000_000, config.retention.max_size / 1_000_000);
            tracing::info!("{}; it takes {used} of {most} MB", lookback.describe(fabric.clock.now()));
        }
        let exporter = Exporter::start(fabric.clone(), config.metrics.clone());
        let metrics =
            Arc::new(move |openmetrics, out: &mut dyn std::fmt::Write| exporter.write(openmetrics, out));
        let history = recording.map(|folder| Arc::new(Recorded(folder.to_owned())) as _);
        let console = Console::live(fabric, config.duty, self.coverage.clone(), history);
        self.start(console, Some(Collecting { silences, notes, metrics }));
    }

    /// Serves what a replay left.
    pub fn serve_replay(self, console: Console) {
        self.start(console, None);
    }

    fn start(self, console: Console, collecting: Option<Collecting>) {
        let router = fabricscope_console::router(console, collecting, self.access);
        tokio::spawn(fabricscope_console::serve(self.listener, router, self.tls));
        tracing::info!("listening on {}", self.url);
    }
}
