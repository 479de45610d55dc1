//! gNMI values as gnmic and Telegraf pass them on, with the path in the name and the keys in labels.
//!
//! A name is fitted to the profiles' paths (`patterns`), its labels fill in their keys (`keys`), and the device's
//! `reader` chooses the profile that explains the most.

mod advice;
mod keys;
mod patterns;
mod reader;

pub(crate) use reader::GnmiNames;
