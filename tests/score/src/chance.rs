//! Draws that need no state, so that one device's luck does not depend on another's.

use std::ops::Range;

/// A number from 0 to 1 that depends only on its arguments.
pub fn chance(seed: u64, name: &str, step: i64) -> f64 {
    let mix = |state: u64, word: u64| {
        let state = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state ^ state >> 29
    };
    let state = name.bytes().map(u64::from).chain([step as u64, 1, 2]).fold(mix(seed, 0x5eed), mix);
    (state >> 11) as f64 / (1u64 << 53) as f64
}

pub fn within(seed: u64, name: &str, range: Range<f64>) -> f64 {
    range.start + (range.end - range.start) * chance(seed, name, 0)
}

pub fn pick<'a, T>(seed: u64, name: &str, items: &'a [T]) -> Option<&'a T> {
    items.get(within(seed, name, 0.0..items.len() as f64) as usize)
}
