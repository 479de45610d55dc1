//! Tables of links: the worst, those of one device, and those that a search finds.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use askama::Template;
use fabricscope_model::{FactKey, Member, Name, natural_order, port_key};
use fabricscope_pipeline::PortView;
use serde::Deserialize;

use super::overview::IncidentList;
use super::page::{Drawn, MOST_ROWS, Page};
use crate::draw::text;
use crate::scene::{Mark, Scene};

const INCIDENTS_SHOWN: usize = 10;
const WORST_SHOWN: usize = 50;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    State,
    Pause,
    Errors,
    Load,
    Incidents,
}

#[derive(Deserialize)]
pub(super) struct Ranking {
    device: Option<String>,
    #[serde(default)]
    by: Order,
}

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(default)]
    q: String,
}

#[derive(Template)]
#[template(path = "links.html")]
struct Links<'a> {
    scene: &'a Scene<'a>,
    heading: String,
    /// The order, if the reader can change it.
    order: Option<Order>,
    incidents: Option<IncidentList<'a>>,
    rows: Vec<Row<'a>>,
    found: usize,
}

/// A link, with the worse of its two directions in each column.
struct Row<'a> {
    end: &'a PortView,
    peer: Option<&'a PortView>,
    mark: Mark,
    /// How many incidents, ended ones included, had their root on it.
    incidents: usize,
}

impl Row<'_> {
    fn worst(&self, readings: fn(&PortView) -> [Option<f64>; 2]) -> Option<f64> {
        std::iter::once(self.end).chain(self.peer).flat_map(readings).flatten().reduce(f64::max)
    }

    fn pause(&self) -> Option<f64> {
        self.worst(|port| [port.paused_ratio, port.pausing_ratio])
    }

    fn errors(&self) -> Option<f64> {
        self.worst(|port| [port.errors_per_second, None])
    }

    fn load(&self) -> Option<f64> {
        self.worst(|port| [port.tx_utilisation, port.rx_utilisation])
    }

    fn rank(&self, order: Order) -> [u64; 5] {
        // The bits of a float that is not negative sort as the float does.
        let bits = |value: Option<f64>| value.map_or(0, |value| value.abs().to_bits() + 1);
        let (state, incidents) = (self.mark as u64, self.incidents as u64);
        let first = match order {
            Order::State => state,
            Order::Pause => bits(self.pause()),
            Order::Errors => bits(self.errors()),
            Order::Load => bits(self.load()),
            Order::Incidents => incidents,
        };
        [
            first,
            incidents,
            bits(self.errors().filter(|&errors| errors > 0.0)),
            bits(self.pause()),
            bits(self.load()),
        ]
    }

    fn cells(&self) -> [String; 3] {
        let bound = std::iter::once(self.end).chain(self.peer).any(|port| port.pause_is_bound);
        let cells = [
            self.pause().map(|ratio| pause_text(ratio, bound)),
            self.errors().map(|errors| text::scaled(errors, "/s")),
            self.load().map(text::percent),
        ];
        cells.map(|cell| cell.unwrap_or(text::UNKNOWN.into()))
    }
}

/// A share of time that may be only an upper bound, worked out from frame counts.
pub(super) fn pause_text(ratio: f64, is_bound: bool) -> String {
    let percent = text::percent(ratio);
    if is_bound && ratio >= 0.001 { format!("≤ {percent}") } else { percent }
}

fn rows<'a>(
    scene: &'a Scene<'_>,
    links: impl Iterator<Item = (&'a PortView, Option<&'a PortView>)>,
) -> Vec<Row<'a>> {
    let mut roots = HashMap::<Name, Vec<String>>::new();
    for root in scene.incidents.iter().flat_map(|incident| incident.roots()) {
        roots.entry(root.device).or_default().extend(root.port.as_deref().map(port_key));
    }
    let incidents_at = |port: &PortView| {
        roots.get(&port.device).into_iter().flatten().filter(|root| **root == port_key(&port.port)).count()
    };
    let row = |(end, peer): (&'a PortView, Option<&'a PortView>)| Row {
        end,
        peer,
        mark: scene.mark(end, peer),
        incidents: std::iter::once(end).chain(peer).map(incidents_at).sum(),
    };
    links.map(row).collect()
}

/// Troubled links first, then by name.
fn by_name(mut rows: Vec<Row<'_>>) -> Vec<Row<'_>> {
    rows.sort_by_cached_key(|row| {
        (Reverse(row.mark), natural_order(&row.end.device), natural_order(&row.end.port))
    });
    rows
}

impl<'a> Links<'a> {
    fn new(scene: &'a Scene<'a>, heading: String, mut rows: Vec<Row<'a>>, most: usize) -> Self {
        let found = rows.len();
        rows.truncate(most);
        Self { scene, heading, order: None, incidents: None, rows, found }
    }

    /// Adds the incidents whose roots, their peers or victims include a place that is `wanted`.
    fn with_incidents(self, wanted: impl Fn(&str, &str) -> bool) -> Self {
        let touching = self.scene.incidents.iter().filter(|incident| {
            let roots = incident.roots();
            roots
                .iter()
                .flat_map(Member::ends)
                .any(|(device, port)| wanted(device, port.map_or("", |port| port)))
                || incident.affected.iter().any(|victim| wanted(&victim.device, &victim.port))
        });
        Self { incidents: Some(IncidentList::new(self.scene, touching, INCIDENTS_SHOWN)), ..self }
    }
}

pub(super) fn ranked(scene: &Scene<'_>, Ranking { device, by }: Ranking) -> Drawn {
    let links = if let Some(device) = device {
        let rows = by_name(rows(scene, scene.ports().filter(|(port, _)| *port.device == *device)));
        Links::new(scene, device.clone(), rows, usize::MAX).with_incidents(|name, _| name == device)
    } else {
        let in_use = scene.links.iter().filter(|link| link.peer.is_some() || link.end.up != Some(false));
        let mut rows = rows(scene, in_use.map(|link| (&link.end, link.peer.as_ref())));
        rows.sort_by_cached_key(|row| Reverse(row.rank(by)));
        Links { order: Some(by), ..Links::new(scene, "Worst links".into(), rows, WORST_SHOWN) }
    };
    Page::of(&links.heading, "Links", &links)
}

/// Each word must be part of the device's name or be the port's name, in any spelling. Failing that, the whole
/// text is looked for in descriptions, module serials, MAC addresses and GUIDs.
pub(super) fn search(scene: &Scene<'_>, Search { q }: Search) -> Drawn {
    let text = q.trim().to_lowercase();
    let words: Vec<_> = text.split_whitespace().take(8).map(|word| (word, port_key(word))).collect();
    let named = |device: &str, port: &str| {
        let (device, port) = (device.to_lowercase(), port.to_lowercase());
        let fits = |(word, key): &(&str, String)| {
            device.contains(word)
                || device == fabricscope_model::short_host_name(word)
                || port == *word
                || port_key(&port) == *key
        };
        !words.is_empty() && words.iter().all(fits)
    };
    let mut found: Vec<_> = scene.ports().filter(|(port, _)| named(&port.device, &port.port)).collect();
    if found.is_empty() && !text.is_empty() {
        let labelled = labelled(scene, &text);
        found.extend(
            scene.ports().filter(|(port, _)| labelled.contains(&(port.device.clone(), port.port.clone()))),
        );
    }
    let links = Links::new(
        scene,
        format!("Search: {}", q.trim()),
        by_name(rows(scene, found.into_iter())),
        MOST_ROWS,
    );
    Page::of("Search", "", &links.with_incidents(named))
}

fn labelled(scene: &Scene<'_>, text: &str) -> HashSet<(Name, Name)> {
    use FactKey::{Alias, Description, Guid, Mac, ModuleSerial, RdmaDevice};
    let mut ports = HashSet::new();
    for device in scene.console.fabric.table.snapshot() {
        let facts = device.facts().filter(|fact| {
            matches!(fact.key, Description | Alias | ModuleSerial | Mac | Guid | RdmaDevice)
                && fact.value.to_lowercase().contains(text)
        });
        ports.extend(facts.filter_map(|fact| Some((device.name.clone(), fact.port?))));
    }
    ports
}
