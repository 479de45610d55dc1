//! The repair list, which prints as a work order.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use fabricscope_history::repairs::{Repair, RepairList};
use fabricscope_model::natural_order;
use serde::Deserialize;

use super::link_care::probation_class;
use super::page::{Drawn, MOST_ROWS, Page};
use crate::Console;
use crate::draw::text;
use crate::scene::Scene;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Worst,
    Rack,
}

#[derive(Deserialize)]
pub(super) struct Parameters {
    #[serde(default)]
    by: Order,
}

#[derive(Template)]
#[template(path = "repairs.html")]
struct Repairs<'a> {
    scene: &'a Scene<'a>,
    list: &'a RepairList,
    /// Each with its place in the list.
    rows: Vec<(usize, &'a Repair)>,
    is_by_rack: bool,
}

pub(super) fn page(scene: &Scene<'_>, Parameters { by }: Parameters) -> Drawn {
    let (list, is_by_rack) = (&scene.console.fabric.health().list, by == Order::Rack);
    let mut rows: Vec<_> = (1..).zip(list.repairs.iter().take(MOST_ROWS)).collect();
    if is_by_rack {
        rows.sort_by_cached_key(|(_, row)| {
            [row.rack.as_deref().unwrap_or_default(), &row.device, &row.port].map(natural_order)
        });
    }
    Page::of("Repairs", "Repairs", &Repairs { scene, list, rows, is_by_rack })
}

pub(super) async fn csv(State(console): State<Arc<Console>>) -> impl IntoResponse {
    let mut text = Vec::new();
    let _memory_never_fails = console.fabric.health().list.write_csv(&mut text);
    (
        [
            (CONTENT_TYPE, "text/csv; charset=utf-8"),
            (CONTENT_DISPOSITION, "attachment; filename=\"repairs.csv\""),
        ],
        text,
    )
}
