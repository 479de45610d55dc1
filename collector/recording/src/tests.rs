//! The recorder and the reader together.

mod journal;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fabricscope_model::*;
use proptest::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::format::{Block, Encoder, Kind as FrameKind, Names};
use crate::{Entries, Entry, InForce, ParquetWriter, Recorder, Recording, Retention, folder};

const PATIENCE: Duration = Duration::from_secs(60);

fn second(number: u64) -> Time {
    Time::from_secs(1_790_000_000) + Duration::from_secs(number)
}

fn stamp(epoch: Time, inputs: Vec<(Time, Input)>) -> Vec<Record> {
    let origin = Arc::new(Origin { fabric: "hall2".into(), collector: "c1".into(), epoch });
    (0..)
        .zip(inputs)
        .map(|(sequence, (at, input))| Record { origin: origin.clone(), sequence, at, input })
        .collect()
}

/// Some seconds of two devices, with every kind of input, quality and value.
fn night(seconds: std::ops::Range<u64>) -> Vec<Record> {
    let start = second(seconds.start);
    let labels = Labels::from([("rack".into(), "r1".into())]);
    let (end, peer) = (PortRef::new("leaf1", "Et1"), PortRef::new("gpu1", "eth0"));
    let (interval, comment) = (Duration::from_secs(1), "swap".into());
    let mut inputs: Vec<(Time, Input)> = [
        Input::Rules("[flap]\n".into()),
        Input::Cabling([Cable { role: Some(Role::Switch), ..Cable::between(end, peer) }].into()),
        Input::Silences(
            [Silence {
                id: "s1".into(),
                device: None,
                port: None,
                labels: labels.clone(),
                starts_at: start,
                ends_at: second(9),
                comment,
            }]
            .into(),
        ),
        Input::Reach(Reach {
            target: "host:".into(),
            device: "gpu1".into(),
            error: None,
            removed: false,
            interval,
            labels,
        }),
    ]
    .map(|input| (start, input))
    .into();
    let (mut leaf, mut host) =
        (BatchWriter::new("leaf1", Protocol::Gnmi), BatchWriter::new("gpu1", Protocol::Host));
    leaf.fact(Some("Et1"), FactKey::EcnMinBytes, Some(3), "150000");
    leaf.sample("Et1", Signal::SpeedBps, None, Value::gauge(4e11));
    for n in seconds {
        leaf.sample("Et1", Signal::RxBytes, None, Value::counter(u64::MAX - 1_000_003 * n));
        leaf.sample("Et2", Signal::OpticRxPowerDbm, Some(1), Value::gauge(-0.1 * n as f64));
        let paused = leaf.series("Et1", Signal::PfcRxPauseSeconds, Some(3));
        let quality = Quality::ALL[n as usize % 4];
        leaf.push_with(
            paused,
            Value::counter(if quality == Quality::Gone {
                0
            } else {
                n * 123_456_789_012_345_677 % (1 << 62)
            }),
            quality,
        );
        [0.0, 1.0].into_iter().for_each(|up| host.sample("eth0", Signal::LinkUp, None, Value::gauge(up)));
        host.fact(None, FactKey::Software, None, if n % 8 == 7 { "" } else { "6.8" });
        let late = Duration::from_nanos(n * 7919);
        inputs.push((second(n) + late, Input::Batch(leaf.take(Some(second(n) - late)))));
        inputs.extend(
            [Input::Batch(host.take(None)), Input::Batch(host.take(None)), Input::Tick]
                .map(|input| (second(n), input)),
        );
    }
    stamp(start, inputs)
}

/// Everything that a record says, apart from how its series are numbered.
fn words(record: &Record) -> String {
    let input = match &record.input {
        Input::Batch(batch) => {
            let samples: Vec<_> =
                batch.named().map(|(series, sample)| (series, sample.quality, sample.value)).collect();
            format!("{:?}", (&batch.device, batch.protocol, batch.device_time, samples, &batch.facts))
        }
        other => format!("{other:?}"),
    };
    format!("{:?} {} {} {input}", record.origin, record.sequence, record.at)
}

fn all_words(records: &[Record]) -> Vec<String> {
    records.iter().map(words).collect()
}

#[derive(Default)]
struct Read {
    checkpoints: Vec<String>,
    in_force: Vec<String>,
    records: Vec<String>,
    losses: Vec<String>,
}

fn read(entries: Entries) -> Read {
    let mut read = Read::default();
    for entry in entries {
        match entry.unwrap() {
            Entry::Checkpoint(state) => read.checkpoints.push(String::from_utf8(state).unwrap()),
            Entry::InForce(record) => read.in_force.push(words(&record)),
            Entry::Record(record) => read.records.push(words(&record)),
            Entry::Loss(loss) => read.losses.push(loss.to_string()),
            Entry::Thinned(..) | Entry::Kept(_) => panic!("nothing here is thinned"),
        }
    }
    read
}

fn read_all(path: &Path) -> Read {
    read(Recording::open(path).unwrap().entries(None, None))
}

fn ten_second_segments() -> Retention {
    Retention { segment: Duration::from_secs(10), ..Retention::default() }
}

/// Records as the pipeline does, with one block a second.
fn feed(recorder: &Recorder, records: &[Record]) {
    for record in records {
        if recorder.wants_checkpoint() {
            recorder.checkpoint(format!("before {}", record.sequence).into_bytes());
        }
        recorder.record(record);
        assert!(!matches!(record.input, Input::Tick) || recorder.flush(PATIENCE));
    }
}

/// A folder with these records. With no patience the last log stays unsealed, as after a crash.
fn recorded(records: &[Record], retention: Retention, patience: Duration) -> TempDir {
    let dir = tempdir().unwrap();
    let (recorder, _) = Recorder::open(dir.path(), retention).unwrap();
    feed(&recorder, records);
    recorder.close(patience);
    dir
}

fn files(dir: &TempDir) -> Vec<PathBuf> {
    folder::segments(dir.path()).unwrap().into_iter().map(|segment| segment.path).collect()
}

fn incident(state: State) -> Incident {
    let json = serde_json::json!({
        "id": "a1", "fabric": "hall2", "kind": "link_flap", "cause": "unknown", "severity": "warning", "state": state,
        "title": "t", "root": {"device": "gpu1"}, "started_at": second(1), "detected_at": second(2),
        "affected": [], "evidence": [], "unobserved": [], "action": "",
    });
    serde_json::from_value(json).unwrap()
}

#[test]
fn logs_and_sealed_files_give_every_record_back() {
    let records = night(0..35);
    for (patience, last) in [(Duration::ZERO, "log"), (PATIENCE, "parquet")] {
        let dir = recorded(&records, ten_second_segments(), patience);
        assert_eq!(files(&dir).len(), 4);
        assert_eq!(files(&dir)[3].extension().unwrap(), last);
        let read = read_all(dir.path());
        assert_eq!(read.records, all_words(&records));
        assert_eq!((read.checkpoints, read.losses), (vec!["before 0".to_owned()], vec![]));
    }
}

#[test]
fn files_of_format_1_stay_readable() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1");
    let read = read_all(&fixture);
    assert_eq!((read.records, read.losses), (all_words(&night(0..15)), vec![]));
    assert_eq!(
        Recording::open(&fixture).unwrap().incidents().unwrap(),
        (vec![incident(State::Open)], vec![])
    );
}

#[test]
fn a_window_opens_only_its_segment_and_learns_what_was_in_force() {
    let dir = recorded(&night(0..35), ten_second_segments(), PATIENCE);
    let recording = Recording::open(dir.path()).unwrap();
    assert_eq!(recording.span().unwrap().unwrap().0, second(0));
    [0, 1, 3].into_iter().for_each(|other| fs::write(&files(&dir)[other], "not to be read").unwrap());

    let read = read(recording.entries(Some(second(23)), Some(second(25))));
    assert_eq!((read.checkpoints.len(), read.losses.len()), (1, 0));
    for in_force in ["[flap]", "Cable {", "swap", "host:", "EcnMinBytes", "SpeedBps"] {
        assert!(read.in_force.concat().contains(in_force), "{in_force}");
    }
    assert!(!read.in_force.concat().contains("RxBytes"));
}

#[test]
fn one_device_and_one_sequence_number_can_be_asked_for() {
    let records = night(0..35);
    let dir = recorded(&records, ten_second_segments(), Duration::ZERO);
    let recording = Recording::open(dir.path()).unwrap();
    for from in [0, 57, 140, records.len()] {
        assert_eq!(
            read(recording.entries_from(second(0), from as u64).unwrap()).records,
            all_words(&records[from..])
        );
    }
    let mut expected = all_words(&records);
    expected.retain(|record| !record.contains("Gnmi"));
    assert_eq!(read(recording.entries(None, None).only_devices(|device| device == "gpu1")).records, expected);
}

#[test]
fn a_restart_finds_the_last_checkpoint_the_records_since_and_the_incidents() {
    let (dir, records) = (tempdir().unwrap(), night(0..15));
    let (recorder, past) = Recorder::open(dir.path(), ten_second_segments()).unwrap();
    assert_eq!(past.entries().unwrap().count(), 0);
    feed(&recorder, &records);
    for state in [State::Open, State::Resolved] {
        recorder.incident(&incident(state));
        recorder.flush(PATIENCE);
    }
    let refusal = Recorder::open(dir.path(), Retention::default()).err().unwrap();
    assert!(refusal.to_string().contains("another fabricscope is using this data folder"));
    assert_eq!(read_all(dir.path()).records, all_words(&records), "a reader works beside the recorder");
    drop(recorder);

    let (recorder, past) = Recorder::open(dir.path(), ten_second_segments()).unwrap();
    feed(&recorder, &night(20..22));
    recorder.close(PATIENCE);
    let resumed = read(past.entries().unwrap());
    assert_eq!(
        (resumed.checkpoints, resumed.records),
        (vec!["before 45".to_owned()], all_words(&records[45..]))
    );
    assert_eq!(past.raised().unwrap().during(None, None), [incident(State::Resolved)]);
    let whole = read_all(dir.path());
    assert_eq!((whole.checkpoints.len(), whole.losses.len()), (2, 0));
}

#[test]
fn any_damaged_byte_of_a_log_loses_one_block_at_most_and_is_named() {
    let records = night(0..6);
    let dir = recorded(&records, Retention::default(), Duration::ZERO);
    let (path, expected) = (&files(&dir)[0], all_words(&records));
    let sound = fs::read(path).unwrap();
    let last_frame = sound.windows(4).rposition(|bytes| bytes == b"\x89FSR").unwrap();
    for at in (0..last_frame).step_by(7).chain([last_frame, sound.len() - 1]) {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        fs::write(path, bytes).unwrap();
        let read = read_all(dir.path());
        assert!(
            read.records.len() >= expected.len() - 8
                && read.records.iter().all(|record| expected.contains(record))
        );
        assert!(
            matches!(&read.losses[..], [loss] if loss.contains(".log: ") && loss.contains("byte")),
            "{at}"
        );
    }
}

#[test]
fn a_torn_log_is_sealed_with_a_note_of_the_loss() {
    let records = night(0..6);
    let dir = recorded(&records, Retention::default(), Duration::ZERO);
    let bytes = fs::read(&files(&dir)[0]).unwrap();
    fs::write(&files(&dir)[0], &bytes[..bytes.len() - 3]).unwrap();
    Recorder::open(dir.path(), Retention::default()).unwrap().0.close(PATIENCE);

    let read = read_all(dir.path());
    assert_eq!(read.records, all_words(&records[..read.records.len()]));
    assert!(read.records.len() >= records.len() - 4);
    assert!(read.losses[0].contains(".parquet: in the log that it was sealed from, the file is torn"));
}

#[test]
fn after_a_damaged_segment_the_next_checkpoint_is_offered() {
    let dir = recorded(&night(0..35), ten_second_segments(), PATIENCE);
    let bytes = fs::read(&files(&dir)[1]).unwrap();
    let end_frame = bytes.windows(4).rposition(|bytes| bytes == b"\x89FSR").unwrap();
    fs::write(&files(&dir)[1], &bytes[..end_frame + 50]).unwrap();
    assert_eq!(read_all(dir.path()).records.len(), night(0..35).len(), "the Parquet footer is not needed");

    fs::write(&files(&dir)[1], &bytes[..end_frame - 50]).unwrap();
    let read = read_all(dir.path());
    assert_eq!((read.checkpoints.len(), read.losses.len()), (2, 1));
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let dir = recorded(&night(0..2), Retention::default(), Duration::ZERO);
    let mut bytes = fs::read(&files(&dir)[0]).unwrap();
    bytes[4] = 2;
    let checksum = crc32fast::hash(&bytes[..38]);
    bytes[38..42].copy_from_slice(&checksum.to_le_bytes());
    fs::write(&files(&dir)[0], bytes).unwrap();
    fs::write(dir.path().join("format"), "fabricscope recording 2\n").unwrap();
    let errors = [
        Recording::open(dir.path()).err(),
        Recording::open(&files(&dir)[0]).err(),
        Recorder::open(dir.path(), Retention::default()).err(),
    ];
    for error in errors {
        assert!(error.unwrap().to_string().contains("this is recording format 2"));
    }
}

#[test]
fn a_disk_that_refuses_stops_the_recording_until_it_works_again() {
    let (dir, records) = (tempdir().unwrap(), night(0..20));
    fs::write(dir.path().join("segments"), "in the way").unwrap();
    let (recorder, _) = Recorder::open(dir.path(), ten_second_segments()).unwrap();
    let counts = recorder.counts();
    feed(&recorder, &records[..24]);
    assert!(counts.stopped.load(Relaxed) && counts.dropped_samples.load(Relaxed) > 0);

    fs::remove_file(dir.path().join("segments")).unwrap();
    feed(&recorder, &records[24..]);
    assert!(!counts.stopped.load(Relaxed));
    let read = read_all(dir.path());
    assert_eq!(read.records, all_words(&records[45..]));
    assert!(read.in_force.concat().contains("EcnMinBytes"));
}

#[test]
fn old_segments_go_and_a_hole_is_reported() {
    let retention = Retention { max_age: Duration::from_secs(25), ..ten_second_segments() };
    let dir = recorded(&night(0..65), retention, PATIENCE);
    assert_eq!(files(&dir).len(), 4);
    fs::remove_file(&files(&dir)[1]).unwrap();
    let read = read_all(dir.path());
    assert!(read.losses[0].contains("nothing is kept from 2026-09-21T14:14:00"), "{:?}", read.losses);
    assert_eq!(read.checkpoints.len(), 2);
}

#[test]
fn a_damaged_line_of_the_journal_loses_one_change() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("incidents.jsonl");
    crate::journal::append(dir.path(), [&incident(State::Open)]).unwrap();
    let line = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("{}{}", line.replace("gpu1", "gpu2"), &line[..40])).unwrap();
    crate::journal::append(dir.path(), [&incident(State::Resolved)]).unwrap();
    let (incidents, damage) = crate::journal::read(dir.path()).unwrap();
    assert_eq!((incidents, damage.len()), (vec![incident(State::Resolved)], 2));
}

fn as_parquet(records: &[Record]) -> tempfile::NamedTempFile {
    let mut writer = ParquetWriter::new(tempfile::NamedTempFile::new().unwrap()).unwrap();
    writer.start(&records[0], None, &InForce::default()).unwrap();
    records.iter().for_each(|record| writer.record(record).unwrap());
    writer.finish().unwrap()
}

#[test]
fn a_table_of_many_pages_and_blocks_is_the_same_to_parquet_and_to_us() {
    let mut writers: Vec<_> = (0..10).map(|n| BatchWriter::new(format!("leaf{n}"), Protocol::Snmp)).collect();
    let mut inputs = Vec::new();
    for (n, device) in (0..140).flat_map(|n| (0..10).map(move |device| (n, device))) {
        for port in 0..300 {
            let index = (port % 3 == 0).then_some(3);
            writers[device].sample(&format!("Et{port}"), Signal::QueueDrops, index, Value::counter(n * port));
        }
        inputs.push((second(n), Input::Batch(writers[device].take(None))));
    }
    let records = stamp(second(0), inputs);
    let file = as_parquet(&records);
    assert!(read_all(file.path()).records == all_words(&records));

    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::RowAccessor;
    let table = SerializedFileReader::new(file.reopen().unwrap()).unwrap();
    assert_eq!((table.num_row_groups(), table.metadata().file_metadata().num_rows()), (2, 420_000));
    for row in table.get_row_group(1).unwrap().get_row_iter(None).unwrap().map(Result::unwrap) {
        let port: u32 = row.get_string(2).unwrap()[2..].parse().unwrap();
        assert_eq!(
            (row.get_int(4).is_ok(), row.get_double(5).unwrap() % f64::from(port.max(1))),
            (port.is_multiple_of(3), 0.0)
        );
    }
}

proptest! {
    #[test]
    fn sealing_changes_no_bit_of_any_value(values: Vec<(u64, u8)>, at: i64) {
        let mut writer = BatchWriter::new("leaf1", Protocol::Gnmi);
        for (bits, shift) in values {
            for signal in [Signal::RxBytes, Signal::PfcRxPauseSeconds, Signal::OpticBiasAmperes] {
                writer.sample("Et1", signal, None, Value::counter(bits >> (shift % 24)));
            }
        }
        let records = stamp(second(0), vec![(Time::from_nanos(at), Input::Batch(writer.take(None)))]);
        prop_assert_eq!(read_all(as_parquet(&records).path()).records, all_words(&records));
    }

    #[test]
    fn a_malformed_block_gives_batches_that_are_safe_to_use(changes: [(prop::sample::Index, u8); 3]) {
        let mut encoder = Encoder::default();
        night(0..3)[4..].iter().for_each(|record| encoder.add(record).unwrap());
        let mut bytes = encoder.into_bytes();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let mut block = Block::open(FrameKind::Records, bytes.into(), &mut Names::default(), None);
        while let Some(record) = block.as_mut().and_then(Block::next_record).flatten() {
            prop_assert!(!words(&record).is_empty());
        }
    }
}

#[test]
fn a_recording_that_is_taken_away_begins_again_with_its_open_incidents() {
    let records = night(0..8);
    let (before, after) = records.split_at(records.len() / 2);
    for taken in ["data", "data/segments"] {
        let home = tempdir().unwrap();
        let (dir, taken, aside) =
            (home.path().join("data"), home.path().join(taken), home.path().join("aside"));
        let (recorder, _) = Recorder::open(&dir, Retention::default()).unwrap();
        recorder.incident(&incident(State::Open));
        feed(&recorder, before);
        assert!(recorder.flush(PATIENCE) && recorder.counts().trouble().is_none());

        fs::rename(&taken, &aside).unwrap();
        // The second round surely began after the move.
        assert!(recorder.flush(PATIENCE) && recorder.flush(PATIENCE));
        feed(&recorder, after);
        assert!(recorder.flush(PATIENCE));
        assert!(recorder.counts().trouble().unwrap().contains("deleted"));
        assert!(Recorder::open(&dir, Retention::default()).is_err(), "the folder is not locked");
        recorder.close(PATIENCE);

        let read = read_all(&dir);
        assert_eq!((read.records, read.checkpoints.len()), (all_words(after), 1));
        assert_eq!(Recording::open(&dir).unwrap().incidents().unwrap().0, [incident(State::Open)]);
    }
}

#[test]
fn a_folder_that_another_recorder_has_made_again_is_left_to_it() {
    let (home, records) = (tempdir().unwrap(), night(0..8));
    let (dir, (before, after)) = (home.path().join("data"), records.split_at(records.len() / 2));
    let (first, _) = Recorder::open(&dir, Retention::default()).unwrap();
    feed(&first, before);
    assert!(first.flush(PATIENCE));
    fs::rename(&dir, home.path().join("aside")).unwrap();
    let (second, _) = Recorder::open(&dir, Retention::default()).unwrap();
    feed(&second, before);

    assert!(second.flush(PATIENCE) && first.flush(PATIENCE) && first.flush(PATIENCE));
    first.incident(&incident(State::Open));
    feed(&first, after);
    assert!(first.counts().trouble().unwrap().contains("stopped"));
    first.close(PATIENCE);
    assert!(!folder::segments(&dir).unwrap()[0].sealed);
    assert_eq!(read_all(&dir).records, all_words(before));
    assert_eq!(Recording::open(&dir).unwrap().incidents().unwrap().0, []);
}
