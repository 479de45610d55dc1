//! Records as messages of the samples topic, and back.
//!
//! Ticks and the engine's other inputs ride on the next batch, so that a consumer who wants only samples sees
//! only batches, and a replay still gets every input in its order.

use std::collections::HashMap;
use std::sync::Arc;

use fabricscope_model::{
    Batch, BatchWriter, Fact, Input, Origin, Protocol, Quality, Record, Signal, Time, Value,
};
use fabricscope_proto::samples as wire;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};

use super::value::{Undecodable, from_wire, to_wire};
use super::{Format, json};

/// The number of the field `samples` of a batch.
const SAMPLES_FIELD: u32 = 9;

/// Builds messages, reusing the last one's strings so that a sample costs no allocation.
#[derive(Default)]
pub(super) struct Encoder {
    message: wire::Batch,
    spare: Vec<wire::Sample>,
}

impl Encoder {
    /// Adds a record. A batch completes the message, which must then be taken.
    pub(super) fn add(&mut self, record: &Record) {
        let message = &mut self.message;
        overwrite(&mut message.fabric, &record.origin.fabric);
        overwrite(&mut message.collector, &record.origin.collector);
        message.epoch_unix_nanos = record.origin.epoch.nanos();
        (message.sequence, message.time_unix_nanos) = (record.sequence, record.at.nanos());
        let (kind, json) = match &record.input {
            Input::Batch(batch) => return self.add_batch(batch),
            Input::Tick => ("tick", Ok(String::new())),
            Input::Reach(reach) => ("reach", serde_json::to_string(reach)),
            Input::Cabling(cables) => ("cabling", serde_json::to_string(cables)),
            Input::Rules(text) => ("rules", serde_json::to_string(text)),
            Input::Silences(silences) => ("silences", serde_json::to_string(silences)),
            Input::Note(note) => ("note", serde_json::to_string(note)),
        };
        message.events.push(wire::Event {
            sequence: record.sequence,
            time_unix_nanos: record.at.nanos(),
            kind: kind.into(),
            json: json.unwrap_or_default(),
        });
    }

    fn add_batch(&mut self, batch: &Batch) {
        let message = &mut self.message;
        overwrite(&mut message.device, &batch.device);
        overwrite(&mut message.protocol, batch.protocol.name());
        message.device_time_unix_nanos = batch.device_time.map(Time::nanos);
        for (series, sample) in batch.named() {
            let mut out = self.spare.pop().unwrap_or_default();
            overwrite(&mut out.port, series.port);
            overwrite(&mut out.signal, series.signal.name());
            overwrite(
                &mut out.quality,
                if sample.quality == Quality::Good { "" } else { sample.quality.name() },
            );
            out.index = series.index.map(u32::from);
            out.value =
                (sample.quality != Quality::Gone).then(|| to_wire(series.signal.kind(), sample.value));
            message.samples.push(out);
        }
        message.facts.extend(batch.facts.iter().map(|fact| wire::Fact {
            port: fact.port.as_deref().map(str::to_owned),
            key: fact.key.name().into(),
            index: fact.index.map(u32::from),
            value: fact.value.to_string(),
        }));
    }

    /// The message so far.
    pub(super) fn message(&self) -> &wire::Batch {
        &self.message
    }

    pub(super) fn encode(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Protobuf => self.message.encode_to_vec(),
            Format::Json => json::encode(&self.message),
        }
    }

    /// Starts the next message.
    pub(super) fn clear(&mut self) {
        let message = &mut self.message;
        self.spare.append(&mut message.samples);
        message.facts.clear();
        message.events.clear();
        message.device.clear();
        message.protocol.clear();
        message.device_time_unix_nanos = None;
    }
}

fn overwrite(field: &mut String, text: &str) {
    field.clear();
    field.push_str(text);
}

/// Reads messages of either format. Signals, facts and events of a later release are passed over.
#[derive(Default)]
pub(super) struct Decoder {
    writers: HashMap<(String, String, Protocol), BatchWriter>,
}

impl Decoder {
    pub(super) fn decode(&mut self, payload: &[u8]) -> Result<Vec<Record>, Undecodable> {
        // No field of ours has the tag that `{` would be.
        let (message, encoded) =
            if payload.starts_with(b"{") { (json::decode(payload)?, Vec::new()) } else { unpack(payload)? };
        if message.fabric.is_empty() {
            return Err("it names no fabric".into());
        }
        let origin = Arc::new(Origin {
            fabric: message.fabric.as_str().into(),
            collector: message.collector.as_str().into(),
            epoch: Time::from_nanos(message.epoch_unix_nanos),
        });
        let record = |sequence, at, input| Record {
            origin: origin.clone(),
            sequence,
            at: Time::from_nanos(at),
            input,
        };
        let mut records = Vec::new();
        for event in &message.events {
            let input = match event.kind.as_str() {
                "tick" => Input::Tick,
                "reach" => Input::Reach(serde_json::from_str(&event.json)?),
                "cabling" => Input::Cabling(serde_json::from_str(&event.json)?),
                "rules" => Input::Rules(serde_json::from_str(&event.json)?),
                "silences" => Input::Silences(serde_json::from_str(&event.json)?),
                "note" => Input::Note(serde_json::from_str(&event.json)?),
                _ => continue,
            };
            records.push(record(event.sequence, event.time_unix_nanos, input));
        }
        if !message.device.is_empty() {
            records.push(record(
                message.sequence,
                message.time_unix_nanos,
                Input::Batch(self.batch(&message, &encoded)?),
            ));
        }
        Ok(records)
    }

    fn batch(&mut self, message: &wire::Batch, encoded: &[&[u8]]) -> Result<Batch, Undecodable> {
        let protocol = message.protocol.parse()?;
        let writer = (self.writers.entry((message.collector.clone(), message.device.clone(), protocol)))
            .or_insert_with(|| BatchWriter::new(message.device.as_str(), protocol));
        let filled = fill(writer, message, encoded);
        let batch = writer.take(message.device_time_unix_nanos.map(Time::from_nanos));
        filled.map(|()| batch)
    }
}

/// Decodes all of a message but its samples, which are given as they are: each would cost two allocations.
fn unpack(mut payload: &[u8]) -> Result<(wire::Batch, Vec<&[u8]>), Undecodable> {
    let (mut message, mut samples) = (wire::Batch::default(), Vec::new());
    while !payload.is_empty() {
        match decode_key(&mut payload)? {
            (SAMPLES_FIELD, WireType::LengthDelimited) => {
                let length = usize::try_from(decode_varint(&mut payload)?)?;
                samples.push(payload.split_off(..length).ok_or("it ends within a sample")?);
            }
            (field, kind) => message.merge_field(field, kind, &mut payload, DecodeContext::default())?,
        }
    }
    Ok((message, samples))
}

fn add_sample(writer: &mut BatchWriter, sample: &wire::Sample) -> Result<(), Undecodable> {
    let Ok(signal) = sample.signal.parse::<Signal>() else { return Ok(()) };
    let quality = if sample.quality.is_empty() { Quality::Good } else { sample.quality.parse()? };
    let value = match sample.value.map(from_wire) {
        Some((kind, value)) if kind == signal.kind() && value.to_f64(kind).is_finite() => value,
        None if quality == Quality::Gone => Value::default(),
        _ => return Err(format!("{signal} has no value of its kind").into()),
    };
    let series = writer.series(&sample.port, signal, sample.index.map(u8::try_from).transpose()?);
    writer.push_with(series, value, quality);
    Ok(())
}

/// Adds the message's samples, those of it that are still `encoded`, and its facts.
fn fill(writer: &mut BatchWriter, message: &wire::Batch, encoded: &[&[u8]]) -> Result<(), Undecodable> {
    message.samples.iter().try_for_each(|sample| add_sample(writer, sample))?;
    let mut sample = wire::Sample::default();
    for &bytes in encoded {
        sample.clear();
        sample.merge(bytes)?;
        add_sample(writer, &sample)?;
    }
    for fact in &message.facts {
        let Ok(key) = fact.key.parse() else { continue };
        let (port, index) = (fact.port.as_deref().map(Into::into), fact.index.map(u8::try_from).transpose()?);
        writer.relay_fact(Fact { port, key, index, value: fact.value.as_str().into() });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fabricscope_model::FactKey;

    use super::*;

    fn records() -> Vec<Record> {
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(u64::MAX));
        writer.sample("Ethernet1", Signal::PfcRxPauseSeconds, Some(3), Value::counter(9_007_199_254_740_993));
        let light = writer.series("Ethernet1", Signal::OpticRxPowerDbm, Some(1));
        writer.push_with(light, Value::gauge(-1.89), Quality::Restarted);
        writer.retire(light);
        writer.fact(Some("Ethernet1"), FactKey::NeighborName, None, "gpu001");
        let inputs =
            [Input::Rules("# none".into()), Input::Tick, Input::Batch(writer.take(Some(Time::from_secs(5))))];
        let origin =
            Arc::new(Origin { fabric: "pod1".into(), collector: "c1".into(), epoch: Time::from_secs(1) });
        let record =
            |(sequence, input)| Record { origin: origin.clone(), sequence, at: Time::from_secs(9), input };
        (0..).zip(inputs).map(record).collect()
    }

    fn encode(records: &[Record], format: Format) -> Vec<u8> {
        let mut encoder = Encoder::default();
        records.iter().for_each(|record| encoder.add(record));
        encoder.encode(format)
    }

    const JSON: &str = concat!(
        r#"{"fabric":"pod1","collector":"c1","epoch":"1970-01-01T00:00:01Z","sequence":2,"#,
        r#""time":"1970-01-01T00:00:09Z","device":"leaf01","protocol":"gnmi","device_time":"1970-01-01T00:00:05Z","#,
        r#""samples":[{"port":"Ethernet1","signal":"rx_bytes","index":null,"value":18446744073709551615},"#,
        r#"{"port":"Ethernet1","signal":"pfc_rx_pause_seconds","index":3,"value":9007199.254740993},"#,
        r#"{"port":"Ethernet1","signal":"optic_rx_power_dbm","index":1,"value":-1.89,"quality":"restarted"},"#,
        r#"{"port":"Ethernet1","signal":"optic_rx_power_dbm","index":1,"value":null,"quality":"gone"}],"#,
        r#""facts":[{"port":"Ethernet1","key":"neighbor_name","index":null,"value":"gpu001"}],"#,
        r##""events":[{"sequence":0,"time":"1970-01-01T00:00:09Z","kind":"rules","json":"\"# none\""},"##,
        r#"{"sequence":1,"time":"1970-01-01T00:00:09Z","kind":"tick","json":""}]}"#
    );

    #[test]
    fn both_formats_give_every_record_back_exactly() {
        for format in [Format::Protobuf, Format::Json] {
            let decoded = Decoder::default().decode(&encode(&records(), format)).unwrap();
            assert_eq!(decoded.len(), 3);
            assert_eq!(String::from_utf8(encode(&decoded, Format::Json)).unwrap(), JSON);
        }
    }

    #[test]
    fn a_message_that_is_cut_short_gives_no_part_of_a_sample() {
        let whole = encode(&records(), Format::Protobuf);
        for length in 0..whole.len() {
            let (ours, strict) = (unpack(&whole[..length]), wire::Batch::decode(&whole[..length]));
            assert_eq!(ours.ok().map(|(_, samples)| samples.len()), strict.ok().map(|all| all.samples.len()));
        }
    }

    #[test]
    fn a_signal_from_a_later_release_is_passed_over_and_garbage_is_refused() {
        let later = JSON.replace("rx_bytes", "rx_marvels");
        let records = Decoder::default().decode(later.as_bytes()).unwrap();
        assert!(matches!(&records[2].input, Input::Batch(batch) if batch.samples.len() == 3));
        for garbage in [&b"{}"[..], b"hello", b""] {
            assert!(Decoder::default().decode(garbage).is_err());
        }
    }
}
