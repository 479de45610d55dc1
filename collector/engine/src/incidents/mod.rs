//! Incidents: findings that keep their identity from one judgement to the next.
//!
//! Each root is a fault with its own start and end. An incident presents one fault, or a group of like ones.

mod case;
mod fault;
mod faults;
mod group;
mod key;
mod register;
mod repaired;
mod sight;
mod worst;

pub(crate) use fault::{Fault, Repair};
pub(crate) use key::{Family, Key};
pub(crate) use register::Register;
