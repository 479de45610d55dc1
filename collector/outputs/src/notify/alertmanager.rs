//! Alertmanager takes state, not events: every member gets every current alert, again and again.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{Labels, Time};
use reqwest::Url;
use serde_json::{Value, json};

use super::groups::Group;
use super::http::Poster;
use super::ledger::{Notice, Step};
use super::page::{Page, Site};

/// A firing alert outlives a silent collector by this long, so that a restart is no recovery.
const FIRING_LIFE: Duration = Duration::from_secs(3600);
const HEARTBEAT_LIFE: Duration = Duration::from_secs(120);

/// The label that holds an alert's name.
pub(super) const NAME: &str = "alertname";

/// A page's labels as Alertmanager keeps them: with a name, and without the empty ones.
pub(super) fn identity(labels: &Labels) -> Labels {
    let words = labels.get("kind").into_iter().flat_map(|kind| kind.split('_'));
    let words = words.filter_map(|word| word.split_at_checked(1));
    let name: String = words.map(|(first, rest)| first.to_uppercase() + rest).collect();
    let mut labels = labels.clone();
    labels.retain(|_, value| !value.is_empty());
    labels.entry(NAME.into()).or_insert(format!("Fabric{name}"));
    labels
}

pub(super) fn alert(page: &Page, ends_at: Time) -> Value {
    labelled_alert(identity(&page.labels), page, ends_at)
}

fn labelled_alert(labels: Labels, page: &Page, ends_at: Time) -> Value {
    let description: Vec<_> =
        page.details.iter().map(|(heading, text)| format!("{heading}: {text}")).collect();
    let mut annotations: Labels = page.details.iter().cloned().collect();
    annotations.extend([
        ("summary".into(), page.title.clone()),
        ("description".into(), description.join("\n")),
        ("incident_id".into(), page.id.clone()),
        ("console_url".into(), page.console_url.clone()),
        ("runbook_url".into(), page.runbook_url.clone()),
    ]);
    annotations.extend(page.merged_into.clone().map(|cause| ("merged_into".into(), cause)));
    annotations.extend(page.resolution.map(|why| ("resolution".into(), why.to_string())));
    json!({
        "labels": labels,
        "annotations": annotations,
        "startsAt": page.started_at.min(ends_at),
        "endsAt": ends_at,
        "generatorURL": page.console_url,
    })
}

pub(super) fn heartbeat(site: &Site, now: Time) -> Value {
    json!({
        "labels": { "alertname": "FabricscopeHeartbeat", "severity": "none", "fabric": site.fabric, "collector": site.collector },
        "annotations": { "summary": "This alert fires for as long as the collector works. Page when it stops." },
        "startsAt": now,
        "endsAt": now + HEARTBEAT_LIFE,
        "generatorURL": site.console_url,
    })
}

/// The alerts that stand for `notices` once every due step is done.
pub(super) fn alerts(notices: &[Notice], now: Time, hold: Duration) -> Vec<Value> {
    let mut latest = BTreeMap::new();
    for notice in notices {
        let due = notice.due(now, hold);
        let end = notice.resolved_at.or((due == Some(Step::Resolve)).then_some(now));
        let ends_at = end.unwrap_or(now + FIRING_LIFE);
        let own = (notice.fired_at.is_some() || due.is_some()).then_some(&notice.page.labels);
        for labels in own.into_iter().chain(&notice.followers) {
            // Repeating an old resolution must not end a later alert with the same labels.
            let known = latest.entry(identity(labels)).or_insert((ends_at, &notice.page));
            if ends_at >= known.0 {
                *known = (ends_at, &notice.page);
            }
        }
    }
    latest.into_iter().map(|(labels, (ends_at, page))| labelled_alert(labels, page, ends_at)).collect()
}

fn address(member: &Url, resource: &str) -> Url {
    let base = member.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts");
    let mut url = member.clone();
    url.set_path(&format!("{base}/api/v2/{resource}"));
    url
}

/// The groups that hold a fabric's alerts.
pub(super) fn groups(poster: &Poster, member: &Url, fabric: &str) -> Result<Vec<Group>, String> {
    let mut url = address(member, "alerts/groups");
    url.query_pairs_mut().append_pair("filter", &format!("fabric={}", Value::from(fabric)));
    poster.get(url)
}

/// Posts to all members at once, and gives each one's outcome.
pub(super) fn post(poster: &Poster, members: &[Url], alerts: Vec<Value>) -> Vec<Result<(), String>> {
    let body = &Value::Array(alerts);
    let post = |member: &Url| {
        let posted = poster.post(&address(member, "alerts"), body);
        posted.map_err(|refusal| format!("{}: {}", member.origin().ascii_serialization(), refusal.why))
    };
    std::thread::scope(|scope| {
        let posts: Vec<_> = members.iter().map(|member| scope.spawn(move || post(member))).collect();
        posts
            .into_iter()
            .map(|post| post.join().unwrap_or_else(|_| Err("the sender panicked".into())))
            .collect()
    })
}
