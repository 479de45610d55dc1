//! `/api/v1/silences`, and the setting and ending of windows for it and for the page.

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use fabricscope_model::{DevicePattern, Labels, PortPattern, Silence, Time, parse_duration};
use fabricscope_pipeline::{NotSet, Silences};
use serde::Deserialize;

use crate::api::{Refusal, blocking, not_saved};
use crate::auth::guard_changes;
use crate::covered::{Covered, Known};
use crate::{Access, Console};

pub(crate) fn routes(silences: Arc<Silences>, access: &Access) -> Router<Arc<Console>> {
    Router::new()
        .route("/silences", get(list).post(add))
        .route("/silences/{id}", delete(remove))
        .layer(from_fn_with_state(access.clone(), guard_changes))
        .layer(Extension(silences))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSilence {
    pub device: Option<String>,
    pub port: Option<String>,
    #[serde(default)]
    pub labels: Labels,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub duration: Option<String>,
    #[serde(default)]
    pub comment: String,
}

pub(crate) fn wrong(why: String) -> Refusal {
    Refusal(StatusCode::UNPROCESSABLE_ENTITY, why)
}

impl NewSilence {
    fn check(self, now: Time) -> Result<Silence, String> {
        let Self { device, port, labels, starts_at, ends_at, duration, comment } = self;
        let (device, port) = (device.map(DevicePattern::from), port.map(PortPattern::from));
        let is_every_port = device.as_ref().is_some_and(DevicePattern::matches_all)
            && port.as_ref().is_none_or(PortPattern::matches_all);
        if labels.is_empty() && (device.is_none() || is_every_port) {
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
            return Err("ends_at: the window must end after it starts, and in the future".into());
        }
        Ok(Silence { id: String::new(), device, port, labels, starts_at, ends_at, comment })
    }

    /// Blocks on the engine and the disk.
    pub fn set(self, console: &Console, silences: &Silences) -> Result<Covered, Refusal> {
        let covered = known(console).cover(self.check(console.fabric.clock.now()).map_err(wrong)?);
        // What is no list may still be a name, such as an IPv6 address with its port.
        if let Some(flaw) = flaw(&covered.window).filter(|_| covered.covered_ports.unwrap_or(0) == 0) {
            return Err(wrong(flaw));
        }
        let window = silences.add(covered.window).map_err(|failure| match failure {
            NotSet::TooMany(count) => Refusal(
                StatusCode::CONFLICT,
                format!("there are already {count} windows, which is the most; end some, or name many devices in one"),
            ),
            NotSet::NotSaved(error) => not_saved(error),
        })?;
        Ok(Covered { window, ..covered })
    }
}

fn flaw(Silence { device, port, .. }: &Silence) -> Option<String> {
    let of_devices = device.as_ref().and_then(DevicePattern::flaw).map(|why| format!("device: {why}"));
    of_devices.or_else(|| port.as_ref().and_then(PortPattern::flaw).map(|why| format!("port: {why}")))
}

/// Blocks on the disk.
pub(crate) fn end(silences: &Silences, id: &str) -> Result<Silence, Refusal> {
    let unknown = || Refusal(StatusCode::NOT_FOUND, format!("id: no silence {id:?}; it may have ended"));
    silences.remove(id).map_err(not_saved)?.ok_or_else(unknown)
}

fn known(console: &Console) -> Known {
    Known::new(console, console.links().as_deref())
}

async fn list(
    State(console): State<Arc<Console>>,
    Extension(silences): Extension<Arc<Silences>>,
) -> Result<Json<Vec<Covered>>, Refusal> {
    blocking(move || {
        let known = known(&console);
        Json(silences.list().into_iter().map(|window| known.cover(window)).collect())
    })
    .await
}

async fn add(
    State(console): State<Arc<Console>>,
    Extension(silences): Extension<Arc<Silences>>,
    body: Result<Json<NewSilence>, JsonRejection>,
) -> Result<(StatusCode, Json<Covered>), Refusal> {
    let Json(new) = body.map_err(|rejection| Refusal(rejection.status(), rejection.body_text()))?;
    Ok((StatusCode::CREATED, Json(blocking(move || new.set(&console, &silences)).await??)))
}

async fn remove(
    State(console): State<Arc<Console>>,
    Extension(silences): Extension<Arc<Silences>>,
    Path(id): Path<String>,
) -> Result<Json<Covered>, Refusal> {
    blocking(move || end(&silences, &id).map(|window| Json(known(&console).cover(window)))).await?
}
