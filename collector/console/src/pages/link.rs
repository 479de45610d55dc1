//! One link: both ends, their modules' lanes against their limits, and their history.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use fabricscope_model::{FactKey, Incident, Name, Time, parse_duration, port_key};
use fabricscope_pipeline::{DeviceSnapshot, PortView, ProbeFigures, ProbedPath};
use serde::Deserialize;

use super::link_care::Care;
use super::links::pause_text;
use super::overview::IncidentList;
use super::page::{Drawn, Page, recall};
use crate::api::Refusal;
use crate::draw::axis::{Axis, Pin};
use crate::draw::catalogue::{self, OPTICS, is_physical};
use crate::draw::chart::{Charts, Subject};
use crate::draw::leaf_grid::{Looks, leaf_href};
use crate::draw::traces::Traces;
use crate::draw::unit::Unit;
use crate::draw::{days, text};
use crate::scene::{Href, Mark, Scene};

const WINDOWS: [&str; 6] = ["15m", "1h", "6h", "24h", "30d", "1y"];
/// A longer window is drawn from the rollups, and is cut to the longest.
const LONGEST_RECORDED: Duration = DAY.saturating_mul(7);
const DAY: Duration = Duration::from_secs(86_400);
const YEAR: Duration = DAY.saturating_mul(365);
const LONGEST: Duration = YEAR.saturating_mul(3);
const INCIDENTS_SHOWN: usize = 5;
/// The slider starts this far back, where both ends have reported.
const SETTLED: Duration = Duration::from_secs(3);
const FACTS: [(&str, FactKey); 13] = [
    ("Description", FactKey::Description),
    ("Module vendor", FactKey::ModuleVendor),
    ("Module part", FactKey::ModulePart),
    ("Module serial", FactKey::ModuleSerial),
    ("MTU", FactKey::Mtu),
    ("PFC priorities", FactKey::PfcPriorities),
    ("PFC watchdog", FactKey::PfcWatchdogAction),
    ("RDMA device", FactKey::RdmaDevice),
    ("GUID", FactKey::Guid),
    ("PCIe link", FactKey::PcieLink),
    ("Driver", FactKey::Driver),
    ("Firmware", FactKey::Firmware),
    ("Software", FactKey::Software),
];

#[derive(Deserialize)]
pub(super) struct Parameters {
    device: String,
    port: String,
    /// The window's length.
    last: Option<String>,
    /// Its end.
    to: Option<Time>,
    t: Option<Time>,
    step: Option<u16>,
}

#[derive(Template)]
#[template(path = "link.html")]
struct Link<'a> {
    scene: &'a Scene<'a>,
    mark: Mark,
    /// How its NIC's probes fare, and the page of its leaf.
    probes: Option<(Looks, Href)>,
    /// The fault is in the link itself, so its modules come first.
    physical: bool,
    ends: Vec<End<'a>>,
    /// A name, and a value for each end.
    rows: Vec<(&'static str, Vec<String>)>,
    incidents: IncidentList<'a>,
    care: Care<'a>,
    /// Each with whether it is the one shown.
    windows: Vec<(&'static str, Href, bool)>,
    charts: Charts,
    note: Option<String>,
}

struct End<'a> {
    view: &'a PortView,
    facts: BTreeMap<FactKey, Name>,
    gauges: Vec<Gauge>,
}

/// One reading of a module, between its limits. Positions run from 0 to 100.
struct Gauge {
    name: String,
    value: String,
    limits: String,
    /// `alarm`, `warning`, or nothing.
    breach: &'static str,
    position: f64,
    /// Where the span inside the alarms, then the span inside the warnings, starts and ends.
    bands: Option<[(f64, f64); 2]>,
}

pub(super) fn page(scene: &Scene<'_>, Parameters { device, port, last, to, t, step }: Parameters) -> Drawn {
    let (end, peer) = (scene.ends(&device, &port))
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("No port {port:?} of {device:?} is known.")))?;
    let views = || std::iter::once(end).chain(peer);
    let is_here = |device: &str, port: &str| {
        views().any(|view| *view.device == *device && port_key(&view.port) == port_key(port))
    };
    let rooted = scene.incidents.iter().filter(|incident| {
        incident.roots().iter().any(|root| root.port.as_ref().is_some_and(|port| is_here(&root.device, port)))
    });
    let incidents = IncidentList::new(scene, rooted, INCIDENTS_SHOWN);

    let last = last.unwrap_or(WINDOWS[0].into());
    let length = if last == "1y" { Ok(YEAR) } else { parse_duration(&last) };
    let length = length.map_err(|why| Refusal(StatusCode::BAD_REQUEST, format!("last: {why}")))?;
    let (health, names) = (scene.console.fabric.health(), views().map(PortView::name).collect::<Vec<_>>());
    let subjects = names.iter().map(|name| Subject::new(scene, name.clone(), "")).collect();
    let worst = incidents.incidents.first().copied();
    let physical = worst.is_some_and(|incident| is_physical(incident.kind));
    let has_days = health.list.since.is_some_and(|since| scene.now.since(since) > DAY);
    let is_by_day = has_days && length > LONGEST_RECORDED;
    let (charts, note) = if is_by_day {
        let until = to.unwrap_or(scene.now).min(scene.now);
        let from = (until - length.min(LONGEST)).max(health.list.since.unwrap_or(until).min(until));
        let axis = Axis::of_days(from, until);
        (days::charts(axis, subjects, &health.rollups(&names, axis.from)), None)
    } else {
        recorded_charts(scene, subjects, worst, length, to, Pin { t, step })
    };
    let care = Care::new(scene, &health, names);

    let table = &scene.console.fabric.table;
    let (known, fresh) = (table.last_known(), table.snapshot());
    let ends: Vec<_> = views().map(|view| End::new(view, &known, &fresh)).collect();
    let window = |name| {
        (name, scene.href("/link", "", &[("device", &device), ("port", &port), ("last", name)]), name == last)
    };
    let (mark, rows, windows) = (scene.mark(end, peer), rows(&ends), WINDOWS.map(window).into());
    let probes = views().find_map(|nic| {
        let [leaf, _] = ProbedPath { nic, path: nic.probes.as_ref()?.first()? }.leaves();
        Some((Looks::of(probes(nic)?.state), leaf_href(leaf, None)))
    });
    let body = Link { scene, mark, probes, physical, ends, rows, incidents, care, windows, charts, note };
    Ok(Page { changing: !is_by_day, ..Page::of(end.name().to_string(), "Links", &body)? })
}

/// The charts of `length` up to `to`, from the recording, and what to say if that cannot be read.
fn recorded_charts(
    scene: &Scene<'_>,
    subjects: Vec<Subject>,
    worst: Option<&Incident>,
    length: Duration,
    to: Option<Time>,
    pin: Pin,
) -> (Charts, Option<String>) {
    // The end of a replay is seldom the part of interest.
    let detected_at = worst.map(|incident| incident.detected_at);
    let past = scene.console.past.as_ref();
    let around = past.map(|past| detected_at.unwrap_or(past.moment).max(past.from + length / 2) + length / 2);
    let until = to.or(around).unwrap_or(scene.now).min(scene.now);
    let began = scene.console.history.as_ref().and_then(|history| history.begins()).unwrap_or_default();
    let from = (until - length).max(began).max(scene.earliest()).min(until - Duration::from_secs(1));
    let axis = Axis::new(from, until).holding(pin, scene.now);
    let mut traces = Traces::new(axis, subjects.iter().flat_map(|subject| subject.place.ports()));
    let note = recall(scene, &mut [&mut traces]);

    let physical = worst.is_some_and(|incident| is_physical(incident.kind));
    let choices = [worst.map_or(&[][..], catalogue::evidence), &catalogue::all(physical)];
    let moment = detected_at.filter(|_| !scene.is_live()).unwrap_or(until - SETTLED);
    (Charts::new(&traces, subjects, choices, moment, None), note)
}

fn probes(port: &PortView) -> Option<ProbeFigures> {
    port.probes.as_deref().map(ProbeFigures::of)
}

fn rows(ends: &[End<'_>]) -> Vec<(&'static str, Vec<String>)> {
    type Reading = fn(&PortView) -> Option<String>;
    let readings: [(&str, Reading); 9] = [
        ("State", |port| {
            let state = port.up.map(|up| if up { "up" } else { "down" });
            let state = match port {
                PortView { reported: true, .. } => state,
                PortView { monitored: true, .. } => Some("its device does not report this port"),
                PortView { silent: true, .. } => Some("its device has stopped reporting"),
                _ => Some("not monitored"),
            };
            state.map(str::to_owned)
        }),
        ("Speed", |port| Some(text::scaled(port.speed_bps?, "b/s"))),
        ("Sending", |port| port.tx_utilisation.map(text::percent)),
        ("Receiving", |port| port.rx_utilisation.map(text::percent)),
        ("Pausing its peer", |port| port.pauses()[1].map(pause_text)),
        ("Paused by its peer", |port| port.pauses()[0].map(pause_text)),
        ("Errors", |port| Some(text::scaled(port.errors_per_second?, "/s"))),
        ("Probes lost", |port| Some(text::percent(probes(port)?.loss_ratio?.into()))),
        ("Round trip", |port| Some(text::round_trip(probes(port)?.rtt_seconds?.into()))),
    ];
    let row = |name, value: &dyn Fn(&End<'_>) -> Option<String>| {
        let values = ends.iter().map(|end| value(end).unwrap_or(text::UNKNOWN.into()));
        ends.iter().any(|end| value(end).is_some()).then(|| (name, values.collect()))
    };
    let readings = readings.into_iter().filter_map(|(name, read)| row(name, &|end| read(end.view)));
    let facts = FACTS
        .into_iter()
        .filter_map(|(name, key)| row(name, &|end| end.facts.get(&key).map(Name::to_string)));
    readings.chain(facts).collect()
}

impl<'a> End<'a> {
    /// A silent device keeps its facts, which are `known`, but has no `fresh` readings.
    fn new(view: &'a PortView, known: &[DeviceSnapshot], fresh: &[DeviceSnapshot]) -> Self {
        let is_own = |device: &&DeviceSnapshot| device.name == view.device;
        let device = fresh.iter().find(is_own);
        let own = known.iter().filter(is_own).flat_map(DeviceSnapshot::facts);
        let own = own.filter(|fact| fact.port.as_ref().is_none_or(|port| *port == view.port));
        let facts: BTreeMap<_, _> = own.map(|fact| (fact.key, fact.value)).collect();
        let mut gauges = Vec::new();
        for (name, signal, unit, limits) in OPTICS {
            let limits =
                limits.map(|key| facts.get(&key)?.parse().ok().filter(|limit: &f64| limit.is_finite()));
            let readings = device.into_iter().flat_map(DeviceSnapshot::readings);
            let readings =
                readings.filter(|one| one.series().signal == signal && *one.series().port == view.port);
            let lanes: BTreeSet<_> =
                readings.map(|one| (one.series().index, one.value.as_counter())).collect();
            gauges.extend(lanes.into_iter().map(|(lane, bits)| {
                let name = lane.map_or(name.to_owned(), |lane| format!("{name}, lane {lane}"));
                Gauge::new(name, unit, f64::from_bits(bits), limits)
            }));
        }
        Self { view, facts, gauges }
    }
}

impl Gauge {
    fn new(name: String, unit: Unit, value: f64, limits: [Option<f64>; 4]) -> Self {
        let [low_alarm, low_warning, high_warning, high_alarm] = limits;
        let outside = |low: Option<f64>, high: Option<f64>| {
            low.is_some_and(|low| value < low) || high.is_some_and(|high| value > high)
        };
        let breach = match () {
            () if outside(low_alarm, high_alarm) => "alarm",
            () if outside(low_warning, high_warning) => "warning",
            () => "",
        };
        let (low, high) = (low_warning.or(low_alarm), high_warning.or(high_alarm));
        let limits = match (low.map(|low| unit.show(low)), high.map(|high| unit.show(high))) {
            (Some(low), Some(high)) => format!("{} to {high}", low.split(' ').next().unwrap_or_default()),
            (Some(low), None) => format!("over {low}"),
            (None, Some(high)) => format!("under {high}"),
            (None, None) => "no limits given".into(),
        };
        let outer = low_alarm.or(low).zip(high_alarm.or(high)).filter(|(low, high)| low < high);
        let place = |reading: f64| {
            outer.map_or(0.0, |(low, high)| (10.0 + 80.0 * (reading - low) / (high - low)).clamp(2.0, 98.0))
        };
        let bands = outer
            .zip(low.zip(high))
            .map(|spans| <[_; 2]>::from(spans).map(|(low, high)| (place(low), place(high))));
        Self { name, value: unit.show(value), limits, breach, position: place(value), bands }
    }
}
