//! A sample's value in the published schema, and back.

use std::error::Error;

use fabricscope_model::{SignalKind, Value};
use fabricscope_proto::samples::sample::Value as WireValue;

pub(super) type Undecodable = Box<dyn Error + Send + Sync>;

pub(super) fn to_wire(kind: SignalKind, value: Value) -> WireValue {
    match kind {
        SignalKind::Counter => WireValue::Count(value.as_counter()),
        SignalKind::Duration => WireValue::Nanoseconds(value.as_counter()),
        SignalKind::Gauge => WireValue::Gauge(value.as_gauge()),
    }
}

pub(super) fn from_wire(value: WireValue) -> (SignalKind, Value) {
    match value {
        WireValue::Count(count) => (SignalKind::Counter, Value::counter(count)),
        WireValue::Nanoseconds(nanos) => (SignalKind::Duration, Value::counter(nanos)),
        WireValue::Gauge(reading) => (SignalKind::Gauge, Value::gauge(reading)),
    }
}
