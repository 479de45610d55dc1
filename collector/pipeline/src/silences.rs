//! Maintenance windows: kept in a file, and fed to the engine as an input so that a replay knows them too.

use std::path::PathBuf;
use std::sync::Arc;

use fabricscope_model::{Input, Silence, Sink};
use parking_lot::Mutex;

use crate::{Inlet, StateFile};

const VERSION: u32 = 1;
/// The most windows that may be set at once.
const MAX_SILENCES: usize = 10_000;

/// Why a window was not set.
#[derive(Debug)]
pub enum NotSet {
    /// There are this many already, which is the most.
    TooMany(usize),
    /// It could not be written to disk.
    NotSaved(std::io::Error),
}

impl From<std::io::Error> for NotSet {
    fn from(error: std::io::Error) -> Self {
        Self::NotSaved(error)
    }
}

/// Tells the readers and the engine.
fn announce(inlet: &Inlet, windows: &[Silence]) {
    let windows = Arc::<[Silence]>::from(windows);
    inlet.fabric.set_silences(windows.clone());
    inlet.input(Input::Silences(windows));
}

/// The windows that have not ended yet.
pub struct Silences {
    file: StateFile,
    inlet: Arc<Inlet>,
    windows: Mutex<Vec<Silence>>,
}

impl Silences {
    /// Loads the windows in `path`, if any, and tells the engine. With no path they last until exit.
    pub fn open(path: Option<PathBuf>, inlet: Arc<Inlet>) -> std::io::Result<Self> {
        let file = StateFile::new(path, VERSION);
        let windows: Vec<Silence> = file.load()?;
        announce(&inlet, &windows);
        Ok(Self { file, inlet, windows: Mutex::new(windows) })
    }

    /// The present and future windows.
    pub fn list(&self) -> Vec<Silence> {
        let now = self.inlet.now();
        self.windows.lock().iter().filter(|window| window.ends_at > now).cloned().collect()
    }

    /// Sets a window and gives it its id. It takes effect only once it is on disk.
    pub fn add(&self, mut window: Silence) -> Result<Silence, NotSet> {
        self.change(|windows| {
            if windows.len() >= MAX_SILENCES {
                return Err(NotSet::TooMany(windows.len()));
            }
            window.id = format!("{:x}", self.inlet.now().nanos());
            windows.push(window.clone());
            Ok(window)
        })
    }

    /// Ends a window early. Gives `None` if there is none with this id.
    pub fn remove(&self, id: &str) -> std::io::Result<Option<Silence>> {
        self.change(|windows| Ok(windows.extract_if(.., |window| window.id == id).next()))
    }

    /// Writes the windows again if their file has been deleted.
    pub fn save_if_lost(&self) -> std::io::Result<()> {
        let windows = self.windows.lock();
        if !windows.is_empty() && self.file.is_missing() { self.file.save(&*windows) } else { Ok(()) }
    }

    fn change<T, E: From<std::io::Error>>(
        &self,
        edit: impl FnOnce(&mut Vec<Silence>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (now, mut windows) = (self.inlet.now(), self.windows.lock());
        let mut next: Vec<_> = windows.iter().filter(|window| window.ends_at > now).cloned().collect();
        let result = edit(&mut next)?;
        self.file.save(&next)?;
        announce(&self.inlet, &next);
        *windows = next;
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fabric;

    const VERSION_1: &str = r#"{"version":1,"state":[{"id":"a1","device":"leaf03","port":null,"labels":{"rack":"r7"},
        "starts_at":"2026-01-01T00:00:00Z","ends_at":"2200-01-01T00:00:00Z","comment":"new optics"}]}"#;

    fn open(folder: &tempfile::TempDir) -> std::io::Result<Silences> {
        let (inlet, _) = Inlet::new(Arc::new(Fabric::new("default".into(), Vec::new())));
        Silences::open(Some(folder.path().join("silences.json")), Arc::new(inlet))
    }

    #[test]
    fn version_1_opens_and_changes_outlive_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("silences.json"), VERSION_1).unwrap();
        let silences = open(&folder).unwrap();
        let old = silences.remove("a1").unwrap().unwrap();
        assert_eq!((old.device.as_deref(), old.labels["rack"].as_str()), (Some("leaf03"), "r7"));
        let new = silences.add(old).unwrap();
        assert_eq!(open(&folder).unwrap().list(), [new]);
    }

    #[test]
    fn a_later_version_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("silences.json"), r#"{"version":2,"state":{}}"#).unwrap();
        assert!(open(&folder).err().unwrap().to_string().contains("silences.json: format version 2"));
    }
}
