//! The payload of a `Kept` frame: what is left of one device's readings in a thinned segment, a step at a time.

mod bits;
mod read;
mod write;

use fabricscope_model::{Quality, Time, Value};

pub(crate) use self::read::KeptReader;
pub(crate) use self::write::KeptWriter;

const NANOS_A_MILLI: i64 = 1_000_000;
/// Added to the width of a growth that is stored in thousands, as devices count time in microseconds.
const THOUSANDS: u64 = 128;
/// A width is stored against the last one that had as many readings after it in its step, counting up to two.
type LastWidths = [u8; 3];
/// The codes of a gauge's reading. One from `FIRST_KNOWN` up is a value that the device has had before.
const UNCHANGED: usize = 0;
const NEW: usize = 1;
const FIRST_KNOWN: usize = 2;

fn last_width(last: &mut LastWidths, readings_after: usize) -> &mut u8 {
    &mut last[readings_after.min(2)]
}

/// The parts of the payload that are packed one by one, in the order in which they are stored.
#[derive(Default)]
struct Columns<T> {
    series: T,
    steps: T,
    shapes: T,
    widths: T,
    gauges: T,
    literals: T,
}

/// When a batch came, to the millisecond.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) millis: i64,
    /// The device's clock less ours, if it stamped the batch.
    pub(crate) skew_millis: Option<i64>,
}

impl Moment {
    pub(crate) fn new(at: Time, device_time: Option<Time>) -> Self {
        let in_millis = |time: Time| time.nanos().div_euclid(NANOS_A_MILLI);
        Self { millis: in_millis(at), skew_millis: device_time.map(|time| in_millis(time) - in_millis(at)) }
    }

    pub(crate) fn at(self) -> Time {
        Time::from_nanos(self.millis.saturating_mul(NANOS_A_MILLI))
    }

    fn device_time(self) -> Option<Time> {
        self.skew_millis.map(|skew| Self { millis: self.millis.saturating_add(skew), ..self }.at())
    }
}

/// One reading of a series.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    /// Its place among the moments of its step.
    pub(crate) moment: u32,
    pub(crate) quality: Quality,
    pub(crate) value: Value,
}
