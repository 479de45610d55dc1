//! `/api/v1`.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use fabricscope_analysis::hosts::HostVerdict;
use fabricscope_model::{self as model, HostList, Incident, Kind, Severity, TargetStatus, Time};
use serde::Deserialize;

use crate::Console;

const OPENAPI: &str = include_str!("../assets/openapi.json");

pub(crate) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/incidents", get(incidents))
        .route("/incidents/{id}", get(incident))
        .route("/targets", get(targets))
        .route("/verdict", get(verdict))
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .fallback(async |uri: Uri| {
            Refusal(StatusCode::NOT_FOUND, format!("no route {}; see /api/v1/openapi.json", uri.path()))
        })
}

/// A refused request, answered as `{"error": "…"}`.
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    state: Option<model::State>,
    kind: Option<Kind>,
    severity: Option<Severity>,
}

async fn incidents(
    State(console): State<Arc<Console>>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Vec<Arc<Incident>>>, Refusal> {
    let Query(Filter { state, kind, severity }) = filter?;
    let mut incidents = console.fabric.incidents();
    incidents.retain(|incident| {
        state.is_none_or(|state| incident.state == state)
            && kind.is_none_or(|kind| incident.kind == kind)
            && severity.is_none_or(|severity| incident.severity == severity)
    });
    Ok(Json(incidents))
}

async fn incident(
    State(console): State<Arc<Console>>,
    Path(id): Path<String>,
) -> Result<Json<Arc<Incident>>, Refusal> {
    console
        .fabric
        .incident(&id)
        .map(Json)
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("id: no incident {id:?}")))
}

async fn targets(State(console): State<Arc<Console>>) -> Json<Vec<TargetStatus>> {
    Json(console.targets())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    hosts: HostList,
    from: Option<Time>,
    to: Option<Time>,
}

async fn verdict(
    State(console): State<Arc<Console>>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<Json<HostVerdict>, Refusal> {
    let Query(Question { hosts, from, to }) = question?;
    let verdict = blocking(move || console.verdict(&hosts, from, to)).await?;
    verdict.map(Json).map_err(|why| Refusal(StatusCode::BAD_REQUEST, why))
}

/// Runs work that waits for the engine or reads the recording.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let failed =
        |error: tokio::task::JoinError| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
