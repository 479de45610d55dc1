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
use super::{alertmanager, groups, message};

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
/// How often a ledger that could not be saved is tried again.
const SAVE_RETRY: Duration = Duration::from_secs(2);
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
    /// When the last save failed, if it did.
    save_failed_at: Option<Time>,
    /// A member of Alertmanager that took the last post.
    live_member: Option<Url>,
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
            save_failed_at: None,
            live_member: None,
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
        self.save_now();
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
        if self.save_failed_at.is_none_or(|at| self.clock.now().since(at) >= SAVE_RETRY) {
            self.save_now();
        }
    }

    fn save_now(&mut self) {
        if !self.ledger.unsaved {
            return;
        }
        match self.file.save(&self.ledger) {
            Ok(()) => (self.ledger.unsaved, self.save_failed_at) = (false, None),
            Err(error) => {
                if self.save_failed_at.replace(self.clock.now()).is_none() {
                    tracing::warn!("{error}; until it can be saved, a restart may repeat a page");
                }
            }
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
        self.place_in_groups(poster, now);
        let mut alerts = alertmanager::alerts(&self.ledger.notices, now, hold);
        let alive = self.engine_heard_at.is_some_and(|at| now.since(at) < ENGINE_SILENCE);
        alerts.extend((heartbeat && alive).then(|| alertmanager::heartbeat(&self.site, now)));
        if alerts.is_empty() {
            return None;
        }
        let outcomes = alertmanager::post(poster, members, alerts);
        match outcomes.iter().find_map(|outcome| outcome.as_ref().err()) {
            Some(why) => self.health.failing(why),
            None => self.health.sent(),
        }
        // One member is enough to notify; the others catch up from the repeats.
        self.live_member = outcomes.iter().position(Result::is_ok).map(|index| members[index].clone());
        if self.live_member.is_none() {
            return Some(Duration::ZERO);
        }
        // A new alert's group is looked at as soon as Alertmanager has had time to choose it.
        self.resend_at = now + if self.ledger.all_sent(now, hold) { PACE } else { RESEND };
        None
    }

    fn place_in_groups(&mut self, poster: &Poster, now: Time) {
        let sought = self.ledger.notices.iter().any(groups::is_sought);
        let Some(member) = self.live_member.as_ref().filter(|_| sought) else { return };
        let found = alertmanager::groups(poster, member, &self.site.fabric).unwrap_or_else(|why| {
            let name = &self.receiver.name;
            tracing::warn!("{name}: cannot read its groups, so an escalation may be notified late: {why}");
            Vec::new()
        });
        groups::place(&mut self.ledger, &found, now);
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
    let failures: Vec<_> = match &receiver.channel {
        Channel::Alertmanager { members, hold, .. } => {
            let outcomes = alertmanager::post(&poster, members, vec![alertmanager::alert(page, now + *hold)]);
            outcomes.into_iter().filter_map(Result::err).collect()
        }
        channel => {
            let sent = send_message(&poster, channel, &Notice::new(Arc::new(page.clone()), now), Step::Fire);
            sent.and_then(Result::err).map(|refusal| refusal.why).into_iter().collect()
        }
    };
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ")) }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Severity;

    use super::*;

    #[test]
    fn a_failed_save_is_tried_again_with_no_further_change() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("data/notify-hook.json");
        let receiver = Receiver {
            name: "hook".into(),
            channel: Channel::Webhook("http://hook.example".parse().unwrap()),
            token: None,
            tls: crate::http::system_tls().unwrap(),
            min_severity: Severity::Warning,
            labels: Default::default(),
            max_per_minute: 10,
        };
        let site = Site { fabric: "pod1".into(), collector: "c1".into(), console_url: "http://c1".into() };
        let page = Arc::new(Page::test(&site, Severity::Critical, Time::default()));
        let health = Arc::new(OutletHealth::new("hook"));
        let mut worker = Worker::new(receiver, site, Some(path.clone()), health).unwrap();
        worker.observe(&page);
        worker.save();

        std::fs::create_dir(scratch.path().join("data")).unwrap();
        std::thread::sleep(SAVE_RETRY);
        worker.save();
        assert_eq!(StateFile::new(Some(path), VERSION).load::<Ledger>().unwrap().notices[0].page, page);
    }
}
