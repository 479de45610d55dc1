//! Tells the person at the terminal, or the log, when an incident opens, escalates or ends.

use std::collections::HashMap;
use std::sync::mpsc::{SyncSender, sync_channel};

use fabricscope_model::{Incident, State};
use fabricscope_pipeline::{Outlet, OutletStatus};

/// An outlet that passes news to a function on its own thread, since a terminal or a pipe can block.
pub struct Announcer(SyncSender<Incident>);

impl Announcer {
    /// Starts the thread.
    pub fn start(tell: impl Fn(&Incident) + Send + 'static) -> Self {
        let (sender, changes) = sync_channel::<Incident>(1024);
        std::thread::spawn(move || {
            let mut told = HashMap::new();
            for incident in changes {
                let status = (incident.severity, incident.cause.clone());
                let news = match incident.state {
                    State::Open => told.insert(incident.id.clone(), status.clone()) != Some(status),
                    State::Resolved => {
                        told.remove(&incident.id);
                        true
                    }
                };
                if news {
                    tell(&incident);
                }
            }
        });
        Self(sender)
    }
}

impl Outlet for Announcer {
    fn incident(&self, incident: &Incident) {
        let _nobody_is_reading = self.0.try_send(incident.clone());
    }

    fn status(&self) -> Vec<OutletStatus> {
        Vec::new()
    }
}
