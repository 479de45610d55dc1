//! The bodies for PagerDuty, Slack and webhooks, each within its service's limits.

use fabricscope_model::Resolution;
use serde_json::{Value, json};

use super::ledger::{Ending, Notice, Step};
use super::page::Page;

/// At most `limit` characters, with a mark where it was cut.
fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        None => text.to_owned(),
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
    }
}

/// The severity is part of the key, because PagerDuty does not notify again for a key that is already open.
fn key(page: &Page) -> String {
    let [fabric, kind, device, port] = page.subject();
    let grade = if page.is_chronic() { "chronic" } else { page.severity.name() };
    let key = format!("fabricscope/{grade}/{kind}/{fabric}/{device}/{port}");
    if key.chars().count() <= 255 {
        key
    } else {
        format!("{}{:08x}", cut(&key, 247), crc32fast::hash(key.as_bytes()))
    }
}

fn details(page: &Page, limit: usize) -> serde_json::Map<String, Value> {
    page.details.iter().map(|(heading, text)| (heading.clone(), cut(text, limit).into())).collect()
}

pub(super) fn pagerduty(notice: &Notice, step: Step, routing_key: &str) -> Value {
    let page = &notice.page;
    if step == Step::Resolve {
        return json!({ "routing_key": routing_key, "event_action": "resolve", "dedup_key": key(page) });
    }
    let [fabric, kind, device, port] = page.subject();
    json!({
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": key(page),
        "payload": {
            "summary": cut(&page.title, 1024),
            "source": if device.is_empty() { fabric } else { device },
            "severity": page.severity,
            "timestamp": page.started_at,
            "component": port,
            "group": fabric,
            "class": kind,
            "custom_details": details(page, 8000),
        },
        "links": [{ "href": page.console_url, "text": "Console" }, { "href": page.runbook_url, "text": "Runbook" }],
    })
}

/// Whether a channel of plain messages says anything at this step: an escalation must not read as a recovery.
fn speaks(notice: &Notice, step: Step) -> bool {
    step == Step::Fire || notice.ending != Some(Ending::Escalated)
}

pub(super) fn slack(notice: &Notice, step: Step) -> Option<Value> {
    // Escaping comes before the cut, since it lengthens the text. A cut entity is harmless.
    let safe =
        |text: &str, limit| cut(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), limit);
    let page = &notice.page;
    let status = match (step, &page.merged_into) {
        (Step::Fire, _) if notice.ending.is_some() => {
            format!("{} (already over)", page.severity.name().to_uppercase())
        }
        (Step::Fire, _) => page.severity.name().to_uppercase(),
        (Step::Resolve, None) if page.resolution == Some(Resolution::Removed) => {
            "REMOVED from the fabric, not seen to recover".into()
        }
        (Step::Resolve, None) if page.resolution == Some(Resolution::Closed) => {
            "CLOSED by hand, not seen to recover".into()
        }
        (Step::Resolve, None) => "RESOLVED".into(),
        (Step::Resolve, Some(cause)) => format!("MERGED into {cause}"),
    };
    let text = safe(&format!("{status}: {}", page.title), 1000);
    // Verbatim text gets no automatic mentions, so `@channel` in a port's description stays text.
    let section = |text: String| json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } });
    let mut blocks = vec![section(format!("*{text}*"))];
    if step == Step::Fire {
        blocks.extend(
            page.details.iter().map(|(heading, text)| section(format!("*{heading}*: {}", safe(text, 2900)))),
        );
    }
    blocks.push(section(format!(
        "<{}|Console> · <{}|Runbook>",
        safe(&page.console_url, 1400),
        safe(&page.runbook_url, 1400)
    )));
    speaks(notice, step).then(|| json!({ "text": text, "blocks": blocks }))
}

pub(super) fn webhook(notice: &Notice, step: Step) -> Option<Value> {
    let page = &notice.page;
    speaks(notice, step).then(|| {
        json!({
            "version": 1,
            "status": if step == Step::Fire { "firing" } else { "resolved" },
            "resolution": page.resolution.filter(|_| step == Step::Resolve),
            "key": key(page),
            "labels": page.labels,
            "title": page.title,
            "details": details(page, 8000),
            "console_url": page.console_url,
            "runbook_url": page.runbook_url,
            "incident": page.incident,
        })
    })
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{Severity, Time};

    use super::super::Site;
    use super::*;

    fn notice(text: &str) -> Notice {
        let site = Site { fabric: "pod1".into(), collector: "c1".into(), console_url: "http://c1".into() };
        let mut page = Page::test(&site, Severity::Critical, Time::default());
        page.labels.insert("port".into(), text.into());
        Notice::new(
            Page { title: text.into(), details: vec![("evidence".into(), text.into())], ..page }.into(),
            Time::default(),
        )
    }

    #[test]
    fn device_text_cannot_mention_a_slack_channel() {
        let body = slack(&notice("<!channel> & co"), Step::Fire).unwrap().to_string();
        assert!(!body.contains("<!") && body.contains("&lt;!channel&gt; &amp; co"), "{body}");
    }

    #[test]
    fn long_text_is_cut_to_each_services_limits_and_keys_stay_distinct() {
        let (long, length) = ("é<".repeat(5000), |value: &Value| value.as_str().unwrap().chars().count());
        let event = pagerduty(&notice(&long), Step::Fire, "key");
        assert_eq!((length(&event["payload"]["summary"]), length(&event["dedup_key"])), (1024, 255));
        assert_ne!(
            event["dedup_key"],
            pagerduty(&notice(&(long.clone() + "x")), Step::Fire, "key")["dedup_key"]
        );
        let message = slack(&notice(&long), Step::Fire).unwrap();
        assert!(
            message["blocks"].as_array().unwrap().iter().all(|block| length(&block["text"]["text"]) <= 3000)
        );
    }

    #[test]
    fn an_escalation_is_no_recovery_in_a_chat() {
        let mut escalated = notice("storm");
        escalated.ending = Some(Ending::Escalated);
        assert_eq!((slack(&escalated, Step::Resolve), webhook(&escalated, Step::Resolve)), (None, None));
    }

    #[test]
    fn a_group_is_paged_in_brief_with_its_serials_and_its_removal_is_no_recovery() {
        let member = |number: u32| json!({ "device": format!("gpu{number}"), "port": "eth0", "started_at": "10", "ended_at": (number == 1).then_some("20") });
        let incident = json!({
            "id": "flaps", "fabric": "pod1", "kind": "link_flap", "cause": "unknown", "severity": "critical",
            "state": "resolved", "resolution": "removed", "at_fault": "link", "title": "links flap", "action": "",
            "root": { "device": "gpu1", "port": "eth0" }, "started_at": "10", "detected_at": "11", "ended_at": "30",
            "affected": [], "evidence": [], "unobserved": [], "members": (1..=50).map(member).collect::<Vec<_>>(),
            "modules": [{ "device": "gpu1", "port": "eth0", "vendor": "ACME", "part": "QDD-400G", "serial": "SN7" }],
        });
        let site = Site { fabric: "pod1".into(), collector: "c1".into(), console_url: "http://c1".into() };
        let page = Page::of(&serde_json::from_value(incident).unwrap(), Default::default(), &site);
        let notice = Notice::new(page.into(), Time::default());

        let details = &pagerduty(&notice, Step::Fire, "key")["payload"]["custom_details"];
        assert_eq!(
            [&details["at_fault"], &details["modules"]],
            ["link", "gpu1 eth0: ACME QDD-400G, serial SN7"]
        );
        let members = details["members"].as_str().unwrap();
        assert!(
            members.starts_with("gpu2 eth0, ") && members.ends_with("gpu13 eth0, and 38 more"),
            "{members}"
        );

        assert!(slack(&notice, Step::Resolve).unwrap()["text"].as_str().unwrap().starts_with("REMOVED"));
        assert_eq!(webhook(&notice, Step::Resolve).unwrap()["resolution"], "removed");
        let alert = super::super::alertmanager::alert(&notice.page, Time::default());
        assert_eq!(alert["annotations"]["resolution"], "removed");
    }
}
