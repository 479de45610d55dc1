//! Pages: Alertmanager, PagerDuty, Slack and webhooks.
//!
//! Each receiver has a thread and a [`ledger::Ledger`] of what it has been told. The ledger, not a backlog of
//! events, decides what to send next, so an outage or a restart neither repeats a page nor loses one.

mod alertmanager;
mod groups;
mod http;
mod ledger;
mod message;
mod page;
mod receiver;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Input, Labels, Name, Record, Severity, Time};
use fabricscope_pipeline::{Outlet, OutletHealth, OutletStatus, Presences};
use parking_lot::Mutex;

use page::Page;
pub use page::Site;
pub use receiver::{Channel, Receiver};
use worker::{News, Worker};

/// Changes that may wait for one receiver's thread.
const QUEUE: usize = 8192;

impl Receiver {
    /// Sends a page that stands for no fault, and says why if it is not accepted.
    pub fn send_test(&self, site: &Site, severity: Severity, now: Time) -> Result<(), String> {
        worker::send_test(self, &Page::test(site, severity, now), now)
    }
}

struct Line {
    queue: SyncSender<News>,
    health: Arc<OutletHealth>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// The outlet that pages.
pub struct Notifier {
    site: Site,
    lines: Vec<Line>,
    device_labels: Mutex<HashMap<Name, Labels>>,
}

impl Notifier {
    /// Starts a thread for each receiver. What each has been told is kept in `folder`, if there is one.
    pub fn start(receivers: Vec<Receiver>, site: Site, folder: Option<&Path>) -> std::io::Result<Self> {
        let line = |receiver: Receiver| {
            let health = Arc::new(OutletHealth::new(&receiver.name));
            let path = folder.map(|folder| folder.join(format!("notify-{}.json", receiver.name)));
            let worker = Worker::new(receiver, site.clone(), path, health.clone())?;
            let (queue, news) = sync_channel(QUEUE);
            let thread =
                std::thread::Builder::new().name("notify".into()).spawn(move || worker.run(&news))?;
            Ok(Line { queue, health, thread: Mutex::new(Some(thread)) })
        };
        let lines = receivers.into_iter().map(line).collect::<std::io::Result<_>>()?;
        Ok(Self { site, lines, device_labels: Mutex::default() })
    }

    fn remind<'a>(&self, open: impl Iterator<Item = &'a Incident>, news: impl Fn(Arc<[Arc<Page>]>) -> News) {
        let pages: Arc<[_]> = open.map(|incident| self.page(incident)).collect();
        for line in &self.lines {
            let _the_next_reminder_will_do = line.queue.try_send(news(pages.clone()));
        }
    }

    fn page(&self, incident: &Incident) -> Arc<Page> {
        let (known, root) = (self.device_labels.lock(), &incident.root);
        // A root that nobody monitors stands in the same rack as its neighbour, most likely.
        let labels = known.get(&root.device).or_else(|| known.get(&root.peer.as_ref()?.device));
        Arc::new(Page::of(incident, labels.cloned().unwrap_or_default(), &self.site))
    }
}

impl Outlet for Notifier {
    fn record(&self, record: &Record) {
        if let Input::Reach(reach) = &record.input {
            let mut known = self.device_labels.lock();
            if reach.removed {
                known.remove(&reach.device);
            } else {
                known.entry(reach.device.clone()).or_default().extend(reach.labels.clone());
            }
        }
    }

    fn incident(&self, incident: &Incident) {
        let page = self.page(incident);
        for line in &self.lines {
            if line.queue.try_send(News::Changed(page.clone())).is_err() {
                line.health.dropped("incidents change faster than this receiver accepts them");
            }
        }
    }

    fn still_open(&self, open: &[Arc<Incident>], devices: &Arc<Presences>) {
        self.remind(open.iter().map(|incident| &**incident), |pages| News::StillOpen(pages, devices.clone()));
    }

    fn inherit(&self, open: &[&Incident]) {
        self.remind(open.iter().copied(), News::Inherited);
    }

    fn stand_by(&self) {
        self.remind(std::iter::empty(), |_| News::StandBy);
    }

    fn status(&self) -> Vec<OutletStatus> {
        self.lines.iter().map(|line| line.health.status()).collect()
    }

    fn close(&self, deadline: Instant) {
        let stopping = self.lines.iter().filter(|line| line.queue.try_send(News::Stop).is_ok());
        let threads: Vec<_> = stopping.filter_map(|line| line.thread.lock().take()).collect();
        while Instant::now() < deadline && !threads.iter().all(JoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
