//! Follows a replay, and adds what it plays to the links' history.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_history::repairs::{Evidence, assess};
use fabricscope_history::{Archive, Health, Options, Piece, Roller, Span, Store};
use fabricscope_model::{Incident, Input, Name, Note, Time};
use fabricscope_recording::{Entry, NoteJournal};

use super::player::Player;
use crate::input::Opened;
use crate::window::Window;
use crate::{BadInput, Error};

/// This much of a data folder's end is always played, for the links' present state and load.
const LEAST_PLAYED: Duration = Duration::from_secs(1200);

/// The history of a replay's first fabric.
pub struct Chronicle {
    options: Options,
    fabric: Option<Name>,
    roller: Roller,
    archive: Archive,
    /// Where new pieces are written; they stay in memory without one.
    keep_in: Option<Store>,
    notes: Vec<Note>,
    /// What is in force in a thinned segment must not count as time observed.
    is_thinned: bool,
    /// The part of the window that has to be played.
    pub(super) to_play: Window,
}

impl Chronicle {
    /// Starts from the history and the notes in `keep_in`, which it adds to, or else from those of the input.
    pub fn new(
        opened: &Opened,
        window: Window,
        options: Options,
        keep_in: Option<&Path>,
    ) -> Result<Self, Error> {
        let folder = keep_in.or(opened.folder.as_ref().map(|(folder, _)| folder.as_path()));
        let mut stored =
            folder.map(|folder| Store::in_folder(folder).list()).transpose().bad_input()?.unwrap_or_default();
        let journal = folder.map(|folder| NoteJournal::in_folder(folder).read());
        let (mut notes, damage) = journal.transpose().bad_input()?.unwrap_or_default();
        damage.iter().for_each(|damage| tracing::warn!("{damage}"));
        notes.retain(|note| !window.is_over(note.at));

        let mut known: Vec<_> = stored.iter().map(|piece| piece.span).collect();
        stored.retain(|piece| window.has_begun(piece.span.to) && !window.is_over(piece.span.to));
        // A piece that reaches past the window is rolled up again as far as the window goes, but not written twice.
        known.retain(|span| keep_in.is_some() || !window.is_over(span.to));
        known.extend(
            window.from.map(|from| Span { from: Time::default(), to: from - Duration::from_nanos(1) }),
        );
        let archive = Archive { stored, held: Vec::new() };

        let mut to_play = window;
        if let Some(((_, stretches), (_, last))) = opened.folder.as_ref().zip(opened.span) {
            let end = window.to.map_or(last, |to| to.min(last));
            let holes = archive.holes(stretches.iter().map(|&(from, to)| Span { from, to: to.min(end) }));
            let first_hole = holes.first().map_or(end, |hole| hole.from);
            to_play.from = window.from.max(Some(first_hole.min(end - LEAST_PLAYED)));
        }
        let (roller, keep_in) = (Roller::new(options.beat(), known), keep_in.map(Store::in_folder));
        Ok(Self { options, fabric: None, roller, archive, keep_in, notes, is_thinned: false, to_play })
    }

    /// Takes an entry that `player` has just played, and the changes that it gave.
    pub fn follow(&mut self, entry: &Entry, changes: &[Incident], player: &Player) -> Result<(), Error> {
        match entry {
            Entry::Thinned(..) => self.is_thinned = true,
            Entry::Checkpoint(_) | Entry::Record(_) => self.is_thinned = false,
            _ => {}
        }
        let record = match entry {
            Entry::Record(record) | Entry::InForce(record) if !self.is_thinned => record,
            _ => return Ok(()),
        };
        if *self.fabric.get_or_insert_with(|| record.origin.fabric.clone()) != record.origin.fabric {
            return Ok(());
        }
        if let Some(engine) = player.engine(&record.origin.fabric).filter(|_| self.roller.wants_links(record))
        {
            self.roller.set_links(&engine.links());
        }
        self.roller.take(record);
        changes.iter().for_each(|incident| self.roller.count(incident));
        if let Input::Note(note) = &record.input
            && let Err(position) = self.notes.binary_search_by_key(&note.at, |known| known.at)
        {
            self.notes.insert(position, Note::clone(note));
        }
        self.roller.take_finished().into_iter().try_for_each(|piece| self.keep(piece))
    }

    fn keep(&mut self, piece: Piece) -> Result<(), Error> {
        match &self.keep_in {
            Some(store) => self.archive.stored.push(store.write(&piece)?),
            None => self.archive.held.push(Arc::new(piece)),
        }
        Ok(())
    }

    /// The links' health at the end of what `player` has played, given each incident's state then, and the notes.
    pub fn finish(mut self, player: &Player, incidents: &[Incident]) -> Result<(Health, Vec<Note>), Error> {
        let engine = self.fabric.as_ref().and_then(|fabric| player.engine(fabric));
        let links = engine.map(|engine| engine.links()).unwrap_or_default();
        self.roller.set_links(&links);
        self.roller.settle();
        self.roller.current().into_iter().try_for_each(|piece| self.keep(piece))?;
        let (_, now) = player.contents.span.unwrap_or_default();
        self.archive.stored.retain(|piece| piece.span.from <= now);
        let digests = self.archive.digest(now, &self.notes);
        let own: Vec<_> =
            incidents.iter().filter(|incident| Some(&incident.fabric) == self.fabric.as_ref()).collect();
        let list = assess(&Evidence {
            now,
            since: self.archive.begins(),
            links: &links,
            digests: &digests,
            traffic: &self.roller.traffic(),
            incidents: &own,
            notes: &self.notes,
            probation: self.options.probation,
        });
        let stays = digests.stays().cloned().collect();
        Ok((
            Health { list, stays, archive: self.archive, finished: Arc::new(digests), roller: None },
            self.notes,
        ))
    }
}
