//! Variable-length integers, text and compression.

use std::cell::RefCell;
use std::io::{self, Read};

use bytes::Bytes;

/// No honest block or checkpoint is this large.
const MAX_UNPACKED_BYTES: u64 = 1 << 32;
const ZSTD_LEVEL: i32 = 1;

/// Appends to a block.
pub(super) trait Put {
    fn number(&mut self, number: u64);
    /// The step from `last` to `next`, small in either direction; `last` becomes `next`.
    fn step(&mut self, last: &mut i64, next: i64);
    fn bytes(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    #[inline]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline]
    fn step(&mut self, last: &mut i64, next: i64) {
        let step = next.wrapping_sub(std::mem::replace(last, next));
        self.number(((step << 1) ^ (step >> 63)) as u64);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Reads what [`Put`] wrote. Each method gives `None` where the bytes are malformed.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    bytes: Bytes,
    position: usize,
}

impl Cursor {
    pub(super) fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), position: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.position == self.bytes.len()
    }

    pub(super) fn rest(&self) -> Bytes {
        self.bytes.slice(self.position..)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    #[inline]
    pub(super) fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline]
    pub(super) fn count(&mut self) -> Option<usize> {
        u32::try_from(self.number()?).ok().map(|count| count as usize)
    }

    #[inline]
    pub(super) fn step(&mut self, last: &mut i64) -> Option<i64> {
        let zigzag = self.number()?;
        *last = last.wrapping_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        Some(*last)
    }

    fn span(&mut self) -> Option<std::ops::Range<usize>> {
        let length = self.count()?;
        let span = self.position..self.position + length;
        self.position = Some(span.end).filter(|&end| end <= self.bytes.len())?;
        Some(span)
    }

    pub(super) fn section(&mut self) -> Option<Self> {
        self.span().map(|span| Self::new(self.bytes.slice(span)))
    }

    pub(super) fn text(&mut self) -> Option<&str> {
        self.span().and_then(|span| str::from_utf8(&self.bytes[span]).ok())
    }
}

pub(crate) fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) });
    CONTEXT.with_borrow_mut(|context| {
        let fresh = context.take().map_or_else(|| zstd::bulk::Compressor::new(ZSTD_LEVEL), Ok)?;
        let mut packed = context.insert(fresh).compress(bytes)?;
        packed.shrink_to_fit();
        Ok(packed)
    })
}

pub(crate) fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::with_buffer(packed).ok()?.take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
