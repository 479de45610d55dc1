//! Alertmanager takes state, not events: every member gets every current alert, again and again.

use std::time::Duration;

use fabricscope_model::Time;
use reqwest::Url;
use serde_json::{Value, json};

use super::http::Poster;
use super::ledger::{Notice, Step};
use super::page::{Page, Site};

/// A firing alert outlives a silent collector by this long, so that a restart is no recovery.
const FIRING_LIFE: Duration = Duration::from_secs(3600);
const HEARTBEAT_LIFE: Duration = Duration::from_secs(120);

pub(super) fn alert(page: &Page, ends_at: Time) -> Value {
    let mut labels = page.labels.clone();
    let words = page.label("kind").split('_').filter_map(|word| word.split_at_checked(1));
    let name: String = words.map(|(first, rest)| first.to_uppercase() + rest).collect();
    labels.insert("alertname".into(), format!("Fabric{name}"));

    let description: Vec<_> =
        page.details.iter().map(|(heading, text)| format!("{heading}: {text}")).collect();
    let mut annotations: fabricscope_model::Labels = page.details.iter().cloned().collect();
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
    let end = |notice: &Notice| {
        notice.resolved_at.or((notice.due(now, hold) == Some(Step::Resolve)).then_some(now))
    };
    let spoken = notices.iter().filter(|notice| notice.fired_at.is_some() || notice.due(now, hold).is_some());
    let (firing, mut resolved): (Vec<_>, Vec<_>) = spoken.partition(|notice| end(notice).is_none());
    // Repeating an old resolution must not end a new alert with the same labels.
    resolved.retain(|old| firing.iter().all(|new| new.page.labels != old.page.labels));
    let all = firing.into_iter().chain(resolved);
    all.map(|notice| alert(&notice.page, end(notice).unwrap_or(now + FIRING_LIFE))).collect()
}

/// Posts to all members at once, and gives the failure of each that did not accept.
pub(super) fn post(poster: &Poster, members: &[Url], alerts: Vec<Value>) -> Vec<String> {
    let body = &Value::Array(alerts);
    let post = |member: &Url| {
        let mut url = member.clone();
        url.set_path(&format!(
            "{}/api/v2/alerts",
            member.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts")
        ));
        poster
            .post(&url, body)
            .err()
            .map(|refusal| format!("{}: {}", member.origin().ascii_serialization(), refusal.why))
    };
    std::thread::scope(|scope| {
        let posts: Vec<_> = members.iter().map(|member| scope.spawn(move || post(member))).collect();
        posts
            .into_iter()
            .filter_map(|post| post.join().unwrap_or_else(|_| Some("the sender panicked".into())))
            .collect()
    })
}
