//! `fabricscope mark`: notes on a running collector's incidents and links.

use std::io::Write;

use fabricscope_model::{Note, NoteKind, Work};
use reqwest::Method;
use serde_json::json;

use crate::client::Client;
use crate::outcome::{Outcome, Verdict};
use crate::render::{clock, columns};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Your name.
    #[arg(
        long,
        global = true,
        env = "USER",
        default_value = "",
        hide_default_value = true,
        value_name = "NAME"
    )]
    by: String,
    /// Print JSON, one note a line.
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the notes. This is the default.
    List(Subject),
    /// Take an open incident on.
    #[command(visible_alias = "ack")]
    Acknowledged(OfIncident),
    /// End an open incident. A new sign of its fault opens a new one.
    #[command(visible_alias = "close")]
    Closed(OfIncident),
    /// Say that a link has been worked on, which puts it on probation.
    Repaired {
        /// The device of the end that was worked on.
        device: String,
        /// Its port.
        port: String,
        /// clean, reseat, swap_module, replace_fibre or other [default: what the repair list asks for at this end].
        #[arg(long)]
        work: Option<Work>,
        /// Anything more to say.
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        note: String,
    },
    /// Add a note to an incident or a link.
    Note {
        /// The note.
        text: String,
        #[command(flatten)]
        subject: Subject,
    },
}

#[derive(Debug, clap::Args)]
struct OfIncident {
    /// The incident. The start of its id is enough.
    id: String,
    /// Anything more to say.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    note: String,
}

#[derive(Debug, Default, clap::Args)]
struct Subject {
    /// The incident. The start of its id is enough.
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    /// The device at one end of the link.
    #[arg(long)]
    device: Option<String>,
    /// Its port.
    #[arg(long, requires = "device")]
    port: Option<String>,
}

/// Runs the command.
pub fn run(Args { action, by, json, client }: Args) -> Outcome {
    let of_incident =
        |OfIncident { id, note }| (Subject { incident: Some(id), ..Subject::default() }, None, note);
    let (kind, (subject, work, text)) = match action.unwrap_or(Action::List(Subject::default())) {
        Action::List(Subject { incident, device, port }) => {
            return print(
                client.get("notes", &[("incident", incident), ("device", device), ("port", port)])?,
                json,
            );
        }
        Action::Acknowledged(incident) => (NoteKind::Acknowledged, of_incident(incident)),
        Action::Closed(incident) => (NoteKind::Closed, of_incident(incident)),
        Action::Repaired { device, port, work, note } => (
            NoteKind::Repaired,
            (Subject { incident: None, device: Some(device), port: Some(port) }, work, note),
        ),
        Action::Note { text, subject } => (NoteKind::Comment, (subject, None, text)),
    };
    let Subject { incident, device, port } = subject;
    let body = json!({ "kind": kind, "incident": incident, "device": device, "port": port, "work": work, "by": by, "text": text });
    print(vec![client.call(Method::POST, "notes", Some(&body))?], json)
}

fn print(notes: Vec<Note>, json: bool) -> Outcome {
    let mut out = std::io::stdout().lock();
    if json {
        notes.iter().try_for_each(|note| writeln!(out, "{}", serde_json::to_string(note)?))?;
    } else {
        let row = |note: &Note| {
            let about =
                note.incident.clone().or(note.ports.first().map(ToString::to_string)).unwrap_or_default();
            vec![clock(note.at).to_string(), about, note.summary(), note.text.clone()]
        };
        write!(out, "{}", columns("", &notes.iter().map(row).collect::<Vec<_>>()))?;
    }
    Ok(Verdict::Done)
}
