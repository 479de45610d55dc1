//! One device as its notifications describe it, and the batches that follow from that.
//!
//! Freshness goes by arrival alone: EOS stamps a value with its last change, which may be days ago.

mod breakouts;
mod facts;
mod imported;
mod joins;
mod json;
mod places;
mod publish;
mod reading;
mod sending;
mod state;
mod store;
mod updates;

pub(super) use self::imported::Spot;
pub(super) use self::places::Place;
pub(super) use self::state::Device;
