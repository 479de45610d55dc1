//! What is kept of one port for one stretch of a day. The JSON form is stored: add fields, and rename none.

use fabricscope_model::{Name, PortRef, Time, Work};
use serde::{Deserialize, Serialize};

/// A stretch of time, both ends included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    /// Its start.
    pub from: Time,
    /// Its end.
    pub to: Time,
}

impl Span {
    /// Whether this time lies in it.
    pub fn contains(self, at: Time) -> bool {
        (self.from..=self.to).contains(&at)
    }
}

/// Something that was counted at, or shortly after, one time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When it was first seen.
    pub at: Time,
    /// How many there were.
    pub count: u64,
}

/// The codewords in which FEC repaired from `low` to `high` symbols.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FecBin {
    /// The fewest symbols.
    pub low: u8,
    /// The most.
    pub high: u8,
    /// How many codewords, to two digits.
    pub count: f32,
}

/// Mean readings while the link was up. Lists go by lane, with `None` for a lane that is dark or not the port's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Levels {
    /// Received light.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rx_dbm: Vec<Option<f32>>,
    /// Sent light.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tx_dbm: Vec<Option<f32>>,
    /// Laser current.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bias_ma: Vec<Option<f32>>,
    /// The module's temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub celsius: Option<f32>,
    /// The bit error ratio before FEC, from the port's counters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ber: Option<f32>,
    /// The same as the module measures it on its worst lane of light.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module_ber: Option<f32>,
    /// The same on its worst electrical lane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_ber: Option<f32>,
    /// The signal-to-noise ratio of its worst lane of light.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snr_db: Option<f32>,
}

impl Levels {
    /// The bit error ratio by the port, or else by its module.
    pub fn any_ber(&self) -> Option<f32> {
        self.ber.or(self.module_ber)
    }

    /// The light of the weakest lane that is received.
    pub fn weakest_rx_dbm(&self) -> Option<f32> {
        weakest(&self.rx_dbm)
    }
}

pub(crate) fn weakest(lanes: &[Option<f32>]) -> Option<f32> {
    lanes.iter().flatten().copied().reduce(f32::min)
}

/// One port, with one module, from one time to another. What was not measured is left out, and is never zero.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollup {
    /// The device.
    pub device: Name,
    /// The port.
    pub port: Name,
    /// Its start.
    pub from: Time,
    /// Its end.
    pub to: Time,
    /// The other end of the link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<PortRef>,
    /// The module's part number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Name>,
    /// Its serial number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<Name>,
    /// The work at either end of the link that this rollup begins with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_work: Option<Work>,
    /// The last speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_gbps: Option<f32>,
    /// The time for which the port was read.
    pub observed_seconds: u32,
    /// The part of that in which it carried traffic.
    pub loaded_seconds: u32,
    /// The part in which it was down and not shut.
    pub down_seconds: u32,
    /// Times that it went down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downs: Option<u64>,
    /// When it did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub down_events: Vec<Event>,
    /// When the port was shut, its device rebooted, or a maintenance window covered its trouble.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<Span>,
    /// CRC and symbol errors, less those while the link fell or trained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<u64>,
    /// The same by the hour.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub error_events: Vec<Event>,
    /// The symbol errors among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol_errors: Option<u64>,
    /// Codewords that FEC could not repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncorrected: Option<u64>,
    /// The bins of the FEC histogram that grew, but for that of flawless codewords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fec_bins: Vec<FecBin>,
    /// The mean readings.
    pub levels: Levels,
    /// The module's highest temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_celsius: Option<f32>,
    /// The time for which its peer paused it, added up over the priorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_seconds: Option<f32>,
    /// The pause frames that it received.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_frames: Option<f32>,
    /// The mean share of its speed that it sent at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tx_load: Option<f32>,
    /// The same for what it received.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rx_load: Option<f32>,
    /// The tickets and pages that had their root here.
    pub incidents: u32,
    /// The jobs that those hurt.
    pub jobs_hurt: u32,
}

impl Rollup {
    /// Its device and port.
    pub fn name(&self) -> PortRef {
        PortRef::new(self.device.clone(), self.port.clone())
    }

    pub(crate) fn is_of(&self, port: &PortRef) -> bool {
        self.device == port.device && self.port == port.port
    }
}

/// The rollups of one collector's run within one day, in order of device, port and time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Piece {
    /// The time that it covers.
    pub span: Span,
    /// Its rows.
    pub rollups: Vec<Rollup>,
}
