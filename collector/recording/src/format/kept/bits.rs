//! Numbers as a width and their bits below the highest. Those are noise, which no compressor shortens.

use bytes::{Buf, Bytes};

#[derive(Default)]
pub(super) struct BitWriter {
    bytes: Vec<u8>,
    pending: u128,
    count: u32,
}

impl BitWriter {
    /// Stores a number's bits, the lowest first, and returns its width.
    pub(super) fn put(&mut self, number: u64) -> u64 {
        let Some(highest) = number.checked_ilog2() else { return 0 };
        self.pending |= u128::from(number ^ (1 << highest)) << self.count;
        self.count += highest;
        while self.count >= 8 {
            self.bytes.push(self.pending as u8);
            (self.pending, self.count) = (self.pending >> 8, self.count - 8);
        }
        u64::from(highest) + 1
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.extend((self.count > 0).then_some(self.pending as u8));
        self.bytes
    }
}

pub(super) struct BitReader {
    bytes: Bytes,
    pending: u128,
    count: u32,
}

impl BitReader {
    pub(super) fn new(bytes: Bytes) -> Self {
        Self { bytes, pending: 0, count: 0 }
    }

    /// The next number, which has this width. `None` if there is none such.
    pub(super) fn take(&mut self, width: u64) -> Option<u64> {
        let highest = match width {
            0 => return Some(0),
            1..=64 => width as u32 - 1,
            _ => return None,
        };
        while self.count < highest {
            self.pending |= u128::from(self.bytes.try_get_u8().ok()?) << self.count;
            self.count += 8;
        }
        let rest = self.pending as u64 & ((1 << highest) - 1);
        (self.pending, self.count) = (self.pending >> highest, self.count - highest);
        Some(1 << highest | rest)
    }
}
