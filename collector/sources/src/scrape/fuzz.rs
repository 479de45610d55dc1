//! The way in for fuzzing.

use fabricscope_model::Batch;

use super::imported::ImportedPages;
use crate::Profiles;
use crate::batch_buffer::BatchBuffer;

/// Reads pages as those of another collector.
pub fn imported_pages<'a>(profiles: &Profiles, pages: impl Iterator<Item = &'a [u8]>) -> Vec<Batch> {
    let (feed, buffer) = BatchBuffer::feed(true);
    let mut reader = ImportedPages::new(&feed, profiles);
    pages.for_each(|page| drop(reader.deliver(&String::from_utf8_lossy(page))));
    buffer.take()
}
