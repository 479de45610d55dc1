//! State that most ports never have, at the cost of one pointer until they do.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

/// A type whose default can be lent without making one.
pub(crate) trait Blank: Default + 'static {
    fn blank() -> &'static Self;
}

/// Reads as `T`'s default until it is written to.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

impl<T: Blank> Deref for Sparse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or_else(|| T::blank())
    }
}

impl<T: Blank> DerefMut for Sparse<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
