//! Programs with names of their own for a port's counters: infiniband_exporter, UFM, and a switch's OTLP export.

mod dialect;
mod reader;

pub use dialect::Dialect;
pub(crate) use reader::ExporterNames;
