//! What people say about incidents and links. The JSON form of these types is published, and stored.

use serde::{Deserialize, Serialize};

use crate::{PortRef, Time};

crate::words! {
    /// What a note does.
    pub enum NoteKind as "kind of note" {
        Comment = "comment", "It only adds its text.";
        Acknowledged = "acknowledged", "Somebody has taken the incident on.";
        Closed = "closed", "Somebody has ended the incident.";
        Repaired = "repaired", "Somebody has worked on the link.";
    }
}

crate::words! {
    /// What was done to a link.
    pub enum Work as "work" {
        Clean = "clean", "cleaned the connectors";
        Reseat = "reseat", "reseated the module";
        SwapModule = "swap_module", "replaced the module";
        ReplaceFibre = "replace_fibre", "replaced the fibre or cable";
        Other = "other", "did other work";
    }
}

impl Work {
    /// Whether it puts another part in the light's path, so that earlier readings are no measure.
    pub fn replaces_a_part(self) -> bool {
        matches!(self, Self::SwapModule | Self::ReplaceFibre)
    }
}

/// One entry by a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// When it was made. No two notes of a collector share a time.
    pub at: Time,
    /// What it does.
    pub kind: NoteKind,
    /// The name that its author gave, which may be empty.
    pub by: String,
    /// Its text, which may be empty.
    pub text: String,
    /// The id of the incident that it is about.
    pub incident: Option<String>,
    /// The ends of the link that it is about. For a repair, the first is the one that was worked on.
    pub ports: Vec<PortRef>,
    /// What a repair consisted of.
    pub work: Option<Work>,
}

impl Note {
    /// What it does, in a few words and without its text.
    pub fn summary(&self) -> String {
        let by = if self.by.is_empty() { "Somebody" } else { &self.by };
        match (self.kind, self.work.zip(self.ports.first())) {
            (NoteKind::Repaired, Some((work, port))) => format!("{by} {} at {port}", work.help()),
            (NoteKind::Acknowledged | NoteKind::Closed, _) => format!("{by} {} the incident", self.kind),
            _ => format!("{by} wrote"),
        }
    }
}
