//! Slurm: the text of `sacct`, the JSON of all its tools, and the following of a live cluster.

mod commands;
mod follower;
mod json;
mod rest;
mod run;
mod text;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use fabricscope_model::read_text;
pub use follower::{Options, Slurm};
use jiff::tz::TimeZone;
pub use run::Listing;

/// Reads a job list: `sacct -P` text with its header, or the JSON of `sacct`, `squeue` or slurmrestd.
pub fn read_file(path: &Path) -> Result<Listing> {
    let name = || path.display().to_string();
    let text = File::open(path).and_then(read_text).with_context(name)?;
    let mut listing = parse(&text).with_context(name)?;
    listing.left_out.iter_mut().for_each(|note| *note = format!("{}: {note}", name()));
    Ok(listing)
}

/// The same, from text. Times with no zone are local.
pub fn parse(text: &str) -> Result<Listing> {
    if text.trim_start().starts_with(['{', '[']) {
        json::parse(text.as_bytes())
    } else {
        text::parse(text, &TimeZone::system())
    }
}
