//! One line of a device's signal, before it is written.

use fabricscope_model::{Name, Value};

#[derive(Debug, Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) port: &'a Name,
    pub(super) index: Index,
    pub(super) value: Value,
    pub(super) saturated: bool,
}

/// The priority, queue, lane, bin or path.
#[derive(Debug, Clone, Copy)]
pub(super) enum Index {
    /// The signal has none, or this is the port's total.
    None,
    One(u8),
    /// In the compact set, all that have no line of their own.
    Other,
}

impl Index {
    /// The label's value.
    pub(super) fn label(self, digits: &mut itoa::Buffer) -> Option<&str> {
        match self {
            Self::None => None,
            Self::One(index) => Some(digits.format(index)),
            Self::Other => Some("other"),
        }
    }
}
