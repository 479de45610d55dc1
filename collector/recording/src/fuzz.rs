//! The way in for fuzzing. A fuzzer cannot guess a checksum, so it works on what the frames hold.

use std::fs::File;
use std::io;

use crate::format::{Extent, Found, Frames, Kind, write_frame};

/// Each sound frame of a file: the number of its kind, then its payload.
pub fn unframe(file: File) -> io::Result<Vec<Vec<u8>>> {
    let (mut frames, mut parts) = (Frames::new(file)?, Vec::new());
    while let Some(Found::Frame(header)) = frames.next()? {
        let part = header.kind.zip(frames.payload(&header));
        parts.extend(part.map(|(kind, payload)| [&[kind as u8], &payload[..]].concat()));
    }
    Ok(parts)
}

/// The file that [`unframe`] would take apart. A part of no known kind goes in unframed, as damage.
pub fn frame<'a>(parts: impl Iterator<Item = &'a [u8]>) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    for (&kind, payload) in parts.filter_map(<[u8]>::split_first) {
        match Kind::from_number(kind) {
            Some(kind) => write_frame(&mut file, kind, Extent::default(), payload)?,
            None => file.extend(payload),
        }
    }
    // At a torn end, a reader would wait for the writer.
    write_frame(&mut file, Kind::End, Extent::default(), &[])?;
    Ok(file)
}
