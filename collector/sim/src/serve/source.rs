//! Where a leaf or a column gets its value. The dialects' tables are written in these words.

use std::borrow::Cow;
use std::sync::Arc;

use fabricscope_model::{FactKey, Signal};

use super::device::{At, transitions};

/// A value before any protocol has encoded it.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Datum {
    /// 64 bits wide.
    Count(u64),
    /// At most 32 bits wide, which JSON writes without quotes.
    Number(u32),
    Real(f64),
    Flag(bool),
    Text(Cow<'static, str>),
    List(Vec<u32>),
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&'static str> for Datum {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

type Read = dyn Fn(At<'_>) -> Option<Datum> + Send + Sync;

/// Gives nothing where the snapshot has nothing, and then the leaf or cell does not exist.
#[derive(Clone)]
pub(super) struct Source(Arc<Read>);

impl Source {
    pub fn new(read: impl Fn(At<'_>) -> Option<Datum> + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    pub fn read(&self, at: At<'_>) -> Option<Datum> {
        self.0(at)
    }

    pub fn map(self, change: impl Fn(Datum) -> Datum + Send + Sync + 'static) -> Self {
        Self::new(move |at| self.read(at).map(&change))
    }

    /// Converts a real number to the device's unit.
    pub fn convert(self, convert: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        self.map(move |datum| if let Datum::Real(real) = datum { Datum::Real(convert(real)) } else { datum })
    }

    /// Amperes as milliamperes, or seconds as milliseconds.
    pub fn milli(self) -> Self {
        self.convert(|real| real * 1e3)
    }

    /// A real number as a count.
    pub fn whole(self) -> Self {
        self.map(
            |datum| if let Datum::Real(real) = datum { Datum::Count(real.round() as u64) } else { datum },
        )
    }

    /// A count in units of `divisor`.
    pub fn per(self, divisor: u64) -> Self {
        self.map(
            move |datum| if let Datum::Count(count) = datum { Datum::Count(count / divisor) } else { datum },
        )
    }

    /// For a platform that writes the priority or lane into a leaf's name or a column's number.
    pub fn of(self, index: u8) -> Self {
        Self::new(move |at| self.read(at.row((at.port, Some(index)))))
    }
}

/// Nanoseconds in a microsecond, for [`Source::per`].
pub(super) const MICROS: u64 = 1_000;

pub(super) fn constant(datum: Datum) -> Source {
    Source::new(move |_| Some(datum.clone()))
}

pub(super) fn number(number: u32) -> Source {
    constant(Datum::Number(number))
}

/// A template for [`At::fill`].
pub(super) fn text(template: &'static str) -> Source {
    Source::new(move |at| Some(at.fill(template).into()))
}

/// A counter; a duration in nanoseconds.
pub(super) fn count(signal: Signal) -> Source {
    Source::new(move |at| Some(Datum::Count(at.reading(signal)?.as_counter())))
}

/// A counter summed over the port's priorities or queues.
pub(super) fn total(signal: Signal) -> Source {
    Source::new(move |at| {
        let parts = at.port().readings.iter().filter(|reading| reading.0 == signal);
        parts.map(|reading| reading.2.as_counter()).reduce(u64::wrapping_add).map(Datum::Count)
    })
}

pub(super) fn gauge(signal: Signal) -> Source {
    Source::new(move |at| Some(Datum::Real(at.reading(signal)?.as_gauge())))
}

pub(super) fn state(signal: Signal, up: impl Into<Datum>, down: impl Into<Datum>) -> Source {
    let (up, down) = (up.into(), down.into());
    Source::new(move |at| Some(if at.reading(signal)?.as_gauge() > 0.0 { up.clone() } else { down.clone() }))
}

/// The port's speed in Gbit/s, between two texts.
pub(super) fn speed(before: &'static str, after: &'static str) -> Source {
    Source::new(move |at| {
        Some(format!("{before}{}{after}", at.reading(Signal::SpeedBps)?.as_gauge() / 1e9).into())
    })
}

pub(super) fn megabits() -> Source {
    gauge(Signal::SpeedBps).whole().per(1_000_000)
}

pub(super) fn link_changes() -> Source {
    Source::new(|at| transitions(at.port()).map(Datum::Count))
}

pub(super) fn link_ups() -> Source {
    Source::new(|at| Some(Datum::Count(transitions(at.port())?.div_ceil(2))))
}

pub(super) fn fact(key: FactKey) -> Source {
    Source::new(move |at| Some(at.fact(key)?.to_owned().into()))
}

/// A fact that is a number, such as a module's limit.
pub(super) fn setting(key: FactKey) -> Source {
    Source::new(move |at| at.fact(key)?.parse().ok().map(Datum::Real))
}

pub(super) fn row_index() -> Source {
    Source::new(|at| Some(Datum::Number(at.index?.into())))
}

pub(super) fn if_index() -> Source {
    Source::new(|at| Some(Datum::Number(at.if_index())))
}

pub(super) fn chassis_id() -> Source {
    Source::new(|at| Some(at.state.fact(FactKey::ChassisId)?.to_owned().into()))
}

/// The host name with the domain that the platform announces.
pub(super) fn system_name() -> Source {
    Source::new(|at| Some(format!("{}{}", at.state.name, at.device.platform.domain()).into()))
}

pub(super) fn system_description() -> Source {
    Source::new(|at| Some(at.device.platform.description().into()))
}

pub(super) fn neighbor_name() -> Source {
    Source::new(|at| at.neighbor_name().map(Datum::from))
}

pub(super) fn neighbor_port() -> Source {
    Source::new(|at| Some(at.neighbor_port_id()?.1.into()))
}

/// One thing that an optic measures, with its limits.
#[derive(Clone, Copy)]
pub(super) struct Measure {
    pub signal: Signal,
    /// High alarm, high warning, low alarm, low warning.
    pub limits: [FactKey; 4],
}

macro_rules! measure {
    ($name:ident, $signal:ident, $($limit:ident),*) => {
        pub const $name: Self = Self { signal: Signal::$signal, limits: [$(FactKey::$limit),*] };
    };
}

#[rustfmt::skip]
impl Measure {
    measure!(RX, OpticRxPowerDbm, RxPowerHighAlarm, RxPowerHighWarning, RxPowerLowAlarm, RxPowerLowWarning);
    measure!(TX, OpticTxPowerDbm, TxPowerHighAlarm, TxPowerHighWarning, TxPowerLowAlarm, TxPowerLowWarning);
    measure!(BIAS, OpticBiasAmperes, BiasHighAlarm, BiasHighWarning, BiasLowAlarm, BiasLowWarning);
    measure!(TEMPERATURE, OpticTemperatureCelsius,
        TemperatureHighAlarm, TemperatureHighWarning, TemperatureLowAlarm, TemperatureLowWarning);
    measure!(VOLTAGE, OpticVoltageVolts, VoltageHighAlarm, VoltageHighWarning, VoltageLowAlarm, VoltageLowWarning);
}

impl Measure {
    /// The reading as gNMI models give it: dBm, mA, °C or V.
    pub fn reading(self) -> Source {
        self.in_model_units(gauge(self.signal))
    }

    /// The limits in the units of [`Measure::reading`].
    pub fn limits(self) -> [Source; 4] {
        self.limits.map(|key| self.in_model_units(setting(key)))
    }

    fn in_model_units(self, source: Source) -> Source {
        if self.signal == Signal::OpticBiasAmperes { source.milli() } else { source }
    }
}
