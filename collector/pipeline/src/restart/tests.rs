//! Restarts, with the two threads' steps taken in a set order and on a made-up clock.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use fabricscope_model::*;
use fabricscope_recording::{Entry, Recording, Retention};
use parking_lot::Mutex;
use tempfile::tempdir;

use super::CatchUp;
use crate::driver::Driver;
use crate::inlet::Message;
use crate::{Duty, Fabric, Inlet, Memory, Outlet, OutletStatus, Replayer};

const IN_MEMORY: usize = usize::MAX;
const ON_DISK: usize = 0;

type Change = (String, State, Severity, Time);

fn change(incident: &Incident) -> Change {
    (incident.id.clone(), incident.state, incident.severity, incident.detected_at)
}

#[derive(Default)]
struct Pages(Mutex<Vec<Change>>);

impl Outlet for Pages {
    fn incident(&self, incident: &Incident) {
        self.0.lock().push(change(incident));
    }

    fn status(&self) -> Vec<OutletStatus> {
        Vec::new()
    }
}

fn second(number: u64) -> Time {
    Time::from_secs(4_000_000_000) + Duration::from_secs(number)
}

struct Run {
    driver: Driver,
    inlet: Arc<Inlet>,
    queue: Receiver<Message>,
    catch_up: Option<CatchUp>,
    pages: Arc<Pages>,
}

impl Run {
    fn start(folder: &Path, most_held: usize) -> Self {
        let retention = Retention { segment: Duration::from_secs(86_400), ..Retention::default() };
        let (memory, recorder) = Memory::open(folder, retention, &"lab".into()).unwrap();
        let pages = Arc::new(Pages::default());
        let fabric = Arc::new(Fabric::new("lab".into(), vec![recorder, pages.clone()]));
        let (inlet, queue) = Inlet::new(fabric.clone());
        let inlet = Arc::new(inlet);
        let mut driver = Driver::new(fabric, inlet.clone(), "c1".into(), Duty::Standalone);
        let mut catch_up = memory.earlier.map(|earlier| CatchUp::new(earlier, inlet.clone()));
        match &mut catch_up {
            Some(catch_up) => driver.await_engine(catch_up.open_backlog_of(most_held)),
            None => driver.begin(memory.fabric),
        }
        Self { driver, inlet, queue, catch_up, pages }
    }

    /// A restart that has got as far as the last run's targets.
    fn restart(folder: &Path, most_held: usize) -> Self {
        let mut run = Self::start(folder, most_held);
        run.recall_targets();
        run
    }

    fn settle(&mut self) {
        self.queue.try_iter().for_each(|message| assert!(self.driver.take(message).is_continue()));
    }

    fn recall_targets(&mut self) {
        self.catch_up.as_ref().unwrap().recall_targets();
        self.settle();
    }

    /// The hand-over waits in the queue, behind nothing.
    fn bring_engine(&mut self) -> Message {
        self.catch_up.take().unwrap().bring_engine();
        self.queue.try_recv().unwrap()
    }

    fn hand_over(&mut self, handover: Message) {
        assert!(self.inlet.fabric.counts().catching_up && self.pages.0.lock().is_empty());
        assert!(self.driver.take(handover).is_continue());
        assert!(!self.inlet.fabric.counts().catching_up);
    }

    fn catch_up(&mut self) {
        let handover = self.bring_engine();
        self.hand_over(handover);
    }

    /// Reads a host once a second. Its link goes down five times at each of the `flaps`.
    fn read(&mut self, host: &str, seconds: std::ops::Range<u64>, flaps: &[u64]) {
        let mut writer = BatchWriter::new(host, Protocol::Host);
        writer.fact(None, FactKey::Role, None, "host");
        let (target, interval, labels) = (Name::from(host), Duration::from_secs(1), Labels::new());
        let (device, error) = (target.clone(), None);
        let reach = Reach { target: target.clone(), device, error, removed: false, interval, labels };
        self.inlet.send(Message::Input(second(seconds.start), Input::Reach(reach)));
        for now in seconds {
            let downs = 5 * flaps.iter().filter(|&&flap| flap <= now).count() as u64;
            writer.sample("eth0", Signal::LinkUp, None, Value::gauge(1.0));
            writer.sample("eth0", Signal::LinkDowns, None, Value::counter(downs));
            assert!(self.inlet.deliver(&target, second(now), writer.take(None)));
        }
        self.settle();
    }

    /// Gives what was announced.
    fn stop(self) -> Vec<Change> {
        assert_eq!(self.inlet.fabric.counts().dropped_samples, 0);
        self.inlet.fabric.outlets.iter().for_each(|outlet| outlet.close(Instant::now()));
        self.pages.0.lock().clone()
    }
}

/// The changes that a replay gives, from the segment that holds this second on.
fn replayed(folder: &Path, from: u64) -> Vec<Change> {
    let mut replayer = Replayer::default();
    let entries = Recording::open(folder).unwrap().entries(Some(second(from)), None).map(Result::unwrap);
    let entries = entries.inspect(|entry| assert!(!matches!(entry, Entry::Loss(_)), "{entry:?}"));
    entries.flat_map(|entry| replayer.play(&entry).changes).map(|incident| change(&incident)).collect()
}

/// When each incident opened and ended, without the changes in between.
fn lives(changes: &[Change]) -> Vec<(&str, State)> {
    let mut lives: Vec<_> = changes.iter().map(|change| (&*change.0, change.1)).collect();
    lives.dedup();
    lives
}

fn states(changes: &[Change]) -> Vec<State> {
    lives(changes).into_iter().map(|(_, state)| state).collect()
}

fn first_run(folder: &Path, flaps: &[u64]) -> Vec<Change> {
    let mut run = Run::start(folder, IN_MEMORY);
    run.read("gpu1", 0..60, flaps);
    run.stop()
}

#[test]
fn what_is_collected_while_catching_up_is_judged_as_if_the_collector_had_waited() {
    let flaps = [30, 4_000];
    let announced = |most_held, engine_comes_at: u64| {
        let folder = tempdir().unwrap();
        let before = first_run(folder.path(), &flaps);
        let mut run = Run::restart(folder.path(), most_held);
        run.read("gpu1", 62..engine_comes_at, &flaps);
        let handover = run.bring_engine();
        run.read("gpu1", engine_comes_at..engine_comes_at + 5, &flaps);
        run.hand_over(handover);
        run.read("gpu1", engine_comes_at + 5..4_100, &flaps);
        let after = run.stop();
        assert_eq!(replayed(folder.path(), 100), after, "the new segment replays alone");
        let all = [before, after].concat();
        assert_eq!(replayed(folder.path(), 0), all);
        all
    };
    let at_once = announced(IN_MEMORY, 62);
    assert_eq!(states(&at_once)[..3], [State::Open, State::Resolved, State::Open]);
    for (most_held, engine_comes_at) in [(IN_MEMORY, 4_050), (ON_DISK, 4_050), (ON_DISK, 3_998), (500, 4_050)]
    {
        assert_eq!(announced(most_held, engine_comes_at), at_once, "{most_held}, {engine_comes_at}");
    }
}

#[test]
fn runs_that_end_before_they_have_caught_up_lose_no_page_and_double_none() {
    let (folder, flaps) = (tempdir().unwrap(), [100, 4_000]);
    assert_eq!(first_run(folder.path(), &flaps), []);
    for seconds in [62..200, 202..4_050] {
        let mut run = Run::restart(folder.path(), IN_MEMORY);
        run.read("gpu1", seconds, &flaps);
        assert_eq!(run.stop(), []);
    }
    let mut run = Run::restart(folder.path(), IN_MEMORY);
    run.read("gpu1", 4_052..4_060, &flaps);
    run.catch_up();
    let announced = run.stop();
    assert_eq!(states(&announced), [State::Open, State::Resolved, State::Open]);
    let whole = replayed(folder.path(), 0);
    assert_eq!(lives(&whole), lives(&announced));
    assert_eq!(replayed(folder.path(), 300), whole, "a segment with no checkpoint is led up to");

    let mut run = Run::restart(folder.path(), IN_MEMORY);
    run.read("gpu1", 4_062..4_070, &flaps);
    run.catch_up();
    assert_eq!(run.inlet.fabric.incidents().len(), 2);
    assert_eq!(run.stop(), []);
}

#[test]
fn a_target_that_left_the_inventory_is_no_fault_however_late_that_is_found() {
    let folder = tempdir().unwrap();
    first_run(folder.path(), &[]);
    let mut run = Run::start(folder.path(), IN_MEMORY);
    run.inlet.send(Message::InventoryComplete);
    run.read("gpu2", 61..400, &[]);
    run.recall_targets();
    run.read("gpu2", 400..800, &[]);
    run.catch_up();
    assert_eq!(run.stop(), []);
}

#[test]
fn samples_that_neither_memory_nor_the_recording_has_are_counted() {
    let folder = tempdir().unwrap();
    first_run(folder.path(), &[]);
    let mut run = Run::restart(folder.path(), ON_DISK);
    run.inlet.fabric.outlets[0].close(Instant::now());
    run.read("gpu1", 62..73, &[]);
    run.catch_up();
    // The first batch has a fact, and so stays in memory.
    assert_eq!(run.inlet.fabric.counts().dropped_samples, 20);
}

#[test]
fn another_fabrics_folder_is_refused_at_once() {
    let folder = tempdir().unwrap();
    first_run(folder.path(), &[]);
    let refusal = Memory::open(folder.path(), Retention::default(), &"hall2".into()).err().unwrap();
    assert!(refusal.to_string().contains("it holds fabric \"lab\""), "{refusal}");
}
