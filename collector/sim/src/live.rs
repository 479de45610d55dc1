//! A simulation that keeps up with the clock, behind its servers.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use fabricscope_model::{Cable, PortRef, Time};
use tokio::sync::watch;

use crate::scenario::Scenario;
use crate::serve::{Dialect, Servers, Target};
use crate::simulation::Simulation;
use crate::snapshot::{Position, Snapshot};
use crate::truth::{Place, Truth};

/// A fabric too large for the machine falls behind, but still shows a new snapshot after this many steps.
const MOST_STEPS_UNSEEN: usize = 10;

/// A fabric served on loopback in real time, until this is dropped. Ports go by their dialects' names.
pub struct Live {
    servers: Servers,
    cables: Vec<Cable>,
    truth: Vec<Truth>,
    _running: mpsc::Sender<()>,
}

impl Live {
    /// Starts the scenario now. The switches take the `dialects` in turn, or the default one if there are none.
    pub async fn start(scenario: Scenario, dialects: &[Dialect]) -> io::Result<Self> {
        let (started, since_1970) =
            (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().map_err(io::Error::other)?);
        let simulation = Simulation::new(scenario, Time::default() + since_1970);
        let first = Arc::new(simulation.snapshot());
        let (snapshots, latest) = watch::channel(first.clone());
        let servers = Servers::start(latest, dialects).await?;

        let names = served_names(&first, &servers);
        let (mut cables, mut truth) = (simulation.cables(), simulation.truth_when_served());
        for end in cables.iter_mut().flat_map(|cable| [&mut cable.end, &mut cable.peer]) {
            *end = names[end].clone();
        }
        for Truth { root, other_roots, cycle, .. } in &mut truth {
            for Place { device, port } in other_roots.iter_mut().chain(cycle).chain([root]) {
                *port = port.take().map(|port| names[&PortRef::new(device.clone(), port)].port.clone());
            }
        }

        let (running, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("simulation".to_owned());
        thread.spawn(move || keep_time(simulation, started, &snapshots, &stopped))?;
        Ok(Self { servers, cables, truth, _running: running })
    }

    /// Where to read the devices.
    pub fn targets(&self) -> &[Target] {
        self.servers.targets()
    }

    /// The cabling plan.
    pub fn cables(&self) -> &[Cable] {
        &self.cables
    }

    /// The faults that start within the scenario's duration, or within a day if none was set.
    pub fn truth(&self) -> &[Truth] {
        &self.truth
    }
}

fn served_names(snapshot: &Snapshot, servers: &Servers) -> HashMap<PortRef, PortRef> {
    let mut names = HashMap::new();
    for (device, state) in snapshot.devices.iter().enumerate() {
        for (port, own) in state.ports.iter().enumerate() {
            names.insert(
                PortRef::new(state.name.clone(), own.name.clone()),
                servers.port(Position { device, port }),
            );
        }
    }
    names
}

fn keep_time(
    mut simulation: Simulation,
    started: Instant,
    snapshots: &watch::Sender<Arc<Snapshot>>,
    stopped: &mpsc::Receiver<()>,
) {
    let wait =
        |simulation: &Simulation| (simulation.elapsed() + Simulation::STEP).saturating_sub(started.elapsed());
    while stopped.recv_timeout(wait(&simulation)) == Err(mpsc::RecvTimeoutError::Timeout) {
        for _ in 0..MOST_STEPS_UNSEEN {
            if wait(&simulation).is_zero() {
                simulation.step();
            }
        }
        snapshots.send_replace(Arc::new(simulation.snapshot()));
    }
}
