//! People's notes: one JSON line each. The file only grows.

use std::io;
use std::path::{Path, PathBuf};

use fabricscope_model::Note;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, lines};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<N> {
    version: u32,
    note: N,
}

/// The notes of one data folder.
#[derive(Debug)]
pub struct NoteJournal(PathBuf);

impl NoteJournal {
    /// The journal in `dir`, which need not have one yet.
    pub fn in_folder(dir: &Path) -> Self {
        Self(dir.join("notes.jsonl"))
    }

    /// The notes, oldest first, and the lines that are damaged.
    pub fn read(&self) -> Result<(Vec<Note>, Vec<Error>)> {
        let mut all = Vec::<Stored<serde_json::Value>>::new();
        let damage = lines::read(&self.0, "one note", |stored| all.push(stored))?;
        let note = |Stored { version, note }| match version {
            ..=VERSION => serde_json::from_value(note).map_err(|error| Error::new(&self.0, error)),
            _ => Err(Error::new(&self.0, format!("notes of version {version} need a later fabricscope"))),
        };
        Ok((all.into_iter().map(note).collect::<Result<_>>()?, damage))
    }

    /// Writes `notes` as the whole journal, if there is none.
    pub fn restore(&self, notes: &[Note]) -> io::Result<()> {
        if notes.is_empty() || self.0.exists() {
            return Ok(());
        }
        lines::replace(&self.0, notes.iter().map(|note| Stored { version: VERSION, note }))
    }

    /// Appends a note, and returns once it is on the disk.
    pub fn append(&self, note: &Note) -> io::Result<()> {
        lines::append(&self.0, [Stored { version: VERSION, note }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_1() -> Vec<Note> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/notes-1");
        let (notes, damage) = NoteJournal::in_folder(&folder).read().unwrap();
        assert_eq!(damage, []);
        notes
    }

    #[test]
    fn version_1_opens() {
        let summaries: Vec<_> = version_1().iter().map(Note::summary).collect();
        assert_eq!(
            summaries,
            ["night shift acknowledged the incident", "Somebody cleaned the connectors at leaf01 swp3"]
        );
    }

    #[test]
    fn a_torn_line_loses_only_itself_and_a_later_version_is_refused() {
        let (folder, notes) = (tempfile::tempdir().unwrap(), version_1());
        let journal = NoteJournal::in_folder(folder.path());
        std::fs::write(&journal.0, r#"{"version":1,"note":{"at"#).unwrap();
        notes.iter().for_each(|note| journal.append(note).unwrap());
        assert_eq!(journal.read().unwrap().0, notes);

        lines::append(&journal.0, [Stored { version: 2, note: "anything" }]).unwrap();
        assert!(journal.read().unwrap_err().to_string().ends_with("version 2 need a later fabricscope"));
    }
}
