//! Wire formats: a subset of gNMI, and the published sample schema.

pub mod gnmi;
pub mod samples;
