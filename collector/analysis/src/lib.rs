//! Questions about the past, answered as data. Nothing here prints or draws.
//!
//! An [`input`] is opened and read over a [`window`]. A [`replay`] runs the engine over it, and [`compare`],
//! [`export`], [`why`], [`drain`] and [`audit`] build on that.

pub mod audit;
mod blind_links;
pub mod compare;
mod coverage;
pub mod drain;
mod error;
pub mod export;
pub mod input;
mod meter;
pub mod nccl;
mod observed;
mod probes;
mod ranking;
pub mod replay;
pub mod why;
pub mod window;

pub use blind_links::{BlindLinks, blind_links};
pub use coverage::Coverage;
pub use error::{BadInput, Error};
pub use meter::{LONGEST_SPREAD, Meter, Step};
pub use observed::Observed;
pub use ranking::ranked;
