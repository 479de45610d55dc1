//! Past counters for other tools, or an incident for another machine.

mod anonymise;
mod copy;
mod filter;
mod output;

pub use copy::Export;
pub use filter::Filter;
pub use output::Format;
