//! The vocabulary that every other crate shares. It has no clock, and its only I/O is to read a text.
//!
//! A source fills a [`BatchWriter`] and hands each [`Batch`] to a [`Sink`]. The pipeline stamps it into a
//! [`Record`]; the ordered records of one fabric are everything that the engine ever learns.

mod batch;
mod fact;
mod host_list;
mod incident;
mod job;
mod layout;
pub mod mesh;
mod names;
mod node_name;
mod note;
mod pattern;
mod port_filter;
mod record;
mod signal;
mod silence;
mod target;
mod text;
mod time;
mod topology;
mod value;
mod word;
mod writer;

pub use batch::{Batch, Protocol, Quality, Sample};
pub use fact::{Fact, FactKey, USUAL_WAIT_TICK_BYTES, module_serial};
pub use host_list::{HostList, folded};
pub use incident::{
    Affected, Culprit, Episode, Evidence, Incident, JOBS_LISTED, Kind, MEMBERS_LISTED, Member, Module,
    Resolution, Root, Severity, State, Unobserved, VICTIMS_LISTED,
};
pub use job::{HurtJob, Job, Scheduler};
pub use layout::{Layout, LayoutMap, PortSlot, Series, SeriesId, reserve_gently};
pub use names::{composed, matches_any_glob, matches_glob, natural_order, printable};
pub use node_name::{NodeName, is_aggregation_node, parse_guid};
pub use note::{Note, NoteKind, Work};
pub use pattern::{DevicePattern, PortPattern};
pub use port_filter::PortFilter;
pub use record::{Input, Origin, Reach, Record};
pub use signal::{Dimension, Signal, SignalKind};
pub use silence::Silence;
pub use target::{Cost, Sink, TargetCounts, TargetStatus};
pub use text::{read_exact_text, read_text, utf8_reader};
pub use time::{Time, parse_duration};
pub use topology::{
    Cable, CableDetails, PortRef, Role, host_key, is_placeholder_name, neighbor_merit, port_key,
    short_host_name,
};
pub use value::Value;
pub use word::UnknownWord;
pub use writer::BatchWriter;

/// A device, port or fabric name. Cloning one copies a pointer.
pub type Name = std::sync::Arc<str>;

/// A target's labels from the inventory, such as `rack` or `rail`.
pub type Labels = std::collections::BTreeMap<String, String>;

/// Whether `labels` hold every one of the `wanted`.
pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(name, value)| labels.get(name) == Some(value))
}
