//! The log on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt};

/// Chooses what is logged, such as `debug`.
pub const LOG_VARIABLE: &str = "FABRICSCOPE_LOG";

/// Logs what `filter` lets through from now on. Call it once.
pub fn start_log(filter: impl Layer<Registry> + Send + Sync) {
    let lines = fmt::layer().with_writer(stderr).with_ansi(stderr().is_terminal()).with_target(false);
    Registry::default().with(filter).with(lines).init();
}
