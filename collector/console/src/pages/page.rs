//! What every page is made of.

use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::api::Refusal;
use crate::draw::traces::Traces;
use crate::scene::Scene;

pub(super) const STYLE: &str = include_str!("../../assets/console.css");

pub(super) const SCRIPT: &str = include_str!("../../assets/console.js");

/// The most rows of a table; a search narrows them.
pub(super) const MOST_ROWS: usize = 200;

/// How long a page may read the recording.
const READING: Duration = Duration::from_secs(10);

/// The parameters of a page that has none.
#[derive(Deserialize)]
pub(super) struct Nothing {}

pub(super) struct Page {
    pub(super) title: String,
    /// The entry of the menu that it belongs to.
    pub(super) section: &'static str,
    /// Whether it changes while the collector runs.
    pub(super) changing: bool,
    pub(super) body: String,
}

pub(super) type Drawn = Result<Page, Refusal>;

impl Page {
    pub(super) fn of(title: impl Into<String>, section: &'static str, body: &impl Template) -> Drawn {
        Ok(Self { title: title.into(), section, changing: true, body: body.render()? })
    }
}

impl From<askama::Error> for Refusal {
    fn from(error: askama::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

/// Fills the traces from the recording. Returns what to tell the reader if that fails, or if it is thinned.
pub(super) fn recall(scene: &Scene<'_>, traces: &mut [&mut Traces]) -> Option<String> {
    let Some(history) = &scene.console.history else {
        return Some("Charts are drawn from the recording, and this collector does not record.".into());
    };
    let read = Traces::read(traces, &**history, if scene.served { READING } else { Duration::MAX });
    let mut thinned = None;
    traces.iter().filter_map(|one| one.thinned).for_each(|stretch| stretch.add_to(&mut thinned));
    let notes = [
        read.err().map(|why| format!("The recording could not be read in full: {why}")),
        thinned.map(|thinned| {
            format!("These charts are coarse: {thinned}. Lesser bursts are drawn as averages.")
        }),
    ];
    notes.into_iter().flatten().reduce(|first, second| format!("{first}. {second}"))
}
