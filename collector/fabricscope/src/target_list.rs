//! Keeps the running targets in step with the configuration and its inventories.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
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
    allow_empty: bool,
}

impl List {
    /// Takes a reading, and says whether that changes anything. An export that fails often leaves a valid list of
    /// nothing, which would end every incident and leave the fabric unwatched.
    fn take(&mut self, reading: Result<Vec<Target>>) -> bool {
        let first = !std::mem::replace(&mut self.tried, true);
        let has_emptied = reading.as_ref().is_ok_and(Vec::is_empty) && !self.targets.is_empty();
        let reading = match has_emptied && !self.allow_empty {
            true => Err(anyhow!("{} has turned empty (set allow_empty if that is meant)", self.place)),
            false => reading,
        };
        match reading.map_err(|error| format!("{error:#}")) {
            Ok(targets) if first || targets != self.targets || self.error.is_some() => {
                (self.targets, self.error) = (targets, None);
                match self.is_strangely_empty() {
                    true => tracing::warn!("{} lists no targets", self.place),
                    false => tracing::info!("{} lists {} targets", self.place, self.targets.len()),
                }
                true
            }
            Err(error) if self.error.as_ref() != Some(&error) => {
                tracing::error!("{error}; keeping its last {} targets", self.targets.len());
                self.error = Some(error);
                true
            }
            _ => false,
        }
    }

    fn is_strangely_empty(&self) -> bool {
        self.targets.is_empty() && !self.allow_empty
    }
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
            let known = previous.and_then(|previous| previous.list_from(&place, position));
            let targets = known.map(|list| list.targets.clone()).unwrap_or_default();
            let mut list =
                List { place, targets, error: None, tried: false, allow_empty: inventory.allow_empty };
            if !inventory.is_remote() {
                list.take(Ok(read(inventory.clone()).await?));
            }
            lists.push(list);
            let sender = sender.clone();
            readers.spawn(async move {
                while sender.send((position, read(inventory.clone()).await)).await.is_ok() {
                    tokio::time::sleep(inventory.refresh).await;
                }
            });
        }
        Ok(Self { shard: config.shard, fixed: config.targets.clone(), lists, readings, _readers: readers })
    }

    /// Addresses that differ only in their query are one place, and are told apart by their position.
    fn list_from(&self, place: &str, position: usize) -> Option<&List> {
        self.lists.get(position).into_iter().chain(&self.lists).find(|list| list.place == place)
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

    /// Whether every inventory has been read, and read well. A start on nothing but empty ones does not count, so
    /// that it removes none of the last run's devices.
    pub fn is_complete(&self) -> bool {
        let has_none = self.fixed.is_empty() && self.lists.iter().all(|list| list.targets.is_empty());
        let is_doubtful = has_none && self.lists.iter().any(List::is_strangely_empty);
        self.is_current() && self.lists.iter().all(|list| list.tried) && !is_doubtful
    }

    /// Waits until an inventory's targets change, or it starts or stops failing.
    pub async fn changed(&mut self) {
        while let Some((position, reading)) = self.readings.recv().await {
            if self.lists[position].take(reading) {
                return;
            }
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::RunFlags;

    #[tokio::test]
    async fn a_start_on_an_empty_inventory_removes_no_device_unless_that_is_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, mut flags) = (folder.path().join("c.toml"), RunFlags::default());
        flags.target.config = Some(file.clone());
        std::fs::write(folder.path().join("i.csv"), "address\n").unwrap();
        for is_allowed in [false, true] {
            std::fs::write(&file, format!("[[inventory]]\nfile = 'i.csv'\nallow_empty = {is_allowed}"))
                .unwrap();
            let list = TargetList::start(&Config::load(&flags, &[]).unwrap(), None).await.unwrap();
            assert_eq!((list.is_current(), list.is_complete()), (true, is_allowed));
        }
    }
}
