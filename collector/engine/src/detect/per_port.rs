//! A detector's memory of each port.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use crate::observe::PortId;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct PerPort<T> {
    slots: Vec<T>,
    /// What a port that has no slot yet reads as.
    #[serde(skip)]
    blank: T,
}

impl<T: Default> PerPort<T> {
    pub fn forget(&mut self, port: PortId) {
        if let Some(slot) = self.slots.get_mut(port.position()) {
            *slot = T::default();
        }
    }
}

impl<T> Index<PortId> for PerPort<T> {
    type Output = T;

    fn index(&self, port: PortId) -> &T {
        self.slots.get(port.position()).unwrap_or(&self.blank)
    }
}

impl<T: Default> IndexMut<PortId> for PerPort<T> {
    fn index_mut(&mut self, port: PortId) -> &mut T {
        if self.slots.len() <= port.position() {
            self.slots.resize_with(port.position() + 1, T::default);
        }
        &mut self.slots[port.position()]
    }
}
