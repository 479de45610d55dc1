//! A session's line to the pipeline. It gives every protocol the same status, counts and log lines.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    Batch, BatchWriter, Cost, Fact, Name, Sink, TargetCounts, TargetStatus, Time, short_host_name,
};
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::namesakes::{Claim, Namesakes, Verdict};
use crate::points::Recognised;
use crate::{Failure, FailureKind, Target};

/// The most series that one device may have. A 512-port chassis has about 50,000.
pub(crate) const MAX_SERIES: usize = 500_000;
/// Facts are repeated this often, so that a Kafka consumer can start at any offset.
const FACT_REPEAT: Duration = Duration::from_secs(300);
/// Counts alone are reported no more often than this.
const REPORT_EVERY: Duration = Duration::from_secs(1);
const MAX_NOTES: usize = 64;
const NAMESAKE_NOTE: &str = "another device reports the same name, so each is called by its domain or address; \
    give each a host name of its own, or a `name` in the inventory";
const MERGED_NOTE: &str = "another target has the same `name` and a different chassis id, so two devices are \
    taken for one; give each its own";

struct Progress {
    status: TargetStatus,
    reported_at: Time,
    facts_due: HashMap<Name, Time>,
    namesakes: Arc<RwLock<Namesakes>>,
    /// `None` until the device has a name of its own.
    claim: Option<Claim>,
    recognised: Vec<Recognised>,
}

impl Progress {
    /// Gives the device the name that is due to it now. Returns whether that is a new one.
    fn follow_verdict(&mut self) -> bool {
        let namesakes = self.namesakes.read();
        let verdict = self.claim.as_ref().and_then(|claim| namesakes.verdict(&self.status.target, claim));
        let Some(Verdict { name, is_changed, is_merged }) = verdict else { return false };
        let is_new = std::mem::replace(&mut self.status.device, name.clone()) != *name;
        if *is_changed {
            add_note(&mut self.status, NAMESAKE_NOTE.into(), true);
        }
        if *is_merged {
            add_note(&mut self.status, MERGED_NOTE.into(), true);
        }
        is_new
    }

    /// Whether these facts, or another target's, show that the device needs another name.
    fn is_renamed_by(&mut self, facts: &[Fact]) -> bool {
        if let Some(claim) = &mut self.claim
            && claim.learn(facts)
        {
            self.namesakes.write().enter(&self.status.target, claim);
        }
        self.follow_verdict()
    }
}

fn add_note(status: &mut TargetStatus, text: String, log: bool) {
    if status.notes.len() < MAX_NOTES && !status.notes.contains(&text) {
        if log {
            tracing::warn!("{}: {text}", status.device);
        }
        status.notes.push(text);
    }
}

/// One target's settings and output. Clones share them, so a session may use several tasks or threads.
#[derive(Clone)]
pub struct Feed {
    target: Arc<Target>,
    sink: Arc<dyn Sink>,
    progress: Arc<Mutex<Progress>>,
    once: bool,
}

impl Feed {
    /// A feed from `target` to `sink`. With `once`, a session ends when it has read everything one time.
    pub fn new(target: Arc<Target>, sink: Arc<dyn Sink>, once: bool) -> Self {
        let status = TargetStatus {
            target: target.address.to_string().into(),
            device: target.name.clone().unwrap_or_else(|| target.address.device_name().into()),
            protocol: target.address.protocol(),
            platform: None,
            up: false,
            error: None,
            notes: Vec::new(),
            last_sample_at: None,
            interval: target.interval,
            labels: target.labels.clone(),
            counts: TargetCounts::default(),
            cost: None,
        };
        sink.report(&status);
        let progress = Progress {
            status,
            reported_at: sink.now(),
            facts_due: HashMap::new(),
            namesakes: Arc::default(),
            claim: None,
            recognised: Vec::new(),
        };
        Self { target, sink, progress: Arc::new(Mutex::new(progress)), once }
    }

    /// Has the device's name compared with those of the other feeds that share `namesakes`.
    pub(crate) fn among(self, namesakes: &Arc<RwLock<Namesakes>>) -> Self {
        self.progress.lock().namesakes = namesakes.clone();
        self
    }

    /// Gives up the claim to the device's name.
    pub(crate) fn leave(&self) {
        let Progress { status, namesakes, claim, .. } = &mut *self.progress.lock();
        if let Some(claim) = claim.take() {
            namesakes.write().leave(&status.target, &claim);
        }
    }

    /// The target's settings.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether to return after one full reading, slow tables included.
    pub fn once(&self) -> bool {
        self.once
    }

    /// The collector's clock. Stamp a reading when it is read, not when it is delivered.
    pub fn now(&self) -> Time {
        self.sink.now()
    }

    /// The status as it stands.
    pub fn status(&self) -> TargetStatus {
        self.progress.lock().status.clone()
    }

    /// Settles the device's name: the inventory's, else the reported one without its domain, else the address.
    /// One that another device reports too gets its domain or its address.
    pub fn name_device(&self, reported: Option<&str>) -> Name {
        let reported = reported.filter(|name| !short_host_name(name).is_empty());
        self.claim(self.target.name.as_deref().or(reported).map(|name| Claim::new(&self.target, name)))
    }

    /// The same for a name that an agent has already settled, which keeps any domain.
    pub(crate) fn name_device_in_full(&self, called: &str) -> Name {
        self.claim(Some(Claim::new(&self.target, called).in_full()))
    }

    fn claim(&self, claim: Option<Claim>) -> Name {
        let is_known =
            |new: &Claim| self.progress.lock().claim.as_ref().is_some_and(|old| old.has_name_of(new));
        if let Some(claim) = claim.filter(|claim| !is_known(claim)) {
            self.leave();
            let progress = &mut *self.progress.lock();
            progress.namesakes.write().enter(&progress.status.target, &claim);
            progress.claim = Some(claim);
        }
        let mut progress = self.progress.lock();
        progress.follow_verdict();
        progress.status.device.clone()
    }

    /// Says which profile reads the target.
    pub fn set_platform(&self, profile: &str) {
        self.progress.lock().status.platform = Some(profile.to_owned());
    }

    /// Says which other collectors' devices the target shows.
    pub(crate) fn set_recognised(&self, recognised: Vec<Recognised>) {
        let kinds: Vec<_> =
            recognised.iter().map(|kind| format!("{} via {}", kind.profile, kind.collector)).collect();
        self.set_platform(&kinds.join(", "));
        self.progress.lock().recognised = recognised;
    }

    pub(crate) fn recognised(&self) -> Vec<Recognised> {
        self.progress.lock().recognised.clone()
    }

    /// Says how often samples are due, where that is not ours to set.
    pub(crate) fn set_interval(&self, interval: Duration) {
        let status = &mut self.progress.lock().status;
        status.interval = interval;
        self.sink.report(status);
    }

    /// Says, once, what cannot be read although the target answers, and what to do about it.
    pub fn note(&self, text: impl Into<String>) {
        add_note(&mut self.progress.lock().status, text.into(), !self.once);
    }

    /// Takes back the notes that start with `subject`, since they no longer hold.
    pub(crate) fn withdraw_notes(&self, subject: &str) {
        self.progress.lock().status.notes.retain(|note| !note.starts_with(subject));
    }

    pub(crate) fn set_cost(&self, cost: Cost) {
        self.progress.lock().status.cost = Some(cost);
    }

    /// Counts values or replies that could not be read.
    pub fn count_bad(&self, values: u64) {
        self.progress.lock().status.counts.bad_values += values;
    }

    /// Counts values that map to no signal or to no port.
    pub fn count_unmapped(&self, values: u64) {
        self.progress.lock().status.counts.unmapped += values;
    }

    /// Sends what `writer` holds, as read at time `at`, and marks the target as up.
    ///
    /// An empty batch is a sign of life: the series of a writer that is silent for several intervals go stale.
    pub fn deliver(
        &self,
        writer: &mut BatchWriter,
        at: Time,
        device_time: Option<Time>,
    ) -> Result<(), Failure> {
        let device = writer.device().clone();
        if writer.layout().ids().len() > MAX_SERIES {
            return Err(Failure::new(
                FailureKind::Limit,
                format!("{device} has more than {MAX_SERIES} series"),
            ));
        }
        let progress = &mut *self.progress.lock();
        if progress.status.device == device && progress.is_renamed_by(writer.pending_facts()) {
            return Err(Failure::new(
                FailureKind::Renamed,
                format!("{device} is now {}", progress.status.device),
            ));
        }
        let due = progress.facts_due.entry(device.clone()).or_insert(at + FACT_REPEAT);
        if *due <= at {
            writer.repeat_facts();
            *due = at + FACT_REPEAT;
        }
        if !self.send(progress, at, writer.take(device_time)) {
            progress.facts_due.insert(device, at);
        }
        Ok(())
    }

    /// Sends a batch that was made for another feed.
    pub(crate) fn relay(&self, batch: Batch) {
        self.send(&mut self.progress.lock(), self.now(), batch);
    }

    /// Returns false if the batch is lost.
    fn send(&self, Progress { status, reported_at, .. }: &mut Progress, at: Time, batch: Batch) -> bool {
        if !batch.samples.is_empty() {
            status.counts.samples += batch.samples.len() as u64;
            status.last_sample_at = Some(at);
        }
        let came_up = !std::mem::replace(&mut status.up, true);
        if status.error.take().is_some() {
            tracing::info!("{} ({}) answers again", status.device, status.target);
        }
        if came_up || at.since(*reported_at) >= REPORT_EVERY {
            self.sink.report(status);
            *reported_at = at;
        }
        self.sink.deliver(&status.target, at, batch)
    }

    /// Marks the target as down. The reason is logged when it changes, not at every redial.
    pub(crate) fn fail(&self, failure: &Failure) {
        let status = &mut self.progress.lock().status;
        let reason = failure.to_string();
        if status.error.as_ref() != Some(&reason) && !self.once {
            tracing::warn!("{} ({}): {reason}", status.device, status.target);
        }
        (status.up, status.error) = (false, Some(reason));
        status.counts.failures += 1;
        self.sink.report(status);
    }
}

#[cfg(test)]
pub(crate) mod testing {
    use std::time::SystemTime;

    use fabricscope_model::{FactKey, Quality, Signal};

    use super::*;

    /// A sink that keeps what it is given.
    #[derive(Default)]
    pub(crate) struct Capture(pub(crate) Mutex<Vec<Batch>>);

    impl Capture {
        pub(crate) fn feed(target: Target, once: bool) -> (Feed, Arc<Self>) {
            let capture = Arc::new(Self::default());
            (Feed::new(Arc::new(target), capture.clone(), once), capture)
        }

        /// The latest value of a series in its published unit, unless it is gone or saturated.
        pub(crate) fn value(&self, port: &str, signal: Signal, index: Option<u8>) -> Option<f64> {
            let batches = self.0.lock();
            let all = batches.iter().flat_map(Batch::named);
            let (_, last) =
                all.filter(|(s, _)| (&**s.port, s.signal, s.index) == (port, signal, index)).last()?;
            matches!(last.quality, Quality::Good | Quality::Restarted)
                .then(|| last.value.to_f64(signal.kind()))
        }

        /// The latest value of a fact, unless it was withdrawn.
        pub(crate) fn fact(&self, port: Option<&str>, key: FactKey) -> Option<String> {
            let batches = self.0.lock();
            let mut all = batches.iter().flat_map(|batch| &batch.facts);
            let last = all.rfind(|fact| (fact.port.as_deref(), fact.key) == (port, key))?;
            (!last.value.is_empty()).then(|| last.value.to_string())
        }
    }

    impl Sink for Capture {
        fn now(&self) -> Time {
            Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap()
        }

        fn deliver(&self, _: &Name, _: Time, batch: Batch) -> bool {
            self.0.lock().push(batch);
            true
        }

        fn report(&self, _: &TargetStatus) {}

        fn forget(&self, _: &str) {}
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{FactKey, Protocol, Signal, Value};

    use super::testing::Capture;
    use super::*;

    fn leaf() -> Target {
        Target::new("snmp://127.0.0.1:1161".parse().unwrap())
    }

    #[test]
    fn the_inventory_name_wins_then_the_reported_one_then_the_address() {
        let (feed, _) = Capture::feed(leaf(), true);
        assert_eq!(&*feed.name_device(None), "127.0.0.1:1161");
        assert_eq!(&*feed.name_device(Some("leaf3.dc1.example")), "leaf3");
        let (named, _) = Capture::feed(Target { name: Some("leaf03".into()), ..leaf() }, true);
        assert_eq!(&*named.name_device(Some("leaf3")), "leaf03");
    }

    #[test]
    fn facts_are_repeated_for_late_consumers() {
        let (feed, capture) = Capture::feed(leaf(), false);
        let mut writer = BatchWriter::new("leaf03", Protocol::Snmp);
        writer.fact(None, FactKey::Role, None, "switch");
        writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(5));
        for seconds in [0, 1, 301] {
            feed.deliver(&mut writer, Time::from_secs(seconds), None).unwrap();
        }
        assert_eq!(capture.0.lock().iter().map(|batch| batch.facts.len()).collect::<Vec<_>>(), [1, 0, 1]);
        assert_eq!(capture.fact(None, FactKey::Role).as_deref(), Some("switch"));
        assert_eq!(capture.value("Ethernet1", Signal::RxBytes, None), Some(5.0));
    }

    #[test]
    fn a_namesake_is_found_before_its_first_batch_leaves_and_both_start_again() {
        let namesakes = Arc::default();
        let [(first, _), (second, capture)] = ["gnmi://127.0.0.1:1", "snmp://127.0.0.1:2"].map(|address| {
            let (feed, capture) = Capture::feed(Target::new(address.parse().unwrap()), false);
            (feed.among(&namesakes), capture)
        });
        let deliver = |feed: &Feed, name: Name, chassis| {
            let mut writer = BatchWriter::new(name, Protocol::Snmp);
            writer.fact(None, FactKey::ChassisId, None, chassis);
            feed.deliver(&mut writer, feed.now(), None).map_err(|failure| failure.kind)
        };
        let name = |feed: &Feed| feed.name_device(Some("leaf01"));
        assert_eq!(deliver(&first, name(&first), "A"), Ok(()));
        assert_eq!(deliver(&second, name(&second), "B"), Err(FailureKind::Renamed));
        assert_eq!(deliver(&first, "leaf01".into(), "A"), Err(FailureKind::Renamed));
        assert_eq!(deliver(&second, name(&second), "B"), Ok(()));
        let sent: Vec<_> = capture.0.lock().iter().map(|batch| batch.device.to_string()).collect();
        assert_eq!(sent, ["leaf01@127.0.0.1:2"]);
        assert_eq!(first.status().notes, [NAMESAKE_NOTE]);
    }
}
