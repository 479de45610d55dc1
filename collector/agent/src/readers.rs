//! The tasks that take readings. Each delivers to the same sink, and so to the same page.

use std::sync::Arc;

use fabricscope_model::Sink;
use fabricscope_sources::{Target, host};
use tokio::task::JoinHandle;

use crate::config::Config;

/// The running readers. They end with the runtime.
pub struct Readers {
    sink: Arc<dyn Sink>,
    host: (Target, JoinHandle<()>),
}

impl Readers {
    pub fn start(config: &Config, sink: Arc<dyn Sink>) -> Self {
        let task = tokio::spawn(host::watch(config.host.clone(), config.profiles.clone(), sink.clone()));
        Self { sink, host: (config.host.clone(), task) }
    }

    /// Restarts a reader only if its settings have changed, since it then forgets which NICs it has seen.
    pub async fn follow(&mut self, config: &Config) {
        let (target, task) = &mut self.host;
        if *target != config.host {
            task.abort();
            // Its last report must come before the sink forgets it.
            let _cancelled = task.await;
            self.sink.forget(&target.address.to_string());
            *self = Self::start(config, self.sink.clone());
        }
    }
}
