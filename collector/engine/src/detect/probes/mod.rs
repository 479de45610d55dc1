//! Loss and delay that probes measure, located by what the bad paths share and the good ones clear.

mod addresses;
mod detector;
mod memory;
mod search;
mod summary;
mod tally;
mod trip;
mod trouble;

pub(super) use detector::Detector;
