//! Paths as text: `/interfaces/interface[name=Ethernet1/1]/state`.

use std::{fmt, str::FromStr};

use super::{Path, PathElem};

/// Why a text is not a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PathError(&'static str);

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for PathError {}

impl FromStr for Path {
    type Err = PathError;

    /// Reads the elements; origin and target stay empty. In a key's value only `]` and `\` are escaped.
    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut path = Path::default();
        let mut rest = text.strip_prefix('/').unwrap_or(text);
        while !rest.is_empty() {
            let (name, after) = rest.split_at(rest.find(['/', '[']).unwrap_or(rest.len()));
            let mut elem = PathElem { name: name.to_owned(), ..PathElem::default() };
            rest = after;
            while let Some(inside) = rest.strip_prefix('[') {
                let (key, value) = inside
                    .split_once('=')
                    .filter(|(key, _)| !key.is_empty() && !key.contains(']'))
                    .ok_or(PathError("a key is written [name=value]"))?;
                let (value, after) = key_value(value)?;
                elem.key.insert(key.to_owned(), value);
                rest = after;
            }
            if elem.name.contains(']') || (elem.name.is_empty() && elem.key.is_empty()) {
                return Err(PathError("an element is empty or has a stray ]"));
            }
            path.elem.push(elem);
            if !rest.is_empty() {
                rest = rest.strip_prefix('/').ok_or(PathError("a / must follow a key"))?;
            }
        }
        Ok(path)
    }
}

/// Splits after the closing bracket.
fn key_value(text: &str) -> Result<(String, &str), PathError> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next() {
            Some(']') => return Ok((value, chars.as_str())),
            Some('\\') => value.extend(chars.next()),
            Some(other) => value.push(other),
            None => return Err(PathError("a [ is never closed")),
        }
    }
}

impl fmt::Display for Path {
    /// Writes the elements, without origin and target.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.elem.is_empty() {
            return f.write_str("/");
        }
        for elem in &self.elem {
            write!(f, "/{}", elem.name)?;
            for (key, value) in &elem.key {
                write!(f, "[{key}={}]", value.replace('\\', r"\\").replace(']', r"\]"))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_values_keep_slashes_colons_spaces_and_escapes() {
        let text = r"/a/b[id=xe-0/0/0:1 x][name=c\]\\]/[n=1]/d";
        let path: Path = text.parse().unwrap();
        assert_eq!(path.elem[1].key["id"], "xe-0/0/0:1 x");
        assert_eq!(path.elem[1].key["name"], r"c]\");
        assert_eq!(path.elem[2].name, "");
        assert_eq!(path.to_string(), text);
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["/a[b", "/a[b]/c[d=e]", "/a[b=c", "/a[b=c]d", "/a//b", "/a]"] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }
}
