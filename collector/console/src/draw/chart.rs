//! Charts of a few ports, stacked on one time axis.

use std::fmt::Write;

use askama::Template;
use fabricscope_model::{PortRef, Time};

use super::axis::Axis;
use super::measure::{Choice, Measure, Place};
use super::text;
use super::trace::Cells;
use super::traces::Traces;
use super::unit::Unit;
use crate::scene::{Href, Scene};

/// Slight pause is normal, and must not be blown up to look like a storm.
const LEAST_SHARE_SHOWN: f64 = 0.1;

/// A port to draw. Its place in the list gives it the same colour and dashes in every chart.
pub(crate) struct Subject {
    pub place: Place,
    /// Its part in the story, such as `root`.
    pub part: &'static str,
    pub href: Href,
}

impl Subject {
    pub fn new(scene: &Scene<'_>, port: PortRef, part: &'static str) -> Self {
        Self { href: scene.place_href(&port.device, Some(&port.port)), place: Place::new(scene, port), part }
    }

    fn name(&self) -> String {
        text::short_port(&self.place.port)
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
    /// Measures that stayed at zero, or for the link's state up, or for a speed the same.
    quiet: Vec<&'static str>,
    absent: Vec<&'static str>,
    /// The subjects that gave no sample, of which even the quiet measures say nothing.
    unheard: Vec<String>,
    /// The time to shade, as a position and a width from 0 to 100.
    shade: Option<(f64, f64)>,
}

struct Chart {
    title: &'static str,
    top: String,
    bottom: String,
    lines: Vec<Line>,
    /// A limit in words, and its height from 0 to 100.
    limit: Option<(String, f64)>,
    is_quiet: bool,
    is_levelled: bool,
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
        // A device's own text may hold the separator.
        self.0.iter().map(|text| text.replace('|', "¦")).collect::<Vec<_>>().join("|")
    }

    pub fn at(&self, step: &usize) -> &str {
        self.0.get(*step).map_or("", String::as_str)
    }
}

impl Charts {
    /// The slider starts at `moment`, and `during` is shaded. The charts of `evidence` lead, and are drawn even if quiet.
    pub fn new(
        traces: &Traces,
        subjects: Vec<Subject>,
        [evidence, context]: [&[Choice]; 2],
        moment: Time,
        during: Option<(Time, Time)>,
    ) -> Self {
        let mut all = Self { subjects, ..Self::blank(traces.axis, moment, during) };
        for choice in evidence {
            let charts = all.draw(choice, traces);
            all.charts.extend(charts);
        }
        all.charts.sort_by_key(|chart| chart.is_quiet);
        let is_evidence = |choice: Choice| evidence.iter().any(|lead| lead[0].title == choice[0].title);
        // Probes are optional, so ports without them lack nothing.
        let has_probes = all.subjects.iter().any(|subject| traces.has_probes(&subject.place.port));
        for choice in
            context.iter().filter(|choice| !is_evidence(choice) && (has_probes || !choice[0].is_of_mesh()))
        {
            all.draw(choice, traces).into_iter().for_each(|chart| all.add_unless_quiet(chart));
        }
        let unheard = all.subjects.iter().filter(|subject| !traces.has(&subject.place.port));
        Self { unheard: unheard.map(Subject::name).collect(), ..all }
    }

    /// A chart for each measure of `choice` that is the best that some subject has.
    fn draw(&mut self, choice: Choice, traces: &Traces) -> Vec<Chart> {
        let places = self.subjects.iter().map(|subject| &subject.place).enumerate();
        let measured: Vec<_> = places
            .filter_map(|(subject, place)| Some((subject, place, place.measure(choice, traces)?)))
            .collect();
        let chart = |(position, &Measure { title, unit, limit, .. }): (usize, &Measure)| {
            let own = || measured.iter().filter(|(.., one)| one.position == position);
            let lines: Vec<_> = own().map(|(subject, _, one)| (*subject, one.cells.clone())).collect();
            let limit = own().find_map(|(_, place, _)| place.limit(limit?, traces));
            let is_levelled = own().any(|(.., one)| one.is_levelled);
            Some(Chart { is_levelled, ..Chart::new(title, unit, &lines, limit)? })
        };
        let charts: Vec<_> = choice.iter().enumerate().filter_map(chart).collect();
        if charts.is_empty() {
            self.absent.push(short_title(choice[0].title));
        }
        charts
    }

    fn add_unless_quiet(&mut self, chart: Chart) {
        if chart.is_quiet { self.quiet.push(short_title(chart.title)) } else { self.charts.push(chart) }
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
        match Chart::new(title, unit, &lines, None) {
            Some(chart) => self.add_unless_quiet(chart),
            None => self.absent.push(title),
        }
    }

    fn blank(axis: Axis, moment: Time, during: Option<(Time, Time)>) -> Self {
        let shade = during.map(|(from, to)| (axis.percent(from), axis.percent(to) - axis.percent(from)));
        let (subjects, charts, quiet, absent, unheard) = Default::default();
        let step = axis.step_of(axis.pinned.unwrap_or(moment));
        Self { axis, step, subjects, charts, quiet, absent, unheard, shade }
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

fn short_title(title: &'static str) -> &'static str {
    [", share of time", ", weakest lane", ", highest lane", ", share of those sent"]
        .into_iter()
        .fold(title, str::trim_end_matches)
}

fn extremes<'a>(lines: impl Iterator<Item = &'a Cells> + Clone) -> Option<(f64, f64)> {
    let values = || lines.clone().flatten().flatten().copied();
    Some((values().reduce(f64::min)?, values().reduce(f64::max)?))
}

impl Chart {
    /// `None` if nothing is known.
    fn new(
        title: &'static str,
        unit: Unit,
        lines: &[(usize, Cells)],
        limit: Option<(&str, f64)>,
    ) -> Option<Self> {
        let all_cells = lines.iter().map(|(_, cells)| cells);
        let (least, most) = extremes(all_cells.clone())?;
        let is_quiet = match unit {
            Unit::State | Unit::Reporting => least >= 1.0,
            Unit::Speed => {
                let mut ranges = all_cells.filter_map(|cells| extremes(std::iter::once(cells)));
                ranges.all(|(least, most)| least == most) && limit.is_none_or(|(_, due)| least >= due)
            }
            Unit::Dbm | Unit::Db | Unit::Decades | Unit::Celsius => false,
            _ => most <= 0.0,
        };
        let (least, most) = limit.map_or((least, most), |(_, limit)| (least.min(limit), most.max(limit)));
        let (bottom, top) = match unit {
            Unit::Dbm | Unit::Db | Unit::Decades | Unit::Celsius => {
                ((least - 1.0).floor(), (most + 1.0).ceil())
            }
            Unit::State | Unit::Reporting | Unit::Load => (0.0, 1.0),
            Unit::Share | Unit::Waiting | Unit::ProbeLoss => (0.0, round_up(most.max(LEAST_SHARE_SHOWN))),
            _ if most <= 0.0 => (0.0, 1.0),
            Unit::Speed => (0.0, most),
            _ => (0.0, round_up(most)),
        };
        let height = |value: f64| 100.0 * (top - value) / (top - bottom);
        let lines = lines.iter().map(|(subject, cells)| Line {
            subject: *subject,
            path: path(cells, height),
            readout: Readout::new(cells, |value| unit.show(value)),
        });
        Some(Self {
            title,
            top: unit.show(top),
            bottom: unit.show(bottom),
            lines: lines.collect(),
            limit: limit.map(|(name, value)| (format!("{name} {}", unit.show(value)), height(value).round())),
            is_quiet,
            is_levelled: false,
        })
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
