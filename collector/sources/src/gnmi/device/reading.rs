//! One value as the wire has it, to a number or a text in the model's form.

use std::borrow::Cow;

use base64::Engine;
use fabricscope_model::{FactKey, Signal, Value};
use fabricscope_proto::gnmi::lean::Value as Wire;

use super::places::MAX_TEXT_BYTES;
use crate::gnmi::dialect::{Action, Extras, Join, unqualified};
use crate::profile::{Converted, Mapping, Output, Raw};

/// What devices write where they have no reading.
const NO_READING: [&str; 10] =
    ["", "n/a", "na", "none", "nan", "inf", "-inf", "auto", "unknown", "speed_unknown"];

#[derive(Debug, PartialEq)]
pub(super) enum Reading {
    Number(Value),
    Text(String),
    /// The device says that it has no value.
    Missing,
    Bad,
}

#[inline(always)]
pub(super) fn read(action: &Action, wire: Wire<'_>) -> Reading {
    match (action, wire) {
        (Action::Map(mapping), Wire::Unsigned(count)) if mapping.keeps_counts() => {
            Reading::Number(Value::counter(count))
        }
        _ => read_any(action, wire),
    }
}

fn read_any(action: &Action, wire: Wire<'_>) -> Reading {
    match action {
        Action::Map(mapping) => match count(wire).filter(|_| matches!(mapping.to, Output::Signal(_))) {
            Some(count) => convert(mapping, Raw::Unsigned(count)),
            None => text(wire).map_or(Reading::Bad, |text| read_mapped(mapping, wire, text.trim())),
        },
        Action::Join(join) => match (join, text(wire)) {
            (_, None) => Reading::Bad,
            // Older SONiC writes a reference as `[WRED_PROFILE|name]`.
            (Join::Profile, Some(text)) => {
                let reference =
                    text.strip_prefix('[').and_then(|text| text.strip_suffix(']')?.split_once('|'));
                present(reference.map_or(&*text, |(_, name)| name).to_owned())
            }
            (_, Some(text)) => present(text.trim().to_owned()),
        },
    }
}

/// The exact count, if the value plainly is one.
#[inline]
pub(super) fn count(wire: Wire<'_>) -> Option<u64> {
    match wire {
        Wire::Unsigned(count) => Some(count),
        Wire::Signed(number) => number.try_into().ok(),
        Wire::Text(digits) if !digits.is_empty() => digits.iter().try_fold(0_u64, |count, byte| {
            count.checked_mul(10)?.checked_add(byte.is_ascii_digit().then(|| u64::from(byte - b'0'))?)
        }),
        _ => None,
    }
}

/// A four-byte float is written at its own precision, so 36.66 does not become 36.659999847.
fn text(wire: Wire<'_>) -> Option<Cow<'_, str>> {
    let text = match wire {
        Wire::Text(bytes) | Wire::Bytes(bytes) | Wire::Json(bytes) => String::from_utf8_lossy(bytes),
        Wire::Unsigned(number) => number.to_string().into(),
        Wire::Signed(number) => number.to_string().into(),
        Wire::Double(number) => number.to_string().into(),
        Wire::Float(number) => number.to_string().into(),
        Wire::Bool(flag) => flag.to_string().into(),
        Wire::List(list) => {
            let scalars = Wire::list(list).filter(|item| !matches!(item, Wire::List(_)));
            scalars.filter_map(text).collect::<Vec<_>>().join(",").into()
        }
        Wire::Absent => return None,
    };
    (text.len() <= MAX_TEXT_BYTES).then_some(text)
}

fn read_mapped(mapping: &Mapping<Extras>, wire: Wire<'_>, text: &str) -> Reading {
    let numeric = match mapping.to {
        Output::Signal(_) => true,
        Output::Fact(key) => {
            mapping.scale != 1.0 || FactKey::LIMIT_PAIRS.iter().any(|pair| key == pair.0 || key == pair.1)
        }
    };
    let worded = !mapping.values.is_empty();
    if mapping.to == Output::Fact(FactKey::PfcPriorities) && !worded {
        return priorities(text, mapping.extras.bitmap).map_or(Reading::Bad, Reading::Text);
    }
    if !numeric || (worded && !text.is_empty()) {
        return convert(mapping, Raw::Text(if worded { unqualified(text) } else { text }));
    }
    let number = match (mapping.to, wire) {
        (_, Wire::Bool(flag)) => Some(f64::from(flag)),
        (Output::Signal(signal), _) if signal.is_cumulative() => None,
        (Output::Signal(Signal::SpeedBps), _) => {
            speed_bps(unqualified(text)).map(|speed| speed / mapping.scale)
        }
        (_, Wire::Bytes(bytes)) => ieee_float(bytes),
        _ if text.len() == 8 && text.ends_with("==") => {
            base64::engine::general_purpose::STANDARD.decode(text).ok().and_then(|bytes| ieee_float(&bytes))
        }
        _ => None,
    };
    match number.or_else(|| text.parse().ok().filter(|_| matches!(mapping.to, Output::Fact(_)))) {
        Some(number) if number.is_finite() => convert(mapping, Raw::Float(number)),
        Some(_) => Reading::Missing,
        None if NO_READING.iter().any(|word| word.eq_ignore_ascii_case(unqualified(text))) => {
            Reading::Missing
        }
        None if matches!(mapping.to, Output::Fact(_)) => Reading::Bad,
        None => convert(mapping, Raw::Text(text)),
    }
}

#[inline]
fn convert(mapping: &Mapping<Extras>, raw: Raw<'_>) -> Reading {
    match mapping.convert(raw) {
        Some(Converted::Sample(_, value)) => Reading::Number(value),
        Some(Converted::Fact(key, text)) => clean(key, &text),
        // A word that the profile maps to nothing, such as an unknown link state.
        None if !mapping.values.is_empty() => Reading::Missing,
        None => Reading::Bad,
    }
}

fn clean(key: FactKey, text: &str) -> Reading {
    let text = text.replace(char::is_control, " ");
    let text = text.trim();
    match key {
        FactKey::Mac | FactKey::ChassisId | FactKey::NeighborChassisId | FactKey::NeighborPort => {
            present(mac_address(text).unwrap_or_else(|| text.to_owned()))
        }
        _ if text == "N/A" => Reading::Missing,
        _ => present(text.to_owned()),
    }
}

fn present(text: String) -> Reading {
    if text.is_empty() { Reading::Missing } else { Reading::Text(text) }
}

/// `a410.b6bc.047a` or `A4-10-B6-BC-04-7A` as `a4:10:b6:bc:04:7a`.
fn mac_address(text: &str) -> Option<String> {
    let groups: Vec<_> = text.split([':', '-', '.']).collect();
    let even =
        |group: &&str| group.len() * groups.len() == 12 && group.bytes().all(|byte| byte.is_ascii_hexdigit());
    let digits =
        (matches!(groups.len(), 3 | 6) && groups.iter().all(even)).then(|| groups.concat().to_lowercase())?;
    Some((0..6).map(|octet| &digits[2 * octet..][..2]).collect::<Vec<_>>().join(":"))
}

/// OpenConfig's `ieeefloat32`.
fn ieee_float(bytes: &[u8]) -> Option<f64> {
    f32::from_be_bytes(bytes.try_into().ok()?).to_string().parse().ok()
}

/// `SPEED_100GB`, `SPEED_2500MB`, `400G` or `1T`.
fn speed_bps(word: &str) -> Option<f64> {
    let word = word.trim_start_matches("SPEED_").trim_end_matches('B');
    let units = [('M', 1e6), ('G', 1e9), ('T', 1e12)];
    units.into_iter().find_map(|(letter, unit)| Some(word.strip_suffix(letter)?.parse::<f64>().ok()? * unit))
}

fn priorities(text: &str, bitmap: bool) -> Option<String> {
    let bits = match bitmap {
        true => u8::from_str_radix(text.trim_start_matches("0x"), 16).ok()?,
        false => (text.split(',').map(str::trim).filter(|word| !word.is_empty()))
            .try_fold(0, |bits, word| Some(bits | 1_u8.checked_shl(word.parse().ok()?)?))?,
    };
    let set: Vec<_> =
        (0..8).filter(|priority| bits >> priority & 1 == 1).map(|priority| priority.to_string()).collect();
    Some(if set.is_empty() { "none".into() } else { set.join(",") })
}
