//! One module a subcommand.

pub mod compare;
pub mod export;
pub mod replay;
pub mod sim;
