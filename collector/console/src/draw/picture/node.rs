//! One box, and its reading in each step.

use std::ops::Range;

use fabricscope_model::{FactKey, Name, PortRef};

use crate::draw::catalogue::LINK_STATE;
use crate::draw::chart::Readout;
use crate::draw::measure::{Choice, Measured, Place};
use crate::draw::text;
use crate::draw::traces::Traces;
use crate::draw::unit::Unit;
use crate::scene::{Href, Mark, Scene};

pub(super) const BOX_CHARACTERS: usize = 18;
/// A count of frames says that there is pause, not for how long, so a victim's peak is taken for this share of time.
const VICTIMS_PEAK_SHARE: f64 = 0.25;
/// A victim's round trip is coloured from this length, which no idle fabric has.
const SLOW_SECONDS: f64 = 0.0005;

/// How a box is coloured in one step. The page holds each as its digit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Level {
    Unknown,
    Calm,
    Troubled,
    Bad,
}

pub(super) struct Node {
    /// In full, for the pointer.
    pub title: String,
    pub name: String,
    pub detail: String,
    pub href: Href,
    pub is_root: bool,
    /// Whether it stands for several devices.
    pub several: bool,
    pub parent: Option<usize>,
    pub column: usize,
    pub row: usize,
    /// The port whose readings it shows, and the one that faces it.
    pub place: Option<Place>,
    pub facing: Option<Place>,
    pub readout: Readout,
    /// What it says in every step, if it has no readings.
    pub caption: &'static str,
    levels: Vec<Level>,
}

impl Node {
    pub fn new(scene: &Scene<'_>, device: &Name, port: Option<&Name>) -> Self {
        Self {
            title: format!("{device} {}", port.map_or("", |port| port)),
            name: text::short_device(device, BOX_CHARACTERS - 2),
            detail: match port {
                Some(number) if number.parse::<u32>().is_ok() => format!("port {number}"),
                Some(name) => text::squeezed(name, BOX_CHARACTERS),
                None => "whole device".into(),
            },
            href: scene.place_href(device, port.map(|port| &**port)),
            is_root: false,
            several: false,
            parent: None,
            column: 0,
            row: 0,
            place: port.map(|port| Place::new(scene, PortRef::new(device.clone(), port.clone()))),
            facing: None,
            readout: Readout(Vec::new()),
            caption: "",
            levels: Vec::new(),
        }
    }

    pub fn of_port(scene: &Scene<'_>, port: &PortRef) -> Self {
        Self::new(scene, &port.device, Some(&port.port))
    }

    /// The same box, hanging from the first one of its picture.
    pub fn beside_the_first(self, row: usize) -> Self {
        Self { parent: Some(0), column: 1, row, ..self }
    }

    pub fn ports(&self) -> impl Iterator<Item = PortRef> {
        self.place.iter().chain(&self.facing).flat_map(Place::ports)
    }

    /// Shows the port's own pause, or failing that the same thing as the far end saw it.
    pub fn show_pause(&mut self, traces: &Traces, verb: &str, own: Choice, facing: Option<Choice>) {
        let read = |choice: Choice, place: &Option<Place>| {
            let Measured { position, cells, .. } = place.as_ref()?.measure(choice, traces)?;
            Some((position, choice[position].unit, cells))
        };
        let readings =
            read(own, &self.place).into_iter().chain(facing.and_then(|far| read(far, &self.facing)));
        let tenths_unknown =
            |cells: &[Option<f64>]| cells.iter().filter(|cell| cell.is_none()).count() * 10 / cells.len();
        let best = readings.min_by_key(|(position, _, cells)| (*position, tenths_unknown(cells)));
        let Some((_, unit, cells)) = best else { return };
        let peak = cells.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let share = |value: f64| match unit {
            Unit::Share | Unit::Load | Unit::Waiting => value,
            _ if self.is_root => value / peak,
            _ => VICTIMS_PEAK_SHARE * value / peak,
        };
        let level = |value: f64| match Mark::of_pause(share(value)) {
            Mark::Stalled => Level::Bad,
            Mark::Paused => Level::Troubled,
            _ => Level::Calm,
        };
        self.levels = cells.iter().map(|cell| cell.map_or(Level::Unknown, level)).collect();
        self.readout = Readout::new(&cells, |value| match unit {
            Unit::Rate => format!("{} pauses/s", text::scaled(value, "")),
            Unit::Ticks => unit.show(value),
            Unit::Waiting if self.is_root => format!("peer waits {}", unit.show(value)),
            Unit::Waiting => format!("waits {}", unit.show(value)),
            _ => format!("{verb} {}", unit.show(value)),
        });
    }

    /// Shows the first of `evidence` that the port has, or else its link's state.
    pub fn show_evidence(&mut self, traces: &Traces, evidence: &[Choice], during: &Range<usize>) {
        let Some(place) = &self.place else { return };
        // Of a whole device, a sample port can tell only whether the device is heard.
        let is_whole_device = self.is_root && self.facing.is_none() && evidence.iter().any(is_reporting);
        let choices =
            evidence.iter().filter(|choice| is_reporting(choice) == is_whole_device).chain([&LINK_STATE]);
        let readings = choices.filter_map(|choice| Some((choice, place.measure(choice, traces)?)));
        // Probes show loss in two ways, and one that shows nothing must not hide the other.
        let shows_loss = |(choice, one): &(&Choice, Measured)| {
            let is_loss = matches!(choice[0].unit, Unit::ProbeLoss | Unit::DeadPaths);
            is_loss && one.cells.iter().flatten().any(|&value| value > 0.0)
        };
        let best = readings.min_by_key(|reading| !shows_loss(reading));
        let Some((choice, Measured { position, cells, .. })) = best else { return };
        let measure = choice[position];
        let level = |step: usize, value: f64| match measure.unit {
            Unit::State | Unit::Reporting if value < 1.0 => Level::Bad,
            Unit::State | Unit::Reporting => Level::Calm,
            _ if !during.contains(&step) => Level::Calm,
            Unit::Rate | Unit::ProbeLoss | Unit::DeadPaths if value <= 0.0 => Level::Calm,
            _ if self.is_root => Level::Bad,
            Unit::Rate | Unit::ProbeLoss | Unit::DeadPaths => Level::Troubled,
            Unit::RoundTrip if value >= SLOW_SECONDS => Level::Troubled,
            _ => Level::Calm,
        };
        let levels = cells
            .iter()
            .enumerate()
            .map(|(step, cell)| cell.map_or(Level::Unknown, |value| level(step, value)));
        self.levels = levels.collect();
        self.readout = Readout::new(&cells, |value| format!("{} {}", measure.word, measure.unit.show(value)));
    }

    /// Shows a setting instead, if the port reports it.
    pub fn show_setting(&mut self, traces: &Traces, (key, word): (FactKey, &str), during: &Range<usize>) {
        let value = |step| traces.fact(&self.place.as_ref()?.port, key, step);
        let values: Vec<_> = (0..traces.axis.steps).map(value).collect();
        if values.iter().any(Option::is_some) {
            let show = |value: &str| text::squeezed(&format!("{word} {value}"), BOX_CHARACTERS);
            self.readout =
                Readout(values.iter().map(|value| value.map_or(text::UNKNOWN.into(), show)).collect());
            self.mark(values.len(), during);
        }
    }

    /// Colours a root for as long as its incident lasts.
    pub fn mark(&mut self, steps: usize, during: &Range<usize>) {
        let level = |step| if self.is_root && during.contains(&step) { Level::Bad } else { Level::Calm };
        self.levels = (0..steps).map(level).collect();
    }

    pub fn level(&self, step: &usize) -> usize {
        self.levels.get(*step).map_or(0, |&level| level as usize)
    }

    pub fn all_levels(&self) -> String {
        (0..self.levels.len()).map(|step| self.level(&step).to_string()).collect()
    }

    /// Zero unless it is troubled.
    pub fn trouble(&self, step: usize) -> usize {
        self.level(&step).saturating_sub(Level::Calm as usize)
    }
}

fn is_reporting(choice: &Choice) -> bool {
    choice[0].unit == Unit::Reporting
}
