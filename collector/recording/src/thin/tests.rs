//! Thinning, from the recorder to the reader.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fabricscope_model::*;
use proptest::prelude::*;
use tempfile::{TempDir, tempdir};

use super::{Head, Step, Thinned, thin_folder, thin_segment};
use crate::format::{Found, Frames, KeptReader, Kind as FrameKind, Names};
use crate::{Entry, Recorder, Recording, Retention, folder};

const PATIENCE: Duration = Duration::from_secs(60);
/// Ten minutes begin here.
const START: u64 = 1_790_000_400;

fn second(number: u64) -> Time {
    Time::default() + Duration::from_secs(START + number)
}

/// A batch of each device and a tick for each second.
fn records(devices: usize, seconds: Range<u64>, fill: impl Fn(&mut BatchWriter, u64)) -> Vec<Record> {
    let origin = Arc::new(Origin { fabric: "hall2".into(), collector: "c1".into(), epoch: second(0) });
    let mut writers: Vec<_> =
        (0..devices).map(|n| BatchWriter::new(format!("leaf{n}"), Protocol::Gnmi)).collect();
    let mut inputs = vec![(seconds.start, Input::Rules("[flap]\n".into()))];
    for n in seconds {
        for writer in &mut writers {
            fill(writer, n);
            inputs
                .extend((writer.pending() > 0).then(|| (n, Input::Batch(writer.take(Some(second(n + 7)))))));
        }
        inputs.push((n, Input::Tick));
    }
    let record = |(sequence, (n, input))| Record { origin: origin.clone(), sequence, at: second(n), input };
    (0..).zip(inputs).map(record).collect()
}

/// One short event of each kind, all within the second minute, and a silence in the fourth.
fn eventful(writer: &mut BatchWriter, n: u64) {
    if (200..220).contains(&n) {
        return;
    }
    let after = |event: u64| u64::from(n >= event);
    let noise = n * n * 7919 % 1000;
    for (port, signal, index, value) in [
        ("Et1", Signal::RxBytes, None, Value::counter(u64::MAX / 2 + n * 20_000_000_000 + noise * 1_000_003)),
        ("Et2", Signal::RxBytes, None, Value::counter(n * 20_000_000_000 + noise * 1_000_003)),
        ("Et1", Signal::PfcRxPauseSeconds, Some(3), Value::counter(n * 1_000_000 + after(75) * 900_000_000)),
        ("Et1", Signal::QueueDrops, Some(3), Value::counter(after(80) * 5000 + after(100) * 20)),
        ("Et1", Signal::SymbolErrors, None, Value::counter(17)),
        ("Et1", Signal::CrcErrors, None, Value::counter(if n < 95 { 1000 + n } else { n - 94 })),
        (
            "Et1",
            Signal::OpticRxPowerDbm,
            Some(1),
            Value::gauge(if n == 85 { -9.5 } else { -1.0 - (n % 3) as f64 / 100.0 }),
        ),
        ("Et1", Signal::LinkUp, None, Value::gauge(if [70, 90, 110].contains(&n) { 0.0 } else { 1.0 })),
    ] {
        writer.sample(port, signal, index, value);
    }
    let series = writer.series("Et3", Signal::LinkDowns, None);
    match n {
        ..65 => writer.push(series, Value::counter(3)),
        65..105 => writer.push_with(series, Value::counter(255), Quality::Saturated),
        _ => writer.retire(series),
    }
    writer.fact(Some("Et1"), FactKey::ModuleSerial, None, if n < 115 { "old" } else { "new" });
    writer.repeat_facts();
}

fn record_into(dir: &Path, records: &[Record], retention: Retention, incidents: &[Incident]) {
    let (recorder, _) = Recorder::open(dir, retention).unwrap();
    incidents.iter().for_each(|incident| recorder.incident(incident));
    let mut segment = None;
    for record in records {
        let start = Some(record.at.floor(retention.segment));
        if std::mem::replace(&mut segment, start) != start {
            recorder.checkpoint(b"state".to_vec());
            assert!(recorder.flush(PATIENCE));
        }
        recorder.record(record);
    }
    let counts = recorder.counts();
    recorder.close(PATIENCE);
    assert_eq!(counts.errors.load(Relaxed), 0);
}

fn recorded(records: &[Record]) -> TempDir {
    let dir = tempdir().unwrap();
    record_into(dir.path(), records, Retention::default(), &[]);
    dir
}

/// The second, quality and value of each reading, by device, port and signal.
type Readings = BTreeMap<String, Vec<(u64, Quality, Value)>>;

fn readings(records: &[Record]) -> Readings {
    let mut all = Readings::new();
    for record in records {
        let Input::Batch(batch) = &record.input else { continue };
        let n = record.at.since(second(0)).as_secs();
        assert_eq!(batch.device_time, Some(second(n + 7)));
        for (series, sample) in batch.named() {
            let name = format!("{} {} {}", batch.device, series.port, series.signal);
            all.entry(name).or_default().push((n, sample.quality, sample.value));
        }
    }
    all
}

#[derive(Default)]
struct Read {
    /// Both the kept and the full ones.
    records: Vec<Record>,
    thinned: Vec<Thinned>,
    checkpoints: usize,
    losses: Vec<String>,
}

fn read(path: &Path) -> Read {
    let mut read = Read::default();
    for entry in Recording::open(path).unwrap().entries(None, None).with_kept() {
        match entry.unwrap() {
            Entry::Record(record) | Entry::Kept(record) => read.records.push(record),
            Entry::Thinned(stretch, _) => read.thinned.push(stretch),
            Entry::Checkpoint(_) => read.checkpoints += 1,
            Entry::Loss(loss) => read.losses.push(loss.to_string()),
            Entry::InForce(_) => {}
        }
    }
    read
}

fn first_file(dir: &TempDir) -> PathBuf {
    folder::segments(dir.path()).unwrap().remove(0).path
}

fn file_names(dir: &TempDir) -> Vec<String> {
    let files = fs::read_dir(dir.path().join("segments")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Checks the first ten minutes of one eventful device.
fn assert_shows_every_event(read: &Read) {
    let (all, kept) = (readings(&records(1, 0..601, eventful)), readings(&read.records));
    assert_eq!(read.losses, [""; 0]);
    assert!(read.records.is_sorted_by_key(|record| record.at));
    assert_eq!(kept.len(), all.len());
    for (name, kept) in &kept {
        assert!(
            kept.len() < 50 && kept.iter().all(|reading| all[name].contains(reading)),
            "{name}: {kept:?}"
        );
        assert!(kept.is_sorted_by(|a, b| a.0 < b.0) && kept[0] == all[name][0], "{name}: {kept:?}");
    }
    for (name, seconds) in [
        ("Et1 pfc_rx_pause_seconds", &[74, 75, 599][..]),
        ("Et1 queue_drops", &[79, 80, 599]),
        ("Et1 crc_errors", &[94, 95, 96, 97, 599]),
        ("Et1 optic_rx_power_dbm", &[85, 599]),
        ("Et1 link_up", &[69, 70, 71, 90, 91, 110, 111]),
        ("Et3 link_downs", &[64, 65, 105]),
    ] {
        let kept = &kept[&format!("leaf0 {name}")];
        assert!(seconds.iter().all(|&n| kept.iter().any(|reading| reading.0 == n)), "{name}: {kept:?}");
    }
    let batches = read.records.iter().filter_map(|record| match &record.input {
        Input::Batch(batch) if record.at < second(600) => Some((record.at, batch)),
        _ => None,
    });
    let serials: Vec<_> = batches
        .clone()
        .flat_map(|(at, batch)| batch.facts.iter().map(move |fact| (at, &*fact.value)))
        .collect();
    assert_eq!(serials, [(second(0), "old"), (second(115), "new")]);
    let mut heard: Vec<_> = batches.map(|(at, _)| at).collect();
    heard.dedup();
    assert_eq!(heard, (0..200).chain(220..600).map(second).collect::<Vec<_>>());
    assert!(read.records.iter().any(|record| matches!(record.input, Input::Rules(_))));
}

#[test]
fn both_steps_keep_each_event_and_change_no_reading() {
    let dir = recorded(&records(1, 0..601, eventful));
    for step in [Step::Minute, Step::TenMinutes] {
        thin_folder(dir.path(), step).unwrap();
        let read = read(dir.path());
        assert_shows_every_event(&read);
        assert_eq!(
            (read.thinned, read.checkpoints),
            (vec![Thinned { from: second(0), to: second(599), step }], 1)
        );
        let ends = (0..600).filter(|n| (n + 1) % step.length().as_secs() == 0);
        let still: Vec<_> =
            readings(&read.records)["leaf0 Et1 symbol_errors"].iter().map(|one| one.0).collect();
        assert_eq!(still, [0].into_iter().chain(ends).chain([600]).collect::<Vec<_>>());
        assert_eq!(file_names(&dir).iter().filter(|name| name.starts_with("00000001")).count(), 1);
    }
}

#[test]
fn thinned_files_of_version_1_stay_readable() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/thinned-1");
    for step in [Step::Minute, Step::TenMinutes] {
        let read =
            read(&folder.join(format!("00000001_20260921T142000Z_20260921T142959Z.{}", step.suffix())));
        assert_shows_every_event(&read);
        assert_eq!(read.thinned, [Thinned { from: second(0), to: second(599), step }]);
    }
    let refusal = Head::parse(br#"{"version": 2}"#).err().unwrap();
    assert!(refusal.contains("thinned format 2") && refusal.contains("upgrade"));
}

#[test]
fn a_reader_that_does_not_ask_gets_no_thinned_reading() {
    let dir = recorded(&records(1, 0..601, eventful));
    thin_folder(dir.path(), Step::Minute).unwrap();
    let recording = Recording::open(dir.path()).unwrap();
    for entry in recording.entries(None, None).chain(recording.entries_from(second(0), 0).unwrap()) {
        if let Entry::Record(record) | Entry::InForce(record) | Entry::Kept(record) = entry.unwrap() {
            assert_eq!(record.at, second(600));
        }
    }
}

#[test]
fn many_devices_are_thinned_in_several_passes_and_each_only_once() {
    let fill = |writer: &mut BatchWriter, n| {
        if n % 200 == 0 {
            writer.sample("Et1", Signal::RxBytes, None, Value::counter(n));
        }
    };
    let all = records(400, 0..601, fill);
    let dir = recorded(&all);
    thin_folder(dir.path(), Step::Minute).unwrap();
    let read = read(dir.path());
    assert!(readings(&read.records) == readings(&all) && read.thinned.len() == 1);
    assert_eq!(read.records.iter().filter(|record| matches!(record.input, Input::Rules(_))).count(), 1);
}

#[test]
fn a_crash_at_any_stage_loses_nothing_and_doubles_nothing() {
    let all = records(1, 0..601, eventful);
    let (dir, done) = (recorded(&all), recorded(&all));
    thin_folder(done.path(), Step::Minute).unwrap();
    let (thin, before) = (first_file(&done), file_names(&dir));
    let (bytes, beside) =
        (fs::read(&thin).unwrap(), dir.path().join("segments").join(thin.file_name().unwrap()));
    let assert_is_full = || assert!(readings(&read(dir.path()).records) == readings(&all));

    thin_segment(dir.path(), &folder::segments(dir.path()).unwrap()[0], Step::Minute, &|| true).unwrap();
    assert_eq!(file_names(&dir), before, "it was told to stop");

    fs::write(crate::Draft::path_beside(&beside), &bytes[..bytes.len() / 2]).unwrap();
    assert_is_full();
    Recorder::open(dir.path(), Retention::default()).unwrap().0.close(PATIENCE);
    assert_eq!(file_names(&dir), before, "a start removes the draft");

    fs::write(&beside, &bytes).unwrap();
    assert_is_full();
    fs::remove_file(dir.path().join("segments").join(&before[0])).unwrap();
    assert_is_full();

    thin_folder(dir.path(), Step::Minute).unwrap();
    assert_eq!((file_names(&dir), fs::read(&beside).unwrap()), (file_names(&done), bytes));
}

#[test]
fn a_reader_finds_a_segment_that_was_thinned_after_it_was_listed() {
    let dir = recorded(&records(1, 0..601, eventful));
    let mut entries = Recording::open(dir.path()).unwrap().entries(None, None);
    thin_folder(dir.path(), Step::Minute).unwrap();
    assert!(matches!(entries.next(), Some(Ok(Entry::Thinned(..)))));
}

#[test]
fn damage_is_named_whether_it_came_before_thinning_or_after() {
    let dir = recorded(&records(2, 0..1801, eventful));
    let mut bytes = fs::read(first_file(&dir)).unwrap();
    bytes[60] ^= 1;
    fs::write(first_file(&dir), bytes).unwrap();
    thin_folder(dir.path(), Step::Minute).unwrap();
    assert!(matches!(&read(dir.path()).losses[..], [loss] if loss.contains("before it was thinned")));

    let segments = folder::segments(dir.path()).unwrap();
    let (path, sound) = (&segments[1].path, fs::read(&segments[1].path).unwrap());
    let whole = readings(&read(path).records);
    for at in (0..sound.len()).step_by(97) {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        fs::write(path, bytes).unwrap();
        let read = read(path);
        assert!(!read.losses.is_empty(), "{at}");
        assert!(readings(&read.records).iter().all(|(name, kept)| *kept == whole[name]), "{at}");
    }
    let last_frame = sound.windows(4).rposition(|bytes| bytes == b"\x89FSR").unwrap();
    fs::write(path, &sound[..last_frame]).unwrap();
    assert!(read(path).losses[0].contains("torn"));

    fs::remove_file(path).unwrap();
    assert!(read(dir.path()).losses[1].contains("nothing is kept from 2026-09-21T14:30:00Z to"));
}

#[test]
fn the_ports_that_an_incident_names_keep_every_reading_of_its_minutes() {
    let incident = serde_json::json!({
        "id": "a1", "fabric": "hall2", "kind": "link_flap", "cause": "unknown", "severity": "warning",
        "state": "resolved", "title": "t", "root": {"device": "leaf0", "port": "Et2"}, "started_at": second(400),
        "detected_at": second(402), "ended_at": second(410), "affected": [], "evidence": [], "unobserved": [],
        "action": "",
    });
    let (dir, incidents) = (tempdir().unwrap(), [serde_json::from_value(incident).unwrap()]);
    record_into(dir.path(), &records(2, 0..601, eventful), Retention::default(), &incidents);
    for step in [Step::Minute, Step::TenMinutes] {
        thin_folder(dir.path(), step).unwrap();
        let kept = readings(&read(dir.path()).records);
        let count = |name: &str| kept[name].iter().filter(|reading| (280..=530).contains(&reading.0)).count();
        assert_eq!(count("leaf0 Et2 rx_bytes"), 251);
        assert!(count("leaf0 Et1 rx_bytes") < 20 && count("leaf1 Et2 rx_bytes") < 20);
    }
    let first = Recording::open(dir.path()).unwrap().entries(None, None).next();
    assert!(matches!(first, Some(Ok(Entry::Thinned(_, raised))) if *raised == incidents));
}

#[test]
fn a_recorder_thins_the_oldest_to_stay_within_its_size() {
    let fill = |writer: &mut BatchWriter, n: u64| {
        for port in 1..5_u64 {
            let noise = (n * port).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            writer.sample(&format!("Et{port}"), Signal::RxBytes, None, Value::counter(n << 32 | noise));
        }
    };
    let (all, dir) = (records(1, 0..7200, fill), tempdir().unwrap());
    record_into(dir.path(), &all, Retention::default(), &[]);
    let size = || folder::segments(dir.path()).unwrap().iter().map(|segment| segment.bytes).sum::<u64>();
    let retention = Retention { max_size: size() * 3 / 4, ..Retention::default() };
    let (recorder, _) = Recorder::open(dir.path(), retention).unwrap();
    recorder.checkpoint(Vec::new());
    recorder.record(&Record { sequence: all.len() as u64, ..all[all.len() - 1].clone() });
    let counts = recorder.counts();
    recorder.close(PATIENCE);

    assert!(size() <= retention.max_size && counts.errors.load(Relaxed) == 0);
    let ([full, minute, _], read) = (counts.lookback().reach(second(7200)), read(dir.path()));
    assert_eq!((minute.as_secs(), read.losses.len()), (7200, 0));
    assert!((1800..7200).contains(&full.as_secs()), "{full:?}");
    let since = second(7200) - full;
    let recent =
        |records: &[Record]| readings(&records[records.partition_point(|record| record.at < since)..]);
    assert!(recent(&read.records) == recent(&all));
}

/// The payload of an eventful device's `Kept` frame.
fn kept_payload() -> Vec<u8> {
    let path = "formats/thinned-1/00000001_20260921T142000Z_20260921T142959Z.1m.thin";
    let file = fs::File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    let mut frames = Frames::new(file).unwrap();
    loop {
        if let Found::Frame(header) = frames.next().unwrap().unwrap()
            && header.kind == Some(FrameKind::Kept)
        {
            return frames.payload(&header).unwrap().into();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn any_values_come_back_unchanged_with_the_peak_and_the_end_of_each_minute(
        draws in prop::collection::vec((any::<u64>(), 0..64_u32), 150),
    ) {
        let value = |n: u64| draws.get(n as usize).map_or(0, |&(bits, shift)| bits >> shift);
        let growth = |n| value(n) >> 8;
        let all = records(1, 0..601, |writer, n| {
            if n < 150 {
                writer.sample("Et1", Signal::PfcRxPauseSeconds, None, Value::counter(value(n) / 1000 * 1000));
                writer.sample("Et1", Signal::CrcErrors, None, Value::counter((0..=n).map(growth).sum()));
                writer.sample("Et1", Signal::QueueDepthBytes, None, Value::gauge(value(n) as f64));
            }
        });
        let dir = recorded(&all);
        thin_folder(dir.path(), Step::Minute).unwrap();
        let (all, kept) = (readings(&all), readings(&read(dir.path()).records));
        for (name, kept) in &kept {
            prop_assert!(kept.iter().all(|reading| all[name].contains(reading)));
            prop_assert!([59, 119, 149].iter().all(|&n| kept.contains(&all[name][n])));
        }
        for minute in [1..60, 60..120, 120..150] {
            let pairs = kept["leaf0 Et1 crc_errors"].windows(2);
            let neighbours = pairs.filter(|pair| pair[0].0 + 1 == pair[1].0 && minute.contains(&pair[1].0));
            let peak = neighbours.map(|pair| growth(pair[1].0)).max().unwrap_or(0);
            prop_assert!(peak as f64 >= minute.clone().map(growth).max().unwrap() as f64 * 0.999_999);
            let highest = Value::gauge(minute.map(value).max().unwrap() as f64);
            prop_assert!(kept["leaf0 Et1 queue_depth_bytes"].iter().any(|reading| reading.2 == highest));
        }
    }
}

proptest! {
    #[test]
    fn a_malformed_frame_gives_batches_that_are_safe_to_use(changes: [(prop::sample::Index, u8); 2]) {
        let mut bytes = kept_payload();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let mut reader = KeptReader::open(bytes.into(), &mut Names::default(), None).flatten();
        while let Some(batches) = reader.as_mut().and_then(KeptReader::next_step) {
            prop_assert!(batches.iter().all(|(_, batch)| batch.named().count() == batch.samples.len()));
        }
    }
}
