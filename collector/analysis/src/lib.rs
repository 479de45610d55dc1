//! Questions about the past, answered as data. Nothing here prints or draws.
//!
//! An [`input`] is opened and read over a [`window`]. A [`replay`] runs the engine over it, and [`compare`],
//! [`export`] and [`hosts`] build on that.

pub mod compare;
mod coverage;
mod error;
pub mod export;
pub mod hosts;
pub mod input;
mod meter;
mod ranking;
pub mod replay;
pub mod window;

pub use coverage::Coverage;
pub use error::{BadInput, Error};
pub use meter::{LONGEST_SPREAD, Meter, Step};
pub use ranking::ranked;
