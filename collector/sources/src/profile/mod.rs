//! Vendor knowledge as data: one TOML file a platform and protocol, built in, and replaceable without a rebuild.
//!
//! Every file has an `[about]` table and may name another in `extends`. The rest belongs to its protocol.

pub(crate) mod load;
mod mapping;
mod shelf;
mod widen;

pub use mapping::{Converted, DARK_DBM, Mapping, NoExtras, Output, Raw, watts_to_dbm};
pub use shelf::{About, Basis, Dialect, Profile, Shelf, Summary};
pub use widen::Widener;
