//! Wire formats: subsets of gNMI, OTLP and the gRPC tunnel, and the published sample schema.

pub mod gnmi;
pub mod samples;

/// OTLP's metrics service.
#[allow(missing_docs, clippy::all)]
pub mod otlp {
    include!(concat!(env!("OUT_DIR"), "/opentelemetry.proto.collector.metrics.v1.rs"));
}

/// The gRPC tunnel.
#[allow(missing_docs, clippy::all)]
pub mod tunnel {
    include!(concat!(env!("OUT_DIR"), "/grpctunnel.rs"));
}
