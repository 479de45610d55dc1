//! Keeps an output from replacing an input.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use fabricscope_recording::Draft;

use crate::outcome::{BadInput, Error};

/// The folders that are read inside a data folder or a folder of profiles.
const INNER_FOLDERS: [&str; 6] = ["segments", "history", "gnmi", "snmp", "nic", "exporter"];

/// Fails if the `output` that `flag` names is one of the `inputs`, or is read as part of one, under any name.
pub fn refuse_to_overwrite<'a>(
    inputs: impl IntoIterator<Item = Option<&'a Path>>,
    flag: &str,
    output: &Path,
) -> Result<(), Error> {
    let written: Vec<_> = [output, &Draft::path_beside(output)].into_iter().filter_map(identity).collect();
    let mut files = inputs.into_iter().flatten().flat_map(files_of);
    match files.find(|file| identity(file).is_some_and(|file| written.contains(&file))) {
        Some(input) => Err(anyhow!("{flag} would overwrite the input {}", input.display())).bad_input(),
        None => Ok(()),
    }
}

/// What all names of a regular file have in common.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

/// People also keep their reports and exports in a data folder, and those may be written again.
fn files_of(input: &Path) -> Vec<PathBuf> {
    if input == Path::new("-") {
        return vec!["/dev/stdin".into()];
    }
    let is_state = |file: &PathBuf| {
        file.ends_with("format") || file.extension().is_some_and(|end| end == "json" || end == "jsonl")
    };
    let inner = INNER_FOLDERS.iter().flat_map(|name| entries(&input.join(name)));
    entries(input).into_iter().filter(is_state).chain(inner).chain([input.to_owned()]).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
