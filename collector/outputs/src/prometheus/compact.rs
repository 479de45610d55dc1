//! The compact set: without the details that seldom matter, and with a port's idle priorities or queues as one series.
//!
//! `rate` cannot see the rise with which a series appears. So the page on which an idle counter first has a line of
//! its own also adds that rise to the series `other`, which was there before. A plain sum of the idle counters would
//! not do: it would jump when one of them is cleared or is read late.

use std::collections::HashMap;
use std::time::Duration;

use fabricscope_model::{Dimension, FactKey, Name, Signal, SignalKind, Time, Value};
use fabricscope_pipeline::DeviceSnapshot;

use super::row::{Index, Row};

/// What is known of a device is dropped once no compact page has shown it for this long.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

pub(super) fn has_signal(signal: Signal) -> bool {
    use Signal::*;
    !matches!(
        signal,
        RxPackets
            | QueueTxBytes
            | FecBitCorrections
            | FecHistogramCodewords
            | OpticVoltageVolts
            | OpticBer
            | OpticHostBer
            | OpticSnrDb
            | MeshRttProbes
            | MeshRttSumSeconds
            | MeshPathAnswered
            | MeshPathLost
            | MeshPathRttSeconds
    )
}

pub(super) fn has_fact(key: FactKey) -> bool {
    use FactKey::*;
    matches!(
        key,
        Driver
            | Firmware
            | PcieLink
            | ModuleVendor
            | ModulePart
            | RxPowerLowAlarm
            | RxPowerLowWarning
            | TxPowerLowAlarm
            | TxPowerLowWarning
            | TemperatureHighWarning
            | TemperatureHighAlarm
    )
}

/// Which indices have been idle, by device and signal. It is empty until a compact page is asked for.
#[derive(Debug, Default)]
pub(super) struct Folds(HashMap<(Name, Signal), DeviceFolds>);

#[derive(Debug, Default)]
struct DeviceFolds {
    read_at: Time,
    ports: HashMap<Name, Fold>,
}

/// One signal of one port. Each set has a bit for each index, and a higher index is never folded.
#[derive(Debug, Default)]
struct Fold {
    seen: u32,
    active: u32,
    /// Where the idle counters stand, as far as the last that is not zero.
    baselines: Vec<u64>,
    /// The total of the first rises.
    risen: u64,
}

impl Folds {
    /// Replaces the idle ones among a device's `rows` of `signal`.
    pub(super) fn fold(&mut self, device: &DeviceSnapshot, signal: Signal, rows: &mut Vec<Row<'_>>) {
        if rows.is_empty() || !matches!(signal.dimension(), Some(Dimension::Priority | Dimension::Queue)) {
            return;
        }
        let folds = self.0.entry((device.name.clone(), signal)).or_default();
        // A slow scrape may come with older values than another has brought, which would pass for resets.
        let read_at = device.read_at().unwrap_or_default();
        let is_current = read_at >= folds.read_at;
        folds.read_at = folds.read_at.max(read_at);

        rows.sort_by_key(|row| row.port);
        let mut folded = Vec::new();
        for of_port in rows.chunk_by(|row, next| row.port == next.port) {
            let port = of_port[0].port;
            let fold = folds.ports.entry(port.clone()).or_default();
            if is_current {
                fold.take(signal.kind(), of_port);
            }
            folded.extend(of_port.iter().filter(|row| !fold.hides(row)));
            if fold.risen > 0 || of_port.iter().any(|row| fold.hides(row)) {
                let is_counter = signal.is_cumulative();
                let value = if is_counter { Value::counter(fold.risen) } else { Value::gauge(0.0) };
                folded.push(Row { port, index: Index::Other, value, saturated: false });
            }
        }
        *rows = folded;
    }

    pub(super) fn forget(&mut self, now: Time) {
        self.0.retain(|_, folds| now.since(folds.read_at) < FORGET_AFTER);
    }
}

/// The row's index and its bit, if it can be folded.
fn place(row: &Row<'_>) -> Option<(usize, u32)> {
    let Index::One(index) = row.index else { return None };
    Some((index.into(), 1_u32.checked_shl(index.into())?))
}

impl Fold {
    fn hides(&self, row: &Row<'_>) -> bool {
        place(row).is_some_and(|(_, bit)| self.seen & !self.active & bit != 0)
    }

    fn take(&mut self, kind: SignalKind, rows: &[Row<'_>]) {
        let mut together = 0_u64;
        for row in rows {
            let Some((index, bit)) = place(row).filter(|(_, bit)| self.active & bit == 0) else { continue };
            let has_moved = if kind == SignalKind::Gauge {
                row.value.as_gauge() != 0.0
            } else {
                let (count, before) = (row.value.as_counter(), self.replace_baseline(index, row.value));
                // As Prometheus does, a fall is taken for a count from zero.
                let rise = if self.seen & bit == 0 { 0 } else { count.checked_sub(before).unwrap_or(count) };
                // Several priorities can be paused at once, so their times do not add up.
                let is_time = kind == SignalKind::Duration;
                together = if is_time { together.max(rise) } else { together.saturating_add(rise) };
                rise > 0
            };
            self.seen |= bit;
            if has_moved || row.saturated {
                self.active |= bit;
            }
        }
        self.risen = self.risen.saturating_add(together);
    }

    fn replace_baseline(&mut self, index: usize, value: Value) -> u64 {
        if index >= self.baselines.len() && value.as_counter() > 0 {
            self.baselines.resize(index + 1, 0);
        }
        self.baselines.get_mut(index).map_or(0, |baseline| std::mem::replace(baseline, value.as_counter()))
    }
}
