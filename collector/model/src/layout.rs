//! Series names, resolved once. A sample carries a dense id, and its batch the layout that explains the id.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use hashbrown::HashMap;

use crate::{Name, Signal};

/// A position in one [`Layout`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)]
pub struct SeriesId(pub(crate) u32);

impl SeriesId {
    /// The position, for indexing a slice that runs parallel to the layout.
    pub const fn position(self) -> usize {
        self.0 as usize
    }
}

/// A series of one device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series<'a> {
    /// The port, as the device's own command line shows it.
    pub port: &'a Name,
    /// What is measured.
    pub signal: Signal,
    /// The priority, queue or lane.
    pub index: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed)]
pub(crate) struct Entry {
    pub(crate) port: u32,
    pub(crate) signal: Signal,
    pub(crate) index: Option<u8>,
}

/// The series that one writer has named so far. It only grows, so an id never changes its meaning.
///
/// Every batch points to its layout. A batch can therefore be dropped, or sent on alone, without any later
/// batch losing its names, and no lock is shared between sources.
#[derive(Debug, Clone)]
pub struct Layout {
    /// Shared by every version of one writer's layout.
    lineage: Arc<u64>,
    pub(crate) ports: Vec<Name>,
    pub(crate) entries: Vec<Entry>,
}

impl Layout {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            lineage: Arc::new(NEXT.fetch_add(1, Ordering::Relaxed)),
            ports: Vec::new(),
            entries: Vec::new(),
        }
    }

    /// Identifies the writer, within this process: every version of its layout has the same number.
    pub fn lineage(&self) -> u64 {
        *self.lineage
    }

    /// The series behind an id of this layout.
    #[inline]
    pub fn series(&self, id: SeriesId) -> Series<'_> {
        let Entry { port, signal, index } = self.entries[id.position()];
        Series { port: &self.ports[port as usize], signal, index }
    }

    /// Every id, in order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = SeriesId> + use<> {
        (0..self.entries.len() as u32).map(SeriesId)
    }
}

/// Makes room for `more` items, and at most an eighth to spare. A collector has several lists as long as each layout,
/// and doubling would leave its heap half as large again.
pub fn reserve_gently<T>(list: &mut Vec<T>, more: usize) {
    if list.capacity() - list.len() < more {
        list.reserve_exact(more.max(list.len() / 8 + 4));
    }
}

/// Where a consumer keeps a series: at which of its ports, and where among that port's. With `None`, it takes 6 bytes.
#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed(2))]
pub struct PortSlot {
    port_from_one: NonZeroU32,
    /// A port has fewer series than signals times indices, which fits 16 bits.
    series: u16,
}

impl PortSlot {
    /// The slot at these two positions.
    pub fn new(port: usize, series: usize) -> Self {
        Self { port_from_one: NonZeroU32::MIN.saturating_add(port as u32), series: series as u16 }
    }

    /// The port's position.
    #[inline]
    pub fn port(self) -> usize {
        { self.port_from_one }.get() as usize - 1
    }

    /// The series' position in the port.
    #[inline]
    pub fn series(self) -> usize {
        self.series.into()
    }
}

/// A consumer's own slot for each series of each live layout, so that a sample costs one array look-up.
#[derive(Debug)]
pub struct LayoutMap<T> {
    slots: HashMap<u64, (Weak<u64>, Vec<T>)>,
    prune_at: usize,
}

impl<T> Default for LayoutMap<T> {
    fn default() -> Self {
        Self { slots: HashMap::new(), prune_at: 0 }
    }
}

impl<T> LayoutMap<T> {
    /// The slots of `layout`, by [`SeriesId::position`]. `resolve` runs once for each series not seen before.
    pub fn resolve(&mut self, layout: &Layout, mut resolve: impl FnMut(Series<'_>) -> T) -> &mut [T] {
        if self.slots.len() > self.prune_at {
            self.slots.retain(|_, (lineage, _)| lineage.strong_count() > 0);
            self.prune_at = 2 * self.slots.len() + 16;
        }
        let (_, slots) = self
            .slots
            .entry(*layout.lineage)
            .or_insert_with(|| (Arc::downgrade(&layout.lineage), Vec::new()));
        let new = slots.len() as u32..layout.entries.len() as u32;
        reserve_gently(slots, new.len());
        slots.extend(new.map(|id| resolve(layout.series(SeriesId(id)))));
        slots
    }

    /// Forgets every slot. Call it when the consumer renumbers or removes its own series.
    pub fn clear(&mut self) {
        self.slots.clear();
    }
}
