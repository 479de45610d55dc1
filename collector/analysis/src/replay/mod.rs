//! The engine over past records: what it finds, what other rules would change, and what the pages need of it.

mod answers;
mod changes;
mod chronicle;
mod contents;
mod player;
mod question;
mod review;
mod survey;
mod windows;

pub use answers::{audit, cabling, drain_list, repairs, why};
pub use changes::{Change, changes};
pub use chronicle::Chronicle;
pub use contents::{BlindSpot, Contents};
pub(crate) use player::bring_up_to_date;
pub use player::{Player, find};
pub use question::{Baseline, Replay, Replayed, incidents};
pub use review::{Past, Review, Reviewed};
