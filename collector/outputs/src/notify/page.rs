//! What a notification says, whatever carries it.

use std::collections::BTreeSet;

use fabricscope_model::{
    Culprit, Incident, Labels, Member, Name, Resolution, Severity, State, Time, printable,
};
use fabricscope_pipeline::{Presences, RootView};
use serde::{Deserialize, Serialize};

/// The most hosts, ports or incidents named in one list; the console has the rest.
const NAMED: usize = 12;

/// The collector that pages come from.
#[derive(Debug, Clone)]
pub struct Site {
    /// The fabric.
    pub fabric: Name,
    /// The collector's id.
    pub collector: Name,
    /// The console's address as a person on call reaches it, with no `/` at the end.
    pub console_url: String,
}

/// The label that keeps a link's standing ticket apart from its pages, which have the same kind and root.
pub(super) const CHRONIC: &str = "chronic";
/// The labels that say what a page is about.
pub(super) const SUBJECT: [&str; 4] = ["fabric", "kind", "device", "port"];

/// One incident's state, put into words. It is part of the stored ledger.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Page {
    /// The incident's id.
    pub(super) id: String,
    /// `fabric`, `kind`, `severity`, and the root's `device`, `port` and inventory labels.
    pub(super) labels: Labels,
    pub(super) severity: Severity,
    pub(super) title: String,
    /// Headings with their text, in reading order.
    pub(super) details: Vec<(String, String)>,
    pub(super) console_url: String,
    pub(super) runbook_url: String,
    pub(super) started_at: Time,
    pub(super) resolved: bool,
    #[serde(default)]
    pub(super) resolution: Option<Resolution>,
    pub(super) merged_into: Option<String>,
    pub(super) silenced: bool,
    /// The incident's published JSON, for webhooks.
    pub(super) incident: serde_json::Value,
}

fn some_of(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().saturating_sub(NAMED);
    let named: Vec<_> = items.take(NAMED).chain((more > 0).then(|| format!("and {more} more"))).collect();
    named.join(separator)
}

fn member_text(member: &Member) -> String {
    format!("{member}{}", if member.ended_at.is_some() { " (ended)" } else { "" })
}

impl Page {
    pub(super) fn of(incident: &Incident, inventory: Labels, site: &Site) -> Self {
        let Incident { id, root, kind, affected, .. } = incident;
        let mut page = Self::about(kind.name(), incident.severity, site, incident.started_at);
        page.labels.insert("device".into(), root.device.to_string());
        page.labels.extend(root.port.as_ref().map(|port| ("port".into(), port.to_string())));
        page.labels.extend((!incident.episodes.is_empty()).then(|| (CHRONIC.into(), "true".into())));
        for (name, value) in inventory.into_iter().filter(|(name, _)| name != "port" && name != "alertname") {
            page.labels.entry(name).or_insert(value);
        }

        let mut place = root.device.to_string();
        place.extend(root.port.as_ref().map(|port| format!(" {port}")));
        place.extend(root.priority.map(|priority| format!(", priority {priority}")));
        let hosts: BTreeSet<_> =
            affected.iter().filter(|port| port.host).map(|port| port.device.to_string()).collect();
        let culprit = Some(incident.at_fault).filter(|&culprit| culprit != Culprit::Unknown);
        let details = [
            ("root", place),
            ("peer", root.peer.as_ref().map(ToString::to_string).unwrap_or_default()),
            ("members", some_of(incident.members_by_urgency().into_iter().map(member_text), ", ")),
            ("at_fault", culprit.map(|culprit| culprit.to_string()).unwrap_or_default()),
            ("modules", some_of(incident.modules.iter().map(ToString::to_string), "\n")),
            ("cause", incident.cause.clone()),
            ("action", incident.action.clone()),
            ("jobs", some_of(incident.jobs.iter().map(|job| printable(&job.to_string())), "\n")),
            ("evidence", some_of(incident.evidence.iter().map(|evidence| evidence.text.clone()), "\n")),
            ("hosts", some_of(hosts.into_iter(), ", ")),
            ("victims", some_of(affected.iter().map(|port| format!("{} {}", port.device, port.port)), ", ")),
            ("unobserved", some_of(incident.unobserved.iter().map(|gap| gap.text.clone()), "\n")),
        ];
        Self {
            id: id.clone(),
            title: incident.title.clone(),
            details: details
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(h, text)| (h.into(), text))
                .collect(),
            console_url: format!("{}/incidents/{id}", site.console_url),
            runbook_url: format!("{}/runbook#{kind}", site.console_url),
            resolved: incident.state == State::Resolved,
            resolution: incident.resolution,
            merged_into: incident.merged_into.clone(),
            silenced: incident.silenced_by.is_some(),
            incident: serde_json::to_value(incident).unwrap_or_default(),
            ..page
        }
    }

    /// One page in place of many of one severity.
    pub(super) fn flood(members: &[&Self], severity: Severity, site: &Site, now: Time) -> Self {
        let started_at = members.iter().map(|page| page.started_at).min().unwrap_or(now);
        Self {
            title: format!(
                "{} more {severity} incidents on fabric {}, too many to send singly",
                members.len(),
                site.fabric
            ),
            details: vec![
                ("action".into(), "Open the console, and look for what these have in common.".into()),
                ("incidents".into(), some_of(members.iter().map(|page| page.title.clone()), "\n")),
            ],
            ..Self::about("flood", severity, site, started_at)
        }
    }

    pub(super) fn test(site: &Site, severity: Severity, now: Time) -> Self {
        Self {
            title: format!("Test page from fabricscope on {}; nothing is wrong", site.collector),
            details: vec![("action".into(), "None. Somebody ran fabricscope test-page.".into())],
            ..Self::about("test", severity, site, now)
        }
    }

    fn about(kind: &str, severity: Severity, site: &Site, started_at: Time) -> Self {
        let labels = [("fabric", &*site.fabric), ("kind", kind), ("severity", severity.name())];
        Self {
            id: kind.into(),
            labels: labels.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            severity,
            title: String::new(),
            details: Vec::new(),
            console_url: format!("{}/", site.console_url),
            runbook_url: format!("{}/runbook", site.console_url),
            started_at,
            resolved: false,
            resolution: None,
            merged_into: None,
            silenced: false,
            incident: serde_json::Value::Null,
        }
    }

    /// Whether its fault would show, if it lasted.
    pub(super) fn root_view(&self, devices: &Presences) -> RootView {
        match Incident::deserialize(&self.incident) {
            Ok(incident) => devices.view_of(&incident),
            Err(_) => devices.view_of_place(self.label("device"), None),
        }
    }

    pub(super) fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub(super) fn is_chronic(&self) -> bool {
        self.labels.contains_key(CHRONIC)
    }

    /// What the page is about. Unlike the id, it is the same from two collectors that watch one fabric.
    pub(super) fn subject(&self) -> [&str; 4] {
        SUBJECT.map(|name| self.label(name))
    }
}
