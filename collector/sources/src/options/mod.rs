//! Each protocol's settings of a target. They stand apart, so that a target depends on no reader.

pub(crate) mod gnmi;
pub(crate) mod host;
pub(crate) mod import;
pub(crate) mod infiniband;
pub(crate) mod listener;
mod period;
pub(crate) mod snmp;
