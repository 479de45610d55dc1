//! Secrets, from a file or the environment.

use std::path::Path;

use fabricscope_sources::Secret;

/// A secret from its file if one is named, else from the environment.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<Secret>, String> {
    let from_environment = || std::env::var(variable).ok().filter(|text| !text.is_empty());
    Ok(file.map(read_secret).transpose()?.or_else(from_environment).map(Secret::new))
}

pub(super) fn read_secret(file: &Path) -> Result<String, String> {
    let text =
        fabricscope_model::read_exact_text(file).map_err(|error| format!("{}: {error}", file.display()))?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{} is empty", file.display())),
        text => Ok(text.to_owned()),
    }
}
