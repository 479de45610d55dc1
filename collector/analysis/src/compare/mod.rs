//! Before against after, port by port.

mod findings;
mod measure;
mod probing;
mod result;
mod side;

pub use findings::compare;
pub use result::{FactChange, Findings, Judgement, Overview, Pair, PortChange};
pub use side::Side;
