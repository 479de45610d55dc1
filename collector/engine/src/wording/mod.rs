//! Wording: titles and evidence from a finding's numbers. Nothing reads these sentences back.

mod describe;
mod devices;
mod links;
mod page;
mod pause;
mod probes;
mod queues;
mod words;

pub(crate) use describe::{Harm, describe, harm, outline};
pub(crate) use page::Page;
pub(crate) use words::{counted, evidence};
