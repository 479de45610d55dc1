//! The JSON form of a samples message: times in RFC 3339, and values exact and in their published unit.

use std::borrow::Cow;

use fabricscope_model::{Signal, Time, Value};
use fabricscope_proto::samples as wire;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::value::{Undecodable, from_wire, to_wire};

type Text<'a> = Cow<'a, str>;

#[derive(Serialize, Deserialize)]
struct Batch<'a> {
    fabric: Text<'a>,
    collector: Text<'a>,
    epoch: Time,
    sequence: u64,
    time: Time,
    device: Text<'a>,
    protocol: Text<'a>,
    device_time: Option<Time>,
    samples: Vec<Sample<'a>>,
    facts: Vec<Fact<'a>>,
    events: Vec<Event<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Sample<'a> {
    port: Text<'a>,
    signal: Text<'a>,
    index: Option<u32>,
    value: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    quality: Text<'a>,
}

#[derive(Serialize, Deserialize)]
struct Fact<'a> {
    port: Option<Text<'a>>,
    key: Text<'a>,
    index: Option<u32>,
    value: Text<'a>,
}

#[derive(Serialize, Deserialize)]
struct Event<'a> {
    sequence: u64,
    time: Time,
    kind: Text<'a>,
    json: Text<'a>,
}

pub(super) fn encode(message: &wire::Batch) -> Vec<u8> {
    let samples = message.samples.iter().map(|sample| Sample {
        port: (&sample.port).into(),
        signal: (&sample.signal).into(),
        index: sample.index,
        value: (sample.value.map(from_wire))
            .and_then(|(kind, value)| RawValue::from_string(value.display(kind).to_string()).ok()),
        quality: (&sample.quality).into(),
    });
    let facts = message.facts.iter().map(|fact| Fact {
        port: fact.port.as_ref().map(Into::into),
        key: (&fact.key).into(),
        index: fact.index,
        value: (&fact.value).into(),
    });
    let events = message.events.iter().map(|event| Event {
        sequence: event.sequence,
        time: Time::from_nanos(event.time_unix_nanos),
        kind: (&event.kind).into(),
        json: (&event.json).into(),
    });
    let batch = Batch {
        fabric: (&message.fabric).into(),
        collector: (&message.collector).into(),
        epoch: Time::from_nanos(message.epoch_unix_nanos),
        sequence: message.sequence,
        time: Time::from_nanos(message.time_unix_nanos),
        device: (&message.device).into(),
        protocol: (&message.protocol).into(),
        device_time: message.device_time_unix_nanos.map(Time::from_nanos),
        samples: samples.collect(),
        facts: facts.collect(),
        events: events.collect(),
    };
    serde_json::to_vec(&batch).unwrap_or_default()
}

pub(super) fn decode(payload: &[u8]) -> Result<wire::Batch, Undecodable> {
    let batch: Batch<'_> = serde_json::from_slice(payload)?;
    let samples = batch.samples.into_iter().map(|sample| wire::Sample {
        value: sample.value.zip(sample.signal.parse::<Signal>().ok()).and_then(|(number, signal)| {
            Value::parse(signal.kind(), number.get()).map(|value| to_wire(signal.kind(), value))
        }),
        port: sample.port.into(),
        signal: sample.signal.into(),
        index: sample.index,
        quality: sample.quality.into(),
    });
    let facts = batch.facts.into_iter().map(|fact| wire::Fact {
        port: fact.port.map(Into::into),
        key: fact.key.into(),
        index: fact.index,
        value: fact.value.into(),
    });
    let events = batch.events.into_iter().map(|event| wire::Event {
        sequence: event.sequence,
        time_unix_nanos: event.time.nanos(),
        kind: event.kind.into(),
        json: event.json.into(),
    });
    Ok(wire::Batch {
        fabric: batch.fabric.into(),
        collector: batch.collector.into(),
        epoch_unix_nanos: batch.epoch.nanos(),
        sequence: batch.sequence,
        time_unix_nanos: batch.time.nanos(),
        device: batch.device.into(),
        protocol: batch.protocol.into(),
        device_time_unix_nanos: batch.device_time.map(Time::nanos),
        samples: samples.collect(),
        facts: facts.collect(),
        events: events.collect(),
    })
}
