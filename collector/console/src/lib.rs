//! The HTTP routes: `/metrics`, the health checks and the API.

mod api;
mod auth;
mod metrics;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use fabricscope_pipeline::Fabric;
pub use metrics::WriteMetrics;

/// All routes. With a token, every one but the two health checks requires it.
pub fn router(fabric: Arc<Fabric>, metrics: Arc<WriteMetrics>, token: Option<&str>) -> Router {
    let mut guarded = Router::new().nest("/api/v1", api::routes()).merge(metrics::route(metrics));
    if let Some(token) = token {
        guarded = guarded.layer(axum::middleware::from_fn_with_state(Arc::from(token), auth::require_token));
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
