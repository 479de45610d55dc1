//! One module a subcommand.

pub mod check;
pub mod compare;
pub mod export;
pub mod probe;
pub mod replay;
pub mod run;
pub mod sim;
