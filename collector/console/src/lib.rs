//! The HTTP routes: `/metrics`, the health checks and the API.

mod api;
mod auth;
mod metrics;
mod silences;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use fabricscope_pipeline::{Fabric, Silences};
pub use metrics::WriteMetrics;

/// Who may ask. It has no `Debug`, since it holds the token.
#[derive(Clone)]
pub struct Access {
    /// Required by every route but the two health checks.
    pub token: Option<Arc<str>>,
    /// Whether the server listens on loopback only. If it does not and there is no token, nothing can be changed.
    pub loopback: bool,
}

/// All routes.
pub fn router(
    fabric: Arc<Fabric>,
    silences: Arc<Silences>,
    metrics: Arc<WriteMetrics>,
    access: Access,
) -> Router {
    let api = api::routes().merge(silences::routes(silences, fabric.clock, &access));
    let mut guarded = Router::new().nest("/api/v1", api).merge(metrics::route(metrics));
    if let Some(token) = access.token {
        guarded = guarded.layer(axum::middleware::from_fn_with_state(token, auth::require_token));
    }
    guarded.route("/healthz", get("ok\n")).route("/readyz", get(ready)).with_state(fabric)
}

/// Ready once the engine runs and every target has been tried, or one answers. A dead target does not make
/// the collector unready: that would hide the very metrics that report it.
async fn ready(State(fabric): State<Arc<Fabric>>) -> (StatusCode, &'static str) {
    let targets = fabric.targets();
    let tried = targets.iter().any(|target| target.up) || targets.iter().all(|target| target.error.is_some());
    if tried && fabric.counts().ticked_at.is_some() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}
