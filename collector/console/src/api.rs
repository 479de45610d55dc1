//! `/api/v1`.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use fabricscope_analysis::drain::{self, DrainList};
use fabricscope_analysis::why::{Question, Verdict};
use fabricscope_model::{self as model, Cable, HostList, Incident, Job, Kind, Severity, TargetStatus, Time};
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::Console;

const OPENAPI: &str = include_str!("../assets/openapi.json");

/// Pages and answers that read the recording have their own queue, so that the first screen never waits behind them.
pub(crate) static READING: Semaphore = Semaphore::const_new(2);

pub(crate) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/incidents", get(incidents))
        .route("/incidents/{id}", get(incident))
        .route("/targets", get(targets))
        .route("/verdict", get(verdict))
        .route("/why", get(why).post(why_in_full))
        .route("/jobs", get(jobs))
        .route("/drain-list", get(drain_list).post(drain_list_in_full))
        .route("/cabling", get(cabling))
        .route("/latency", get(crate::latency::get))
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

pub(crate) fn not_saved(error: std::io::Error) -> Refusal {
    Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("the change was not made: {error}"))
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

async fn jobs(State(console): State<Arc<Console>>) -> Json<Vec<Arc<Job>>> {
    Json(console.fabric.jobs.all())
}

async fn cabling(State(console): State<Arc<Console>>) -> Json<Vec<Cable>> {
    Json(console.fabric.links().unwrap_or_default().iter().filter_map(|link| link.cable()).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AboutHosts {
    hosts: HostList,
    from: Option<Time>,
    to: Option<Time>,
}

async fn verdict(
    State(console): State<Arc<Console>>,
    question: Result<Query<AboutHosts>, QueryRejection>,
) -> Result<Json<Verdict>, Refusal> {
    let Query(AboutHosts { hosts, from, to }) = question?;
    judge(console, Question::about(hosts, from, to)).await
}

async fn why(
    State(console): State<Arc<Console>>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<Json<Verdict>, Refusal> {
    judge(console, question?.0).await
}

/// A log's error does not fit an address. The request changes nothing.
async fn why_in_full(
    State(console): State<Arc<Console>>,
    question: Result<Json<Question>, JsonRejection>,
) -> Result<Json<Verdict>, Refusal> {
    let Json(question) = question.map_err(|refusal| Refusal(refusal.status(), refusal.body_text()))?;
    judge(console, question).await
}

async fn judge(console: Arc<Console>, question: Question) -> Result<Json<Verdict>, Refusal> {
    let turn = READING.acquire().await;
    let verdict = blocking(move || {
        let _turn = turn;
        console.why(question)
    });
    verdict.await?.map(|(verdict, _)| Json(verdict)).map_err(|why| Refusal(StatusCode::BAD_REQUEST, why))
}

async fn drain_list(
    State(console): State<Arc<Console>>,
    question: Result<Query<drain::Question>, QueryRejection>,
) -> Result<Json<DrainList>, Refusal> {
    let Query(question) = question?;
    blocking(move || console.drain_list(&question)).await.map(Json)
}

/// Thousands of names do not fit an address. The request changes nothing.
async fn drain_list_in_full(
    console: State<Arc<Console>>,
    question: Result<Json<drain::Question>, JsonRejection>,
) -> Result<Json<DrainList>, Refusal> {
    let Json(question) = question.map_err(|refusal| Refusal(refusal.status(), refusal.body_text()))?;
    drain_list(console, Ok(Query(question))).await
}

/// Runs work that waits for the engine or reads the recording.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let failed =
        |error: tokio::task::JoinError| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
