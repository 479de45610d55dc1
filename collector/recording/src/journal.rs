//! The incidents as they were raised: one JSON line a change, each with a checksum. An id's last line holds.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fabricscope_model::{Incident, Time};

use crate::error::InFile;
use crate::folder::Draft;
use crate::{Error, Result};

const CHECKSUM_KEY: &str = ",\"crc32\":";

fn path(dir: &Path) -> PathBuf {
    dir.join("incidents.jsonl")
}

fn write_line(out: &mut impl Write, incident: &Incident) -> io::Result<()> {
    let object = serde_json::to_string(incident)?;
    let members = &object[..object.len() - 1];
    writeln!(out, "{members}{CHECKSUM_KEY}{}}}", crc32fast::hash(members.as_bytes()))
}

fn parse_line(line: &[u8]) -> Option<Incident> {
    let (members, checksum) =
        str::from_utf8(line).ok()?.trim_end().strip_suffix('}')?.rsplit_once(CHECKSUM_KEY)?;
    (checksum.parse() == Ok(crc32fast::hash(members.as_bytes())))
        .then(|| serde_json::from_slice(line).ok())?
}

/// The last state of each incident, in order of detection, and the lines that are damaged.
pub(crate) fn read(dir: &Path) -> Result<(Vec<Incident>, Vec<Error>)> {
    let path = path(dir);
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
        file => BufReader::new(file.in_file(&path)?),
    };
    let (mut latest, mut damage, mut bytes) = (BTreeMap::new(), Vec::new(), Vec::new());
    for line in 1.. {
        bytes.clear();
        file.read_until(b'\n', &mut bytes).in_file(&path)?;
        match parse_line(&bytes) {
            Some(incident) => drop(latest.insert(incident.id.clone(), incident)),
            None if !bytes.ends_with(b"\n") => break,
            None => damage.push(Error::on_line(
                &path,
                line,
                "the line is damaged; one change of an incident is lost",
            )),
        }
    }
    let mut incidents: Vec<Incident> = latest.into_values().collect();
    incidents.sort_by_key(|incident| incident.detected_at);
    Ok((incidents, damage))
}

/// Appends changes, and returns once they are on the disk.
pub(crate) fn append<'a>(dir: &Path, changes: impl IntoIterator<Item = &'a Incident>) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).read(true).append(true).open(path(dir))?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if length > 0 {
        file.read_exact_at(&mut last, length - 1)?;
    }
    // A line that a crash tore must not take the next one with it.
    let mut lines = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    changes.into_iter().try_for_each(|incident| write_line(&mut lines, incident))?;
    file.write_all(&lines).or_else(|error| file.set_len(length).and(Err(error)))?;
    file.sync_data()
}

/// Keeps one line an incident, and none for those that ended before `cutoff`.
pub(crate) fn compact(dir: &Path, cutoff: Time) -> io::Result<()> {
    let (incidents, _) = read(dir).map_err(io::Error::other)?;
    let draft = Draft::create(&path(dir))?;
    let mut out = BufWriter::new(&draft.file);
    for incident in incidents.iter().filter(|incident| incident.ended_at.is_none_or(|end| end >= cutoff)) {
        write_line(&mut out, incident)?;
    }
    out.into_inner()?;
    draft.publish(&path(dir))
}
