//! A port's traces as the quantity that a chart shows.

use fabricscope_model::{FactKey, PortRef, Signal, USUAL_WAIT_TICK_BYTES};

use super::trace::{Cells, Trace};
use super::traces::Traces;
use super::unit::Unit;
use crate::scene::Scene;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Measure {
    pub title: &'static str,
    /// What stands before a reading in a small box.
    pub word: &'static str,
    pub unit: Unit,
    /// These count overlapping things, so the highest is shown and not the sum.
    pub signals: &'static [Signal],
    pub limit: Option<Limit>,
}

impl Measure {
    pub fn is_of_mesh(&self) -> bool {
        self.signals.iter().any(|signal| signal.is_of_mesh())
    }
}

/// What a reading is to be held against.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    /// A module's own warning level.
    Fact(FactKey),
    /// What the hardware supports.
    Signal(Signal),
}

/// A measure, followed by those that stand in for it on a port that lacks it.
pub(crate) type Choice = &'static [Measure];

/// A port, and where else its link's speed can be learned.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub port: PortRef,
    peer: Option<PortRef>,
    present_speed_bps: Option<f64>,
}

/// What one port has of a choice.
pub(crate) struct Measured {
    /// The measure's place in the choice.
    pub position: usize,
    pub cells: Cells,
    pub is_levelled: bool,
}

impl Place {
    pub fn new(scene: &Scene<'_>, port: PortRef) -> Self {
        let ends = scene.ends(&port.device, &port.port);
        let present_speed_bps = ends.and_then(|(end, peer)| end.speed_bps.or(peer?.speed_bps));
        Self { port, peer: ends.and_then(|(_, peer)| Some(peer?.name())), present_speed_bps }
    }

    /// The ports that have to be read for it.
    pub fn ports(&self) -> impl Iterator<Item = PortRef> + use<> {
        std::iter::once(self.port.clone()).chain(self.peer.clone())
    }

    /// The first measure of `choice` that it has.
    pub fn measure(&self, choice: Choice, traces: &Traces) -> Option<Measured> {
        choice.iter().enumerate().find_map(|(position, measure)| {
            let is_levelled = measure
                .signals
                .iter()
                .flat_map(|&signal| traces.of(&self.port, signal))
                .any(|trace| trace.is_levelled);
            Some(Measured { position, cells: self.cells(measure, traces)?, is_levelled })
        })
    }

    /// The limit's name and value, if the port gives it.
    pub fn limit(&self, limit: Limit, traces: &Traces) -> Option<(&'static str, f64)> {
        match limit {
            Limit::Fact(key) => Some(("warning limit", traces.number(&self.port, key)?)),
            Limit::Signal(signal) => {
                let readings = traces.of(&self.port, signal).flat_map(|trace| trace.highest.iter().flatten());
                Some(("supported", readings.copied().reduce(f64::max)?))
            }
        }
    }

    fn cells(&self, &Measure { unit, signals, .. }: &Measure, traces: &Traces) -> Option<Cells> {
        match unit {
            Unit::Reporting => return traces.reporting(&self.port.device),
            Unit::ProbeLoss => return self.probe_loss(traces),
            Unit::DeadPaths => return self.dead_paths(traces),
            _ => {}
        }
        let across_indexes = match unit {
            Unit::Rate | Unit::Count => |a, b| a + b,
            _ if unit.is_worse_when_low() => f64::min,
            _ => f64::max,
        };
        let worst =
            |trace: &Trace| if unit.is_worse_when_low() { &trace.lowest } else { &trace.highest }.clone();
        let of_signal = |&signal| merge(traces.of(&self.port, signal).map(worst), across_indexes);
        let cells = merge(signals.iter().filter_map(of_signal), f64::max)?;
        let bytes_each = match unit {
            Unit::Load => 1.0,
            Unit::Waiting => {
                traces.number(&self.port, FactKey::XmitWaitTickBytes).unwrap_or(USUAL_WAIT_TICK_BYTES.into())
            }
            Unit::Share => return Some(cells.iter().map(|cell| cell.map(at_most_all)).collect()),
            Unit::Bits => return Some(cells.iter().map(|cell| cell.map(|bytes| 8.0 * bytes)).collect()),
            _ => return Some(cells),
        };
        let share = |(cell, speed): (Option<f64>, f64)| Some(at_most_all(8.0 * bytes_each * cell? / speed));
        Some(cells.into_iter().zip(self.speeds(traces)?).map(share).collect())
    }

    fn probe_loss(&self, traces: &Traces) -> Option<Cells> {
        let rates = |signal| Some(traces.of(&self.port, signal).next()?.highest.iter().copied());
        let share = |(lost, sent): (Option<f64>, Option<f64>)| {
            Some(at_most_all(lost? / sent.filter(|&sent| sent > 0.0)?))
        };
        Some(rates(Signal::MeshLost)?.zip(rates(Signal::MeshSent)?).map(share).collect())
    }

    /// The paths that are probed and have no round trip. Their probes are not counted as lost, unless another path
    /// shows that their peer is running.
    fn dead_paths(&self, traces: &Traces) -> Option<Cells> {
        let known = |signal| {
            let ones =
                |trace: &Trace| trace.highest.iter().map(|cell| cell.and(Some(1.0))).collect::<Cells>();
            merge(traces.of(&self.port, signal).map(ones), |a, b| a + b)
        };
        let answering = known(Signal::MeshPathRttSeconds).unwrap_or_else(|| vec![None; traces.axis.steps]);
        let dead =
            |(all, answering): (Option<f64>, Option<f64>)| Some((all? - answering.unwrap_or(0.0)).max(0.0));
        Some(known(Signal::MeshPathAnswered)?.into_iter().zip(answering).map(dead).collect())
    }

    /// The link's speed in each step. Where it is down or not read, the speed before stands.
    fn speeds(&self, traces: &Traces) -> Option<Vec<f64>> {
        let is_speed = |speed: &f64| *speed > 0.0;
        let recorded = self.ports().find_map(|port| {
            let cells = &traces.of(&port, Signal::SpeedBps).next()?.highest;
            let mut last = cells.iter().flatten().copied().find(is_speed)?;
            let carried = cells.iter().map(|cell| {
                last = cell.filter(is_speed).unwrap_or(last);
                last
            });
            Some(carried.collect())
        });
        recorded.or_else(|| Some(vec![self.present_speed_bps.filter(is_speed)?; traces.axis.steps]))
    }
}

/// Counters are not read at the instant that they are stamped, so a full link can measure over 100%.
fn at_most_all(share: f64) -> f64 {
    share.min(1.0)
}

fn merge(all: impl Iterator<Item = Cells>, join: fn(f64, f64) -> f64) -> Option<Cells> {
    all.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.into_iter().chain(b).reduce(join)).collect())
}
