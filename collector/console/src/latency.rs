//! The route of the leaf-by-leaf map.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use fabricscope_model::{Name, host_key};
use fabricscope_pipeline::{LeafMap, LeafPair};
use serde::{Deserialize, Serialize};

use crate::Console;
use crate::api::{READING, Refusal, blocking};

/// A thousand leaves have half a million pairs.
const MOST_PAIRS: usize = 5_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Question {
    leaf: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Answer {
    nics: usize,
    leaves: Vec<Name>,
    pairs: Vec<LeafPair>,
    pairs_left_out: usize,
}

pub(crate) async fn get(
    State(console): State<Arc<Console>>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<Json<Answer>, Refusal> {
    let (Query(Question { leaf }), turn) = (question?, READING.acquire().await);
    blocking(move || {
        let (_turn, links) = (turn, console.links());
        if let Some(why) = console.why_no_view(links.is_some()) {
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into()));
        }
        let LeafMap { nics, leaves, mut pairs } = LeafMap::new(&links.unwrap_or_default());
        if let Some(leaf) = leaf {
            let leaf = find_leaf(&leaves, &leaf)?;
            pairs.retain(|pair| pair.has(&leaf));
        }
        let pairs_left_out = pairs.len().saturating_sub(MOST_PAIRS);
        pairs.truncate(MOST_PAIRS);
        Ok(Json(Answer { nics, leaves, pairs, pairs_left_out }))
    })
    .await?
}

/// The leaf of this name, or failing that the one that differs from it only in case or domain.
pub(crate) fn find_leaf(leaves: &[Name], name: &str) -> Result<Name, Refusal> {
    let key = host_key(name.trim());
    let exact = leaves.iter().find(|leaf| ***leaf == *name);
    let found = exact.or_else(|| leaves.iter().find(|leaf| host_key(leaf) == key));
    let unknown = || Refusal(StatusCode::NOT_FOUND, format!("leaf: no probed path ends under {name:?}"));
    found.cloned().ok_or_else(unknown)
}
