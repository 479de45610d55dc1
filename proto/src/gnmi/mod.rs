//! gNMI: typed messages with client and server stubs, path strings, and a borrowed view for the hot path.

pub mod lean;
mod path;

pub use generated::*;
pub use path::PathError;

#[allow(missing_docs, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/gnmi.rs"));
}
