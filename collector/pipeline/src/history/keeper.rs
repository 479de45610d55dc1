//! The outlet that feeds a collector's history.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::Instant;

use fabricscope_history::{Options, Roller, Store};
use fabricscope_model::{Incident, Input, Record, Severity};
use fabricscope_recording::Error;
use parking_lot::Mutex;

use super::backfill::backfill;
use super::reviewer::{Reviewer, Wake};
use super::shelf::Shelf;
use crate::weight::LEAST_ROOM;
use crate::{Fabric, Outlet, OutletStatus, weight};

enum News {
    Records(Vec<Record>),
    Incident(Box<Incident>),
    /// The sender waits to hear that all is saved.
    Close(SyncSender<()>),
}

/// Rolls a fabric's records up, keeps the rollups, and renews the fabric's repair list.
pub struct HistoryKeeper {
    shelf: Arc<Shelf>,
    options: Options,
    folder: Option<PathBuf>,
    queue: Sender<News>,
    /// Batches wait here for the next tick, since waking the thread costs more than one batch does.
    gathered: Mutex<Vec<Record>>,
    queued: Arc<AtomicUsize>,
    /// The most samples that may wait. Counters are running totals, so a dropped batch costs history little.
    room: AtomicUsize,
    /// Until it is started.
    news: Mutex<Option<Receiver<News>>>,
}

impl HistoryKeeper {
    /// Opens the history in `folder`. With no folder, a month of it is kept until exit.
    pub fn open(folder: Option<&Path>, options: Options) -> Result<Self, Error> {
        let store = folder.map(Store::in_folder);
        if let Some(store) = &store {
            store.remove_drafts();
            store.list()?;
        }
        let (queue, news) = channel();
        Ok(Self {
            shelf: Arc::new(Shelf::new(store, Roller::new(options.beat(), Vec::new()))),
            options,
            folder: folder.map(Path::to_owned),
            queue,
            gathered: Mutex::default(),
            queued: Arc::default(),
            room: LEAST_ROOM.into(),
            news: Mutex::new(Some(news)),
        })
    }

    /// Starts its threads. It must be one of the fabric's outlets.
    pub fn start(&self, fabric: &Arc<Fabric>) -> std::io::Result<()> {
        let Some(news) = self.news.lock().take() else { return Ok(()) };
        let thread = |name: &str| std::thread::Builder::new().name(name.into());
        let (wake, woken) = channel();
        let reviewer = Reviewer::new(fabric.clone(), self.shelf.clone(), self.options);
        thread("repairs").spawn(move || reviewer.run(&woken))?;
        if let Some(folder) = self.folder.clone() {
            let (fabric, shelf, options, wake) =
                (fabric.clone(), self.shelf.clone(), self.options, wake.clone());
            let wake_up = move || drop(wake.send(Wake::NewPiece));
            thread("backfill").spawn(move || backfill(&fabric, &shelf, &folder, options, wake_up))?;
        }
        let (shelf, queued) = (self.shelf.clone(), self.queued.clone());
        thread("history").spawn(move || roll(&shelf, &news, &queued, &wake))?;
        Ok(())
    }

    fn hand_over(&self) {
        let _closed = self.queue.send(News::Records(std::mem::take(&mut self.gathered.lock())));
    }
}

fn roll(shelf: &Shelf, news: &Receiver<News>, queued: &AtomicUsize, wake: &Sender<Wake>) {
    for item in news {
        match item {
            News::Records(records) => {
                for record in records {
                    shelf.roller.lock().take(&record);
                    queued.fetch_sub(weight(&record.input), Relaxed);
                    if matches!(record.input, Input::Note(_)) {
                        let _the_reviewer_has_ended = wake.send(Wake::NewNote);
                    }
                }
            }
            News::Incident(incident) => shelf.roller.lock().count(&incident),
            News::Close(done) => {
                shelf.roller.lock().settle();
                shelf.save(true);
                return drop(done);
            }
        }
    }
}

impl Outlet for HistoryKeeper {
    fn record(&self, record: &Record) {
        match &record.input {
            Input::Batch(batch)
                if batch.facts.is_empty() && self.queued.load(Relaxed) > self.room.load(Relaxed) =>
            {
                self.shelf.health.lost(1);
            }
            input => {
                self.queued.fetch_add(weight(input), Relaxed);
                self.gathered.lock().push(record.clone());
                if !matches!(input, Input::Batch(_)) {
                    self.hand_over();
                }
            }
        }
    }

    fn set_room(&self, samples: usize) {
        self.room.store(samples, Relaxed);
    }

    fn incident(&self, incident: &Incident) {
        if incident.severity > Severity::Info {
            let _closed = self.queue.send(News::Incident(Box::new(incident.clone())));
        }
    }

    fn status(&self) -> Vec<OutletStatus> {
        vec![self.shelf.health.status()]
    }

    fn close(&self, deadline: Instant) {
        self.hand_over();
        let (done, saved) = sync_channel(0);
        if self.queue.send(News::Close(done)).is_ok() {
            let _saved_or_late = saved.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
