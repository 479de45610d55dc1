//! What readers see of one fabric while the pipeline runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use fabricscope_engine::LinkView;
use fabricscope_history::Health;
use fabricscope_jobs::Jobs;
use fabricscope_model::{Incident, Name, Note, Severity, Silence, State, TargetStatus, Time};
use fabricscope_recording::Lookback;
use parking_lot::Mutex;

use crate::{Clock, Outlet, OutletStatus, SeriesTable, TornFiles};

/// The most resolved incidents kept in memory. The recording has them all.
const MAX_RESOLVED: usize = 5_000;
/// Those that were only `info` are counted apart, since a busy fabric has many and they must push out no other.
const MAX_RESOLVED_INFO: usize = 200;

/// The pipeline's own running totals.
#[derive(Debug, Clone, Copy, Default)]
pub struct PipelineCounts {
    /// Samples that reached the engine.
    pub samples: u64,
    /// Samples lost because the engine's queue was full.
    pub dropped_samples: u64,
    /// The engine's latest tick. It falls behind the clock if the engine cannot keep up.
    pub ticked_at: Option<Time>,
    /// The last reload, or the last reading of an inventory, failed, so older settings are in force.
    pub config_stale: bool,
    /// This is a correlator that does not own its fabric now, and so knows nothing of it.
    pub standby: bool,
    /// After a restart, the fabric is being read and the engine has not yet judged what was read.
    pub catching_up: bool,
}

/// One fabric's present state. Every lock in it is held only to copy.
pub struct Fabric {
    /// The fabric's name.
    pub name: Name,
    /// The collector's clock.
    pub clock: Clock,
    /// The latest values and facts.
    pub table: SeriesTable,
    /// The jobs that the scheduler has reported.
    pub jobs: Jobs,
    /// The state files that were set aside.
    pub torn_files: TornFiles,
    pub(crate) outlets: Vec<Arc<dyn Outlet>>,
    pub(crate) targets: Mutex<BTreeMap<Name, TargetStatus>>,
    pub(crate) counts: Mutex<PipelineCounts>,
    pub(crate) link_requests: Mutex<Vec<Sender<Arc<[LinkView]>>>>,
    incidents: Mutex<BTreeMap<String, Arc<Incident>>>,
    health: Mutex<Arc<Health>>,
    notes: Mutex<Arc<[Note]>>,
    silences: Mutex<Arc<[Silence]>>,
}

impl Fabric {
    /// A fabric of which nothing is known yet.
    pub fn new(name: Name, outlets: Vec<Arc<dyn Outlet>>) -> Self {
        Self {
            name,
            clock: Clock::start(),
            table: SeriesTable::default(),
            jobs: Jobs::default(),
            torn_files: TornFiles::default(),
            outlets,
            targets: Mutex::default(),
            counts: Mutex::default(),
            link_requests: Mutex::default(),
            incidents: Mutex::default(),
            health: Mutex::default(),
            notes: Mutex::default(),
            silences: Mutex::default(),
        }
    }

    /// Every target, in order of address.
    pub fn targets(&self) -> Vec<TargetStatus> {
        self.targets.lock().values().cloned().collect()
    }

    /// Every destination of every outlet.
    pub fn outlets(&self) -> Vec<OutletStatus> {
        self.outlets.iter().flat_map(|outlet| outlet.status()).collect()
    }

    /// How far back the recording reaches, if there is one.
    pub fn lookback(&self) -> Option<Lookback> {
        self.outlets.iter().find_map(|outlet| outlet.lookback())
    }

    /// The pipeline's running totals.
    pub fn counts(&self) -> PipelineCounts {
        *self.counts.lock()
    }

    /// Says whether the settings in force are the ones on disk and in the inventories.
    pub fn set_config_current(&self, current: bool) {
        self.counts.lock().config_stale = !current;
    }

    /// Says whether the engine is still catching up after a restart.
    pub fn set_catching_up(&self, catching_up: bool) {
        self.counts.lock().catching_up = catching_up;
    }

    /// The engine's view of every link. It is built only on request, so this blocks until the next tick;
    /// `None` means that the engine did not answer in time, or is catching up.
    pub fn links(&self) -> Option<Arc<[LinkView]>> {
        if self.counts().catching_up {
            return None;
        }
        let (reply, answer) = channel();
        self.link_requests.lock().push(reply);
        answer.recv_timeout(Duration::from_secs(10)).ok()
    }

    /// Every incident, resolved ones included, in order of detection.
    pub fn incidents(&self) -> Vec<Arc<Incident>> {
        let mut incidents: Vec<_> = self.incidents.lock().values().cloned().collect();
        incidents.sort_by_key(|incident| incident.detected_at);
        incidents
    }

    /// The incident with this id.
    pub fn incident(&self, id: &str) -> Option<Arc<Incident>> {
        self.incidents.lock().get(id).cloned()
    }

    /// The latest look at the links' history.
    pub fn health(&self) -> Arc<Health> {
        self.health.lock().clone()
    }

    /// Shows readers a new one.
    pub fn set_health(&self, health: Health) {
        let _freed_outside_the_lock = std::mem::replace(&mut *self.health.lock(), Arc::new(health));
    }

    /// People's notes, oldest first.
    pub fn notes(&self) -> Arc<[Note]> {
        self.notes.lock().clone()
    }

    /// Shows readers these notes in place of the last.
    pub fn set_notes(&self, notes: Arc<[Note]>) {
        *self.notes.lock() = notes;
    }

    /// The maintenance windows, in the order in which they were set. Some may have ended.
    pub fn silences(&self) -> Arc<[Silence]> {
        self.silences.lock().clone()
    }

    /// Shows readers these windows in place of the last.
    pub fn set_silences(&self, silences: Arc<[Silence]>) {
        *self.silences.lock() = silences;
    }

    pub(crate) fn stand_by(&self) {
        self.counts.lock().standby = true;
        self.targets.lock().clear();
        self.incidents.lock().clear();
        self.table.expire(Time::default(), |_| None);
    }

    /// Shows readers an incident's latest state.
    pub fn publish(&self, incident: impl Into<Arc<Incident>>) {
        let incident = incident.into();
        self.incidents.lock().insert(incident.id.clone(), incident);
    }

    /// Lets each open incident name the jobs that it hurts. Only the result is stored under the lock.
    pub(crate) fn name_jobs(&self) {
        for known in self.incidents().into_iter().filter(|incident| incident.state == State::Open) {
            let mut named = Incident::clone(&known);
            self.jobs.name_in(&mut named);
            if named.jobs != known.jobs {
                self.incidents
                    .lock()
                    .entry(named.id)
                    .and_modify(|latest| Arc::make_mut(latest).jobs = named.jobs);
            }
        }
    }

    /// Keeps a long run's memory flat. A replay does not call this, and so shows every incident.
    pub fn forget_old_incidents(&self) {
        let incidents = &mut *self.incidents.lock();
        let all = incidents.values().map(|one| (&*one.id, one.state, one.severity, one.ended_at));
        let outdated: Vec<_> = outdated(all).into_iter().map(str::to_owned).collect();
        outdated.iter().for_each(|id| drop(incidents.remove(id)));
    }
}

/// The ids of the resolved incidents that memory has no room for, given each one's id, state, severity and end.
pub(crate) fn outdated<'a>(
    incidents: impl Iterator<Item = (&'a str, State, Severity, Option<Time>)>,
) -> HashSet<&'a str> {
    let (mut info, mut others) = (Vec::new(), Vec::new());
    for (id, _, severity, end) in incidents.filter(|&(_, state, ..)| state == State::Resolved) {
        if severity == Severity::Info { &mut info } else { &mut others }.push((Reverse(end), id));
    }
    let mut outdated = HashSet::new();
    for (mut alike, most) in [(info, MAX_RESOLVED_INFO), (others, MAX_RESOLVED)] {
        if alike.len() > most {
            alike.sort_unstable();
            outdated.extend(alike[most..].iter().map(|&(_, id)| id));
        }
    }
    outdated
}

impl std::fmt::Debug for Fabric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fabric").field("name", &self.name).finish_non_exhaustive()
    }
}
