//! A small piece of state that outlives a restart: `{"version": N, "state": …}`, replaced whole or not at all.
//!
//! A file that is torn all the same, as by a bad disk or a partial copy, is set aside, and its owner starts afresh.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fabricscope_recording::Draft;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Stands between a torn file's own name and its number.
const TORN: &str = ".torn-";

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    state: T,
}

/// All that the formats of every version have in common.
#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// One such file. With no path, nothing is kept.
#[derive(Debug)]
pub struct StateFile {
    path: Option<PathBuf>,
    version: u32,
}

impl StateFile {
    /// The file at `path`, in format `version`.
    pub fn new(path: Option<PathBuf>, version: u32) -> Self {
        Self { path, version }
    }

    /// The saved state, or the default if none was saved or the file is torn. A file that may be sound, since it
    /// is of a later version or cannot be read at all, is an error and stays in place.
    pub fn load<T: DeserializeOwned + Default>(&self) -> io::Result<T> {
        let Some(path) = self.path.as_ref().filter(|path| path.exists()) else { return Ok(T::default()) };
        let bytes = fs::read(path).map_err(|error| in_file(path, error))?;
        if let Ok(Versioned { version }) = serde_json::from_slice(&bytes)
            && version > self.version.into()
        {
            return Err(in_file(path, format!("format version {version} needs a later fabricscope")));
        }
        let state = serde_json::from_slice(&bytes).map(|Envelope { state, .. }| state);
        Ok(state.inspect_err(|damage| set_aside(path, damage)).unwrap_or_default())
    }

    /// Whether state should be kept, and the file is not there.
    pub fn is_missing(&self) -> bool {
        self.path.as_ref().is_some_and(|path| !path.exists())
    }

    /// Replaces the saved state.
    pub fn save<T: Serialize>(&self, state: &T) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let write = || -> io::Result<()> {
            let mut draft = Draft::create(path)?;
            draft.file.write_all(&serde_json::to_vec(&Envelope { version: self.version, state })?)?;
            draft.publish(path)
        };
        write().map_err(|error| in_file(path, error))
    }
}

fn in_file(path: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

fn set_aside(path: &Path, damage: &serde_json::Error) {
    let mut names = (1_u64..).map(|number| path.with_file_name(torn_name(path, number)));
    let aside = names.find(|name| !name.exists()).unwrap_or_default();
    let fate = match fs::rename(path, &aside) {
        Ok(()) => format!("It is set aside as {}", aside.display()),
        Err(error) => format!("It cannot be set aside ({error})"),
    };
    tracing::error!("{} is torn: {damage}. {fate}, and what it held is not in force", path.display());
}

fn torn_name(path: &Path, number: u64) -> String {
    format!("{}{TORN}{number}", path.file_name().unwrap_or_default().display())
}

/// The files that were set aside in a data folder, at this start or an earlier one.
#[derive(Debug, Default)]
pub struct TornFiles(Mutex<Vec<PathBuf>>);

impl TornFiles {
    /// Finds them. Call it once every state file has been loaded.
    pub fn look_in(&self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let torn = entries.filter(|entry| entry.file_name().to_string_lossy().contains(TORN));
        let mut found: Vec<_> = torn.map(|entry| entry.path()).collect();
        found.sort();
        *self.0.lock() = found;
    }

    /// Those that nobody has removed yet, in order of name.
    pub fn list(&self) -> Vec<PathBuf> {
        let mut found = self.0.lock().clone();
        found.retain(|path| path.exists());
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_holding(folder: &Path, bytes: &[u8]) -> StateFile {
        fs::write(folder.join("a.json"), bytes).unwrap();
        StateFile::new(Some(folder.join("a.json")), 1)
    }

    fn torn_in(folder: &Path) -> TornFiles {
        let torn = TornFiles::default();
        torn.look_in(folder);
        torn
    }

    #[test]
    fn each_torn_file_is_kept_under_a_name_of_its_own_and_listed_until_it_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let wrecks: [&[u8]; 5] =
            [b"", br#"{"version":1,"state":[1,"#, b"\0\0\xff", b"{}", br#"{"version":1,"state":"x"}"#];
        for wreck in wrecks {
            let file = file_holding(folder.path(), wreck);
            assert!(file.load::<Vec<u8>>().unwrap().is_empty());
            file.save(&[7]).unwrap();
            assert_eq!(file.load::<Vec<u8>>().unwrap(), [7]);
        }
        let torn = torn_in(folder.path());
        assert_eq!(torn.list().iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>(), wrecks);
        fs::remove_file(folder.path().join("a.json.torn-1")).unwrap();
        assert_eq!(torn.list().len(), 4);
    }

    #[test]
    fn a_later_version_stays_in_place_whatever_its_shape() {
        let folder = tempfile::tempdir().unwrap();
        for later in [r#"{"version":2,"state":"x"}"#, r#"{"version":2,"parts":[]}"#] {
            let error = file_holding(folder.path(), later.as_bytes()).load::<Vec<u8>>().unwrap_err();
            assert!(error.to_string().ends_with("a.json: format version 2 needs a later fabricscope"));
            assert_eq!(fs::read_to_string(folder.path().join("a.json")).unwrap(), later);
        }
        assert!(torn_in(folder.path()).list().is_empty());
    }
}
