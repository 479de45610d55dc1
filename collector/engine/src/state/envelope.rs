//! The saved bytes: a version, a body, and the body's CRC-32.
//!
//! The body of version 2 holds a layout number, the length of what lasts, what lasts as JSON, and then the whole
//! working memory. Only a release with the same layout reads the last part, and then continues exactly. Any other
//! starts from what lasts.

use super::recall::{recall, summarise};
use super::version_1;
use crate::steps::Steps;

pub(crate) const VERSION: u32 = 2;
/// Goes up with every change to the shape or the meaning of the working memory.
pub(crate) const LAYOUT: u32 = 7;

/// Why saved state cannot be used. The caller rebuilds the state by replay.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// A later release saved it.
    #[error("the engine state has version {0}, and this release reads only versions 1 to {VERSION}")]
    Version(u32),
    /// The bytes are not as they were saved.
    #[error("the saved engine state is damaged")]
    Damaged,
}

pub(crate) fn save(steps: &Steps) -> Vec<u8> {
    let lasting = serde_json::to_vec(&summarise(steps)).expect("the schema has only text for keys");
    let header =
        [&VERSION.to_le_bytes()[..], &LAYOUT.to_le_bytes(), &(lasting.len() as u64).to_le_bytes()].concat();
    let mut saved =
        postcard::to_extend(steps, [header, lasting].concat()).expect("every part has a known length");
    saved.extend(crc32fast::hash(&saved[size_of::<u32>()..]).to_le_bytes());
    saved
}

/// Also returns whether the working memory could be read.
pub(crate) fn restore(saved: &[u8]) -> Result<(Steps, bool), RestoreError> {
    let (version, rest) = saved.split_first_chunk().ok_or(RestoreError::Damaged)?;
    let read = match u32::from_le_bytes(*version) {
        1 => |body| Some((recall(version_1::migrate(body)?), false)),
        VERSION => read_body,
        other => return Err(RestoreError::Version(other)),
    };
    let intact = rest.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
    intact.and_then(|(body, _)| read(body)).ok_or(RestoreError::Damaged)
}

fn read_body(body: &[u8]) -> Option<(Steps, bool)> {
    let (layout, rest) = body.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (lasting, working) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    if u32::from_le_bytes(*layout) != LAYOUT {
        return Some((recall(serde_json::from_slice(lasting).ok()?), false));
    }
    let mut steps: Steps = postcard::from_bytes(working).ok()?;
    steps.fabric.load_settings();
    Some((steps, true))
}
