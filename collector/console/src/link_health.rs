//! The routes about links' histories, the repair list and the audit.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use fabricscope_analysis::audit::{self, Audit};
use fabricscope_history::Rollup;
use fabricscope_history::repairs::{Repair, RepairList};
use fabricscope_model::Time;
use serde::Deserialize;

use crate::Console;
use crate::api::{READING, Refusal, blocking};

type Shared = State<Arc<Console>>;

pub(crate) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/repairs", get(repairs))
        .route("/link-health", get(link_health))
        .route("/history", get(history))
        .route("/audit", get(audit).post(audit_in_full))
}

/// An empty array would read as "nothing to repair".
async fn repairs(State(console): Shared) -> Result<Json<Vec<Repair>>, Refusal> {
    let list = &console.fabric.health().list;
    let refusal = |why: &str| Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into());
    list.blindness().map_or_else(
        || Ok(Json(list.repairs.clone())),
        |why| Err(refusal(console.abstention().unwrap_or(why))),
    )
}

async fn link_health(State(console): Shared) -> Json<RepairList> {
    Json(console.fabric.health().list.clone())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OfLink {
    device: String,
    port: String,
    #[serde(default)]
    from: Time,
}

async fn history(
    State(console): Shared,
    query: Result<Query<OfLink>, QueryRejection>,
) -> Result<Json<Vec<Rollup>>, Refusal> {
    let (Query(OfLink { device, port, from }), turn) = (query?, READING.acquire().await);
    blocking(move || {
        let (_turn, ends) = (turn, console.ends_of(&device, &port)?);
        Ok(Json(console.fabric.health().rollups(&ends, from)))
    })
    .await?
}

/// Thousands of names do not fit an address. The request changes nothing.
async fn audit_in_full(
    console: Shared,
    question: Result<Json<audit::Question>, JsonRejection>,
) -> Result<Json<Audit>, Refusal> {
    let Json(question) = question.map_err(|refusal| Refusal(refusal.status(), refusal.body_text()))?;
    audit(console, Ok(Query(question))).await
}

async fn audit(
    State(console): Shared,
    query: Result<Query<audit::Question>, QueryRejection>,
) -> Result<Json<Audit>, Refusal> {
    let (Query(question), turn) = (query?, READING.acquire().await);
    blocking(move || {
        let _turn = turn;
        Json(console.audit(&question))
    })
    .await
}
