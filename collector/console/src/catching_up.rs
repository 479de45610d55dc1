//! What is answered after a restart, until the engine has caught up.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use fabricscope_pipeline::Fabric;

use crate::api::Refusal;

pub(crate) const CATCHING_UP: &str =
    "Catching up after a restart: the fabric is being read, and is not judged yet";

/// Routes whose answer has no way to say "unknown", and would read as good news.
const WITHHELD: [&str; 8] = [
    "/api/v1/incidents",
    "/api/v1/cabling",
    "/api/v1/audit",
    "/api/v1/history",
    "/api/v1/link-health",
    "/api/v1/repairs",
    "/audit.html",
    "/repairs.csv",
];

/// The entries of the menu whose pages are true without the engine.
pub(crate) const SECTIONS_SHOWN: [&str; 3] = ["Targets", "Maintenance", "Runbook"];

pub(crate) async fn withhold(State(fabric): State<Arc<Fabric>>, request: Request, next: Next) -> Response {
    let is_withheld = WITHHELD.iter().any(|route| request.uri().path().starts_with(route));
    if is_withheld && fabric.counts().catching_up {
        let refusal = Refusal(StatusCode::SERVICE_UNAVAILABLE, CATCHING_UP.into());
        return ([(RETRY_AFTER, "1")], refusal).into_response();
    }
    next.run(request).await
}
