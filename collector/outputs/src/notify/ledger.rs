//! What one receiver has been told, and so what it must be told next. No I/O and no clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Labels, Resolution, Severity, Time};
use fabricscope_pipeline::RootView;
use serde::{Deserialize, Serialize};

use super::page::{Page, Site};

/// An open notice that the running engine has not confirmed for this long, with its root in view, has lost its
/// incident, as after a restart without the recording. Until then, a fault that is found again takes it over with
/// no second page.
const UNCONFIRMED: Duration = Duration::from_secs(300);
/// A notice confirmed this lately was in the last reminder, so its root needs no look.
const JUST_CONFIRMED: Duration = Duration::from_secs(1);
/// A resolution is kept this long, for cluster members that missed it.
const REMEMBER: Duration = Duration::from_secs(300);
const MINUTE: Duration = Duration::from_secs(60);

/// Why a notice is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Resolved,
    /// A notice of a higher severity stands in its place. This is no recovery.
    Escalated,
}

/// One subject at one severity: a firing message and, later, a resolving one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Notice {
    pub(super) page: Arc<Page>,
    pub(super) ending: Option<Ending>,
    /// When the receiver accepted the firing message.
    pub(super) fired_at: Option<Time>,
    /// When it accepted the resolving one.
    pub(super) resolved_at: Option<Time>,
    created_at: Time,
    /// A summary speaks for it.
    folded: bool,
    /// The labels of Alertmanager's other alerts for this fault, such as the warning that it began as. They fire
    /// and end with this one, since an earlier end would be notified as a recovery.
    #[serde(default)]
    pub(super) followers: BTreeSet<Labels>,
    /// How often it has been looked for among Alertmanager's groups.
    #[serde(skip)]
    pub(super) looks: u8,
    #[serde(skip)]
    confirmed_at: Option<Time>,
}

/// A message that is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Fire,
    Resolve,
}

impl Notice {
    pub(super) fn new(page: Arc<Page>, now: Time) -> Self {
        Self {
            page,
            ending: None,
            fired_at: None,
            resolved_at: None,
            created_at: now,
            folded: false,
            followers: BTreeSet::new(),
            looks: 0,
            confirmed_at: Some(now),
        }
    }

    pub(super) fn is_summary(&self) -> bool {
        self.page.label("kind") == "flood"
    }

    /// A fault that came and went unseen, during an outage, still fires before it resolves.
    pub(super) fn due(&self, now: Time, hold: Duration) -> Option<Step> {
        match (self.fired_at, self.ending) {
            _ if self.folded || self.resolved_at.is_some() => None,
            (None, _) => Some(Step::Fire),
            (Some(_), Some(Ending::Escalated)) => Some(Step::Resolve),
            (Some(fired_at), Some(Ending::Resolved)) => {
                (now.since(fired_at) >= hold).then_some(Step::Resolve)
            }
            (Some(_), None) => None,
        }
    }

    pub(super) fn done(&mut self, step: Step, now: Time) {
        *(if step == Step::Fire { &mut self.fired_at } else { &mut self.resolved_at }) = Some(now);
    }
}

/// The stored state of one receiver.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) notices: Vec<Notice>,
    /// Whether it differs, in more than wording, from what was saved.
    #[serde(skip)]
    pub(super) unsaved: bool,
}

impl Ledger {
    /// Takes an incident's state. `wanted` says whether the receiver's route selects it.
    pub(super) fn observe(&mut self, page: &Arc<Page>, wanted: bool, max_per_minute: usize, now: Time) {
        let (mut covered, mut followers) = (false, BTreeSet::new());
        let unresolved = self.notices.iter_mut().filter(|notice| notice.resolved_at.is_none());
        for notice in unresolved.filter(|notice| notice.ending != Some(Ending::Escalated)) {
            let same_id = notice.page.id == page.id;
            let same_subject =
                notice.page.subject() == page.subject() && notice.page.is_chronic() == page.is_chronic();
            let ending = if same_id && page.resolved {
                Some(Ending::Resolved)
            } else if page.resolved || !(same_id || same_subject) {
                continue;
            } else if wanted && (page.severity > notice.page.severity || !same_subject) {
                Some(Ending::Escalated)
            } else {
                covered = true;
                None
            };
            self.unsaved |= notice.ending != ending;
            if same_subject && ending != Some(Ending::Escalated) {
                // The labels are the alert's identity, so they stay as first sent.
                let (labels, severity) = (notice.page.labels.clone(), notice.page.severity);
                notice.page = Arc::new(Page { labels, severity, ..Page::clone(page) });
            } else if same_subject {
                followers.append(&mut notice.followers);
                followers.extend(notice.fired_at.map(|_| notice.page.labels.clone()));
            }
            (notice.ending, notice.confirmed_at) = (ending, Some(now));
        }
        if wanted && !covered && !page.resolved {
            let recent = |notice: &&Notice| {
                !notice.folded
                    && notice.page.severity == page.severity
                    && now.since(notice.created_at) < MINUTE
            };
            let folded = self.notices.iter().filter(recent).count() >= max_per_minute;
            self.notices.push(Notice { folded, followers, ..Notice::new(page.clone(), now) });
            self.unsaved = true;
        }
    }

    /// Ends the notices that the engine no longer knows, though it would see their faults. Call it only while the
    /// engine is heard from.
    pub(super) fn end_unconfirmed(&mut self, now: Time, view_of: impl Fn(&Page) -> RootView) {
        for notice in self.notices.iter_mut().filter(|notice| notice.ending.is_none() && !notice.is_summary())
        {
            let unconfirmed = now.since(*notice.confirmed_at.get_or_insert(now));
            if unconfirmed <= JUST_CONFIRMED {
                continue;
            }
            match view_of(&notice.page) {
                RootView::Blind => notice.confirmed_at = Some(now),
                view if unconfirmed > UNCONFIRMED => {
                    Arc::make_mut(&mut notice.page).resolution =
                        (view == RootView::Removed).then_some(Resolution::Removed);
                    (notice.ending, self.unsaved) = (Some(Ending::Resolved), true);
                }
                _ => {}
            }
        }
    }

    /// Brings the summaries up to date, and forgets what needs no more messages.
    pub(super) fn tidy(&mut self, site: &Site, now: Time) {
        Severity::ALL.iter().for_each(|&severity| self.summarise(severity, site, now));
        // A folded notice has no message of its own to end its followers.
        for notice in self.notices.iter_mut().filter(|notice| notice.folded && notice.ending.is_some()) {
            if !notice.followers.is_empty() {
                notice.resolved_at.get_or_insert(now);
            }
        }
        self.notices.retain(|notice| match (notice.resolved_at, notice.ending) {
            (Some(resolved_at), _) => now.since(resolved_at) < REMEMBER,
            (None, Some(Ending::Escalated)) => notice.fired_at.is_some(),
            (None, Some(Ending::Resolved)) => !notice.folded,
            (None, None) => true,
        });
    }

    fn summarise(&mut self, severity: Severity, site: &Site, now: Time) {
        let folded = || self.notices.iter().filter(|notice| notice.folded && notice.resolved_at.is_none());
        let members = || folded().filter(|notice| notice.page.severity == severity);
        let ending = members().all(|notice| notice.ending.is_some()).then_some(Ending::Resolved);
        let pages: Vec<_> = members().map(|notice| &*notice.page).collect();
        let page = (!pages.is_empty()).then(|| Arc::new(Page::flood(&pages, severity, site, now)));
        let current =
            |n: &&mut Notice| n.is_summary() && n.page.severity == severity && n.resolved_at.is_none();
        match (self.notices.iter_mut().find(current), page) {
            (Some(summary), page) => {
                self.unsaved |= summary.ending != ending;
                summary.ending = ending;
                summary.page = page.unwrap_or_else(|| summary.page.clone());
            }
            (None, Some(page)) => self.notices.push(Notice { ending, ..Notice::new(page, now) }),
            (None, None) => {}
        }
    }

    /// Notes that every due step is done, as it is by one post to Alertmanager. Returns whether any was due.
    pub(super) fn all_sent(&mut self, now: Time, hold: Duration) -> bool {
        let mut any = false;
        for notice in &mut self.notices {
            if let Some(step) = notice.due(now, hold) {
                notice.done(step, now);
                any = true;
            }
        }
        self.unsaved |= any;
        any
    }

    /// The most urgent message that is due: firing before resolving, and the higher severity first.
    pub(super) fn next(&mut self, now: Time, hold: Duration) -> Option<(&mut Notice, Step)> {
        let due =
            self.notices.iter_mut().filter_map(|notice| notice.due(now, hold).map(|step| (notice, step)));
        due.min_by_key(|(notice, step)| (*step, std::cmp::Reverse(notice.page.severity)))
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Severity::{Critical, Warning};

    use super::*;

    #[derive(Default)]
    struct Night {
        ledger: Ledger,
        second: i64,
        /// `None` for a root that is watched.
        view: Option<RootView>,
    }

    fn site() -> Site {
        Site { fabric: "pod1".into(), collector: "c1".into(), console_url: "http://c1".into() }
    }

    fn storm(host: &str, severity: Severity) -> Page {
        let mut page = Page::test(&site(), severity, Time::default());
        page.labels.extend([("kind".into(), "pause_storm".into()), ("device".into(), host.into())]);
        Page { id: format!("id-{host}"), ..page }
    }

    fn over(page: Page) -> Page {
        Page { resolved: true, ..page }
    }

    impl Night {
        fn see(&mut self, page: Page) {
            let wanted = !page.silenced;
            self.ledger.observe(&Arc::new(page), wanted, 3, Time::from_secs(self.second));
        }

        /// Delivers all that is due after `seconds`, with a hold of 45 s.
        fn after(&mut self, seconds: i64) -> Vec<String> {
            self.second += seconds;
            let (now, mut sent) = (Time::from_secs(self.second), Vec::new());
            self.ledger.end_unconfirmed(now, |_| self.view.unwrap_or(RootView::Watched));
            self.ledger.tidy(&site(), now);
            while let Some((notice, step)) = self.ledger.next(now, Duration::from_secs(45)) {
                let [_, kind, device, _] = notice.page.subject();
                sent.push(format!(
                    "{step:?} {} {}",
                    notice.page.severity,
                    if device.is_empty() { kind } else { device }
                ));
                notice.done(step, now);
            }
            sent
        }

        fn restart(&mut self) {
            self.ledger = serde_json::from_str(&serde_json::to_string(&self.ledger).unwrap()).unwrap();
        }
    }

    #[test]
    fn each_severity_notifies_once_and_the_end_once() {
        let mut night = Night::default();
        night.see(storm("gpu1", Warning));
        assert_eq!(night.after(1), ["Fire warning gpu1"]);
        night.see(storm("gpu1", Warning));
        night.see(storm("gpu1", Critical));
        assert_eq!(night.after(1), ["Fire critical gpu1", "Resolve warning gpu1"]);
        night.see(storm("gpu1", Critical));
        assert!(night.after(60).is_empty());
        night.see(over(storm("gpu1", Critical)));
        assert_eq!(night.after(1), ["Resolve critical gpu1"]);
    }

    #[test]
    fn a_standing_ticket_and_its_link_s_page_do_not_end_each_other() {
        let (mut night, mut ticket) =
            (Night::default(), Page { id: "ticket".into(), ..storm("gpu1", Warning) });
        ticket.labels.insert("chronic".into(), "true".into());
        night.see(ticket);
        night.see(storm("gpu1", Critical));
        assert_eq!(night.after(1), ["Fire critical gpu1", "Fire warning gpu1"]);
        night.see(over(storm("gpu1", Critical)));
        assert_eq!(night.after(60), ["Resolve critical gpu1"]);
    }

    #[test]
    fn a_storm_that_came_and_went_during_an_outage_fires_and_is_held() {
        let mut night = Night::default();
        for page in [storm("gpu1", Warning), storm("gpu1", Critical), over(storm("gpu1", Critical))] {
            night.see(page);
        }
        assert_eq!(night.after(120), ["Fire critical gpu1"]);
        assert!(night.after(44).is_empty());
        assert_eq!(night.after(1), ["Resolve critical gpu1"]);
    }

    #[test]
    fn a_restart_repeats_nothing_even_if_the_fault_is_found_anew() {
        let mut night = Night::default();
        night.see(storm("gpu1", Critical));
        night.after(1);
        night.restart();
        assert!(night.after(3600).is_empty());
        for severity in [Warning, Critical] {
            night.see(Page { id: "another".into(), ..storm("gpu1", severity) });
            assert!(night.after(1).is_empty());
        }
        night.see(over(Page { id: "another".into(), ..storm("gpu1", Critical) }));
        assert_eq!(night.after(1), ["Resolve critical gpu1"]);
    }

    #[test]
    fn a_page_whose_incident_is_lost_resolves_after_five_minutes() {
        let mut night = Night::default();
        night.see(storm("gpu1", Critical));
        night.after(1);
        night.restart();
        assert!(night.after(1).is_empty());
        assert_eq!(night.after(301), ["Resolve critical gpu1"]);
    }

    #[test]
    fn a_page_whose_incident_is_lost_stays_while_its_root_cannot_be_seen() {
        let mut night = Night { view: Some(RootView::Blind), ..Night::default() };
        night.see(storm("gpu1", Critical));
        night.after(1);
        night.restart();
        assert!([1, 301, 3600].iter().all(|&seconds| night.after(seconds).is_empty()));
        night.view = Some(RootView::Removed);
        assert!(night.after(299).is_empty());
        assert_eq!(night.after(2), ["Resolve critical gpu1"]);
        assert_eq!(night.ledger.notices[0].page.resolution, Some(Resolution::Removed));
    }

    #[test]
    fn a_silence_holds_back_pages_but_fakes_no_recovery() {
        let mut night = Night::default();
        night.see(storm("gpu1", Warning));
        night.after(1);
        night.see(Page { silenced: true, ..storm("gpu1", Critical) });
        night.see(Page { silenced: true, ..storm("gpu2", Critical) });
        assert!(night.after(60).is_empty());
        night.see(storm("gpu2", Critical));
        assert_eq!(night.after(1), ["Fire critical gpu2"]);
    }

    #[test]
    fn a_flood_becomes_a_summary_that_hides_no_higher_severity() {
        let mut night = Night::default();
        let hosts: Vec<_> = (1..=50).map(|number| format!("gpu{number}")).collect();
        hosts.iter().for_each(|host| night.see(storm(host, Warning)));
        night.see(storm("gpu99", Critical));
        let singly = ["Fire critical gpu99", "Fire warning gpu1", "Fire warning gpu2", "Fire warning gpu3"];
        assert_eq!(night.after(1), [&singly[..], &["Fire warning flood"]].concat());
        assert!(night.ledger.notices.last().unwrap().page.title.starts_with("47 more warning incidents"));
        hosts[3..].iter().for_each(|host| night.see(over(storm(host, Warning))));
        assert_eq!(night.after(60), ["Resolve warning flood"]);
    }

    #[test]
    fn a_stored_page_whose_incident_has_no_members_opens_and_knows_its_root() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/notify-v1-incident.json");
        let file = fabricscope_pipeline::StateFile::new(Some(path.into()), super::super::worker::VERSION);
        let ledger: Ledger = file.load().unwrap();
        let page = &ledger.notices[0].page;
        let incident = fabricscope_model::Incident::deserialize(&page.incident).unwrap();
        assert_eq!(incident.roots().iter().map(ToString::to_string).collect::<Vec<_>>(), ["gpu003 eth0"]);
        assert_eq!((page.resolution, page.root_view(&Default::default())), (None, RootView::Blind));
    }

    #[test]
    fn version_1_opens() {
        let file = fabricscope_pipeline::StateFile::new(
            Some(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/notify-v1.json").into()),
            super::super::worker::VERSION,
        );
        let mut night = Night { ledger: file.load().unwrap(), second: 100, view: None };
        night.see(over(storm("gpu1", Critical)));
        assert_eq!(night.after(1), ["Resolve critical gpu1"]);
    }
}
