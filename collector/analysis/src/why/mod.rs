//! "Did the network hurt this job, and where?"
//!
//! A [`Question`] becomes a [`Subject`]: some hosts and a window. Their footprint on the fabric decides which
//! incidents matter, a [`Tally`] of the counters and probes says what their NICs felt, and the [`Verdict`] weighs
//! the two.

mod amounts;
mod felt;
mod figures;
mod judge;
mod nics;
mod outsiders;
mod pair;
mod probe_figures;
mod probe_pains;
mod question;
mod sight;
mod soundings;
mod spells;
mod summary;
mod tally;
mod timeline;
mod verdict;
mod weigh;

pub use fabricscope_jobs::{Part, Way};
pub use figures::{Course, Figures, Laggard};
pub use judge::Counted;
pub use probe_figures::{ProbeFigures, Probed, SlowestNic};
pub use question::{Question, Subject};
pub(crate) use sight::Sight;
pub use tally::Tally;
pub use verdict::{Answer, Cause, Moment, Noted, Suffering, Touched, Unseen, Verdict, Weight};
