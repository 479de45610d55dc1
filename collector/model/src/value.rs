//! A sample's number and its exact text form.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::SignalKind;

const NANOS: u64 = 1_000_000_000;

/// Eight bytes that the series' signal gives meaning to: an exact count, nanoseconds, or a finite float.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value(u64);

impl Value {
    /// A counter's value; for a duration, nanoseconds.
    pub const fn counter(count: u64) -> Self {
        Self(count)
    }

    /// A gauge's value.
    pub const fn gauge(reading: f64) -> Self {
        Self(reading.to_bits())
    }

    /// The value of a counter; for a duration, nanoseconds.
    pub const fn as_counter(self) -> u64 {
        self.0
    }

    /// The value of a gauge.
    pub const fn as_gauge(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The value in the signal's published unit, rounded to a float.
    pub fn to_f64(self, kind: SignalKind) -> f64 {
        match kind {
            SignalKind::Counter => self.0 as f64,
            SignalKind::Duration => self.0 as f64 / NANOS as f64,
            SignalKind::Gauge => self.as_gauge(),
        }
    }

    /// Reads text in the published unit. Plain decimals are exact; exponent forms pass through a float.
    /// Returns `None` for what is not a finite number, and for a negative or fractional count.
    pub fn parse(kind: SignalKind, text: &str) -> Option<Self> {
        let float = || text.parse::<f64>().ok().filter(|number| number.is_finite());
        let whole = |number: f64| (number >= 0.0 && number <= u64::MAX as f64).then_some(number as u64);
        match kind {
            SignalKind::Gauge => float().map(Self::gauge),
            SignalKind::Counter => {
                let digits = text.strip_suffix(".0").unwrap_or(text);
                digits.parse().ok().or_else(|| whole(float().filter(|n| n.fract() == 0.0)?)).map(Self)
            }
            SignalKind::Duration => {
                decimal_nanos(text).or_else(|| whole((float()? * NANOS as f64).round())).map(Self)
            }
        }
    }

    /// Writes the value in the published unit, so that [`Value::parse`] gives it back unchanged.
    pub fn display(self, kind: SignalKind) -> impl fmt::Display {
        Text(self, kind)
    }
}

/// Decimal seconds as exact nanoseconds; digits past the ninth place are dropped.
pub(crate) fn decimal_nanos(text: &str) -> Option<u64> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
    let nanos = digits.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    seconds.parse::<u64>().ok()?.checked_mul(NANOS)?.checked_add(nanos)
}

struct Text(Value, SignalKind);

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, kind) = *self;
        match kind {
            SignalKind::Counter => value.0.fmt(f),
            SignalKind::Gauge => value.as_gauge().fmt(f),
            SignalKind::Duration => {
                let (mut fraction, mut places) = (value.0 % NANOS, 9);
                if fraction == 0 {
                    return (value.0 / NANOS).fmt(f);
                }
                while fraction % 10 == 0 {
                    (fraction, places) = (fraction / 10, places - 1);
                }
                write!(f, "{}.{fraction:0places$}", value.0 / NANOS)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn text_gives_the_same_value_back(count: u64, reading in -1e15..1e15f64) {
            let cases = [
                (SignalKind::Counter, Value::counter(count)),
                (SignalKind::Duration, Value::counter(count)),
                (SignalKind::Gauge, Value::gauge(reading)),
            ];
            for (kind, value) in cases {
                prop_assert_eq!(Value::parse(kind, &value.display(kind).to_string()), Some(value));
            }
        }
    }

    #[test]
    fn exponents_are_read_and_nonsense_is_not() {
        assert_eq!(Value::parse(SignalKind::Counter, "1.8527668e+07"), Some(Value::counter(18_527_668)));
        assert_eq!(Value::parse(SignalKind::Duration, "2.5e-6"), Some(Value::counter(2_500)));
        for text in ["-1", "1.5", "", "N/A", "inf"] {
            assert_eq!(Value::parse(SignalKind::Counter, text), None, "{text}");
        }
        assert_eq!(Value::parse(SignalKind::Gauge, "-inf"), None);
    }
}
