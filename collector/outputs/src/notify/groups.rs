//! What follows from the groups in which Alertmanager has put our alerts. No I/O and no clock.
//!
//! A group that has notified once says nothing more until its `group_interval` is over. A critical alert that joins
//! the group of its own warning would therefore be minutes late, so a copy under another name opens a new group.

use std::time::Duration;

use fabricscope_model::{Labels, Severity, Time};
use serde::Deserialize;

use super::alertmanager::{NAME, identity};
use super::ledger::{Ending, Ledger, Notice};
use super::page::{CHRONIC, SUBJECT};

/// The end of the copy's name.
const ESCALATED: &str = "Escalated";
/// Sooner than this after an alert's start, its group has yet to notify, and will include a newcomer. It is the
/// default `group_wait`, less a margin for the two clocks.
const STILL_WAITING: Duration = Duration::from_secs(25);
/// After this long, a copy would gain too little to be worth a second page.
const TOO_LATE: Duration = Duration::from_secs(120);
/// An alert that Alertmanager does not list is looked for this many times.
const MOST_LOOKS: u8 = 6;

/// An item of `GET /api/v2/alerts/groups`.
#[derive(Deserialize)]
pub(super) struct Group {
    labels: Labels,
    alerts: Vec<Alert>,
}

#[derive(Deserialize)]
struct Alert {
    labels: Labels,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    state: String,
}

/// Whether the notice fires, and has yet to be found in its group.
pub(super) fn is_sought(notice: &Notice) -> bool {
    let fires = notice.fired_at.is_some() && notice.resolved_at.is_none();
    fires && !notice.is_summary() && notice.looks < MOST_LOOKS
}

/// Gives each sought notice the alerts that must fire and end with it.
pub(super) fn place(ledger: &mut Ledger, groups: &[Group], now: Time) {
    for index in 0..ledger.notices.len() {
        let notice = &ledger.notices[index];
        if !is_sought(notice) {
            continue;
        }
        let own = identity(&notice.page.labels);
        let alerts = || groups.iter().flat_map(|group| &group.alerts).map(|alert| &alert.labels);
        // They are new to us if another correlator sent them, or the ledger was lost.
        let mut followers: Vec<_> = alerts().filter(|labels| is_follower(labels, &own)).cloned().collect();
        if is_held_up(notice, &ledger.notices, groups, now) {
            let mut copy = own.clone();
            copy.insert(NAME.into(), copy_name(&own));
            followers.push(copy);
        }
        let found = alerts().any(|labels| *labels == own);
        let notice = &mut ledger.notices[index];
        notice.looks = if found { MOST_LOOKS } else { notice.looks + 1 };
        for labels in followers {
            ledger.unsaved |= notice.followers.insert(labels);
        }
    }
}

fn copy_name(own: &Labels) -> String {
    format!("{}{ESCALATED}", own[NAME])
}

fn agree(one: &Labels, other: &Labels, names: &[&str]) -> bool {
    names.iter().all(|&name| one.get(name) == other.get(name))
}

fn severity(labels: &Labels) -> Option<Severity> {
    labels.get("severity")?.parse().ok()
}

/// Whether `other` is a milder alert about the same fault at the same root.
fn is_milder(other: &Labels, own: &Labels) -> bool {
    agree(other, own, &SUBJECT) && agree(other, own, &[NAME]) && severity(other) < severity(own)
}

fn is_follower(other: &Labels, own: &Labels) -> bool {
    let is_copy = agree(other, own, &SUBJECT) && other.get(NAME) == Some(&copy_name(own));
    agree(other, own, &[CHRONIC]) && (is_copy || is_milder(other, own))
}

/// Whether a critical alert waits in a group that a milder alert of ours has used, and that a new name would leave.
fn is_held_up(notice: &Notice, all: &[Notice], groups: &[Group], now: Time) -> bool {
    let own = identity(&notice.page.labels);
    let Some(fired_at) = notice.fired_at else { return false };
    if notice.page.severity != Severity::Critical || now.since(fired_at) > TOO_LATE {
        return false;
    }
    let has_notified = |elder: &&Notice| {
        elder.fired_at.is_some_and(|at| at < fired_at)
            && fired_at.since(elder.page.started_at) >= STILL_WAITING
            && is_milder(&identity(&elder.page.labels), &own)
    };
    let holds_up = |group: &Group, elder: &Notice| {
        // A resolved alert is not listed, though its group lives on.
        let unlisted = elder.ending == Some(Ending::Resolved) && elder.resolved_at.is_some();
        group.labels.contains_key(NAME)
            && !group.labels.contains_key("severity")
            && group.alerts.iter().any(|alert| alert.labels == own && alert.status.state == "active")
            && (unlisted || group.alerts.iter().any(|alert| is_milder(&alert.labels, &own)))
    };
    all.iter().filter(has_notified).any(|elder| groups.iter().any(|group| holds_up(group, elder)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use fabricscope_model::Severity::{Critical, Warning};

    use super::super::alertmanager::alerts;
    use super::super::page::{Page, Site};
    use super::*;

    const BY_PORT: &[&str] = &["alertname", "fabric", "device", "port"];
    const BOTH: [&str; 2] = ["FabricPauseStorm critical", "FabricPauseStorm warning"];
    const COPY: &str = "FabricPauseStormEscalated critical";

    /// A ledger, and the alerts that fire in its Alertmanager.
    #[derive(Default)]
    struct Night {
        ledger: Ledger,
        group_by: &'static [&'static str],
        /// Whether each severity has a route of its own.
        routed_apart: bool,
        silenced: bool,
        firing: Vec<Labels>,
    }

    fn site() -> Site {
        Site { fabric: "pod1".into(), collector: "c1".into(), console_url: "http://c1".into() }
    }

    fn storm(severity: Severity) -> Page {
        let mut page = Page::test(&site(), severity, Time::default());
        page.labels.extend([("kind".into(), "pause_storm".into()), ("device".into(), "gpu1".into())]);
        page
    }

    fn over(page: Page) -> Page {
        Page { resolved: true, ..page }
    }

    impl Night {
        fn grouped_by(group_by: &'static [&'static str]) -> Self {
            Self { group_by, ..Self::default() }
        }

        fn groups(&self) -> Vec<Group> {
            let mut groups = BTreeMap::new();
            for labels in &self.firing {
                let mut key = labels.clone();
                key.retain(|name, _| self.group_by.contains(&name.as_str()));
                let route = self.routed_apart.then(|| severity(labels));
                let group =
                    groups.entry((route, key.clone())).or_insert(Group { labels: key, alerts: vec![] });
                let state = if self.silenced { "suppressed" } else { "active" }.into();
                group.alerts.push(Alert { labels: labels.clone(), status: Status { state } });
            }
            groups.into_values().collect()
        }

        fn post(&mut self, now: Time) {
            for alert in alerts(&self.ledger.notices, now, Duration::ZERO) {
                let labels = Labels::deserialize(&alert["labels"]).unwrap();
                self.firing.retain(|known| *known != labels);
                self.firing.extend((Time::deserialize(&alert["endsAt"]).unwrap() > now).then_some(labels));
            }
            self.ledger.all_sent(now, Duration::ZERO);
        }

        /// What fires once the page has been seen, sent and placed, if `most` pages a minute go singly.
        fn see_with_limit(&mut self, second: i64, page: Page, most: usize) -> Vec<String> {
            let now = Time::from_secs(second);
            self.ledger.observe(&Arc::new(page), true, most, now);
            self.ledger.tidy(&site(), now);
            self.post(now);
            let groups = self.groups();
            place(&mut self.ledger, &groups, now);
            self.post(now);
            let name = |labels: &Labels| format!("{} {}", labels[NAME], labels["severity"]);
            let mut names: Vec<_> = self.firing.iter().map(name).collect();
            names.sort();
            names
        }

        fn see(&mut self, second: i64, page: Page) -> Vec<String> {
            self.see_with_limit(second, page, 10)
        }

        fn escalate_at(&mut self, second: i64) -> Vec<String> {
            self.see(1, storm(Warning));
            self.see(second, storm(Critical))
        }
    }

    #[test]
    fn an_escalation_behind_its_warning_gets_a_copy_and_all_end_together() {
        let mut night = Night::grouped_by(BY_PORT);
        assert_eq!(night.escalate_at(60), [BOTH[0], BOTH[1], COPY]);
        night.ledger = serde_json::from_str(&serde_json::to_string(&night.ledger).unwrap()).unwrap();
        assert_eq!(night.see(7200, storm(Critical)).len(), 3);
        assert!(night.see(7300, over(storm(Critical))).is_empty());
    }

    #[test]
    fn there_is_no_copy_where_it_would_be_a_second_page_or_defeat_a_silence() {
        assert_eq!(Night::grouped_by(BY_PORT).escalate_at(10), BOTH);
        for mut night in [
            Night::grouped_by(&["alertname", "device", "severity"]),
            Night::grouped_by(&["namespace"]),
            Night { routed_apart: true, ..Night::grouped_by(BY_PORT) },
            Night { silenced: true, ..Night::grouped_by(BY_PORT) },
        ] {
            assert_eq!(night.escalate_at(60), BOTH);
        }
    }

    #[test]
    fn a_standing_ticket_or_a_warning_that_has_just_ended_holds_a_page_up_too() {
        let (mut night, mut ticket) = (Night::grouped_by(BY_PORT), Page { id: "t".into(), ..storm(Warning) });
        ticket.labels.insert(CHRONIC.into(), "true".into());
        night.see(1, ticket);
        assert_eq!(night.see(9000, storm(Critical)), [BOTH[0], BOTH[1], COPY]);
        assert_eq!(night.see(9100, over(storm(Critical))), [BOTH[1]]);

        let mut night = Night::grouped_by(BY_PORT);
        night.see(1, storm(Warning));
        night.see(60, over(storm(Warning)));
        assert_eq!(night.see(100, storm(Critical)), [BOTH[0], COPY]);
    }

    #[test]
    fn a_collector_with_no_ledger_takes_over_what_fires_and_adds_nothing() {
        for (escalation, firing) in [(10, 2), (60, 3)] {
            let mut night = Night::grouped_by(BY_PORT);
            night.escalate_at(escalation);
            night.ledger = Ledger::default();
            assert_eq!(night.see(100, storm(Critical)).len(), firing);
            assert!(night.see(200, over(storm(Critical))).is_empty());
        }
    }

    #[test]
    fn a_warning_whose_escalation_is_folded_fires_to_the_end() {
        let mut night = Night::grouped_by(BY_PORT);
        night.see(1, storm(Warning));
        assert_eq!(night.see_with_limit(60, storm(Critical), 0), ["FabricFlood critical", BOTH[1]]);
        assert!(night.see(100, over(storm(Critical))).is_empty());
        assert!(night.see(101, over(storm(Critical))).is_empty());
    }
}
