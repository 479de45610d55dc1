//! Values as other collectors pass them on, and what a protocol offers so that they can be read as its own.

mod left_out;
mod point;
mod vocabulary;

pub(crate) use left_out::{LeftOut, Reason};
pub(crate) use point::{Point, flattened, words};
pub use vocabulary::Recognised;
pub(crate) use vocabulary::{Known, Round, Vocabulary};
