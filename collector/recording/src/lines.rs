//! Files of JSON objects, one a line, each with a checksum.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::InFile;
use crate::folder::Draft;
use crate::{Error, Result};

const CHECKSUM_KEY: &str = ",\"crc32\":";

fn write_line(out: &mut impl Write, item: impl Serialize) -> io::Result<()> {
    let object = serde_json::to_string(&item)?;
    let members = &object[..object.len() - 1];
    writeln!(out, "{members}{CHECKSUM_KEY}{}}}", crc32fast::hash(members.as_bytes()))
}

fn parse_line<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let (members, checksum) =
        str::from_utf8(line).ok()?.trim_end().strip_suffix('}')?.rsplit_once(CHECKSUM_KEY)?;
    (checksum.parse() == Ok(crc32fast::hash(members.as_bytes())))
        .then(|| serde_json::from_slice(line).ok())?
}

/// Where a line is in its file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    number: u64,
    offset: u64,
    pub(crate) length: usize,
}

impl Place {
    pub(crate) fn read(&self, file: &File) -> io::Result<Vec<u8>> {
        let mut line = vec![0; self.length];
        file.read_exact_at(&mut line, self.offset).map(|()| line)
    }
}

pub(crate) fn damaged(path: &Path, place: &Place, loss: &str) -> Error {
    Error::on_line(path, place.number, format!("the line is damaged; {loss} is lost"))
}

/// `None` if there is no such file.
pub(crate) fn open(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some).in_file(path),
    }
}

/// Gives each sound line to `take`, and returns those that are damaged. `loss` says what a line holds.
/// A file that does not exist has no lines.
pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    loss: &str,
    mut take: impl FnMut(T),
) -> Result<Vec<Error>> {
    open(path)?.map_or(Ok(Vec::new()), |file| scan(&file, path, loss, |item, _| take(item)))
}

/// The same for an open file, with each line's place.
pub(crate) fn scan<T: DeserializeOwned>(
    file: &File,
    path: &Path,
    loss: &str,
    mut take: impl FnMut(T, Place),
) -> Result<Vec<Error>> {
    let (mut file, mut damage, mut bytes, mut offset) = (BufReader::new(file), Vec::new(), Vec::new(), 0);
    for number in 1.. {
        bytes.clear();
        let place = Place { number, offset, length: file.read_until(b'\n', &mut bytes).in_file(path)? };
        offset += place.length as u64;
        match parse_line(&bytes) {
            Some(item) => take(item, place),
            None if !bytes.ends_with(b"\n") => break,
            None => damage.push(damaged(path, &place, loss)),
        }
    }
    Ok(damage)
}

/// Appends lines, and returns once they are on the disk.
pub(crate) fn append(path: &Path, items: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).read(true).append(true).open(path)?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if length > 0 {
        file.read_exact_at(&mut last, length - 1)?;
    }
    // A line that a crash tore must not take the next one with it.
    let mut lines = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    items.into_iter().try_for_each(|item| write_line(&mut lines, item))?;
    file.write_all(&lines).or_else(|error| file.set_len(length).and(Err(error)))?;
    file.sync_data()
}

/// Replaces the file, whole or not at all.
pub(crate) fn replace(path: &Path, items: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
    let draft = Draft::create(path)?;
    let mut out = BufWriter::new(&draft.file);
    items.into_iter().try_for_each(|item| write_line(&mut out, item))?;
    out.into_inner()?;
    draft.publish(path)
}
