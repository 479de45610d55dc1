//! A link's rollups as charts, a day a step.

use fabricscope_history::Rollup;

use super::axis::Axis;
use super::chart::{Charts, Subject};
use super::trace::Cells;
use super::unit::Unit;

/// How a day's several rollups make one number.
#[derive(Clone, Copy)]
enum Joined {
    Total,
    Mean,
}

type Daily = (&'static str, Unit, Joined, fn(&Rollup) -> Option<f64>);

fn worst(lanes: &[Option<f32>], worse: fn(f32, f32) -> f32) -> Option<f64> {
    lanes.iter().flatten().copied().reduce(worse).map(f64::from)
}

fn decades(ratio: Option<f32>) -> Option<f64> {
    ratio.filter(|&ratio| ratio > 0.0).map(|ratio| f64::from(ratio).log10())
}

const DAILY: [Daily; 15] = [
    ("Times down", Unit::Count, Joined::Total, |row| row.downs.map(|downs| downs as f64)),
    ("Time down", Unit::Seconds, Joined::Total, |row| row.downs.map(|_| row.down_seconds.into())),
    ("CRC or symbol errors", Unit::Count, Joined::Total, |row| row.errors.map(|errors| errors as f64)),
    ("FEC codewords lost", Unit::Count, Joined::Total, |row| row.uncorrected.map(|count| count as f64)),
    ("Bit error ratio before FEC", Unit::Decades, Joined::Mean, |row| decades(row.levels.any_ber())),
    ("Most symbols repaired in a codeword", Unit::Count, Joined::Mean, |row| {
        row.fec_bins.last().map(|bin| bin.high.into())
    }),
    ("Light received, weakest lane", Unit::Dbm, Joined::Mean, |row| worst(&row.levels.rx_dbm, f32::min)),
    ("Light sent, weakest lane", Unit::Dbm, Joined::Mean, |row| worst(&row.levels.tx_dbm, f32::min)),
    ("Signal-to-noise ratio", Unit::Db, Joined::Mean, |row| row.levels.snr_db.map(f64::from)),
    ("Bias, highest lane", Unit::Amperes, Joined::Mean, |row| {
        Some(worst(&row.levels.bias_ma, f32::max)? / 1e3)
    }),
    ("Temperature", Unit::Celsius, Joined::Mean, |row| row.levels.celsius.map(f64::from)),
    ("Utilisation, sent", Unit::Load, Joined::Mean, |row| row.tx_load.map(f64::from)),
    ("Time paused", Unit::Seconds, Joined::Total, |row| row.paused_seconds.map(f64::from)),
    ("Pause frames received", Unit::Count, Joined::Total, |row| row.pause_frames.map(f64::from)),
    ("Tickets and pages", Unit::Count, Joined::Total, |row| Some(row.incidents.into())),
];

pub(crate) fn charts(axis: Axis, subjects: Vec<Subject>, rollups: &[Rollup]) -> Charts {
    let ports: Vec<_> = subjects.iter().map(|subject| subject.place.port.clone()).collect();
    let of_ports: Vec<Vec<_>> = ports
        .iter()
        .map(|port| rollups.iter().filter(|row| row.name() == *port && row.from >= axis.from).collect())
        .collect();
    let chart = |(title, unit, joined, read): Daily| {
        (title, unit, of_ports.iter().map(|rows| cells(axis, rows, joined, read)).collect())
    };
    Charts::of_days(axis, subjects, DAILY.map(chart))
}

fn cells(axis: Axis, rows: &[&Rollup], joined: Joined, read: fn(&Rollup) -> Option<f64>) -> Cells {
    let mut days: Vec<Option<(f64, f64)>> = vec![None; axis.steps];
    for (row, value) in rows.iter().filter_map(|row| Some((row, read(row)?))) {
        let (sum, weight) = days[axis.step_of(row.from)].get_or_insert_default();
        match joined {
            Joined::Total => (*sum, *weight) = (*sum + value, 1.0),
            Joined::Mean => {
                let seconds = f64::from(row.observed_seconds.max(1));
                (*sum, *weight) = (*sum + value * seconds, *weight + seconds);
            }
        }
    }
    days.into_iter().map(|day| day.map(|(sum, weight)| sum / weight)).collect()
}
