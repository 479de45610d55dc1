//! The journal of incidents within its share of `max_size`, and logs that have no checkpoint yet.

use super::*;

/// Its journal may take 125,000 bytes.
fn small() -> Retention {
    Retention { max_size: 1_000_000, ..Retention::default() }
}

/// About 1,400 bytes. One that is resolved ended at the second of its number.
fn numbered(number: u64, state: State, severity: Severity) -> Incident {
    let ended_at = (state == State::Resolved).then(|| second(number));
    Incident { id: format!("n{number:04}"), severity, ended_at, action: "x".repeat(1000), ..incident(state) }
}

fn raise(dir: &Path, retention: Retention, incidents: impl Iterator<Item = Incident>) {
    let (recorder, _) = Recorder::open(dir, retention).unwrap();
    feed(&recorder, &night(0..1));
    for (count, incident) in incidents.enumerate() {
        recorder.incident(&incident);
        assert!(count % 20 > 0 || recorder.flush(PATIENCE));
    }
    recorder.close(PATIENCE);
}

fn kept(dir: &Path) -> Vec<Incident> {
    let (incidents, damage) = Recording::open(dir).unwrap().incidents().unwrap();
    assert_eq!(damage, []);
    incidents
}

fn journal(dir: &Path) -> Vec<u8> {
    fs::read(dir.join("incidents.jsonl")).unwrap()
}

#[test]
fn the_journal_keeps_its_share_by_giving_up_info_incidents_and_then_the_oldest() {
    let dir = tempdir().unwrap();
    let severity = |number| if number % 2 == 0 { Severity::Warning } else { Severity::Info };
    let open = numbered(0, State::Open, Severity::Info);
    let resolved = (1..=400).map(|number| numbered(number, State::Resolved, severity(number)));
    raise(dir.path(), small(), [open.clone()].into_iter().chain(resolved));

    let (kept, bytes) = (kept(dir.path()), journal(dir.path()).len());
    assert!((90_000..=125_000).contains(&bytes), "{bytes}");
    let has = |number| kept.contains(&numbered(number, State::Resolved, severity(number)));
    assert!(kept.contains(&open) && (320..=400).step_by(2).all(has));
    assert!(!(1..=200).any(has) && !has(321));
    assert!(!dir.path().join("incidents-whole.jsonl").exists());
}

#[test]
fn open_incidents_stay_even_past_the_share() {
    let dir = tempdir().unwrap();
    raise(dir.path(), small(), (0..200).map(|number| numbered(number, State::Open, Severity::Info)));
    assert_eq!(kept(dir.path()).len(), 200);
}

#[test]
fn a_journal_that_is_found_too_large_is_set_aside_whole() {
    let dir = tempdir().unwrap();
    let resolved = (0..300).map(|number| numbered(number, State::Resolved, Severity::Warning));
    raise(dir.path(), Retention::default(), resolved);
    let before = journal(dir.path());
    raise(dir.path(), small(), std::iter::empty());
    assert!(journal(dir.path()).len() <= 125_000);
    assert_eq!(fs::read(dir.path().join("incidents-whole.jsonl")).unwrap(), before);
}

#[test]
fn incidents_are_read_by_id_and_by_time_even_after_the_journal_was_replaced() {
    let dir = tempdir().unwrap();
    let resolved = |number| numbered(number, State::Resolved, Severity::Warning);
    raise(dir.path(), Retention::default(), (2..300).map(resolved));
    let (raised, _) = Recording::open(dir.path()).unwrap().raised().unwrap();
    raise(dir.path(), small(), std::iter::empty());
    assert_eq!(raised.named("n001"), Vec::from_iter((10..20).map(resolved)));
    assert_eq!(raised.during(Some(second(298)), None), [resolved(298), resolved(299)]);
    assert_eq!(raised.during(None, Some(second(0))), []);
}

#[test]
fn a_stored_log_with_no_checkpoint_yet_is_read_from_the_segment_before() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1-provisional");
    let read = read(Recording::open(&fixture).unwrap().entries(Some(second(21)), None));
    assert_eq!(read.records, all_words(&[night(0..2), night(20..22)].concat()));
    assert_eq!((read.checkpoints, read.losses), (vec!["before 0".to_owned()], vec![]));
    assert_eq!(crate::Past::in_folder(&fixture).unwrap().unjudged_epochs(), [second(20)]);
}
