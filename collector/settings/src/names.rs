//! The names that a user gives.

use fabricscope_model::Name;

/// The fabric's name, which is `default` unless one is given.
pub fn fabric_name(given: Option<String>) -> Result<Name, String> {
    match given {
        Some(name) if name.trim().is_empty() => Err("the fabric's name cannot be empty".into()),
        name => Ok(name.as_deref().unwrap_or("default").into()),
    }
}

/// A device's name without the spaces around it. A blank one is none.
pub fn device_name(given: Option<&str>) -> Result<Option<Name>, String> {
    match given.map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) if name.contains(char::is_control) => {
            Err("it holds a line break, a tab or another control character".into())
        }
        name => Ok(name.map(Into::into)),
    }
}

/// A label's name as Prometheus allows it: `Rack No.` becomes `Rack_No`.
pub fn label_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let name = name.trim_matches('_');
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.to_owned()
    } else {
        format!("label_{name}")
    }
}
