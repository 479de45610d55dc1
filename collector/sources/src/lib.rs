//! Readers for gNMI, SNMP, this host, other agents and collectors, and InfiniBand. Vendors end here.
//!
//! Each protocol is one folder with one entry point, `read`, which runs one session against a [`Feed`].
//! [`Sources`] redials failed sessions without end, and keeps one target's trouble from the others.
//! The probe [`mesh`] has no sessions, and runs beside them.

mod batch_buffer;
pub mod dial_in;
mod exporter;
mod failure;
mod feed;
mod gathering;
pub mod gnmi;
pub mod host;
pub mod import;
pub mod infiniband;
pub mod mesh;
mod namesakes;
mod options;
mod platforms;
mod points;
pub mod profile;
mod redial;
pub mod scrape;
mod secret;
pub mod snmp;
mod supervisor;
mod target;
mod tls;
mod toml_file;

pub use failure::{Failure, FailureKind};
pub use feed::Feed;
pub use platforms::Profiles;
pub use secret::Secret;
pub use supervisor::{Probed, Shared, Sources};
pub use target::{Address, Credentials, Endpoint, Target};
pub use tls::{TlsOptions, crypto};
pub use toml_file::{FileError, TomlFile, merge_tables};
