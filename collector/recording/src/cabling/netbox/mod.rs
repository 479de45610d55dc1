//! NetBox's cabling: the answers of its API, and its CSV files.

mod api;
mod tables;

pub use api::{Device, Interface, plan};
pub(super) use api::{is_json, read_json};
pub(super) use tables::{read_export, read_import};

const SEVERAL_ENDS: &str = "since a cable with several ends on one side does not say which lanes go where";
const THROUGH_A_PANEL: &str = "since only NetBox's list of interfaces follows a cable through patch panels; \
                               give --links its address";
