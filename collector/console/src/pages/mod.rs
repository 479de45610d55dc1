//! The pages. Each is a function from a scene and its address's parameters to HTML.

mod audit;
mod incident;
mod jobs;
mod latency;
mod link;
mod link_care;
mod links;
pub(crate) mod maintenance;
mod overview;
mod page;
mod repairs;
mod report;
mod runbook;
mod search;
mod status;
mod targets;
mod why;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use self::audit::audit_report;
use self::page::{Drawn, Nothing, Page, SCRIPT, STYLE};
use crate::Console;
use crate::api::{READING, Refusal, blocking};
use crate::catching_up::SECTIONS_SHOWN;
use crate::scene::Scene;

const ICON: &str = include_str!("../../assets/icon.svg");

/// However many people open the console during a storm, they take only a few cores from detection.
static DRAWING: Semaphore = Semaphore::const_new(1);

pub(crate) fn routes() -> Router<Arc<Console>> {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    let one_incident = async |State(console), id: Result<Path<String>, PathRejection>, query| {
        let id = id.map(|Path(id)| id).unwrap_or_default();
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
        .route("/latency", page(&DRAWING, latency::page))
        .route("/repairs", page(&DRAWING, repairs::page))
        .route("/repairs.csv", get(repairs::csv))
        .route("/maintenance", page(&DRAWING, maintenance::page))
        .route("/audit", page(&READING, audit::page))
        .route("/audit.html", get(audit::download))
        .route("/search", page(&DRAWING, search::page))
        .route("/targets", page(&DRAWING, targets::page))
        .route("/runbook", page(&DRAWING, runbook::page))
        .route("/assets/console.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/console.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
        .fallback(page(&DRAWING, no_such_page))
}

fn no_such_page(_: &Scene<'_>, _: Nothing) -> Drawn {
    Err(Refusal(StatusCode::NOT_FOUND, "The console has no such page.".into()))
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    scene: &'a Scene<'a>,
    page: Page,
}

#[derive(Template)]
#[template(
    source = "<h1>{{ heading }}</h1><p class=\"note\">{{ why }}</p><p><a href=\"/\">Go to the overview</a></p>",
    ext = "html"
)]
struct Apology<'a> {
    heading: &'static str,
    why: &'a str,
}

fn apology(Refusal(status, why): &Refusal) -> Drawn {
    let heading = match *status {
        StatusCode::NOT_FOUND => "Not found",
        status if status.is_client_error() => "Something is wrong with this address",
        _ => "This page cannot be drawn",
    };
    Ok(Page { changing: false, ..Page::of(heading, "", &Apology { heading, why })? })
}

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
        let is_catching_up = console.fabric.counts().catching_up;
        let (_turn, scene) = (turn, Scene::new(&console, true));
        let (status, page) = match body(&scene) {
            Ok(page) if SECTIONS_SHOWN.contains(&page.section) => (StatusCode::OK, page),
            // The overview says why, and gives way to the page that was asked for when it next refreshes.
            _ if is_catching_up => (StatusCode::OK, overview::page(&scene, Nothing {})?),
            Ok(page) => (StatusCode::OK, page),
            Err(refusal) => (refusal.0, apology(&refusal)?),
        };
        Ok((status, Html(Frame { scene: &scene, page }.render()?)).into_response())
    })
    .await?
}
