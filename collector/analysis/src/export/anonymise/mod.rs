//! Replaces what tells of a site, so that an incident can be sent to strangers and still replays the same.
//!
//! `census` first finds every device and port. `aliases` then gives each text its stand-in, and `records` and `rules`
//! put those in place. `patterns` rewrites what windows and overrides choose.

mod aliases;
mod census;
mod patterns;
mod records;
mod rules;

pub(super) use census::Census;
pub(super) use records::Anonymiser;
