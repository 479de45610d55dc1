//! People's notes: kept in a journal, and fed to the engine as an input so that a replay knows them too.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Input, Note};
use fabricscope_recording::{Error, NoteJournal};
use parking_lot::Mutex;

use crate::{Fabric, Inlet};

/// A crash may have cost the recording its last notes, so those of this time are given to the engine again.
const REPEATED: Duration = Duration::from_secs(600);

/// Takes a fabric's notes.
pub struct Notes {
    fabric: Arc<Fabric>,
    inlet: Arc<Inlet>,
    journal: Mutex<Option<NoteJournal>>,
}

impl Notes {
    /// Gives the fabric the notes that `folder` holds. With no folder, notes last until exit.
    pub fn open(fabric: Arc<Fabric>, inlet: Arc<Inlet>, folder: Option<&Path>) -> Result<Self, Error> {
        let journal = folder.map(NoteJournal::in_folder);
        let (notes, damage) = journal.as_ref().map(NoteJournal::read).transpose()?.unwrap_or_default();
        damage.iter().for_each(|damage| tracing::warn!("{damage}"));
        let latest = notes.last().map(|note| note.at).unwrap_or_default();
        for note in notes.iter().filter(|note| latest.since(note.at) < REPEATED) {
            inlet.input(Input::Note(Arc::new(note.clone())));
        }
        fabric.set_notes(notes.into());
        Ok(Self { fabric, inlet, journal: Mutex::new(journal) })
    }

    /// Writes the notes again if their journal has been deleted.
    pub fn save_if_lost(&self) -> std::io::Result<()> {
        self.journal.lock().iter().try_for_each(|journal| journal.restore(&self.fabric.notes()))
    }

    /// Gives a note its time, and puts it into effect once it is on the disk.
    pub fn add(&self, mut note: Note) -> std::io::Result<Note> {
        let journal = self.journal.lock();
        let earlier = self.fabric.notes();
        let after_the_last = earlier.last().map(|last| last.at + Duration::from_nanos(1)).unwrap_or_default();
        note.at = self.fabric.clock.now().max(after_the_last);
        journal
            .iter()
            .try_for_each(|journal| journal.restore(&earlier).and_then(|()| journal.append(&note)))?;
        self.fabric.set_notes(earlier.iter().cloned().chain([note.clone()]).collect());
        self.inlet.input(Input::Note(Arc::new(note.clone())));
        Ok(note)
    }
}
