//! Switches that dial the collector: to send OTLP, or to offer gNMI through a gRPC tunnel.

mod otlp;
mod server;
#[cfg(test)]
mod tests;
mod tunnel;

#[cfg(feature = "fuzz")]
pub use otlp::fuzz as fuzz_otlp;
pub(crate) use otlp::read as read_otlp;
pub use server::check;
pub use tunnel::Tunnels;

pub use crate::options::listener::Listener;
