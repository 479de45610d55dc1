//! Prometheus's HTTP service discovery, which lists pages that together have each series of `/metrics` once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use fabricscope_pipeline::{Fabric, Share};
use serde::{Deserialize, Serialize};

use crate::Console;
use crate::api::Refusal;
use crate::metrics::{DEVICES_PATH, OWN_PATH, Set};

/// About 250,000 series each at 16,384 GPUs. It does not follow the fabric's size, so that no device moves.
const USUAL_SHARES: u32 = 16;

pub(crate) fn route() -> Router<Arc<Console>> {
    Router::new().route("/metrics/discovery", get(discover))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Split {
    #[serde(default)]
    by: By,
    shares: Option<u32>,
    #[serde(default)]
    set: Set,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum By {
    #[default]
    Share,
    Device,
}

#[derive(Serialize)]
struct Group {
    targets: [String; 1],
    labels: BTreeMap<&'static str, String>,
}

async fn discover(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    split: Result<Query<Split>, QueryRejection>,
) -> Result<Json<Vec<Group>>, Refusal> {
    let refuse = |why: &str| Refusal(StatusCode::BAD_REQUEST, why.into());
    let Query(Split { by, shares, set }) = split?;
    // The address that reached this page reaches the others, whatever the collector listens on.
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.ok_or_else(|| refuse("Host: the header must give the address to scrape"))?;
    let (parameter, pages): (_, Vec<_>) = match (by, shares) {
        (By::Device, Some(_)) => return Err(refuse("shares: leave it out with by=device")),
        (By::Device, None) => ("__param_device", devices(&console.fabric).into_iter().collect()),
        (By::Share, count) => {
            let shares = Share::all(count.unwrap_or(USUAL_SHARES))
                .ok_or_else(|| refuse(&format!("shares: write a number from 1 to {}", Share::MOST)))?;
            ("__param_share", shares.map(|share| share.to_string()).collect())
        }
    };
    let group = |path: &str| Group {
        targets: [host.to_string()],
        labels: BTreeMap::from([("__metrics_path__", path.to_owned())]),
    };
    let parts = pages.into_iter().map(|page| {
        let mut part = group(DEVICES_PATH);
        // All have the collector's `instance`, so `page` keeps their `up` series apart.
        part.labels.extend([(parameter, page.clone()), ("page", page)]);
        part.labels.extend((set == Set::Compact).then(|| ("__param_set", "compact".into())));
        part
    });
    Ok(Json([group(OWN_PATH)].into_iter().chain(parts).collect()))
}

/// With those that are silent or not yet heard, so that each is scraped from its first reading.
fn devices(fabric: &Fabric) -> BTreeSet<String> {
    let heard = fabric.table.last_known().into_iter().map(|device| device.name);
    let configured = fabric.targets().into_iter().map(|target| target.device);
    heard.chain(configured).map(|name| name.to_string()).collect()
}
