//! The pages. Each is a function from a scene and its address's parameters to HTML.

mod audit;
mod incident;
mod jobs;
mod link;
mod link_care;
mod links;
mod overview;
mod page;
mod repairs;
mod report;
mod runbook;
mod targets;
mod why;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use self::audit::audit_report;
use self::page::{Drawn, Page, SCRIPT, STYLE};
use crate::Console;
use crate::api::{READING, Refusal, blocking};
use crate::scene::Scene;

const ICON: &str = include_str!("../../assets/icon.svg");

/// However many people open the console during a storm, they take only a few cores from detection.
static DRAWING: Semaphore = Semaphore::const_new(1);

pub(crate) fn routes() -> Router<Arc<Console>> {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    let one_incident = async |State(console), Path(id): Path<String>, query| {
        draw(&READING, console, move |scene| incident::page(scene, &id, parameters(query)?)).await
    };
    Router::new()
        .route("/", page(&DRAWING, overview::page))
        .route("/incidents", page(&DRAWING, overview::all_incidents))
        .route("/incidents/{id}", get(one_incident))
        .route("/jobs", page(&DRAWING, jobs::page))
        .route("/why", page(&READING, why::page))
        .route("/drain-list", page(&DRAWING, jobs::drain_list))
        .route("/link", page(&READING, link::page))
        .route("/links", page(&DRAWING, links::ranked))
        .route("/repairs", page(&DRAWING, repairs::page))
        .route("/repairs.csv", get(repairs::csv))
        .route("/audit", page(&READING, audit::page))
        .route("/audit.html", get(audit::download))
        .route("/search", page(&DRAWING, links::search))
        .route("/targets", page(&DRAWING, targets::page))
        .route("/runbook", page(&DRAWING, runbook::page))
        .route("/assets/console.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/console.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
        .fallback((StatusCode::NOT_FOUND, "there is no such page; the console is at /\n"))
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    scene: &'a Scene<'a>,
    page: Page,
}

#[derive(Template)]
#[template(source = "<h1>{{ self.0.0 }}</h1><p>{{ self.0.1 }}</p>", ext = "html")]
struct Apology<'a>(&'a Refusal);

fn parameters<P>(query: Result<Query<P>, QueryRejection>) -> Result<P, Refusal> {
    Ok(query?.0)
}

fn page<P: DeserializeOwned + Send + 'static>(
    queue: &'static Semaphore,
    body: fn(&Scene<'_>, P) -> Drawn,
) -> MethodRouter<Arc<Console>> {
    get(move |State(console), query| draw(queue, console, move |scene| body(scene, parameters(query)?)))
}

async fn draw(
    queue: &'static Semaphore,
    console: Arc<Console>,
    body: impl FnOnce(&Scene<'_>) -> Drawn + Send + 'static,
) -> Result<Response, Refusal> {
    let turn = queue.acquire().await;
    blocking(move || {
        let (_turn, scene) = (turn, Scene::new(&console, true));
        let (status, page) = match body(&scene) {
            Ok(page) => (StatusCode::OK, page),
            Err(refusal) => (
                refusal.0,
                Page { changing: false, ..Page::of(refusal.0.to_string(), "", &Apology(&refusal))? },
            ),
        };
        Ok((status, Html(Frame { scene: &scene, page }.render()?)).into_response())
    })
    .await?
}
