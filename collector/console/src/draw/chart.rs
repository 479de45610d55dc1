//! Charts of a few ports, stacked on one time axis.

use std::fmt::Write;

use askama::Template;
use fabricscope_model::{PortRef, Time};

use super::axis::Axis;
use super::measure::{Choice, Measure, Unit, choose};
use super::text;
use super::traces::{Cells, Traces};
use crate::scene::{Href, Scene};

/// A port to draw. Its place in the list gives it the same colour and dashes in every chart.
pub(crate) struct Subject {
    pub port: PortRef,
    /// Its part in the story, such as `root`.
    pub part: &'static str,
    pub href: Href,
    speed_bps: Option<f64>,
}

impl Subject {
    pub fn new(scene: &Scene<'_>, port: PortRef, part: &'static str) -> Self {
        let speed_bps =
            scene.ends(&port.device, &port.port).and_then(|(end, peer)| end.speed_bps.or(peer?.speed_bps));
        Self { href: scene.place_href(&port.device, Some(&port.port)), port, part, speed_bps }
    }
}

#[derive(Template)]
#[template(path = "charts.html")]
pub(crate) struct Charts {
    pub axis: Axis,
    /// The step that the slider starts on.
    pub step: usize,
    subjects: Vec<Subject>,
    charts: Vec<Chart>,
    /// Measures that stayed at zero, or for the link's state up.
    quiet: Vec<&'static str>,
    absent: Vec<&'static str>,
    /// The time to shade, as a position and a width from 0 to 100.
    shade: Option<(f64, f64)>,
}

struct Chart {
    title: &'static str,
    top: String,
    bottom: String,
    lines: Vec<Line>,
}

struct Line {
    subject: usize,
    path: String,
    readout: Readout,
}

/// A text for each step, of which the slider shows one.
pub(crate) struct Readout(pub Vec<String>);

impl Readout {
    pub fn new(cells: &Cells, show: impl Fn(f64) -> String) -> Self {
        Self(cells.iter().map(|cell| cell.map_or(text::UNKNOWN.into(), &show)).collect())
    }

    pub fn all(&self) -> String {
        self.0.join("|")
    }

    pub fn at(&self, step: &usize) -> &str {
        self.0.get(*step).map_or("", String::as_str)
    }
}

impl Charts {
    /// The slider starts at `moment`, and `during` is shaded.
    pub fn new(
        traces: &Traces,
        subjects: Vec<Subject>,
        choices: impl Iterator<Item = Choice>,
        moment: Time,
        during: Option<(Time, Time)>,
    ) -> Self {
        let axis = traces.axis;
        let (mut charts, mut quiet, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for choice in choices {
            let mut lines = vec![Vec::new(); choice.len()];
            for (position, subject) in subjects.iter().enumerate() {
                if let Some((measure, cells)) = choose(choice, traces, &subject.port, subject.speed_bps) {
                    lines[measure].push((position, cells));
                }
            }
            if lines.iter().all(Vec::is_empty) {
                absent.push(short_title(&choice[0]));
            }
            for (measure, lines) in choice.iter().zip(lines).filter(|(_, lines)| !lines.is_empty()) {
                match Chart::new(measure.title, measure.unit, &lines) {
                    Some(chart) => charts.push(chart),
                    None => quiet.push(short_title(measure)),
                }
            }
        }
        Self { subjects, charts, quiet, absent, ..Self::blank(axis, moment, during) }
    }

    /// Charts of one line each, which is of no one port and holds each step's mean.
    pub fn of_means(
        axis: Axis,
        lines: impl IntoIterator<Item = (&'static str, Unit, Cells)>,
        moment: Time,
        during: Option<(Time, Time)>,
    ) -> Self {
        let mut all = Self::blank(axis, moment, during);
        lines.into_iter().for_each(|(title, unit, cells)| all.add(title, unit, vec![(0, cells)]));
        all
    }

    /// Charts of whole days, with a line for each subject.
    pub fn of_days(
        axis: Axis,
        subjects: Vec<Subject>,
        charts: impl IntoIterator<Item = (&'static str, Unit, Vec<Cells>)>,
    ) -> Self {
        let mut all = Self { subjects, ..Self::blank(axis, axis.to(), None) };
        charts
            .into_iter()
            .for_each(|(title, unit, lines)| all.add(title, unit, lines.into_iter().enumerate().collect()));
        all
    }

    fn add(&mut self, title: &'static str, unit: Unit, mut lines: Vec<(usize, Cells)>) {
        lines.retain(|(_, cells)| cells.iter().any(Option::is_some));
        match Chart::new(title, unit, &lines) {
            Some(chart) => self.charts.push(chart),
            None if lines.is_empty() => self.absent.push(title),
            None => self.quiet.push(title),
        }
    }

    fn blank(axis: Axis, moment: Time, during: Option<(Time, Time)>) -> Self {
        let shade = during.map(|(from, to)| (axis.percent(from), axis.percent(to) - axis.percent(from)));
        let (subjects, charts, quiet, absent) = Default::default();
        Self { axis, step: axis.step_of(moment), subjects, charts, quiet, absent, shade }
    }

    pub fn is_empty(&self) -> bool {
        self.charts.is_empty() && self.quiet.is_empty()
    }

    fn clock(&self) -> Readout {
        let label = if self.axis.is_by_day() { text::date } else { text::clock };
        Readout((0..self.axis.steps).map(|step| label(self.axis.time_of(step))).collect())
    }

    fn cursor(&self) -> f64 {
        100.0 * (self.step as f64 + 0.5) / self.axis.steps as f64
    }
}

fn short_title(measure: &Measure) -> &'static str {
    measure.title.trim_end_matches(", share of time").trim_end_matches(", weakest lane")
}

impl Chart {
    /// `None` if nothing happened.
    fn new(title: &'static str, unit: Unit, lines: &[(usize, Cells)]) -> Option<Self> {
        let values = || lines.iter().flat_map(|(_, cells)| cells.iter().flatten().copied());
        let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let (bottom, top) = match unit {
            Unit::State if least >= 1.0 => return None,
            Unit::State => (0.0, 1.0),
            Unit::Dbm | Unit::Db | Unit::Decades => ((least - 1.0).floor(), (most + 1.0).ceil()),
            _ if most <= 0.0 => return None,
            Unit::Load => (0.0, 1.0),
            // Slight pause is normal, and must not be blown up to look like a storm.
            Unit::Share => (0.0, round_up(most).max(0.1)),
            _ => (0.0, round_up(most)),
        };
        let lines = lines.iter().map(|(subject, cells)| Line {
            subject: *subject,
            path: path(cells, |value| 100.0 * (top - value) / (top - bottom)),
            readout: Readout::new(cells, |value| unit.show(value)),
        });
        let lines = lines.collect();
        Some(Self { title, top: unit.show(top), bottom: unit.show(bottom), lines })
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.log10().floor());
    decade * [1.0, 2.0, 5.0].into_iter().find(|factor| decade * factor >= value).unwrap_or(10.0)
}

/// A stepped line, one unit a step, that breaks where nothing is known.
fn path(cells: &Cells, height: impl Fn(f64) -> f64) -> String {
    let heights: Vec<_> = cells.iter().map(|cell| cell.map(|value| height(value).round())).collect();
    let (mut path, mut step, mut joined) = (String::new(), 0, false);
    for run in heights.chunk_by(|a, b| a == b) {
        let _infallible = match run[0] {
            Some(y) if joined => write!(path, "V{y}h{}", run.len()),
            Some(y) => write!(path, "M{step} {y}h{}", run.len()),
            None => Ok(()),
        };
        (step, joined) = (step + run.len(), run[0].is_some());
    }
    path
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_breaks_where_nothing_is_known() {
        let cells = vec![Some(1.0), Some(1.0), Some(5.0), None, Some(2.0)];
        assert_eq!(super::path(&cells, |value| value), "M0 1h2V5h1M4 2h1");
    }
}
