//! What devices state about themselves, their ports and their neighbours.

use fabricscope_model::{FactKey, Name, Time};
use serde::{Deserialize, Serialize};

/// The facts of a device or port, in order of key and index.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Facts(Vec<((FactKey, Option<u8>), Name)>);

impl Facts {
    pub fn at(&self, key: FactKey, index: Option<u8>) -> Option<&Name> {
        self.0.binary_search_by_key(&(key, index), |fact| fact.0).ok().map(|position| &self.0[position].1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: FactKey) -> Option<&Name> {
        self.at(key, None)
    }

    pub fn number(&self, key: FactKey) -> Option<f32> {
        self.get(key)?.parse().ok().filter(|number: &f32| number.is_finite())
    }

    /// Sets or withdraws a fact. Returns `None` if that changes nothing, else the old value, if there was one.
    pub(super) fn set(&mut self, key: FactKey, index: Option<u8>, value: &Name) -> Option<Option<Name>> {
        match self.0.binary_search_by_key(&(key, index), |fact| fact.0) {
            Ok(position) if value.is_empty() => Some(Some(self.0.remove(position).1)),
            Ok(position) if self.0[position].1 == *value => None,
            Ok(position) => Some(Some(std::mem::replace(&mut self.0[position].1, value.clone()))),
            Err(_) if value.is_empty() => None,
            Err(position) => {
                self.0.reserve_exact(1);
                self.0.insert(position, ((key, index), value.clone()));
                Some(None)
            }
        }
    }
}

/// A port's last known neighbour. It outlives the announcement, which a link takes with it when it falls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Neighbor {
    pub device: Name,
    pub chassis: Option<Name>,
    pub port: Name,
    pub description: Option<Name>,
    /// Where two claims conflict, the later one holds.
    pub at: Time,
    pub overruled: bool,
}
