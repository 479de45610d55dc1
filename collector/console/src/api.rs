//! `/api/v1`.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use fabricscope_model::{self as model, Incident, Kind, Severity, TargetStatus};
use fabricscope_pipeline::Fabric;
use serde::Deserialize;

pub(crate) fn routes() -> Router<Arc<Fabric>> {
    Router::new()
        .route("/incidents", get(incidents))
        .route("/incidents/{id}", get(incident))
        .route("/targets", get(targets))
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
    State(fabric): State<Arc<Fabric>>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Vec<Arc<Incident>>>, Refusal> {
    let Query(Filter { state, kind, severity }) = filter?;
    let mut incidents = fabric.incidents();
    incidents.retain(|incident| {
        state.is_none_or(|state| incident.state == state)
            && kind.is_none_or(|kind| incident.kind == kind)
            && severity.is_none_or(|severity| incident.severity == severity)
    });
    Ok(Json(incidents))
}

async fn incident(
    State(fabric): State<Arc<Fabric>>,
    Path(id): Path<String>,
) -> Result<Json<Arc<Incident>>, Refusal> {
    fabric
        .incident(&id)
        .map(Json)
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("id: no incident {id:?}")))
}

async fn targets(State(fabric): State<Arc<Fabric>>) -> Json<Vec<TargetStatus>> {
    Json(fabric.targets())
}
