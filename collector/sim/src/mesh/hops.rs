//! What the agents learn of the switches on a route.

use std::net::Ipv4Addr;

use fabricscope_model::Name;
use fabricscope_model::mesh::SILENT_HOP;

use crate::wiring::{PortId, Wiring};

/// Switches' ports are numbered up from here.
const FIRST_INTERFACE: Ipv4Addr = Ipv4Addr::new(172, 16, 0, 1);

fabricscope_model::words! {
    /// How the switches above the leaves appear in a route.
    pub enum Hops as "kind of hop" {
        Names = "names", "By name, as when the mesh's list names their addresses.";
        Addresses = "addresses", "By the address of the port that the probe entered by, which nothing names.";
        Silent = "silent", "They do not answer.";
    }
}

impl Hops {
    /// The switch that a probe enters by this port.
    pub(crate) fn switch_at(self, wiring: &Wiring, ingress: PortId) -> Name {
        match self {
            Self::Names => wiring.devices[wiring.ports[ingress].device].name.clone(),
            Self::Addresses => Ipv4Addr::from(FIRST_INTERFACE.to_bits() + ingress as u32).to_string().into(),
            Self::Silent => SILENT_HOP.into(),
        }
    }
}
