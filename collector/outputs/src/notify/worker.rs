//! One receiver's thread: keeps its ledger, and sends what is due with backoff.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_pipeline::{Clock, OutletHealth, Presences, StateFile};
use reqwest::Url;

use super::http::{Poster, Refusal};
use super::ledger::{Ledger, Notice, Step};
use super::page::{Page, Site};
use super::receiver::{Channel, Receiver};
use super::{alertmanager, message};

/// The format of the stored ledger.
pub(super) const VERSION: u32 = 1;
const POLL: Duration = Duration::from_millis(200);
/// Slack takes one message a second, and PagerDuty two.
const PACE: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// How often Alertmanager is told again.
const RESEND: Duration = Duration::from_secs(10);
/// The heartbeat stops when the engine has not been heard from for this long.
const ENGINE_SILENCE: Duration = Duration::from_secs(30);
/// Past this many notices, the oldest that are already over are given up.
const MAX_NOTICES: usize = 5_000;

pub(super) enum News {
    Changed(Arc<Page>),
    /// Every open incident, and which devices are being read. It also shows that the engine lives.
    StillOpen(Arc<[Arc<Page>]>, Arc<Presences>),
    /// The open incidents that another correlator has paged for.
    Inherited(Arc<[Arc<Page>]>),
    StandBy,
    Stop,
}

pub(super) struct Worker {
    receiver: Receiver,
    site: Site,
    file: StateFile,
    health: Arc<OutletHealth>,
    ledger: Ledger,
    clock: Clock,
    engine_heard_at: Option<Time>,
    wait_until: Time,
    resend_at: Time,
    backoff: Duration,
}

impl Worker {
    pub(super) fn new(
        receiver: Receiver,
        site: Site,
        path: Option<PathBuf>,
        health: Arc<OutletHealth>,
    ) -> std::io::Result<Self> {
        let file = StateFile::new(path, VERSION);
        let (clock, never) = (Clock::start(), Time::default());
        let ledger = file.load()?;
        Ok(Self {
            receiver,
            site,
            file,
            health,
            ledger,
            clock,
            engine_heard_at: None,
            wait_until: never,
            resend_at: never,
            backoff: PACE,
        })
    }

    pub(super) fn run(mut self, news: &mpsc::Receiver<News>) {
        let poster = match Poster::new(&self.receiver) {
            Ok(poster) => poster,
            Err(why) => return self.health.failing(&why),
        };
        let mut running = true;
        while running {
            let first = news.recv_timeout(POLL);
            running = !matches!(first, Err(RecvTimeoutError::Disconnected));
            for item in first.into_iter().chain(news.try_iter()) {
                running &= self.take(item);
            }
            self.tidy();
            self.save();
            if self.clock.now() >= self.wait_until {
                self.send(&poster);
                self.save();
            }
        }
    }

    /// Returns false when it is time to stop.
    fn take(&mut self, news: News) -> bool {
        match news {
            News::Stop => return false,
            News::StandBy => (self.ledger, self.engine_heard_at) = Default::default(),
            News::Inherited(pages) => {
                pages.iter().for_each(|page| self.observe(page));
                self.tidy();
                // The other two drop a repeat themselves, so they are told again in case the page never left.
                if matches!(self.receiver.channel, Channel::Slack(_) | Channel::Webhook(_)) {
                    self.ledger
                        .notices
                        .iter_mut()
                        .for_each(|notice| notice.done(Step::Fire, self.clock.now()));
                }
            }
            News::Changed(page) => self.observe(&page),
            News::StillOpen(pages, devices) => {
                pages.iter().for_each(|page| self.observe(page));
                let now = *self.engine_heard_at.insert(self.clock.now());
                self.ledger.end_unconfirmed(now, |page| page.root_view(&devices));
            }
        }
        true
    }

    fn observe(&mut self, page: &Arc<Page>) {
        let Receiver { min_severity, labels, max_per_minute, .. } = &self.receiver;
        let routed =
            page.severity >= *min_severity && labels.iter().all(|(name, value)| page.label(name) == value);
        self.ledger.observe(page, routed && !page.silenced, *max_per_minute, self.clock.now());
    }

    fn tidy(&mut self) {
        self.ledger.tidy(&self.site, self.clock.now());
        let excess = self.ledger.notices.len().saturating_sub(MAX_NOTICES);
        for notice in self.ledger.notices.extract_if(.., |notice| notice.ending.is_some()).take(excess) {
            if notice.resolved_at.is_none() {
                self.health.dropped("too many pages are waiting");
            }
        }
    }

    fn save(&mut self) {
        if std::mem::take(&mut self.ledger.unsaved)
            && let Err(error) = self.file.save(&self.ledger)
        {
            tracing::warn!("{error}; a restart may repeat a page");
        }
    }

    fn send(&mut self, poster: &Poster) {
        let now = self.clock.now();
        let retry_after = match self.receiver.channel.clone() {
            Channel::Alertmanager { members, hold, heartbeat } => {
                self.send_state(poster, &members, hold, heartbeat, now)
            }
            channel => self.send_next(poster, &channel, now),
        };
        if let Some(asked) = retry_after {
            self.wait_until = self.clock.now() + asked.max(self.backoff);
            self.backoff = (self.backoff * 2).min(SLOWEST_RETRY);
        } else {
            self.backoff = PACE;
        }
    }

    /// Like [`Self::send_state`], gives the least wait if it must be tried again.
    fn send_next(&mut self, poster: &Poster, channel: &Channel, now: Time) -> Option<Duration> {
        let (notice, step) = self.ledger.next(now, Duration::ZERO)?;
        match send_message(poster, channel, notice, step) {
            None => {}
            Some(Ok(())) => self.health.sent(),
            Some(Err(Refusal { why, retry_after: None })) => self.health.dropped(&why),
            Some(Err(Refusal { why, retry_after })) => {
                self.health.failing(&why);
                return retry_after;
            }
        }
        notice.done(step, now);
        self.ledger.unsaved = true;
        self.wait_until = self.clock.now() + PACE;
        None
    }

    fn send_state(
        &mut self,
        poster: &Poster,
        members: &[Url],
        hold: Duration,
        heartbeat: bool,
        now: Time,
    ) -> Option<Duration> {
        if now < self.resend_at && self.ledger.next(now, hold).is_none() {
            return None;
        }
        let mut alerts = alertmanager::alerts(&self.ledger.notices, now, hold);
        let alive = self.engine_heard_at.is_some_and(|at| now.since(at) < ENGINE_SILENCE);
        alerts.extend((heartbeat && alive).then(|| alertmanager::heartbeat(&self.site, now)));
        if alerts.is_empty() {
            return None;
        }
        let failures = alertmanager::post(poster, members, alerts);
        match failures.first() {
            Some(why) => self.health.failing(why),
            None => self.health.sent(),
        }
        // One member is enough to notify; the others catch up from the repeats.
        if failures.len() == members.len() {
            return Some(Duration::ZERO);
        }
        for notice in &mut self.ledger.notices {
            if let Some(step) = notice.due(now, hold) {
                notice.done(step, now);
                self.ledger.unsaved = true;
            }
        }
        self.resend_at = now + RESEND;
        None
    }
}

/// `None` if this channel has nothing to say at this step.
fn send_message(
    poster: &Poster,
    channel: &Channel,
    notice: &Notice,
    step: Step,
) -> Option<Result<(), Refusal>> {
    let (url, body) = match channel {
        Channel::PagerDuty { url, routing_key } => (url, message::pagerduty(notice, step, routing_key)),
        Channel::Slack(url) => (url, message::slack(notice, step)?),
        Channel::Webhook(url) => (url, message::webhook(notice, step)?),
        Channel::Alertmanager { .. } => return None,
    };
    Some(poster.post(url, &body))
}

pub(super) fn send_test(receiver: &Receiver, page: &Page, now: Time) -> Result<(), String> {
    let poster = Poster::new(receiver)?;
    let failures = match &receiver.channel {
        Channel::Alertmanager { members, hold, .. } => {
            alertmanager::post(&poster, members, vec![alertmanager::alert(page, now + *hold)])
        }
        channel => {
            let sent = send_message(&poster, channel, &Notice::new(Arc::new(page.clone()), now), Step::Fire);
            sent.and_then(Result::err).map(|refusal| refusal.why).into_iter().collect()
        }
    };
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ")) }
}
