//! The outlet for incident changes. It has its own producer, so a flood of samples never displaces an incident.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Name};
use fabricscope_pipeline::{Outlet, OutletHealth, OutletStatus, StateFile};
use parking_lot::Mutex;

use super::topic::Topic;
use super::{KafkaError, Options, incident_message};

/// The format of the stored changes.
const VERSION: u32 = 1;
/// A crash in an outage loses at most the changes of this long.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// Past this many bytes of changes that the producer has no room for, each incident keeps only its latest.
const MOST_UNSENT: usize = 16 << 20;

enum Order {
    Send(Box<Incident>),
    Close(Instant),
}

/// Sends incident changes to the incidents topic.
pub struct IncidentsOutlet {
    orders: mpsc::Sender<Order>,
    health: Arc<OutletHealth>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl IncidentsOutlet {
    /// Starts the producer. With a `folder`, what the broker has not taken at exit is sent at the next start.
    pub fn start(options: &Options, folder: Option<&Path>) -> Result<Self, KafkaError> {
        let topic = Topic::open(options, &options.incidents_topic, "kafka_incidents")?;
        let file = StateFile::new(folder.map(|folder| folder.join("kafka-incidents.json")), VERSION);
        let (left_over, health): (Vec<Incident>, _) = (file.load()?, topic.reports.health.clone());
        let mut sender = Sender {
            topic,
            file,
            unsent: VecDeque::new(),
            waiting: BTreeMap::new(),
            stored: false,
            changed: false,
        };
        sender.stored = !left_over.is_empty();
        left_over.into_iter().for_each(|incident| sender.send(incident));
        let (orders, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("kafka".into()).spawn(move || sender.run(&queue))?;
        Ok(Self { orders, health, thread: Mutex::new(Some(thread)) })
    }
}

impl Outlet for IncidentsOutlet {
    fn incident(&self, incident: &Incident) {
        let _already_closed = self.orders.send(Order::Send(Box::new(incident.clone())));
    }

    fn status(&self) -> Vec<OutletStatus> {
        vec![self.health.status()]
    }

    fn close(&self, deadline: Instant) {
        let _already_closed = self.orders.send(Order::Close(deadline));
        let _panic_already_printed = self.thread.lock().take().map(JoinHandle::join);
    }
}

struct Change {
    id: String,
    fabric: Name,
    json: Vec<u8>,
}

struct Sender {
    topic: Topic,
    file: StateFile,
    /// Changes that the producer has had no room for, oldest first.
    unsent: VecDeque<Change>,
    /// The latest change of each incident since the broker was last seen to have them all.
    waiting: BTreeMap<String, Incident>,
    /// Whether the file holds any change.
    stored: bool,
    /// Whether one has come since the file was written.
    changed: bool,
}

impl Sender {
    fn run(mut self, orders: &Receiver<Order>) {
        let mut next_save = Instant::now();
        loop {
            match orders.recv_timeout(next_save.saturating_duration_since(Instant::now())) {
                Ok(Order::Send(incident)) => self.send(*incident),
                Ok(Order::Close(deadline)) => {
                    self.pass_on();
                    break self.topic.flush(deadline);
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.save();
                    self.topic.tend();
                    self.pass_on();
                    next_save = Instant::now() + SAVE_EVERY;
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.save();
    }

    fn is_settled(&self) -> bool {
        self.unsent.is_empty() && self.topic.is_settled()
    }

    fn send(&mut self, incident: Incident) {
        if self.is_settled() {
            self.waiting.clear();
        }
        let (id, fabric) = (incident.id.clone(), incident.fabric.clone());
        if self.unsent.iter().map(|change| change.json.len()).sum::<usize>() > MOST_UNSENT {
            let before = self.unsent.len();
            self.unsent.retain(|change| change.id != id);
            self.topic.reports.health.lost((before - self.unsent.len()) as u64);
        }
        self.unsent.push_back(Change { id: id.clone(), fabric, json: incident_message::encode(&incident) });
        self.waiting.insert(id, incident);
        self.changed = true;
        self.pass_on();
    }

    fn pass_on(&mut self) {
        while let Some(Change { id, fabric, json }) = self.unsent.front()
            && self.topic.send(id, &[("fabric", fabric)], json, None).is_ok()
        {
            self.unsent.pop_front();
        }
    }

    fn save(&mut self) {
        if self.is_settled() {
            self.waiting.clear();
            self.changed = self.stored;
        }
        if !self.changed {
            return;
        }
        let mut waiting: Vec<_> = self.waiting.values().collect();
        waiting.sort_by_key(|incident| incident.detected_at);
        match self.file.save(&waiting) {
            Ok(()) => (self.stored, self.changed) = (!waiting.is_empty(), false),
            // The recorder reports a full disk.
            Err(error) => tracing::debug!("{error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{Culprit, State};
    use rdkafka::Message;
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::super::consumer::Messages;
    use super::*;

    const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/kafka-incidents-v1.json");

    fn stored() -> Vec<Incident> {
        StateFile::new(Some(STORED.into()), VERSION).load().unwrap()
    }

    /// One start and exit of a collector, which waits `patience` seconds for the broker.
    fn run(options: &Options, folder: &Path, changes: &[Incident], patience: u64) {
        let outlet = IncidentsOutlet::start(options, Some(folder)).unwrap();
        changes.iter().for_each(|change| outlet.incident(change));
        outlet.close(Instant::now() + Duration::from_secs(patience));
    }

    fn published(options: &Options) -> Vec<Incident> {
        let messages = Messages::open(options, &options.incidents_topic).unwrap().into_iter().flatten();
        messages.map(|message| serde_json::from_slice(message.unwrap().payload().unwrap()).unwrap()).collect()
    }

    #[test]
    fn the_last_change_outlives_restarts_in_an_outage_and_is_sent_once() {
        let (cluster, folder) = (MockCluster::new(1).unwrap(), tempfile::tempdir().unwrap());
        let options = Options { brokers: cluster.bootstrap_servers(), ..Options::default() };
        let open = stored().remove(0);
        let resolved = Incident { state: State::Resolved, ..open.clone() };
        cluster.broker_down(1).unwrap();
        run(&options, folder.path(), &[open, resolved.clone()], 0);
        run(&options, folder.path(), &[], 0);
        cluster.broker_up(1).unwrap();
        run(&options, folder.path(), &[], 120);
        run(&options, folder.path(), &[], 120);
        assert_eq!(published(&options), [resolved]);
    }

    #[test]
    fn every_change_is_sent_in_order_after_a_refusal_and_a_full_queue() {
        let cluster = MockCluster::new(1).unwrap();
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
        let properties = [("queue.buffering.max.messages".to_owned(), 2.into())].into();
        let options = Options { brokers: cluster.bootstrap_servers(), properties, ..Options::default() };
        let change = |number: u8| Incident { title: number.to_string(), ..stored().remove(0) };
        let changes: Vec<_> = (0..3).map(change).collect();
        let outlet = IncidentsOutlet::start(&options, None).unwrap();
        changes.iter().for_each(|change| outlet.incident(change));
        assert!((0..1200).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            outlet.status()[0].sent == 3
        }));
        assert_eq!((published(&options), outlet.status()[0].dropped), (changes, 0));
    }

    #[test]
    fn an_outage_ends_without_an_incident_to_send() {
        let cluster = MockCluster::new(1).unwrap();
        let options = Options { brokers: cluster.bootstrap_servers(), ..Options::default() };
        cluster.broker_down(1).unwrap();
        let outlet = IncidentsOutlet::start(&options, None).unwrap();
        let becomes = |failing: bool| {
            (0..1200).any(|_| {
                std::thread::sleep(Duration::from_millis(100));
                outlet.status()[0].error.is_some() == failing
            })
        };
        assert!(becomes(true));
        cluster.broker_up(1).unwrap();
        assert!(becomes(false));
    }

    #[test]
    fn stored_changes_of_version_1_open() {
        let [storm] = &stored()[..] else { panic!("one incident is stored") };
        assert_eq!((storm.state, &*storm.root.device), (State::Open, "gpu003"));
        assert_eq!((storm.roots().len(), storm.at_fault, storm.resolution), (1, Culprit::Unknown, None));
    }
}
