//! Secrets, from a file or the environment.
//!
//! Editors and `echo` end a secret with a line break, which Kubernetes passes on in a file or a variable alike.

use std::env::VarError;
use std::path::Path;

use fabricscope_sources::Secret;

/// A secret from its file if one is named, else from the environment. It may start or end with a space.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<Secret>, String> {
    let text = match file {
        Some(file) => Some(read_secret(file)?),
        None => read_variable(variable)?,
    };
    Ok(text.map(Secret::new))
}

/// The same for a secret that travels in an HTTP header, which holds one line and loses the spaces around it.
pub fn token(file: Option<&Path>, variable: &str) -> Result<Option<Secret>, String> {
    let Some(secret) = secret(file, variable)? else { return Ok(None) };
    let place = file.map_or_else(|| variable.into(), |file| file.display().to_string());
    match secret.expose().trim_ascii() {
        "" => Err(format!("{place} is empty")),
        text if text.contains(|c: char| c.is_ascii_control() && c != '\t') => {
            Err(format!("{place} holds more than one line, or a control character"))
        }
        text => Ok(Some(Secret::new(text))),
    }
}

/// Only a variable that is unset or holds nothing at all gives `None`, since that may leave the API open.
pub fn read_variable(name: &str) -> Result<Option<String>, String> {
    match std::env::var(name) {
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(format!("{name} is not UTF-8 text")),
        Ok(text) if text.is_empty() => Ok(None),
        Ok(text) => without_line_end(text.trim_start_matches('\u{feff}'), name).map(Some),
    }
}

/// The secret in a file.
pub fn read_secret(file: &Path) -> Result<String, String> {
    let text =
        fabricscope_model::read_exact_text(file).map_err(|error| format!("{}: {error}", file.display()))?;
    without_line_end(&text, file.display())
}

fn without_line_end(text: &str, place: impl std::fmt::Display) -> Result<String, String> {
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{place} is empty")),
        text => Ok(text.to_owned()),
    }
}
