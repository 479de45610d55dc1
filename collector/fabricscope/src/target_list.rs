//! Keeps the running targets in step with the configuration and its inventories.

use std::collections::HashSet;

use anyhow::Result;
use fabricscope_sources::Target;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};

use crate::config::{Config, Inventory, Shard};

/// The configured targets, and each inventory's last good list.
pub struct TargetList {
    shard: Option<Shard>,
    fixed: Vec<Target>,
    lists: Vec<List>,
    readings: mpsc::Receiver<(usize, Result<Vec<Target>>)>,
    _readers: JoinSet<()>,
}

struct List {
    place: String,
    targets: Vec<Target>,
    error: Option<String>,
    /// Whether it has been read, well or badly.
    tried: bool,
}

async fn read(inventory: Inventory) -> Result<Vec<Target>> {
    spawn_blocking(move || inventory.read()).await?
}

impl TargetList {
    /// Reads each inventory file, which must be good. Servers are asked in the background; until one answers,
    /// the list that `previous` had from it stands.
    pub async fn start(config: &Config, previous: Option<&Self>) -> Result<Self> {
        let (sender, readings) = mpsc::channel(1);
        let (mut lists, mut readers) = (Vec::new(), JoinSet::new());
        for (position, inventory) in config.inventories.iter().cloned().enumerate() {
            let place = inventory.to_string();
            let targets = if inventory.is_remote() {
                let known = previous
                    .and_then(|target_list| target_list.lists.get(position))
                    .filter(|list| list.place == place);
                known.map(|list| list.targets.clone()).unwrap_or_default()
            } else {
                read(inventory.clone()).await?
            };
            lists.push(List { place, targets, error: None, tried: !inventory.is_remote() });
            let sender = sender.clone();
            readers.spawn(async move {
                while sender.send((position, read(inventory.clone()).await)).await.is_ok() {
                    tokio::time::sleep(inventory.refresh).await;
                }
            });
        }
        Ok(Self { shard: config.shard, fixed: config.targets.clone(), lists, readings, _readers: readers })
    }

    /// This collector's share of the targets. Of two with one address, the first stands.
    pub fn targets(&self) -> Vec<Target> {
        let mut seen = HashSet::new();
        let all = self.fixed.iter().chain(self.lists.iter().flat_map(|list| &list.targets));
        let share = all.filter(|target| self.shard.is_none_or(|shard| shard.takes(target)));
        share.filter(|target| seen.insert(target.address.to_string())).cloned().collect()
    }

    /// Whether every inventory's last reading was good.
    pub fn is_current(&self) -> bool {
        self.lists.iter().all(|list| list.error.is_none())
    }

    /// Whether every inventory has been read, and read well.
    pub fn is_complete(&self) -> bool {
        self.is_current() && self.lists.iter().all(|list| list.tried)
    }

    /// Waits until an inventory's targets change, or it starts or stops failing.
    pub async fn changed(&mut self) {
        while let Some((position, reading)) = self.readings.recv().await {
            let list = &mut self.lists[position];
            let first = !std::mem::replace(&mut list.tried, true);
            match reading.map_err(|error| format!("{error:#}")) {
                Ok(targets) if first || targets != list.targets || list.error.is_some() => {
                    tracing::info!("{} lists {} targets", list.place, targets.len());
                    (list.targets, list.error) = (targets, None);
                    return;
                }
                Err(error) if list.error.as_ref() != Some(&error) => {
                    tracing::warn!("{error}; keeping its last {} targets", list.targets.len());
                    list.error = Some(error);
                    return;
                }
                _ => {}
            }
        }
        std::future::pending().await
    }
}
