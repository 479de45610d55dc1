//! Cabling plans, in the formats that sites keep them in. A file's content tells which one it has.

mod dot;
mod infiniband;
mod ndt;
pub mod netbox;
mod own;
mod plan;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::Path;

use fabricscope_model::{Cable, composed};

pub use self::own::write;
pub use self::plan::Plan;
use crate::Result;
use crate::error::InFile;
use crate::table::read_whole;

const OTHER_FORMATS: &str = "Nor is it a whole file of NetBox, PTM, ibnetdiscover, ibdiagnet or UFM's NDT";

/// Reads a cabling plan, and logs what it leaves out.
pub fn read_plan(path: &Path) -> Result<Plan> {
    let text = read_whole(File::open(path).in_file(path)?).in_file(path)?;
    let text = composed(&text);
    let lower = text.to_lowercase();
    let has = |word| lower.contains(word);
    let draft = match () {
        () if has("peer_device") => own::read(path, own::table(path, &text)?),
        () if has("\nstart_nodes") || lower.starts_with("start_nodes") => {
            infiniband::read_db_csv(path, &text)
        }
        () if infiniband::is_ibnetdiscover(&text) => infiniband::read_ibnetdiscover(path, &text),
        () if netbox::is_json(&text) => netbox::read_json(path, &text),
        () if dot::is_graph(&text) => dot::read(path, &text),
        () if has("startdevice") => ndt::read(path, &text),
        () if has("termination a") || has("termination_a") => netbox::read_export(path, &text),
        () if has("side_a_device") => netbox::read_import(path, &text),
        () => own::read(path, own::table(path, &text).map_err(|error| error.with_advice(OTHER_FORMATS))?),
    };
    draft?.finish()
}

/// The cables of [`read_plan`].
pub fn read(path: &Path) -> Result<Vec<Cable>> {
    read_plan(path).map(|plan| plan.cables)
}
