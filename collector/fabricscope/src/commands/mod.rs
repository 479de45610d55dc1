//! One module a subcommand.

pub mod audit;
pub mod cabling;
pub mod check;
pub mod compare;
pub mod demo;
pub mod drain_list;
pub mod export;
pub mod incidents;
pub mod manual;
pub mod mark;
pub mod probe;
pub mod repairs;
pub mod replay;
pub mod run;
pub mod silence;
pub mod sim;
pub mod test_page;
pub mod why;
