//! TOML files that are layered over one another, with errors that still name file, line and key.

use std::fs::File;
use std::path::Path;

use fabricscope_model::read_text;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

/// A file that cannot be used, with the place and the cause. It never quotes a line, which might hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

impl FileError {
    pub(crate) fn unreadable(path: &Path, error: &std::io::Error) -> Self {
        Self(format!("{}: {error}", path.display()))
    }
}

/// A TOML text and where it came from.
#[derive(Debug, Clone, Default)]
pub struct TomlFile {
    path: String,
    text: String,
}

impl TomlFile {
    /// `text`, to be called `path` in errors.
    pub fn new(path: String, text: String) -> Self {
        Self { path, text }
    }

    /// Reads a file, in whatever encoding it was saved.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let text =
            File::open(path).and_then(read_text).map_err(|error| FileError::unreadable(path, &error))?;
        Ok(Self::new(path.display().to_string(), text))
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// An error about the value that `keys` lead to; array positions count from 0.
    pub fn error(&self, keys: &[&str], message: &str) -> FileError {
        let place = self.offset_of(keys).map_or(self.path.clone(), |offset| self.place(offset));
        let names: Vec<_> = keys.iter().copied().filter(|key| key.parse::<usize>().is_err()).collect();
        let names = if names.is_empty() { String::new() } else { format!(" {}:", names.join(".")) };
        // With no file, the setting came from a flag or the environment.
        let place = if place.is_empty() { place } else { place + ":" };
        FileError(format!("{place}{names} {}", message.trim()).trim_start().into())
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path, self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1)
    }

    /// Where the deepest of `keys` that this file has stands.
    fn offset_of(&self, keys: &[&str]) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for &key in keys {
            let Some(child) = value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)) else { break };
            (value, offset) = (child.get_ref(), Some(child.span().start));
        }
        offset
    }

    /// Parses the text.
    pub fn table(&self) -> Result<Table, FileError> {
        self.text.parse().map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let start =
                self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let line = self.text[start..].lines().next().unwrap_or_default();
            let key = line.split_once('=').map_or(String::new(), |(key, _)| format!(" {}:", key.trim()));
            let why = match line.contains('\u{a0}') {
                true => "this line has a no-break space, as from a web page; retype its spaces",
                false => error.message().trim(),
            };
            FileError(format!("{}:{key} {why}", self.place(offset)))
        })
    }

    /// Gives `value`, which stands under `keys` in this file, its type.
    pub fn decode<T: DeserializeOwned>(&self, keys: &[&str], value: Value) -> Result<T, FileError> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let inner = error.path().iter().map(|segment| match segment {
                serde_path_to_error::Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let inner: Vec<_> = inner.collect();
            let keys: Vec<_> = keys.iter().copied().chain(inner.iter().map(String::as_str)).collect();
            self.error(&keys, &error.inner().message().replace("unknown field", "unknown key"))
        })
    }
}

/// Lays `over` on `base`. Tables merge key by key; any other value, and a profile's mapping (a table with `to`),
/// replaces the one below it, and `"remove"` deletes it.
pub fn merge_tables(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) if !new.contains_key("to") => merge_tables(old, new),
            (Some(_), Value::String(word)) if word == "remove" => drop(base.remove(&key)),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
