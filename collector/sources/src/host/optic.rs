//! A module's EEPROM: SFF-8472, SFF-8636 and CMIS.
//!
//! Only identity, monitor and limit bytes are asked for. The latched flags between them clear when read, and other
//! software may be waiting for them.

use std::io;
use std::ops::Range;

use fabricscope_model::{FactKey, Signal};

use super::reading::Reading;
use crate::profile::watts_to_dbm;

/// The I2C address of everything but an SFP's diagnostics.
pub(super) const MAIN: u8 = 0x50;
pub(super) const DIAGNOSTICS: u8 = 0x51;

/// Bytes within one half of a page. The lower half exists only as page 0.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Region {
    pub(super) i2c: u8,
    pub(super) page: u8,
    pub(super) bytes: Range<usize>,
}

type Eeprom<'a> = &'a dyn Fn(&Region) -> io::Result<Vec<u8>>;

/// Bytes at the offsets that the standards give them; zeros where nothing was read.
struct Page([u8; 256]);

impl Page {
    fn read(eeprom: Eeprom<'_>, i2c: u8, page: u8, bytes: Range<usize>) -> io::Result<Self> {
        let (mut whole, read) = ([0; 256], eeprom(&Region { i2c, page, bytes: bytes.clone() })?);
        whole[bytes.clone()].copy_from_slice(read.get(..bytes.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(Self(whole))
    }

    fn bit(&self, at: usize, bit: u8) -> bool {
        self.0[at] >> bit & 1 == 1
    }

    fn word(&self, at: usize) -> u16 {
        u16::from_be_bytes([self.0[at], self.0[at + 1]])
    }

    fn text(&self, at: usize) -> String {
        let printable = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { ' ' };
        self.0[at..at + 16].iter().map(printable).collect::<String>().trim().to_owned()
    }

    /// Whether the byte after `bytes` is their sum.
    fn sums(&self, bytes: Range<usize>) -> bool {
        self.0[bytes.end] == self.0[bytes].iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Monitor {
    Temperature,
    Voltage,
    Bias,
    TxPower,
    RxPower,
}
use Monitor::{Bias, RxPower, Temperature, TxPower, Voltage};

impl Monitor {
    /// Its signal, and its limits in the order in which a module stores them.
    fn outputs(self) -> (Signal, [FactKey; 4]) {
        use FactKey::*;
        match self {
            Temperature => (
                Signal::OpticTemperatureCelsius,
                [TemperatureHighAlarm, TemperatureLowAlarm, TemperatureHighWarning, TemperatureLowWarning],
            ),
            Voltage => (
                Signal::OpticVoltageVolts,
                [VoltageHighAlarm, VoltageLowAlarm, VoltageHighWarning, VoltageLowWarning],
            ),
            Bias => {
                (Signal::OpticBiasAmperes, [BiasHighAlarm, BiasLowAlarm, BiasHighWarning, BiasLowWarning])
            }
            TxPower => (
                Signal::OpticTxPowerDbm,
                [TxPowerHighAlarm, TxPowerLowAlarm, TxPowerHighWarning, TxPowerLowWarning],
            ),
            RxPower => (
                Signal::OpticRxPowerDbm,
                [RxPowerHighAlarm, RxPowerLowAlarm, RxPowerHighWarning, RxPowerLowWarning],
            ),
        }
    }
}

/// Turns a module's words into readings.
struct Decoder<'a> {
    /// The monitors that the module has.
    present: Vec<Monitor>,
    /// From a stored number to one in the standard's unit.
    calibrate: &'a dyn Fn(Monitor, f64) -> f64,
    reading: &'a mut Reading,
}

impl Decoder<'_> {
    fn value(&self, monitor: Monitor, page: &Page, at: usize) -> f64 {
        let word = page.word(at);
        let stored = if monitor == Temperature { f64::from(word as i16) } else { f64::from(word) };
        let units = (self.calibrate)(monitor, stored);
        match monitor {
            Temperature => units / 256.0,
            Voltage => units / 1e4,
            Bias => units / 5e5,
            TxPower | RxPower => (watts_to_dbm(units / 1e7) * 1e3).round() / 1e3,
        }
    }

    fn monitor(&mut self, monitor: Monitor, lane: Option<u8>, page: &Page, at: usize) {
        let value = self.present.contains(&monitor).then(|| self.value(monitor, page, at));
        self.reading.gauge(monitor.outputs().0, lane, value);
    }

    /// `first` has each monitor's word for lane 1. A later lane with neither bias nor light is not fitted.
    fn lanes(&mut self, page: &Page, count: u8, first: [(Monitor, usize); 3]) {
        for lane in 0..count {
            let words = first.map(|(monitor, at)| (monitor, at + 2 * usize::from(lane)));
            if lane == 0 || words.iter().any(|&(_, at)| page.word(at) != 0) {
                words.into_iter().for_each(|(monitor, at)| self.monitor(monitor, Some(lane + 1), page, at));
            }
        }
    }

    /// A pair whose high limit is not above its low one was never set.
    fn limits(&mut self, page: &Page, groups: [(Monitor, usize); 5]) {
        for (monitor, at) in groups.into_iter().filter(|(monitor, _)| self.present.contains(monitor)) {
            for (keys, at) in monitor.outputs().1.chunks(2).zip([at, at + 4]) {
                let (high, low) = (self.value(monitor, page, at), self.value(monitor, page, at + 2));
                if high > low {
                    self.reading.fact(keys[0], high);
                    self.reading.fact(keys[1], low);
                }
            }
        }
    }
}

/// Reads the module in `port`. What was read before an error is kept.
pub(super) fn read(eeprom: Eeprom<'_>, port: &str, reading: &mut Reading) -> io::Result<()> {
    type Monitors = fn(Eeprom<'_>, &Page, &Page, &mut Reading) -> io::Result<()>;
    let head = Page::read(eeprom, MAIN, 0, 0..3)?;
    // The identifier decides, not the cage: CMIS read as SFF-8636 gives believable nonsense.
    let (bytes, summed, texts, monitors): (_, _, _, Monitors) = match head.0[0] {
        0x03 => (0..96, 0..63, [20, 40, 68], sff_8472),
        0x0d | 0x11 => (128..224, 128..191, [148, 168, 196], sff_8636),
        0x18 | 0x19 | 0x1b | 0x1e => (128..224, 128..222, [129, 148, 166], cmis),
        0x00 | 0xff => return Ok(()),
        other => {
            reading.notes.push(format!("{port}: its module is of type {other:#04x}, which is not decoded"));
            return Ok(());
        }
    };
    let identity = Page::read(eeprom, MAIN, 0, bytes)?;
    if !identity.sums(summed) {
        reading.notes.push(format!("{port}: its module's checksum is wrong, so its readings may be too"));
    }
    for (key, at) in
        [FactKey::ModuleVendor, FactKey::ModulePart, FactKey::ModuleSerial].into_iter().zip(texts)
    {
        reading.fact(key, identity.text(at));
    }
    monitors(eeprom, &head, &identity, reading)
}

fn sff_8472(eeprom: Eeprom<'_>, _: &Page, identity: &Page, reading: &mut Reading) -> io::Result<()> {
    let (monitored, externally_calibrated) = (identity.bit(92, 6), identity.bit(92, 4));
    if !monitored {
        return Ok(());
    }
    let page = &Page::read(eeprom, DIAGNOSTICS, 0, 0..106)?;
    let line =
        |at, stored: f64| f64::from(page.word(at)) / 256.0 * stored + f64::from(page.word(at + 2) as i16);
    let float = |at| f64::from(f32::from_bits(u32::from(page.word(at)) << 16 | u32::from(page.word(at + 2))));
    let calibrate = &|monitor, stored| match monitor {
        _ if !externally_calibrated => stored,
        RxPower => (56..76).step_by(4).fold(0.0, |sum, at| sum * stored + float(at)),
        Bias => line(76, stored),
        TxPower => line(80, stored),
        Temperature => line(84, stored),
        Voltage => line(88, stored),
    };
    let mut decoder =
        Decoder { present: vec![Temperature, Voltage, Bias, TxPower, RxPower], calibrate, reading };
    decoder.monitor(Temperature, None, page, 96);
    decoder.monitor(Voltage, None, page, 98);
    decoder.lanes(page, 1, [(Bias, 100), (TxPower, 102), (RxPower, 104)]);
    decoder.limits(page, [(Temperature, 0), (Voltage, 8), (Bias, 16), (TxPower, 24), (RxPower, 32)]);
    Ok(())
}

fn sff_8636(eeprom: Eeprom<'_>, head: &Page, identity: &Page, reading: &mut Reading) -> io::Result<()> {
    let page = &Page::read(eeprom, MAIN, 0, 22..58)?;
    // Older modules have monitors without saying so, and a module that answers cannot be at 0 V.
    let powered = !matches!(page.word(26), 0 | 0xffff);
    let optical = identity.0[147] < 0xa0 && (powered || (34..58).any(|at| page.0[at] != 0));
    let present = [
        (Temperature, powered || identity.bit(220, 5)),
        (Voltage, powered),
        (Bias, optical),
        (RxPower, optical),
        (TxPower, optical && identity.bit(220, 2)),
    ];
    let mut decoder = Decoder { present: those(present), calibrate: &|_, stored| stored, reading };
    decoder.monitor(Temperature, None, page, 22);
    decoder.monitor(Voltage, None, page, 26);
    decoder.lanes(page, 4, [(RxPower, 34), (Bias, 42), (TxPower, 50)]);
    let flat = head.bit(2, 2);
    if !flat {
        let limits = [(Temperature, 128), (Voltage, 144), (RxPower, 176), (Bias, 184), (TxPower, 192)];
        decoder.limits(&Page::read(eeprom, MAIN, 0x03, 128..200)?, limits);
    }
    Ok(())
}

fn cmis(eeprom: Eeprom<'_>, head: &Page, _: &Page, reading: &mut Reading) -> io::Result<()> {
    let flat = head.bit(2, 7);
    if flat {
        return Ok(());
    }
    let page = &Page::read(eeprom, MAIN, 0, 14..18)?;
    // A driver that cannot turn pages still gives the temperature and the voltage.
    let offers = Page::read(eeprom, MAIN, 0x01, 142..161).unwrap_or(Page([0; 256]));
    let present = [
        (Temperature, true),
        (Voltage, page.word(16) != 0),
        (Bias, offers.bit(160, 0)),
        (TxPower, offers.bit(160, 1)),
        (RxPower, offers.bit(160, 2)),
    ];
    let multiplier = f64::from(1 << (offers.0[160] >> 3 & 0b11));
    let calibrate = &|monitor, stored| if monitor == Bias { stored * multiplier } else { stored };
    let mut decoder = Decoder { present: those(present), calibrate, reading };
    decoder.monitor(Temperature, None, page, 14);
    decoder.monitor(Voltage, None, page, 16);
    decoder.lanes(
        &Page::read(eeprom, MAIN, 0x11, 154..202)?,
        8,
        [(TxPower, 154), (Bias, 170), (RxPower, 186)],
    );
    let limits = [(Temperature, 128), (Voltage, 136), (TxPower, 176), (Bias, 184), (RxPower, 192)];
    decoder.limits(&Page::read(eeprom, MAIN, 0x02, 128..200)?, limits);
    if offers.bit(142, 6) { vdm(eeprom, reading) } else { Ok(()) }
}

/// Versatile diagnostics: the module's own view of its signals. Its statistics need a write to freeze them, so only
/// current values are read.
fn vdm(eeprom: Eeprom<'_>, reading: &mut Reading) -> io::Result<()> {
    const DESCRIPTORS: u8 = 0x20;
    const VALUES: u8 = 0x24;
    const ADVERTISING: u8 = 0x2f;
    let decode = |kind: u8, word: u16| {
        let ratio = f64::from(word & 0x7ff) / 10f64.powi(24 - i32::from(word >> 11));
        match kind {
            5 => Some((Signal::OpticSnrDb, f64::from(word) / 256.0)),
            15 => Some((Signal::OpticBer, ratio)),
            16 => Some((Signal::OpticHostBer, ratio)),
            _ => None,
        }
    };
    let last_group = Page::read(eeprom, MAIN, ADVERTISING, 128..129).map_or(3, |page| page.0[128] & 0b11);
    for group in 0..=last_group {
        let descriptors = Page::read(eeprom, MAIN, DESCRIPTORS + group, 128..256)?;
        let wanted: Vec<_> =
            (128..256).step_by(2).filter(|&at| decode(descriptors.0[at + 1], 0).is_some()).collect();
        let Some((&first, &last)) = wanted.first().zip(wanted.last()) else { continue };
        let values = Page::read(eeprom, MAIN, VALUES + group, first..last + 2)?;
        for at in wanted {
            let lane = (descriptors.0[at] & 0x0f) + 1;
            // A lane that is not measured has no signal-to-noise ratio, where 0 would be the worst one.
            let measured = decode(descriptors.0[at + 1], values.word(at))
                .filter(|&(signal, value)| signal != Signal::OpticSnrDb || value > 0.0);
            measured.into_iter().for_each(|(signal, value)| reading.gauge(signal, Some(lane), Some(value)));
        }
    }
    Ok(())
}

fn those(monitors: [(Monitor, bool); 5]) -> Vec<Monitor> {
    monitors.into_iter().filter_map(|(monitor, present)| present.then_some(monitor)).collect()
}
