//! A small piece of state that outlives a restart: `{"version": N, "state": …}`, replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    state: T,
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

    /// The saved state, or the default if none was saved.
    pub fn load<T: DeserializeOwned + Default>(&self) -> io::Result<T> {
        let Some(path) = self.path.as_ref().filter(|path| path.exists()) else { return Ok(T::default()) };
        let read = || {
            let Envelope { version, state } = serde_json::from_slice(&fs::read(path)?)?;
            if version != self.version {
                return Err(io::Error::other(format!("format version {version} needs a later fabricscope")));
            }
            Ok(serde_json::from_value(state)?)
        };
        read().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }

    /// Replaces the saved state.
    pub fn save<T: Serialize>(&self, state: &T) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let write = || -> io::Result<()> {
            let draft = path.with_extension("new");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&Envelope { version: self.version, state })?)?;
            file.sync_all()?;
            fs::rename(draft, path)
        };
        write().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }
}
