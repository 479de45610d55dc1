//! Tables of links: the worst, those of one device, and those that a search finds.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use askama::Template;
use fabricscope_model::{Member, Name, natural_order, port_key};
use fabricscope_pipeline::{PauseShare, PortView};
use serde::Deserialize;

use super::overview::IncidentList;
use super::page::{Drawn, MOST_ROWS, Page};
use crate::draw::picture::spreads;
use crate::draw::text;
use crate::scene::{Mark, Scene, is_in_use};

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
    /// Whether the pause of a current incident starts here.
    spreads_pause: bool,
}

impl Row<'_> {
    fn ends(&self) -> impl Iterator<Item = &PortView> {
        std::iter::once(self.end).chain(self.peer)
    }

    /// Of two like shares, the measured one.
    fn pause(&self) -> Option<PauseShare> {
        let shares = self.ends().flat_map(PortView::pauses).flatten();
        shares.max_by_key(|share| (as_shown(Some(share.ratio)), !share.is_bound))
    }

    /// Each end counts only what it receives, so one end's zero does not clear the link.
    fn errors(&self) -> Option<f64> {
        let worst = self.ends().filter_map(|port| port.errors_per_second).reduce(f64::max)?;
        (worst > 0.0 || self.ends().all(|port| port.errors_per_second.is_some())).then_some(worst)
    }

    fn load(&self) -> Option<f64> {
        self.ends().flat_map(|port| [port.tx_utilisation, port.rx_utilisation]).flatten().reduce(f64::max)
    }

    /// Higher is worse. Nothing but the chosen column's own figure changes by the second, so tied rows stay put.
    fn rank(&self, order: Order) -> [u64; 4] {
        let figure = match order {
            Order::State => self.mark as u64,
            Order::Pause => as_shown(self.pause().map(|share| share.ratio)),
            // The bits of a float that is not negative sort as the float does.
            Order::Errors => self.errors().map_or(0, |errors| errors.abs().to_bits() + 1),
            Order::Load => as_shown(self.load()),
            Order::Incidents => self.incidents as u64,
        };
        // A storm's victims are paused as much as its root, and there are hundreds of them.
        let leads = order == Order::Pause && self.spreads_pause;
        [leads.into(), figure, (self.mark == Mark::Root).into(), self.incidents as u64]
    }

    fn cells(&self) -> [(&'static str, String); 4] {
        let cells = [
            ("Paused", self.pause().map(pause_text)),
            ("Errors", self.errors().map(|errors| text::scaled(errors, "/s"))),
            ("Utilisation", self.load().map(text::percent)),
            ("Incidents", Some(self.incidents.to_string())),
        ];
        cells.map(|(name, cell)| (name, cell.unwrap_or(text::UNKNOWN.into())))
    }
}

/// A number that orders shares as their text does, with an unknown one lowest.
fn as_shown(share: Option<f64>) -> u64 {
    share.map_or(0, |share| match share * 1000.0 {
        ..=0.0 => 1,
        thousandths @ ..99.5 => 2 + thousandths.round() as u64,
        thousandths => 2 + 10 * (thousandths / 10.0).round() as u64,
    })
}

pub(super) fn pause_text(PauseShare { ratio, is_bound }: PauseShare) -> String {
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
    let spreading = scene.current().filter(|incident| spreads(incident.kind));
    let sources = spreading.flat_map(|incident| incident.roots());
    let sources = sources.filter(|root| root.ended_at.is_none() || !scene.is_live());
    let sources: HashSet<_> = sources.map(|root| (root.device, root.port.as_deref().map(port_key))).collect();
    let is_source = |port: &PortView| {
        scene.is_root_device(&port.device)
            && [None, Some(port_key(&port.port))]
                .into_iter()
                .any(|key| sources.contains(&(port.device.clone(), key)))
    };
    let row = |(end, peer): (&'a PortView, Option<&'a PortView>)| Row {
        end,
        peer,
        mark: scene.mark(end, peer),
        incidents: std::iter::once(end).chain(peer).map(incidents_at).sum(),
        spreads_pause: std::iter::once(end).chain(peer).any(is_source),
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
        let in_use = scene.links.iter().filter(|link| is_in_use(link));
        let mut rows = rows(scene, in_use.map(|link| (&link.end, link.peer.as_ref())));
        rows.sort_by_cached_key(|row| {
            (Reverse(row.rank(by)), natural_order(&row.end.device), natural_order(&row.end.port))
        });
        Links { order: Some(by), ..Links::new(scene, "Worst links".into(), rows, WORST_SHOWN) }
    };
    Page::of(&links.heading, "Links", &links)
}

/// The page of the ports that a search found, and of the incidents at places that are `wanted`.
pub(super) fn found<'a>(
    scene: &'a Scene<'a>,
    heading: String,
    ports: Vec<(&'a PortView, Option<&'a PortView>)>,
    wanted: impl Fn(&str, &str) -> bool,
) -> Drawn {
    let links = Links::new(scene, heading, by_name(rows(scene, ports.into_iter())), MOST_ROWS);
    Page::of("Search", "", &links.with_incidents(wanted))
}
