//! Notes: `/api/v1/notes`, and the form that the pages post.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::{FormRejection, JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use fabricscope_analysis::replay::find;
use fabricscope_model::{self as model, Incident, Note, NoteKind, PortRef, Time, Work};
use fabricscope_pipeline::Notes;
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::api::{Refusal, blocking, not_saved};
use crate::auth::guard_changes;
use crate::{Access, Console};

const LONGEST_NAME: usize = 100;
const LONGEST_TEXT: usize = 4000;
/// An answer waits this long at most for its note to show.
const SHOWING: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(50);

type Routes = Router<Arc<Console>>;

pub(crate) fn reading() -> Routes {
    Router::new().route("/notes", get(list))
}

pub(crate) fn writing(notes: Arc<Notes>, access: &Access) -> Routes {
    let add = async move |State(console), body: Result<Json<NewNote>, JsonRejection>| {
        let Json(new) = body.map_err(|rejection| Refusal(rejection.status(), rejection.body_text()))?;
        Ok::<_, Refusal>((StatusCode::CREATED, Json(add(console, notes, new).await?)))
    };
    Router::new().route("/notes", post(add).route_layer(from_fn_with_state(access.clone(), guard_changes)))
}

/// Leads on to the page that shows the note.
pub(crate) fn form(notes: Arc<Notes>, access: &Access) -> Routes {
    let add = async move |State(console), form: Result<Form<NewNote>, FormRejection>| {
        let Form(new) = form.map_err(|rejection| Refusal(rejection.status(), rejection.body_text()))?;
        let note = add(console, notes, new).await?;
        let page = match (&note.incident, note.ports.first()) {
            (Some(id), _) => format!("/incidents/{id}"),
            (None, port) => {
                let names = port.into_iter().flat_map(|end| [("device", &*end.device), ("port", &*end.port)]);
                format!("/link?{}", Serializer::new(String::new()).extend_pairs(names).finish())
            }
        };
        Ok::<_, Refusal>(Redirect::to(&page))
    };
    Router::new().route("/notes", post(add).route_layer(from_fn_with_state(access.clone(), guard_changes)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    incident: Option<String>,
    device: Option<String>,
    port: Option<String>,
}

async fn list(
    State(console): State<Arc<Console>>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Vec<Note>>, Refusal> {
    let Query(Filter { incident, device, port }) = filter?;
    let is_there = |end: &PortRef| {
        device.as_deref().is_none_or(|device| model::host_key(device) == model::host_key(&end.device))
            && port.as_deref().is_none_or(|port| model::port_key(port) == model::port_key(&end.port))
    };
    let is_wanted = |note: &&Note| {
        incident.as_deref().is_none_or(|id| note.incident.as_deref().is_some_and(|own| own.starts_with(id)))
            && (device.is_none() && port.is_none() || note.ports.iter().any(is_there))
    };
    Ok(Json(console.fabric.notes().iter().filter(is_wanted).cloned().collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewNote {
    kind: NoteKind,
    incident: Option<String>,
    device: Option<String>,
    port: Option<String>,
    work: Option<Work>,
    #[serde(default)]
    by: String,
    #[serde(default)]
    text: String,
}

fn wrong(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::UNPROCESSABLE_ENTITY, why.into())
}

impl NewNote {
    fn check(self, console: &Console) -> Result<Note, Refusal> {
        let Self { kind, incident, device, port, work, by, text } = self;
        let (by, text) = (model::printable(by.trim()), text.trim().to_owned());
        if let Some(why) = console.abstention() {
            return Err(Refusal(StatusCode::CONFLICT, why.into()));
        }
        for (name, value, most) in [("by", &by, LONGEST_NAME), ("text", &text, LONGEST_TEXT)] {
            if value.chars().count() > most {
                return Err(wrong(format!("{name}: it is longer than {most} characters")));
            }
        }
        let incident = incident.map(|id| incident_with(console, &id)).transpose()?;
        let ports = match (device.zip(port), &incident) {
            (Some((device, port)), _) => console.ends_of(&device, &port)?,
            (None, Some(Incident { root, .. })) => {
                let own = root.port.clone().map(|port| PortRef::new(root.device.clone(), port));
                own.into_iter().chain(root.peer.clone()).collect()
            }
            (None, None) => return Err(wrong("incident: give an incident, or a device and a port")),
        };
        let is_open = incident.as_ref().is_some_and(|incident| incident.state == model::State::Open);
        let work = match kind {
            NoteKind::Repaired if ports.is_empty() => {
                return Err(wrong("port: give the port that was worked on"));
            }
            NoteKind::Repaired => Some(work.map_or_else(|| next_work(console, &ports), Ok)?),
            _ if work.is_some() => return Err(wrong("work: only a repair has any")),
            NoteKind::Comment if text.is_empty() => return Err(wrong("text: a comment needs some")),
            NoteKind::Acknowledged | NoteKind::Closed if !is_open => {
                return Err(wrong("incident: give one that is open"));
            }
            _ => None,
        };
        Ok(Note {
            at: Time::default(),
            kind,
            by,
            text,
            incident: incident.map(|incident| incident.id),
            ports,
            work,
        })
    }
}

fn incident_with(console: &Console, id: &str) -> Result<Incident, Refusal> {
    let mut alike = console.fabric.incidents();
    alike.retain(|incident| !id.is_empty() && incident.id.starts_with(id));
    if alike.is_empty() {
        return Err(Refusal(StatusCode::NOT_FOUND, format!("incident: no incident {id:?}")));
    }
    let alike: Vec<_> = alike.iter().map(|incident| Incident::clone(incident)).collect();
    find(&alike, id).cloned().map_err(|why| wrong(format!("incident: {why}")))
}

/// What the list asks for at this very end. Work at any other has to be named.
fn next_work(console: &Console, ports: &[PortRef]) -> Result<Work, Refusal> {
    let health = console.fabric.health();
    let listed = health
        .list
        .repairs
        .iter()
        .find(|row| ports.first() == Some(&PortRef::new(row.device.clone(), row.port.clone())));
    listed
        .map(|row| row.step.work())
        .ok_or_else(|| wrong("work: the repair list asks for nothing at this port, so say what was done"))
}

async fn add(console: Arc<Console>, notes: Arc<Notes>, new: NewNote) -> Result<Note, Refusal> {
    blocking(move || {
        let note = notes.add(new.check(&console)?).map_err(not_saved)?;
        let started = Instant::now();
        while !shows(&console, &note) && started.elapsed() < SHOWING {
            std::thread::sleep(POLL);
        }
        Ok(note)
    })
    .await?
}

/// Whether a reader would now see what the note does.
fn shows(console: &Console, note: &Note) -> bool {
    let incident = note.incident.as_ref().and_then(|id| console.fabric.incident(id));
    match note.kind {
        NoteKind::Comment => true,
        NoteKind::Acknowledged => {
            incident.is_none_or(|incident| incident.acknowledged_by.as_ref() == Some(&note.by))
        }
        NoteKind::Closed => incident.is_none_or(|incident| incident.state == model::State::Resolved),
        NoteKind::Repaired => console.fabric.health().list.at > note.at,
    }
}
