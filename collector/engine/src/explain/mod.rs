//! Explain: sorts symptoms into causes and their effects, by one table.

mod chronic;
mod combine;
mod conclude;
mod explainer;
mod finding;
mod forest;
mod probed;
mod scope;
mod sign;
mod table;
mod upstream;

pub(crate) use chronic::{Occasion, Recurrences};
pub(crate) use explainer::Explainer;
pub(crate) use finding::{Finding, Suspect};
#[cfg(test)]
pub(crate) use table::markdown as table_markdown;
pub(crate) use upstream::victims;
