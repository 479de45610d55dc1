//! The routes of `fabricscope-agent`: `/metrics` and the health checks.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use fabricscope_pipeline::Fabric;

use crate::api::Refusal;
use crate::{WriteMetrics, auth, http, metrics};

const NO_ROUTE: &str =
    "this is fabricscope-agent, which serves only /metrics; ask the collector that reads it";

/// An agent's routes. All but the health checks require `token`.
pub fn agent_router(fabric: Arc<Fabric>, metrics: Arc<WriteMetrics>, token: Option<Arc<str>>) -> Router {
    let mut guarded =
        metrics::route(metrics).fallback(async || Refusal(StatusCode::NOT_FOUND, NO_ROUTE.into()));
    if let Some(token) = token {
        guarded = guarded.layer(from_fn_with_state(token, auth::require_token));
    }
    let routes = guarded.route("/healthz", get("ok\n")).route("/readyz", get(ready));
    routes.layer(from_fn(http::confine_browser)).with_state(fabric)
}

/// Ready once the host has been tried. If it cannot be read, the page says so, and must not be hidden.
async fn ready(State(fabric): State<Arc<Fabric>>) -> (StatusCode, &'static str) {
    match fabric.targets().iter().any(|target| target.up || target.error.is_some()) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    }
}
