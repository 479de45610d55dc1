//! The pipeline's thread: stamps inputs into records, ticks, and drives the engine and the outlets.

mod resuming;

use std::collections::HashMap;
use std::mem::discriminant;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use fabricscope_engine::Engine;
use fabricscope_model::{Batch, Incident, Input, Name, Note, Origin, Record, State, Time};

use self::resuming::Restart;
use crate::identity::Identities;
use crate::inlet::{Message, reach};
use crate::presence::{PresenceLog, patience};
use crate::relay::{Publishers, Term};
use crate::restart::handover::Targets;
use crate::weight::room;
use crate::{Duty, Fabric, Inlet};

const TICK: Duration = Duration::from_millis(250);
/// Inputs gather for this long once the queue is empty, since being woken for each batch costs more than the batch.
const GATHERING: Duration = Duration::from_millis(20);
/// How often stale series are hidden and open incidents' evidence is refreshed.
const UPKEEP: Duration = Duration::from_secs(1);
/// How often outlets are reminded of the open incidents.
const REMINDER: Duration = Duration::from_secs(5);
/// Each target's state is repeated this often, as facts are, for a correlator that starts in mid-stream.
const ROLL_CALL: Duration = Duration::from_secs(300);
/// A larger batch becomes several records, each of which fits a Kafka message.
const RECORD_SAMPLES: usize = 4096;
const RECORD_FACTS: usize = 512;

#[derive(Default)]
struct Schedule {
    tick: Time,
    upkeep: Time,
    reminder: Time,
    roll_call: Time,
}

/// Whether `next` has come; if so, moves it on.
fn due(next: &mut Time, now: Time, every: Duration) -> bool {
    let due = now >= *next;
    if due {
        *next = now + every;
    }
    due
}

/// The incident with the jobs that it has named before.
fn with_jobs(fabric: &Fabric, mut incident: Incident) -> Incident {
    if let Some(before) = fabric.incident(&incident.id) {
        incident.jobs.clone_from(&before.jobs);
    }
    incident
}

pub(crate) struct Driver {
    duty: Duty,
    /// `None` while this process does not diagnose.
    engine: Option<Engine>,
    restart: Option<Restart>,
    /// The last run's targets that may turn out to be gone; `None` until they have been read.
    inherited: Option<Targets>,
    inventory_is_complete: bool,
    identities: Identities,
    presence: PresenceLog,
    /// While a correlator replays what its predecessor has judged already: what that one published.
    rehearsal: Option<Vec<Incident>>,
    /// The latest rules, cabling and silences, for a new engine.
    settings: Vec<Input>,
    publishers: Publishers,
    origin: Arc<Origin>,
    sequence: u64,
    next: Schedule,
    fabric: Arc<Fabric>,
    inlet: Arc<Inlet>,
}

impl Driver {
    pub(crate) fn new(fabric: Arc<Fabric>, inlet: Arc<Inlet>, collector: Name, duty: Duty) -> Self {
        let epoch = fabric.clock.started_at();
        fabric.counts.lock().standby = duty == Duty::Correlate;
        Self {
            duty,
            engine: None,
            restart: None,
            inherited: None,
            inventory_is_complete: false,
            identities: Identities::default(),
            presence: PresenceLog::default(),
            rehearsal: None,
            settings: Vec::new(),
            publishers: Publishers::default(),
            origin: Arc::new(Origin { fabric: fabric.name.clone(), collector, epoch }),
            sequence: 0,
            next: Schedule { roll_call: epoch + ROLL_CALL, ..Schedule::default() },
            fabric,
            inlet,
        }
    }

    /// Diagnoses with an engine that knows nothing yet.
    pub(crate) fn begin(&mut self, fabric: Name) {
        self.engine = Some(Engine::new(fabric));
    }

    /// Announces only what differs between the incidents that are `known` to the engine and the `published` ones.
    fn reconcile(&mut self, known: Vec<Incident>, published: Vec<Incident>) {
        let mut published: HashMap<_, _> = published.into_iter().map(|old| (old.id.clone(), old)).collect();
        published.values().for_each(|old| self.fabric.publish(old.clone()));
        let lost = |old: &&Incident| old.state == State::Open && known.iter().all(|new| new.id != old.id);
        self.identities = Identities::new(published.values().filter(lost).cloned().collect());
        for new in known.into_iter().rev() {
            let new = self.identities.public(new);
            let old = published.remove(&new.id).map(|old| (old.state, old.severity));
            if old.map_or(new.state == State::Open, |old| old != (new.state, new.severity)) {
                self.announce(new);
            } else {
                self.fabric.publish(with_jobs(&self.fabric, new));
            }
        }
    }

    pub(crate) fn run(mut self, queue: &Receiver<Message>) {
        let own_clock = self.duty != Duty::Correlate;
        loop {
            let patience = if own_clock { self.next.tick.since(self.fabric.clock.now()) } else { TICK };
            match queue.recv_timeout(patience).map(|first| self.take_waiting(first, queue)) {
                Ok(ControlFlow::Continue(())) => std::thread::sleep(GATHERING),
                Err(RecvTimeoutError::Timeout) if own_clock => self.advance(self.fabric.clock.now()),
                Err(RecvTimeoutError::Timeout) => self.show_links(),
                Ok(ControlFlow::Break(())) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn take_waiting(&mut self, first: Message, queue: &Receiver<Message>) -> ControlFlow<()> {
        std::iter::once(first).chain(queue.try_iter()).try_for_each(|message| self.take(message))
    }

    pub(crate) fn take(&mut self, message: Message) -> ControlFlow<()> {
        // A tick goes by the stamp of the message behind it, not by the clock. With a backlog the engine's
        // time then lags with its input, and waiting samples are not taken for silence.
        match message {
            Message::Batch { target, at, batch } => {
                self.advance(at);
                self.batch(&target, at, batch);
            }
            Message::Input(at, input) if self.duty != Duty::Correlate => {
                self.advance(at);
                self.input(at, input);
            }
            Message::Input(_, input) => self.input(self.next.tick, input),
            Message::Relayed(record) => self.relayed(record),
            Message::Term(term) => self.term(term),
            Message::Recalled(targets) => self.inherit(targets),
            Message::InventoryComplete => {
                self.inventory_is_complete = true;
                self.forget_absent_targets();
            }
            Message::Handover(handover) => self.take_over(*handover),
            Message::Stop => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    fn advance(&mut self, now: Time) {
        let tick = now.floor(TICK);
        if !due(&mut self.next.tick, tick, TICK) {
            return;
        }
        // Time stands still for the engine until it can be told which targets are gone, lest it miss them.
        if self.restart.is_none() || self.inherited.is_some() || self.sequence == 0 {
            self.stamp(tick, Input::Tick);
        }
        if self.restart.is_none() {
            self.fabric.counts.lock().ticked_at = Some(tick);
        }
        self.show_links();
        if due(&mut self.next.upkeep, tick, UPKEEP) {
            self.upkeep(tick);
        }
        if self.duty != Duty::Correlate && due(&mut self.next.roll_call, tick, ROLL_CALL) {
            for input in self.fabric.targets().iter().filter_map(|status| reach(status, false)) {
                self.stamp(tick, input);
            }
        }
    }

    fn show_links(&self) {
        let requests = std::mem::take(&mut *self.fabric.link_requests.lock());
        if !requests.is_empty() {
            let links = self.engine.as_ref().map(Engine::links).unwrap_or_default();
            requests.into_iter().for_each(|reply| drop(reply.send(links.clone())));
        }
    }

    fn upkeep(&mut self, now: Time) {
        let targets = self.fabric.targets.lock();
        let least = if self.duty == Duty::Correlate { Duration::ZERO } else { patience(Duration::ZERO) };
        self.fabric.table.expire_silent(now, least, |source| {
            targets
                .get(source)
                .map(|status| patience(status.interval))
                .or_else(|| self.publishers.patience(source, now))
        });
        let room = room(targets.len());
        drop(targets);
        self.fabric.outlets.iter().for_each(|outlet| outlet.set_room(room));

        if self.engine.is_none() || self.rehearsal.is_some() {
            return;
        }
        let mut open = self.show_open();
        if due(&mut self.next.reminder, now, REMINDER) {
            self.fabric.forget_old_incidents();
            let presences = Arc::new(self.presence.at(now));
            self.identities
                .settle(now, &presences, &open)
                .into_iter()
                .for_each(|orphan| self.announce(orphan));
            open.extend(self.identities.orphans().cloned().map(Arc::new));
            self.fabric.outlets.iter().for_each(|outlet| outlet.still_open(&open, &presences));
        }
    }

    /// Shows readers the present evidence of the open incidents, and returns those.
    fn show_open(&mut self) -> Vec<Arc<Incident>> {
        let all = self.engine.iter().flat_map(Engine::incidents);
        let open = all.filter(|incident| incident.state == State::Open);
        let open = open.map(|incident| with_jobs(&self.fabric, self.identities.public(incident.clone())));
        let open: Vec<_> = open.map(Arc::new).collect();
        open.iter().for_each(|incident| self.fabric.publish(incident.clone()));
        open
    }

    fn input(&mut self, at: Time, input: Input) {
        match &input {
            Input::Reach(reach) if reach.error.is_some() || reach.removed => {
                self.fabric
                    .table
                    .expire(at, |target| (*target != *reach.target).then_some(Duration::MAX / 2));
            }
            Input::Rules(_) | Input::Cabling(_) | Input::Silences(_) if self.duty == Duty::Correlate => {
                self.settings.retain(|old| discriminant(old) != discriminant(&input));
                self.settings.push(input.clone());
            }
            Input::Note(note) if note.incident.is_some() => {
                if let Some(restart) = &mut self.restart {
                    return restart.notes.push(note.clone());
                }
                let incident = note.incident.as_deref().map(|id| self.identities.engine_id(id).to_owned());
                return self.stamp(at, Input::Note(Arc::new(Note { incident, ..Note::clone(note) })));
            }
            _ => {}
        }
        self.stamp(at, input);
    }

    /// Takes another collector's samples and targets. Its rules, cabling and silences give way to our own.
    fn relayed(&mut self, Record { origin, at, input, .. }: Record) {
        self.advance(at);
        self.publishers.heard(&origin.collector, at);
        match input {
            Input::Batch(batch) => self.batch(&origin.collector, at, batch),
            Input::Reach(reach) => {
                let reach = self.publishers.adopt(&origin.collector, reach, &mut self.fabric.targets.lock());
                self.stamp(at, Input::Reach(reach));
            }
            _ => {}
        }
    }

    fn term(&mut self, term: Term) {
        match term {
            Term::Begins(published) => {
                (self.engine, self.rehearsal) =
                    (Some(Engine::new(self.fabric.name.clone())), Some(published));
                self.next = Schedule::default();
                self.settings.clone().into_iter().for_each(|input| self.stamp(Time::default(), input));
            }
            Term::CaughtUp => {
                let Some((engine, published)) = self.engine.take().zip(self.rehearsal.take()) else { return };
                let open: Vec<_> = published.iter().filter(|old| old.state == State::Open).collect();
                self.fabric.outlets.iter().for_each(|outlet| outlet.new_engine(&|| engine.save()));
                let known = engine.incidents().cloned().collect();
                self.engine = Some(engine);
                // The outlets saw none of the rehearsal: pages need the targets' labels, and replays the settings.
                let targets = self.fabric.targets();
                for input in
                    targets.iter().filter_map(|status| reach(status, false)).chain(self.settings.clone())
                {
                    self.stamp(self.next.tick, input);
                }
                self.fabric.outlets.iter().for_each(|outlet| outlet.inherit(&open));
                self.reconcile(known, published);
                self.fabric.counts.lock().standby = false;
            }
            Term::Ends => {
                (self.engine, self.rehearsal, self.publishers) = Default::default();
                self.fabric.outlets.iter().for_each(|outlet| outlet.stand_by());
                self.fabric.stand_by();
            }
        }
    }

    fn batch(&mut self, source: &Name, at: Time, mut batch: Batch) {
        self.inlet.release(&batch);
        self.fabric.table.admit(source, at, &mut batch);
        self.fabric.counts.lock().samples += batch.samples.len() as u64;
        if batch.samples.len() <= RECORD_SAMPLES && batch.facts.len() <= RECORD_FACTS {
            return self.stamp(at, Input::Batch(batch));
        }
        let (facts, samples) = (std::mem::take(&mut batch.facts), std::mem::take(&mut batch.samples));
        for facts in facts.chunks(RECORD_FACTS) {
            self.stamp(at, Input::Batch(Batch { facts: facts.to_vec(), ..batch.clone() }));
        }
        for samples in samples.chunks(RECORD_SAMPLES) {
            self.stamp(at, Input::Batch(Batch { samples: samples.to_vec(), ..batch.clone() }));
        }
    }

    fn stamp(&mut self, at: Time, input: Input) {
        self.presence.observe(at, &input);
        let record = Record { origin: self.origin.clone(), sequence: self.sequence, at, input };
        if let Some(restart) = &self.restart {
            self.sequence += 1;
            self.fabric.outlets.iter().for_each(|outlet| outlet.record(&record));
            return restart.feed.push(&record);
        }
        let public = self.rehearsal.is_none() && (self.engine.is_some() || self.duty == Duty::Publish);
        if public {
            self.sequence += 1;
            for outlet in &self.fabric.outlets {
                outlet.between_records(&|| self.engine.as_ref().map(Engine::save).unwrap_or_default());
                outlet.record(&record);
            }
        }
        let changes = self.engine.as_mut().map(|engine| engine.apply(&record)).unwrap_or_default();
        for change in changes.into_iter().filter(|_| public) {
            let change = self.identities.public(change);
            self.announce(change);
        }
    }

    fn announce(&self, incident: Incident) {
        let mut incident = with_jobs(&self.fabric, incident);
        self.fabric.jobs.name_in(&mut incident);
        self.fabric.outlets.iter().for_each(|outlet| outlet.incident(&incident));
        self.fabric.publish(incident);
    }
}
