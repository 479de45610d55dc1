//! Everything served over HTTP: `/metrics`, the health checks, the API and the pages. The report is drawn by
//! the same code as the pages.

mod address;
mod agent;
mod api;
mod auth;
mod catching_up;
mod console;
mod covered;
mod discovery;
mod draw;
#[cfg(test)]
mod fixture;
mod history;
mod http;
mod latency;
mod link_health;
mod metrics;
mod notes;
mod pages;
mod questions;
mod scene;
mod silences;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use fabricscope_pipeline::{Notes, Silences};

pub use agent::agent_router;
pub use auth::Access;
pub use console::Console;
pub use history::{History, Recorded};
pub use http::{HttpOptions, Tls, serve};
pub use metrics::WriteMetrics;
pub use pages::audit_report;

/// What a running collector serves and a replay does not.
pub struct Collecting {
    /// The maintenance windows.
    pub silences: Arc<Silences>,
    /// People's notes.
    pub notes: Arc<Notes>,
    /// Writes `/metrics`.
    pub metrics: Arc<WriteMetrics>,
}

/// All routes.
pub fn router(console: Console, collecting: Option<Collecting>, access: Access) -> Router {
    let (mut api, mut guarded) =
        (api::routes().merge(link_health::routes()).merge(notes::reading()), pages::routes());
    if let Some(Collecting { silences, notes, metrics }) = collecting {
        api = api.merge(silences::routes(silences.clone(), &access));
        guarded = guarded.merge(pages::maintenance::forms(silences, &access));
        api = api.merge(notes::writing(notes.clone(), &access));
        guarded = guarded
            .merge(metrics::route(metrics))
            .merge(discovery::route())
            .merge(notes::form(notes, &access));
    }
    guarded = guarded.nest("/api/v1", api).layer(from_fn(http::limit_body));
    guarded = guarded.layer(from_fn_with_state(console.fabric.clone(), catching_up::withhold));
    if let Some(token) = access.token {
        guarded = guarded.layer(from_fn_with_state(token, auth::require_token));
    }
    let routes = guarded.route("/healthz", get("ok\n")).route("/readyz", get(ready));
    routes.layer(from_fn(http::confine_browser)).with_state(Arc::new(console))
}

/// Ready once the engine runs and every target has been tried, or one answers. A dead target does not make
/// the collector unready: that would hide the very metrics that report it. A correlator that stands by
/// is not ready, so that a load balancer follows the owner.
async fn ready(State(console): State<Arc<Console>>) -> (StatusCode, &'static str) {
    let targets = console.targets();
    let tried = targets.iter().any(|target| target.up) || targets.iter().all(|target| target.error.is_some());
    let counts = console.fabric.counts();
    if counts.standby {
        (StatusCode::SERVICE_UNAVAILABLE, "standing by\n")
    } else if counts.catching_up {
        (StatusCode::SERVICE_UNAVAILABLE, "catching up\n")
    } else if console.past.is_some() || tried && counts.ticked_at.is_some() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}
