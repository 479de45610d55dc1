//! The tasks that take readings. Each delivers to the same sink, and so to the same page.

use std::sync::Arc;

use fabricscope_model::Sink;
use fabricscope_sources::mesh::Mesh;
use fabricscope_sources::{Target, host};
use tokio::task::JoinHandle;

use crate::config::Config;

/// The running readers. They end with the runtime.
pub struct Readers {
    sink: Arc<dyn Sink>,
    host: Option<(Target, JoinHandle<()>)>,
    mesh: Mesh,
}

impl Readers {
    /// None runs yet.
    pub fn new(sink: Arc<dyn Sink>) -> Self {
        Self { mesh: Mesh::new(sink.clone()), sink, host: None }
    }

    /// Restarts a reader only if its settings have changed, since it then forgets which NICs it has seen.
    pub async fn follow(&mut self, config: &Config) {
        self.mesh.follow(config.mesh.as_ref());
        let wanted = self.mesh.name(config.host.clone());
        if let Some((target, task)) = self.host.take_if(|(target, _)| *target != wanted) {
            task.abort();
            // Its last report must come before the sink forgets it.
            let _cancelled = task.await;
            self.sink.forget(&target.address.to_string());
        }
        self.host.get_or_insert_with(|| {
            (wanted.clone(), tokio::spawn(host::watch(wanted, config.profiles.clone(), self.sink.clone())))
        });
    }

    /// Waits until the mesh's list has given the host another name, which [`Self::follow`] puts into effect.
    pub async fn renamed(&mut self) {
        self.mesh.renamed().await;
    }
}
