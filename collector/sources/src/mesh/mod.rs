//! This host's side of the probe mesh: small UDP probes to the NICs that [`fabricscope_model::mesh::peers`] chooses.
//!
//! One thread serves every NIC on one tick. The `exchange` decides what is sent and what it means, and does no I/O
//! but through a `Wire`; `socket` is the real one. `worker` finds this host's NICs, and `report` publishes them.

mod clock;
mod exchange;
mod identity;
mod list;
mod message;
mod path;
mod proof;
mod rail;
mod report;
mod route;
mod socket;
#[cfg(test)]
mod tests;
mod timing;
mod wire;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use fabricscope_model::{Labels, Name, Sink};
use tokio::sync::watch;

pub use self::list::List;
#[cfg(feature = "fuzz")]
pub use self::message::fuzz_message;
use self::worker::Worker;
use crate::{Address, Target};

/// The mesh's name among the targets.
pub const TARGET: &str = "mesh:";

/// Whom to probe, and how. A reload restarts the probes only if it no longer compares equal.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// The list that every host shares.
    pub list: Arc<List>,
    /// The probes' traffic class.
    pub dscp: u8,
    /// The first of each NIC's UDP ports.
    pub first_port: u16,
    /// The name that was configured for this host.
    pub name: Option<Name>,
    /// How often results are published.
    pub interval: Duration,
    /// The host's labels.
    pub labels: Labels,
}

struct Running {
    settings: Settings,
    /// The thread ends when this is dropped, and first withdraws its results if it is sent something.
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

/// The probes of this host, if it has any. Dropping it stops them.
pub struct Mesh {
    sink: Arc<dyn Sink>,
    running: Option<Running>,
    /// The list's name for this host, where that is not its host name.
    alias: (watch::Sender<Option<Name>>, watch::Receiver<Option<Name>>),
}

impl Mesh {
    /// Opens nothing until it is given settings.
    pub fn new(sink: Arc<dyn Sink>) -> Self {
        Self { sink, running: None, alias: watch::channel(None) }
    }

    /// Starts, restarts or stops the probes.
    pub fn follow(&mut self, settings: Option<&Settings>) {
        if self.running.as_ref().map(|running| &running.settings) == settings {
            return;
        }
        if let Some(Running { stop, thread, .. }) = self.running.take() {
            // Its ports must be free, and its last report must come before the sink forgets it.
            let _it_has_ended = (stop.send(()), thread.join());
            self.sink.forget(TARGET);
        }
        match settings {
            Some(settings) => self.start(settings.clone()),
            None => drop(self.alias.0.send_replace(None)),
        }
    }

    fn start(&mut self, settings: Settings) {
        let (stop, stopped) = channel();
        let started =
            Worker::new(settings.clone(), self.sink.clone(), self.alias.0.clone()).and_then(|worker| {
                std::thread::Builder::new().name("mesh".into()).spawn(move || worker.run(&stopped))
            });
        match started {
            Ok(thread) => self.running = Some(Running { settings, stop, thread }),
            Err(error) => tracing::error!("cannot start the mesh: {error}"),
        }
    }

    /// Gives `host:` the name that its probes go by, so that both are one device. Other targets stay as they are.
    pub fn name(&self, mut target: Target) -> Target {
        if target.address == Address::Host && target.name.is_none() {
            target.name.clone_from(&self.alias.1.borrow());
        }
        target
    }

    /// Waits until [`Self::name`] may give another name, as when a listed NIC comes up late.
    pub async fn renamed(&mut self) {
        let _we_hold_a_sender = self.alias.1.changed().await;
    }
}
