//! `/api/v1/silences`.

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get};
use axum::{Json, Router};
use fabricscope_model::{Labels, Silence, Time, parse_duration};
use fabricscope_pipeline::{Clock, Silences};
use serde::Deserialize;

use crate::Access;
use crate::api::{Refusal, not_saved};
use crate::auth::guard_changes;

pub(crate) fn routes<S: Clone + Send + Sync + 'static>(
    silences: Arc<Silences>,
    clock: Clock,
    access: &Access,
) -> Router<S> {
    Router::new()
        .route("/silences", get(list).post(add))
        .route("/silences/{id}", delete(remove))
        .layer(from_fn_with_state(access.clone(), guard_changes))
        .with_state((silences, clock))
}

type Shared = State<(Arc<Silences>, Clock)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSilence {
    device: Option<String>,
    port: Option<String>,
    #[serde(default)]
    labels: Labels,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    duration: Option<String>,
    #[serde(default)]
    comment: String,
}

impl NewSilence {
    fn check(self, now: Time) -> Result<Silence, String> {
        let Self { device, port, labels, starts_at, ends_at, duration, comment } = self;
        if device.is_none() && labels.is_empty() {
            return Err(
                "device: give a device or labels; a window over the whole fabric would hide everything"
                    .into(),
            );
        }
        let starts_at = starts_at.unwrap_or(now);
        let ends_at = match (ends_at, duration) {
            (Some(end), None) => end,
            (None, Some(duration)) => {
                starts_at + parse_duration(&duration).map_err(|why| format!("duration: {why}"))?
            }
            _ => return Err("ends_at: give either ends_at or duration".into()),
        };
        if ends_at <= starts_at.max(now) {
            return Err("ends_at: it must be after starts_at, and in the future".into());
        }
        Ok(Silence { id: String::new(), device, port, labels, starts_at, ends_at, comment })
    }
}

async fn list(State((silences, _)): Shared) -> Json<Vec<Silence>> {
    Json(silences.list())
}

async fn add(
    State((silences, clock)): Shared,
    body: Result<Json<NewSilence>, JsonRejection>,
) -> Result<(StatusCode, Json<Silence>), Refusal> {
    let Json(new) = body.map_err(|rejection| Refusal(rejection.status(), rejection.body_text()))?;
    let window = new.check(clock.now()).map_err(|why| Refusal(StatusCode::UNPROCESSABLE_ENTITY, why))?;
    Ok((StatusCode::CREATED, Json(silences.add(window).map_err(not_saved)?)))
}

async fn remove(State((silences, _)): Shared, Path(id): Path<String>) -> Result<Json<Silence>, Refusal> {
    let removed = silences.remove(&id).map_err(not_saved)?;
    removed.map(Json).ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("id: no silence {id:?}")))
}
