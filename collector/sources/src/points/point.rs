//! One value of a page, a query or a message.

use std::sync::Arc;

use fabricscope_model::{Labels, Name, Time};

use crate::profile::Raw;

/// A metric's name, its labels and one value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Point {
    /// A message keeps the `/` between a path's elements. A page has `_` there, as it has within them.
    pub(crate) name: Name,
    /// By [`flattened`] names. None is empty.
    pub(crate) labels: Arc<Labels>,
    pub(crate) value: Box<str>,
    /// When it was read, if the collector says.
    pub(crate) stamp: Option<Time>,
}

impl Point {
    /// A value that was written as a float, in which a count may read `1.2e+09`.
    pub(crate) fn number(text: &str) -> Box<str> {
        let count = text.contains(['e', 'E']).then(|| Raw::Text(text).count()).flatten();
        count.map_or_else(|| text.into(), |count| count.to_string().into())
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// The first of these labels that it has.
    pub(crate) fn any_label(&self, names: &[impl AsRef<str>]) -> Option<&str> {
        names.iter().find_map(|name| self.label(name.as_ref()))
    }
}

/// A name with `_` for each byte that is no ASCII letter or digit, so that positions in it stay the same.
pub(crate) fn flattened(name: &str) -> String {
    name.bytes().map(|byte| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' }).collect()
}

/// The runs of letters and digits in a name.
pub(crate) fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
