//! Maintenance windows: their list, and the forms that set and end one.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Extension, Form, Router};
use fabricscope_analysis::window::{Anchor, When};
use fabricscope_model::{Labels, Silence, Time};
use fabricscope_pipeline::{Duty, Silences};
use serde::Deserialize;

use super::page::{Drawn, MOST_ROWS, Page};
use super::{DRAWING, draw};
use crate::api::{Refusal, blocking};
use crate::auth::guard_changes;
use crate::covered::{Covered, Known};
use crate::draw::text;
use crate::scene::Scene;
use crate::silences::{self, NewSilence, wrong};
use crate::{Access, Console};

const ON_THE_OVERVIEW: usize = 4;
/// The characters of a list of devices that are shown.
const LONGEST_LIST: usize = 160;

/// Some windows, those that start first at the top.
#[derive(Template)]
#[template(path = "windows.html")]
pub(super) struct Windows<'a> {
    scene: &'a Scene<'a>,
    rows: Vec<Covered>,
    more: usize,
    /// Whether this is the overview's short form, which has a heading and no buttons.
    is_brief: bool,
}

impl<'a> Windows<'a> {
    /// For the overview. It draws nothing if there is no window.
    pub fn brief(scene: &'a Scene<'a>) -> Self {
        Self { is_brief: true, ..Self::new(scene, ON_THE_OVERVIEW, None) }
    }

    /// The window with the id `first` goes before the rest.
    fn new(scene: &'a Scene<'a>, most: usize, first: Option<&str>) -> Self {
        let all = scene.console.fabric.silences();
        let mut shown: Vec<_> =
            all.iter().filter(|window| !scene.is_live() || window.ends_at > scene.now).collect();
        shown.sort_by_key(|window| (Some(&*window.id) != first, window.starts_at));
        let more = shown.len().saturating_sub(most);
        let mut known = None;
        let cover = |window: &Silence| {
            let links = scene.engine_answers.then_some(&*scene.links);
            known.get_or_insert_with(|| Known::new(scene.console, links)).cover(window.clone())
        };
        Self { scene, rows: shown.into_iter().take(most).map(cover).collect(), more, is_brief: false }
    }

    fn can_end(&self) -> bool {
        !self.is_brief && self.scene.is_live()
    }

    fn timing(&self, window: &Silence) -> String {
        let now = self.scene.now;
        if now < window.starts_at {
            format!("Starts in {}", text::span(window.starts_at.since(now)))
        } else if now < window.ends_at {
            format!("In force for another {}", text::span(window.ends_at.since(now)))
        } else {
            format!("Lasted {}", text::span(window.ends_at.since(window.starts_at)))
        }
    }
}

/// What a window covers as a sentence, unless that is nothing or is not known.
fn coverage(row: &Covered) -> Option<String> {
    let ports = text::count(row.covered_ports.filter(|&ports| ports > 0)?, "port");
    Some(format!("Covers {ports} of {}.", text::head(row.covered_devices.as_ref()?, LONGEST_LIST)))
}

/// The form's fields, as they were typed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Typed {
    device: String,
    port: String,
    labels: String,
    from: String,
    duration: String,
    comment: String,
}

fn given(field: &str) -> Option<String> {
    Some(field.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Typed {
    fn read(&self, now: Time) -> Result<NewSilence, String> {
        let label = |pair: &str| {
            let (name, value) =
                pair.split_once('=').ok_or("labels: write NAME=VALUE, with commas between them")?;
            Ok::<_, &str>((name.trim().to_owned(), value.trim().to_owned()))
        };
        let labels: Result<Labels, _> =
            self.labels.split(',').filter_map(given).map(|pair| label(&pair)).collect();
        let start = |text: String| {
            let forms = "from: write +2h, 14:00 or 2026-09-21 14:00, in UTC";
            let when: When = text.parse().map_err(|_| forms)?;
            Anchor::in_utc(now).planned(when).map_err(|why| format!("from: {why}"))
        };
        Ok(NewSilence {
            device: given(&self.device),
            port: given(&self.port),
            labels: labels?,
            starts_at: given(&self.from).map(start).transpose()?,
            ends_at: None,
            duration: Some(self.duration.clone()),
            comment: self.comment.trim().to_owned(),
        })
    }
}

#[derive(Template)]
#[template(path = "maintenance.html")]
struct Maintenance<'a> {
    scene: &'a Scene<'a>,
    windows: Windows<'a>,
    typed: Typed,
    news: News,
}

/// What the last form has led to.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct News {
    /// The id of the window that was set.
    set: Option<String>,
    ended: bool,
    #[serde(skip)]
    not_set: Option<String>,
    #[serde(skip)]
    not_ended: Option<String>,
}

impl Maintenance<'_> {
    fn just_set(&self) -> Option<&Covered> {
        self.windows.rows.first().filter(|row| Some(&row.window.id) == self.news.set.as_ref())
    }

    fn is_on_a_shard(&self) -> bool {
        self.scene.console.duty == Duty::Publish
    }

    /// Whether the refusal is about this field.
    fn is_wrong(&self, field: &str) -> bool {
        let blamed = self.news.not_set.as_ref().and_then(|why| why.split_once(':'));
        blamed.is_some_and(|(name, _)| name == field)
    }

    /// Each field's name, label, value and example.
    fn fields(&self) -> [(&'static str, &'static str, &str, &'static str); 6] {
        let Typed { device, port, labels, from, duration, comment } = &self.typed;
        [
            ("device", "Devices", device, "leaf03, gpu[001-004], spine*"),
            ("port", "Ports, if not all", port, "Et6, Ethernet[1-4]"),
            ("labels", "Labels of the devices", labels, "rack=r7"),
            ("from", "Start in UTC, if not now", from, "+2h or 14:00"),
            ("duration", "Duration", duration, "30m, 2h or 1d"),
            ("comment", "Comment", comment, ""),
        ]
    }
}

pub(super) fn page(scene: &Scene<'_>, news: News) -> Drawn {
    filled(scene, Typed { duration: "1h".into(), ..Typed::default() }, news)
}

fn filled(scene: &Scene<'_>, typed: Typed, news: News) -> Drawn {
    let windows = Windows::new(scene, MOST_ROWS, news.set.as_deref());
    let page = Page::of("Maintenance", "Maintenance", &Maintenance { scene, windows, typed, news })?;
    // An update could put another window's button under the pointer, and would wipe out a refusal.
    Ok(Page { changing: false, ..page })
}

/// Both forms post to the page itself, so that its address stays good after a refusal.
pub(crate) fn forms(silences: Arc<Silences>, access: &Access) -> Router<Arc<Console>> {
    let guarded = post(submit).route_layer(from_fn_with_state(access.clone(), guard_changes));
    Router::new().route("/maintenance", guarded.route_layer(Extension(silences)))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "the fields of a new window, or `end` with a window's id")]
enum Posted {
    End { end: String },
    Set(Typed),
}

async fn submit(
    State(console): State<Arc<Console>>,
    Extension(silences): Extension<Arc<Silences>>,
    form: Result<Form<Posted>, FormRejection>,
) -> Result<Response, Refusal> {
    let Form(posted) = form.map_err(|rejection| Refusal(rejection.status(), rejection.body_text()))?;
    let acting = console.clone();
    let (posted, outcome) = blocking(move || {
        let outcome = act(&acting, &silences, &posted);
        (posted, outcome)
    })
    .await?;
    let Refusal(status, why) = match outcome {
        Ok(next) => return Ok(Redirect::to(&next).into_response()),
        Err(refusal) => refusal,
    };
    let again = move |scene: &Scene<'_>| match posted {
        Posted::End { .. } => page(scene, News { not_ended: Some(why), ..News::default() }),
        Posted::Set(typed) => {
            // The form gives the end as a duration.
            let why = why.strip_prefix("ends_at").map_or(why.clone(), |rest| format!("duration{rest}"));
            filled(scene, typed, News { not_set: Some(why), ..News::default() })
        }
    };
    Ok((status, draw(&DRAWING, console, again).await?).into_response())
}

/// Returns the address to go on to.
fn act(console: &Console, silences: &Silences, posted: &Posted) -> Result<String, Refusal> {
    match posted {
        Posted::End { end } => silences::end(silences, end).map(|_| "/maintenance?ended=true".into()),
        Posted::Set(typed) => {
            let covered = typed.read(console.now()).map_err(wrong)?.set(console, silences)?;
            Ok(format!("/maintenance?set={}", covered.window.id))
        }
    }
}
