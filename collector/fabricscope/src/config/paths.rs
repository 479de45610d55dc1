//! The keys of the configuration that name files.

use std::path::{Path, PathBuf};

use fabricscope_sources::TomlFile;
use toml::{Table, Value};

use super::{inventory, links};

/// Beside those that end in `_file`.
const PATH_KEYS: [&str; 7] = ["data_dir", "file", "links", "node_name_map", "profiles", "rules", "sysfs"];

/// Makes relative paths relative to the configuration file, wherever the process was started.
pub(super) fn anchor(table: &mut Table, configuration: &Path) {
    let folder = configuration.parent().unwrap_or(Path::new(""));
    for_each_path(table, &mut |_, path| *path = folder.join(&*path).to_string_lossy().into_owned());
}

/// The files and folders that a configuration leads to, as far as it can be read.
pub fn named_files(configuration: &Path) -> Vec<PathBuf> {
    let mut table = TomlFile::read(configuration).and_then(|file| file.table()).unwrap_or_default();
    anchor(&mut table, configuration);
    let mut files = Vec::new();
    for_each_path(&mut table, &mut |key, path| {
        files.push(PathBuf::from(&path));
        if key == "file" {
            files.extend(inventory::secret_files(Path::new(path)).unwrap_or_default());
        }
    });
    // Which of librdkafka's settings name files is its own affair, so each is taken for one.
    let mut properties = Vec::from_iter(table.get("kafka").and_then(|kafka| kafka.get("properties")));
    while let Some(value) = properties.pop() {
        files.extend(value.as_str().map(PathBuf::from));
        properties.extend(value.as_table().into_iter().flat_map(Table::values));
    }
    files
}

fn for_each_path(table: &mut Table, visit: &mut impl FnMut(&str, &mut String)) {
    for (key, value) in table.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "labels" | "properties")) {
        match value {
            Value::String(path) if links::is_remote(Path::new(path)) => {}
            Value::String(path) if key.ends_with("_file") || PATH_KEYS.contains(&key.as_str()) => {
                visit(key, path)
            }
            Value::Table(inner) => for_each_path(inner, visit),
            Value::Array(items) => {
                items
                    .iter_mut()
                    .filter_map(Value::as_table_mut)
                    .for_each(|inner| for_each_path(inner, visit));
            }
            _ => {}
        }
    }
}
