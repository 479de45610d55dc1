//! The way in for fuzzing.

use std::io;

use super::optic::{self, MAIN, Region};
use super::reading::Reading;

/// Decodes a module whose memory is laid out as `ethtool -m raw on` prints it, and gives its readings.
pub fn module(memory: &[u8]) -> io::Result<Vec<f64>> {
    let eeprom = |Region { i2c, page, bytes }: &Region| {
        let base = if *i2c == MAIN { usize::from(*page) * 128 } else { 256 };
        Ok(memory.iter().skip(base + bytes.start).take(bytes.len()).copied().collect())
    };
    let mut reading = Reading::default();
    optic::read(&eeprom, "eth0", &mut reading)?;
    Ok(reading.gauges.into_iter().map(|(_, _, value)| value).collect())
}
