//! A pod's acceptance test, as a page and as one file.

use std::sync::Arc;

use askama::Template;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{Html, IntoResponse};
use fabricscope_analysis::audit::{Audit, Check, Finding, Grade, Question};

use super::page::{Drawn, MOST_ROWS, Page, STYLE};
use crate::Console;
use crate::api::{READING, Refusal, blocking};
use crate::draw::text;
use crate::scene::Scene;

#[derive(Template)]
#[template(path = "audit.html")]
struct Results<'a> {
    audit: &'a Audit,
    /// The most places listed under one finding.
    most_places: usize,
}

#[derive(Template)]
#[template(path = "audit_page.html")]
struct Served<'a> {
    scene: &'a Scene<'a>,
    devices: &'a str,
    results: Results<'a>,
}

#[derive(Template)]
#[template(path = "audit_report.html")]
struct Report<'a> {
    results: Results<'a>,
    devices: &'a str,
}

fn class(grade: &Grade) -> &'static str {
    match grade {
        Grade::Passed => "verified",
        Grade::NotVerifiable => "warning",
        Grade::Failed => "critical",
    }
}

/// A check's findings, with the words that go before each kind.
fn findings(check: &Check) -> [(&'static str, &[Finding]); 2] {
    [("", &check.failed), ("Not checked: ", &check.not_verifiable)]
}

/// An audit as one self-contained HTML document, with every port that it names.
pub fn audit_report(audit: &Audit, question: &Question) -> std::io::Result<String> {
    render_report(audit, question).map_err(std::io::Error::other)
}

fn render_report(audit: &Audit, question: &Question) -> askama::Result<String> {
    Report { results: Results { audit, most_places: usize::MAX }, devices: &question.devices }.render()
}

pub(super) fn page(scene: &Scene<'_>, question: Question) -> Drawn {
    let results = Results { audit: &scene.console.audit(&question), most_places: MOST_ROWS };
    Page::of("Audit", "Repairs", &Served { scene, devices: &question.devices, results })
}

pub(super) async fn download(
    State(console): State<Arc<Console>>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let (Query(question), turn) = (question?, READING.acquire().await);
    let report = blocking(move || {
        let (_turn, audit) = (turn, console.audit(&question));
        render_report(&audit, &question)
    });
    Ok(([(CONTENT_DISPOSITION, "attachment; filename=\"audit.html\"")], Html(report.await??)))
}
