//! A view of a `SubscribeResponse` that borrows from the received bytes and allocates nothing.
//!
//! Paths stay encoded. A collector sees the same few paths for ever, so it looks their bytes up in a cache and decodes
//! a [`Path`](super::Path) only on a miss.

/// The bytes are not the message they should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed;

/// One message of a Subscribe stream.
#[derive(Debug, Clone, Copy)]
pub enum Response<'a> {
    /// Values and deletes.
    Notification(Notification<'a>),
    /// Every current value has been sent once.
    Sync,
    /// An encoded [`Error`](super::Error).
    Error(&'a [u8]),
    /// Nothing, or only extensions: a keepalive.
    Empty,
}

impl<'a> Response<'a> {
    /// Reads one message.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut response = Self::Empty;
        let mut fields = Fields(bytes);
        while let Some(field) = fields.read()? {
            match field {
                (1, Wire::Bytes(body)) => response = Self::Notification(Notification::decode(body)?),
                (3, Wire::Varint(1..)) => response = Self::Sync,
                (4, Wire::Bytes(body)) => response = Self::Error(body),
                _ => {}
            }
        }
        Ok(response)
    }
}

/// Values and deletes under one prefix.
#[derive(Debug, Clone, Copy, Default)]
pub struct Notification<'a> {
    /// Nanoseconds since 1970, by the device's clock.
    pub timestamp: i64,
    /// An encoded path; empty if there is none.
    pub prefix: &'a [u8],
    /// Whether this is the whole state under the prefix.
    pub atomic: bool,
    updates: &'a [u8],
    deletes: &'a [u8],
}

impl<'a> Notification<'a> {
    fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut notification = Self { updates: body, ..Self::default() };
        let mut fields = Fields(body);
        while let Some(field) = fields.read()? {
            match field {
                (1, Wire::Varint(time)) => notification.timestamp = time as i64,
                (2, Wire::Bytes(prefix)) => notification.prefix = prefix,
                (5, _) => notification.deletes = body,
                (6, Wire::Varint(atomic)) => notification.atomic = atomic != 0,
                _ => {}
            }
        }
        Ok(notification)
    }

    /// The updates, in order. A malformed one does not hide the next.
    pub fn updates(&self) -> impl Iterator<Item = Result<Update<'a>, Malformed>> + use<'a> {
        Fields(self.updates).repeated(4).map(Update::decode)
    }

    /// The encoded paths that were deleted.
    pub fn deletes(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        Fields(self.deletes).repeated(5)
    }
}

/// The encoded `PathElem`s of an encoded path.
#[inline]
pub fn elements(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    Fields(path).repeated(3)
}

/// One value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Update<'a> {
    /// An encoded path, to follow the prefix.
    pub path: &'a [u8],
    /// What is there.
    pub value: Value<'a>,
    /// How many earlier values the server dropped in favour of this one.
    pub duplicates: u32,
}

impl<'a> Update<'a> {
    #[inline(always)]
    fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut update = Self { path: &[], value: Value::Absent, duplicates: 0 };
        let mut fields = Fields(body);
        while let Some(field) = fields.read()? {
            match field {
                (1, Wire::Bytes(path)) => update.path = path,
                // Servers older than TypedValue wrap JSON text in a message of its own.
                (2, Wire::Bytes(old)) if update.value == Value::Absent => {
                    update.value = Fields(old).repeated(1).last().map_or(Value::Absent, Value::Json);
                }
                (3, Wire::Bytes(value)) => update.value = Value::decode(value)?,
                (4, Wire::Varint(count)) => update.duplicates = count as u32,
                _ => {}
            }
        }
        Ok(update)
    }
}

/// A `TypedValue`, by the field that is set.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// No value, or one of a type that carries no counters.
    Absent,
    /// `uint_val`.
    Unsigned(u64),
    /// `int_val`.
    Signed(i64),
    /// `double_val` or `decimal_val`.
    Double(f64),
    /// `float_val`.
    Float(f32),
    /// `bool_val`.
    Bool(bool),
    /// `string_val` or `ascii_val`, not checked to be UTF-8.
    Text(&'a [u8]),
    /// `bytes_val`.
    Bytes(&'a [u8]),
    /// `json_val` or `json_ietf_val`.
    Json(&'a [u8]),
    /// An encoded `leaflist_val`; see [`Value::list`].
    List(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline(always)]
    fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut value = Self::Absent;
        let mut fields = Fields(body);
        while let Some(field) = fields.read()? {
            value = match field {
                (1 | 12, Wire::Bytes(text)) => Self::Text(text),
                (2, Wire::Varint(number)) => Self::Signed(number as i64),
                (3, Wire::Varint(number)) => Self::Unsigned(number),
                (4, Wire::Varint(flag)) => Self::Bool(flag != 0),
                (5, Wire::Bytes(bytes)) => Self::Bytes(bytes),
                (6, Wire::Fixed32(bits)) => Self::Float(f32::from_bits(bits)),
                (7, Wire::Bytes(body)) => Self::Double(decimal(body)?),
                (8, Wire::Bytes(list)) => Self::List(list),
                (10 | 11, Wire::Bytes(json)) => Self::Json(json),
                (14, Wire::Fixed64(bits)) => Self::Double(f64::from_bits(bits)),
                _ => value,
            };
        }
        Ok(value)
    }

    /// The well-formed elements of a [`Value::List`].
    pub fn list(encoded: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
        Fields(encoded).repeated(1).filter_map(|element| Self::decode(element).ok())
    }
}

fn decimal(body: &[u8]) -> Result<f64, Malformed> {
    let (mut digits, mut precision) = (0, 0);
    let mut fields = Fields(body);
    while let Some(field) = fields.read()? {
        match field {
            (1, Wire::Varint(number)) => digits = number as i64,
            (2, Wire::Varint(number)) => precision = i32::try_from(number).map_err(|_| Malformed)?,
            _ => {}
        }
    }
    Ok(digits as f64 / 10f64.powi(precision))
}

enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

/// The fields of one protobuf message that are still unread.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn read(&mut self) -> Result<Option<(u64, Wire<'a>)>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        let wire = match tag & 7 {
            0 => Wire::Varint(self.varint()?),
            1 => Wire::Fixed64(u64::from_le_bytes(self.fixed()?)),
            2 => {
                let length = usize::try_from(self.varint()?).map_err(|_| Malformed)?;
                let (body, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
                self.0 = rest;
                Wire::Bytes(body)
            }
            5 => Wire::Fixed32(u32::from_le_bytes(self.fixed()?)),
            _ => return Err(Malformed),
        };
        Ok(Some((tag >> 3, wire)))
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, Malformed> {
        let mut number = 0;
        for (at, &byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// The bodies of one length-delimited field, up to the first fault in the framing.
    #[inline]
    fn repeated(mut self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            loop {
                match self.read().ok()?? {
                    (found, Wire::Bytes(body)) if found == number => return Some(body),
                    _ => {}
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::gnmi::{self, subscribe_response, typed_value::Value as Typed};

    fn encoded(values: Vec<Typed>) -> Vec<u8> {
        let update = |value| gnmi::Update {
            path: "/c".parse().ok(),
            val: Some(gnmi::TypedValue { value: Some(value) }),
            duplicates: 0,
        };
        let notification = gnmi::Notification {
            timestamp: 7,
            prefix: "/a[b=1]".parse().ok(),
            update: values.into_iter().map(update).collect(),
            delete: vec!["/d".parse().unwrap()],
            atomic: true,
        };
        gnmi::SubscribeResponse { response: Some(subscribe_response::Response::Update(notification)) }
            .encode_to_vec()
    }

    #[test]
    fn the_view_agrees_with_the_typed_messages() {
        let (typed, expected): (Vec<_>, Vec<_>) = [
            (Typed::UintVal(u64::MAX), Value::Unsigned(u64::MAX)),
            (Typed::IntVal(-3), Value::Signed(-3)),
            (Typed::DoubleVal(-1.5), Value::Double(-1.5)),
            (Typed::FloatVal(2.5), Value::Float(2.5)),
            (Typed::DecimalVal(gnmi::Decimal64 { digits: -189, precision: 2 }), Value::Double(-1.89)),
            (Typed::DecimalVal(gnmi::Decimal64 { digits: 0, precision: 2 }), Value::Double(0.0)),
            (Typed::BoolVal(false), Value::Bool(false)),
            (Typed::StringVal("UP".into()), Value::Text(b"UP")),
            (Typed::JsonIetfVal(b"{}".to_vec()), Value::Json(b"{}")),
        ]
        .into_iter()
        .unzip();
        let bytes = encoded(typed);
        let Ok(Response::Notification(view)) = Response::decode(&bytes) else { panic!("not a notification") };
        let text = |path: &[u8]| gnmi::Path::decode(path).unwrap().to_string();
        assert_eq!((view.timestamp, view.atomic, text(view.prefix)), (7, true, "/a[b=1]".into()));
        assert_eq!(view.deletes().map(text).collect::<Vec<_>>(), ["/d"]);
        assert_eq!(view.updates().map(|update| update.unwrap().value).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_cut_message_is_malformed() {
        let bytes = encoded(vec![Typed::UintVal(1)]);
        assert!((1..bytes.len()).all(|cut| Response::decode(&bytes[..cut]).is_err()));
    }
}
