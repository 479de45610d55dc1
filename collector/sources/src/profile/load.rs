//! Reads profile files and applies `extends`.
//!
//! `[about]` and `[detect]` describe one platform, so they are inherited only by a user's file that extends the
//! built-in profile of its own name.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use toml::{Table, Value};

use super::shelf::{Dialect, Profile, Shelf};
use crate::{FileError, TomlFile, merge_tables};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/profiles");

type Files = BTreeMap<String, TomlFile>;

fn toml_files(folder: &Path) -> Result<Files, FileError> {
    let mut files = Files::new();
    for entry in std::fs::read_dir(folder).map_err(|error| FileError::unreadable(folder, &error))? {
        let path = entry.map_err(|error| FileError::unreadable(folder, &error))?.path();
        if let Some(name) = profile_name(&path) {
            files.insert(name, TomlFile::read(&path)?);
        }
    }
    Ok(files)
}

fn profile_name(path: &Path) -> Option<String> {
    path.file_name()?.to_str()?.strip_suffix(".toml").map(str::to_owned)
}

/// Refuses a user's folder that is missing, or has a profile where it would be ignored.
pub(crate) fn check_folder(custom: &Path) -> Result<(), FileError> {
    match toml_files(custom)?.values().next() {
        Some(stray) => {
            Err(stray.error(&[], "a profile belongs in the gnmi, snmp, nic or exporter folder beside it"))
        }
        None => Ok(()),
    }
}

pub(crate) fn shelf<D: Dialect>(custom: Option<&Path>) -> Result<Shelf<D>, FileError> {
    let embedded = BUILT_IN.get_dir(D::FOLDER).into_iter().flat_map(Dir::files).filter_map(|file| {
        let (path, text) = (format!("built-in {}", file.path().display()), file.contents_utf8()?.to_owned());
        Some((profile_name(file.path())?, TomlFile::new(path, text)))
    });
    let folder = custom.map(|custom| custom.join(D::FOLDER)).filter(|folder| folder.exists());
    let library = Library {
        built_in: embedded.collect(),
        custom: folder.as_deref().map(toml_files).transpose()?.unwrap_or_default(),
    };
    let mut profiles = BTreeMap::new();
    // The user's files come first, so that a mistake is blamed on its own file and not on a built-in child.
    for (name, file) in library.custom.iter().chain(&library.built_in) {
        if profiles.contains_key(name) {
            continue;
        }
        let mut table = library.merged(name, file, 0)?;
        let about = table.remove("about").map(|about| file.decode(&["about"], about)).transpose()?;
        let profile = Profile {
            name: name.clone(),
            custom: library.custom.contains_key(name),
            about: about.unwrap_or_default(),
            dialect: file.decode(&[], Value::Table(table))?,
        };
        profiles.insert(name.clone(), Arc::new(profile));
    }
    Ok(Shelf(profiles))
}

struct Library {
    built_in: Files,
    custom: Files,
}

impl Library {
    fn merged(&self, name: &str, file: &TomlFile, depth: usize) -> Result<Table, FileError> {
        let mut table = file.table()?;
        let Some(extends) = table.remove("extends") else { return Ok(table) };
        let parent: String = file.decode(&["extends"], extends)?;
        let refuse = |message: &str| file.error(&["extends"], message);
        if depth > self.built_in.len() + self.custom.len() {
            return Err(refuse("profiles extend each other in a circle"));
        }
        let parent_file = self.custom.get(&parent).filter(|_| parent != name).or(self.built_in.get(&parent));
        let parent_file =
            parent_file.ok_or_else(|| refuse(&format!("there is no profile called {parent:?}")))?;
        let mut base = self.merged(&parent, parent_file, depth + 1)?;
        if parent != name {
            base.retain(|key, _| key != "about" && key != "detect");
        }
        merge_tables(&mut base, table);
        Ok(base)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::super::{Mapping, Output};
    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Toy {
        names: BTreeMap<String, Mapping>,
    }

    impl Dialect for Toy {
        const FOLDER: &'static str = "toy";

        fn outputs(&self) -> Vec<Output> {
            self.names.values().map(|mapping| mapping.to).collect()
        }
    }

    fn load(files: &[(&str, &str)]) -> Result<Shelf<Toy>, FileError> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("toy")).unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join("toy").join(name), text).unwrap();
        }
        shelf(Some(folder.path()))
    }

    #[test]
    fn a_child_adds_replaces_and_removes() {
        let base = "[names]\na = 'rx_bytes'\nb = { to = 'tx_bytes', scale = 4 }\nc = 'crc_errors'";
        let child = "extends = 'base'\n[names]\nb = { to = 'tx_packets' }\nc = 'remove'\nd = 'mtu'";
        let shelf = load(&[("base.toml", base), ("child.toml", child)]).unwrap();
        let child = &shelf.get("child").unwrap().dialect;
        let outputs: Vec<_> = child.outputs().iter().map(ToString::to_string).collect();
        assert_eq!(outputs, ["rx_bytes", "tx_packets", "mtu"]);
        assert_eq!(child.names["b"].scale, 1.0);
    }

    #[test]
    fn a_mistake_names_file_line_and_key() {
        let error = load(&[("mine.toml", "[names]\na = 'rx_bytes'\nb = 'rx_byte'")]).unwrap_err().to_string();
        assert!(error.contains(r#"mine.toml:3: names.b: unknown signal or fact "rx_byte""#), "{error}");
    }

    #[test]
    fn a_circle_is_refused() {
        let error = load(&[("a.toml", "extends = 'b'"), ("b.toml", "extends = 'a'")]).unwrap_err();
        assert!(error.to_string().contains("circle"), "{error}");
    }
}
