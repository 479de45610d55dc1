//! The series table and the clock; drives the engine and feeds the outlets.
//!
//! Sources deliver into an [`Inlet`]. One thread stamps what arrives into records, in the order in which the
//! engine, the recorder and Kafka all see them. Readers such as `/metrics` look at the [`Fabric`].

mod clock;
mod device;
mod driver;
mod duty;
mod fabric;
mod history;
mod identity;
mod inlet;
mod job_keeper;
mod leaf_map;
mod live;
mod memory;
mod notes;
mod outlet;
mod page;
mod presence;
mod relay;
mod replayer;
mod restart;
mod silences;
mod state_file;
mod table;
mod table_sink;
mod weight;

pub use fabricscope_engine::{LinkView, PathView, PauseShare, PortView, Sight, visibility};

pub use clock::Clock;
pub use device::{BySignal, DeviceSnapshot, Reading};
pub use duty::Duty;
pub use fabric::{Fabric, PipelineCounts};
pub use history::HistoryKeeper;
pub use inlet::Inlet;
pub use job_keeper::JobKeeper;
pub use leaf_map::{LeafMap, LeafPair, ProbeFigures, ProbeState, ProbedPath, UNKNOWN_LEAF};
pub use live::Pipeline;
pub use memory::Memory;
pub use notes::Notes;
pub use outlet::{Outlet, OutletHealth, OutletStatus};
pub use page::{Devices, Page, Share};
pub use presence::{Presences, RootView};
pub use relay::Term;
pub use replayer::{Played, Replayer};
pub use silences::{NotSet, Silences};
pub use state_file::{StateFile, TornFiles};
pub use table::SeriesTable;
pub use table_sink::TableSink;
pub use weight::weight;
