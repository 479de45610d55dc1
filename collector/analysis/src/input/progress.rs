//! How far long work has come, for whoever shows it.

use std::io::{self, Read};

/// Is told often how far one task has come.
pub trait Progress {
    /// `share` is from 0 to 1, where the whole is known; `reached` says the same in words.
    fn show(&mut self, share: Option<f64>, reached: &dyn Fn() -> String);
}

/// A file that shows how much of it has been read.
pub(super) struct Watched {
    pub file: Box<dyn Read>,
    pub length: Option<u64>,
    pub position: u64,
    pub progress: Box<dyn Progress>,
}

impl Read for Watched {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let share = self.length.map(|length| self.position as f64 / length as f64);
        self.progress.show(share, &|| format!("{} MB", self.position / 1_000_000));
        self.file.read(into).inspect(|&count| self.position += count as u64)
    }
}
