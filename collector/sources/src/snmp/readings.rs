//! One round of the modules' readings, without the zeros that only look like readings.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::Signal;

use super::links::{IF_OPER_STATUS, UP};
use super::walk::Rows;
use crate::profile::DARK_DBM;

/// An ifIndex, a signal and a lane.
type Key = (u32, Signal, Option<u8>);

#[derive(Default)]
pub(super) struct Readings {
    pub(super) values: BTreeMap<Key, f64>,
    /// Powers that the device gave as exactly 0 dBm, which is also how it says "dark" or "absent".
    pub(super) doubtful: Vec<Key>,
    /// Ports with any reading other than zero. An empty cage reads zero throughout.
    with_module: BTreeSet<u32>,
}

impl Readings {
    /// Adds a reading in the published unit, which the device gave in `watts` or in that unit.
    pub(super) fn add(&mut self, key @ (port, signal, _): Key, mut reading: f64, watts: bool) {
        if watts || reading != 0.0 {
            self.with_module.insert(port);
        }
        if matches!(signal, Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm) {
            self.doubtful.extend((!watts && reading == 0.0).then_some(key));
            reading = reading.max(DARK_DBM);
        }
        self.values.insert(key, reading);
    }

    pub(super) fn drop_false_zeros(&mut self, status: &Rows) {
        for &key @ (port, _, lane) in &self.doubtful {
            let laser_off = self.values.get(&(port, Signal::OpticBiasAmperes, lane)) == Some(&0.0);
            if laser_off || status.integer(IF_OPER_STATUS, port) != Some(UP) {
                self.values.remove(&key);
            }
        }
        self.values.retain(|(port, ..), _| self.with_module.contains(port));
    }
}
